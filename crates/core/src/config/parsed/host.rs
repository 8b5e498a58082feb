//! `[dns]` and `[storage]`: the settings of the machine itself.

use super::values::{AsWritten, check_path};
use crate::config::{Origins, keys};
use crate::model::fault::Faults;
use anyhow::Result;
use std::net::IpAddr;

/// Settings for systemd-resolved.
#[derive(Clone, Debug, Default)]
pub struct Dns {
    pub nameservers: Vec<AsWritten<IpAddr>>,
    /// Search domains. One that starts with `~` only routes queries.
    pub domains: Vec<String>,
}

impl Dns {
    pub(super) fn parse(raw: &keys::Dns, origins: &Origins) -> Result<Self> {
        let mut faults = Faults::default();
        let mut nameservers = Vec::new();
        for text in &raw.nameservers {
            match text.parse::<IpAddr>() {
                Ok(address) => nameservers.push(AsWritten { value: address, text: text.clone() }),
                Err(_) => faults.add(origins.wrong("dns.nameservers", "list IP addresses")),
            }
        }
        if !raw.domains.iter().all(|domain| is_domain(domain)) {
            faults.add(origins.wrong("dns.domains", "list domain names"));
        }
        faults.into_result()?;
        Ok(Self { nameservers, domains: raw.domains.clone() })
    }
}

/// Whether a text has only the characters of a domain name, and the `~` that marks a routing domain.
fn is_domain(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "-._~".contains(c))
}

pub(super) fn check_storage(storage: &keys::Storage, origins: &Origins) -> Result<()> {
    check_path("storage.mount-path", Some(&storage.mount_path), origins)
}
