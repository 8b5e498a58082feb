//! A cloud's machine, in terms that hold for every cloud. What only one cloud has is in that cloud's own module.

pub mod aws;
mod managed;

pub use managed::*;
use std::net::{Ipv4Addr, Ipv6Addr};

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
            _ => match &self.details {
                Details::Aws(details) => details.placeholder(name),
            },
        }
    }

    /// The Node's provider ID as this cloud's controller manager expects it, with placeholders still to fill in.
    pub fn provider_id_template(&self) -> &'static str {
        match self.details {
            Details::Aws(_) => aws::PROVIDER_ID_TEMPLATE,
        }
    }

    /// Whether the machine is only being prepared for later use, so that it must not join the cluster yet.
    pub fn is_in_warm_pool(&self) -> bool {
        match &self.details {
            Details::Aws(details) => details.is_in_warm_pool(),
        }
    }

    /// Whether the machine belongs to a group that starts and ends machines by itself.
    pub fn is_in_scaling_group(&self) -> bool {
        match &self.details {
            Details::Aws(details) => details.target_lifecycle_state.is_some(),
        }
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
