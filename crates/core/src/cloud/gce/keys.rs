//! The keys of Compute Engine's metadata that describe an instance. Each is read as text, since the ID is a number that
//! JSON readers round.

use super::Details;
use crate::cloud::{self, Instance, label_value};
use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use std::{collections::BTreeMap, str::FromStr};

const ID: &str = "instance/id";
const NAME: &str = "instance/name";
const MACHINE_TYPE: &str = "instance/machine-type";
const ZONE: &str = "instance/zone";
const PROJECT: &str = "project/project-id";
const HOSTNAME: &str = "instance/hostname";
const IPV4: &str = "instance/network-interfaces/0/ip";
const IPV6: &str = "instance/network-interfaces/0/ipv6s";
const PREEMPTIBLE: &str = "instance/scheduling/preemptible";
/// It is not documented, and most instances lack it.
const PROVISIONING_MODEL: &str = "instance/scheduling/provisioning-model";

/// The keys without which an instance cannot be told from others.
pub const IDENTITY: [&str; 5] = [ID, NAME, MACHINE_TYPE, ZONE, PROJECT];
pub const FURTHER: [&str; 5] = [HOSTNAME, IPV4, IPV6, PREEMPTIBLE, PROVISIONING_MODEL];

pub const USER_DATA: &str = "instance/attributes/user-data";
pub const USER_DATA_ENCODING: &str = "instance/attributes/user-data-encoding";

/// The values of the keys that the instance has.
pub struct Values(pub BTreeMap<&'static str, String>);

impl Values {
    /// The instance, if no fact is missing.
    pub fn instance(&self) -> Result<Instance> {
        let instance = Instance {
            lifecycle: self.lifecycle()?.into(),
            ipv4: self.address(IPV4)?,
            ipv6: self.address(IPV6)?,
            ..self.readable_part()?
        };
        ensure!(instance.ipv4.is_some() || instance.ipv6.is_some(), "the instance has no address");
        Ok(instance)
    }

    /// The instance, without those of the [`FURTHER`] facts that are missing or garbled.
    pub fn readable_part(&self) -> Result<Instance> {
        let zone = self.last_segment(ZONE)?;
        let (region, _) = zone.rsplit_once('-').with_context(|| format!("{ZONE} is garbled"))?;
        let project = self.required(PROJECT)?;
        // A project that belongs to a domain has that in its ID, as in `example.com:shop`.
        label_value(PROJECT, project.rsplit(':').next().unwrap_or_default())?;
        Ok(Instance {
            id: label_value(ID, self.required(ID)?)?,
            machine_type: self.last_segment(MACHINE_TYPE)?,
            lifecycle: self.lifecycle().unwrap_or_default().into(),
            region: region.into(),
            zone,
            arch: None,
            hostname: self.first_word(HOSTNAME).map(String::from),
            ipv4: self.address(IPV4).unwrap_or_default(),
            ipv6: self.address(IPV6).unwrap_or_default(),
            details: cloud::Details::Gce(Details {
                name: label_value(NAME, self.required(NAME)?)?,
                project: project.into(),
            }),
        })
    }

    fn lifecycle(&self) -> Result<&'static str> {
        match (self.required(PREEMPTIBLE)?, self.first_word(PROVISIONING_MODEL)) {
            ("TRUE", _) | (_, Some("SPOT")) => Ok("spot"),
            ("FALSE", _) => Ok("on-demand"),
            _ => bail!("{PREEMPTIBLE} is neither TRUE nor FALSE"),
        }
    }

    fn first_word(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.split_whitespace().next()
    }

    fn required(&self, key: &str) -> Result<&str> {
        self.0.get(key).map(|value| value.trim()).with_context(|| format!("{key} is missing"))
    }

    /// The end of a path such as `projects/123/zones/us-central1-a`.
    fn last_segment(&self, key: &str) -> Result<String> {
        let path = self.required(key)?.strip_prefix("projects/").with_context(|| format!("{key} is garbled"))?;
        label_value(key, path.rsplit('/').next().unwrap_or_default())
    }

    fn address<Address: FromStr>(&self, key: &str) -> Result<Option<Address>> {
        let Some(text) = self.first_word(key) else { return Ok(None) };
        let without_length = text.split('/').next().unwrap_or_default();
        without_length.parse().map(Some).ok().with_context(|| format!("{key} is garbled"))
    }
}

/// The user data, which is text unless its `encoding` says otherwise.
pub fn decode_user_data(mut value: Vec<u8>, encoding: Option<&[u8]>) -> Result<Vec<u8>> {
    if encoding.map(<[u8]>::trim_ascii) != Some(b"base64") {
        return Ok(value);
    }
    // The `base64` command breaks its output into lines.
    value.retain(|byte| !byte.is_ascii_whitespace());
    BASE64_STANDARD.decode(value).ok().with_context(|| format!("it is not base64, as {USER_DATA_ENCODING} says"))
}
