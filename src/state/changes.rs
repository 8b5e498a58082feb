//! The difference between the files in place and those that are wanted.

use super::state::{Entries, Generation, Machine, Outcome, Owned, State};
use super::tree::{Contents, Entry};
use crate::host::files::{Root, is_denied};
use nodestrap_core::config::Config;
use crate::facts::{Facts, host};
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::model::paths;
use nodestrap_core::plan::Plan;
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};

pub struct Change {
    pub path: String,
    pub before: Entry,
    pub after: Entry,
    /// Someone else edited or removed a file of ours.
    pub drifted: bool,
}

#[derive(Default)]
pub struct Changes {
    pub list: Vec<Change>,
    pub restarts: BTreeSet<String>,
    /// What every wanted path holds now, changed or not.
    pub found: Entries,
    /// The credentials among them. kubelet may make new ones during the change, and those must go if it is undone.
    pub credentials: Entries,
    /// Paths that this user may not read.
    pub not_compared: BTreeSet<String>,
}

impl Changes {
    /// `also` are one-time changes of files that are not ours: credentials set aside or brought back.
    pub fn between(root: &Root, state: &State, wanted: &BTreeMap<String, Owned>, also: &Entries) -> Result<Self> {
        let nothing = BTreeMap::new();
        let owned = state.current().map_or(&nothing, |current| &current.files);
        let kubelet = vec![paths::KUBELET.to_owned()];
        let left = owned
            .iter()
            .map(|(path, file)| (path, (state.originals.get(path).unwrap_or(&Entry::Absent), &file.restarts)));
        let others = also.iter().map(|(path, entry)| (path, (entry, &kubelet)));
        let targets: BTreeMap<_, _> =
            left.chain(others).chain(wanted.iter().map(|(path, file)| (path, (&file.entry, &file.restarts)))).collect();
        let mut changes = Self::default();
        for (path, (after, restarts)) in targets {
            let before = match Entry::read(root, path) {
                Err(error) if is_denied(&error) => {
                    changes.not_compared.insert(path.clone());
                    continue;
                }
                entry => entry?,
            };
            if let (Entry::Link { target }, true) = (&before, wanted.contains_key(path)) {
                if target == "/dev/null" && path == paths::KUBELET_UNIT {
                    return Err(Code::UnitMasked.found(format!("{} is masked", paths::KUBELET)).into());
                }
                let finding = Code::WriteFailed.found(format!(
                    "{path} is a symbolic link (to {target}), and nodestrap neither replaces nor follows one"
                ));
                return Err(finding.remedy("Put a regular file in its place, or remove it, and apply again.").into());
            }
            if !after.is_met_by(&before) {
                let drifted = owned.get(path).is_some_and(|file| !file.entry.is_met_by(&before));
                changes.list.push(Change { path: path.clone(), before: before.clone(), after: after.clone(), drifted });
                changes.restarts.extend(restarts.iter().cloned());
            }
            if also.contains_key(path) {
                changes.credentials.insert(path.clone(), before.clone());
            }
            changes.found.insert(path.clone(), before);
        }
        Ok(changes)
    }

    /// The credentials that change, as they are now.
    pub fn set_aside(&self) -> Entries {
        let taken = self.list.iter().filter(|change| self.credentials.contains_key(&change.path));
        taken.map(|change| (change.path.clone(), change.before.clone())).collect()
    }

    pub fn paths(&self) -> Vec<String> {
        self.list.iter().map(|change| change.path.clone()).collect()
    }
}

/// The files of the current generation that are no longer as we wrote them.
pub fn drift(root: &Root, state: &State) -> Vec<Finding> {
    let judge = |(path, file): (&String, &Owned)| match Entry::read(root, path) {
        Ok(Entry::Absent) => Some(Code::Drift.found(format!("{path} was removed"))),
        Ok(actual) if file.entry.is_met_by(&actual) => None,
        _ => Some(Code::Drift.found(format!("{path} was edited"))),
    };
    state.current().into_iter().flat_map(|current| &current.files).filter_map(judge).collect()
}

/// A plan, set against the machine.
pub struct Proposal {
    pub generation: Generation,
    pub changes: Changes,
    /// The plan's notes, and why credentials are set aside.
    pub notes: Vec<Finding>,
}

impl Proposal {
    pub fn new(root: &Root, state: &State, config: &Config, facts: &Facts, plan: &Plan) -> Result<Self> {
        let machine = Machine {
            instance_id: facts.aws.as_ref().map(|aws| aws.instance_id.clone()),
            dmi_uuid: facts.host.dmi_uuid.clone(),
        };
        let is_clone = state.current().is_some_and(|current| current.machine.differs_from(&machine));
        let why = if is_clone {
            Some("this disk comes from another machine, and kubelet's credentials with it")
        } else {
            plan.foreign.as_deref()
        };
        let own = |file: &nodestrap_core::plan::PlannedFile| Entry::File {
            contents: Contents(file.contents.clone().into()),
            mode: file.mode,
            owner: None,
        };
        let files: BTreeMap<_, _> = plan
            .files
            .iter()
            .map(|(path, file)| (path.clone(), Owned { entry: own(file), restarts: file.restarts.clone() }))
            .collect();
        // A kubeconfig that we wrote and kubelet is now to make must not give way to an older one.
        let was_ours = |path: &String| {
            state.current().is_some_and(|current| current.files.contains_key(path))
                && files.contains_key(paths::BOOTSTRAP_KUBECONFIG)
        };
        let removals: Entries = plan
            .runtime
            .identity()
            .into_iter()
            .filter(|path| why.is_some() || was_ours(path))
            .map(|path| (path, Entry::Absent))
            .collect();
        let changes = Changes::between(root, state, &files, &removals)?;
        let set_aside = changes.set_aside();

        let mut notes = plan.notes.clone();
        notes.extend(why.filter(|_| !set_aside.is_empty()).map(|why| Code::CredentialsSetAside.found(why)));
        let nodeadm = crate::facts::node_files::enabled_nodeadm_units(root);
        if !nodeadm.is_empty() {
            notes.insert(
                0,
                Code::NodeadmEnabled.found(format!(
                    "nodeadm would overwrite this node's files, as {} is enabled",
                    nodeadm.join(" and ")
                )),
            );
        }
        let generation = Generation {
            number: state.next_number(),
            time: jiff::Timestamp::now(),
            boot_id: host::boot_id(root),
            machine,
            sources: config.origins.sources.clone(),
            files,
            changed: changes.paths(),
            // Another machine's keys are never to come back.
            set_aside: if is_clone { Entries::new() } else { set_aside },
            runtime: plan.runtime.clone(),
            outcome: Outcome::Written,
            reason: None,
            restores: None,
        };
        Ok(Self { generation, changes, notes })
    }
}
