//! What counts as working before a change, and as lost after it.

use jiff::Timestamp;
use nodestrap_core::apply::baseline::{
    Freshness, handlers_at_risk, may_cause_outage, new_fault, other_version_on, standing,
};
use nodestrap_core::apply::verdict::Step;
use nodestrap_core::components::Build;
use nodestrap_core::containerd::{Settings, in_force};
use nodestrap_core::kube::Node;
use nodestrap_core::model::finding::{Code, Severity};
use nodestrap_core::model::{paths, version::Version};
use nodestrap_core::plan::Runtime;
use serde_json::json;
use std::collections::BTreeSet;

fn node(ready: &str, heartbeat: &str) -> Node {
    let condition = json!({"type": "Ready", "status": ready, "lastHeartbeatTime": format!("2030-01-01T{heartbeat}Z")});
    serde_json::from_value(json!({"status": {"conditions": [condition], "nodeInfo": {"bootID": "this"}}})).unwrap()
}

fn restarted_at(time: &str) -> Freshness {
    let time: Timestamp = format!("2030-01-01T{time}Z").parse().unwrap();
    Freshness::since(time)
}

#[test]
fn a_node_counts_only_for_what_a_healthy_kubelet_of_this_boot_reports() {
    let cases = [
        (Some("True"), true, "this", Step::Ready),
        (Some("False"), true, "this", Step::Registered),
        (Some("Unknown"), true, "this", Step::Credentials),
        (Some("True"), false, "this", Step::Credentials),
        (Some("True"), true, "a later one", Step::Credentials),
        (None, true, "this", Step::Credentials),
    ];
    for (ready, is_healthy, boot_id, expected) in cases {
        let node = ready.map(|ready| node(ready, "00:00:00"));
        assert_eq!(standing(node.as_ref(), is_healthy, boot_id), expected, "{ready:?} {is_healthy} {boot_id}");
    }
}

#[test]
fn the_ready_of_the_kubelet_before_a_restart_is_not_taken() {
    let freshness = restarted_at("10:00:05.7");
    assert!(!freshness.is_fresh(&node("True", "10:00:04")));
    assert!(freshness.is_fresh(&node("True", "10:00:05")));
    assert!(!freshness.is_fresh(&Node::default()));
}

#[test]
fn an_old_report_stands_once_the_new_kubelet_has_renewed_its_lease_twice() {
    let mut freshness = restarted_at("10:00:05");
    let unchanged = node("True", "09:58:00");
    for renew_time in ["left by the old kubelet", "first", "first", "first"] {
        freshness.see_lease(renew_time);
        assert!(!freshness.is_fresh(&unchanged));
    }
    freshness.see_lease("second");
    assert!(freshness.is_fresh(&unchanged));
}

/// containerd's settings with this default, and a runtime of runc's type for each name, with that `Root` option.
fn settings(default: &str, runtimes: &[(&str, &str)]) -> Settings {
    let table = r#"plugins."io.containerd.grpc.v1.cri".containerd"#;
    let mut text = format!("version = 2\n[{table}]\ndefault_runtime_name = {default:?}\n");
    for (name, root) in runtimes {
        text +=
            &format!("[{table}.runtimes.{name}]\nruntime_type = 'io.containerd.runc.v2'\noptions.Root = {root:?}\n");
    }
    in_force(&[(paths::CONTAINERD_CONFIG.to_owned(), text)].into(), Some(Version::new(1, 7, 0))).unwrap()
}

#[test]
fn the_default_handler_is_always_at_risk_and_another_only_if_it_changes() {
    let before = settings("runc", &[("runc", "/a"), ("same", "/a"), ("changed", "/a"), ("removed", "/a")]);
    let after = settings("runc", &[("runc", "/b"), ("same", "/a"), ("changed", "/b"), ("added", "/a")]);
    assert_eq!(handlers_at_risk(Some(&before), Some(&after)), ["", "changed"]);
    assert_eq!(handlers_at_risk(None, Some(&after)), [""]);

    let new_default = settings("same", &[("runc", "/b"), ("same", "/a")]);
    assert_eq!(handlers_at_risk(Some(&before), Some(&new_default)), ["", "runc"]);
}

#[test]
fn only_an_error_that_containerd_did_not_have_is_a_loss() {
    let before = [Code::CniMissing.found("in /old"), Code::ProgramMissing.found("kata").severity(Severity::Warning)];
    let harmless =
        [Code::CniMissing.found("in /new"), Code::SandboxUnpinned.found("pause"), Code::SandboxMissing.found("pause")];
    assert_eq!(new_fault(&before, &harmless), None);
    for lost in [Code::ProgramMissing.found("runc"), Code::CgroupDriver.found("they differ")] {
        let after = [harmless[0].clone(), lost.clone()];
        assert_eq!(new_fault(&before, &after), Some(&lost));
    }
}

#[test]
fn an_outage_is_no_excuse_if_the_change_may_have_caused_it() {
    let own_address = "192.0.2.7".parse().ok();
    let cases = [
        (paths::KUBELET, "https://api.example.test", false),
        (paths::KUBELET, "https://192.0.2.8:6443", false),
        (paths::RESOLVED, "https://api.example.test", true),
        (paths::SYSCTL, "https://192.0.2.8:6443", true),
        (paths::KUBELET, "https://192.0.2.7:6443", true),
        (paths::CONTAINERD, "https://[::1]:6443", true),
        (paths::KUBELET, "https://localhost:6443", true),
    ];
    for (unit, server, expected) in cases {
        let restarts = BTreeSet::from([unit.to_owned()]);
        assert_eq!(may_cause_outage(&restarts, server, own_address), expected, "{unit} {server}");
    }
}

#[test]
fn the_node_must_show_the_version_of_each_component() {
    let builds =
        ["kubelet-1.34.3", "containerd-2.1.9"].map(|name| Build::parse(&format!("{name}-{}", "a".repeat(64))).unwrap());
    let runtime = Runtime { components: builds.into(), ..Runtime::default() };
    let complaint = |kubelet: &str, containerd: &str| {
        let info = json!({"kubeletVersion": kubelet, "containerRuntimeVersion": containerd});
        other_version_on(&serde_json::from_value(json!({"status": {"nodeInfo": info}})).unwrap(), &runtime)
    };
    assert_eq!(complaint("v1.34.3", "containerd://2.1.9+ds1"), None);
    assert_eq!(complaint("v1.34.3", "cri-o://1.34.0"), None);
    assert_eq!(complaint("v1.34.0", "containerd://2.1.9").unwrap(), "the Node shows kubelet 1.34.0, not 1.34.3");
    assert!(complaint("v1.34.3", "containerd://Unknown").is_some());
}
