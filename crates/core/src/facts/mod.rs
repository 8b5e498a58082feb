//! All that the planner may know about the host and the cloud.
//!
//! `nodestrap facts --output json` prints these types and `--facts` reads them back, so their JSON is a stored format.

mod applied;
mod credentials;
mod instance_objects;

use crate::cloud::{Instance, ManagedFacts};
use crate::components::{self, Component};
use crate::config::{Config, Login, TOKEN_FORM, is_bootstrap_token};
use crate::model::secret::{MASK, Secrets};
use crate::model::version::Version;
use crate::unit::service::Files;
use anyhow::Result;
pub use applied::{Applied, AppliedIdentity};
pub use credentials::Credentials;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

/// What each path that nodestrap has changed held before; none if it did not exist.
pub type Originals = BTreeMap<String, Option<Vec<u8>>>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Facts {
    pub host: Host,
    /// None on a machine that is in no cloud.
    #[serde(flatten, with = "instance_objects")]
    pub instance: Option<Instance>,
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
    #[serde(skip_serializing_if = "ManagedFacts::is_empty")]
    pub managed: ManagedFacts,
    /// What is known of containerd's config beyond its files.
    #[serde(skip_serializing_if = "crate::containerd::Observed::is_empty")]
    pub containerd: crate::containerd::Observed,
    /// What the machine has of the config's components.
    #[serde(skip_serializing_if = "components::Observed::is_empty")]
    pub components: components::Observed,
    /// Directories that kubelet's arguments name, and that do not exist.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub missing_directories: BTreeSet<String>,
    /// Why "kubelet" or "containerd", though installed, did not tell its version.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub version_failures: BTreeMap<String, String>,
    /// The versions in `host` that hold for as long as their programs' files stay the same. They go into the state, and
    /// mean nothing on another machine.
    #[serde(skip)]
    pub known_versions: crate::state::known_versions::KnownVersions,
    /// None on a machine that has no generation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied: Option<Applied>,
}

/// What the machine tells about itself, without the network.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Host {
    pub hostname: String,
    pub arch: String,
    /// Logical cores.
    pub cpus: u32,
    /// The first address that other machines could reach.
    pub address: Option<IpAddr>,
    /// The addresses of all its interfaces. Empty where they are not known, as for a tree given with `--root`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<IpAddr>,
    /// The firmware's ID for the machine, which shows whether a disk has moved to another one.
    pub dmi_uuid: Option<String>,
    pub cgroup_v1: bool,
    pub swap: bool,
    /// /etc/resolv.conf points at systemd-resolved's stub, which pods cannot reach.
    pub resolved_stub: bool,
    pub nvidia_gpu: bool,
    pub kubelet_version: Option<Version>,
    pub containerd_version: Option<Version>,
    /// The path at which kubelet will find nodestrap itself.
    pub nodestrap: Option<String>,
}

impl Facts {
    /// The architecture to plan for: the instance's if the cloud names one, else the host's.
    pub fn arch(&self) -> &str {
        let instance_arch = self.instance.as_ref().and_then(|instance| instance.arch.as_deref());
        instance_arch.unwrap_or(&self.host.arch)
    }

    /// Whether the machine is in a warm pool, where it is prepared but must not join the cluster yet.
    pub fn is_warming(&self) -> bool {
        self.instance.as_ref().is_some_and(Instance::is_in_warm_pool)
    }

    /// Whether the node keeps the name, address and provider ID that it got without regard to its cloud.
    pub fn keeps_host_identity(&self) -> bool {
        let Some(instance) = self.instance.as_ref().filter(|instance| instance.was_unknown_to_first_release()) else {
            return false;
        };
        let has_joined_as_host = self.credentials.has_certificate_for(&self.host.hostname.trim().to_lowercase());
        let Some(applied) = &self.applied else { return has_joined_as_host };
        let own = applied.identity.as_ref().filter(|identity| identity.is_of(instance, &self.host));
        own.is_some_and(|identity| identity.is_from_host || has_joined_as_host)
    }

    /// Whether the current generation has a build of this component.
    pub fn has_applied(&self, component: Component) -> bool {
        let mut builds = self.applied.iter().flat_map(|applied| &applied.components);
        builds.any(|build| build.component == component)
    }

    /// The facts as JSON, with the secrets in files masked.
    pub fn public(&self, secrets: &Secrets) -> Value {
        let mut json = serde_json::json!(self);
        json["files"] = self.files.iter().map(|(path, text)| (path.clone(), secrets.redact_file(text))).collect();
        json
    }

    /// The text of the file at `path`, which the config's `key` names. None if this user may not read it, and an error
    /// about that key if it does not exist.
    pub fn input(&self, config: &Config, key: &str, path: &str) -> Result<Option<&str>> {
        if let Some(text) = self.files.get(path) {
            return Ok(Some(text));
        }
        if self.unreadable.contains(path) {
            return Ok(None);
        }
        Err(config.wrong(key, format!("{path} does not exist; create it, or correct the path")))
    }

    /// The bootstrap token: none if the config has none, and the mask if its file cannot be read.
    pub fn bootstrap_token(&self, config: &Config) -> Result<Option<String>> {
        match config.cluster.as_ref().and_then(|cluster| cluster.login()) {
            Some(Login::Token(token)) => Ok(Some(token.expose().to_owned())),
            Some(Login::TokenFile(path)) => self.token_in_file(config, path).map(Some),
            Some(Login::Exec(_) | Login::Managed(_)) | None => Ok(None),
        }
    }

    fn token_in_file(&self, config: &Config, path: &str) -> Result<String> {
        const KEY: &str = "cluster.bootstrap-token-file";
        let text_if_readable = self.input(config, KEY, path)?;
        let token = text_if_readable.unwrap_or(MASK).trim();
        // Recorded facts hold the file with its secret masked, and a plan can still be previewed from them.
        let is_masked = token.ends_with(MASK);
        if !is_masked && !is_bootstrap_token(token) {
            return Err(config.wrong(KEY, format!("{path} must hold only the token; {TOKEN_FORM}")));
        }
        Ok(token.into())
    }
}

#[cfg(test)]
mod tests;
