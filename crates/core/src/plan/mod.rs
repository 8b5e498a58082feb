//! `(Config, Facts) -> Plan`. No I/O and no clock: equal inputs give equal bytes.
//!
//! Each module plans one subject and returns a [`Fragment`]. [`plan`] puts the fragments together.

mod access;
mod addons;
mod address;
mod cloud_files;
mod command_line;
mod components;
mod conflicts;
mod containerd;
mod credential_provider;
mod drop_in;
pub mod environment;
mod fields;
mod flags;
mod fragment;
pub mod images;
mod inputs;
mod join;
mod kernel;
mod kubeadm;
mod kubelet_config;
pub mod labels;
mod launcher;
mod mirrors;
pub mod node;
mod node_defaults;
mod outlook;
pub mod runtime;
mod services;
mod shutdown;
mod size;
mod startup;
pub mod taints;
pub mod version;
mod without_facts;

use crate::cloud;
use crate::components::Wanted;
use crate::config::Config;
use crate::facts::Facts;
use crate::model::error::bad;
use crate::model::finding::{self, Code, Finding};
use crate::model::secret::Secrets;
use crate::unit::service::Files;
use anyhow::Result;
use components::Installation;
pub use containerd::sandbox_in;
use fragment::{Fragment, PUBLIC, ROOT_ONLY};
use inputs::Inputs;
pub use kubelet_config::{effective_config, setting};
use outlook::Outlook;
pub use runtime::Runtime;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
pub use version::NEWEST;
pub use without_facts::{VersionChecks, check_without_facts};

#[derive(Clone, Debug, PartialEq)]
pub struct PlannedFile {
    pub contents: String,
    pub mode: u32,
    /// The units that must take note when the file changes.
    pub restarts: Vec<String>,
}

impl PlannedFile {
    /// The mode for this file where it replaces one of the machine's own: that file's, unless everyone could then read
    /// a secret.
    pub fn mode_over(&self, original_mode: u32) -> u32 {
        const READABLE_BY_ALL: u32 = 0o004;
        let would_expose = self.mode & READABLE_BY_ALL == 0 && original_mode & READABLE_BY_ALL != 0;
        if would_expose { self.mode } else { original_mode }
    }
}

/// A symbolic link to a program in the store.
#[derive(Clone, Debug, PartialEq)]
pub struct PlannedLink {
    pub target: String,
    /// The units that must restart when the link changes.
    pub restarts: Vec<String>,
}

/// How docker or podman fetches kubelet's own image.
#[derive(Clone, Debug, PartialEq)]
pub struct ContainerPull {
    /// The engine's program, then its global options.
    pub client: Vec<String>,
    pub image: String,
}

/// Everything that `apply` is to do on one node.
#[derive(Debug, Default)]
pub struct Plan {
    pub files: BTreeMap<String, PlannedFile>,
    pub links: BTreeMap<String, PlannedLink>,
    /// The builds that must be in the store before the links are made.
    pub components: Vec<Wanted>,
    pub runtime: Runtime,
    /// Why kubelet's identity files must be set aside, if they must.
    pub foreign_credentials: Option<String>,
    /// The sandbox (pause) image, where nodestrap writes containerd's config.
    pub sandbox: Option<String>,
    /// The settings that containerd will run with. None if kubelet does not use it, or its config does not load.
    pub containerd: Option<crate::containerd::Settings>,
    /// kubelet's whole configuration, with its defaults and flags. None where a part of it cannot be known yet.
    pub kubelet_config: Option<Value>,
    /// The images to pull ahead of time.
    pub pulls: Vec<String>,
    /// kubelet's own image, where docker or podman starts it.
    pub kubelet_image: Option<ContainerPull>,
    /// kubelet cannot run until something else, such as `kubeadm join`, has given it a config or credentials.
    pub awaiting_join: bool,
    /// kubelet's unit is nodestrap's, and has neither a cluster nor static pods. `kubeadm join` alone would not help it.
    pub has_no_work: bool,
    /// Warnings; and errors that matter only on the running machine, such as a missing program.
    pub notes: Vec<Finding>,
    /// Planned files that rest on something this user may not read.
    pub uncertain: BTreeSet<String>,
    /// What must be masked wherever a part of this plan is shown.
    pub secrets: Secrets,
}

