//! The logs in tests/logs were captured from real kubelets and containerds. Each is named for its cause.

use super::codes;
use nodestrap_core::diagnose::logs::{fatal_in, judge};
use nodestrap_core::model::finding::Code;

const CAPTURED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/logs");

fn captured(name: &str) -> String {
    std::fs::read_to_string(format!("{CAPTURED}/{name}.log")).unwrap()
}

/// systemd's line for the end of kubelet's process.
fn exit_with(status: &str) -> String {
    format!("kubelet.service: Main process exited, code=exited, status={status}\n")
}

#[test]
fn the_cause_comes_first_with_its_line() {
    let mut judged = 0;
    for entry in std::fs::read_dir(CAPTURED).unwrap() {
        let file_name = entry.unwrap().file_name().into_string().unwrap();
        let Some(name) = file_name.strip_suffix(".log") else { continue };
        if name == "healthy" {
            continue;
        }
        let findings = judge(&captured(name));
        let first = findings.first().expect(name);
        assert_eq!(first.code.name(), name.split('.').next().unwrap());
        assert!(!first.evidence.is_empty() && !first.remedy.is_empty(), "{name}");
        judged += 1;
    }
    assert!(judged >= 20, "only {judged} logs were found");
}

#[test]
fn the_errors_of_a_healthy_start_are_no_finding() {
    let log = captured("healthy");
    assert!(log.matches("]: E").count() >= 3);
    assert!(judge(&log).is_empty());
}

#[test]
fn every_format_gives_the_whole_of_a_message_of_several_lines() {
    let summary = |name: &str| judge(&captured(name)).remove(0).summary;
    for name in ["swap-on.short-iso", "swap-on.cat", "swap-on.json"] {
        assert_eq!(summary(name), summary("swap-on"), "{name}");
    }
}

#[test]
fn a_fatal_line_that_is_not_known_is_quoted() {
    assert!(judge(&captured("unit-fatal"))[0].summary.contains("/no/such.crt: no such file or directory"));
}

#[test]
fn a_fault_before_a_healthy_start_is_over() {
    let healthy = captured("healthy");
    for name in ["kubelet-flag", "kernel-flag", "token-rejected"] {
        let faulty = captured(name);
        assert!(judge(&format!("{faulty}{healthy}")).is_empty(), "{name}");
        assert_eq!(judge(&format!("{healthy}{faulty}"))[0].code.name(), name);
    }
}

#[test]
fn of_two_fatal_lines_the_later_counts() {
    let log = [captured("swap-on"), captured("kubelet-label")].concat();
    assert_eq!(codes(&judge(&log)), [Code::KubeletLabel]);
}

#[test]
fn each_program_s_start_ends_only_its_own_failure() {
    let log = "Error: unknown flag: --nope\ncontainerd: failed to load TOML\n";
    assert_eq!(codes(&fatal_in(log)), [Code::ContainerdConfig, Code::KubeletFlag]);
    let containerd_starts = "time=\"now\" level=info msg=\"starting containerd\"";
    assert_eq!(codes(&fatal_in(&format!("{log}{containerd_starts}"))), [Code::KubeletFlag]);
    for kubelet_starts in ["I0102 server.go:1] \"Started kubelet\"", "I0102 server.go:1] Started kubelet"] {
        assert_eq!(codes(&fatal_in(&format!("{log}{kubelet_starts}"))), [Code::ContainerdConfig]);
    }
}

#[test]
fn klog_s_fatal_level_is_known_by_its_header_which_is_not_quoted() {
    assert_eq!(fatal_in("F0102 03:04:05.6 7 a.go:8] boom")[0].summary, "kubelet fails with: boom");
    assert_eq!(fatal_in("Error: [a] boom")[0].summary, "kubelet fails with: Error: [a] boom");
    for harmless in ["E0102 a.go:8] boom", "F010 a.go:8] boom", "F01020 a.go:8] boom", "-- failed to run kubelet --"] {
        assert!(fatal_in(harmless).is_empty(), "{harmless}");
    }
}

