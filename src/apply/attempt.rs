//! One try at `apply`: picks up from the last run, plans, refuses what cannot work, switches, and follows the node.

use super::{Options, drain, follow, progress::Progress, recovery, storage, switch::Switch};
use crate::components;
use crate::doctor::{
    containerd,
    cost::{self, Planned},
    foresight::{self, Running},
};
use crate::facts::FactGatherer;
use crate::fetch::pull;
use crate::host::{files::Root, systemd::Systemd};
use crate::report;
use crate::sources::{ConfigLoader, Scope};
use crate::state::{changes, holds, store::Store};
use anyhow::Result;
use nodestrap_core::apply::admission::{Invocation, admit};
use nodestrap_core::apply::boot::{self, Disks};
use nodestrap_core::apply::{Wait, proposal::Proposal, verdict::Step};
use nodestrap_core::config::Config;
use nodestrap_core::facts::Facts;
use nodestrap_core::model::finding::{Code, Finding, Severity};
use nodestrap_core::model::{error::bad, secret::MASK};
use nodestrap_core::plan::{self, Plan};
use nodestrap_core::state::{FILE as STATE_FILE, Machine, State, hold::Hold};
use std::collections::BTreeSet;
use tokio::sync::OnceCell;

/// How a try ended that did not fail.
pub enum Conclusion {
    NoConfig,
    Applied {
        /// What the node needs next, such as `kubeadm join` or a network plugin, where that is no failure.
        waiting_for: Option<Finding>,
    },
}

/// The public fields say how far the try got, which the verdict needs after a failure too.
pub struct Attempt<'a> {
    root: &'a Root,
    loader: &'a ConfigLoader,
    gatherer: &'a FactGatherer,
    options: &'a Options,
    pub progress: Progress,
    /// The number of the generation that is in place after the switch.
    pub generation: Option<u64>,
    /// The paths that were changed and stay so.
    pub changed: Vec<String>,
}

/// A plan that was admitted, with the lock under which it still holds.
struct Admitted {
    store: Store,
    facts: Facts,
    plan: Plan,
    proposal: Proposal,
}

impl<'a> Attempt<'a> {
    pub fn new(loader: &'a ConfigLoader, gatherer: &'a FactGatherer, options: &'a Options, progress: Progress) -> Self {
        Self { root: &loader.root, loader, gatherer, options, progress, generation: None, changed: Vec::new() }
    }

    pub async fn run(&mut self) -> Result<Conclusion> {
        let root = self.root;
        // Recovery must work whatever has become of the config, so a config that does not load gives the default here.
        let local_config = self.loader.load(Scope::LocalTables(&["apply"])).await.unwrap_or_default();
        let mut store = None;
        if root.exists(STATE_FILE) {
            store = Some(recovery::resume(root, local_config.apply.lock_timeout.duration).await?);
        }

        let config = self.loader.load(Scope::WholeConfigWithFacts).await?;
        if config.origins.sources.is_empty() {
            for warning in &config.origins.warnings {
                // `PlanNote` is the code for any warning about the config, whether or not a plan is made.
                report::log(&Code::PlanNote.found(warning));
            }
            return Ok(Conclusion::NoConfig);
        }
        let systemd = super::activate::systemd_of(root).await?;
        let Admitted { mut store, facts, plan, proposal } =
            self.plan_under_lock(&config, systemd.as_ref(), store).await?;
        self.log_notes(&proposal);

        let paths_to_change = proposal.changes.paths();
        let switch = Switch {
            root,
            options: self.options,
            progress: &self.progress,
            systemd: systemd.as_ref(),
            config: &config,
            plan: &plan,
            facts: &facts,
        };
        let switched = switch.run(&mut store, proposal).await;
        self.generation = store.state.current;
        // A switch that was undone has taken its progress back, and so reports no changed path.
        if self.progress.has_reached(Step::Files) {
            self.changed = paths_to_change;
        }
        let mut uncordoned = Ok(());
        if switched.is_ok() {
            uncordoned = drain::uncordon(root).await;
            components::prune::after_change(root, &store.state).await;
            store.remember_versions(&facts.known_versions);
        }
        // The rest only watches, so another run need not wait for the lock.
        drop(store);

        let mut waiting_for = switched?;
        uncordoned?;
        if systemd.is_some() {
            waiting_for = self.follow_and_pull(&config, &plan, waiting_for).await?;
        }
        Ok(Conclusion::Applied { waiting_for })
    }

