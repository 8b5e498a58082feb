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

#[derive(Clone, Default)]
pub struct Kubeconfig {
    pub server: String,
    pub server_name: Option<String>,
    pub ca: Option<Pem>,
    pub cert: Option<Pem>,
    pub key: Option<Pem>,
    pub token: Option<Secret>,
    pub token_file: Option<String>,
    pub exec: Option<Exec>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Exec {
    pub api_version: String,
    pub command: String,
    pub args: Option<Vec<String>>,
    pub env: Option<Vec<Variable>>,
}

#[derive(Clone, Deserialize)]
pub struct Variable {
    pub name: String,
    pub value: String,
}

impl Kubeconfig {
    /// `path` is where the text came from: relative paths inside it start there.
    pub fn parse(text: &str, path: &str) -> Result<Self> {
        let file = json::yaml(text)?;
        let named = |list: &str, inner: &str, name: &Value| {
            let entries = json::items(&file[list]);
            let unnamed = name.as_str().is_none_or(str::is_empty);
            entries
                .iter()
                .find(|entry| unnamed || entry["name"] == *name)
                .map_or(Value::Null, |entry| entry[inner].clone())
        };
        let context = named("contexts", "context", &file["current-context"]);
        let (cluster, user) =
            (named("clusters", "cluster", &context["cluster"]), named("users", "user", &context["user"]));
        let string = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let place = |file: String| match file.starts_with('/') || !path.contains('/') {
            true => file,
            false => format!("{}/{file}", paths::parent(path)),
        };
        let pem = |table: &Value, key: &str| match string(&table[format!("{key}-data")]) {
            Some(data) => {
                let bytes = text::unbase64(data.as_bytes()).ok_or_else(|| bad!("{key}-data is not base64"))?;
                text::decode(&bytes).map(|pem| Some(Pem::Inline(pem)))
            }
            None => Ok(string(&table[key]).map(place).map(Pem::File)),
        };
        Ok(Self {
            server: string(&cluster["server"]).ok_or_else(|| bad!("its current context names no server"))?,
            server_name: string(&cluster["tls-server-name"]),
            ca: pem(&cluster, "certificate-authority")?,
            cert: pem(&user, "client-certificate")?,
            key: pem(&user, "client-key")?,
            token: string(&user["token"]).map(Secret::from),
            token_file: string(&user["tokenFile"]).map(place),
            exec: Option::deserialize(&user["exec"]).map_err(|error| bad!("its exec section is wrong: {error}"))?,
        })
    }
}
