//! What only Azure has: the facts of a virtual machine, its scheduled events, and the logins for its registries.

pub mod document;
pub mod events;

use super::registry_logins::Provider;
use serde::{Deserialize, Serialize};

/// The labels that AKS gives a spot node. The first is deprecated, but many workloads still select on it.
pub(super) const SPOT_LABELS: [(&str, &str); 2] =
    [("kubernetes.azure.com/scalesetpriority", "spot"), ("kubernetes.azure.com/priority", "spot")];

/// The facts of an Azure VM that have no counterpart on other clouds.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Details {
    /// The name of the VM as a resource, such as `pool_11`. Scheduled events know it by this.
    pub name: String,
    pub resource_id: String,
    pub scale_set: Option<String>,
}

impl Details {
    /// The controller manager compares the subscription and the resource group in lower case, and all else exactly.
    pub(super) fn provider_id(&self) -> String {
        let mut segments: Vec<String> = self.resource_id.split('/').map(String::from).collect();
        if let [_, _, subscription, groups, group, ..] = &mut segments[..] {
            *subscription = subscription.to_lowercase();
            *groups = "resourceGroups".into();
            *group = group.to_lowercase();
        }
        format!("azure://{}", segments.join("/"))
    }

    /// The controller manager finds a scale set's VM by its computer name, and any other by its own name.
    pub(super) fn node_name<'a>(&'a self, computer_name: Option<&'a str>) -> Option<&'a str> {
        if self.scale_set.is_some() { computer_name } else { Some(&self.name) }
    }
}

/// kubelet's logins for Azure Container Registry, in every Azure cloud.
pub(super) fn registry_provider() -> Provider {
    let domains = ["azurecr.io", "azurecr.cn", "azurecr.de", "azurecr.us"];
    let hosts = domains.iter().flat_map(|domain| [format!("*.{domain}"), format!("*.*.geo.{domain}")]);
    Provider { registries: hosts.collect(), cache: "10m", args: &["/etc/kubernetes/azure.json"] }
}
