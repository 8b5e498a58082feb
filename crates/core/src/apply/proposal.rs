//! Sets a plan against the machine: the generation that it would become, and the changes that lead there.

use super::changes::{Changes, ReadEntry};
use crate::config::Config;
use crate::facts::Facts;
use crate::model::finding::{Code, Finding};
use crate::model::paths;
use crate::plan::{Plan, PlannedFile};
use crate::state::{Contents, Entries, Entry, Generation, Machine, ManagedFile, Outcome, State};
use anyhow::Result;
use jiff::Timestamp;
use std::collections::BTreeMap;

#[derive(Debug)]
pub struct Proposal {
    pub generation: Generation,
    pub changes: Changes,
    /// The plan's notes, and why credentials are set aside.
    pub notes: Vec<Finding>,
}

/// When a generation is made.
#[derive(Clone, Debug)]
pub struct Moment {
    pub time: Timestamp,
    pub boot_id: String,
}

impl Proposal {
    pub fn new(
        state: &State,
        config: &Config,
        facts: &Facts,
        plan: &Plan,
        now: Moment,
        read: ReadEntry,
    ) -> Result<Self> {
        let instance_id = facts.instance.as_ref().map(|instance| instance.id.clone());
        let machine = Machine { instance_id, dmi_uuid: facts.host.dmi_uuid.clone() };
        let is_clone = state.is_cloned_onto(&machine);
        let why_foreign = if is_clone {
            Some("this disk comes from another machine, and kubelet's credentials with it")
        } else {
            plan.foreign_credentials.as_deref()
        };

        let files: BTreeMap<_, _> = plan.files.iter().map(|(path, file)| (path.clone(), managed(file))).collect();
        let removals = credentials_to_remove(state, plan, why_foreign.is_some());
        let changes = Changes::between(state, &files, &removals, read)?;
        let set_aside = changes.set_aside();

        let mut notes = plan.notes.clone();
        if let Some(why) = why_foreign
            && !set_aside.is_empty()
        {
            notes.push(Code::CredentialsSetAside.found(why));
        }
        let generation = Generation {
            number: state.next_number(),
            time: now.time,
            boot_id: now.boot_id,
            machine,
            sources: config.origins.sources.clone(),
            files,
            changed: changes.paths(),
            // Another machine's keys are not kept, so that no rollback can bring them back.
            set_aside: if is_clone { Entries::new() } else { set_aside },
            runtime: plan.runtime.clone(),
            outcome: Outcome::Written,
            reason: None,
            restores: None,
        };
        Ok(Self { generation, changes, notes })
    }

    /// Whether this becomes a generation of its own. If not, the run only checks the current one again.
    pub fn is_new(&self, state: &State) -> bool {
        let previous = state.current_on(&self.generation.machine);
        !self.changes.list.is_empty() || previous.is_none_or(|previous| previous.files != self.generation.files)
    }
}

fn managed(file: &PlannedFile) -> ManagedFile {
    let contents = Contents(file.contents.clone().into());
    ManagedFile { entry: Entry::File { contents, mode: file.mode, owner: None }, restarts: file.restarts.clone() }
}

/// The files of kubelet's identity that must not be there when it starts with this plan.
///
/// Foreign credentials all go. So does a kubeconfig that nodestrap wrote, once kubelet is to make its own from a
/// bootstrap token: otherwise the original from before nodestrap would come back in its place.
fn credentials_to_remove(state: &State, plan: &Plan, are_foreign: bool) -> Entries {
    let joins_by_token = plan.files.contains_key(paths::BOOTSTRAP_KUBECONFIG);
    let must_go = |path: &String| are_foreign || (joins_by_token && state.manages(path));
    plan.runtime.identity().into_iter().filter(must_go).map(|path| (path, Entry::Absent)).collect()
}
