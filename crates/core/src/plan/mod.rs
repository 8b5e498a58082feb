//! `(Config, Facts) -> Plan`. No I/O and no clock: equal inputs give equal bytes.
//!
//! Each module plans one subject and returns a [`Fragment`]. [`plan`] puts the fragments together.

mod addons;
mod command_line;
mod conflicts;
mod containerd;
mod credential_provider;
mod drop_in;
mod fields;
mod flags;
mod fragment;
pub mod images;
mod inputs;
mod join;
mod kernel;
mod kubelet_config;
mod launcher;
mod mirrors;
pub mod node;
mod outlook;
pub mod runtime;
mod services;
mod shutdown;
mod version;

use crate::cloud;
use crate::config::Config;
use crate::facts::Facts;
use crate::model::error::bad;
use crate::model::finding::{self, Code, Finding};
use crate::model::secret::Secrets;
use anyhow::Result;
pub use containerd::sandbox_in;
use fragment::Fragment;
use inputs::Inputs;
pub use kubelet_config::{effective_config, setting};
pub use runtime::Runtime;
use std::collections::{BTreeMap, BTreeSet};
pub use version::NEWEST;

#[derive(Clone, Debug, PartialEq)]
pub struct PlannedFile {
    pub contents: String,
    pub mode: u32,
    /// The units that must take note when the file changes.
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
    pub runtime: Runtime,
    /// Why kubelet's identity files must be set aside, if they must.
    pub foreign_credentials: Option<String>,
    /// The sandbox (pause) image, where nodestrap writes containerd's config.
    pub sandbox: Option<String>,
    /// The images to pull ahead of time.
    pub pulls: Vec<String>,
    /// kubelet's own image, where docker or podman starts it.
    pub kubelet_image: Option<ContainerPull>,
    /// kubelet cannot run until something else, such as `kubeadm join`, has given it a config or credentials.
    pub awaiting_join: bool,
    /// Warnings; and errors that matter only on the running machine, such as a missing program.
    pub notes: Vec<Finding>,
    /// Planned files that rest on something this user may not read.
    pub uncertain: BTreeSet<String>,
    /// What must be masked wherever a part of this plan is shown.
    pub secrets: Secrets,
}

impl Plan {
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
}

/// Plans a node. Of several faults in the config, the one that the earliest step meets is returned.
pub fn plan(config: &Config, facts: &Facts) -> Result<Plan> {
    let inputs = Inputs::new(config, facts)?;
    let mut plan = plan_kubelet_and_containerd(&inputs)?;

    let pulls = images::pulls(config, &inputs.resolver)?;
    plan.pulls = pulls.iter().map(ToString::to_string).collect();
    plan.notes.extend(images::dead_rule_notes(&inputs.resolver));
    plan.include(addons::plan(&inputs)?)?;
    plan.include(mirrors::plan(config, facts)?)?;
    plan.include(services::plan_environments(config))?;
    plan.include(services::plan_dns(&config.dns))?;

    plan.notes.extend(loading_warnings(config));
    finding::rank(&mut plan.notes);
    Ok(plan)
}

/// Plans all that has a say in kubelet's command line, and then the unit that runs that command.
fn plan_kubelet_and_containerd(inputs: &Inputs) -> Result<Plan> {
    let Inputs { config, facts, minor, .. } = *inputs;
    let version_note = version::check(config, inputs.version)?;

    let mut node = node::describe(config, facts, Some(minor))?;
    if let Some(managed) = config.managed_cluster() {
        node.labels.extend(managed.node_labels(&facts.host, minor));
    }
    let node_name = node::name_in_force(&node, &inputs.user_args, &inputs.unit_args, facts);

    let kubelet_config = kubelet_config::plan(inputs, &node)?;
    let settings = &kubelet_config.settings;
    let join = join::plan(inputs, &node_name)?;
    let mut secrets = config.secrets();
    secrets.extend(&join.secrets);
    let containerd = containerd::plan(inputs, settings, &secrets)?;

    // kubelet gets its arguments in the order of these fragments.
    let mut combined = Fragment::default();
    combined.notes.extend(version_note);
    combined.append(kubelet_config.fragment);
    combined.append(join.fragment);
    combined.append(containerd.fragment);
    combined.append(credential_provider::plan(inputs));
    combined.append(shutdown::plan(config, settings)?);
    combined.append(kernel::plan(inputs, settings));
    combined.append(command_line::plan_identity(&node));
    combined.notes.extend(command_line::check(inputs, &combined.kubelet.args)?);
    combined.append(command_line::plan_last_arguments(inputs, &node, settings));

    let launch = launcher::plan(inputs, &combined.kubelet)?;
    let drop_in = drop_in::plan(inputs, &launch, &combined.kubelet);
    combined.notes.extend(launch.notes);
    combined.append(drop_in.fragment);

    let service = outlook::kubelet_service(facts, &combined);
    combined.notes.extend(conflicts::find(inputs, &service, &drop_in.environment, &combined.kubelet.args));
    let runtime = outlook::runtime(inputs, &service, settings, &node, node_name);
    let awaiting_join = outlook::is_awaiting_join(inputs, &service, &combined);
    combined.notes.extend(outlook::proxy_warning(inputs, &runtime));
    // Before a join, kubelet's settings are not final, so what it would refuse about the machine cannot be told yet.
    if awaiting_join {
        combined.notes.extend(outlook::later_join_note(&node));
    } else {
        combined.notes.extend(runtime::host_refusals(&facts.host, &service.args(), settings, minor));
    }

    let mut plan = Plan {
        runtime,
        foreign_credentials: join.foreign_credentials,
        sandbox: containerd.sandbox,
        kubelet_image: launch.pull,
        awaiting_join,
        secrets,
        ..Plan::default()
    };
    plan.include(combined)?;
    Ok(plan)
}

/// When to check kubelet's flags and reserved labels, which depend on its version, if the config does not name one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum VersionChecks {
    /// No plan follows, so refuse now what every recent kubelet refuses.
    Now,
    /// A plan follows, and will check the flags and labels against the installed kubelet.
    LeftToPlan,
}

/// Refuses what can be refused without facts about a machine, and returns the warnings.
pub fn check_without_facts(config: &Config, version_checks: VersionChecks) -> Result<Vec<Finding>> {
    /// A version so old that it accepts every label.
    const LENIENT_MINOR: u32 = 0;

    let mut notes = loading_warnings(config);
    let minor = config.kubelet_version().map(|version| version.minor);
    let judges_versions = version_checks == VersionChecks::Now || minor.is_some();
    if judges_versions {
        let user_words = flags::user_words(config);
        let flag_warnings = flags::check(&user_words, minor).map_err(flags::Refusal::into_error)?;
        notes.extend(flag_warnings);
    }
    notes.extend(fields::check(config)?);

    let minor_for_labels = if judges_versions { minor } else { Some(LENIENT_MINOR) };
    // Describing a made-up node of each kind checks all of `[node]`: its placeholders, labels and taints.
    for lifecycle in ["spot", "on-demand"] {
        node::describe(config, &node::example_facts(lifecycle), minor_for_labels)?;
    }
    cloud::check_reservations(config)?;
    Ok(notes)
}

/// The warnings that came up while the config's sources were read.
fn loading_warnings(config: &Config) -> Vec<Finding> {
    config.origins.warnings.iter().map(|warning| Code::PlanNote.found(warning)).collect()
}
