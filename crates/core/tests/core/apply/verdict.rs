//! How the result of a run is told.

use jiff::Timestamp;
use nodestrap_core::apply::Wait;
use nodestrap_core::apply::verdict::{Step, TimedStep, Verdict};
use nodestrap_core::model::finding::Code;
use serde_json::json;

fn reached(step: Option<Step>) -> Verdict {
    Verdict {
        ok: true,
        time: Timestamp::UNIX_EPOCH,
        boot_id: "this-boot".into(),
        generation: Some(1),
        reached: step,
        steps: Vec::new(),
        changed: Vec::new(),
        finding: None,
        restarted: Vec::new(),
        drained: false,
        taken_back: false,
    }
}

fn with_finding(ok: bool) -> Verdict {
    let finding = Code::UnitMissing.found("no unit").remedy("Install it.");
    Verdict { ok, finding: Some(finding), ..reached(Some(Step::Files)) }
}

#[test]
fn the_line_names_the_furthest_step() {
    let cases = [
        (None, "Nothing was changed."),
        (Some(Step::Files), "The files are in place."),
        (Some(Step::Containerd), "containerd is up."),
        (Some(Step::Kubelet), "kubelet is healthy."),
        (Some(Step::Credentials), "kubelet has its credentials."),
        (Some(Step::Registered), "The node is registered."),
        (Some(Step::Ready), "The node is Ready."),
    ];
    for (step, line) in cases {
        assert_eq!(reached(step).line(), line);
    }
}

#[test]
fn the_line_times_each_step_to_a_tenth_of_a_second() {
    let steps = vec![TimedStep { step: Step::Files, seconds: 0.06 }, TimedStep { step: Step::Kubelet, seconds: 5.0 }];
    let verdict = Verdict { steps, ..reached(Some(Step::Kubelet)) };
    assert_eq!(verdict.line(), "kubelet is healthy (files 0.1s, kubelet 5.0s).");
}

#[test]
fn a_failures_cause_comes_first_and_what_a_success_waits_for_comes_last() {
    assert_eq!(with_finding(false).line(), "no unit. Install it. [unit-missing] The files are in place.");
    assert_eq!(with_finding(true).line(), "The files are in place. Next: no unit. Install it. [unit-missing]");
}

#[test]
fn only_a_failed_run_has_a_failure_code() {
    assert_eq!(with_finding(false).failure_code(), Some(Code::UnitMissing));
    assert_eq!(with_finding(true).failure_code(), None);
    assert_eq!(reached(None).failure_code(), None);
}

#[test]
fn the_status_file_keeps_the_first_releases_names() {
    let status = json!({
        "ok": true,
        "time": "1970-01-01T00:00:00Z",
        "boot-id": "this-boot",
        "generation": 1,
        "reached": "files",
        "steps": [{"step": "files", "seconds": 0.5}],
        "changed": [],
        "finding": null,
    });
    let steps = vec![TimedStep { step: Step::Files, seconds: 0.5 }];
    let verdict = Verdict { steps, ..reached(Some(Step::Files)) };
    assert_eq!(json!(verdict), status);
}

#[test]
fn steps_and_goals_compare_in_the_order_in_which_a_node_reaches_them() {
    let steps = [Step::Files, Step::Containerd, Step::Kubelet, Step::Credentials, Step::Registered, Step::Ready];
    assert!(steps.is_sorted());
    assert!([Wait::None, Wait::Healthy, Wait::Registered, Wait::Ready].is_sorted());
}

#[test]
fn a_change_that_was_taken_back_tells_its_restarts_and_that_the_config_still_holds_it() {
    let restarted = vec!["containerd.service".to_owned(), "kubelet.service".to_owned()];
    let by_itself = Verdict { restarted, taken_back: true, ..with_finding(false) };
    let ending = "; the config on disk is not edited, and still holds the change.";
    let expected =
        "no unit. Install it. [unit-missing] The change was taken back after restarting containerd and kubelet";
    assert_eq!(by_itself.line(), format!("{expected}{ending}"));

    let by_hand = Verdict { taken_back: true, ..reached(None) };
    let reminder = "Take the change out of the config too, if you have not yet.";
    assert_eq!(by_hand.line(), format!("`nodestrap rollback` has put generation 1 in place. {reminder}"));
}
