//! What only AWS has: the facts of an EC2 instance, the formats of its notices, and the planning for EKS.

pub mod backoff;
pub mod eks;
pub mod notices;

use serde::{Deserialize, Serialize};

pub(super) const PROVIDER_ID_TEMPLATE: &str = "aws:///{zone}/{instance-id}";

/// Auto Scaling starts the name of each lifecycle state in a warm pool with this, as in `Warmed:Stopped`.
const WARM_POOL_PREFIX: &str = "Warmed:";

/// The facts of an EC2 instance that have no counterpart on other clouds.
#[derive(Clone, Debug, Default)]
pub struct Details {
    /// Such as `use1-az1`. Unlike the zone's name, it means the same place in every account.
    pub zone_id: Option<String>,
    pub ami_id: Option<String>,
    /// Asked of the EC2 API, and only when the config uses it.
    pub private_dns_name: Option<String>,
    /// The state that Auto Scaling is moving the instance to. None outside an Auto Scaling group.
    pub target_lifecycle_state: Option<String>,
    /// Looked up only when the config derives the pod limit from the interface limits.
    pub eni_limits: Option<EniLimits>,
}

/// How many network interfaces and addresses an instance type may have. With the VPC CNI each pod takes one address.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct EniLimits {
    /// On the default network card.
    pub interfaces: u32,
    pub addresses_per_interface: u32,
}

impl Details {
    /// The value of the placeholder `{name}`, if it is one of those that only AWS fills in.
    pub(super) fn placeholder(&self, name: &str) -> Option<String> {
        match name {
            "zone-id" => self.zone_id.clone(),
            "ami-id" => self.ami_id.clone(),
            "private-dns-name" => self.private_dns_name.clone(),
            _ => None,
        }
    }

    pub(super) fn is_in_warm_pool(&self) -> bool {
        self.target_lifecycle_state.as_deref().is_some_and(|state| state.starts_with(WARM_POOL_PREFIX))
    }
}
