//! What is decided from the state alone.

use super::{OUTCOMES, elsewhere, here, machine, state_of};
use nodestrap_core::apply::boot::{Disks, Fallback, is_worth_retrying, on_boot, settled_holds, without_config};
use nodestrap_core::config::Storage;
use nodestrap_core::model::finding::Code;
use nodestrap_core::state::hold::{Hold, Holds};
use nodestrap_core::state::{Outcome, State};

const MOUNT_PATH: &str = "/mnt/scratch";

fn with_disks(outcome: Outcome) -> State {
    let mut state = state_of(&[("one", outcome)]);
    state.generations[0].runtime.storage = Some(Storage { mount_path: MOUNT_PATH.into(), ..Storage::default() });
    state
}

fn all_but_undoing() -> Holds {
    Holds::from([Hold::ClonedDisk, Hold::WarmPool, Hold::Storage, Hold::Unexplained])
}

#[test]
fn a_machine_that_was_never_applied_boots_without_holds_or_mounts() {
    let boot = on_boot(&State::empty(), &here(), true);
    assert_eq!(boot.holds, Holds::new());
    assert!(boot.storage.is_none());
}

#[test]
fn of_the_outcomes_only_a_warm_pool_holds_kubelet_at_boot() {
    for outcome in OUTCOMES {
        let state = state_of(&[("one", Outcome::Held), ("two", outcome)]);
        let boot = on_boot(&state, &here(), true);
        let expected = if outcome == Outcome::Held { Holds::from([Hold::WarmPool]) } else { Holds::new() };
        assert_eq!(boot.holds, expected, "{outcome:?}");
        assert!(boot.storage.is_none());
    }
}

#[test]
fn a_cloned_disk_is_held_at_boot_even_below_a_root() {
    let state = state_of(&[("one", Outcome::Good)]);
    for is_live in [true, false] {
        assert_eq!(on_boot(&state, &elsewhere(), is_live).holds, Holds::from([Hold::ClonedDisk]));
    }
}

#[test]
fn instance_store_disks_are_mounted_at_boot_while_kubelet_is_held() {
    let boot = on_boot(&with_disks(Outcome::Good), &here(), true);
    assert_eq!(boot.holds, Holds::from([Hold::Storage]));
    assert_eq!(boot.storage.unwrap().mount_path, MOUNT_PATH);
}

#[test]
fn nothing_is_mounted_or_waited_for_below_a_root() {
    let boot = on_boot(&with_disks(Outcome::Good), &here(), false);
    assert_eq!(boot.holds, Holds::new());
    assert!(boot.storage.is_none());
}

#[test]
fn the_reasons_to_hold_add_up() {
    let boot = on_boot(&with_disks(Outcome::Held), &elsewhere(), true);
    assert_eq!(boot.holds, Holds::from([Hold::ClonedDisk, Hold::WarmPool, Hold::Storage]));
}

#[test]
fn the_same_instance_id_settles_the_holds_unless_the_instance_is_in_a_warm_pool() {
    let restarted = machine(Some("i-here"), Some("new-uuid"));
    for outcome in OUTCOMES {
        let state = state_of(&[("one", outcome)]);
        let expected = if outcome == Outcome::Held { Holds::new() } else { all_but_undoing() };
        for disks in [Disks::Unmounted, Disks::Mounted] {
            assert_eq!(settled_holds(&state, &restarted, disks), expected, "{outcome:?} {disks:?}");
        }
    }
}

#[test]
fn no_hold_is_settled_on_a_clone_or_without_a_generation() {
    let state = state_of(&[("one", Outcome::Good)]);
    assert_eq!(settled_holds(&state, &elsewhere(), Disks::Mounted), Holds::new());
    assert_eq!(settled_holds(&State::empty(), &here(), Disks::Mounted), Holds::new());
}

#[test]
fn no_hold_is_settled_for_a_generation_that_names_no_instance() {
    let mut state = state_of(&[("one", Outcome::Good)]);
    state.generations[0].machine.instance_id = None;
    assert_eq!(settled_holds(&state, &here(), Disks::Mounted), Holds::new());
}

#[test]
fn no_hold_is_settled_until_the_disks_are_mounted() {
    let state = with_disks(Outcome::Good);
    assert_eq!(settled_holds(&state, &here(), Disks::Unmounted), Holds::new());
    assert_eq!(settled_holds(&state, &here(), Disks::Mounted), all_but_undoing());
}

#[test]
fn without_a_config_kubelet_stays_stopped_on_a_new_machine_and_in_a_warm_pool() {
    for state in [State::empty(), state_of(&[("one", Outcome::Held)]), with_disks(Outcome::Held)] {
        for may_get_config in [true, false] {
            let fallback = without_config(&state, &here(), may_get_config);
            assert!(matches!(fallback, Fallback::LeaveStopped), "{fallback:?}");
        }
    }
}

#[test]
fn without_a_config_a_former_node_starts_from_the_files_in_place() {
    for outcome in OUTCOMES.into_iter().filter(|outcome| *outcome != Outcome::Held) {
        for may_get_config in [true, false] {
            let fallback = without_config(&state_of(&[("one", outcome)]), &here(), may_get_config);
            assert!(matches!(fallback, Fallback::StartKubelet), "{outcome:?}: {fallback:?}");
        }
    }
}

#[test]
fn the_last_disk_layout_counts_if_no_config_is_coming() {
    let fallback = without_config(&with_disks(Outcome::Good), &here(), false);
    let Fallback::MountAndStartKubelet(storage) = fallback else { panic!("{fallback:?}") };
    assert_eq!(storage.mount_path, MOUNT_PATH);
}

#[test]
fn disks_are_left_alone_while_a_config_may_come_and_on_a_clone() {
    let state = with_disks(Outcome::Good);
    assert!(matches!(without_config(&state, &here(), true), Fallback::StartKubelet));
    assert!(matches!(without_config(&state, &elsewhere(), false), Fallback::StartKubelet));
}

#[test]
fn every_failure_is_retried_but_those_that_need_a_person() {
    let needs_a_person = [
        Code::ConfigInvalid,
        Code::RolledBack,
        Code::GenerationRejected,
        Code::StateDamaged,
        Code::StateNewer,
        Code::NodeadmEnabled,
        Code::DrainFailed,
        Code::HashMismatch,
        Code::ComponentUnusable,
    ];
    for &code in Code::ALL {
        assert_eq!(is_worth_retrying(code), !needs_a_person.contains(&code), "{code:?}");
    }
}
