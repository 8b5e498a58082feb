//! What nodestrap remembers between runs. docs/state.md describes the format, which later releases must keep reading.

mod contents;
mod entry;
mod generation;
pub mod hold;
pub mod known_versions;
mod stored;

pub use contents::Contents;
pub use entry::{Entries, Entry};
pub use generation::{Generation, Machine, ManagedFile, Outcome};
pub use stored::names_only_other_machines;

use crate::facts::Originals;
use crate::model::error::bad;
use anyhow::Result;
use hold::{Hold, Holds};
use known_versions::KnownVersions;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeSet;

pub const FORMAT: u64 = 2;
/// The version of this nodestrap, which each new generation records.
pub const RELEASE: &str = env!("CARGO_PKG_VERSION");
pub const KEPT_GENERATIONS: usize = 10;
pub const FILE: &str = "/var/lib/nodestrap/state.json";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct State {
    pub format: u64,
    /// The number of the generation whose files are in place.
    pub current: Option<u64>,
    /// Oldest first.
    pub generations: Vec<Generation>,
    /// What each path held before nodestrap first wrote it.
    pub originals: Entries,
    /// The directories that nodestrap made.
    pub directories: BTreeSet<String>,
    /// The units that were not running until nodestrap started them.
    pub started: BTreeSet<String>,
    /// A change that has begun and not ended.
    pub pending: Option<Pending>,
    /// The credentials that generations which are no longer kept had set aside. Oldest first.
    #[serde(default)]
    pub older_credentials: Vec<OlderCredentials>,
    /// What the machine's own kubelet and containerd told when `apply` last asked for their versions.
    #[serde(default, skip_serializing_if = "KnownVersions::is_empty")]
    pub known_versions: KnownVersions,
}

/// kubelet's credentials for a cluster that the config may yet return to, however many generations later.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OlderCredentials {
    pub machine: Machine,
    pub files: Entries,
}

/// All that is needed to undo a change. It is saved before the change's first write.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Pending {
    /// What each path held before the change, be it one that nodestrap writes, or a credential or a checkpoint that
    /// kubelet may make.
    pub before: Entries,
    /// What the change writes, but for kubelet's own files, so that a later edit can be told from it. Format 1 lacks this.
    pub written: Option<Entries>,
    pub restarts: BTreeSet<String>,
    /// kubelet was held back before the change, and must be again if it is undone.
    #[serde(default)]
    pub held: bool,
    /// Set if the programs from before the change could not go on with pods that start after it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub running_before: Option<RunningBefore>,
}

/// The pods that a containerd had before a change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunningBefore {
    pub socket: String,
    /// The IDs of their sandboxes and containers.
    pub ids: BTreeSet<String>,
}

impl Pending {
    /// Whether kubelet must be stopped while the change is undone, and started afterwards.
    pub fn stops_kubelet(&self) -> bool {
        self.running_before.is_some() || self.before.keys().any(|path| crate::kubelet::is_checkpoint(path))
    }
}

impl State {
    /// The state of a machine on which nothing has been applied.
    pub fn empty() -> Self {
        Self { format: FORMAT, ..Self::default() }
    }

    /// The history without the generations' files, which hold secrets.
    pub fn summary(&self) -> Value {
        let summarise = |generation: &Generation| generation.summary(Some(generation.number) == self.current);
        let generations: Vec<Value> = self.generations.iter().map(summarise).collect();
        json!({"generations": generations})
    }

    /// The generation that the operator has named.
    pub fn require_generation(&self, number: u64) -> Result<&Generation> {
        let missing = || bad!("there is no generation {number}; `nodestrap history` lists those that are kept");
        self.generation(number).ok_or_else(missing)
    }

    pub fn generation(&self, number: u64) -> Option<&Generation> {
        self.generations.iter().find(|generation| generation.number == number)
    }

    pub fn current(&self) -> Option<&Generation> {
        self.generation(self.current?)
    }

    pub fn current_mut(&mut self) -> Option<&mut Generation> {
        self.generations.iter_mut().find(|generation| Some(generation.number) == self.current)
    }

    /// The current generation, unless it was made on another machine than this one.
    pub fn current_on(&self, machine: &Machine) -> Option<&Generation> {
        self.current().filter(|current| !current.machine.differs_from(machine))
    }

    /// Whether the files in place were applied on another machine, whose disk this one boots from a copy of.
    pub fn is_cloned_onto(&self, machine: &Machine) -> bool {
        self.current().is_some_and(|current| current.machine.differs_from(machine))
    }

    /// Whether the current generation manages this path.
    pub fn manages(&self, path: &str) -> bool {
        self.current().is_some_and(|current| current.files.contains_key(path))
    }

    /// What a path goes back to when nodestrap no longer manages it.
    pub fn original(&self, path: &str) -> &Entry {
        self.originals.get(path).unwrap_or(&Entry::Absent)
    }

    /// What a path held before the pending change, if there is one and it touches that path.
    pub fn before_pending(&self, path: &str) -> Option<&Entry> {
        self.pending.as_ref()?.before.get(path)
    }

