//! Going back: by itself after a failure, to a chosen generation, or to before nodestrap.

use super::changes::Changes;
use super::state::{self, Generation, Machine, Outcome, State};
use super::transaction::Store;
use super::units::{self, Units};
use super::verdict::Progress;
use super::{credentials, hold_kubelet, tree};
use crate::host::files::{Root, remove_if_present};
use crate::host::systemd::{Job, Systemd};
use nodestrap_core::config::Apply;
use crate::facts::host;
use nodestrap_core::model::error::{bad, describe};
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::model::paths;
use nodestrap_core::plan::Runtime;
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};

async fn restart(systemd: &Systemd, runtime: &Runtime, limits: &Apply, restarts: &BTreeSet<String>) -> Result<()> {
    let (units, progress) = (Units::prepare(systemd, runtime, limits, restarts, true).await?, Progress::new(true));
    units.containerd(&progress, true).await?;
    units.kubelet(&progress, true).await
}

pub struct WayBack<'a> {
    pub previous: Option<&'a Generation>,
    pub was_healthy: bool,
    pub limits: &'a Apply,
    pub systemd: &'a Systemd,
}

impl WayBack<'_> {
    /// Undoes a generation that did not come up. None if there is nothing good to go back to.
    pub async fn take(
        &self,
        store: &mut Store,
        failed: &Generation,
        changes: &Changes,
        cause: &Finding,
    ) -> Result<Option<Finding>> {
        // What worked a moment ago is good, even if it was not nodestrap's or nobody had waited for it.
        let is_clone = self.previous.is_none() && store.state.current.is_some();
        let previous_is_good =
            !is_clone && (self.was_healthy || self.previous.is_some_and(|previous| previous.outcome == Outcome::Good));
        let earlier = store.state.last_good(&failed.machine).filter(|_| !previous_is_good).cloned();
        let way_back = if previous_is_good { self.previous } else { earlier.as_ref() };
        let repeats_good = way_back.is_some_and(|good| good.files == failed.files) && !self.was_healthy;
        if (!previous_is_good && earlier.is_none()) || repeats_good {
            return Ok(None);
        }
        let untried = self
            .previous
            .filter(|previous| previous.files == failed.files && !previous_is_good)
            .map(|previous| previous.number);
        let number = untried.unwrap_or(failed.number);
        tracing::warn!("generation {number} does not work, so it is rolled back");
        store.restore()?;
        let result = match &earlier {
            None => {
                restart(
                    self.systemd,
                    self.previous.map_or(&failed.runtime, |previous| &previous.runtime),
                    self.limits,
                    &changes.restarts,
                )
                .await
            }
            Some(_) => Ok(()),
        };
        // If the node is no better without it, the config was not the cause and may be tried again.
        let outcome = if result.is_ok() { Outcome::RolledBack } else { Outcome::Undone };
        store.state.pending = None;
        match store.state.current_mut().filter(|_| untried.is_some()) {
            Some(current) => (current.outcome, current.reason) = (outcome, failed.reason.clone()),
            // What it had set aside is back in place.
            None => store.state.record(Generation { outcome, set_aside: Default::default(), ..failed.clone() }),
        }
        store.save()?;
        let result = match earlier {
            Some(earlier) => go_to(store, &earlier, Some(self.systemd), self.limits, &changes.restarts).await.map(drop),
            None => result,
        };
        Ok(Some(match result {
            Ok(()) => {
                let finding = Code::RolledBack.found(format!("generation {number} was rolled back: {}", cause.summary));
                Finding { evidence: cause.evidence.clone(), ..finding.remedy(&cause.remedy) }
            }
            Err(error) => {
                let summary = format!(
                    "{}; the earlier files are back, but the node is not well with them either",
                    cause.summary.trim_end_matches('.')
                );
                Finding { summary, ..cause.clone() }.evidence(describe(&error))
            }
        }))
    }
}

