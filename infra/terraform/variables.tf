variable "name" {
  description = "Names every resource. The database's and the vault's must be unique in Azure."
  type        = string
  validation {
    condition     = can(regex("^[a-z][a-z0-9-]{1,21}[a-z0-9]$", var.name))
    error_message = "Use 3 to 23 lower-case letters, digits and hyphens."
  }
}

variable "location" {
  type    = string
  default = "westeurope"
}

variable "image" {
  description = "The image built from infra/Dockerfile, in a registry that needs no login."
  type        = string
}

variable "settings" {
  description = "The text of coroner.toml. It is kept in the vault, so it may hold tokens."
  type        = string
  sensitive   = true
}

variable "api_key" {
  description = "The admin's key: openssl rand -hex 24"
  type        = string
  sensitive   = true
}

variable "database_password" {
  type      = string
  sensitive = true
}

variable "amqp_url" {
  description = "A RabbitMQ that runs elsewhere, as amqps://user:password@host/vhost."
  type        = string
  sensitive   = true
}

variable "most_workers" {
  type    = number
  default = 5
}
