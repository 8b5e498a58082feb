//! What `apply` would do, in the form that `plan` prints and `bundle` stores, with no secret in it.

mod comparison;

use crate::doctor::cost::{self, Planned};
use crate::doctor::foresight::{self, Running};
use crate::facts::FactGatherer;
use crate::{report, state};
use anyhow::Result;
use nodestrap_core::apply::admission::{Invocation, admit};
use nodestrap_core::apply::{changes::Change, proposal::Proposal, upgrade::Upgrade};
use nodestrap_core::comparison::ChangedSetting;
use nodestrap_core::components::{Build, Switch};
use nodestrap_core::config::Config;
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::model::paths;
use nodestrap_core::plan::{Plan, VersionChecks, check_without_facts};
use nodestrap_core::state::Entry;
use serde::Serialize;
use serde_json::{Value, json};
use std::{collections::BTreeSet, time::Duration};

/// After this the diff of a huge file stops looking for the shortest form. It is still correct.
const DIFF_TIME: Duration = Duration::from_secs(1);

#[derive(Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Preview {
    pub changes: Vec<Shown>,
    pub restarts: BTreeSet<String>,
    /// The components that are installed, replaced, removed or downloaded.
    pub components: Vec<Switch>,
    /// What happens to the running pods.
    #[serde(rename = "drain", serialize_with = "serialize_drain")]
    pub upgrade: Upgrade,
    /// Paths that this user may not read, or whose planned contents rest on such a path.
    pub not_compared: BTreeSet<String>,
    pub findings: Vec<Finding>,
    /// Why `apply` would refuse this config.
    #[serde(skip)]
    pub refusal: Option<Finding>,
    /// In a comparison of two configs: the settings that differ, of those that no file shows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<Vec<ChangedSetting>>,
    /// The KubeletConfiguration that will be in force, with kubelet's defaults and flags. Null if that is not known.
    pub kubelet_config: Value,
    /// The main settings of containerd that will be in force. Null if those are not known.
    pub containerd: Value,
}

fn serialize_drain<S: serde::Serializer>(upgrade: &Upgrade, serializer: S) -> Result<S::Ok, S::Error> {
    upgrade.json().serialize(serializer)
}

/// One file's change, ready to print.
#[derive(Serialize)]
pub struct Shown {
    pub path: String,
    pub action: &'static str,
    pub mode: Option<String>,
    pub drifted: bool,
    pub diff: String,
}

impl Preview {
    pub async fn make(gatherer: &FactGatherer, config: &Config) -> Result<Self> {
        if config.origins.sources.is_empty() {
            // With no config there is nothing to plan, but looking for one may have given warnings.
            let warnings = check_without_facts(config, VersionChecks::LeftToPlan)?;
            let findings = without_secrets(warnings);
            return Ok(Self { findings, ..Self::default() });
        }
        let mut not_compared = BTreeSet::new();
        let readable_state = state::peek(&gatherer.root)?;
        if readable_state.is_none() {
            not_compared.insert(paths::STATE_DIR.to_owned());
        }
        let state = readable_state.unwrap_or_default();

        let root = &gatherer.root;
        let (facts, plan) = gatherer.plan(config, &state).await?;
        let mut proposal = state::changes::propose(root, &state, config, &facts, &plan)?;
        let planned = Planned { root, state: &state, config, facts: &facts, plan: &plan };
        let mut running = Running::default();
        if !gatherer.has_recorded_facts() {
            running = Running::read_if_possible(root).await;
            foresight::add_to(&mut proposal, root, &state, &facts, &plan, &running);
            let misfit = cost::check_skew(&proposal, planned).await;
            proposal.notes.extend(misfit);
        }
        cost::add_to(&mut proposal, planned, &running)?;
        let invocation = Invocation { is_live: root.is_live(), ..Invocation::default() };
        let refusal = admit(&proposal, &state, invocation).err().map(report::masked);

        let in_place = facts.applied.as_ref().map_or(&[][..], |applied| &applied.components);
        let components = Switch::between(in_place, &plan.components, &facts);
        let Proposal { changes, mut notes, upgrade, .. } = proposal;
        not_compared.extend(changes.not_compared);
        not_compared.extend(facts.unreadable);
        not_compared.extend(plan.uncertain.iter().cloned());
        if state.pending.is_some() {
            notes.push(Code::PlanNote.found("a change is under way or was cut short; apply first undoes one that was"));
        }

        let mut credentials = plan.runtime.identity();
        credentials.retain(|path| !plan.files.contains_key(path));
        credentials.extend(changes.checkpoints.keys().cloned());
        let compared = changes.list.iter().filter(|change| !not_compared.contains(&change.path));
        let shown = compared.map(|change| show(change, &credentials)).collect();
        let findings = without_secrets(notes);
        let (kubelet_config, containerd) = settings_in_force(&plan);
        let restarts = changes.restarts;
        Ok(Self {
            changes: shown,
            components,
            upgrade,
            restarts,
            not_compared,
            findings,
            refusal,
            settings: None,
            kubelet_config,
            containerd,
        })
    }

