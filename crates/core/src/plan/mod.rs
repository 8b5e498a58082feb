//! `(Config, Facts) -> Plan`. No I/O and no clock: equal inputs give equal bytes.

mod containerd;
mod drop_in;
mod eks;
mod fields;
mod flags;
mod host;
pub mod images;
mod join;
mod kubelet;
mod kubelet_config;
mod launcher;
pub mod node;
pub mod runtime;
mod runtime_spec;

use crate::config::Config;
use crate::facts::Facts;
use crate::image::Resolver;
use crate::model::finding::{Code, Finding};
use crate::model::{args::Args, error::bad, paths};
use crate::unit::service::Service;
use anyhow::Result;
pub use containerd::sandbox_in;
pub use flags::NEWEST;
pub use kubelet_config::{effective_config, setting};
pub use runtime::Runtime;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, PartialEq)]
pub struct PlannedFile {
    pub contents: String,
    pub mode: u32,
    /// The units that must take note when it changes.
    pub restarts: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub files: BTreeMap<String, PlannedFile>,
    pub runtime: Runtime,
    /// Why kubelet's identity files must be set aside, if they must.
    pub foreign: Option<String>,
    pub sandbox: Option<String>,
    pub pulls: Vec<String>,
    /// For a container launcher: its client with the global options, and kubelet's image.
    pub own_image: Option<(Vec<String>, String)>,
    pub awaiting_join: bool,
    /// Warnings; and errors that matter only on the running machine, such as a missing program.
    pub notes: Vec<Finding>,
    /// Planned files that rest on something this user may not read.
    pub uncertain: BTreeSet<String>,
}

/// What every part of the planner needs.
struct Planner<'a> {
    config: &'a Config,
    facts: &'a Facts,
    resolver: Resolver,
    /// kubelet's minor version.
    minor: u32,
    /// kubelet's unit without anything of ours.
    unit: Service,
    /// The arguments that it already gives.
    theirs: Args,
    /// The user's own arguments.
    extra: Args,
    plan: Plan,
}

pub fn plan(config: &Config, facts: &Facts) -> Result<Plan> {
    let version = config.kubelet_version().or(facts.host.kubelet_version);
    let unit = Service::merge(paths::KUBELET, &facts.files).on_host(&facts.host.hostname);
    let mut planner = Planner {
        config,
        facts,
        resolver: config.resolver(facts.arch())?,
        minor: version.map_or(NEWEST, |version| version.minor),
        theirs: unit.args(),
        extra: Args::parse(config.kubelet.args.clone()),
        unit,
        plan: Plan::default(),
    };
    planner.plan.runtime.kubelet_version = version;
    planner.check_version(version)?;
    planner.kubelet()?;
    planner.images()?;
    planner.services()?;
    let mut plan = planner.plan;
    plan.notes.extend(config.origins.warnings.iter().map(|warning| Code::PlanNote.found(warning)));
    crate::model::finding::rank(&mut plan.notes);
    Ok(plan)
}

impl Planner<'_> {
    fn add(&mut self, path: &str, contents: String, mode: u32, restarts: &[&str]) -> Result<()> {
        let file = PlannedFile { contents, mode, restarts: restarts.iter().map(|unit| unit.to_string()).collect() };
        match self.plan.files.insert(path.into(), file) {
            Some(_) => Err(bad!("two parts of the config both write {path}; rename one of them")),
            None => Ok(()),
        }
    }

    fn note(&mut self, text: impl AsRef<str>) {
        self.plan.notes.push(Code::PlanNote.found(text));
    }

    /// A flag's value from the user's arguments, else from the unit's.
    fn given(&self, flag: &str) -> Option<&str> {
        self.extra.last(flag).or(self.theirs.last(flag))
    }

    fn need_program(&mut self, path: &str) {
        if path.starts_with('/') && !self.facts.programs.contains(path) {
            self.plan.notes.push(Code::ProgramMissing.found(format!("{path} is not installed")));
        }
    }

    /// The installed program of this name, or its usual place.
    fn program(&self, name: &str) -> String {
        self.facts
            .programs
            .iter()
            .find(|path| paths::file_name(path) == name)
            .cloned()
            .unwrap_or_else(|| format!("/usr/bin/{name}"))
    }
}

/// Refuses what can be refused without facts. Unless the config tells kubelet's version, reserved labels pass only
/// where `is_last_word` is false, as the plan will judge them.
pub fn check_without_facts(config: &Config, is_last_word: bool) -> Result<Vec<Finding>> {
    let mut notes: Vec<Finding> = config.origins.warnings.iter().map(|warning| Code::PlanNote.found(warning)).collect();
    let minor = config.kubelet_version().map(|version| version.minor);
    let for_labels = minor.or((!is_last_word).then_some(0));
    let words = config
        .kubelet
        .args
        .iter()
        .enumerate()
        .map(|(index, word)| (word.clone(), config.at(&format!("kubelet.args[{index}]"))));
    if is_last_word || minor.is_some() {
        notes.extend(flags::check(&words.collect::<Vec<_>>(), minor)?);
    }
    notes.extend(fields::check(config)?);
    for lifecycle in ["spot", "on-demand"] {
        node::describe(config, &node::example_facts(lifecycle), for_labels)?;
    }
    if let Some(expression) = &config.kubelet.max_pods_expression {
        eks::compile(config, expression)?;
    }
    Ok(notes)
}
