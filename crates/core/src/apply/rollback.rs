//! Going back to an earlier generation: which one, and with which of the credentials that kubelet has had.

use super::changes::Changes;
use super::proposal::Moment;
use crate::facts::Credentials;
use crate::model::args::Args;
use crate::model::{cert::Cert, error::bad, kubeconfig::Kubeconfig, paths, text};
use crate::plan::setting;
use crate::state::{Entries, Entry, Generation, Machine, Outcome, RELEASE, State};
use anyhow::Result;
use serde_json::Value;
use std::path::Path;

/// Tells the text at a path now, following links, or none if there is none to be read.
pub type ReadText<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The generation that `rollback` returns to: the one with `number`, or else the last that worked before the current.
pub fn choose_target<'a>(state: &'a State, number: Option<u64>, here: &Machine) -> Result<&'a Generation> {
    let current = state.current().ok_or_else(|| bad!("there is no generation to roll back from"))?;
    // A generation that nobody saw working may be the very mistake that a later one corrected. So it is taken only
    // where nothing had been seen working before it, as below `--root`.
    let first_good =
        state.generations.iter().find(|old| old.outcome == Outcome::Good && !old.machine.differs_from(here));
    let has_worked = |old: &Generation| match old.outcome {
        Outcome::Good => true,
        Outcome::Written => first_good.is_none_or(|good| old.number < good.number),
        _ => false,
    };
    // Comparing origins makes each further `rollback` go further back, not to and fro between two generations.
    let is_usable =
        |old: &&Generation| old.origin() < current.origin() && old.files != current.files && has_worked(old);
    let target = match number {
        Some(number) => state.require_generation(number)?,
        None => state.generations.iter().rfind(is_usable).ok_or_else(|| {
            bad!(
                "there is no earlier generation that worked; give the number of one in `nodestrap history`, or remove \
                 all that was written with `nodestrap reset`"
            )
        })?,
    };
    if target.machine.differs_from(&current.machine) || target.machine.differs_from(here) {
        return Err(bad!(
            "generation {} was made on another machine, whose name and identity it holds; apply its config instead",
            target.number
        ));
    }
    Ok(target)
}

/// The new generation that has the files of `target` again.
pub fn repeat(state: &State, target: &Generation, changes: &Changes, now: Moment) -> Generation {
    Generation {
        number: state.next_number(),
        time: now.time,
        boot_id: now.boot_id,
        changed: changes.paths(),
        set_aside: changes.set_aside(),
        checkpoints: changes.checkpoints.clone(),
        outcome: Outcome::Written,
        reason: None,
        restores: Some(target.origin()),
        nodestrap_version: Some(RELEASE.into()),
        ..target.clone()
    }
}

/// kubelet's checkpoint files as they were when the node last left the kubelet of `target`. Empty if none were saved.
pub fn checkpoints_for(state: &State, target: &Generation) -> Entries {
    let since_target = state.generations.iter().rev().take_while(|later| later.origin() != target.origin());
    let first_saved = since_target.filter(|later| !later.checkpoints.is_empty()).last();
    first_saved.map(|later| later.checkpoints.clone()).unwrap_or_default()
}

/// Whether kubelet cannot run on the files of `target` until something else, such as `kubeadm join`, has brought it a
/// config or a cluster. `args` and `settings` are kubelet's with those files in place.
///
/// The disk decides, since the join may have come after the generation was made.
pub fn awaits_join(target: &Generation, args: &Args, settings: &Value, exists: &dyn Fn(&str) -> bool) -> bool {
    // kubelet has run with a good generation, so a file that is missing now is a fault.
    if target.outcome == Outcome::Good {
        return false;
    }
    // What a path with a specifier of systemd's stands for is not known here.
    let is_missing = |flag: &str| args.last(flag).is_some_and(|path| !path.contains('%') && !exists(path));
    let lacks_login = is_missing("bootstrap-kubeconfig") && is_missing("kubeconfig");

    let runs_static_pods = setting(args, settings, "pod-manifest-path", "staticPodPath").is_some()
        || setting(args, settings, "manifest-url", "staticPodURL").is_some();
    let has_no_work =
        target.files.contains_key(paths::KUBELET_UNIT) && args.last("kubeconfig").is_none() && !runs_static_pods;
    is_missing("config") || lacks_login || has_no_work
}

