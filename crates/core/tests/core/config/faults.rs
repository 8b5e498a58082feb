//! One run reports every fault of a config, each at its place, and none that only follows from another.

use super::{NODECONFIG_HEAD, NODECONFIG_TYPE, TOKEN, accepted, cluster_toml, mime, refusal};
use nodestrap_core::config::merge::merge_past_faults;
use nodestrap_core::config::search::{stray_beside, stray_in_directory};
use nodestrap_core::config::user_data::{self, TOML_TYPE, Untyped};
use nodestrap_core::model::fault::{Faults, MOST_FAULTS};
use nodestrap_core::plan::{VersionChecks, check_without_facts};

/// All that `config check` finds in these sources, which are named `a`, `b` and so on.
fn faults_of(sources: &[&str]) -> Faults {
    let named = ["a", "b", "c"].into_iter().zip(sources);
    let layers: Vec<_> =
        named.flat_map(|(name, text)| user_data::layers(name, text.as_bytes(), Untyped::IsConfig).unwrap()).collect();
    let (config, mut faults) = merge_past_faults(&layers);
    faults.check(check_without_facts(&config, VersionChecks::Now));
    config.origins.locate(&mut faults);
    faults
}

/// The place of each fault, which its message must start with too.
#[track_caller]
fn places(sources: &[&str]) -> Vec<String> {
    let faults = faults_of(sources);
    let mut places = Vec::new();
    for fault in faults.in_reading_order() {
        let place = fault.place.as_ref().unwrap_or_else(|| panic!("{fault:?} has no place")).to_string();
        assert!(fault.message.starts_with(&format!("{place}: ")), "{fault:?}");
        places.push(place);
    }
    places
}

#[test]
fn every_wrong_line_is_reported_whichever_check_finds_it() {
    let lines = [
        "cluster.api-server = 'http://api.example.test'",
        "cluster.bootstrap-token = 'short'",
        "cluster.ca-file = 'relative.pem'",
        "node.lables.a = 'b'",
        "node.labels.number = 1",
        "node.labels.comma = 'a,b'",
        "node.labels.space = 'a b'",
        "node.name = 'a_b'",
        "node.taints = ['a=b']",
        "node.spot.taints = ['a:Never']",
        "kubelet.args = ['--node-label=a=b']",
        "kubelet.config.maxPods = '110'",
        "kubelet.config.failSwapOn = 'no'",
        "kubelet.path = 'kubelet'",
        "kubelet.environment.'A B' = 'c'",
        "images.pull = ['a.test/Upper']",
        "images.rewrite = [{from = 'https://a.test', to = 'b.test'}]",
        "images.pin = [{match = 'a'}]",
        "dns.nameservers = ['a']",
        "dns.domains = ['a b']",
        "apply.timeout = 'soon'",
        "apply.count = -1",
        "proxy.listen = 'nowhere'",
        "proxy.upstream = 'http://a'",
        "agent.spot = 'panic'",
        "agent.poll-interval = '0s'",
        "agent.hook = [{}]",
    ];
    let expected: Vec<String> = (1..=lines.len()).map(|line| format!("a:{line}")).collect();
    assert_eq!(places(&[&lines.join("\n")]), expected);
}

#[test]
fn the_items_after_a_refused_one_keep_their_lines() {
    assert_eq!(places(&["node.taints = [\n1,\n'a:NoSchedule',\n'b',\n'c',\n]"]), ["a:2", "a:4", "a:5"]);
}

#[test]
fn a_source_that_does_not_parse_hides_no_fault_of_another() {
    let broken = "node.name = “a”\n\nnode.ip = 'b\n";
    assert_eq!(places(&[broken, "\nnod.name = 'a'", "node.taints = ['a']"]), ["a:1", "a:3", "b:2", "c:1"]);
    let parts = mime(&[(TOML_TYPE, "= 1"), (TOML_TYPE, "\nkublet.a = 1")]);
    assert_eq!(places(&[&parts]), ["a (part 1):1", "a (part 2):2"]);
}

