//! The hold file, and what is left of it when a change is undone.

use super::{pending, seeded, state_of};
use nodestrap_core::state::hold::{Hold, Holds, after_writing, parse, render};
use nodestrap_core::state::{Entries, Outcome, State};

const REASONS: [Hold; 5] = [Hold::ClonedDisk, Hold::WarmPool, Hold::Storage, Hold::Undoing, Hold::Unexplained];

#[test]
fn the_file_has_one_reason_to_a_line() {
    let text = "cloned-disk\nwarm-pool\nstorage\nundoing\nunexplained\n";
    assert_eq!(render(&Holds::from(REASONS)), text);
    assert_eq!(parse(text), Holds::from(REASONS));
}

#[test]
fn the_first_releases_empty_file_holds_without_a_reason() {
    assert_eq!(parse(""), Holds::from([Hold::Unexplained]));
}

#[test]
fn an_unknown_reason_still_holds_beside_the_known_ones() {
    assert_eq!(parse("storage\nstorage-of-tomorrow"), Holds::from([Hold::Storage, Hold::Unexplained]));
}

proptest::proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_reasons_are_read_as_they_were_written(reasons in proptest::sample::subsequence(REASONS.to_vec(), 1..=5)) {
        let holds: Holds = reasons.into_iter().collect();
        assert_eq!(parse(&render(&holds)), holds);
    }

    #[test]
    fn any_text_holds_kubelet(text in "(storage|undoing|[a-z \r\n-]){0,8}") {
        assert!(!parse(&text).is_empty());
    }
}

/// A state with a pending change, before which kubelet was held or not.
fn changing(outcome: Outcome, was_held: bool) -> State {
    State { pending: pending(Entries::new(), was_held), ..state_of(&[("one", outcome)]) }
}

#[test]
fn undoing_lifts_its_own_hold() {
    for state in [changing(Outcome::Good, false), State::empty()] {
        assert_eq!(state.holds_after_undoing(Holds::from([Hold::Undoing])), Holds::new());
    }
}

#[test]
fn undoing_leaves_the_holds_that_it_does_not_settle() {
    for was_held in [true, false] {
        let state = changing(Outcome::Good, was_held);
        let left = state.holds_after_undoing(Holds::from([Hold::ClonedDisk, Hold::Storage, Hold::Undoing]));
        assert_eq!(left, Holds::from([Hold::ClonedDisk, Hold::Storage]));
    }
}

#[test]
fn the_warm_pools_hold_goes_by_the_generation_that_is_back() {
    let warm_pool = Holds::from([Hold::WarmPool]);
    assert_eq!(changing(Outcome::Held, true).holds_after_undoing(Holds::new()), warm_pool);
    assert_eq!(changing(Outcome::Good, false).holds_after_undoing(warm_pool.clone()), Holds::new());
    assert_eq!(State::empty().holds_after_undoing(warm_pool), Holds::new());
}

#[test]
fn a_kubelet_that_was_held_before_the_change_is_held_again() {
    let left = changing(Outcome::Good, true).holds_after_undoing(Holds::from([Hold::Undoing, Hold::WarmPool]));
    assert_eq!(left, Holds::from([Hold::Unexplained]));
}

#[test]
fn the_hold_for_storage_does_not_stand_in_for_one_that_the_change_lifted() {
    let left = changing(Outcome::Good, true).holds_after_undoing(Holds::from([Hold::Undoing, Hold::Storage]));
    assert_eq!(left, Holds::from([Hold::Storage, Hold::Unexplained]));
}

#[test]
fn the_empty_file_of_an_undo_that_the_first_release_began_goes_with_that_undo() {
    assert_eq!(changing(Outcome::Good, false).holds_after_undoing(parse("")), Holds::new());
    assert_eq!(changing(Outcome::Good, true).holds_after_undoing(parse("")), Holds::from([Hold::Unexplained]));
}

#[test]
fn once_a_plan_is_written_only_a_warm_pool_holds_kubelet() {
    assert_eq!(after_writing(Holds::from(REASONS), false), Holds::new());
    assert_eq!(after_writing(Holds::from(REASONS), true), Holds::from([Hold::WarmPool]));
    assert_eq!(after_writing(Holds::new(), true), Holds::from([Hold::WarmPool]));
}
