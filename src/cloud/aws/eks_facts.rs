//! Gathers the facts that only a node of an EKS cluster needs.

use crate::facts::node_files::Reader;
use crate::host::files::Root;
use crate::net::within;
use anyhow::Result;
use nodestrap_core::cloud::aws::eks::{self, leftovers, outpost, soci};
use nodestrap_core::config::Config;
use nodestrap_core::facts::Facts;
use nodestrap_core::model::paths;
use std::{collections::BTreeSet, net::IpAddr};

const MEMORY_DIRECTORY: &str = "/sys/devices/system/memory";

/// Reads what nodeadm may have left, and what SOCI needs.
pub fn read_image(reader: &mut Reader, config: &Config) -> Result<()> {
    reader.read(eks::STOCK_ENVIRONMENT)?;
    for (path, _units) in leftovers::environment_files(config) {
        reader.read(&path)?;
    }
    if soci::is_wanted(config) {
        let root = reader.root;
        reader.service(paths::SOCI)?;
        if root.exists(soci::DECOMPRESSOR) {
            reader.facts.programs.insert(soci::DECOMPRESSOR.into());
        }
        reader.facts.managed.has_sandbox_archive = root.exists(soci::SANDBOX_ARCHIVE);
        reader.facts.managed.memory_bytes = online_memory(root).or_else(|| usable_memory(root));
    }
    Ok(())
}

/// The bytes in the memory blocks that are online, which is the size that the instance type is sold with.
fn online_memory(root: &Root) -> Option<u64> {
    let block_size = root.value(&format!("{MEMORY_DIRECTORY}/block_size_bytes"))?;
    let block_bytes = u64::from_str_radix(&block_size, 16).ok()?;
    let is_online = |block: &&String| root.value(&format!("{block}/online")).as_deref() == Some("1");
    let online_blocks = root.list(MEMORY_DIRECTORY).ok()?.iter().filter(is_online).count();
    block_bytes.checked_mul(online_blocks.try_into().ok()?).filter(|bytes| *bytes > 0)
}

/// The bytes that are left once the kernel has taken its share. A kernel without memory hotplug tells only these.
fn usable_memory(root: &Root) -> Option<u64> {
    let table = root.value("/proc/meminfo")?;
    let total = table.lines().find_map(|line| line.strip_prefix("MemTotal:"))?;
    let kibibytes: u64 = total.split_whitespace().next()?.parse().ok()?;
    kibibytes.checked_mul(1024)
}

/// On an Outpost, reads the hosts file and resolves the API server's name unless that file has it. So a node that is
/// cut off from DNS still plans as before.
pub async fn look_up_api_server(root: &Root, config: &Config, facts: &mut Facts) -> Result<()> {
    let Some(host) = outpost::pinned_host(config) else { return Ok(()) };
    // Others edit this file too, so it is read as it is, and not as it was before nodestrap changed it.
    if let Some(hosts) = root.text(outpost::HOSTS_FILE)? {
        facts.files.insert(outpost::HOSTS_FILE.into(), hosts);
    }
    let is_listed = facts.files.get(outpost::HOSTS_FILE).is_some_and(|hosts| outpost::has_host(hosts, host));
    if is_listed || !facts.managed.api_server_addresses.is_empty() {
        return Ok(());
    }
    let any_port = 0;
    let look_up = async { Ok(tokio::net::lookup_host((host, any_port)).await?) };
    // The plan reports a name without addresses.
    if let Ok(found) = within(config.cloud.timeout.duration, look_up).await {
        let addresses: BTreeSet<IpAddr> = found.map(|address| address.ip()).collect();
        facts.managed.api_server_addresses = addresses.into_iter().collect();
    }
    Ok(())
}