    /// Logs the notes of an admitted proposal. An error among them did not block it, so it is only a warning.
    fn log_notes(&self, proposal: &Proposal) {
        if !self.progress.logs_waits() {
            return;
        }
        for note in &proposal.notes {
            let severity = if note.is_error() { Severity::Warning } else { note.severity };
            report::log(&note.clone().severity(severity));
        }
    }

    /// Follows kubelet into its cluster while the configured images are pulled. Returns what the node waits for.
    ///
    /// `not_started_for` is the reason why kubelet was not started, if it was not; then there is nothing to follow.
    async fn follow_and_pull(
        &self,
        config: &Config,
        plan: &Plan,
        not_started_for: Option<Finding>,
    ) -> Result<Option<Finding>> {
        let goal = self.options.wait;
        let following = async {
            if not_started_for.is_some() || goal == Wait::None {
                return Ok(not_started_for);
            }
            follow::follow(self.root, &plan.runtime, goal, config.apply.timeout.duration, &self.progress).await
        };
        let pulling =
            pull::or_warn(plan.runtime.socket.as_ref(), config, &plan.pulls, config.apply.pull_timeout.duration);
        let (waiting_for, (), missing) = tokio::join!(following, pulling, self.missing_program(plan));
        match (waiting_for?, missing) {
            // kubelet calls its Node Ready without trying to start a pod.
            (None, Some(missing)) if goal == Wait::Ready => Err(missing.into()),
            (waiting_for, missing) => Ok(waiting_for.or(missing)),
        }
    }

    /// A program that the running containerd needs for every pod, and that is not installed.
    async fn missing_program(&self, plan: &Plan) -> Option<Finding> {
        if self.options.wait == Wait::None {
            return None;
        }
        let findings = containerd::missing_programs(self.root, plan.runtime.socket.as_ref()?).await;
        findings.into_iter().find(Finding::is_error)
    }

    /// Plans and admits the config. `store` is none on a machine that has no state yet.
    ///
    /// A refused plan must leave no trace, so components are fetched, the lock is first taken, and disks are mounted only
    /// after admission. Each can outdate the facts, and then it plans again.
    async fn plan_under_lock(
        &self,
        config: &Config,
        systemd: Option<&Systemd>,
        mut store: Option<Store>,
    ) -> Result<Admitted> {
        let root = self.root;
        let invocation =
            Invocation { is_live: root.is_live(), is_forced: self.options.force, is_unattended: self.options.boot };
        let no_state = State::default();
        let mut has_new_disks = false;
        // The cluster is asked only once, however often the plan is made.
        let skew = OnceCell::new();
        let mut store_directories = BTreeSet::new();
        loop {
            let state = store.as_ref().map_or(&no_state, |store| &store.state);
            let ((facts, plan), running) = tokio::try_join!(self.plan(config, state), Running::read(systemd))?;
            let mut proposal = changes::propose(root, state, config, &facts, &plan)?;
            foresight::add_to(&mut proposal, root, state, &facts, &plan, &running);
            let planned = Planned { root, state, config, facts: &facts, plan: &plan };
            let misfit = skew.get_or_init(|| self.check_skew(&proposal, planned)).await.clone();
            proposal.notes.extend(misfit);
            cost::add_to(&mut proposal, planned, &running)?;
            let here = &proposal.generation.machine;
            // A hold keeps kubelet from starting. If this is the instance that the files in place were made for, they
            // may run even if the new config is refused, so their holds are lifted before admission.
            holds::lift(root, boot::settled_holds(state, here, Disks::Unmounted))?;
            let settled_once_mounted = boot::settled_holds(state, here, Disks::Mounted);
            admit(&proposal, state, invocation)?;

            let fetched = components::fill_store(root, config, &plan.components).await?;
            store_directories.extend(fetched.directories);
            // Only a download tells which programs a component has.
            let mut is_outdated = !fetched.builds.is_empty() || !plan.knows_its_programs(&facts);
            let mut locked = match store.take() {
                Some(locked) => locked,
                None => {
                    let locked = Store::open(root, config.apply.lock_timeout.duration).await?;
                    // If there is a state now, another run has applied something while this one planned or waited.
                    is_outdated |= root.exists(STATE_FILE);
                    locked
                }
            };
            locked.state.directories.append(&mut store_directories);
            recovery::undo_unfinished_change(&mut locked).await?;
            if plan.runtime.storage.is_none() {
                // The config has given up its disks, so kubelet no longer waits for them.
                holds::lift(root, [Hold::Storage])?;
            }
            if let (Some(storage), Some(systemd)) = (&plan.runtime.storage, systemd) {
                let has_mounted = storage::prepare(storage, systemd).await?;
                is_outdated |= has_mounted;
                has_new_disks |= has_mounted;
                holds::lift(root, settled_once_mounted)?;
            }
            if is_outdated {
                store = Some(locked);
                continue;
            }

            if has_new_disks {
                // Files that went with disks that came back blank are not reported as removed by someone.
                proposal.changes.excuse_missing_files();
            }
            return Ok(Admitted { store: locked, facts, plan, proposal });
        }
    }

