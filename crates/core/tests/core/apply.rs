//! Boot, admission, failure and rollback, decided on made-up histories. This file holds what the tests share.

mod admission;
mod baseline;
mod boot;
mod changes;
mod credentials;
mod failure;
mod handover;
mod history;
mod hold;
mod proposal;
mod reload;
mod reset;
mod restarts;
mod rollback;
mod skew;
mod stored;
mod units;
mod upgrade;
mod verdict;
mod wanted;

use jiff::Timestamp;
use nodestrap_core::apply::changes::Changes;
use nodestrap_core::apply::proposal::Moment;
use nodestrap_core::model::finding::Finding;
use nodestrap_core::model::paths;
use nodestrap_core::plan::Runtime;
use nodestrap_core::state::{Contents, Entries, Entry, Generation, Machine, ManagedFile, Outcome, Pending, State};
use std::collections::{BTreeMap, BTreeSet};

const DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/20-nodestrap.conf";
const CLIENT_CERT: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";

const OUTCOMES: [Outcome; 7] = [
    Outcome::Written,
    Outcome::Held,
    Outcome::Good,
    Outcome::Failed,
    Outcome::RolledBack,
    Outcome::Undone,
    Outcome::Withdrawn,
];

type Files = BTreeMap<String, ManagedFile>;

fn machine(instance_id: Option<&str>, dmi_uuid: Option<&str>) -> Machine {
    Machine { instance_id: instance_id.map(String::from), dmi_uuid: dmi_uuid.map(String::from) }
}

/// The machine on which a test's generations are made, unless it says otherwise.
fn here() -> Machine {
    machine(Some("i-here"), Some("uuid-here"))
}

fn elsewhere() -> Machine {
    machine(Some("i-elsewhere"), Some("uuid-elsewhere"))
}

/// A moment after every made-up generation.
fn now() -> Moment {
    Moment { time: Timestamp::from_second(1000).unwrap(), boot_id: "this-boot".into() }
}

fn file_with(text: &str, mode: u32, owner: Option<(u32, u32)>) -> Entry {
    Entry::File { contents: Contents::new(text), mode, owner }
}

fn file(text: &str) -> Entry {
    file_with(text, 0o644, None)
}

fn link(target: &str) -> Entry {
    Entry::Link { target: target.into() }
}

fn entries<const N: usize>(pairs: [(&str, Entry); N]) -> Entries {
    pairs.into_iter().map(|(path, entry)| (path.to_owned(), entry)).collect()
}

fn managed(text: &str, unit: &str) -> ManagedFile {
    ManagedFile { entry: file(text), restarts: vec![unit.to_owned()] }
}

/// The files of a generation that writes only kubelet's drop-in.
fn drop_in(text: &str) -> Files {
    Files::from([(DROP_IN.to_owned(), managed(text, paths::KUBELET))])
}

/// A generation whose drop-in holds `text`. Two with the same text have the same files.
pub fn generation(number: u64, text: &str, outcome: Outcome) -> Generation {
    Generation {
        number,
        time: Timestamp::UNIX_EPOCH,
        boot_id: "earlier-boot".into(),
        machine: here(),
        sources: vec![format!("{text}.toml")],
        files: drop_in(text),
        changed: Vec::new(),
        set_aside: Entries::new(),
        checkpoints: Entries::new(),
        runtime: Runtime::default(),
        outcome,
        reason: None,
        restores: None,
        nodestrap_version: None,
        config_hash: None,
    }
}

/// A state with these generations, numbered from 1. The last is current.
pub fn state_of(history: &[(&str, Outcome)]) -> State {
    let mut state = State::empty();
    for (number, &(text, outcome)) in (1..).zip(history) {
        state.generations.push(generation(number, text, outcome));
        state.current = Some(number);
    }
    state
}

fn pending(before: Entries, held: bool) -> Option<Pending> {
    Some(Pending { before, written: None, restarts: BTreeSet::new(), held, running_before: None })
}

/// What a path holds on a made-up disk.
fn entry_on(disk: &Entries, path: &str) -> Entry {
    disk.get(path).cloned().unwrap_or(Entry::Absent)
}

#[track_caller]
fn changes_on(disk: &Entries, state: &State, wanted: &Files, credentials: &Entries) -> Changes {
    Changes::between(state, wanted, credentials, &|path| Ok(Some(entry_on(disk, path)))).unwrap()
}

#[track_caller]
fn finding_in(error: anyhow::Error) -> Finding {
    error.downcast().unwrap()
}

/// The settings of a property test: the same cases on every run.
pub fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases: 512, rng_seed, failure_persistence: None, ..Default::default() }
}
