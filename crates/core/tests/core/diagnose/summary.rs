use super::codes;
use nodestrap_core::diagnose::config::{self, PlannedConfig};
use nodestrap_core::diagnose::summary::{conclude, drop_replaced_sandbox, incomplete, is_timeout, timed_out};
use nodestrap_core::model::finding::{Code, Finding, Severity};
use nodestrap_core::state::{Generation, Outcome, State};
use std::time::Duration;

fn findings(codes: &[Code]) -> Vec<Finding> {
    codes.iter().map(|code| code.found(code.name())).collect()
}

fn kubelet_timeout() -> Finding {
    timed_out("kubelet", Duration::from_secs(8))
}

#[test]
fn a_check_that_ran_out_of_time_is_an_error_and_one_that_was_refused_is_not() {
    assert_eq!(kubelet_timeout().summary, "kubelet could not be checked: no answer within 8s");
    assert!(is_timeout(&kubelet_timeout()));
    assert!(!is_timeout(&incomplete("containerd", "permission denied")));
    assert!(!is_timeout(&Code::SwapOn.found("another error")));
}

#[test]
fn a_waiting_node_is_excused_only_what_it_must_lack() {
    let excused = [
        Code::KubeletHeld,
        Code::KubeletStopped,
        Code::KubeletConfigFile,
        Code::CredentialsFile,
        Code::UnitCrashLoop,
        Code::NodeNotRegistered,
        Code::CniMissing,
    ];
    assert_eq!(conclude(findings(&excused), None).len(), excused.len());
    for reason in [Code::AwaitingJoin, Code::WarmPool] {
        let mut all = findings(&excused);
        all.extend(findings(&[reason, Code::SwapOn]));
        assert_eq!(codes(&conclude(all, None)), [Code::SwapOn, reason]);
    }
}

#[test]
fn a_stalled_machine_is_blamed_before_a_service_that_seems_not_to_answer() {
    let timeout = kubelet_timeout();
    let order = |others: &[Code], local_timeout: Option<&Finding>| {
        let mut all = findings(others);
        all.push(kubelet_timeout());
        codes(&conclude(all, local_timeout))
    };
    let remote_codes = [
        Code::MetadataHopLimit,
        Code::MetadataUnreachable,
        Code::ApiDns,
        Code::ApiUnreachable,
        Code::ApiUnwell,
        Code::ExecFailed,
    ];
    for remote in remote_codes {
        let others = [Code::NodeNotReady, remote, Code::ConfigInvalid];
        let expected = [Code::ConfigInvalid, Code::CheckIncomplete, remote, Code::NodeNotReady];
        assert_eq!(order(&others, Some(&timeout)), expected);
        assert_eq!(order(&[remote], None), [remote, Code::CheckIncomplete]);
    }
    assert_eq!(order(&[Code::ApiWrongCa], Some(&timeout)), [Code::ApiWrongCa, Code::CheckIncomplete]);
}

#[test]
fn a_plan_s_errors_are_warnings_below_another_root() {
    let notes = findings(&[Code::ProgramMissing, Code::Applied]);
    let severities = |is_live| -> Vec<Severity> {
        let found = config::judge(PlannedConfig { notes: &notes, is_live, ..PlannedConfig::default() });
        found.iter().map(|finding| finding.severity).collect()
    };
    assert_eq!(severities(true), [Severity::Error, Severity::Info]);
    assert_eq!(severities(false), [Severity::Warning, Severity::Info]);
}

#[test]
fn a_plan_tells_of_a_rollback_and_of_waiting() {
    let quiet = PlannedConfig::default();
    assert!(config::judge(quiet).is_empty());
    let join = Code::AwaitingJoin.found("kubelet waits");
    assert_eq!(codes(&config::judge(PlannedConfig { awaited: Some(&join), ..quiet })), [Code::AwaitingJoin]);
    assert_eq!(codes(&config::judge(PlannedConfig { is_in_warm_pool: true, ..quiet })), [Code::WarmPool]);
    let rejected = config::judge(PlannedConfig { rollback_reason: Some("kubelet exits"), ..quiet });
    assert_eq!(codes(&rejected), [Code::GenerationRejected]);
    assert!(rejected[0].summary.ends_with("rolled back: kubelet exits"));
}

#[test]
fn a_missing_network_is_told_once_and_a_missing_program_before_its_unit() {
    let mut all = findings(&[Code::UnitMissing, Code::CniMissing, Code::ProgramMissing]);
    all.push(Code::CniMissing.found("in other words"));
    assert_eq!(codes(&conclude(all, None)), [Code::ProgramMissing, Code::UnitMissing, Code::CniMissing]);
}

#[test]
fn a_sandbox_image_that_the_config_replaces_is_no_finding() {
    let left_with = |planned: &str| {
        let mut all = vec![Code::SandboxMissing.found("the sandbox image a.test/pause:3.10 is not on this node")];
        drop_replaced_sandbox(&mut all, planned);
        all.len()
    };
    assert_eq!(left_with("a.test/pause:3.10"), 1);
    assert_eq!(left_with("a.test/pause:3.1"), 0);
}

#[test]
fn a_config_is_known_by_its_hash_to_have_been_rolled_back() {
    let applied = |number, hash: &str, outcome| Generation {
        config_hash: Some(hash.to_owned()),
        ..crate::apply::generation(number, hash, outcome)
    };
    let mut state = State::empty();
    state.generations = vec![applied(1, "old", Outcome::Good), applied(2, "new", Outcome::RolledBack)];
    assert_eq!(config::rolled_back(&state, "new").unwrap().code, Code::GenerationRejected);
    assert_eq!(config::rolled_back(&state, "old"), None);
    state.generations.push(applied(3, "new", Outcome::Good));
    assert_eq!(config::rolled_back(&state, "new"), None);
}