    /// Why the cluster would not take the planned kubelet. With `--force` that is only a warning.
    async fn check_skew(&self, proposal: &Proposal, planned: Planned<'_>) -> Option<Finding> {
        // Recorded facts are those of another machine, whose cluster this one need not reach.
        if self.gatherer.has_recorded_facts() {
            return None;
        }
        let misfit = cost::check_skew(proposal, planned).await?;
        Some(if self.options.force { misfit.severity(Severity::Warning) } else { misfit })
    }

    /// Gathers the facts, from the cloud and the machine side by side, and plans from them.
    async fn plan(&self, config: &Config, state: &State) -> Result<(Facts, Plan)> {
        // Mistakes in the config are refused before any wait on the network.
        plan::check_without_facts(config, plan::VersionChecks::LeftToPlan)?;
        let from_cloud = async {
            let instance = self.gatherer.instance(config).await?;
            // A clone is held as soon as its instance ID shows it, so that no later failure can let its kubelet start.
            let instance_id = instance.as_ref().map(|instance| instance.id.clone());
            if state.is_cloned_onto(&Machine { instance_id, dmi_uuid: None }) {
                holds::place(self.root, [Hold::ClonedDisk])?;
            }
            self.gatherer.cloud_facts(config, instance).await
        };
        let (instance, local) = tokio::try_join!(from_cloud, self.gatherer.local_facts(config, state))?;
        let mut facts = Facts { instance, ..local };
        self.require_whole_files(&facts)?;
        self.gatherer.discover_ca(&mut facts, config).await?;
        let plan = plan::plan(config, &facts)?;
        // From here on, the plan's secrets are removed from all that this process prints.
        report::remember_all(&plan.secrets);
        Ok((facts, plan))
    }

    /// Refuses facts with a file that is unreadable or has had its secrets removed. Such facts are good enough for a
    /// preview, but not to write from.
    fn require_whole_files(&self, facts: &Facts) -> Result<()> {
        if self.gatherer.has_recorded_facts()
            && let Some((path, _)) = facts.files.iter().find(|(_, text)| text.contains(MASK))
        {
            return Err(bad!(
                "the recorded facts hold {path} with its secrets removed, and this machine has no such file; put it in place"
            ));
        }
        if let Some(path) = facts.unreadable.first() {
            return Err(Code::WriteFailed.found(format!("cannot read {path}: permission denied")).into());
        }
        Ok(())
    }
}
