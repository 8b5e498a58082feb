//! The current context of a kubeconfig.

use super::{error::bad, json, paths, secret::Secret, text};
use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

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
    pub ca: Option<Pem>,
    /// The client certificate, which `key` belongs to.
    pub cert: Option<Pem>,
    pub key: Option<Pem>,
    pub token: Option<Secret>,
    pub token_file: Option<String>,
    pub exec: Option<Exec>,
}

/// A credential plugin: a program that prints a token or a certificate.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Exec {
    pub api_version: String,
    pub command: String,
    pub args: Option<Vec<String>>,
    pub env: Option<Vec<Variable>>,
}

/// An environment variable for a credential plugin.
#[derive(Clone, Deserialize)]
pub struct Variable {
    pub name: String,
    pub value: String,
}

impl Kubeconfig {
    /// `path` is where the text came from: relative paths inside it start there.
    pub fn parse(text: &str, path: &str) -> Result<Self> {
        let file = json::yaml(text)?;
        let context = &find_entry(&file["contexts"], &file["current-context"])["context"];
        let cluster = &find_entry(&file["clusters"], &context["cluster"])["cluster"];
        let user = &find_entry(&file["users"], &context["user"])["user"];
        Ok(Self {
            server: non_empty(&cluster["server"]).ok_or_else(|| bad!("its current context names no server"))?,
            server_name: non_empty(&cluster["tls-server-name"]),
            ca: read_pem(cluster, "certificate-authority", path)?,
            cert: read_pem(user, "client-certificate", path)?,
            key: read_pem(user, "client-key", path)?,
            token: non_empty(&user["token"]).map(Secret::from),
            token_file: non_empty(&user["tokenFile"]).map(|file| resolve_path(file, path)),
            exec: Option::deserialize(&user["exec"]).map_err(|error| bad!("its exec section is wrong: {error}"))?,
        })
    }
}

/// The entry of this name in a list of contexts, clusters or users; the first entry if no name is given; else null.
fn find_entry<'a>(list: &'a Value, name: &Value) -> &'a Value {
    let is_unnamed = name.as_str().is_none_or(str::is_empty);
    let entry = json::items(list).iter().find(|entry| is_unnamed || entry["name"] == *name);
    entry.unwrap_or(&Value::Null)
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

/// A relative path in a kubeconfig starts at the kubeconfig's own directory.
fn resolve_path(file: String, kubeconfig_path: &str) -> String {
    if file.starts_with('/') || !kubeconfig_path.contains('/') {
        return file;
    }
    format!("{}/{file}", paths::parent(kubeconfig_path))
}