    /// Whether the node would change in any way.
    pub fn has_changes(&self) -> bool {
        let has_settings = self.settings.as_ref().is_some_and(|settings| !settings.is_empty());
        has_settings || !self.changes.is_empty() || !self.restarts.is_empty() || !self.components.is_empty()
    }
}

/// What kubelet and containerd will run with once the plan is applied, without secrets.
fn settings_in_force(plan: &Plan) -> (Value, Value) {
    let mut kubelet = json!(plan.kubelet_config);
    // These headers are how kubelet signs in to a server of static pods, whatever their names.
    if let Some(fields) = kubelet.as_object_mut() {
        fields.remove("staticPodURLHeader");
    }
    let mut containerd = json!(plan.containerd);
    report::redact_json(&mut kubelet);
    report::redact_json(&mut containerd);
    (kubelet, containerd)
}

fn without_secrets(findings: Vec<Finding>) -> Vec<Finding> {
    findings.into_iter().map(report::masked).collect()
}

/// `credentials` are the paths of kubelet's own keys and checkpoints. They are set aside rather than removed, and never shown.
pub fn show(change: &Change, credentials: &[String]) -> Shown {
    let Change { path, before, after, drifted } = change;
    let is_credential = credentials.contains(path);
    let action = match (before, after) {
        (_, Entry::Absent) if is_credential => "set-aside",
        (Entry::Absent, _) => "create",
        (_, Entry::Absent) => "remove",
        _ => "update",
    };
    let mode = match (before.mode(), after.mode()) {
        (Some(old), Some(new)) if old != new => Some(format!("{old:04o} to {new:04o}")),
        (_, new) => new.map(|mode| format!("{mode:04o}")),
    };
    let diff = if is_credential { String::new() } else { masked_diff(before, after) };
    Shown { path: path.clone(), action, mode, drifted: *drifted, diff }
}

fn masked_diff(before: &Entry, after: &Entry) -> String {
    if [before, after].into_iter().any(|entry| program_behind(entry).is_some()) {
        let line = |sign: char, entry| program_behind(entry).map(|target| format!("{sign}link to {target}\n"));
        return [line('-', before), line('+', after)].into_iter().flatten().collect();
    }
    if before.contents() == after.contents() {
        return String::new();
    }
    // Secrets are removed before the sides are compared: in a hunk that starts in the middle of a private key, the key
    // could no longer be recognised.
    let masked_text =
        |entry: &Entry| report::redact_file(&String::from_utf8_lossy(entry.contents().unwrap_or_default()));
    let old = masked_text(before);
    let new = masked_text(after);
    if old == new {
        return "(only a secret differs)\n".into();
    }
    similar::TextDiff::configure().timeout(DIFF_TIME).diff_lines(&old, &new).unified_diff().to_string()
}

/// The path in the store that an entry links to, if it does.
fn program_behind(entry: &Entry) -> Option<&str> {
    match entry {
        Entry::Link { target } if Build::holding(target).is_some() => Some(target),
        _ => None,
    }
}
