use nodestrap_core::diagnose::logind::{configured_delay_too_short, running_delay_too_short, wanted_delay};
use nodestrap_core::model::{duration::Span, finding::Code};
use nodestrap_core::unit::service::Files;
use serde_json::json;

const WANTED: Span = Span::secs(45);
const EARLY: &str = "/etc/systemd/logind.conf.d/10.conf";
const LATE: &str = "/usr/lib/systemd/logind.conf.d/90.conf";

/// The summary for drop-ins given as their paths and their lines in `[Login]`.
fn judge(drop_ins: &[(&str, &str)]) -> Option<String> {
    let files: Files = drop_ins.iter().map(|(path, lines)| (path.to_string(), format!("[Login]\n{lines}\n"))).collect();
    configured_delay_too_short(WANTED, &files).map(|finding| finding.summary)
}

#[test]
fn the_wanted_delay_is_kubelet_s_grace_period() {
    assert_eq!(wanted_delay(&json!({"shutdownGracePeriod": "45s"})), Some(WANTED));
    assert_eq!(wanted_delay(&json!({})), None);
}

#[test]
fn a_drop_in_must_allow_the_whole_delay() {
    let expected = format!("kubelet wants 45s to shut down, but logind allows 44s, as set by {EARLY}");
    assert_eq!(judge(&[(EARLY, "InhibitDelayMaxSec=44")]), Some(expected));
    assert_eq!(judge(&[(EARLY, "InhibitDelayMaxSec=45")]), None);
    assert_eq!(judge(&[(EARLY, "InhibitDelayMaxSec=1min")]), None);
    assert_eq!(judge(&[]), None);
}

#[test]
fn the_last_setting_of_the_last_drop_in_wins() {
    let short = "InhibitDelayMaxSec=5";
    assert_eq!(judge(&[(EARLY, short), (LATE, "InhibitDelayMaxSec=60")]), None);
    assert_eq!(judge(&[(EARLY, short), (LATE, "InhibitDelayMaxSec=infinity")]), None);
    assert_eq!(judge(&[(EARLY, "InhibitDelayMaxSec=5\nInhibitDelayMaxSec=60")]), None);
    assert!(judge(&[(EARLY, short), (LATE, "KillUserProcesses=no")]).unwrap().ends_with(EARLY));
    assert_eq!(judge(&[(LATE, short), ("/etc/systemd/logind.conf.d/90.conf", "")]), None);
}

#[test]
fn the_running_logind_must_allow_it_too() {
    assert_eq!(running_delay_too_short(WANTED, WANTED), None);
    let finding = running_delay_too_short(WANTED, Span::secs(44)).unwrap();
    assert_eq!(finding.code, Code::ShutdownDelay);
    assert!(finding.remedy.contains("restart systemd-logind"));
}
