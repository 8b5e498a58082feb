//! Restarts for replaced programs, and changes that do without one.

use super::{generation, state_of};
use nodestrap_core::apply::restarts::{ReplacedProgram, is_news_to_agent, label_patch};
use nodestrap_core::facts::Facts;
use nodestrap_core::model::{finding::Code, paths, version::Version};
use nodestrap_core::plan::Runtime;
use nodestrap_core::state::{Outcome, State};
use serde_json::json;

fn labelled(labels: &[(&str, &str)]) -> Runtime {
    let labels = labels.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
    Runtime { labels, ..Runtime::default() }
}

#[test]
fn a_replaced_program_is_told_with_both_versions_if_they_differ() {
    let summary = |running: Option<u32>, on_disk: Option<u32>| {
        let version = |minor| Version::new(1, minor, 2);
        let path = "/usr/bin/kubelet".to_owned();
        let replaced = ReplacedProgram {
            unit: paths::KUBELET,
            path,
            running: running.map(version),
            on_disk: on_disk.map(version),
        };
        replaced.finding().summary
    };
    assert_eq!(summary(Some(31), Some(34)), "kubelet 1.31.2 is running, but /usr/bin/kubelet is 1.34.2");
    assert_eq!(summary(Some(34), Some(34)), "/usr/bin/kubelet has been replaced since kubelet started");
    assert_eq!(summary(Some(34), None), "/usr/bin/kubelet has been replaced since kubelet started");
}

#[test]
fn the_node_is_patched_with_only_those_changed_labels_that_a_node_may_set() {
    let old = labelled(&[("same", "1"), ("changed", "1"), ("removed", "1")]);
    let new = labelled(&[("same", "1"), ("changed", "2"), ("added", ""), ("node-role.kubernetes.io/web", "true")]);
    let expected = json!({"metadata": {"labels": {"changed": "2", "added": "", "removed": null}}});
    assert_eq!(label_patch(&old, &new), Some(expected));
    assert_eq!(label_patch(&old, &old), None);
}

#[test]
fn the_agent_restarts_only_for_what_it_reads() {
    let state = state_of(&[("one", Outcome::Good)]);
    let mut next = generation(2, "another drop-in", Outcome::Good);
    assert!(!is_news_to_agent(&state, &next));
    assert!(is_news_to_agent(&State::empty(), &next));
    next.runtime = labelled(&[("team", "web")]);
    assert!(is_news_to_agent(&state, &next));
}

#[test]
fn a_replaced_program_that_tells_no_version_stops_the_change() {
    let replaced =
        ReplacedProgram { unit: paths::KUBELET, path: "/usr/bin/kubelet".into(), running: None, on_disk: None };
    let note_after_failure_of = |name: &str| {
        let version_failures = [(name.to_owned(), "no answer within 30s".to_owned())].into();
        let note = replaced.note_for_apply(&Facts { version_failures, ..Facts::default() });
        (note.code, note.is_error())
    };
    assert_eq!(note_after_failure_of("kubelet"), (Code::VersionUnknown, true));
    assert_eq!(note_after_failure_of("containerd"), (Code::ProgramReplaced, false));
}
