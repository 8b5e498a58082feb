//! What only Compute Engine has: the facts of an instance, its notices, and the logins for Google's registries.

pub mod keys;
pub mod notices;

use super::registry_logins::Provider;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The labels that GKE gives a Spot node. Metadata does not tell those from the older preemptible VMs.
pub(super) const SPOT_LABELS: [(&str, &str); 2] =
    [("cloud.google.com/gke-spot", "true"), ("cloud.google.com/gke-provisioning", "spot")];

/// The time from the press of the power button until the power is cut.
pub(super) const SPOT_SHUTDOWN: Duration = Duration::from_secs(30);
pub(super) const STANDARD_SHUTDOWN: Duration = Duration::from_secs(120);

/// The facts of a Compute Engine instance that have no counterpart on other clouds.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Details {
    /// A managed instance group makes a VM again under the same name, with another ID.
    pub name: String,
    pub project: String,
}

impl Details {
    pub(super) fn provider_id(&self, zone: &str) -> String {
        format!("gce://{}/{zone}/{}", self.project, self.name)
    }
}

/// kubelet's logins for Artifact Registry and Container Registry.
pub(super) fn registry_provider() -> Provider {
    let hosts = ["container.cloud.google.com", "gcr.io", "*.gcr.io", "*.pkg.dev"];
    Provider { registries: hosts.map(String::from).into(), cache: "1m", args: &["get-credentials"] }
}
