//! Asks the host and the cloud. The result is all that the planner may know.

pub mod cloud;
mod credentials;
pub mod host;
pub mod node_files;

use crate::clients::{self, discovery, ec2::EniLimits, files::Root};
use nodestrap_core::config::Config;
use nodestrap_core::model::{cert::Cert, error::bad, paths, secret, version::Version};
use nodestrap_core::unit::service::Files;
use anyhow::Result;
pub use credentials::Credentials;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Facts {
    pub host: Host,
    /// None off AWS.
    pub aws: Option<Instance>,
    /// Units, environment files and the files that the config names, as they are without nodestrap's changes.
    pub files: Files,
    /// Files and directories that this user may not read.
    pub unreadable: BTreeSet<String>,
    /// The programs that the plan may use and that are installed.
    pub programs: BTreeSet<String>,
    /// What kubelet has kept from an earlier join.
    pub credentials: Credentials,
    /// The CA that cluster.ca-hash names.
    pub discovered_ca: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Host {
    pub hostname: String,
    pub arch: String,
    pub cpus: u32,
    pub address: Option<IpAddr>,
    pub dmi_uuid: Option<String>,
    pub cgroup_v1: bool,
    pub swap: bool,
    /// /etc/resolv.conf points at systemd-resolved's stub, which pods cannot reach.
    pub resolved_stub: bool,
    pub nvidia_gpu: bool,
    pub kubelet_version: Option<Version>,
    pub containerd_version: Option<Version>,
    /// Where kubelet will find this program.
    pub nodestrap: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Instance {
    pub instance_id: String,
    pub instance_type: String,
    pub lifecycle: String,
    pub region: String,
    pub zone: String,
    pub zone_id: Option<String>,
    pub ami_id: Option<String>,
    pub arch: Option<String>,
    pub local_hostname: Option<String>,
    pub local_ipv4: Option<Ipv4Addr>,
    pub ipv6: Option<Ipv6Addr>,
    /// Asked of the EC2 API, and only when the config uses it.
    pub private_dns_name: Option<String>,
    pub target_lifecycle_state: Option<String>,
    pub eni_limits: Option<EniLimits>,
}

impl Facts {
    pub fn arch(&self) -> &str {
        self.aws.as_ref().and_then(|instance| instance.arch.as_deref()).unwrap_or(&self.host.arch)
    }

    pub fn is_warming(&self) -> bool {
        self.aws
            .as_ref()
            .and_then(|instance| instance.target_lifecycle_state.as_deref())
            .is_some_and(|state| state.starts_with("Warmed:"))
    }

    /// As JSON, with the secrets in files masked.
    pub fn public(&self) -> serde_json::Value {
        let mut json = serde_json::json!(self);
        json["files"] = self.files.iter().map(|(path, text)| (path.clone(), secret::redact_file(text))).collect();
        json
    }

    /// A file that a key names. None if this user may not read it.
    pub fn input(&self, config: &Config, key: &str, path: &str) -> Result<Option<&str>> {
        match self.files.get(path) {
            None if !self.unreadable.contains(path) => {
                Err(config.wrong(key, format!("{path} does not exist; create it, or correct the path")))
            }
            text => Ok(text.map(String::as_str)),
        }
    }

    /// The bootstrap token: none if the config has none, and the mask if it cannot be read.
    pub fn bootstrap_token(&self, config: &Config) -> Result<Option<String>> {
        const KEY: &str = "cluster.bootstrap-token-file";
        let Some(cluster) = &config.cluster else { return Ok(None) };
        let Some(path) = &cluster.bootstrap_token_file else {
            return Ok(cluster.bootstrap_token.as_ref().map(|token| token.expose().trim().to_owned()));
        };
        let token = self.input(config, KEY, path)?.unwrap_or(secret::MASK).trim();
        if !token.ends_with(secret::MASK) && !nodestrap_core::config::check::is_bootstrap_token(token) {
            return Err(
                config.wrong(KEY, format!("{path} must hold only the token; {}", nodestrap_core::config::check::TOKEN_FORM))
            );
        }
        secret::remember(token);
        Ok(Some(token.into()))
    }

    /// Fills in the CA where the config gives only its hash.
    pub async fn discover_ca(&mut self, config: &Config, root: &Root) -> Result<()> {
        let Some((server, pin)) =
            config.cluster.as_ref().and_then(|cluster| cluster.api_server.as_ref().zip(cluster.ca_hash.as_ref()))
        else {
            return Ok(());
        };
        let pin = pin.trim().to_lowercase();
        let has_pin = |pem: &String| Cert::bundle(pem).is_ok_and(|certs| certs.iter().any(|cert| cert.pin == pin));
        // The copy from an earlier run keeps a reboot independent of the API server, and of a token that has expired.
        self.discovered_ca =
            self.discovered_ca.take().filter(has_pin).or_else(|| root.text(paths::CA).ok().flatten().filter(has_pin));
        if self.discovered_ca.is_some() {
            return Ok(());
        }
        let token = self.bootstrap_token(config)?.filter(|token| !token.ends_with(secret::MASK));
        let token = token.ok_or_else(|| {
            bad!("finding the CA by its hash needs the bootstrap token, which cannot be read; run this as root")
        })?;
        let environment = clients::http::own_environment(Some(&config.kubelet.environment));
        let deadline = tokio::time::Instant::now() + config.apply.discovery_timeout.0;
        let found = clients::retry(deadline, || discovery::find_ca(server, &pin, &token, &environment)).await;
        self.discovered_ca = Some(found.map_err(|error| clients::reach::explain(&error, server, &environment))?);
        Ok(())
    }
}
