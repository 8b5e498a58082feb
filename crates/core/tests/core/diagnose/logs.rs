//! The logs in tests/logs were captured from real kubelets and containerds. Each is named for its cause.

use super::codes;
use jiff::Timestamp;
use nodestrap_core::diagnose::logs::{self, lasting_in};
use nodestrap_core::model::finding::{Code, Finding, Severity};

const CAPTURED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/logs");

const REGISTERED: &str = "\"Successfully registered node\"";
const STARTED: &str = "\"Started kubelet\"";
const NO_CONNECTION: &str = "\"Failed to update lease\" err=\"dial tcp 192.0.2.1:6443: connection refused\"";

fn judge(log: &str) -> Vec<Finding> {
    logs::judge(log.as_bytes()).unwrap()
}

fn fatal_in(log: &str) -> Vec<Finding> {
    logs::fatal_in("kubelet.service", log)
}

fn errors(log: &str) -> Vec<Code> {
    judge(log).iter().filter(|finding| finding.is_error()).map(|finding| finding.code).collect()
}

/// A line of kubelet's, so many seconds after 23:58, so that a log of some minutes passes midnight.
fn kubelet_at(seconds: u32, level: char, message: &str) -> String {
    let time = (23 * 3600 + 58 * 60 + seconds) % 86_400;
    let time = format!("{:02}:{:02}:{:02}", time / 3600, time / 60 % 60, time % 60);
    format!("Jan 02 {time} n1 kubelet[7]: {level}0102 {time}.000000 7 a.go:8] {message}\n")
}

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
        assert!(errors(&format!("I0102 a.go:8] up\n{}", line.repeat(count - 1))).is_empty(), "{cause}");
        assert_eq!(codes(&judge(&line.repeat(count))), [expected], "{cause}");
        assert!(fatal_in(&line.repeat(count)).is_empty(), "{cause}");
    }
}

#[test]
fn only_requests_needed_for_joining_count_and_only_until_one_succeeds() {
    let failure = |request: &str| format!("E0102 a.go:8] {request}: certificate signed by unknown authority\n");
    assert!(errors(&failure("Failed to pull image")).is_empty());
    let lease = failure("Failed to ensure lease exists");
    for success in ["Successfully registered node\n", "Node was previously registered\n"] {
        assert!(judge(&format!("{success}{lease}{success}")).is_empty(), "{success}");
        assert_eq!(codes(&judge(&format!("{success}{lease}"))), [Code::ApiWrongCa]);
    }
}

#[test]
fn only_a_sender_is_taken_off_a_line() {
    let is_fatal_after = |prefix: &str| !fatal_in(&format!("{prefix}: panic: boom")).is_empty();
    for sender in ["Jan 02 03:04:05 n1 kubelet[7]", "Jan  2 03:04:05 n1 kubelet", "kubelet[7]", "n1 k3s[7]"] {
        assert!(is_fatal_after(sender), "{sender}");
    }
    for other in ["a kubelet[]", "a kubelet[x]", "a \"kubelet[7]", "a b=kubelet[7]", "a kubelet"] {
        assert!(!is_fatal_after(other), "{other}");
    }
}

#[test]
fn lines_are_joined_and_quoted_only_up_to_a_limit() {
    let with_first_line_of = |bytes: usize| fatal_in(&format!("{:x<bytes$}\n\tunknown flag", "panic: ")).remove(0);
    assert_eq!(with_first_line_of(7987).code, Code::KubeletFlag);
    assert_eq!(with_first_line_of(7988).code, Code::UnitFatal);
    assert_eq!(with_first_line_of(7988).summary, format!("kubelet fails with: {:x<700}…", "panic: "));
}

#[test]
fn what_is_no_log_of_a_node_is_refused() {
    let texts = [
        "",
        "-- No entries --\n",
        "Hello,\n\nmy node has not worked since 10:15:00 today: can you help?\nError: I do not know which.\n",
        "Jan 02 03:04:05 n1 sshd[7]: error: kex_exchange_identification: Connection closed\n",
    ];
    for text in texts {
        let refusal = logs::judge(text.as_bytes()).expect_err(text);
        assert!(refusal.to_string().contains("no log of kubelet"), "{refusal}");
    }
}

#[test]
fn other_programs_in_a_syslog_are_passed_over() {
    let others = "Jan 02 03:04:05 n1 sshd[7]: error: bind: address already in use\n\
        Jan 02 03:04:05 n1 systemd[1]: cron.service: Main process exited, code=exited, status=203/EXEC\n";
    assert!(judge(&format!("{}{others}", kubelet_at(0, 'I', REGISTERED))).is_empty());
}

