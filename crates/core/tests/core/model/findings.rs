//! Errors and findings, as they are put into words.

use anyhow::anyhow;
use nodestrap_core::model::error::{bad, describe, describe_masked, is_bad_input, nearest};
use nodestrap_core::model::finding::{Code, Finding, Severity, rank};
use nodestrap_core::model::secret::Secrets;
use nodestrap_core::model::sha256;

fn knowing(value: &str) -> Secrets {
    let mut secrets = Secrets::new();
    secrets.add(value);
    secrets
}

#[test]
fn an_error_is_one_line_without_repeats_or_secrets() {
    let error =
        anyhow!("refused").context("client error (Connect)").context("a.test").context("asking a.test as hunter22");
    assert_eq!(describe(&error), "asking a.test as hunter22: refused");
    assert_eq!(describe_masked(&error, &knowing("hunter22")), "asking a.test as <redacted>: refused");
    assert!(!is_bad_input(&error));
    assert!(is_bad_input(&bad!("wrong").context("a.toml")));
}

#[test]
fn the_nearest_word_may_be_a_longer_one_that_holds_it() {
    assert_eq!(nearest("Node_IP", ["node", "node-ip"]), Some("node-ip"));
    assert_eq!(nearest("token", ["taxes", "bootstrap-token"]), Some("bootstrap-token"));
    assert_eq!(nearest("token", ["bootstrap-token", "taken"]), Some("taken"));
    assert_eq!(nearest("dns", ["abc", "cluster-dns"]), Some("cluster-dns"));
    assert_eq!(nearest("ns", ["cluster-dns", "abc"]), Some("abc"));
}

#[test]
fn an_error_becomes_its_own_finding_or_bad_input_or_the_fallback() {
    let secrets = knowing("hunter22");
    let finding_in = |error: anyhow::Error| Finding::from_error(&error, Code::ApplyFailed, &secrets);
    assert_eq!(finding_in(anyhow!("broken")).code, Code::ApplyFailed);
    assert_eq!(finding_in(bad!("wrong")).code, Code::ConfigInvalid);
    let inner = Code::LockBusy.found("busy").evidence("saw hunter22");
    let finding = finding_in(anyhow::Error::new(inner).context("as hunter22"));
    assert_eq!(finding, Code::LockBusy.found("as <redacted>: busy").evidence("saw <redacted>"));
}

#[test]
fn masking_reaches_every_text_of_a_finding_whatever_building_it_did_to_the_secret() {
    for value in ["hunter22", "two\nlines", "abcdef.0123456789abcdef"] {
        let finding = Code::PlanNote.found(value).evidence(value).remedy(value);
        let expected = Code::PlanNote.found("<redacted>").evidence("<redacted>").remedy("<redacted>");
        assert_eq!(finding.masked(&knowing(value)), expected);
    }
    let padding = "x".repeat(1490);
    let cut_short = Code::PlanNote.found(format!("{padding}correct-horse-battery"));
    assert_eq!(cut_short.masked(&knowing("correct-horse-battery")).summary, format!("{padding}<redacted>…"));
    assert_eq!(Code::LockBusy.found("").masked(&knowing("finish")).remedy, Code::LockBusy.remedy());
}

#[test]
fn a_finding_s_line_holds_cause_remedy_and_code() {
    assert_eq!(Code::PlanNote.found("a\nb.").line(), "a b. [plan-note]");
    assert_eq!(Code::PlanNote.found("token=x").remedy("Do so.").line(), "token=<redacted>. Do so. [plan-note]");
    assert_eq!(Code::PlanNote.message_id(), &sha256(b"nodestrap:plan-note")[..32]);
    assert_eq!([Severity::Error, Severity::Warning, Severity::Info].map(Severity::name), ["error", "warning", "info"]);
    assert!(Code::LockBusy.found("").is_error());
    assert!(!Code::PlanNote.found("").is_error());
}

#[test]
fn ranking_goes_by_severity_then_cause_and_drops_repeats() {
    let lowered = Code::ConfigInvalid.found("b").severity(Severity::Warning);
    let busy = |summary: &str| Code::LockBusy.found(summary);
    let mut findings = vec![lowered.clone(), busy("a"), busy("a"), busy("b"), Code::StateDamaged.found("a")];
    rank(&mut findings);
    assert_eq!(findings, [Code::StateDamaged.found("a"), busy("a"), busy("b"), lowered]);
}

#[test]
fn every_code_is_stored_under_its_name_and_has_a_meaning() {
    for &code in Code::ALL {
        assert_eq!(serde_json::to_value(code).unwrap(), code.name());
        assert!(!code.meaning().is_empty());
    }
}