impl Plan {
    /// What kubelet waits for before it can run, and what the user is to do about it. None if it can run.
    pub fn awaited(&self) -> Option<Finding> {
        if self.has_no_work {
            return Some(access::awaits_cluster());
        }
        self.awaiting_join.then(|| Code::AwaitingJoin.found(Code::AwaitingJoin.meaning()))
    }

    /// Whether its links are those of the stored builds, and none rests on what a publisher usually ships.
    pub fn knows_its_programs(&self, facts: &Facts) -> bool {
        self.components.iter().all(|wanted| facts.components.stored.contains_key(&wanted.build))
    }

    /// The machine's `files` as they will be once the planned ones are written.
    pub fn laid_over(&self, files: &Files) -> Files {
        let mut files = files.clone();
        files.extend(self.files.iter().map(|(path, file)| (path.clone(), file.contents.clone())));
        files
    }

    /// Takes in the components' files and links, and checks that the rest of the plan lets them run.
    fn install(&mut self, installation: Installation, facts: &Facts) -> Result<()> {
        if installation.wanted.is_empty() {
            return Ok(());
        }
        self.include(installation.fragment)?;
        self.notes.extend(components::check_units(&installation.wanted, &self.laid_over(&facts.files)));
        self.runtime.components = installation.wanted.iter().map(|wanted| wanted.build.clone()).collect();
        self.components = installation.wanted;
        self.links = installation.links;
        Ok(())
    }

    /// Takes in a fragment's files and notes. Fails if one of its paths is planned already.
    fn include(&mut self, fragment: Fragment) -> Result<()> {
        for (path, file) in fragment.files {
            if self.files.contains_key(&path) {
                return Err(bad!("two parts of the config both write {path}; rename one of them"));
            }
            self.files.insert(path, file);
        }
        self.notes.extend(fragment.notes);
        self.uncertain.extend(fragment.uncertain);
        Ok(())
    }

    /// Keeps everyone but root from reading a file in which `plan` would mask something.
    fn protect_secrets(&mut self) {
        for file in self.files.values_mut() {
            if file.mode == PUBLIC && self.secrets.would_mask(&file.contents) {
                file.mode = ROOT_ONLY;
            }
        }
    }
}

/// Plans a node. Of several faults in the config, the one that the earliest step meets is returned.
pub fn plan(config: &Config, facts: &Facts) -> Result<Plan> {
    let as_on_fresh_image = cloud::without_bootstrapper_output(config, facts);
    let facts = as_on_fresh_image.as_ref().unwrap_or(facts);
    let installation = Installation::plan(config, facts)?;
    let with_components = installation.facts_afterwards(facts);
    let facts = with_components.as_ref().unwrap_or(facts);
    let inputs = Inputs::new(config, facts)?;
    let mut plan = plan_kubelet_and_containerd(&inputs)?;

    let pulls = images::pulls(config, &inputs.resolver)?;
    plan.pulls = pulls.iter().map(ToString::to_string).collect();
    plan.notes.extend(images::dead_rule_notes(&inputs.resolver));
    plan.include(addons::plan(&inputs)?)?;
    plan.include(mirrors::plan(config, facts)?)?;
    plan.include(plan_environments(config, facts, &plan)?)?;
    plan.install(installation, facts)?;
    plan.protect_secrets();
    // These come after the secrets are protected, since services that are not root must read them.
    plan.include(services::plan_dns(&config.dns))?;
    plan.include(services::plan_settings(config)?)?;
    plan.runtime.records_services = true;

    plan.notes.extend(without_facts::loading_warnings(config));
    finding::rank(&mut plan.notes);
    Ok(plan)
}