#[test]
fn a_failed_exit_is_explained_by_the_program_s_last_line() {
    let output = "first\nlast\nStarted the agent.\nStopping the agent.\nkubelet.service: Consumed 1s.\n";
    let findings = fatal_in(&format!("{output}{}", exit_with("1/FAILURE")));
    assert_eq!(codes(&findings), [Code::UnitFatal]);
    assert_eq!(findings[0].summary, "kubelet exits after: last");
    assert_eq!(findings[0].evidence.len(), 2);

    for status in ["0/SUCCESS", "143/n/a"] {
        assert!(fatal_in(&format!("{output}{}", exit_with(status))).is_empty(), "{status}");
    }
    let after_known_cause = format!("Error: unknown flag: --nope\nUsage\n{}", exit_with("1/FAILURE"));
    assert_eq!(codes(&fatal_in(&after_known_cause)), [Code::KubeletFlag]);
}

#[test]
fn a_failed_request_counts_once_it_is_more_than_a_race() {
    let cases = [
        ("certificate has expired or is not yet valid: current time A is before B", 1, Code::ClockWrong),
        ("certificate has expired or is not yet valid: current time A is after B", 1, Code::ApiCertExpired),
        ("certificate signed by unknown authority", 1, Code::ApiWrongCa),
        ("x509: certificate is valid for a, not b", 1, Code::ApiWrongName),
        ("proxyconnect tcp: dial tcp: connection refused", 2, Code::ApiProxy),
        ("dial tcp: lookup api.example.test: no such host", 2, Code::ApiDns),
        ("dial tcp 192.0.2.1:6443: connection refused", 3, Code::ApiUnreachable),
        ("cannot create certificate signing request: Unauthorized", 1, Code::TokenRejected),
        ("certificatesigningrequests.certificates.k8s.io is forbidden", 1, Code::CsrForbidden),
        ("Unauthorized", 5, Code::ClientCertRejected),
    ];
    for (cause, count, expected) in cases {
        let line = format!("E0102 a.go:8] \"Unable to register node with API server\" err=\"{cause}\"\n");
        assert!(judge(&line.repeat(count - 1)).is_empty(), "{cause}");
        assert_eq!(codes(&judge(&line.repeat(count))), [expected], "{cause}");
        assert!(fatal_in(&line.repeat(count)).is_empty(), "{cause}");
    }
}

#[test]
fn only_requests_needed_for_joining_count_and_only_until_one_succeeds() {
    let failure = |request: &str| format!("E0102 a.go:8] {request}: certificate signed by unknown authority\n");
    assert!(judge(&failure("Failed to pull image")).is_empty());
    let lease = failure("Failed to ensure lease exists");
    for success in ["Successfully registered node\n", "Node was previously registered\n"] {
        assert!(judge(&format!("{success}{lease}{success}")).is_empty(), "{success}");
        assert_eq!(codes(&judge(&format!("{success}{lease}"))), [Code::ApiWrongCa]);
    }
}

#[test]
fn only_the_journal_s_own_prefix_is_taken_off() {
    let is_fatal_after = |prefix: &str| !fatal_in(&format!("{prefix}]: panic: boom")).is_empty();
    assert!(is_fatal_after("Jan 02 03:04:05 n1 kubelet[7"));
    for other in ["items[7", "a items[", "a items[x", "a \"items[7", "a b=items[7", "a items"] {
        assert!(!is_fatal_after(other), "{other}");
    }
    assert!(is_fatal_after(&format!("{} k[7", "a".repeat(395))));
    assert!(!is_fatal_after(&format!("{} k[7", "a".repeat(396))));
}

#[test]
fn lines_are_joined_and_quoted_only_up_to_a_limit() {
    let with_first_line_of = |bytes: usize| fatal_in(&format!("{:x<bytes$}\n\tunknown flag", "panic: ")).remove(0);
    assert_eq!(with_first_line_of(3999).code, Code::KubeletFlag);
    assert_eq!(with_first_line_of(4000).code, Code::UnitFatal);
    assert_eq!(with_first_line_of(4000).summary, format!("kubelet fails with: {:x<700}…", "panic: "));
}
