//! What `reset` puts back, stops and leaves.

use super::changes::{Changes, ReadEntry};
use crate::components::{Build, Component};
use crate::model::paths;
use crate::plan::Runtime;
use crate::state::{Entries, Entry, State};
use anyhow::Result;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// What becomes of the credentials with which kubelet logs in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Credentials {
    Keep,
    Remove,
}

/// Something of the node that `reset` does not take away.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Leftover {
    pub path: String,
    pub kind: LeftoverKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum LeftoverKind {
    /// A file of kubelet's that holds a private key, or a link to one.
    Key,
    /// A kubeconfig or a certificate of kubelet's.
    Credentials,
    /// nodestrap's config, which its service applies again at the next boot.
    Config,
    /// The copies of files that someone edited.
    EditedCopies,
    /// Instance-store disks, which stay mounted.
    Disks,
    /// A stored containerd whose shim a running container still uses.
    Programs,
}

/// What a reset does, or would do.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Report {
    /// `removed` and `restored` together.
    pub changed: Vec<String>,
    pub removed: Vec<String>,
    /// The paths that hold again what they held before nodestrap.
    pub restored: Vec<String>,
    pub left: Vec<Leftover>,
    pub stopped: Vec<&'static str>,
    /// The name of the Node, which stays in its cluster.
    pub node: Option<String>,
    pub drained: bool,
}

impl Report {
    pub fn new(changes: &Changes, mut left: Vec<Leftover>) -> Self {
        left.sort_by_key(|leftover| leftover.kind);
        let mut report = Self { changed: changes.paths(), left, ..Self::default() };
        for change in &changes.list {
            let list = if change.after == Entry::Absent { &mut report.removed } else { &mut report.restored };
            list.push(change.path.clone());
        }
        report
    }

    /// Adds the directories of the builds that leave the store, and of those that stay for their shims.
    pub fn add_components(&mut self, unused: &[Build], in_use: &[Build]) {
        self.removed.extend(unused.iter().map(Build::directory));
        self.changed.extend(unused.iter().map(Build::directory));
        self.left.extend(in_use.iter().map(|build| Leftover { path: build.directory(), kind: LeftoverKind::Programs }));
    }
}

/// The paths at which kubelet may have credentials. `in_cert_dir` lists its certificate directory, in which it keeps
/// every key that it has had, and others may keep files too.
pub fn credential_paths(runtime: &Runtime, in_cert_dir: &[String]) -> BTreeSet<String> {
    let is_kubelets = |path: &&String| {
        let name = paths::file_name(path);
        name.starts_with("kubelet-client") || name.starts_with("kubelet-server")
    };
    let mut found: BTreeSet<String> = in_cert_dir.iter().filter(is_kubelets).cloned().collect();
    found.extend(runtime.identity());
    found.extend(runtime.kubeconfig.clone());
    found.extend(runtime.bootstrap_kubeconfig.clone());
    found
}

/// The changes that give every path its original back, and remove the `credential_paths` if `credentials` says so.
pub fn changes(
    state: &State,
    credential_paths: &BTreeSet<String>,
    credentials: Credentials,
    read: ReadEntry,
) -> Result<Changes> {
    // An original whose path is not managed is a credential that was once set aside.
    let mut one_time: Entries = state.originals.clone();
    one_time.retain(|path, _| !state.manages(path));
    if credentials == Credentials::Remove {
        one_time.extend(credential_paths.iter().map(|path| (path.clone(), Entry::Absent)));
    }
    Changes::between(state, &BTreeMap::new(), &one_time, read)
}

/// Those of the `credential_paths` that hold something once the `changes` are made.
pub fn credentials_left(
    credential_paths: &BTreeSet<String>,
    changes: &Changes,
    read: ReadEntry,
) -> Result<Vec<Leftover>> {
    let mut writes = changes.writes();
    let mut left = Vec::new();
    for path in credential_paths {
        let entry = match writes.remove(path) {
            Some(written) => Some(written),
            None => read(path)?,
        };
        let kind = match entry {
            Some(Entry::Absent) => continue,
            Some(entry) if holds_key(path, &entry) => LeftoverKind::Key,
            _ => LeftoverKind::Credentials,
        };
        left.push(Leftover { path: path.clone(), kind });
    }
    Ok(left)
}

/// Whether one of kubelet's credentials is a PEM file with a key, a link to one, or a kubeconfig that embeds a key.
fn holds_key(path: &str, entry: &Entry) -> bool {
    let Some(bytes) = entry.contents() else { return path.ends_with(".pem") };
    let text = String::from_utf8_lossy(bytes);
    text.contains("PRIVATE KEY-----") || text.contains("client-key-data")
}

/// The units to stop, in order: nodestrap's own, and those that it started. A kubelet that loses its credentials is
/// stopped whoever started it, since it would go on with those in its memory.
pub fn units_to_stop(state: &State, credentials: Credentials) -> Vec<&'static str> {
    let mut units = vec![paths::SERVICE, paths::AGENT];
    // A unit that is nodestrap's has no program left to run, since the components go too.
    let loses_program = |unit_file: &str, component| {
        state.manages(unit_file) && state.current().is_some_and(|current| current.runtime.build_of(component).is_some())
    };
    let is_ours = state.started.contains(paths::KUBELET) || loses_program(paths::KUBELET_UNIT, Component::Kubelet);
    if is_ours || credentials == Credentials::Remove {
        units.push(paths::KUBELET);
    }
    if state.started.contains(paths::CONTAINERD) || loses_program(paths::CONTAINERD_UNIT, Component::Containerd) {
        units.push(paths::CONTAINERD);
    }
    units
}

/// The units that read a managed file and are not `stopped`, and so go on with the originals.
pub fn units_to_refresh(state: &State, stopped: &[&str]) -> BTreeSet<String> {
    let managed_files = state.current().into_iter().flat_map(|current| current.files.values());
    let readers = managed_files.flat_map(|file| &file.restarts);
    readers.filter(|unit| !stopped.contains(&unit.as_str())).cloned().collect()
}
