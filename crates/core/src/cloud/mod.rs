//! A cloud's machine, in terms that hold for every cloud. What only one cloud has is in that cloud's own module.

pub mod aws;
pub mod azure;
pub mod gce;
mod managed;
mod registry_logins;

use crate::model::label;
use anyhow::{Result, ensure};
pub use managed::*;
pub use registry_logins::{Registry, credential_provider_config};
use std::net::{Ipv4Addr, Ipv6Addr};
use std::time::Duration;

/// What a cloud says about the machine that nodestrap runs on.
#[derive(Clone, Debug)]
pub struct Instance {
    pub id: String,
    /// The cloud's name for the machine's size, such as `m5.large`.
    pub machine_type: String,
    /// How the machine was bought, such as `spot` or `on-demand`. Empty if only the cloud's API can tell, and the API
    /// has not been asked yet.
    pub lifecycle: String,
    pub region: String,
    pub zone: String,
    /// The architecture as container images name it, such as `arm64`.
    pub arch: Option<String>,
    /// The name that the cloud gives the machine within its network.
    pub hostname: Option<String>,
    /// The primary private address.
    pub ipv4: Option<Ipv4Addr>,
    pub ipv6: Option<Ipv6Addr>,
    pub details: Details,
}

/// Which cloud an instance is on, with the facts that only that cloud has.
#[derive(Clone, Debug)]
pub enum Details {
    Aws(aws::Details),
    Azure(azure::Details),
    Gce(gce::Details),
}

impl Details {
    pub fn aws(&self) -> Option<&aws::Details> {
        if let Self::Aws(details) = self { Some(details) } else { None }
    }
}

/// Whether a provider ID is that of a cloud whose API nodestrap does not ask, so that only the Node tells its lifecycle.
pub fn is_without_inventory(provider_id: &str) -> bool {
    provider_id.starts_with("azure://") || provider_id.starts_with("gce://")
}

/// Whether a metadata item's text is a label value that is not empty. It must be, as it may end up in a label or an
/// argument.
pub fn is_label_value(text: &str) -> bool {
    const ANY_KEY: &str = "a";
    !text.is_empty() && label::check_label(ANY_KEY, text).is_ok()
}

/// The `text` of the metadata item `name`, if it passes [`is_label_value`].
fn label_value(name: &str, text: &str) -> Result<String> {
    ensure!(is_label_value(text), "{name} is empty or garbled");
    Ok(text.to_owned())
}

/// Stands for any value that is a single word in `Instance::example`.
const EXAMPLE_WORD: &str = "example";

impl Instance {
    /// The value of the config's placeholder `{name}`. None if this instance has no such value.
    pub fn placeholder(&self, name: &str) -> Option<String> {
        match name {
            "instance-id" => Some(self.id.clone()),
            "instance-type" => Some(self.machine_type.clone()),
            "lifecycle" => Some(self.lifecycle.clone()),
            "region" => Some(self.region.clone()),
            "zone" => Some(self.zone.clone()),
            "local-hostname" => self.hostname.clone(),
            "local-ipv4" => self.ipv4.map(|address| address.to_string()),
            "ipv6" => self.ipv6.map(|address| address.to_string()),
            _ => self.details.aws()?.placeholder(name),
        }
    }

    /// The Node's provider ID as this cloud's controller manager expects it. It may have placeholders still to fill in.
    pub fn provider_id_template(&self) -> String {
        match &self.details {
            Details::Aws(_) => aws::PROVIDER_ID_TEMPLATE.into(),
            Details::Azure(details) => details.provider_id(),
            Details::Gce(details) => details.provider_id(&self.zone),
        }
    }

    /// The Node's name, where this cloud's controller manager expects another than the host name.
    pub fn node_name(&self) -> Option<&str> {
        match &self.details {
            Details::Aws(_) => None,
            Details::Azure(details) => details.node_name(self.hostname.as_deref()),
            Details::Gce(details) => Some(&details.name),
        }
    }

    /// The labels by which workloads that were written for this cloud's managed Kubernetes know a spot node.
    pub fn spot_labels(&self) -> &'static [(&'static str, &'static str)] {
        if self.lifecycle != "spot" {
            return &[];
        }
        match self.details {
            Details::Aws(_) => &[],
            Details::Azure(_) => &azure::SPOT_LABELS,
            Details::Gce(_) => &gce::SPOT_LABELS,
        }
    }

    /// How long a shutdown may take before the cloud cuts the power, where it says.
    pub fn shutdown_limit(&self) -> Option<Duration> {
        match self.details {
            Details::Gce(_) if self.lifecycle == "spot" => Some(gce::SPOT_SHUTDOWN),
            Details::Gce(_) => Some(gce::STANDARD_SHUTDOWN),
            Details::Aws(_) | Details::Azure(_) => None,
        }
    }

    /// Whether nodestrap's first release took this cloud's machines to be on no cloud.
    pub fn was_unknown_to_first_release(&self) -> bool {
        self.details.aws().is_none()
    }

    /// Whether the machine is only being prepared for later use, so that it must not join the cluster yet.
    pub fn is_in_warm_pool(&self) -> bool {
        self.details.aws().is_some_and(aws::Details::is_in_warm_pool)
    }

    /// Whether the machine belongs to a group that may keep it in a warm pool.
    pub fn is_in_scaling_group(&self) -> bool {
        self.details.aws().is_some_and(|details| details.target_lifecycle_state.is_some())
    }

    /// A made-up instance that has a value for every placeholder, for checking a config where no facts are at hand.
    pub fn example(lifecycle: &str) -> Self {
        Self {
            id: EXAMPLE_WORD.into(),
            machine_type: EXAMPLE_WORD.into(),
            lifecycle: lifecycle.into(),
            region: EXAMPLE_WORD.into(),
            zone: EXAMPLE_WORD.into(),
            arch: None,
            hostname: Some(EXAMPLE_WORD.into()),
            ipv4: Some(Ipv4Addr::new(192, 0, 2, 1)),
            ipv6: Some(Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 1)),
            details: Details::Aws(aws::Details {
                zone_id: Some(EXAMPLE_WORD.into()),
                ami_id: Some(EXAMPLE_WORD.into()),
                private_dns_name: Some(EXAMPLE_WORD.into()),
                target_lifecycle_state: None,
                eni_limits: Some(aws::EniLimits { interfaces: 3, addresses_per_interface: 10 }),
            }),
        }
    }
}
