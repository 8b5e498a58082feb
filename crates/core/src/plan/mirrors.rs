//! Registry mirrors, as the hosts.toml files that containerd reads for each pull.

use super::Fragment;
use super::fragment::{PUBLIC, with_header};
use crate::config::{Config, Mirror};
use crate::facts::Facts;
use crate::image::reference::usual_name;
use crate::model::cert::Cert;
use crate::model::paths;
use anyhow::Result;
use std::collections::BTreeMap;

/// The namespace whose mirrors containerd tries for a registry that has none of its own.
const DEFAULT_NAMESPACE: &str = "_default";

/// Plans one hosts.toml for each registry that has mirrors.
pub fn plan(config: &Config, facts: &Facts) -> Result<Fragment> {
    let mut fragment = Fragment::default();
    if !config.manages_containerd() && !config.images.mirror.is_empty() {
        let directory = paths::CONTAINERD_HOSTS;
        fragment.add_note(format!("mirrors work only if containerd's own config sets config_path to {directory}"));
    }

    // A TOML table keeps its order, which is the order in which containerd tries the hosts.
    let mut hosts_by_namespace = BTreeMap::<&str, toml::Table>::new();
    for (index, mirror) in config.images.mirror.iter().enumerate() {
        check_ca_file(config, facts, &format!("images.mirror[{index}]"), mirror)?;
        for endpoint in &mirror.endpoints {
            let hosts = hosts_by_namespace.entry(namespace(mirror)).or_default();
            hosts.insert(endpoint.trim_end_matches('/').into(), host_table(mirror, endpoint).into());
        }
    }
    for (namespace, hosts) in hosts_by_namespace {
        let path = format!("{}/{namespace}/hosts.toml", paths::CONTAINERD_HOSTS);
        let text = toml::to_string(&BTreeMap::from([("host", hosts)]))?;
        fragment.add_file(&path, with_header(&text), PUBLIC, &[]);
    }
    Ok(fragment)
}

/// Refuses a mirror whose CA file is missing or holds no certificates. `key` is the config key that errors are to name.
fn check_ca_file(config: &Config, facts: &Facts, key: &str, mirror: &Mirror) -> Result<()> {
    let Some(path) = &mirror.ca_file else { return Ok(()) };
    let pem_if_readable = facts.input(config, key, path)?;
    if let Some(pem) = pem_if_readable {
        Cert::bundle(pem).map_err(|why| config.wrong(key, format!("{path}: {why}")))?;
    }
    Ok(())
}

/// The `[host."URL"]` table of one of a mirror's endpoints.
fn host_table(mirror: &Mirror, endpoint: &str) -> toml::Table {
    let mut host = toml::Table::new();
    host.insert("capabilities".into(), vec!["pull", "resolve"].into());
    if let Some(path) = &mirror.ca_file {
        host.insert("ca".into(), path.as_str().into());
    }
    if let Some(cert) = &mirror.client_cert
        && let Some(key) = &mirror.client_key
    {
        host.insert("client".into(), vec![vec![cert.as_str(), key.as_str()]].into());
    }
    if has_path(endpoint) {
        host.insert("override_path".into(), true.into());
    }
    host
}

/// The directory name under which containerd looks for a mirror's registry.
fn namespace(mirror: &Mirror) -> &str {
    match mirror.registry.as_str() {
        "*" => DEFAULT_NAMESPACE,
        registry => usual_name(registry),
    }
}

/// The endpoints that containerd tries before a registry itself, in order: the registry's own mirrors, or else
/// the mirrors for `*`.
pub fn endpoints<'a>(config: &'a Config, registry: &str) -> Vec<(&'a Mirror, &'a str)> {
    let mirrors = &config.images.mirror;
    let has_own_mirrors = mirrors.iter().any(|mirror| namespace(mirror) == registry);
    let wanted = if has_own_mirrors { registry } else { DEFAULT_NAMESPACE };
    mirrors
        .iter()
        .filter(|mirror| namespace(mirror) == wanted)
        .flat_map(|mirror| mirror.endpoints.iter().map(move |endpoint| (mirror, endpoint.as_str())))
        .collect()
}

/// Whether an endpoint's URL has a path, and so is used as written, without `/v2` being added.
pub fn has_path(endpoint: &str) -> bool {
    const SLASHES_OF_SCHEME: usize = 2;
    endpoint.trim_end_matches('/').matches('/').count() > SLASHES_OF_SCHEME
}
