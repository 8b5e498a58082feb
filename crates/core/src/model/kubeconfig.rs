//! The current context of a kubeconfig, as client-go reads it.

mod check;
mod exec;

use super::proxy_env::{Environment, proxy_for};
use super::{error::bad, json, paths, secret::Secret, text};
use anyhow::Result;
pub use exec::{Exec, PluginCredential, Variable};
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use url::Url;

/// The name of the extension in which a cluster's entry holds settings for a credential plugin.
const EXEC_EXTENSION: &str = "client.authentication.k8s.io/exec";
const PROXY_SCHEMES: [&str; 3] = ["http", "https", "socks5"];

/// PEM that a kubeconfig holds or points to.
#[derive(Clone)]
pub enum Pem {
    Inline(String),
    File(String),
}

/// The cluster and the user of the current context: where the API server is, and how to log in to it.
#[derive(Clone, Default)]
pub struct Kubeconfig {
    pub server: String,
    /// The name to expect in the server's certificate, if it is not the one in `server`.
    pub server_name: Option<String>,
    /// Without one, the system's CAs are trusted.
    pub ca: Option<Pem>,
    /// `insecure-skip-tls-verify`: any server is trusted.
    pub is_insecure: bool,
    pub proxy_url: Option<Url>,
    /// The client certificate, which `key` belongs to.
    pub cert: Option<Pem>,
    pub key: Option<Pem>,
    pub token: Option<Secret>,
    pub token_file: Option<String>,
    pub basic_auth: Option<BasicAuth>,
    pub exec: Option<Exec>,
    /// The name of a login method that is built into some clients, but not into kubelet or nodestrap.
    pub auth_provider: Option<String>,
    pub impersonation: Impersonation,
}

#[derive(Clone)]
pub struct BasicAuth {
    pub username: String,
    pub password: Secret,
}

/// Whom the user asks to be treated as.
#[derive(Clone, Default)]
pub struct Impersonation {
    user: Option<String>,
    uid: Option<String>,
    groups: Vec<String>,
    extra: BTreeMap<String, Vec<String>>,
}

impl Kubeconfig {
    /// `path` is where the text came from: relative paths inside it start there.
    pub fn parse(text: &str, path: &str) -> Result<Self> {
        let file = json::yaml(text)?;
        let Entries { cluster, user } = Entries::of_current_context(&file)?;
        Ok(Self {
            server: non_empty(&cluster["server"]).ok_or_else(|| bad!("its current context names no server"))?,
            server_name: non_empty(&cluster["tls-server-name"]),
            ca: read_pem(cluster, "certificate-authority", path)?,
            is_insecure: cluster["insecure-skip-tls-verify"] == true,
            proxy_url: read_proxy_url(cluster)?,
            cert: read_pem(user, "client-certificate", path)?,
            key: read_pem(user, "client-key", path)?,
            token: non_empty(&user["token"]).map(Secret::from),
            token_file: non_empty(&user["tokenFile"]).map(|file| resolve_path(file, path)),
            basic_auth: read_basic_auth(user),
            exec: read_exec(user, cluster, path)?,
            auth_provider: non_empty(&user["auth-provider"]["name"]),
            impersonation: Impersonation::read(user)?,
        })
    }

    /// What the path of each request is added to. A server without a scheme is reached by plain HTTP.
    pub fn base_url(&self) -> String {
        let scheme = if self.server.contains("://") { "" } else { "http://" };
        let without_query = self.server.split(['?', '#']).next().unwrap_or_default();
        format!("{scheme}{}", without_query.trim_end_matches('/'))
    }

    /// Whether the server is reached by TLS. No credentials are sent to any other.
    pub fn uses_tls(&self) -> bool {
        self.server.to_lowercase().starts_with("https://")
    }

    /// The proxy that leads to the server: `proxy-url`, which `NO_PROXY` does not affect, else the environment's.
    pub fn proxy(&self, environment: &Environment) -> Option<Url> {
        if self.proxy_url.is_some() {
            return self.proxy_url.clone();
        }
        proxy_for(environment, &self.base_url().parse().ok()?)
    }

    /// Whether the kubeconfig itself holds or points to a token, a password or a certificate.
    pub fn has_own_credentials(&self) -> bool {
        self.token.is_some() || self.token_file.is_some() || self.basic_auth.is_some() || self.cert.is_some()
    }

    /// The credential plugin, unless other credentials take its place.
    pub fn plugin_in_use(&self) -> Option<&Exec> {
        if self.has_own_credentials() { None } else { self.exec.as_ref() }
    }
}

impl Impersonation {
    fn read(user: &Value) -> Result<Self> {
        let groups = Option::deserialize(&user["as-groups"]).map_err(|_| bad!("as-groups is not a list of names"))?;
        let extra = Option::deserialize(&user["as-user-extra"])
            .map_err(|_| bad!("as-user-extra does not give a list of texts for each key"))?;
        Ok(Self {
            user: non_empty(&user["as"]),
            uid: non_empty(&user["as-uid"]),
            groups: groups.unwrap_or_default(),
            extra: extra.unwrap_or_default(),
        })
    }

