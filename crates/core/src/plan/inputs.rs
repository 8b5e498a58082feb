//! What every step of the planner reads, and the questions that several of them ask.

use super::{runtime, version};
use crate::config::Config;
use crate::facts::Facts;
use crate::image::Resolver;
use crate::model::args::Args;
use crate::model::finding::{Code, Finding};
use crate::model::paths;
use crate::model::version::Version;
use crate::unit::service::Service;
use anyhow::Result;
use serde_json::Value;

/// The first kubelet that can use containerd's CRI plugin.
const CRI_PLUGIN_SINCE: u32 = 10;
/// Programs that take arguments of their own, which are not kubelet's.
const OTHER_LAUNCHERS: [&str; 4] = ["docker", "podman", "sh", "bash"];

/// The config, the facts, and what follows directly from them. No step changes these.
pub struct Inputs<'a> {
    pub config: &'a Config,
    pub facts: &'a Facts,
    pub resolver: Resolver,
    /// kubelet's version, where the config or the machine tells it.
    pub version: Option<Version>,
    /// The minor version to plan for: kubelet's, or else the newest that nodestrap knows.
    pub minor: u32,
    /// kubelet's unit as it is without nodestrap's files.
    pub unit: Service,
    /// The arguments that `unit` already gives.
    pub unit_args: Args,
    /// The arguments in `kubelet.args`.
    pub user_args: Args,
}

impl<'a> Inputs<'a> {
    pub fn new(config: &'a Config, facts: &'a Facts) -> Result<Self> {
        let version = version::known(config, facts);
        let unit = Service::merge(paths::KUBELET, &facts.files).on_host(&facts.host.hostname);
        Ok(Self {
            config,
            facts,
            resolver: config.resolver(facts.arch())?,
            version,
            minor: version::minor_or_newest(version),
            unit_args: unit.args(),
            user_args: Args::parse(config.kubelet.args.clone()),
            unit,
        })
    }

    /// A flag's value from the user's arguments, else from the unit's.
    pub fn given_flag(&self, name: &str) -> Option<&str> {
        self.user_args.last(name).or(self.unit_args.last(name))
    }

    /// Whether the arguments in kubelet's unit are kubelet's. Those of a shell or a container engine are not.
    pub fn unit_args_reach_kubelet(&self) -> bool {
        self.unit.program().is_none_or(|program| !OTHER_LAUNCHERS.contains(&paths::file_name(&program)))
    }

    /// Whether kubelet's container runtime will be containerd.
    pub fn uses_containerd(&self) -> bool {
        let from_config = self.config.kubelet.config.get("containerRuntimeEndpoint").and_then(Value::as_str);
        let endpoint = self.given_flag("container-runtime-endpoint").or(from_config);
        if endpoint.is_some_and(|endpoint| !runtime::is_containerd(endpoint)) {
            return false;
        }
        if self.minor >= version::WITHOUT_DOCKERSHIM {
            return true;
        }
        // An older kubelet uses Docker by itself, unless nodestrap points it at a containerd that it manages.
        self.minor >= CRI_PLUGIN_SINCE
            && self.config.manages_containerd()
            && self.given_flag("container-runtime") != Some("docker")
    }

    /// The path of the installed program of this name, or else its usual place.
    pub fn program_path(&self, name: &str) -> String {
        let installed = self.facts.programs.iter().find(|path| paths::file_name(path) == name);
        installed.cloned().unwrap_or_else(|| format!("/usr/bin/{name}"))
    }

    /// A finding if this program is not installed. A bare name is left for systemd to look up.
    pub fn missing_program(&self, path: &str) -> Option<Finding> {
        let is_missing = path.starts_with('/') && !self.facts.programs.contains(path);
        is_missing.then(|| Code::ProgramMissing.found(format!("{path} is not installed")))
    }
}
