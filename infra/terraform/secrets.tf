locals {
  # urlencode writes a space as a plus, which a URL's password would keep.
  password = replace(urlencode(var.database_password), "+", "%20")
  secrets = {
    api-key      = var.api_key
    amqp-url     = var.amqp_url
    database-url = "postgres://coroner:${local.password}@${azurerm_postgresql_flexible_server.this.fqdn}/${azurerm_postgresql_flexible_server_database.this.name}?sslmode=verify-full"
    settings     = var.settings
  }
  variables = { api-key = "CORONER_API_KEY", amqp-url = "CORONER_AMQP_URL", database-url = "CORONER_DATABASE_URL" }
}

data "azurerm_client_config" "current" {}

resource "azurerm_user_assigned_identity" "this" {
  name                = var.name
  resource_group_name = azurerm_resource_group.this.name
  location            = var.location
}

resource "azurerm_key_vault" "this" {
  name                       = var.name
  resource_group_name        = azurerm_resource_group.this.name
  location                   = var.location
  tenant_id                  = data.azurerm_client_config.current.tenant_id
  sku_name                   = "standard"
  rbac_authorization_enabled = true
}

resource "azurerm_role_assignment" "vault" {
  for_each = {
    "Key Vault Secrets Officer" = data.azurerm_client_config.current.object_id
    "Key Vault Secrets User"    = azurerm_user_assigned_identity.this.principal_id
  }
  scope                = azurerm_key_vault.this.id
  role_definition_name = each.key
  principal_id         = each.value
}

resource "azurerm_key_vault_secret" "this" {
  for_each     = toset(["api-key", "amqp-url", "database-url", "settings"])
  name         = each.key
  value        = local.secrets[each.key]
  key_vault_id = azurerm_key_vault.this.id
  depends_on   = [azurerm_role_assignment.vault]
}
