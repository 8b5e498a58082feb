//! The config: its keys, where it comes from, and how layers combine. The doc comments on keys are the manual.

pub mod check;
pub mod keys;
pub mod layer;
pub mod merge;
pub mod nodeconfig;
pub mod services;
pub mod show;
pub mod user_data;

use crate::image::Resolver;
use crate::model::{error::bad, secret, version::Version};
use anyhow::Result;
pub use keys::*;
use merge::Origins;
pub use services::{Action, Agent, Proxy};

/// Declares a table of the config, in which every key is optional and an unknown one is an error.
macro_rules! table {
    ($(#[$doc:meta])* $name:ident { $($(#[$meta:meta])* $field:ident: $type:ty $(= $default:expr)?,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
        pub struct $name { $($(#[$meta])* pub $field: $type,)* }

        #[allow(clippy::derivable_impls)]
        impl Default for $name {
            fn default() -> Self { Self { $($field: table!(@default $($default)?),)* } }
        }
    };
    (@default) => { Default::default() };
    (@default $default:expr) => { $default };
}
pub(crate) use table;

impl Config {
    /// Where a key was set, and the key: the start of a message about it.
    pub fn at(&self, key: &str) -> String {
        match self.origins.of(key) {
            Some(origin) if self.origins.is_from_nodeconfig(key) => {
                format!("{origin}: {}", nodeconfig::with_field(key))
            }
            Some(origin) => format!("{origin}: {key}"),
            None => key.to_owned(),
        }
    }

    pub fn wrong(&self, key: &str, why: impl std::fmt::Display) -> anyhow::Error {
        bad!("{}: {why}", self.at(key))
    }

    pub fn is_eks(&self) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| cluster.eks_name.is_some())
    }

    pub fn manages_containerd(&self) -> bool {
        let implied =
            self.cluster.is_some() || self.origins.of("containerd").is_some() || !self.images.mirror.is_empty();
        self.containerd.manage.unwrap_or(implied)
    }

    /// kubelet's version, where the config alone tells it.
    pub fn kubelet_version(&self) -> Option<Version> {
        let tag = self.kubelet.image.tag.as_deref().filter(|_| self.kubelet.launcher != Launcher::Binary);
        self.kubelet.version.or_else(|| Version::parse(tag?).filter(|version| version.major == 1))
    }

    pub fn name_template(&self) -> Option<&str> {
        let default = if self.is_eks() { "{private-dns-name}" } else { "{hostname}" };
        self.node.name.as_deref().or(self.cluster.as_ref().map(|_| default))
    }

    /// Whether any value that takes placeholders holds this one.
    pub fn uses(&self, placeholder: &str) -> bool {
        let placeholder = format!("{{{placeholder}}}");
        let node = serde_json::json!([self.name_template(), self.node, self.kubelet.image.url, self.kubelet.image.tag]);
        node.to_string().contains(&placeholder)
    }

    pub fn wants_eni_limits(&self) -> bool {
        self.kubelet.eni_max_pods.unwrap_or(self.is_eks() || self.kubelet.max_pods_expression.is_some())
    }

    pub fn ecr_provider(&self) -> Option<&str> {
        let default = self.is_eks().then_some(crate::model::paths::ECR_PROVIDER);
        self.kubelet.ecr_credential_provider.as_deref().or(default).filter(|path| !path.is_empty())
    }

    /// The resolver for a machine of this architecture, unless the config names another.
    pub fn resolver(&self, machine_arch: &str) -> Result<Resolver> {
        let images = &self.images;
        let arch = images.arch.as_deref().unwrap_or(machine_arch);
        let known = crate::image::ARCHITECTURES.join(", ");
        let arch = crate::image::architecture(arch)
            .ok_or_else(|| self.wrong("images.arch", format!("{arch:?} is not one of {known}")))?;
        Resolver::new(arch, &images.rewrite, &images.arch_rule, &images.pin)
            .map_err(|(list, index, why)| self.wrong(&format!("images.{list}[{index}]"), why))
    }

    /// Every table of environment variables, with its key.
    pub fn environments(&self) -> impl Iterator<Item = (String, &crate::model::proxy_env::Environment)> {
        let services = self.environment.iter().map(|(service, table)| (layer::join("environment", service), table));
        let exec = self
            .cluster
            .iter()
            .flat_map(|cluster| &cluster.exec)
            .map(|exec| ("cluster.exec.env".to_owned(), &exec.env));
        services.chain(exec).chain([("kubelet.environment".to_owned(), &self.kubelet.environment)])
    }

    /// Lets the redaction filter know the secrets that have no type of their own.
    fn remember_secrets(&self) {
        self.environments()
            .flat_map(|(_, table)| table)
            .for_each(|(name, value)| secret::remember_variable(name, value));
        for table in [&self.kubelet.config, &self.containerd.config].into_iter().filter(|table| !table.is_empty()) {
            secret::redact_json(&mut table.clone().into());
        }
    }
}
