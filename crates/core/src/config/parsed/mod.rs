//! The merged config, parsed into values that cannot be wrong.
//!
//! Whatever can be refused from the config alone is refused here, before any fact about the machine is known.

pub mod cluster;
pub mod components;
pub mod environment;
pub mod host;
mod images;
pub mod kubelet;
pub mod services;
pub mod values;

use super::services::Labeler;
use super::{Origins, key_path, keys};
use crate::cloud::{ManagedCluster, Registry};
use crate::components::Component;
use crate::image::Resolver;
use crate::model::fault::Faults;
use crate::model::paths;
use crate::model::proxy_env::Environment;
use crate::model::secret::{MASK, Secrets};
use crate::model::version::Version;
use anyhow::Result;
use cluster::{Cluster, Login};
use components::Components;
use host::Dns;
use kubelet::Kubelet;
use services::{Agent, Proxy, Services};
use std::collections::BTreeMap;

/// A valid config. Each key is described on its raw table, in `config::keys` or `config::services`.
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub cluster: Option<Cluster>,
    pub cloud: keys::Cloud,
    pub node: keys::Node,
    pub components: Components,
    pub kubelet: Kubelet,
    pub containerd: keys::Containerd,
    pub images: keys::Images,
    pub addon: Vec<keys::Addon>,
    pub environment: BTreeMap<String, Environment>,
    pub dns: Dns,
    pub storage: keys::Storage,
    pub apply: keys::Apply,
    pub proxy: Proxy,
    pub agent: Agent,
    pub labeler: Labeler,
    pub origins: Origins,
}

impl Config {
    /// A short name for the merged config, equal on all nodes that have equal keys and values. Secrets are left out,
    /// since the hash is shown to anyone who may read Nodes, and a weak password could be guessed from it.
    pub fn hash(&self) -> String {
        const DIGITS: usize = 12;
        let mut merged = self.origins.merged.clone();
        self.origins.secrets.clone().redact_json(&mut merged);
        merged.sort_all_objects();
        crate::model::sha256(merged.to_string().as_bytes())[..DIGITS].to_owned()
    }

    /// Parses the merged tables, and returns every fault beside the config. A table that is refused takes its default,
    /// so a config that comes with faults is good only for finding more of them.
    pub(super) fn parse(raw: keys::Config) -> (Self, Faults) {
        let origins = &raw.origins;
        let mut faults = Faults::default();
        faults.check(refuse_masked_secrets(origins));
        let cluster = raw.cluster.as_ref().and_then(|table| faults.check(Cluster::parse(table, origins)));
        let components = Components::parse(&raw, &mut faults);
        let kubelet = Kubelet::parse(&raw.kubelet, origins, &mut faults);
        faults.check(environment::check_variables(&raw));
        faults.check(images::check(&raw.images, origins));
        faults.check(images::check_addons(&raw.addon, origins));
        faults.check(environment::check_service_names(&raw.environment, origins));
        let dns = faults.check(Dns::parse(&raw.dns, origins)).unwrap_or_default();
        faults.check(host::check_storage(&raw.storage, origins));
        let Services { proxy, agent } = faults.check(Services::parse(&raw)).unwrap_or_default();

        let mut config = Self {
            cluster,
            components,
            cloud: raw.cloud,
            node: raw.node,
            kubelet,
            containerd: raw.containerd,
            images: raw.images,
            addon: raw.addon,
            environment: raw.environment,
            dns,
            storage: raw.storage,
            apply: raw.apply,
            proxy,
            agent,
            labeler: raw.labeler,
            origins: raw.origins,
        };
        config.take_over_from_components();
        faults.check(config.check_credential_providers());
        (config, faults)
    }

    /// Fills in the keys that a component decides, so that later code need not ask where a program comes from.
    fn take_over_from_components(&mut self) {
        if let Some(version) = self.components.version_of(Component::Kubelet) {
            self.kubelet.version = Some(version);
            self.kubelet.path = Some(Component::Kubelet.link("kubelet"));
        }
        if let Some(version) = self.components.version_of(Component::Containerd) {
            self.containerd.version = Some(version);
        }
        for (component, path) in [
            (Component::CredentialProvider, &mut self.kubelet.ecr_credential_provider),
            (Component::AcrCredentialProvider, &mut self.kubelet.acr_credential_provider),
            (Component::GcpCredentialProvider, &mut self.kubelet.gcp_credential_provider),
        ] {
            if let (true, [program]) = (self.components.has(component), component.required_programs()) {
                *path = Some(component.link(program));
            }
        }
    }

