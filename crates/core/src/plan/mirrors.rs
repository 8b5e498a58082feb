//! Registry mirrors, as the hosts.toml files that containerd reads for each pull.

use super::fragment::{PUBLIC, with_header};
use super::{Fragment, containerd};
use crate::config::{Config, Mirror};
use crate::facts::Facts;
use crate::image::reference::usual_name;
use crate::model::cert::Cert;
use crate::model::paths;
use anyhow::Result;
use std::collections::BTreeMap;

/// The namespace whose mirrors containerd tries for a registry that has none of its own.
const DEFAULT_NAMESPACE: &str = "_default";

/// Plans one hosts.toml for each registry that has mirrors, in the directory that containerd searches.
pub fn plan(config: &Config, facts: &Facts) -> Result<Fragment> {
    let mut fragment = Fragment::default();
    if config.images.mirror.is_empty() {
        return Ok(fragment);
    }
    for (index, mirror) in config.images.mirror.iter().enumerate() {
        check_ca_file(config, facts, &format!("images.mirror[{index}]"), mirror)?;
    }
    let directory = containerd::hosts_directory(config, facts);
    for (namespace, hosts) in hosts_by_namespace(config) {
        let path = format!("{directory}/{namespace}/hosts.toml");
        // If the state is lost, a file of nodestrap's is among the machine's.
        let of_machine = facts.files.get(&path).filter(|text| !text.starts_with(paths::HEADER));
        let kept = of_machine.map_or(Ok(toml::Table::new()), |text| text.parse()).unwrap_or_else(|_| {
            fragment.add_note(format!("{path} is not valid TOML, so containerd ignores it; it is replaced"));
            toml::Table::new()
        });
        fragment.add_file(&path, with_header(&hosts_file(hosts, kept)?), PUBLIC, &[]);
        if facts.unreadable.contains(&path) {
            fragment.uncertain.push(path);
        }
    }
    Ok(fragment)
}

/// The text of the hosts.toml that the config's mirrors make, by the name of its directory (`docker.io`, `_default`).
pub fn hosts_files(config: &Config) -> Result<BTreeMap<String, String>> {
    let file = |(namespace, hosts): (&str, toml::Table)| Ok((namespace.into(), hosts_file(hosts, toml::Table::new())?));
    hosts_by_namespace(config).into_iter().map(file).collect()
}

/// The `host` table for each registry. A TOML table keeps its order, which is the one in which containerd tries them.
fn hosts_by_namespace(config: &Config) -> BTreeMap<&str, toml::Table> {
    let mut tables = BTreeMap::<&str, toml::Table>::new();
    for mirror in &config.images.mirror {
        for endpoint in &mirror.endpoints {
            let hosts = tables.entry(namespace(mirror)).or_default();
            hosts.insert(endpoint.trim_end_matches('/').into(), host_table(mirror, endpoint).into());
        }
    }
    tables
}

/// A hosts.toml with these hosts ahead of those in the machine's own file, whose other keys stay as they are.
fn hosts_file(mut hosts: toml::Table, mut of_machine: toml::Table) -> Result<String> {
    if let Some(toml::Value::Table(machine_hosts)) = of_machine.remove("host") {
        for (url, table) in machine_hosts {
            let Some(toml::Value::Table(same_host)) = hosts.get_mut(url.trim_end_matches('/')) else {
                hosts.insert(url, table);
                continue;
            };
            for (key, value) in table.as_table().into_iter().flatten() {
                same_host.entry(key).or_insert_with(|| value.clone());
            }
        }
    }
    of_machine.insert("host".into(), hosts.into());
    Ok(toml::to_string(&of_machine)?)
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
