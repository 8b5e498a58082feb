//! The objects `aws`, `azure` and `gce` in the facts' JSON, of which at most one holds the instance.
//!
//! Users keep recorded facts and read these fields in scripts, so the names stay whatever becomes of `Instance`.

use crate::cloud::{Details, Instance, aws, azure, gce};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use std::net::{Ipv4Addr, Ipv6Addr};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Objects {
    /// Unlike the others it is there on every machine, as null away from AWS.
    aws: Option<AwsObject>,
    #[serde(skip_serializing_if = "Option::is_none")]
    azure: Option<Object<azure::Details>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gce: Option<Object<gce::Details>>,
}

/// An instance under the names of its placeholders, with the facts that only its cloud has.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Object<Own> {
    instance_id: String,
    instance_type: String,
    lifecycle: String,
    region: String,
    zone: String,
    local_hostname: Option<String>,
    local_ipv4: Option<Ipv4Addr>,
    ipv6: Option<Ipv6Addr>,
    #[serde(flatten)]
    own: Own,
}

/// The same for an EC2 instance.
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
    let mut objects = Objects::default();
    if let Some(instance) = instance.clone() {
        match instance.details.clone() {
            Details::Aws(own) => objects.aws = Some(AwsObject::from_instance(instance, own)),
            Details::Azure(own) => objects.azure = Some(Object::from_instance(instance, own)),
            Details::Gce(own) => objects.gce = Some(Object::from_instance(instance, own)),
        }
    }
    objects.serialize(serializer)
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Instance>, D::Error> {
    match Objects::deserialize(deserializer)? {
        Objects { aws, azure: None, gce: None } => Ok(aws.map(AwsObject::into_instance)),
        Objects { aws: None, azure: Some(object), gce: None } => Ok(Some(object.into_instance(Details::Azure))),
        Objects { aws: None, azure: None, gce: Some(object) } => Ok(Some(object.into_instance(Details::Gce))),
        _ => Err(D::Error::custom("only one of `aws`, `azure` and `gce` may hold an instance")),
    }
}

impl<Own> Object<Own> {
    fn from_instance(instance: Instance, own: Own) -> Self {
        Self {
            instance_id: instance.id,
            instance_type: instance.machine_type,
            lifecycle: instance.lifecycle,
            region: instance.region,
            zone: instance.zone,
            local_hostname: instance.hostname,
            local_ipv4: instance.ipv4,
            ipv6: instance.ipv6,
            own,
        }
    }

    fn into_instance(self, details: fn(Own) -> Details) -> Instance {
        Instance {
            id: self.instance_id,
            machine_type: self.instance_type,
            lifecycle: self.lifecycle,
            region: self.region,
            zone: self.zone,
            arch: None,
            hostname: self.local_hostname,
            ipv4: self.local_ipv4,
            ipv6: self.ipv6,
            details: details(self.own),
        }
    }
}

impl AwsObject {
    fn from_instance(instance: Instance, details: aws::Details) -> Self {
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
