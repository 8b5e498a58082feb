//! The `aws` object in the facts' JSON: an EC2 instance as one flat record, under EC2's own names.
//!
//! Users keep recorded facts and read these fields in scripts, so the names stay whatever becomes of `Instance`.

use crate::cloud::{Details, Instance, aws};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::net::{Ipv4Addr, Ipv6Addr};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "struct Instance")]
struct AwsObject {
    instance_id: String,
    instance_type: String,
    lifecycle: String,
    region: String,
    zone: String,
    zone_id: Option<String>,
    ami_id: Option<String>,
    arch: Option<String>,
    local_hostname: Option<String>,
    local_ipv4: Option<Ipv4Addr>,
    ipv6: Option<Ipv6Addr>,
    private_dns_name: Option<String>,
    target_lifecycle_state: Option<String>,
    eni_limits: Option<aws::EniLimits>,
}

pub fn serialize<S: Serializer>(instance: &Option<Instance>, serializer: S) -> Result<S::Ok, S::Error> {
    instance.clone().map(AwsObject::from_instance).serialize(serializer)
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Instance>, D::Error> {
    let object = Option::<AwsObject>::deserialize(deserializer)?;
    Ok(object.map(AwsObject::into_instance))
}

impl AwsObject {
    fn from_instance(instance: Instance) -> Self {
        let Details::Aws(details) = instance.details;
        Self {
            instance_id: instance.id,
            instance_type: instance.machine_type,
            lifecycle: instance.lifecycle,
            region: instance.region,
            zone: instance.zone,
            zone_id: details.zone_id,
            ami_id: details.ami_id,
            arch: instance.arch,
            local_hostname: instance.hostname,
            local_ipv4: instance.ipv4,
            ipv6: instance.ipv6,
            private_dns_name: details.private_dns_name,
            target_lifecycle_state: details.target_lifecycle_state,
            eni_limits: details.eni_limits,
        }
    }

    fn into_instance(self) -> Instance {
        Instance {
            id: self.instance_id,
            machine_type: self.instance_type,
            lifecycle: self.lifecycle,
            region: self.region,
            zone: self.zone,
            arch: self.arch,
            hostname: self.local_hostname,
            ipv4: self.local_ipv4,
            ipv6: self.ipv6,
            details: Details::Aws(aws::Details {
                zone_id: self.zone_id,
                ami_id: self.ami_id,
                private_dns_name: self.private_dns_name,
                target_lifecycle_state: self.target_lifecycle_state,
                eni_limits: self.eni_limits,
            }),
        }
    }
}
