//! `[dns]` and `[storage]`: the settings of the machine itself.

use super::values::{AsWritten, check_path};
use crate::config::{Origins, keys};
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
        let mut nameservers = Vec::new();
        for text in &raw.nameservers {
            let address: IpAddr = text.parse().map_err(|_| origins.wrong("dns.nameservers", "list IP addresses"))?;
            nameservers.push(AsWritten { value: address, text: text.clone() });
        }
        if !raw.domains.iter().all(|domain| is_domain(domain)) {
            return Err(origins.wrong("dns.domains", "list domain names"));
        }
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
