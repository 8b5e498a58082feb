//! The hosts that containerd asks for a registry's images, according to that registry's directory in `certs.d`.

use super::reference::server_of;
use crate::model::{error::bad, proxy_env};
use anyhow::Result;
use serde::Deserialize;
use std::collections::BTreeMap;

/// The directory that containerd uses for a registry that has none of its own.
pub const DEFAULT_DIRECTORY: &str = "_default";

/// One place at which containerd looks for an image.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Host {
    /// The host's URL as it was written.
    pub url: String,
    /// The URL below which the repositories lie. It usually ends in `/v2`.
    pub api_root: String,
    /// Whether it is another server than the registry's own.
    pub is_mirror: bool,
    /// Whether it may be asked which image a tag stands for. Any other host serves only images named by digest.
    pub resolves_tags: bool,
    pub ca_files: Vec<String>,
    /// The files of a client certificate and of its key, which may be one and the same.
    pub client: Option<(String, String)>,
    pub skips_verification: bool,
    pub headers: Vec<(String, String)>,
}

/// The settings that hosts.toml may give for one host, or at its top for the server that is asked last.
#[derive(Default, Deserialize)]
#[serde(default)]
struct HostTable {
    capabilities: Vec<String>,
    ca: Option<OneOrMore<String>>,
    client: Option<OneOrMore<OneOrMore<String>>>,
    skip_verify: bool,
    header: BTreeMap<String, OneOrMore<String>>,
    override_path: bool,
}

#[derive(Deserialize)]
struct HostsFile {
    server: Option<String>,
    /// A TOML table keeps its order, which is the order in which containerd tries the hosts.
    #[serde(default)]
    host: toml::Table,
    #[serde(flatten)]
    server_settings: HostTable,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum OneOrMore<T> {
    One(T),
    More(Vec<T>),
}

impl<T> OneOrMore<T> {
    fn items(&self) -> &[T] {
        match self {
            Self::One(item) => std::slice::from_ref(item),
            Self::More(items) => items,
        }
    }
}

/// The names under which containerd looks for a registry's own directory, in order. `a.test:5000` is also `a.test_5000_`.
pub fn directory_names(registry: &str) -> Vec<String> {
    match registry.rsplit_once(':') {
        Some((host, port)) => vec![format!("{host}_{port}_"), registry.to_owned()],
        None => vec![registry.to_owned()],
    }
}

/// The hosts that the hosts.toml in `directory` names for `registry`, in the order in which they are tried.
pub fn from_file(registry: &str, directory: &str, text: &str) -> Result<Vec<Host>> {
    let file: HostsFile = toml::from_str(text).map_err(|error| bad!("{}", error.message()))?;
    let mut hosts = Vec::new();
    for (url, table) in file.host {
        let table: HostTable = table.try_into().map_err(|error| bad!("{url}: {}", error.message()))?;
        hosts.push(host(registry, &url, directory, &table));
    }
    match file.server.filter(|server| !server.is_empty()) {
        Some(server) => hosts.push(host(registry, &server, directory, &file.server_settings)),
        None => hosts.extend(own_hosts(registry, directory, &file.server_settings)),
    }
    Ok(hosts)
}

/// The hosts of a registry that has no hosts.toml. `paths` are the files in its directory, if it has one: as in Docker's
/// layout, each `.crt` is a CA, and a `.cert` is a client certificate with its `.key` beside it.
pub fn from_certificates(registry: &str, paths: &[String]) -> Vec<Host> {
    let ca_files = paths.iter().filter(|path| path.ends_with(".crt")).cloned().collect();
    let client = paths.iter().find_map(|path| {
        let key = format!("{}.key", path.strip_suffix(".cert")?);
        let pair = if paths.contains(&key) { vec![path.clone(), key] } else { vec![path.clone()] };
        Some(OneOrMore::More(vec![OneOrMore::More(pair)]))
    });
    own_hosts(registry, "", &HostTable { ca: Some(OneOrMore::More(ca_files)), client, ..HostTable::default() })
}

/// The registry's own server. containerd falls back to plain HTTP for this machine, and for no other.
fn own_hosts(registry: &str, directory: &str, table: &HostTable) -> Vec<Host> {
    let mut urls = vec![format!("https://{}", server_of(registry))];
    let plain_url = format!("http://{registry}");
    if plain_url.parse().is_ok_and(|url| proxy_env::is_local(&url)) {
        urls.push(plain_url);
    }
    // The registry's own server can do everything, whatever the file says of its capabilities and its path.
    let own_host = |url: &String| Host {
        api_root: format!("{url}/v2"),
        resolves_tags: true,
        ..host(registry, url, directory, table)
    };
    urls.iter().map(own_host).collect()
}

/// The host at `written_url`. Relative paths in its table start from `directory`.
fn host(registry: &str, written_url: &str, directory: &str, table: &HostTable) -> Host {
    let url = if written_url.contains("://") { written_url.to_owned() } else { format!("https://{written_url}") };
    let base = url.trim_end_matches('/');
    let api_root = if table.override_path || base.ends_with("/v2") { base.to_owned() } else { format!("{base}/v2") };
    let authority = base.split('/').nth(2).unwrap_or_default();

    let absolute = |path: &String| if path.starts_with('/') { path.clone() } else { format!("{directory}/{path}") };
    let ca_files = table.ca.iter().flat_map(OneOrMore::items).map(absolute).collect();
    let mut headers = Vec::new();
    for (name, values) in &table.header {
        headers.extend(values.items().iter().map(|value| (name.clone(), value.clone())));
    }
    let may_resolve = table.capabilities.iter().any(|capability| capability.eq_ignore_ascii_case("resolve"));
    Host {
        is_mirror: authority != server_of(registry) && authority != registry,
        api_root,
        resolves_tags: table.capabilities.is_empty() || may_resolve,
        ca_files,
        client: first_client(table).map(|(cert, key)| (absolute(cert), absolute(key))),
        skips_verification: table.skip_verify,
        headers,
        url,
    }
}

/// The files of the first client certificate and of its key. `client` is one file with both, a list of such files, or
/// a list of pairs.
fn first_client(table: &HostTable) -> Option<(&String, &String)> {
    let files = match table.client.as_ref()? {
        // A flat list is not a pair, but several files that each hold a certificate and its key.
        OneOrMore::One(files) => files.items().get(..1)?,
        OneOrMore::More(clients) => clients.first()?.items(),
    };
    Some((files.first()?, files.last()?))
}