/// Makes a new generation with an earlier one's files. It stays even if it does not come up: it was asked for.
async fn go_to(
    store: &mut Store,
    target: &Generation,
    systemd: Option<&Systemd>,
    limits: &Apply,
    also_restart: &BTreeSet<String>,
) -> Result<Generation> {
    let credentials = credentials::of(&store.root, &store.state, target);
    let mut changes = Changes::between(&store.root, &store.state, &target.files, &credentials)?;
    changes.restarts.extend(also_restart.iter().cloned());
    let mut generation = Generation {
        number: store.state.next_number(),
        time: jiff::Timestamp::now(),
        boot_id: host::boot_id(&store.root),
        changed: changes.paths(),
        set_aside: changes.set_aside(),
        outcome: Outcome::Written,
        reason: None,
        restores: Some(target.origin()),
        ..target.clone()
    };
    store.begin(&changes)?;
    let mut result = Ok(());
    if let Some(systemd) = systemd {
        result = restart(systemd, &target.runtime, limits, &changes.restarts).await;
        generation.outcome = if result.is_ok() { Outcome::Good } else { Outcome::Failed };
        generation.reason = result.as_ref().err().map(describe);
    }
    if let Some(left) =
        store.state.current_mut().filter(|left| left.files != target.files && left.outcome != Outcome::RolledBack)
    {
        left.outcome = Outcome::Withdrawn;
    }
    store.commit(generation.clone(), &changes)?;
    result.map(|()| generation)
}

fn choose(state: &State, number: Option<u64>, here: &Machine) -> Result<Generation> {
    let current = state.current().ok_or_else(|| bad!("there is no generation to roll back from"))?;
    let is_usable = |old: &&Generation| {
        old.origin() < current.origin()
            && old.files != current.files
            && matches!(old.outcome, Outcome::Good | Outcome::Written)
    };
    let target = match number {
        Some(number) => state
            .generation(number)
            .ok_or_else(|| bad!("there is no generation {number}; `nodestrap history` lists those that are kept"))?,
        None => state.generations.iter().rfind(is_usable).ok_or_else(|| {
            bad!("there is no earlier generation that worked; `nodestrap reset` removes all that was written")
        })?,
    };
    if target.machine.differs_from(&current.machine) || target.machine.differs_from(here) {
        return Err(bad!(
            "generation {} was made on another machine, whose name and identity it holds; apply its config instead",
            target.number
        ));
    }
    Ok(target.clone())
}

async fn open(root: &Root, limits: &Apply) -> Result<(Store, Option<Systemd>)> {
    let systemd = if root.is_live() { Some(Systemd::connect().await?) } else { None };
    let mut store = Store::open(root, limits.lock_timeout.0).await?;
    store.recover().await?;
    Ok((store, systemd))
}

/// Returns the new generation.
pub async fn rollback(root: &Root, number: Option<u64>, limits: &Apply) -> Result<Generation> {
    if !root.exists(state::FILE) {
        return Err(bad!("there is no generation to roll back from"));
    }
    let (mut store, systemd) = open(root, limits).await?;
    let target = choose(&store.state, number, &Machine::without_metadata(root))?;
    go_to(&mut store, &target, systemd.as_ref(), limits, &BTreeSet::new()).await
}

/// Returns the paths that were put back or removed.
pub async fn reset(root: &Root, limits: &Apply) -> Result<Vec<String>> {
    if !root.exists(state::FILE) {
        return Ok(Vec::new());
    }
    let (mut store, systemd) = open(root, limits).await?;
    let changes = Changes::between(root, &store.state, &BTreeMap::new(), &store.state.originals)?;
    let mut restarts: BTreeSet<String> = store
        .state
        .current()
        .into_iter()
        .flat_map(|current| current.files.values())
        .flat_map(|file| file.restarts.clone())
        .collect();
    // The files come first: if they cannot be written, the node is left running.
    store.begin(&changes)?;
    if let Some(systemd) = &systemd {
        systemd.reload().await?;
        let started =
            [paths::KUBELET, paths::CONTAINERD].into_iter().filter(|unit| store.state.started.contains(*unit));
        for unit in [paths::SERVICE, paths::AGENT].into_iter().chain(started) {
            if systemd.state(unit).await?.active != "inactive" {
                systemd.run(Job::Stop, unit, limits.health_timeout.0).await?;
            }
            restarts.remove(unit);
        }
        units::refresh(&restarts).await?;
    }
    // Removing the state is what ends the change.
    tree::write(root, &[(state::FILE.into(), tree::Entry::Absent)].into())?;
    hold_kubelet(root, false)?;
    [paths::STATUS, paths::NOTICES, nodestrap_core::model::paths::AGENT_MEMORY]
        .iter()
        .try_for_each(|path| remove_if_present(&root.place(path)))?;
    store.state.directories.extend([paths::STATE_DIR.into(), paths::parent(paths::STATUS).into()]);
    tree::remove_empty(root, &store.state.directories);
    Ok(changes.paths())
}