/// The one-time changes to kubelet's credentials that go with a rollback to `target`.
///
/// They lead to the newest credentials that suit the target, since older ones may have expired. Where that cannot be
/// told, they lead to those that the target last ran with; and where even those are foreign, to none at all.
pub fn credentials_for(state: &State, target: &Generation, read: ReadText) -> Entries {
    let mut newest_first = state.generations.iter().rev().take_while(|later| later.origin() != target.origin());
    let mut restored = Entries::new();
    loop {
        let fit = judge_fit(state, target, &restored, read);
        match (fit, newest_first.next()) {
            (Fit::Suits, _) | (Fit::Unknown, None) => return restored,
            (Fit::Foreign, None) => {
                return earlier_credentials(state, target, read).unwrap_or_else(|| no_credentials(target));
            }
            // Bringing back what a later generation set aside goes one step further into the past.
            (_, Some(later)) => restored.extend(later.set_aside.clone()),
        }
    }
}

/// The one-time changes that bring back the newest set-aside credentials that suit `wanted`, if any do.
/// This also finds those whose generation is no longer kept.
fn earlier_credentials(state: &State, wanted: &Generation, read: ReadText) -> Option<Entries> {
    let suits = |restored: &Entries| matches!(judge_fit(state, wanted, restored, read), Fit::Suits);
    let mut whole_sets = state.set_aside_credentials(&wanted.machine).map(|set_aside| {
        // What the set lacks must go, so that no file of another cluster stays beside it.
        let mut restored = no_credentials(wanted);
        restored.extend(set_aside.clone());
        restored
    });
    whole_sets.find(suits)
}

/// The one-time changes that leave the kubelet of `generation` without credentials.
fn no_credentials(generation: &Generation) -> Entries {
    generation.runtime.identity().into_iter().map(|path| (path, Entry::Absent)).collect()
}

/// How kubelet's credentials suit a generation.
enum Fit {
    Suits,
    /// They are for another cluster or another node name.
    Foreign,
    /// There is no certificate, or the generation does not say which cluster it joins.
    Unknown,
}

/// How the credentials would suit `target` once its files and the `restored` credentials are in place.
fn judge_fit(state: &State, target: &Generation, restored: &Entries, read: ReadText) -> Fit {
    let text_afterwards = |path: &str| match entry_afterwards(state, target, restored, path) {
        Some(Entry::Link { target: link_target }) => read(Path::new(paths::parent(path)).join(link_target).to_str()?),
        Some(entry) => text::decode(entry.contents()?).ok(),
        None => read(path),
    };

    // Only a generation that joins by a bootstrap token names the cluster that kubelet's own credentials must be for.
    if !target.files.contains_key(paths::BOOTSTRAP_KUBECONFIG) {
        return Fit::Unknown;
    }
    let Some(bootstrap_text) = text_afterwards(paths::BOOTSTRAP_KUBECONFIG) else { return Fit::Unknown };
    let Ok(bootstrap) = Kubeconfig::parse(&bootstrap_text, paths::BOOTSTRAP_KUBECONFIG) else { return Fit::Unknown };
    let ca = text_afterwards(paths::CA).and_then(|pem| Cert::bundle(&pem).ok());

    let runtime = &target.runtime;
    let credentials = Credentials::read(text_afterwards, runtime.kubeconfig.as_deref(), runtime.cert_dir());
    match credentials.foreign(Some(&bootstrap.server), ca.as_deref(), &runtime.name) {
        Some(_) => Fit::Foreign,
        None if credentials.certificate.is_some() => Fit::Suits,
        None => Fit::Unknown,
    }
}

/// What the rollback puts at a path, or none if it leaves the path alone.
fn entry_afterwards<'a>(
    state: &'a State,
    target: &'a Generation,
    restored: &'a Entries,
    path: &str,
) -> Option<&'a Entry> {
    if let Some(file) = target.files.get(path) {
        return Some(&file.entry);
    }
    if let Some(entry) = restored.get(path) {
        return Some(entry);
    }
    if state.manages(path) {
        return Some(state.original(path));
    }
    // Only a dry run meets a pending change, which the real one would undo first.
    state.before_pending(path)
}