    /// What the planner should see in place of the files that nodestrap wrote, or was writing when it was cut short.
    pub fn originals(&self) -> Originals {
        let before_pending = self.pending.iter().flat_map(|pending| &pending.before);
        let entries = before_pending.chain(&self.originals);
        entries.map(|(path, entry)| (path.clone(), entry.contents().map(Into::into))).collect()
    }

    pub fn next_number(&self) -> u64 {
        self.generations.last().map_or(1, |generation| generation.number + 1)
    }

    /// The newest generation with which kubelet was seen healthy on this machine.
    pub fn last_good(&self, machine: &Machine) -> Option<&Generation> {
        let is_good = |old: &&Generation| old.outcome == Outcome::Good && !old.machine.differs_from(machine);
        self.generations.iter().rfind(is_good)
    }

    /// Adds a generation to the history. Past the limit, the oldest goes that is neither current nor the last good one.
    pub fn record(&mut self, generation: Generation) {
        let machine = generation.machine.clone();
        self.generations.push(generation);
        if self.generations.len() <= KEPT_GENERATIONS {
            return;
        }
        let last_good = self.last_good(&machine).map(|good| good.number);
        let needed = [self.current, last_good];
        let Some(oldest) = self.generations.iter().position(|old| !needed.contains(&Some(old.number))) else { return };
        let pruned = self.generations.remove(oldest);
        if !pruned.set_aside.is_empty() {
            self.older_credentials.push(OlderCredentials { machine: pruned.machine, files: pruned.set_aside });
        }
        if self.older_credentials.len() > KEPT_GENERATIONS {
            self.older_credentials.remove(0);
        }
    }

    /// Each set of kubelet's credentials that was set aside on this machine, the newest first.
    pub fn set_aside_credentials<'a>(&'a self, here: &'a Machine) -> impl Iterator<Item = &'a Entries> {
        let older = self.older_credentials.iter().map(|older| (&older.machine, &older.files));
        let newer = self.generations.iter().map(|generation| (&generation.machine, &generation.set_aside));
        let newest_first = older.chain(newer).rev();
        newest_first
            .filter(move |(machine, files)| !files.is_empty() && !machine.differs_from(here))
            .map(|(_, files)| files)
    }

    /// The state in which the pending change has ended and `generation` is current.
    ///
    /// `found` is what the generation's paths held before the change; those that are new to nodestrap become originals.
    pub fn committed(&self, generation: Generation, found: &Entries) -> Self {
        let mut next = self.clone();
        // The first credentials that were set aside are originals too, as they may be older than nodestrap's first run.
        for path in generation.files.keys().chain(generation.set_aside.keys()) {
            if let Some(entry) = found.get(path) {
                next.originals.entry(path.clone()).or_insert_with(|| entry.clone());
            }
        }
        // A path that nodestrap stops managing has its original back, and others may change it from now on.
        let is_given_back = |path: &String| {
            self.manages(path) && !generation.files.contains_key(path) && !generation.set_aside.contains_key(path)
        };
        next.originals.retain(|path, _| !is_given_back(path));
        // A rollback marks the generation that it leaves, so that nodestrap.service does not apply its config again.
        if generation.restores.is_some()
            && let Some(left) = next.current_mut()
        {
            left.withdraw_for(&generation);
        }
        next.current = Some(generation.number);
        next.pending = None;
        next.record(generation);
        next
    }

    /// Notes in the current generation what a run that changed no file has seen. Returns whether that is news.
    pub fn update_current(&mut self, seen: Generation) -> bool {
        let Some(current) = self.current_mut() else { return false };
        let before = json!(current);
        // A generation that was once good stays a place to go back to, even if kubelet is failing at the moment.
        if current.outcome != Outcome::Good || seen.outcome == Outcome::Held {
            current.outcome = seen.outcome;
            current.reason = seen.reason;
        }
        current.machine = seen.machine;
        current.runtime = seen.runtime;
        current.config_hash = seen.config_hash;
        before != json!(current)
    }

    /// The holds that remain of `holds` once the files of the pending change are back as they were.
    pub fn holds_after_undoing(&self, mut holds: Holds) -> Holds {
        holds.remove(&Hold::Undoing);
        // The change may have placed or lifted the warm pool's hold, which belongs to the generation that is back.
        if self.current().is_some_and(|current| current.outcome == Outcome::Held) {
            holds.insert(Hold::WarmPool);
        } else {
            holds.remove(&Hold::WarmPool);
        }
        let was_held = self.pending.as_ref().is_some_and(|pending| pending.held);
        // The hold for storage does not count: mounting the disks lifts it, whatever else had held kubelet.
        let has_lasting_hold = holds.iter().any(|hold| *hold != Hold::Storage);
        if !was_held {
            // An unexplained hold is then one that the first release placed for its own undoing.
            holds.remove(&Hold::Unexplained);
        } else if !has_lasting_hold {
            // The change has lifted the reasons, and the record of it says only that there were some.
            holds.insert(Hold::Unexplained);
        }
        holds
    }
}
