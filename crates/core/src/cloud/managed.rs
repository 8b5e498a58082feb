//! What a cloud changes in a node's plan. The planner asks here, gets plain data, and so names no cloud itself.

use super::aws::eks;
use crate::config::Config;
use crate::facts::{Facts, Host};
use crate::model::{finding::Finding, json, kubeconfig::Kubeconfig, paths};
use crate::unit::service::Service;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::{collections::BTreeMap, net::IpAddr};

/// A cluster whose control plane a cloud runs. Its nodes get the defaults of that cloud's own bootstrapper.
#[derive(Clone, Debug)]
pub enum ManagedCluster {
    Eks {
        name: String,
        /// The cluster's ID, if it is a local cluster on an Outpost.
        outpost_id: Option<String>,
    },
}

/// The facts that only a managed cluster's settings need. Each is gathered only if the config has such a setting.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ManagedFacts {
    pub memory_bytes: Option<u64>,
    /// Whether the machine image keeps its sandbox image in an archive too.
    pub has_sandbox_archive: bool,
    /// What the API server's name resolves to.
    pub api_server_addresses: Vec<IpAddr>,
}

impl ManagedFacts {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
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
    /// Further keys, written in schema 3.
    pub keys: Value,
}

/// A file whose place and contents a cloud decides.
pub struct CloudFile {
    pub path: &'static str,
    pub contents: String,
}

/// What a managed cluster plans beside kubelet's and containerd's own settings.
#[derive(Default)]
pub struct MachinePlan {
    pub files: Vec<MachineFile>,
    pub notes: Vec<Finding>,
}

pub struct MachineFile {
    pub path: String,
    pub contents: String,
    /// The units that must take note when the file changes.
    pub restarts: Vec<String>,
}

impl MachinePlan {
    /// Adds a file that starts with the comment which says that nodestrap wrote it.
    pub(super) fn add_file_with_header(&mut self, path: &str, body: &str, restarts: &[&str]) {
        let restarts = restarts.iter().map(|unit| unit.to_string()).collect();
        self.files.push(MachineFile { path: path.into(), contents: format!("{}{body}", paths::HEADER), restarts });
    }
}

impl ManagedCluster {
    /// The name by which the cluster knows a login that is meant for it.
    pub fn login_name(&self) -> &str {
        match self {
            Self::Eks { name, outpost_id } => outpost_id.as_deref().unwrap_or(name),
        }
    }

    /// Where the kubeconfig with the machine's cloud identity goes, if kubelet uses that only to get a client
    /// certificate. None if kubelet signs in with the identity every time.
    pub fn bootstrap_kubeconfig(&self) -> Option<&'static str> {
        match self {
            Self::Eks { outpost_id, .. } => outpost_id.is_some().then_some(eks::outpost::BOOTSTRAP_KUBECONFIG),
        }
    }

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

    pub fn containerd_defaults_for(&self, config: &Config, facts: &Facts, minor: u32) -> ContainerdDefaults {
        match self {
            Self::Eks { .. } => eks::containerd_defaults(config, facts, minor),
        }
    }

    /// Whether kubelet gets `--config-dir`, for drop-ins that the cloud's own bootstrapper would have it read.
    pub fn reads_kubelet_drop_ins(&self, config: &Config, facts: &Facts, minor: u32) -> bool {
        match self {
            Self::Eks { .. } => eks::reads_kubelet_drop_ins(config, facts, minor),
        }
    }

    pub fn plan_machine(&self, config: &Config, facts: &Facts, containerd_socket: &str) -> Result<MachinePlan> {
        match self {
            Self::Eks { .. } => eks::plan_machine(config, facts, containerd_socket),
        }
    }

    /// The `exec` section of the kubeconfig with which kubelet signs in.
    pub fn exec_section(&self, config: &Config, facts: &Facts) -> Result<Value> {
        match self {
            Self::Eks { .. } => eks::exec_section(self.login_name(), config, facts),
        }
    }
}

/// The KubeletConfiguration fields that follow from the machine's type: its pod limit, its reserved resources, and the
/// service that pulls its images. The table is empty unless the config asks for them.
pub fn machine_fields(config: &Config, facts: &Facts) -> Result<Value> {
    let mut fields = Value::Object(Default::default());
    if eks::wants_eni_limits(config) {
        json::merge(&mut fields, &eks::pod_limit::fields(config, facts)?);
    }
    if eks::soci::is_used(config, facts) {
        json::merge(&mut fields, &eks::soci::kubelet_fields());
    }
    Ok(fields)
}

/// Refuses a config for which [`machine_fields`] would fail, or be of no use, on any machine.
pub fn check_machine_fields(config: &Config) -> Result<()> {
    eks::pod_limit::check_expression(config)?;
    eks::soci::check(config)
}

/// The facts without what the cloud's own bootstrapper has written, if it has run on this machine.
pub fn without_bootstrapper_output(config: &Config, facts: &Facts) -> Option<Facts> {
    match config.managed_cluster()? {
        ManagedCluster::Eks { .. } => eks::leftovers::without_leftovers(config, facts),
    }
}

/// The environment file that this kubelet unit needs, if the unit is that of a cloud's machine image.
pub fn stock_environment_file(unit: &Service) -> Option<CloudFile> {
    eks::stock_environment_file(unit)
}

/// What a 401 means if this kubeconfig signs in to a managed cluster with the machine's own cloud identity.
pub fn login_not_admitted(kubeconfig: &Kubeconfig) -> Option<Finding> {
    eks::role_not_admitted(kubeconfig)
}