    /// kubelet takes one directory for all its credential providers.
    fn check_credential_providers(&self) -> Result<()> {
        let programs = self.credential_providers();
        let Some(((_, first), others)) = programs.split_first() else { return Ok(()) };
        let Some((_, other)) = others.iter().find(|(_, other)| paths::parent(other) != paths::parent(first)) else {
            return Ok(());
        };
        let why = format!(
            "the credential providers {first} and {other} must lie in one directory; link one beside the other"
        );
        Err(self.wrong("kubelet", why))
    }

    /// Where a key was set, and the key: the start of a message about it.
    pub fn at(&self, key: &str) -> String {
        self.origins.at(key)
    }

    /// A bad-input error about a key, which says where the key was set.
    pub fn wrong(&self, key: &str, why: impl std::fmt::Display) -> anyhow::Error {
        self.origins.wrong(key, why)
    }

    /// The secrets in this config, for whoever prints text that may quote one.
    pub fn secrets(&self) -> Secrets {
        self.origins.secrets.clone()
    }

    /// The cluster, if a cloud runs it and the node signs in with its identity in that cloud.
    pub fn managed_cluster(&self) -> Option<&ManagedCluster> {
        match self.cluster.as_ref()?.login()? {
            Login::Managed(cluster) => Some(cluster),
            _ => None,
        }
    }

    /// Whether nodestrap writes containerd's config. Without `containerd.manage`, it does for a node that it joins to
    /// a cluster, and where the user gives settings for containerd, mirrors, or one of the programs that it names.
    pub fn manages_containerd(&self) -> bool {
        // Only a table that the user wrote has an origin.
        let has_containerd_table = self.origins.of("containerd").is_some();
        let has_settings = has_containerd_table || !self.images.mirror.is_empty();
        let is_needed = self.cluster.is_some() || has_settings || self.components.has_runtime_program();
        self.containerd.manage.unwrap_or(is_needed)
    }

    /// kubelet's version, where the config alone tells it: by `kubelet.version`, or else by the tag of kubelet's image.
    pub fn kubelet_version(&self) -> Option<Version> {
        if self.kubelet.version.is_some() {
            return self.kubelet.version;
        }
        let tag = self.kubelet.launcher.image()?.tag.as_deref()?;
        // Every Kubernetes release is a 1.x, so another number is the image's own version or a date.
        Version::parse(tag).filter(|version| version.major == 1)
    }

    /// The Node's name, with its placeholders still in it. None leaves the name to whatever joins the node.
    pub fn name_template(&self) -> Option<&str> {
        if let Some(name) = &self.node.name {
            return Some(name);
        }
        if let Some(managed) = self.managed_cluster() {
            return Some(managed.default_node_name());
        }
        self.cluster.is_some().then_some("{hostname}")
    }

    /// Whether any value that takes placeholders holds this one, which is named without its braces.
    pub fn uses(&self, placeholder: &str) -> bool {
        let image = &self.origins.merged["kubelet"]["image"];
        // As JSON, all these values become one text to search, however deeply they are nested.
        let templates = serde_json::json!([self.name_template(), self.node, image["url"], image["tag"]]);
        templates.to_string().contains(&format!("{{{placeholder}}}"))
    }

    /// The programs that give kubelet its logins for the clouds' registries. An empty path turns a default one off.
    pub fn credential_providers(&self) -> Vec<(Registry, &str)> {
        let by_default = self.managed_cluster().and_then(ManagedCluster::default_credential_provider);
        let paths = [
            (Registry::Ecr, self.kubelet.ecr_credential_provider.as_deref().or(by_default)),
            (Registry::Acr, self.kubelet.acr_credential_provider.as_deref()),
            (Registry::Google, self.kubelet.gcp_credential_provider.as_deref()),
        ];
        paths
            .into_iter()
            .filter_map(|(registry, path)| Some((registry, path.filter(|path| !path.is_empty())?)))
            .collect()
    }

    /// The image resolver for a machine of this architecture, unless the config names another architecture.
    pub fn resolver(&self, machine_arch: &str) -> Result<Resolver> {
        images::resolver(&self.images, machine_arch, &self.origins)
    }

    /// Every table of environment variables, with its key.
    pub fn environments(&self) -> impl Iterator<Item = (String, &Environment)> {
        let exec = match self.cluster.as_ref().and_then(Cluster::login) {
            Some(Login::Exec(exec)) => Some(exec),
            _ => None,
        };
        environment::tables(&self.environment, exec, &self.kubelet.environment).into_iter()
    }
}

/// Refuses a config that was copied from the output of `config show` with a mask in place of a secret.
fn refuse_masked_secrets(origins: &Origins) -> Result<()> {
    let mut faults = Faults::default();
    for (key, value) in key_path::leaves("", &origins.merged) {
        if value.as_str().is_some_and(|text| text.contains(MASK)) {
            let why = format!("it holds {MASK}, as `config show` prints it; put the real secret back");
            faults.add(origins.wrong(&key, why));
        }
    }
    faults.into_result()
}
