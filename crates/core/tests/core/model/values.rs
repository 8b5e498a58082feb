//! Text, data, flags, labels and the other small values.

use nodestrap_core::model::args::{self, Args};
use nodestrap_core::model::duration::Span;
use nodestrap_core::model::error::is_bad_input;
use nodestrap_core::model::finding::Code;
use nodestrap_core::model::label::{self, Taint};
use nodestrap_core::model::notice::{Notice, Source};
use nodestrap_core::model::proxy_env::{self, Environment};
use nodestrap_core::model::streak::Streak;
use nodestrap_core::model::version::Version;
use nodestrap_core::model::{json, limits, paths, text};
use serde_json::{Value, json};

fn environment(pairs: &[(&str, &str)]) -> Environment {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

#[test]
fn text_that_cannot_be_decoded_is_refused_with_the_cause() {
    let refusal = |bytes: &[u8]| text::decode(bytes).unwrap_err().to_string();
    assert!(refusal(b"a\0b\0").contains("UTF-16 without a byte order mark"));
    assert!(refusal(b"\0a\0b").contains("UTF-16 without a byte order mark"));
    assert!(refusal(b"\xff\xfea\0b").contains("starts as UTF-16 but is not"));
    assert!(refusal(b"\xef\xbb\xbfa\n\n\xe9").starts_with("line 3 is not UTF-8"));
}

#[test]
fn a_lone_carriage_return_ends_lines_only_where_nothing_else_does() {
    assert_eq!(text::decode(b"a\rb\r").unwrap(), "a\nb\n");
    assert_eq!(text::decode(b"a\rb\r\n").unwrap(), "a\rb\n");
    assert_eq!(text::decode("\u{feff}\u{feff}a".as_bytes()).unwrap(), "a");
}

#[test]
fn excerpts_and_base64() {
    assert_eq!(text::excerpt(" é\tc ", 3), "é c");
    assert_eq!(text::excerpt("abcd", 3), "abc…");
    assert_eq!(text::base64(b"\xfb\xff"), "+/8=");
    assert_eq!(text::base64url(b"\xfb\xff"), "-_8");
    assert_eq!(text::unbase64(b"+/\r\n 8=").unwrap(), b"\xfb\xff");
    assert_eq!(text::unbase64(b"not base64!"), None);
}

#[test]
fn tables_merge_by_key_and_lists_are_replaced() {
    let mut data = json!({"a": {"b": 1, "c": [1], "d": 1}, "e": 1});
    json::merge(&mut data, &json!({"a": {"c": [2], "d": null}}));
    json::drop_nulls(&mut data);
    json::set(&mut data, &["e", "f"], "g");
    assert_eq!(data, json!({"a": {"b": 1, "c": [2]}, "e": {"f": "g"}}));
    assert_eq!(json::items(json::get(&data, &["a", "c"])), [json!(2)]);
    assert!(json::items(json::get(&data, &["x", "y"])).is_empty());
}

#[test]
fn printed_json_is_valid_yaml() {
    assert_eq!(json::pretty(&json!("~\u{7f}\u{9f}\u{a0}\u{2028}")), "\"~\\u007f\\u009f\u{a0}\\u2028\"\n");
}

#[test]
fn yaml_reads_as_kubernetes_reads_it() {
    assert_eq!(json::yaml_documents("---\n---\na: 0644\n---\nb: 1\n").unwrap(), [json!({"a": 420}), json!({"b": 1})]);
    assert_eq!(json::yaml("").unwrap(), Value::Null);
}

#[test]
fn bad_data_is_explained_and_not_quoted() {
    let refusal = |source: &str| json::yaml(source).unwrap_err().to_string();
    let unclosed = refusal("a: hunter22\nb: [");
    assert!(unclosed.starts_with("not valid YAML: "), "{unclosed}");
    assert!(!unclosed.contains("hunter22") && !unclosed.contains("no-break"), "{unclosed}");
    assert!(refusal("a:\u{a0}b\nc: [").ends_with("no-break space"));
    assert!(refusal(&"a: 1\n---\n".repeat(2000)).starts_with("past the limit of 64 levels, 1024 documents"));
    assert_eq!(json::toml("a = 1").unwrap(), json!({"a": 1}));
    assert!(json::toml("a = 1\nb = ?").unwrap_err().to_string().starts_with("line 2 is not valid TOML"));
}

#[test]
fn an_input_may_be_exactly_as_large_as_its_limit() {
    let bytes = vec![0_u8; 64 * 1024 + 1];
    assert_eq!(limits::HEALTH_REPLY.read(&bytes[1..]).unwrap().len(), 64 * 1024);
    let error = limits::HEALTH_REPLY.read(&bytes[..]).unwrap_err();
    assert!(is_bad_input(&error));
    assert_eq!(error.to_string(), "larger than 64 KiB, the limit for a health reply");
    assert_eq!(limits::METADATA_REPLY.size(), "1 MiB");
}

#[test]
fn flags_are_read_as_kubelet_reads_them() {
    let line = "--node_ip a --node-ip=b=c --fail-swap-on false --oom -9 --bare --cert-dir=/pki/ --x=1 --x= --";
    let parsed = Args::parse(line.split(' ').map(str::to_owned));
    assert_eq!(parsed.all("node-ip").collect::<Vec<_>>(), ["a", "b=c"]);
    assert_eq!(parsed.last("node-ip"), Some("b=c"));
    assert_eq!(parsed.last("fail-swap-on"), Some("true"));
    assert_eq!(parsed.last("oom"), Some("-9"));
    assert_eq!(parsed.last("bare"), Some("true"));
    assert_eq!(parsed.last("x"), None);
    assert_eq!(parsed.stray, [4, 11]);
    assert_eq!(parsed.cert_dir(), "/pki");
    assert_eq!(Args::default().cert_dir(), "/var/lib/kubelet/pki");
    assert_eq!(args::items("a, b,,").collect::<Vec<_>>(), ["a", "b"]);
}

#[test]
fn a_span_is_at_most_a_leap_year() {
    assert_eq!(" 1M 30S ".parse(), Ok(Span::secs(90)));
    assert!("366days".parse::<Span>().is_ok());
    assert!("366days 1s".parse::<Span>().is_err());
    assert!(serde_json::from_value::<Span>(json!("soon")).is_err());
    assert_eq!(serde_json::to_value(Span::secs(90)).unwrap(), "1m 30s");
}

#[test]
fn versions_order_by_number_and_are_stored_as_text() {
    assert!(Version::parse("1.9") < Version::parse("1.10"));
    assert_eq!(Version::parse("1.2.3x"), None);
    let version: Version = serde_json::from_value(json!("v1.34.3+eks")).unwrap();
    assert_eq!(serde_json::to_value(version).unwrap(), "1.34.3");
    assert!(serde_json::from_value::<Version>(json!("latest")).is_err());
}

#[test]
fn node_names_roles_and_taints() {
    assert_eq!(label::node_name(" Node-1.Test ").unwrap(), "node-1.test");
    assert!(label::node_name(&"a".repeat(253)).is_ok());
    for name in ["a".repeat(254).as_str(), "", "a..b", "a-.b", "a_b"] {
        assert!(label::node_name(name).is_err(), "{name}");
    }
    assert_eq!(label::role_of("spot"), Some("node-role.kubernetes.io/spot-worker"));
    assert_eq!(label::role_of("on-demand"), None);
    assert!(!label::is_reserved("kubelet.kubernetes.io/x"));
    assert_eq!("a=b:noschedule".parse::<Taint>().unwrap().to_string(), "a=b:NoSchedule");
    assert_eq!("a=:NoExecute".parse::<Taint>().unwrap().to_string(), "a:NoExecute");
    for taint in ["a=b", "a:Never", ":NoSchedule", "a=-:NoSchedule"] {
        assert!(taint.parse::<Taint>().is_err(), "{taint}");
    }
}

#[test]
fn a_notice_names_its_source_event_and_time() {
    let mut notice = Notice::new(Source::Spot, "1", "stop");
    assert_eq!(notice.to_string(), "spot notice: stop");
    notice.time = Some("2030-01-02T03:04:05.6Z".parse().unwrap());
    assert_eq!(notice.to_string(), "spot notice: stop at 2030-01-02T03:04:05Z");
    for source in Source::ALL {
        assert_eq!(serde_json::to_value(source).unwrap(), source.name());
    }
    let reasons = ["SpotInterruption", "RebalanceRecommendation", "ScheduledMaintenance", "AutoScalingTermination"];
    assert_eq!(Source::ALL.map(Source::reason), reasons);
}

#[test]
fn a_failure_starts_a_streak_again() {
    assert!(Streak::new(0).is_met());
    let mut streak = Streak::new(2);
    streak.record(true);
    assert!(streak.has_begun() && !streak.is_met());
    assert_eq!(streak.to_string(), "1 of 2 successes in a row");
    streak.record(true);
    assert!(streak.is_met());
    streak.record(false);
    assert!(!streak.has_begun() && !streak.is_met());
}

#[test]
fn paths_are_taken_apart_and_put_together() {
    assert_eq!(["/a/b", "/a", "a"].map(paths::parent), ["/a", "/", "/"]);
    assert_eq!(paths::drop_in("k.service"), "/etc/systemd/system/k.service.d/20-nodestrap.conf");
    assert_eq!(paths::current_certificate("/pki", "client"), "/pki/kubelet-client-current.pem");
}

#[test]
fn the_upper_case_proxy_wins_unless_it_is_empty() {
    let url = "https://a.test".parse().unwrap();
    let proxy = |upper: &str| {
        let variables = environment(&[("HTTPS_PROXY", upper), ("https_proxy", "https://lower.test")]);
        proxy_env::proxy_for(&variables, &url).unwrap().to_string()
    };
    assert_eq!(proxy("upper.test:1"), "http://upper.test:1/");
    assert_eq!(proxy(""), "https://lower.test/");
}

#[test]
fn a_server_behind_a_proxy_is_a_finding_unless_it_is_exempt() {
    let warning = |no_proxy: &str, server: &str| {
        proxy_env::warning(&environment(&[("HTTPS_PROXY", "p.test"), ("NO_PROXY", no_proxy)]), server)
    };
    for (no_proxy, server) in [
        ("*", "https://a.test"),
        ("*.test", "https://a.test"),
        ("2001:db8::1", "https://[2001:db8::1]"),
        ("[2001:db8::1]:443", "https://[2001:db8::1]"),
        ("", "https://localhost"),
        ("", "https://[::1]"),
    ] {
        assert_eq!(warning(no_proxy, server), None, "{no_proxy} and {server}");
    }
    let finding = warning("10.0.0.0/8", "https://192.0.2.1").unwrap();
    assert_eq!(finding.code, Code::ProxyInTheWay);
    assert!(finding.remedy.contains("add 192.0.2.1 to NO_PROXY"));
}
