//! What nodestrap remembers between runs. docs/state.md describes the format, which later releases must keep reading.

use super::tree::Entry;
use crate::host::files::{Root, Staged};
use crate::facts::node_files::Originals;
use nodestrap_core::model::{finding::Code, limits, paths};
use nodestrap_core::plan::Runtime;
use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::time::Duration;

pub const FORMAT: u64 = 1;
pub const KEPT_GENERATIONS: usize = 10;
pub const FILE: &str = "/var/lib/nodestrap/state.json";

pub type Entries = BTreeMap<String, Entry>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct State {
    pub format: u64,
    /// The generation whose files are in place.
    pub current: Option<u64>,
    pub generations: Vec<Generation>,
    /// What each path held before we first wrote it.
    pub originals: Entries,
    /// The directories that we made.
    pub directories: BTreeSet<String>,
    /// The units that were not running until we started them.
    pub started: BTreeSet<String>,
    /// A change that has begun and not ended.
    pub pending: Option<Pending>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Generation {
    pub number: u64,
    pub time: Timestamp,
    pub boot_id: String,
    pub machine: Machine,
    pub sources: Vec<String>,
    pub files: BTreeMap<String, Owned>,
    /// The paths that it changed.
    pub changed: Vec<String>,
    /// Credentials that it took away, for a rollback to bring back.
    pub set_aside: Entries,
    pub runtime: Runtime,
    pub outcome: Outcome,
    pub reason: Option<String>,
    /// For one made by `rollback`: the generation that it repeats.
    pub restores: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Owned {
    pub entry: Entry,
    pub restarts: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// In place, with nobody having waited for kubelet.
    Written,
    /// Prepared in a warm pool, with kubelet held back.
    Held,
    Good,
    /// Left in place, as there was nothing good to go back to.
    Failed,
    /// It broke the node and was undone; it is not tried again unless forced.
    RolledBack,
    /// Undone, but the node was no better without it.
    Undone,
    /// The operator rolled it back; the unit does not bring it back by itself.
    Withdrawn,
}

/// What tells one machine from its clone. machine-id does not: it is cloned too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Machine {
    pub instance_id: Option<String>,
    pub dmi_uuid: Option<String>,
}

impl Machine {
    /// What the firmware tells. On Nitro its asset tag is the instance ID.
    pub fn without_metadata(root: &Root) -> Self {
        let instance_id = root.value("/sys/class/dmi/id/board_asset_tag").filter(|tag| tag.starts_with("i-"));
        Self { instance_id, dmi_uuid: crate::facts::host::dmi_uuid(root) }
    }

    /// The instance ID decides where both have one, since a stop and start may change the DMI.
    pub fn differs_from(&self, other: &Self) -> bool {
        let ids = self.instance_id.as_ref().zip(other.instance_id.as_ref());
        ids.or(self.dmi_uuid.as_ref().zip(other.dmi_uuid.as_ref())).is_some_and(|(one, other)| one != other)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Pending {
    /// What each path that is about to change holds, be it by us or, for credentials, by kubelet.
    pub before: Entries,
    pub restarts: BTreeSet<String>,
    /// kubelet was held back before the change, and must be again if it is undone.
    #[serde(default)]
    pub held: bool,
}

impl Generation {
    /// The number under which its files were first applied.
    pub fn origin(&self) -> u64 {
        self.restores.unwrap_or(self.number)
    }

    /// Without its files, which hold secrets.
    pub fn summary(&self, is_current: bool) -> serde_json::Value {
        let Self { number, time, boot_id, sources, changed, outcome, reason, restores, .. } = self;
        serde_json::json!({
            "number": number, "current": is_current, "time": time, "boot-id": boot_id, "sources": sources,
            "changed": changed, "verdict": outcome, "reason": reason, "restores": restores,
        })
    }
}

impl State {
    pub fn summary(&self) -> serde_json::Value {
        let all = self.generations.iter().map(|generation| generation.summary(Some(generation.number) == self.current));
        serde_json::json!({"generations": all.collect::<Vec<_>>()})
    }

    pub fn load(root: &Root) -> Result<Self> {
        let damaged = |why: String| Code::StateDamaged.found(format!("{FILE} is damaged: {why}"));
        let Some(bytes) = root.bytes(FILE, &limits::STATE)? else {
            return Ok(Self { format: FORMAT, ..Self::default() });
        };
        #[derive(Deserialize)]
        struct Header {
            format: u64,
        }
        let Header { format } = serde_json::from_slice(&bytes).map_err(|why| damaged(why.to_string()))?;
        if format > FORMAT {
            return Err(Code::StateNewer
                .found(format!("{FILE} has format {format}, which is newer than this nodestrap's {FORMAT}"))
                .into());
        }
        let state: Self = serde_json::from_slice(&bytes).map_err(|why| damaged(why.to_string()))?;
        if state.current.is_some() && state.current().is_none() {
            return Err(damaged("its current generation is missing".into()).into());
        }
        Ok(state)
    }

    pub fn save(&self, root: &Root) -> Result<()> {
        let bytes = serde_json::to_vec(self)?;
        anyhow::ensure!(bytes.len() <= limits::STATE.bytes, "the state would be {}", limits::STATE.message());
        let written = Staged::write(&root.place(FILE), &bytes, 0o600, None).and_then(Staged::commit);
        written.map_err(|error| super::tree::write_failure(FILE, error))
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

    pub fn next_number(&self) -> u64 {
        self.generations.last().map_or(1, |generation| generation.number + 1)
    }

    pub fn last_good(&self, machine: &Machine) -> Option<&Generation> {
        self.generations
            .iter()
            .rfind(|generation| generation.outcome == Outcome::Good && !generation.machine.differs_from(machine))
    }

    /// Adds a generation, and drops the oldest that is neither current nor the last good one.
    pub fn record(&mut self, generation: Generation) {
        let machine = generation.machine.clone();
        self.generations.push(generation);
        let needed = [self.current, self.last_good(&machine).map(|good| good.number)];
        let oldest = self.generations.iter().position(|generation| !needed.contains(&Some(generation.number)));
        if let Some(index) = oldest.filter(|_| self.generations.len() > KEPT_GENERATIONS) {
            self.generations.remove(index);
        }
    }

    /// What the planner should see in place of the files that we wrote.
    pub fn originals(&self) -> Originals {
        let before = self.pending.iter().flat_map(|pending| &pending.before);
        before.chain(&self.originals).map(|(path, entry)| (path.clone(), entry.contents().map(Into::into))).collect()
    }
}

/// Held for as long as it lives.
pub struct Lock {
    _directory: File,
}

impl Lock {
    /// Makes the state's directory if need be, and locks it. `waiting` is called once if someone else has it.
    pub async fn take(root: &Root, limit: Duration, waiting: impl FnOnce()) -> Result<Self> {
        let (deadline, mut waiting) = (tokio::time::Instant::now() + limit, Some(waiting));
        loop {
            let directory =
                open_directory(root).map_err(|error| super::tree::write_failure(paths::STATE_DIR, error))?;
            match directory.try_lock() {
                // `reset` may have removed the directory while we waited for it.
                Ok(()) if std::os::unix::fs::MetadataExt::nlink(&directory.metadata()?) == 0 => continue,
                Ok(()) => return Ok(Self { _directory: directory }),
                Err(fs::TryLockError::Error(error)) => return Err(error).context("cannot lock the state"),
                Err(fs::TryLockError::WouldBlock) if tokio::time::Instant::now() >= deadline => {
                    return Err(Code::LockBusy
                        .found(format!("another nodestrap has held the lock on {} for {limit:?}", paths::STATE_DIR))
                        .into());
                }
                Err(fs::TryLockError::WouldBlock) => waiting.take().into_iter().for_each(|waiting| waiting()),
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

pub fn open_directory(root: &Root) -> std::io::Result<File> {
    let path = root.follow(paths::STATE_DIR);
    if !path.exists() {
        let parent = path.parent().unwrap_or(&path);
        fs::DirBuilder::new().recursive(true).mode(0o755).create(parent)?;
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
        File::open(parent)?.sync_all()?;
    }
    let directory = File::open(path)?;
    if directory.metadata()?.permissions().mode() & 0o077 != 0 {
        directory.set_permissions(fs::Permissions::from_mode(0o700))?;
    }
    Ok(directory)
}

/// Whether a state that cannot be opened still names machines, and this one is none of them.
pub fn is_from_elsewhere(root: &Root, here: &Machine) -> bool {
    let bytes = root.bytes(FILE, &limits::STATE).ok().flatten().unwrap_or_default();
    let machines: Vec<Machine> = String::from_utf8_lossy(&bytes)
        .split("\"machine\":")
        .skip(1)
        .filter_map(|rest| serde_json::Deserializer::from_str(rest).into_iter().next()?.ok())
        .collect();
    !machines.is_empty() && machines.iter().all(|machine| machine.differs_from(here))
}

/// The state for a command that only looks: none if this user may not read it.
pub fn peek(root: &Root) -> Result<Option<State>> {
    match State::load(root) {
        Err(error) if crate::host::files::is_denied(&error) => Ok(None),
        state => state.map(Some),
    }
}
