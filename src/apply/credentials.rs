//! Which of the credentials that kubelet has had go with an earlier generation.

use super::state::{Entries, Generation, State};
use super::tree::Entry;
use crate::host::files::Root;
use crate::facts::Credentials;
use nodestrap_core::model::{cert::Cert, kubeconfig::Kubeconfig, paths, text};
use std::path::Path;

enum Fit {
    Own,
    Foreign,
    /// There is no certificate, or the target does not say which cluster it joins.
    Unknown,
}

/// The one-time changes that go with a rollback. They lead to the newest credentials that are the target's own, or else
/// to those that it last ran with, or to none at all where those are for another cluster or name.
pub fn of(root: &Root, state: &State, target: &Generation) -> Entries {
    let mut later = state.generations.iter().rev().take_while(|later| later.origin() != target.origin());
    let mut entries = Entries::new();
    loop {
        match (judge(root, state, target, &entries), later.next()) {
            (Fit::Own, _) | (Fit::Unknown, None) => return entries,
            (Fit::Foreign, None) => {
                return target.runtime.identity().into_iter().map(|path| (path, Entry::Absent)).collect();
            }
            (_, Some(later)) => entries.extend(later.set_aside.clone()),
        }
    }
}

/// How the credentials would suit the target once its files and `entries` are in place.
fn judge(root: &Root, state: &State, target: &Generation, entries: &Entries) -> Fit {
    let given_back = |path: &str| {
        let is_ours = state.current().is_some_and(|current| current.files.contains_key(path));
        is_ours.then(|| state.originals.get(path).unwrap_or(&Entry::Absent))
    };
    let afterwards =
        |path: &str| match target.files.get(path).map(|file| &file.entry).or(entries.get(path)).or(given_back(path)) {
            Some(Entry::Link { target }) => root.value(Path::new(paths::parent(path)).join(target).to_str()?),
            Some(entry) => text::decode(entry.contents()?).ok(),
            None => root.value(path),
        };
    let (runtime, bootstrap) = (&target.runtime, paths::BOOTSTRAP_KUBECONFIG);
    let wanted = target.files.get(bootstrap).and_then(|_| Kubeconfig::parse(&afterwards(bootstrap)?, bootstrap).ok());
    let Some(wanted) = wanted else { return Fit::Unknown };
    let ca = afterwards(paths::CA).and_then(|pem| Cert::bundle(&pem).ok());
    let credentials = Credentials::read(afterwards, runtime.kubeconfig.as_deref(), runtime.cert_dir());
    match credentials.foreign(Some(&wanted.server), ca.as_deref(), &runtime.name) {
        Some(_) => Fit::Foreign,
        None if credentials.certificate.is_some() => Fit::Own,
        None => Fit::Unknown,
    }
}
