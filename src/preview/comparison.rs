//! What differs between the plans of two configs for one machine. It needs neither that machine nor its cluster.

use super::{Preview, settings_in_force, show, without_secrets};
use crate::facts::FactGatherer;
use crate::{report, state};
use anyhow::{Context, Result};
use nodestrap_core::apply::changes::Change;
use nodestrap_core::comparison::{self, Planned};
use nodestrap_core::components::Switch;
use nodestrap_core::config::Config;
use nodestrap_core::model::finding::Severity;
use nodestrap_core::plan::{self, PlannedFile, VersionChecks};
use nodestrap_core::state::{Contents, Entry, State};
use std::collections::BTreeSet;

impl Preview {
    /// What would change on a node that runs the `old` config if it got the `new` one.
    pub async fn between(gatherer: &FactGatherer, old: Config, new: Config) -> Result<Self> {
        // Recorded facts are another machine's, which has nothing to do with this one's history.
        let state = if gatherer.has_recorded_facts() { None } else { state::peek(&gatherer.root)? };
        let state = state.unwrap_or_default();
        let mut not_compared = BTreeSet::new();
        let new = plan_offline(gatherer, new, &state, &mut not_compared).await?;
        let old = plan_offline(gatherer, old, &state, &mut not_compared).await.context("--from")?;

        let mut preview = Self::default();
        let paths: BTreeSet<&String> = old.plan.files.keys().chain(new.plan.files.keys()).collect();
        for path in paths {
            let before = old.plan.files.get(path);
            let after = new.plan.files.get(path);
            // A plan leaves out a file whose contents it cannot know, which is not the same as removing it.
            let is_unknown =
                |planned: &Planned| !planned.plan.files.contains_key(path) && planned.plan.uncertain.contains(path);
            if is_unknown(&old) || is_unknown(&new) {
                not_compared.insert(path.clone());
                continue;
            }
            // Where only one config plans a file, the other leaves the machine's own in place, if it has one.
            let own_text = new.facts.files.get(path).or(old.facts.files.get(path));
            let own = before.or(after).zip(own_text).map_or(Entry::Absent, |(file, text)| entry(text, file.mode));
            let planned_or_own =
                |file: Option<&PlannedFile>| file.map_or(own.clone(), |file| entry(&file.contents, file.mode));
            let change = Change {
                path: path.clone(),
                before: planned_or_own(before),
                after: planned_or_own(after),
                drifted: false,
            };
            if change.before != change.after {
                preview.changes.push(show(&change, &[]));
                preview.restarts.extend(after.or(before).into_iter().flat_map(|file| file.restarts.clone()));
            }
        }

        preview.components = Switch::between(&old.plan.runtime.components, &new.plan.components, &new.facts);
        // A build that both configs want is no difference between them, even if this machine has not stored it.
        preview
            .components
            .retain(|switch| old.plan.runtime.build_of(switch.name) != new.plan.runtime.build_of(switch.name));
        let links = old.plan.links.iter().chain(&new.plan.links);
        let changed_links = links.filter(|(path, _)| old.plan.links.get(*path) != new.plan.links.get(*path));
        preview.restarts.extend(changed_links.flat_map(|(_, link)| link.restarts.clone()));

        preview.upgrade = comparison::upgrade(&old, &new, &preview.restarts, &preview.components);

        let mut findings = without_secrets(comparison::new_notes(&old, &new));
        if gatherer.has_recorded_facts() {
            preview.refusal = findings.iter().find(|finding| finding.is_error()).cloned();
        } else {
            // Without recorded facts, what is installed is known only of the machine that compares.
            for finding in findings.iter_mut().filter(|finding| finding.is_error()) {
                finding.severity = Severity::Warning;
            }
        }
        let settings = Some(comparison::changed_settings(&old, &new));
        let (kubelet_config, containerd) = settings_in_force(&new.plan);
        Ok(Self { not_compared, findings, settings, kubelet_config, containerd, ..preview })
    }
}

/// Plans a config without asking its cluster for the CA. The files that it names and this machine lacks go to `absent`.
async fn plan_offline(
    gatherer: &FactGatherer,
    config: Config,
    state: &State,
    absent: &mut BTreeSet<String>,
) -> Result<Planned> {
    plan::check_without_facts(&config, VersionChecks::LeftToPlan)?;
    let mut facts = gatherer.facts(&config, state).await?;
    absent.extend(comparison::excuse_absent_files(&config, &mut facts));
    let plan = plan::plan(&config, &facts)?;
    report::remember_all(&plan.secrets);
    Ok(Planned { config, facts, plan })
}

fn entry(text: &str, mode: u32) -> Entry {
    Entry::File { contents: Contents::new(text), mode, owner: None }
}
