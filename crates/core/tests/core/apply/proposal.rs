//! The generation and the changes that a plan leads to.

use super::{CLIENT_CERT, DROP_IN, elsewhere, entries, entry_on, file, file_with, here, managed, now, state_of};
use nodestrap_core::apply::proposal::Proposal;
use nodestrap_core::config::Config;
use nodestrap_core::facts::Facts;
use nodestrap_core::model::finding::Code;
use nodestrap_core::model::paths::{BOOTSTRAP_KUBECONFIG, KUBECONFIG, KUBELET};
use nodestrap_core::plan::{Plan, PlannedFile, Runtime};
use nodestrap_core::state::{Entries, Entry, Outcome, State};
use serde_json::json;

fn planned(text: &str, mode: u32) -> PlannedFile {
    PlannedFile { contents: text.into(), mode, restarts: vec![KUBELET.into()] }
}

/// A plan that writes only the drop-in, for a kubelet that makes its own kubeconfig.
fn plan_of(text: &str) -> Plan {
    let runtime = Runtime {
        name: "worker".into(),
        kubeconfig: Some(KUBECONFIG.into()),
        bootstrap_kubeconfig: Some(BOOTSTRAP_KUBECONFIG.into()),
        ..Runtime::default()
    };
    Plan { files: [(DROP_IN.to_owned(), planned(text, 0o644))].into(), runtime, ..Plan::default() }
}

fn token_plan() -> Plan {
    let mut plan = plan_of("one");
    plan.files.insert(BOOTSTRAP_KUBECONFIG.into(), planned("bootstrap", 0o600));
    plan
}

fn foreign_plan() -> Plan {
    Plan { foreign_credentials: Some("they are another cluster's".into()), ..plan_of("one") }
}

fn credentials() -> Entries {
    entries([(CLIENT_CERT, file("certificate")), (KUBECONFIG, file("kubeconfig"))])
}

/// Proposes a plan on the machine `here()`.
fn propose(state: &State, plan: &Plan, disk: &Entries) -> Proposal {
    let mut config = Config::default();
    config.origins.sources.push("new.toml".into());
    let facts = json!({
        "host": {"dmi-uuid": "uuid-here"},
        "aws": {
            "instance-id": "i-here",
            "instance-type": "m5.large",
            "lifecycle": "spot",
            "region": "us-east-1",
            "zone": "us-east-1a",
            "local-ipv4": "10.0.2.15",
            "ipv6": "2001:db8::15",
            "private-dns-name": "ip-10-0-2-15.ec2.internal",
            "eni-limits": {"interfaces": 3, "addresses-per-interface": 10},
        },
    });
    let facts: Facts = serde_json::from_value(facts).unwrap();
    Proposal::new(state, &config, &facts, plan, now(), &|path| Ok(Some(entry_on(disk, path))), &|path| path.into())
        .unwrap()
}

#[test]
fn a_proposal_is_the_next_generation_and_tells_when_where_whence_and_what() {
    let state = state_of(&[("zero", Outcome::Good), ("one", Outcome::Good)]);
    let generation = propose(&state, &token_plan(), &entries([(DROP_IN, file("one"))])).generation;

    assert_eq!(generation.number, 3);
    assert_eq!(generation.time, now().time);
    assert_eq!(generation.boot_id, now().boot_id);
    assert_eq!(generation.machine, here());
    assert_eq!(generation.sources, ["new.toml"]);
    assert_eq!(generation.files[DROP_IN], managed("one", KUBELET));
    assert_eq!(generation.files[BOOTSTRAP_KUBECONFIG].entry, file_with("bootstrap", 0o600, None));
    assert_eq!(generation.changed, [BOOTSTRAP_KUBECONFIG]);
    assert_eq!(generation.runtime.name, "worker");
    assert_eq!(generation.outcome, Outcome::Written);
    assert_eq!(generation.reason, None);
    assert_eq!(generation.restores, None);
}

#[test]
fn the_nodes_own_credentials_are_left_alone() {
    let proposal = propose(&state_of(&[("one", Outcome::Good)]), &token_plan(), &credentials());
    assert_eq!(proposal.changes.credentials, Entries::new());
    assert!(proposal.notes.is_empty());
}

#[test]
fn foreign_credentials_are_set_aside_with_a_note_after_the_plans_own() {
    let note = Code::PlanNote.found("a warning");
    let plan = Plan { notes: vec![note.clone()], ..foreign_plan() };
    let proposal = propose(&State::empty(), &plan, &credentials());
    assert_eq!(proposal.generation.set_aside, credentials());
    assert_eq!(proposal.changes.writes()[CLIENT_CERT], Entry::Absent);
    assert_eq!(proposal.notes, [note, Code::CredentialsSetAside.found("they are another cluster's")]);
}

#[test]
fn there_is_no_note_if_there_is_nothing_to_set_aside() {
    let proposal = propose(&State::empty(), &foreign_plan(), &Entries::new());
    assert!(proposal.notes.is_empty());
}

#[test]
fn a_clone_removes_the_other_machines_credentials_and_keeps_no_copy() {
    let mut state = state_of(&[("one", Outcome::Good)]);
    state.generations[0].machine = elsewhere();
    for plan in [plan_of("one"), foreign_plan()] {
        let proposal = propose(&state, &plan, &credentials());
        assert_eq!(proposal.changes.writes()[CLIENT_CERT], Entry::Absent);
        assert_eq!(proposal.changes.writes()[KUBECONFIG], Entry::Absent);
        assert_eq!(proposal.generation.set_aside, Entries::new());
        assert!(proposal.notes[0].summary.starts_with("this disk comes from another machine"));
    }
}

#[test]
fn a_managed_kubeconfig_gives_way_to_its_original_unless_kubelet_is_to_join_by_token() {
    let mut state = state_of(&[("one", Outcome::Good)]);
    state.generations[0].files.insert(KUBECONFIG.into(), managed("kubeconfig", KUBELET));
    state.originals = entries([(KUBECONFIG, file("another cluster's"))]);

    let without_token = propose(&state, &plan_of("one"), &credentials());
    assert_eq!(without_token.changes.writes()[KUBECONFIG], file("another cluster's"));

    let by_token = propose(&state, &token_plan(), &credentials());
    assert_eq!(by_token.changes.writes()[KUBECONFIG], Entry::Absent);
    assert_eq!(by_token.generation.set_aside, entries([(KUBECONFIG, file("kubeconfig"))]));
    assert!(by_token.notes.is_empty());
}

#[test]
fn a_proposal_is_new_unless_this_machine_has_its_files_both_on_record_and_on_disk() {
    let is_new = |state: &State, on_disk: &str| {
        let disk = entries([(DROP_IN, file(on_disk))]);
        propose(state, &plan_of("one"), &disk).is_new(state)
    };
    let mut state = state_of(&[("one", Outcome::Good)]);
    assert!(!is_new(&state, "one"));
    assert!(is_new(&state, "edited"));
    assert!(is_new(&State::empty(), "one"));
    assert!(is_new(&state_of(&[("zero", Outcome::Good)]), "one"));

    state.generations[0].machine = elsewhere();
    assert!(is_new(&state, "one"));
}
