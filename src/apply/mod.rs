//! Makes the node match the plan. Afterwards it runs the new config or the last good one.

pub mod changes;
mod follow;
pub mod history;
pub mod preview;
pub mod pull;
pub mod state;
mod storage;
mod switch;
mod transaction;
pub mod tree;
mod units;
pub mod verdict;

use crate::clients::files::{Root, remove_if_present};
use crate::clients::{supervisor, systemd::Job, systemd::Systemd};
use crate::config::Config;
use crate::facts::{Facts, host};
use crate::inputs::{Inputs, Reach};
use crate::model::error::{bad, describe};
use crate::model::finding::{Code, Finding, Severity};
use crate::model::{paths, secret::MASK};
use crate::plan::Plan;
use anyhow::Result;
use changes::Proposal;
use state::{Machine, Outcome, State};
use std::time::Duration;
use switch::Switch;
use transaction::Store;
use verdict::{Progress, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, clap::ValueEnum)]
pub enum Wait {
    None,
    Healthy,
    Registered,
    Ready,
}

pub struct Options {
    pub wait: Wait,
    pub force: bool,
    /// Run as the unit: keep trying, and leave alone what the operator has rolled back.
    pub boot: bool,
}

/// Applies, and announces the verdict. None if there is no config.
pub async fn apply(inputs: &Inputs, options: &Options) -> Option<Verdict> {
    let (root, mut pause, mut last) = (&inputs.root, Duration::from_secs(2), None::<Code>);
    loop {
        let mut run = Run {
            inputs,
            root,
            options,
            progress: Progress::new(last.is_none()),
            generation: None,
            changed: Vec::new(),
            next: None,
        };
        let result = run.attempt().await;
        if options.boot && last.is_none() && !result.as_ref().is_ok_and(|applied| *applied) {
            start_what_is_in_place(root, result.as_ref().err().is_none_or(crate::model::error::is_bad_input))
                .await
                .unwrap_or_else(|error| tracing::warn!("cannot start kubelet: {}", describe(&error)));
        }
        supervisor::ready();
        let (ok, finding) = match result {
            Ok(false) => return None,
            Ok(true) => (true, run.next),
            Err(error) => (false, Some(Code::ApplyFailed.or_within(&error).severity(Severity::Error))),
        };
        let (reached, steps) = (run.progress.furthest(), run.progress.take());
        let verdict = Verdict {
            ok,
            time: jiff::Timestamp::now(),
            boot_id: host::boot_id(root),
            generation: run.generation,
            reached,
            steps,
            changed: run.changed,
            finding,
        };
        let code = verdict.finding.as_ref().filter(|_| !ok).map(|finding| finding.code);
        if code.is_none() || code != last {
            verdict.announce(root);
        }
        // A scratch root that a refusal has left untouched gets no status file either.
        if root.is_live() || verdict.generation.is_some() {
            verdict.store(root);
        }
        let is_final = matches!(
            code,
            None | Some(
                Code::ConfigInvalid
                    | Code::RolledBack
                    | Code::GenerationRejected
                    | Code::StateDamaged
                    | Code::StateNewer
                    | Code::NodeadmEnabled
            )
        );
        if is_final || !options.boot {
            return Some(verdict);
        }
        tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
        (pause, last) = ((pause * 2).min(Duration::from_secs(60)), code);
    }
}

/// When the unit cannot apply, a machine that was a node before is still one. The hold keeps a clone from starting.
async fn start_what_is_in_place(root: &Root, has_bad_config: bool) -> Result<()> {
    let state = State::load(root)?;
    let Some(current) = state.current().filter(|current| root.is_live() && current.outcome != Outcome::Held) else {
        return Ok(());
    };
    let systemd = Systemd::connect().await?;
    // No later try will bring a config for disks that came back blank, so the last one counts.
    let here = Machine { instance_id: None, dmi_uuid: host::dmi_uuid(root) };
    if let Some(storage) =
        current.runtime.storage.as_ref().filter(|_| !current.machine.differs_from(&here) && has_bad_config)
    {
        let _lock = Store::open(root, Duration::from_secs(60)).await?;
        if storage::prepare(storage, &systemd).await? {
            hold_kubelet(root, false)?;
        }
    }
    systemd.queue(Job::Start, paths::KUBELET).await.map(drop)
}

fn hold_kubelet(root: &Root, held: bool) -> Result<()> {
    if held { root.publish(paths::HOLD, b"") } else { Ok(remove_if_present(&root.place(paths::HOLD))?) }
}

struct Run<'a> {
    inputs: &'a Inputs,
    root: &'a Root,
    options: &'a Options,
    progress: Progress,
    generation: Option<u64>,
    changed: Vec<String>,
    /// What the node waits for, when that is no failure.
    next: Option<Finding>,
}

impl Run<'_> {
    /// Returns whether there was a config.
    async fn attempt(&mut self) -> Result<bool> {
        let root = self.root;
        let lock_timeout = self.inputs.config(Reach::Tables(&["apply"])).await.unwrap_or_default().apply.lock_timeout.0;
        let mut store = if root.exists(state::FILE) { Some(self.resume(lock_timeout).await?) } else { None };
        let config = self.inputs.config(Reach::UserDataAndFacts).await?;
        if config.origins.sources.is_empty() {
            config.origins.warnings.iter().for_each(|warning| Code::PlanNote.found(warning).log());
            return Ok(false);
        }
        let systemd = if root.is_live() { Some(Systemd::connect().await?) } else { None };
        // Taking the lock or mounting disks can change what the facts say, and then they are read again.
        let (mut store, facts, plan, proposal) = loop {
            let blank = State::default();
            let state = store.as_ref().map_or(&blank, |store| &store.state);
            let (facts, plan) = self.plan(&config, state).await?;
            let proposal = Proposal::new(root, state, &config, &facts, &plan)?;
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
            if let Some((storage, systemd)) = plan.runtime.storage.as_ref().zip(systemd.as_ref()) {
                is_stale |= storage::prepare(storage, systemd).await?;
                if is_free {
                    hold_kubelet(root, false)?;
                }
            }
            if !is_stale {
                break (opened, facts, plan, proposal);
            }
            store = Some(opened);
        };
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
        let mut store = Store::open(root, lock_timeout).await?;
        let here = Machine { instance_id: None, dmi_uuid: host::dmi_uuid(root) };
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

    async fn plan(&self, config: &Config, state: &State) -> Result<(Facts, Plan)> {
        crate::plan::check_without_facts(config, false)?;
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
        let plan = crate::plan::plan(config, &facts)?;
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