#[test]
fn what_a_fault_leaves_out_is_not_reported_as_missing() {
    assert_eq!(places(&[&cluster_toml().replace("api-server", "api_server")]), ["a:2"]);
    assert_eq!(places(&["[[images.rewrite]]\nfrom = 'a.test'\nTo = 'b.test'"]), ["a:3"]);
    assert_eq!(places(&["[cluster\n", "cluster.api-server = 'https://a.test'"]), ["a:1"]);
    assert!(refusal("[[images.rewrite]]\nfrom = 'a.test'").contains("config:1: images.rewrite[0]: add `to`"));
}

#[test]
fn the_faults_of_a_nodeconfig_have_lines_too() {
    let spec = [
        "spec:",
        "  kubelet:",
        "    flags:",
        "    - --v=2 --max-pods=9",
        "    - --node-label=a=b",
        "    config:",
        "      podPidsLimit: 9",
        "      maxPods: many",
        "    maxPodsExpression: 7",
        "  instance:",
        "    network:",
        "      domains: one",
        "      nameservers: [a]",
    ];
    let document = format!("{NODECONFIG_HEAD}{}\n", spec.join("\n"));
    assert_eq!(places(&[&document]), ["a:7", "a:10", "a:11", "a:14", "a:15"]);
    assert_eq!(places(&[&format!("---\n---\n{document}")])[0], "a:9");
    assert_eq!(places(&[&mime(&[(NODECONFIG_TYPE, &document)])])[0], "a (part 1):7");
}

#[test]
fn the_list_of_faults_is_bounded_and_says_so() {
    for line in ["unknown-N = 1\n", "node.labels.kN = 'a,b'\n", "N N\n"] {
        let text: String = (0..300).map(|number| line.replace('N', &number.to_string())).collect();
        let faults = faults_of(&[&text]);
        assert_eq!((faults.list().len(), faults.has_more()), (MOST_FAULTS, true), "{line}");
    }
}

#[test]
fn no_fault_quotes_a_secret() {
    let message = refusal(format!("{}[apply]\ntimeout = '{TOKEN}'\ncount = '{TOKEN}'", cluster_toml()));
    assert!(message.contains("apply.timeout") && message.contains("apply.count") && !message.contains(&TOKEN[7..]));
}

#[test]
fn a_nodeconfig_needs_a_cluster_from_some_source() {
    let fragment = format!("{NODECONFIG_HEAD}spec: {{kubelet: {{flags: [--v=3]}}}}\n");
    let check = |source: &str| accepted(source).origins.check_nodeconfig_has_cluster();
    for lacking in [fragment.clone(), format!("{NODECONFIG_HEAD}spec: {{cluster: {{}}}}\n"), NODECONFIG_HEAD.into()] {
        assert!(check(&lacking).unwrap_err().to_string().starts_with("config:1: spec.cluster is required"));
    }
    check(&mime(&[(NODECONFIG_TYPE, &fragment), (TOML_TYPE, &cluster_toml())])).unwrap();
    check("kubelet.args = ['--v=3']").unwrap();
}

#[test]
fn a_file_that_seems_meant_as_a_config_is_named_and_others_are_not() {
    let beside = |name: &str| stray_beside(&format!("/etc/n/{name}"), "/etc/n/config.toml");
    for name in ["nodestrap.toml", "Config.toml", "config.yaml", "config", "config.toml.txt", "conf.d", "site.TOML"] {
        assert!(beside(name).unwrap().starts_with(&format!("/etc/n/{name} is not read")));
    }
    for name in ["config.toml", "config.d", "config.toml.bak", "config.toml.dpkg-old", "proxy", "ca.crt", "pod.yaml"] {
        assert_eq!(beside(name), None);
    }
    for (name, is_named) in
        [("a.conf", true), ("a.yaml", true), ("a.toml", false), ("a.toml~", false), ("README", false)]
    {
        assert_eq!(stray_in_directory(name, &[".toml"]).is_some(), is_named, "{name}");
    }
}
