use jiff::Timestamp;
use nodestrap_core::agent::diagnosis::Diagnosis;
use nodestrap_core::kube::Node;
use nodestrap_core::model::finding::{Code, Finding};
use serde_json::{Value, json};

fn diagnosis(problem: Option<Finding>) -> Diagnosis {
    Diagnosis { problem, nodestrap_version: "1.2.3".to_owned(), generation: Some(4), config_hash: None, drift: 0 }
}

/// The patch that brings a Node which shows `shown` in line with `next`.
fn patch_from(shown: &Diagnosis, next: &Diagnosis) -> Option<Value> {
    let first_patch = shown.patch(&Node::default(), Timestamp::UNIX_EPOCH).unwrap();
    next.patch(&serde_json::from_value(first_patch).unwrap(), Timestamp::UNIX_EPOCH)
}

#[test]
fn the_same_problem_in_other_figures_or_quotes_is_not_written_again() {
    let full = |words: &str| diagnosis(Some(Code::DiskFull.found(words)));
    assert_eq!(patch_from(&diagnosis(None), &diagnosis(None)), None);
    assert_eq!(patch_from(&full("/a is full: 10 MiB"), &full("/a is full: 9 MiB")), None);
    assert!(patch_from(&full("/a is full: 10 MiB"), &full("/b is full: 10 MiB")).is_some());

    let quoting = |line: &str| diagnosis(Some(Code::CniFailed.found(format!("it fails: {line}")).evidence(line)));
    assert_eq!(patch_from(&quoting("pod a"), &quoting("pod b")), None);
}

#[test]
fn the_time_of_transition_changes_only_with_the_status() {
    let swap = diagnosis(Some(Code::SwapOn.found("swap is on")));
    let condition = |shown, next| patch_from(shown, next).unwrap()["status"]["conditions"][0].clone();
    let healthy = diagnosis(None);
    let raised = condition(&healthy, &swap);
    assert_eq!([&raised["status"], &raised["reason"]], ["True", "swap-on"]);
    assert!(raised["lastTransitionTime"].is_string());
    assert_eq!(condition(&swap, &healthy)["status"], "False");
    let other = diagnosis(Some(Code::DiskFull.found("full")));
    assert!(condition(&swap, &other)["lastTransitionTime"].is_null());
}

#[test]
fn only_the_annotations_that_differ_are_written() {
    let next = Diagnosis { generation: None, drift: 2, ..diagnosis(None) };
    let annotations = json!({"nodestrap/generation": null, "nodestrap/drift": "2"});
    assert_eq!(patch_from(&diagnosis(None), &next), Some(json!({"metadata": {"annotations": annotations}})));
}

#[test]
fn a_new_problem_must_be_found_twice_unless_it_is_the_config_s() {
    let with = |code: Code| diagnosis(Some(code.found("")));
    assert!(with(Code::KubeletStopped).needs_confirming(None));
    assert!(with(Code::KubeletStopped).needs_confirming(Some(&diagnosis(None))));
    assert!(!with(Code::KubeletStopped).needs_confirming(Some(&with(Code::SwapOn))));
    assert!(!with(Code::ConfigInvalid).needs_confirming(None));
    assert!(!diagnosis(None).needs_confirming(None));
}