/// Plans `[environment]`, and compares it with the machine's files and with those that `plan` holds so far.
fn plan_environments(config: &Config, facts: &Facts, plan: &Plan) -> Result<Fragment> {
    size::check_variables(config)?;
    let mut fragment = services::plan_environments(config);
    if !config.environment.is_empty() {
        let files = plan.laid_over(&fragment.laid_over(&facts.files));
        fragment.notes.extend(environment::check(config, &files));
    }
    Ok(fragment)
}

/// Plans all that has a say in kubelet's command line, and then the unit that runs that command.
fn plan_kubelet_and_containerd(inputs: &Inputs) -> Result<Plan> {
    let Inputs { config, facts, .. } = *inputs;
    let version_notes = version::check(inputs)?;
    let node = describe_node(inputs)?;
    let node_name = node::name_in_force(&node, &inputs.user_args, &inputs.unit_args, facts);

    let kubelet_config = kubelet_config::plan(inputs, &node)?;
    let settings = &kubelet_config.settings;
    let join = join::plan(inputs, &node_name)?;
    let mut secrets = config.secrets();
    secrets.extend(&join.secrets);
    let containerd = containerd::plan(inputs, settings, &secrets)?;

    // kubelet gets its arguments in the order of these fragments.
    let mut combined = Fragment { notes: version_notes, ..Fragment::default() };
    combined.append(kubelet_config.fragment);
    combined.append(access::plan(inputs, &combined.kubelet.args));
    combined.append(join.fragment);
    combined.append(containerd.fragment);
    combined.append(credential_provider::plan(inputs));
    combined.append(cloud_files::plan(inputs)?);
    combined.append(shutdown::plan(config, settings));
    combined.append(kernel::plan(inputs, settings));
    combined.append(command_line::plan_identity(&node));
    combined.notes.extend(command_line::check(inputs, &combined.kubelet.args)?);
    combined.append(command_line::plan_last_arguments(inputs, &node, settings));

    let launch = launcher::plan(inputs, &combined.kubelet)?;
    let drop_in = drop_in::plan(inputs, &launch, &combined.kubelet)?;
    combined.notes.extend(launch.notes);
    combined.append(drop_in.fragment);

    let outlook = Outlook::new(inputs, &combined, settings);
    let startup = startup::check(inputs, &outlook)?;
    let runtime = outlook.runtime(inputs, settings, &node, node_name);
    combined.notes.extend(startup.notes);
    combined.notes.extend(conflicts::find(inputs, &outlook.service, &drop_in.environment, &combined.kubelet.args));
    combined.notes.extend(outlook.findings(inputs, settings, &node, &runtime));
    if let Some(in_force) = &containerd.settings {
        combined.notes.extend(kubeadm::check_containerd(inputs, in_force, settings["cgroupDriver"].as_str()));
    }
    // Credentials that are set aside mean a new registration, which brings the planned taints.
    if !outlook.awaits_join && join.foreign_credentials.is_none() {
        combined.notes.extend(taints::change_warning(inputs, &runtime));
    }

    let mut plan = Plan {
        runtime,
        foreign_credentials: join.foreign_credentials,
        sandbox: containerd.sandbox,
        containerd: containerd.settings,
        kubelet_config: startup.config,
        kubelet_image: launch.pull,
        awaiting_join: outlook.awaits_join || outlook.has_no_work,
        has_no_work: outlook.has_no_work,
        secrets,
        ..Plan::default()
    };
    plan.include(combined)?;
    Ok(plan)
}

/// The node with all its labels, each with the value that kubelet will register.
fn describe_node(inputs: &Inputs) -> Result<node::Node> {
    let Inputs { config, facts, minor, .. } = *inputs;
    let mut node = node::describe(config, facts, Some(minor))?;
    if let Some(managed) = config.managed_cluster() {
        for (key, value) in managed.node_labels(&facts.host, minor) {
            node.add_automatic_label(&key, &value);
        }
    }
    labels::yield_to_flags(&mut node, &inputs.unit_args, &inputs.user_args);
    Ok(node)
}
