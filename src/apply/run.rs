//! One try at `apply`: picks up from the last run, plans, refuses what cannot work, and switches.

use super::changes::Proposal;
use super::state::{self, Machine, Outcome, State};
use super::{
    Options, Wait, follow, hold_kubelet, pull, storage, switch::Switch, transaction::Store, verdict::Progress,
};
use crate::clients::{files::Root, systemd::Systemd};
use nodestrap_core::config::Config;
use crate::facts::Facts;
use crate::inputs::{Inputs, Reach};
use nodestrap_core::model::error::{bad, describe};
use nodestrap_core::model::finding::{Code, Finding, Severity};
use nodestrap_core::model::{paths, secret::MASK};
use nodestrap_core::plan::Plan;
use anyhow::Result;
use std::time::Duration;

pub struct Run<'a> {
    pub inputs: &'a Inputs,
    pub root: &'a Root,
    pub options: &'a Options,
    pub progress: Progress,
    pub generation: Option<u64>,
    pub changed: Vec<String>,
    /// What the node waits for, when that is no failure.
    pub next: Option<Finding>,
}

impl Run<'_> {
    /// Returns whether there was a config.
    pub async fn attempt(&mut self) -> Result<bool> {
        let root = self.root;
        let lock_timeout = self.inputs.config(Reach::Tables(&["apply"])).await.unwrap_or_default().apply.lock_timeout.0;
        let store = if root.exists(state::FILE) { Some(self.resume(lock_timeout).await?) } else { None };
        let config = self.inputs.config(Reach::UserDataAndFacts).await?;
        if config.origins.sources.is_empty() {
            config.origins.warnings.iter().for_each(|warning| Code::PlanNote.found(warning).log());
            return Ok(false);
        }
        let systemd = if root.is_live() { Some(Systemd::connect().await?) } else { None };
        let (mut store, facts, plan, proposal) = self.propose(&config, systemd.as_ref(), store).await?;
        proposal
            .notes
            .iter()
            .filter(|_| self.progress.is_loud())
            .for_each(|note| note.clone().severity(note.severity.max(Severity::Warning)).log());

        let changed = proposal.changes.paths();
        let switch = Switch {
            root,
            options: self.options,
            progress: &self.progress,
            systemd: systemd.as_ref(),
            config: &config,
            plan: &plan,
            is_warming: facts.is_warming(),
        };
        let mut next = switch.run(&mut store, proposal).await;
        (self.generation, self.changed) =
            (store.state.current, if self.progress.furthest().is_some() { changed } else { Vec::new() });
        // The rest only watches, so another run need not wait for it.
        drop(store);
        if next.is_ok() && systemd.is_some() {
            let follow = async {
                if matches!(next, Ok(None)) && self.options.wait > Wait::None {
                    next =
                        follow::follow(root, &plan.runtime, self.options.wait, config.apply.timeout.0, &self.progress)
                            .await;
                }
            };
            tokio::join!(
                follow,
                pull::or_warn(plan.runtime.socket.as_ref(), &config, &plan.pulls, config.apply.pull_timeout.0)
            );
        }
        self.next = next?;
        Ok(true)
    }

    /// Picks up from the last run, before any config is read. kubelet is held until the files are known to be whole
    /// and this machine's.
    async fn resume(&self, lock_timeout: Duration) -> Result<Store> {
        let root = self.root;
        let here = Machine::without_metadata(root);
        let opened = Store::open(root, lock_timeout).await;
        if let Some(refusal) = opened.as_ref().err().map(|error| Code::ApplyFailed.or_within(error))
            && matches!(refusal.code, Code::StateDamaged | Code::StateNewer)
            && state::is_from_elsewhere(root, &here)
        {
            hold_kubelet(root, true)?;
            let remedy = "This disk comes from another machine, so kubelet is held. Remove kubelet's kubeconfig and \
                its certificates, which are that machine's. Then move the state away and apply again.";
            return Err(refusal.remedy(remedy).into());
        }
        let mut store = opened?;
        let current = store.state.current().cloned();
        let stays_held = current
            .as_ref()
            .is_some_and(|current| current.machine.differs_from(&here) || current.outcome == Outcome::Held);
        let storage = current.and_then(|current| current.runtime.storage).filter(|_| root.is_live());
        let was_held = root.exists(paths::HOLD);
        if let Some(storage) = storage {
            hold_kubelet(root, true)?;
            // Blank disks wait for the config, which may have changed while the instance was stopped. It may also
            // mend a failure, so that does not end the run. Either way kubelet stays held.
            if !storage::is_blank().await {
                match storage::prepare(&storage, &Systemd::connect().await?).await {
                    Ok(_) => hold_kubelet(root, was_held)?,
                    Err(error) => tracing::warn!("{}", describe(&error)),
                }
            }
        }
        if let Some(pending) = &mut store.state.pending {
            pending.held |= stays_held;
        } else if stays_held {
            hold_kubelet(root, true)?;
        }
        store.recover().await?;
        Ok(store)
    }

    /// Plans, and takes the lock and mounts disks only for a plan that is not refused. Either can change what the facts
    /// say, and then it plans again.
    async fn propose(
        &self,
        config: &Config,
        systemd: Option<&Systemd>,
        mut store: Option<Store>,
    ) -> Result<(Store, Facts, Plan, Proposal)> {
        let root = self.root;
        let mut has_new_disks = false;
        let (store, facts, plan, mut proposal) = loop {
            let blank = State::default();
            let state = store.as_ref().map_or(&blank, |store| &store.state);
            let (facts, plan) = self.plan(config, state).await?;
            let proposal = Proposal::new(root, state, config, &facts, &plan)?;
            // The instance ID has shown this to be the same machine, so what is in place may run, and be gone back to.
            let is_free = state.current().is_some_and(|current| {
                current.machine.instance_id.is_some()
                    && !current.machine.differs_from(&proposal.generation.machine)
                    && current.outcome != Outcome::Held
            });
            if is_free && state.current().is_some_and(|current| current.runtime.storage.is_none()) {
                hold_kubelet(root, false)?;
            }
            self.judge(&proposal, state)?;
            let mut is_stale = store.is_none();
            let mut opened = match store.take() {
                Some(store) => store,
                None => Store::open(root, config.apply.lock_timeout.0).await?,
            };
            is_stale &= root.exists(state::FILE);
            opened.recover().await?;
            if let Some((storage, systemd)) = plan.runtime.storage.as_ref().zip(systemd) {
                let mounted = storage::prepare(storage, systemd).await?;
                (is_stale, has_new_disks) = (is_stale || mounted, has_new_disks || mounted);
                if is_free {
                    hold_kubelet(root, false)?;
                }
            }
            if !is_stale {
                break (opened, facts, plan, proposal);
            }
            store = Some(opened);
        };
        // A file that went with blanked disks was not removed by anyone.
        for change in proposal
            .changes
            .list
            .iter_mut()
            .filter(|change| has_new_disks && change.before == super::tree::Entry::Absent)
        {
            change.drifted = false;
        }
        Ok((store, facts, plan, proposal))
    }

    async fn plan(&self, config: &Config, state: &State) -> Result<(Facts, Plan)> {
        nodestrap_core::plan::check_without_facts(config, false)?;
        let originals = state.originals();
        let cloud = async {
            let instance = self.inputs.instance(config).await?;
            // From here on a failure must not let a clone start.
            let here =
                Machine { instance_id: instance.as_ref().map(|instance| instance.instance_id.clone()), dmi_uuid: None };
            if state.current().is_some_and(|current| current.machine.differs_from(&here)) {
                hold_kubelet(self.root, true)?;
            }
            self.inputs.cloud_facts(config, instance).await
        };
        let (aws, local) = tokio::try_join!(cloud, self.inputs.local_facts(config, &originals))?;
        let mut facts = Facts { aws, ..local };
        if let Some((path, _)) =
            facts.files.iter().find(|(_, text)| self.inputs.has_recorded_facts() && text.contains(MASK))
        {
            return Err(bad!(
                "the recorded facts hold {path} with its secrets removed, and this machine has no such file; put it in place"
            ));
        }
        if let Some(path) = facts.unreadable.first() {
            return Err(Code::WriteFailed.found(format!("cannot read {path}: permission denied")).into());
        }
        facts.discover_ca(config, self.root).await?;
        let plan = nodestrap_core::plan::plan(config, &facts)?;
        Ok((facts, plan))
    }

    /// Refuses, before anything is written, what cannot work here or has broken this node before.
    fn judge(&self, proposal: &Proposal, state: &State) -> Result<()> {
        if let Some(note) = proposal
            .notes
            .iter()
            .find(|note| note.is_error() && (self.root.is_live() || note.code == Code::NodeadmEnabled))
        {
            return Err(note.clone().into());
        }
        let new = &proposal.generation;
        let same = state
            .generations
            .iter()
            .rfind(|old| old.files == new.files && old.runtime.kubelet_version == new.runtime.kubelet_version);
        match same.filter(|_| !self.options.force && !proposal.changes.list.is_empty()) {
            Some(old)
                if old.outcome == Outcome::RolledBack || (old.outcome == Outcome::Withdrawn && self.options.boot) =>
            {
                let reason = old.reason.as_deref().unwrap_or("`nodestrap rollback` was run");
                Err(Code::GenerationRejected
                    .found(format!(
                        "this config was rolled back as generation {}, and is not tried again: {reason}",
                        old.number
                    ))
                    .into())
            }
            _ => Ok(()),
        }
    }
}
