resource "azurerm_log_analytics_workspace" "this" {
  name                = "${var.name}-logs"
  resource_group_name = azurerm_resource_group.this.name
  location            = var.location
}

resource "azurerm_container_app_environment" "this" {
  name                       = var.name
  resource_group_name        = azurerm_resource_group.this.name
  location                   = var.location
  log_analytics_workspace_id = azurerm_log_analytics_workspace.this.id
  infrastructure_subnet_id   = azurerm_subnet.this["apps"].id
  workload_profile {
    name                  = "Consumption"
    workload_profile_type = "Consumption"
  }
}

resource "azurerm_container_app" "this" {
  for_each                     = { serve = 2, worker = var.most_workers }
  name                         = "${var.name}-${each.key}"
  resource_group_name          = azurerm_resource_group.this.name
  container_app_environment_id = azurerm_container_app_environment.this.id
  workload_profile_name        = "Consumption"
  revision_mode                = "Single"

  identity {
    type         = "UserAssigned"
    identity_ids = [azurerm_user_assigned_identity.this.id]
  }

  dynamic "secret" {
    for_each = toset(concat(keys(local.variables), ["settings"]))
    content {
      name                = secret.key
      key_vault_secret_id = azurerm_key_vault_secret.this[secret.key].versionless_id
      identity            = azurerm_user_assigned_identity.this.id
    }
  }

  dynamic "ingress" {
    for_each = each.key == "serve" ? [8080] : []
    content {
      external_enabled = true
      target_port      = ingress.value
      traffic_weight {
        latest_revision = true
        percentage      = 100
      }
    }
  }

  template {
    min_replicas                     = 1
    max_replicas                     = each.value
    termination_grace_period_seconds = 40

    volume {
      name         = "secrets"
      storage_type = "Secret"
    }

    container {
      name   = "coroner"
      image  = var.image
      args   = [each.key, "--listen", "0.0.0.0:8080", "--config", "/etc/coroner/settings"]
      cpu    = 1
      memory = "2Gi"
      volume_mounts {
        name = "secrets"
        path = "/etc/coroner"
      }
      dynamic "env" {
        for_each = local.variables
        content {
          name        = env.value
          secret_name = env.key
        }
      }
      liveness_probe {
        transport     = "HTTP"
        port          = 8080
        path          = "/healthz"
        initial_delay = 60
      }
    }

    # The database is the queue. RabbitMQ's depth says little, since it only carries hints.
    dynamic "custom_scale_rule" {
      for_each = each.key == "worker" ? ["SELECT count(*) FROM jobs WHERE due IS NOT NULL"] : []
      content {
        name             = "jobs"
        custom_rule_type = "postgresql"
        metadata         = { query = custom_scale_rule.value, targetQueryValue = "8" }
        authentication {
          secret_name       = "database-url"
          trigger_parameter = "connection"
        }
      }
    }
  }
}

output "url" {
  value = "https://${azurerm_container_app.this["serve"].ingress[0].fqdn}"
}
