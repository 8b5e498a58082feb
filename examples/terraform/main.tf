# User data that joins a machine to a cluster, for an image that has nodestrap. See docs/install.md.
# `kubeadm token create --print-join-command` prints the first three values.

variable "api_server" {
  description = "The API server's https:// URL."
  type        = string
}

variable "ca_hash" {
  description = "The hash of the cluster's CA, starting with sha256:."
  type        = string
}

variable "bootstrap_token" {
  description = "A bootstrap token that stays valid for as long as machines are started with this user data."
  type        = string
  sensitive   = true
}

variable "labels" {
  description = "The Node's labels. Values may hold nodestrap's placeholders, such as {zone}."
  type        = map(string)
  default     = {}
}

variable "spot_taints" {
  description = "Taints that only spot instances get, as key=value:Effect."
  type        = list(string)
  default     = []
}

locals {
  # A JSON string or list is valid TOML too, so jsonencode quotes every value.
  config = <<-TOML
    [cluster]
    api-server = ${jsonencode(var.api_server)}
    ca-hash = ${jsonencode(var.ca_hash)}
    bootstrap-token = ${jsonencode(var.bootstrap_token)}

    [node.spot]
    taints = ${jsonencode(var.spot_taints)}

    [node.labels]
    ${join("\n", [for name, value in var.labels : "${jsonencode(name)} = ${jsonencode(value)}"])}
  TOML

  cloud_config = {
    write_files = [{ path = "/etc/nodestrap/config.toml", permissions = "0600", content = local.config }]
  }
}

output "user_data" {
  description = "A cloud-config, as plain text."
  value       = "#cloud-config\n${jsonencode(local.cloud_config)}\n"
  sensitive   = true
}