    /// The names and values of the headers that ask for it.
    pub fn headers(&self) -> Vec<(String, String)> {
        let mut headers = Vec::new();
        let mut add = |name: &str, values: &[String]| {
            headers.extend(values.iter().map(|value| (format!("Impersonate-{name}"), value.clone())));
        };
        add("User", self.user.as_slice());
        add("Uid", self.uid.as_slice());
        add("Group", &self.groups);
        for (key, values) in &self.extra {
            add(&format!("Extra-{}", escape_for_header_name(key)), values);
        }
        headers
    }
}

/// Percent-encodes what may not stand in the name of a header, and `%` itself.
fn escape_for_header_name(text: &str) -> String {
    let mut escaped = String::new();
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || b"!#$&'*+-.^_`|~".contains(&byte) {
            escaped.push(char::from(byte));
        } else {
            escaped += &format!("%{byte:02X}");
        }
    }
    escaped
}

/// The tables of one cluster and one user. Each is null if the file has none of the name that is asked for.
struct Entries<'a> {
    cluster: &'a Value,
    user: &'a Value,
}

impl<'a> Entries<'a> {
    /// In a file that names no current context, the first counts. If it has no context at all, as in a cluster's
    /// `cluster-info`, the first cluster and the first user do.
    fn of_current_context(file: &'a Value) -> Result<Self> {
        let contexts = &file["contexts"];
        let name = name_in(&file["current-context"]);
        let context = match entry_named(contexts, name) {
            Some(context) => context,
            None if name.is_empty() => &contexts[0],
            None => return Err(bad!("its current-context is {name:?}, but it has no context of that name")),
        };
        if context.is_null() {
            return Ok(Self { cluster: &file["clusters"][0]["cluster"], user: &file["users"][0]["user"] });
        }
        let find = |list: &str, kind: &str| -> &'a Value {
            let entry = entry_named(&file[list], name_in(&context["context"][kind]));
            entry.map_or(&Value::Null, |entry| &entry[kind])
        };
        Ok(Self { cluster: find("clusters", "cluster"), user: find("users", "user") })
    }
}

fn entry_named<'a>(list: &'a Value, name: &str) -> Option<&'a Value> {
    json::items(list).iter().find(|entry| name_in(&entry["name"]) == name)
}

/// A name that is left out is the empty one.
fn name_in(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn non_empty(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

/// The PEM that `table` holds as base64 under `KEY-data`, or else the file that it names under `KEY`.
fn read_pem(table: &Value, key: &str, kubeconfig_path: &str) -> Result<Option<Pem>> {
    if let Some(data) = non_empty(&table[format!("{key}-data")]) {
        let bytes = text::unbase64(data.as_bytes()).ok_or_else(|| bad!("{key}-data is not base64"))?;
        return Ok(Some(Pem::Inline(text::decode(&bytes)?)));
    }
    let file = non_empty(&table[key]);
    Ok(file.map(|file| Pem::File(resolve_path(file, kubeconfig_path))))
}

fn read_proxy_url(cluster: &Value) -> Result<Option<Url>> {
    let Some(text) = non_empty(&cluster["proxy-url"]) else { return Ok(None) };
    match Url::parse(&text) {
        Ok(url) if PROXY_SCHEMES.contains(&url.scheme()) => Ok(Some(url)),
        // The URL is not quoted, since it may hold a password.
        _ => Err(bad!("its proxy-url is not a URL that starts with http://, https:// or socks5://")),
    }
}

fn read_basic_auth(user: &Value) -> Option<BasicAuth> {
    let username = non_empty(&user["username"]);
    let password = non_empty(&user["password"]);
    if username.is_none() && password.is_none() {
        return None;
    }
    Some(BasicAuth { username: username.unwrap_or_default(), password: password.unwrap_or_default().into() })
}

fn read_exec(user: &Value, cluster: &Value, kubeconfig_path: &str) -> Result<Option<Exec>> {
    let section: Option<Exec> =
        Option::deserialize(&user["exec"]).map_err(|error| bad!("its exec section is wrong: {error}"))?;
    let Some(mut exec) = section else { return Ok(None) };
    if exec.command.contains('/') {
        exec.command = resolve_path(exec.command, kubeconfig_path);
    }
    if let Some(entry) = entry_named(&cluster["extensions"], EXEC_EXTENSION) {
        exec.cluster_settings = entry["extension"].clone();
    }
    Ok(Some(exec))
}

/// A relative path in a kubeconfig starts at the kubeconfig's own directory.
fn resolve_path(file: String, kubeconfig_path: &str) -> String {
    if file.starts_with('/') || !kubeconfig_path.contains('/') {
        return file;
    }
    format!("{}/{}", paths::parent(kubeconfig_path), file.trim_start_matches("./"))
}