#[test]
fn a_log_that_shows_neither_a_fault_nor_health_says_what_it_lacks() {
    let started = kubelet_at(1, 'I', STARTED);
    let registered = kubelet_at(0, 'I', REGISTERED);
    for log in [started.clone(), format!("{registered}{started}"), format!("{registered}-- Boot 1 --\n{started}")] {
        assert_eq!(codes(&judge(&log)), [Code::CheckIncomplete], "{log}");
    }
    assert!(judge(&format!("{started}{registered}")).is_empty());
}

#[test]
fn a_fault_stands_through_a_new_start_until_kubelet_works() {
    let restarted = format!("{}{}", captured("port-taken"), kubelet_at(0, 'I', STARTED));
    assert_eq!(errors(&restarted)[0], Code::PortTaken);
    let next_fault = kubelet_at(1, 'E', NO_CONNECTION).repeat(3);
    assert_eq!(errors(&format!("{restarted}{next_fault}")), [Code::ApiUnreachable]);
}

#[test]
fn what_systemd_said_of_earlier_runs_is_over_once_kubelet_works() {
    let failed = "systemd[1]: kubelet.service: Failed with result 'exit-code'.\n";
    assert_eq!(errors(failed), [Code::UnitCrashLoop]);
    assert!(judge(&format!("{failed}{}", kubelet_at(0, 'I', REGISTERED))).is_empty());
}

#[test]
fn an_outage_is_over_once_the_log_goes_on_without_it() {
    let outage = format!("{}{}", kubelet_at(0, 'I', REGISTERED), kubelet_at(100, 'E', NO_CONNECTION).repeat(3));
    let going_on_until = |seconds: u32| judge(&format!("{outage}{}", kubelet_at(seconds, 'I', "all is quiet")));
    assert_eq!(codes(&going_on_until(190)), [Code::ApiUnreachable]);
    assert!(going_on_until(191).is_empty());
}

#[test]
fn a_cause_that_is_logged_too_seldom_is_only_a_warning() {
    let findings = judge(&format!("{}{}", kubelet_at(0, 'I', REGISTERED), kubelet_at(1, 'E', NO_CONNECTION)));
    assert_eq!(codes(&findings), [Code::ApiUnreachable]);
    assert_eq!(findings[0].severity, Severity::Warning);
}

#[test]
fn a_cause_hides_its_symptom() {
    let expired = kubelet_at(0, 'E', "part of the existing bootstrap client certificate is expired");
    let exit = kubelet_at(0, 'F', "failed to run Kubelet: unable to load bootstrap kubeconfig: no such file");
    assert_eq!(errors(&exit), [Code::CredentialsFile]);
    assert_eq!(errors(&format!("{expired}{exit}")), [Code::ClientCertExpired]);
}

#[test]
fn unknown_errors_are_shown_if_they_repeat_among_any_number_of_others() {
    let mut log = kubelet_at(0, 'I', REGISTERED);
    for number in 0..3000_u32 {
        let letters: String = number.to_string().bytes().map(|digit| char::from(digit - b'0' + b'a')).collect();
        log += &kubelet_at(1, 'E', &format!("once {letters}"));
        if number % 100 == 0 {
            log += &kubelet_at(1, 'E', &format!("the flux is low: {number}"));
        }
    }
    let findings = judge(&log);
    assert_eq!(codes(&findings), [Code::ErrorsRepeat]);
    assert!(findings[0].summary.ends_with("30 times, and it does not clear: the flux is low: 2900"));
}

#[test]
fn a_running_node_s_log_gives_only_what_lasts_and_cannot_be_looked_at() {
    let stuck = kubelet_at(0, 'E', "PLEG is not healthy: pleg was last seen active 4m0s ago").repeat(2);
    let log = format!("{stuck}{}", kubelet_at(0, 'E', NO_CONNECTION).repeat(3));
    let at = |time: &str| codes(&lasting_in(&log, time.parse::<Timestamp>().unwrap()));
    assert_eq!(at("2030-01-02T23:58:30Z"), [Code::RuntimeStuck]);
    assert_eq!(at("2030-01-03T00:03:00Z"), [Code::RuntimeStuck]);
    assert_eq!(at("2030-01-03T00:03:01Z"), []);
}

#[test]
fn a_line_is_whole_wherever_the_reader_s_chunks_end() {
    let fatal = "F0102 a.go:8] é unknown flag: --nope\r\n";
    for filler in 65_536 - fatal.len()..=65_536 {
        let log = format!("{}{fatal}", "\n".repeat(filler));
        assert_eq!(judge(&log)[0].summary, "kubelet fails with: é unknown flag: --nope");
    }
}

