resource "azurerm_private_dns_zone" "database" {
  name                = "${var.name}-zone.postgres.database.azure.com"
  resource_group_name = azurerm_resource_group.this.name
}

resource "azurerm_private_dns_zone_virtual_network_link" "database" {
  name                  = var.name
  resource_group_name   = azurerm_resource_group.this.name
  private_dns_zone_name = azurerm_private_dns_zone.database.name
  virtual_network_id    = azurerm_virtual_network.this.id
}

resource "azurerm_postgresql_flexible_server" "this" {
  name                          = var.name
  resource_group_name           = azurerm_resource_group.this.name
  location                      = var.location
  version                       = "16"
  sku_name                      = "B_Standard_B2s"
  auto_grow_enabled             = true
  backup_retention_days         = 14
  administrator_login           = "coroner"
  administrator_password        = var.database_password
  public_network_access_enabled = false
  delegated_subnet_id           = azurerm_subnet.this["database"].id
  private_dns_zone_id           = azurerm_private_dns_zone.database.id
  depends_on                    = [azurerm_private_dns_zone_virtual_network_link.database]
  lifecycle {
    prevent_destroy = true
    ignore_changes  = [zone]
  }
}

resource "azurerm_postgresql_flexible_server_database" "this" {
  name      = "coroner"
  server_id = azurerm_postgresql_flexible_server.this.id
}
