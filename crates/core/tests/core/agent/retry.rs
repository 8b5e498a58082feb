//! The pause after a refusal.

use super::at;
use nodestrap_core::agent::policy::Deadline;
use nodestrap_core::agent::retry::{is_eviction_forbidden, pause};
use std::time::Duration;

/// In seconds, at second 0, where the usual pause is 2 s.
fn seconds(asked: Option<u64>, deadline: Option<(i64, bool)>) -> u64 {
    let deadline = deadline.map(|(second, is_hard)| Deadline { at: at(second), is_hard });
    pause(Duration::from_secs(2), asked.map(Duration::from_secs), deadline, at(0)).as_secs()
}

#[test]
fn retry_after_lengthens_the_usual_pause_up_to_five_minutes() {
    assert_eq!([None, Some(0), Some(5), Some(u64::MAX)].map(|asked| seconds(asked, None)), [2, 2, 5, 300]);
}

#[test]
fn retry_after_gets_half_of_the_time_to_a_hard_deadline() {
    assert_eq!([120, 20, 3, 0, -59].map(|left| seconds(Some(30), Some((left, true)))), [30, 10, 2, 2, 2]);
}

#[test]
fn a_soft_or_long_past_deadline_is_no_reason_to_hurry() {
    assert_eq!(seconds(Some(30), Some((4, false))), 30);
    assert_eq!(seconds(Some(30), Some((-60, true))), 30);
}

#[test]
fn a_pod_that_is_gone_or_replaced_or_a_bad_login_is_no_reason_to_delete() {
    assert!([403, 429, 500].into_iter().all(is_eviction_forbidden));
    assert!(![401, 404, 409].into_iter().any(is_eviction_forbidden));
}