/// The findings in the log of a kubelet that has registered, and then logs these lines.
fn after_registering(lines: &str) -> Vec<Finding> {
    judge(&format!("{}{lines}", kubelet_at(0, 'I', REGISTERED)))
}

#[test]
fn one_pod_that_cannot_start_is_no_error_of_the_node() {
    let failure = |pod: &str| kubelet_at(1, 'E', &format!("\"CreatePodSandbox for pod failed\" pod=\"a/{pod}\""));
    assert_eq!(after_registering(&failure("web").repeat(9))[0].severity, Severity::Warning);
    assert!(after_registering(&(failure("web").repeat(2) + &failure("db")))[0].is_error());
}

#[test]
fn a_pod_s_own_words_and_other_programs_failures_are_passed_over() {
    let lines = [
        kubelet_at(1, 'I', "\"Probe failed\" output=\"error while loading shared libraries: too many open files\""),
        kubelet_at(1, 'E', "MountVolume.SetUp failed: /var/lib/kubelet/pods/a: read-only file system"),
        "Jan 02 23:58:01 n1 prometheus-node-exporter[9]: panic: boom\n".to_owned(),
        "Jan 02 23:58:01 n1 podman[9]: Error: no such container\n".to_owned(),
        "Jan 02 23:58:01 n1 systemd[1]: kubelet-kubepods-a.slice: A process has been killed by the OOM killer.\n"
            .to_owned(),
    ];
    for line in lines {
        assert!(after_registering(&line.repeat(5)).is_empty(), "{line}");
    }
}

#[test]
fn a_registration_does_not_vouch_for_what_comes_after_it() {
    let restart = "systemd[1]: Stopped kubelet.service.\nsystemd[1]: Started kubelet.service.\n";
    assert_eq!(codes(&after_registering(restart)), [Code::CheckIncomplete]);
    let starting = kubelet_at(1, 'E', "\"Skipping pod synchronization\" err=\"pleg has yet to be successful\"");
    assert!(after_registering(&starting.repeat(29)).is_empty());
    assert_eq!(codes(&after_registering(&starting.repeat(30))), [Code::RuntimeStuck]);
}

#[test]
fn the_fields_of_kubelet_s_json_count_as_those_of_its_text() {
    let line = r#"{"ts":1.7e12,"msg":"Eviction manager: attempting to reclaim","v":0,"resourceName":"memory"}"#;
    assert_eq!(errors(&format!("{line}\n{line}\n")), [Code::MemoryPressure]);
}

#[test]
fn a_manifest_that_kubelet_quotes_is_not_passed_on() {
    let line = "\"Could not process manifest file\" err=\"no kind in 'value: hunter2'\" path=\"/etc/pods/a.yaml\"";
    let said = serde_json::to_string(&after_registering(&kubelet_at(1, 'E', line).repeat(2))).unwrap();
    assert!(said.contains("/etc/pods/a.yaml") && !said.contains("hunter2"), "{said}");
}

#[test]
fn containerd_s_plain_lines_are_its_own() {
    let log = "an odd reason\ncontainerd.service: Main process exited, code=exited, status=1/FAILURE\n";
    assert_eq!(judge(log)[0].summary, "containerd exits after: an odd reason");
    assert_eq!(logs::fatal_in("containerd.service", "panic: boom")[0].summary, "containerd fails with: panic: boom");
}

#[test]
fn a_long_quiet_is_told_from_a_step_back_by_kubelet_s_date() {
    let outage = format!("E0102 20:00:00.0 7 a.go:8] {NO_CONNECTION}\n").repeat(3);
    assert_eq!(errors(&format!("{outage}I0102 10:00:00.0 7 a.go:8] earlier\n")), [Code::ApiUnreachable]);
    assert_eq!(errors(&format!("{outage}I0103 10:00:00.0 7 a.go:8] later\n")), []);
}

#[test]
fn a_kubelet_by_another_name_is_known_by_its_source_files() {
    let fatal = "n1 agent-1.34[7]: F0102 03:04:05.6 7 run.go:8] unknown flag\n";
    assert!(logs::judge(fatal.as_bytes()).is_err());
    let earlier = "n1 agent-1.34[7]: I0102 03:04:05.6 7 kubelet_node_status.go:8] hello\n";
    assert_eq!(errors(&format!("{earlier}{fatal}")), [Code::KubeletFlag]);
}
