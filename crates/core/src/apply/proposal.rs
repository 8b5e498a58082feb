//! Sets a plan against the machine: the generation that it would become, and the changes that lead there.

use super::changes::{Changes, Locate, ReadEntry};
use super::credentials::Handover;
use super::{upgrade::Upgrade, wanted};
use crate::config::Config;
use crate::facts::Facts;
use crate::model::finding::{Code, Finding};
use crate::model::paths;
use crate::plan::Plan;
use crate::state::{Entries, Entry, Generation, Machine, Outcome, RELEASE, State};
use anyhow::Result;
use jiff::Timestamp;

#[derive(Debug)]
pub struct Proposal {
    pub generation: Generation,
    pub changes: Changes,
    /// The plan's notes, and what becomes of kubelet's credentials.
    pub notes: Vec<Finding>,
    /// What the change costs the running pods. It takes the node's present files, so the caller fills it in.
    pub upgrade: Upgrade,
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
        locate: Locate,
    ) -> Result<Self> {
        let instance_id = facts.instance.as_ref().map(|instance| instance.id.clone());
        let machine = Machine { instance_id, dmi_uuid: facts.host.dmi_uuid.clone() };
        let is_clone = state.is_cloned_onto(&machine);

        let mut files = wanted::files(state, &plan.files, read, locate)?;
        files.extend(wanted::links(&plan.links));
        let handover = Handover::plan(state, plan, &machine, now.time, read);
        let mut files_to_compare = files.clone();
        if handover.is_joined
            && let Some(bootstrap) = files_to_compare.get_mut(paths::BOOTSTRAP_KUBECONFIG)
        {
            // A kubelet with a certificate has no use for a new token, so that restarts nothing.
            bootstrap.restarts.clear();
        }
        let changes = Changes::between(state, &files_to_compare, &handover.entries, read)?;
        let set_aside = changes.set_aside();

        let mut notes = plan.notes.clone();
        if let Some(why) = handover.why_foreign
            && set_aside.values().any(|entry| *entry != Entry::Absent)
        {
            notes.push(Code::CredentialsSetAside.found(why));
        }
        notes.extend(handover.note);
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
            checkpoints: Entries::new(),
            runtime: plan.runtime.clone(),
            outcome: Outcome::Written,
            reason: None,
            restores: None,
            nodestrap_version: Some(RELEASE.into()),
            config_hash: Some(config.hash()),
        };
        Ok(Self { generation, changes, notes, upgrade: Upgrade::default() })
    }

    /// Whether its files differ from those in place. If not, the run only checks the current generation again.
    pub fn is_new(&self, state: &State) -> bool {
        let previous = state.current_on(&self.generation.machine);
        !self.changes.list.is_empty() || previous.is_none_or(|previous| previous.files != self.generation.files)
    }
}
