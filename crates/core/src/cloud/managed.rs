//! What a cloud changes in a node's plan. The planner asks here, gets plain data, and so names no cloud itself.

use super::aws::eks;
use crate::config::Config;
use crate::facts::{Facts, Host};
use crate::model::{finding::Finding, kubeconfig::Kubeconfig};
use crate::unit::service::Service;
use anyhow::Result;
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// A cluster whose control plane a cloud runs. Its nodes get the defaults of that cloud's own bootstrapper.
#[derive(Clone, Debug)]
pub enum ManagedCluster {
    Eks { name: String },
}

/// What a managed cluster adds to kubelet's defaults.
pub struct KubeletDefaults {
    /// KubeletConfiguration fields.
    pub fields: Value,
    /// Flags, as pairs of name and value.
    pub flags: Vec<(&'static str, &'static str)>,
}

/// What a managed cluster sets in containerd's config, whichever schema that is written in.
pub struct ContainerdDefaults {
    pub discard_unpacked_layers: bool,
    pub enable_cdi: bool,
    /// The `cni` table, for a machine whose own config has none.
    pub cni: Value,
    /// Whether containers start from nodestrap's base OCI spec even if the user adds nothing to it.
    pub has_base_runtime_spec: bool,
    /// The default of `containerd.nvidia`.
    pub prefers_nvidia: bool,
}

/// A file whose place and contents a cloud decides.
pub struct CloudFile {
    pub path: &'static str,
    pub contents: String,
}

impl ManagedCluster {
    /// The template for the Node's name.
    pub fn default_node_name(&self) -> &'static str {
        match self {
            Self::Eks { .. } => eks::NODE_NAME,
        }
    }

    /// The path of the program that gives kubelet its logins for the cloud's registry.
    pub fn default_credential_provider(&self) -> Option<&'static str> {
        match self {
            Self::Eks { .. } => Some(eks::ecr::PROVIDER_PROGRAM),
        }
    }

    /// The sandbox image that comes with the cloud's machine image.
    pub fn preloaded_sandbox_image(&self) -> Option<&'static str> {
        match self {
            Self::Eks { .. } => Some(eks::SANDBOX_IMAGE),
        }
    }

    /// Whether kubelet looks for static pods even if the config has no add-on.
    pub fn runs_static_pods(&self) -> bool {
        match self {
            Self::Eks { .. } => false,
        }
    }

    /// Further labels for the Node. `minor` is kubelet's minor version, here and below.
    pub fn node_labels(&self, host: &Host, minor: u32) -> BTreeMap<String, String> {
        match self {
            Self::Eks { .. } => eks::node_labels(host, minor),
        }
    }

    pub fn kubelet_defaults(&self, provider_id: Option<&str>, minor: u32) -> KubeletDefaults {
        match self {
            Self::Eks { .. } => eks::kubelet_defaults(provider_id, minor),
        }
    }

    pub fn containerd_defaults(&self, minor: u32) -> ContainerdDefaults {
        match self {
            Self::Eks { .. } => eks::containerd_defaults(minor),
        }
    }

    /// The `exec` section of the kubeconfig with which kubelet signs in.
    pub fn exec_section(&self, config: &Config, facts: &Facts) -> Result<Value> {
        match self {
            Self::Eks { name } => eks::exec_section(name, config, facts),
        }
    }
}

/// The KubeletConfiguration fields that follow from the machine's type: its pod limit and reserved resources.
/// The table is empty unless the config asks for them.
pub fn reservations(config: &Config, facts: &Facts) -> Result<Value> {
    if eks::wants_eni_limits(config) { eks::pod_limit::fields(config, facts) } else { Ok(json!({})) }
}

/// Refuses a config for which [`reservations`] would fail on any machine.
pub fn check_reservations(config: &Config) -> Result<()> {
    eks::pod_limit::check_expression(config)
}

/// The environment file that this kubelet unit needs, if the unit is that of a cloud's machine image.
pub fn stock_environment_file(unit: &Service) -> Option<CloudFile> {
    eks::stock_environment_file(unit)
}

/// The CredentialProviderConfig that tells kubelet for which images to run this program.
pub fn credential_provider_config(program: &str, minor: u32) -> CloudFile {
    eks::ecr::provider_config(program, minor)
}

/// What a 401 means if this kubeconfig signs in to a managed cluster with the machine's own cloud identity.
pub fn login_not_admitted(kubeconfig: &Kubeconfig) -> Option<Finding> {
    eks::role_not_admitted(kubeconfig)
}
