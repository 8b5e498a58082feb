//! What every step of the planner reads, and the questions that several of them ask.

use super::{effective_config, kubeadm, runtime, version};
use crate::cloud::{self, CloudFile};
use crate::config::{Config, Launcher};
use crate::facts::Facts;
use crate::image::Resolver;
use crate::model::args::Args;
use crate::model::finding::{Code, Finding};
use crate::model::paths;
use crate::model::version::Version;
use crate::unit::service::Service;
use crate::unit::specifiers;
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
    /// kubelet's version, where the config, the machine or the current generation tells it.
    pub version: Option<Version>,
    /// The minor version to plan for: kubelet's, or else an assumed one.
    pub minor: u32,
    /// containerd's version, from the same sources as kubelet's.
    pub containerd_version: Option<Version>,
    /// kubelet's unit as it is without nodestrap's files.
    pub unit: Service,
    /// The arguments that `unit` already gives.
    pub unit_args: Args,
    /// The arguments in `kubelet.args`.
    pub user_args: Args,
    /// Whether kubelet lacks a config or credentials that `kubeadm join` will bring. No pod runs then.
    pub awaits_kubeadm: bool,
    /// The runtime's endpoint, where a flag, `kubelet.config` or a config file that kubelet will go on reading names one.
    endpoint: Option<String>,
}

impl<'a> Inputs<'a> {
    pub fn new(config: &'a Config, facts: &'a Facts) -> Result<Self> {
        let unit = kubelet_unit(config, facts);
        let mut inputs = Self {
            config,
            facts,
            resolver: config.resolver(facts.arch())?,
            version: version::known(config, facts),
            minor: version::minor(config, facts),
            containerd_version: version::containerd(config, facts),
            unit_args: unit.args(),
            user_args: Args::parse(config.kubelet.args.clone()),
            unit,
            awaits_kubeadm: false,
            endpoint: None,
        };
        inputs.awaits_kubeadm = kubeadm::is_awaited(config, facts, &inputs.args_with(&[]), |_| false);
        inputs.endpoint = inputs.named_endpoint();
        Ok(inputs)
    }

    fn named_endpoint(&self) -> Option<String> {
        const FLAG: &str = "container-runtime-endpoint";
        const FIELD: &str = "containerRuntimeEndpoint";
        let from_config = self.config.kubelet.config.get(FIELD).and_then(Value::as_str);
        if let Some(endpoint) = self.given_flag(FLAG).or(from_config) {
            return Some(endpoint.to_owned());
        }
        self.machine_settings()[FIELD].as_str().filter(|endpoint| !endpoint.is_empty()).map(String::from)
    }

    /// What those of the machine's own config files say that kubelet will go on reading.
    pub fn machine_settings(&self) -> Value {
        let directory_flag = self.managed_config_directory().map(|directory| format!("--config-dir={directory}"));
        let mut args = self.args_with(directory_flag.as_slice());
        if self.config.cluster.is_some() {
            // nodestrap's file takes the place of the machine's, but the drop-ins still apply.
            args.flags.retain(|flag| flag.name != "config");
        }
        effective_config(&args, &self.facts.files)
    }

    /// The directory whose drop-ins kubelet is to read because the bootstrapper of its managed cluster would have it so.
    pub fn managed_config_directory(&self) -> Option<&'static str> {
        let reads_drop_ins = self.config.managed_cluster()?.reads_kubelet_drop_ins(self.config, self.facts, self.minor);
        (reads_drop_ins && self.given_flag("config-dir").is_none()).then_some(paths::KUBELET_CONFIG_DIR)
    }

    /// kubelet's flags in the order of its command: the unit's, then these of nodestrap's, then the user's.
    pub fn args_with(&self, planned: &[String]) -> Args {
        let planned = Args::parse(planned.to_vec());
        let flags = self.unit_args.flags.iter().chain(&planned.flags).chain(&self.user_args.flags);
        Args { flags: flags.cloned().collect(), stray: Vec::new() }
    }

    /// Whether the unit's arguments may differ from what is known of them, through a specifier that only systemd can
    /// fill in, an environment file that is made at boot, or a variable that is set elsewhere.
    pub fn is_unit_incomplete(&self) -> bool {
        let has_specifier = self.unit.arguments().iter().any(|word| specifiers::has_unresolved(&word.value));
        let written_by_plan = replaced_environment_file(self.config, &self.unit).map(|file| file.path);
        let is_unseen = |path: &String| {
            // systemd's prefix `-` marks an environment file as optional.
            let is_required = !path.starts_with('-');
            let is_known = self.facts.files.contains_key(path) || written_by_plan == Some(path.as_str());
            specifiers::has_unresolved(path) || (is_required && !is_known)
        };
        has_specifier || self.unit.has_unset_variable() || self.unit.environment_files.iter().any(is_unseen)
    }

    /// Whether the machine awaits `kubeadm join`, or was prepared for it. What the join needed must stay after it.
    pub fn prepares_join(&self) -> bool {
        let was_prepared = self.facts.applied.as_ref().is_some_and(|applied| applied.prepares_join);
        self.awaits_kubeadm || (was_prepared && self.config.cluster.is_none())
    }

    /// Whether docker or podman starts kubelet.
    pub fn runs_in_container(&self) -> bool {
        matches!(self.config.kubelet.launcher, Launcher::Container(..))
    }

    pub fn has_containerd_unit(&self) -> bool {
        Service::merge(paths::CONTAINERD, &self.facts.files).exists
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
        if self.endpoint.as_deref().is_some_and(|endpoint| !runtime::is_containerd(endpoint)) {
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

/// kubelet's unit without nodestrap's drop-in. Where the plan replaces an environment file, the arguments that another
/// bootstrapper has left in it are left out, since kubelet will not get them.
fn kubelet_unit(config: &Config, facts: &Facts) -> Service {
    let unit = Service::merge_on_host(paths::KUBELET, &facts.files, &facts.host.hostname);
    let Some(replacement) = replaced_environment_file(config, &unit) else { return unit };
    let mut files = facts.files.clone();
    files.insert(replacement.path.to_owned(), replacement.contents);
    Service::merge_on_host(paths::KUBELET, &files, &facts.host.hostname)
}

/// The environment file of a cloud's stock unit, which nodestrap writes for a node that it joins.
pub fn replaced_environment_file(config: &Config, unit: &Service) -> Option<CloudFile> {
    config.cluster.as_ref()?;
    cloud::stock_environment_file(unit)
}
