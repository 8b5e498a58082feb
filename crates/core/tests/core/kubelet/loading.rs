//! Files, defaults and their order.

use super::*;
use proptest::prelude::*;

#[test]
fn every_version_starts_with_its_defaults() {
    for minor in 10..=kubelet::NEWEST + 1 {
        Start::bare(minor).starts();
        Start::new(minor, "").starts();
    }
    Start::bare(9).starts();
}

#[test]
fn only_a_kubelet_without_a_config_file_admits_anyone() {
    let open = Start::bare(34).drop_in("a.conf", "maxPods: 9").config();
    assert_eq!((&open["authorization"]["mode"], &open["readOnlyPort"]), (&json!("AlwaysAllow"), &json!(10255)));
    assert_eq!(open["authentication"]["anonymous"]["enabled"], true);
    let closed = Start::new(34, "").config();
    assert_eq!((&closed["authorization"]["mode"], &closed["readOnlyPort"]), (&json!("Webhook"), &json!(null)));
    assert_eq!(closed["authentication"]["anonymous"]["enabled"], false);
}

#[test]
fn zero_means_the_default_except_where_it_is_a_value() {
    let start = Start::new(34, "maxPods: 0\nsyncFrequency: 0m\nhairpinMode: ''\nregistryPullQPS: 0\nresolvConf: ''");
    let config = start.config();
    assert_eq!(
        ["maxPods", "syncFrequency", "hairpinMode", "registryPullQPS", "resolvConf"].map(|field| config[field].clone()),
        [json!(110), json!("1m0s"), json!("promiscuous-bridge"), json!(0), json!("")]
    );
    assert_eq!(start.load().origin("maxPods"), Origin::Default);
    assert_eq!(start.load().written["maxPods"], 0);
}

#[test]
fn defaults_follow_the_version() {
    let default = |minor, field: &str| Start::new(minor, "").config()[field].clone();
    assert_eq!([26, 27].map(|minor| default(minor, "kubeAPIQPS")), [5, 50]);
    assert_eq!([30, 34, 35].map(|minor| default(minor, "failCgroupV1")), [json!(null), json!(false), json!(true)]);
}

#[test]
fn drop_ins_are_read_directory_by_directory_and_flags_win() {
    let start = Start::new(34, "maxPods: 1\nclusterDNS: [a, b]\nkubeReserved: {cpu: '1', pid: '9'}")
        .drop_in("a-b.conf", "maxPods: 3\nclusterDNS: [c]")
        .drop_in("a/z.conf", "maxPods: 2\nkubeReserved: {memory: 1Gi, pid: null}\nport: 1")
        .drop_in("z.yaml", "maxPods: 4")
        .file("/d2/z.conf", "")
        .flags("--port=2");
    let loaded = start.load();
    assert_eq!(loaded.files, [MAIN, "/d/a/z.conf", "/d/a-b.conf"]);
    assert_eq!(start.config()["maxPods"], 3);
    assert_eq!(loaded.config["clusterDNS"], json!(["c"]));
    assert_eq!(loaded.config["kubeReserved"], json!({"cpu": "1", "memory": "1Gi"}));
    assert_eq!((&loaded.written["port"], &loaded.config["port"]), (&json!(1), &json!(2)));
    assert_eq!(loaded.origin("kubeReserved.cpu"), Origin::File(MAIN.into()));
    assert_eq!(loaded.origin("kubeReserved.memory"), Origin::File("/d/a/z.conf".into()));
    assert_eq!(loaded.origin("port"), Origin::Flag { name: "port".into(), origin: "unit".into() });
}

#[test]
fn a_null_in_a_drop_in_brings_the_default_back() {
    assert_eq!(
        Start::new(34, "syncFrequency: 5s").drop_in("a.conf", "syncFrequency:").config()["syncFrequency"],
        "1m0s"
    );
}

#[test]
fn a_default_of_the_main_file_does_not_follow_a_drop_in() {
    Start::new(34, "maxParallelImagePulls: 4").starts();
    let start = Start::new(34, "").drop_in("a.conf", "maxParallelImagePulls: 4");
    start.exits("/d/a.conf: maxParallelImagePulls: kubelet exits");
    start.exits("serializeImagePulls has kubelet's default");
    start.flags("--serialize-image-pulls=false").starts();
}

#[test]
fn an_empty_list_of_the_main_file_is_lost_beside_drop_ins() {
    let start = Start::new(34, "cgroupsPerQOS: false\nenforceNodeAllocatable: []");
    start.starts();
    start.drop_in("a.conf", "maxPods: 9").exits("enforceNodeAllocatable has kubelet's default");
}

#[test]
fn one_eviction_signal_drops_the_other_defaults_unless_they_are_asked_for() {
    let thresholds = |fields: &str| Start::new(34, fields).config()["evictionHard"].clone();
    let own = "evictionHard: {memory.available: 1Gi}";
    assert_eq!(thresholds("")["memory.available"], "100Mi");
    assert_eq!(thresholds(own), json!({"memory.available": "1Gi"}));
    let merged = thresholds(&format!("{own}\nmergeDefaultEvictionSettings: true"));
    assert_eq!([&merged["memory.available"], &merged["nodefs.available"]], ["1Gi", "10%"]);
}

#[test]
fn a_repeated_key_is_a_warning_in_the_main_file_and_fatal_in_a_drop_in() {
    let start = Start::new(34, "maxPods: 1\nmaxPods: 2");
    assert!(start.warnings().contains("maxPods"));
    assert_eq!((&start.config()["maxPods"], &start.load().written["maxPods"]), (&json!(2), &json!(2)));
    Start::new(34, "")
        .drop_in("a.conf", "maxPods: 1\nmaxPods: 2")
        .exits("/d/a.conf: kubelet exits on a key that stands twice");
}

#[test]
fn a_field_that_kubelet_lacks_is_a_warning_whatever_its_type() {
    assert!(Start::new(34, "MaxPods: x").warnings().contains("ignores this field; the nearest is maxPods"));
    assert!(Start::new(34, "authorization: {mod: 1}").warnings().contains("authorization.mod: "));
    assert!(Start::new(34, "authorization.mode: Never").warnings().contains("ignores this field"));
    assert!(Start::new(31, "singleProcessOOMKill: x").warnings().contains("it came in kubelet 1.32"));
    Start::new(32, "singleProcessOOMKill: x").exits("true or false");
    assert!(Start::new(38, "").drop_in("a.conf", "novel: 1").warnings().contains("unless it came after 1.37"));
}

#[test]
fn a_file_that_cannot_be_decoded_is_named_and_no_rule_is_judged() {
    let json = |fields: &str| {
        format!(
            "{{\"apiVersion\": \"kubelet.config.k8s.io/v1beta1\",\n\t\"kind\": \"KubeletConfiguration\", {fields}}}"
        )
    };
    for (text, cause) in [
        (format!("{HEAD}maxPods: ["), "not valid YAML"),
        (String::new(), "holds no KubeletConfiguration"),
        ("maxPods: 9".to_owned(), "`apiVersion: kubelet.config.k8s.io/v1beta1`"),
        (HEAD.replace("v1beta1", "v1"), "`apiVersion: kubelet.config.k8s.io/v1beta1`"),
        (json("maxPods: 9"), "not valid JSON"),
        (json("\"maxPods\": 9.0"), "a whole number"),
    ] {
        let loaded = Start::new(34, "").file(MAIN, &text).flags("--image-gc-high-threshold=1").load();
        let [problem] = &loaded.problems[..] else { panic!("{text}: {:?}", loaded.problems) };
        assert_eq!(problem.kind, Kind::BadFile);
        assert!(problem.to_string().starts_with(MAIN) && problem.reason.contains(cause), "{problem}");
    }
    Start::new(34, "").file(MAIN, &json("\"maxPods\": 9")).starts();
    Start::new(34, "").file(MAIN, &format!("\u{feff}{HEAD}maxPods: 9.0\n").replace('\n', "\r\n")).starts();
    assert_eq!(Start::bare(34).flags("--config=/none").load().problems[0].kind, Kind::MissingFile);
}

#[test]
fn each_type_takes_its_own_values_only() {
    for (field, good, bad) in [
        ("maxPods", "2147483647", "2147483648"),
        ("maxPods", "null", "'9'"),
        ("maxOpenFiles", "2147483648", "1.5"),
        ("failSwapOn", "no", "'false'"),
        ("clusterDomain", "'1'", "1"),
        ("clusterDNS", "[a]", "a"),
        ("syncFrequency", "'0'", "0"),
        ("syncFrequency", "1s", "''"),
        ("syncFrequency", "1s", "null"),
        ("cpuCFSQuotaPeriod", "null", "1d"),
        ("memoryThrottlingFactor", "1", "'1'"),
        ("kubeReserved", "{cpu: '1'}", "{cpu: 1}"),
        ("authentication", "{}", "[]"),
        ("logging", "{flushFrequency: 5000}", "{verbosity: -1}"),
        ("reservedMemory", "[{limits: {memory: 1024}}]", "[{limits: {memory: 1GB}}]"),
        ("staticPodURLHeader", "{a: [b]}", "{a: b}"),
    ] {
        Start::new(34, &format!("{field}: {good}")).starts();
        Start::new(34, &format!("{field}: {bad}")).exits(&format!("{MAIN}: {field}"));
    }
}

#[test]
fn a_later_drop_in_mends_a_wrong_type_of_an_earlier_one_but_not_of_the_main_file() {
    Start::new(34, "").drop_in("1.conf", "maxPods: x").exits("/d/1.conf: maxPods");
    Start::new(34, "").drop_in("1.conf", "maxPods: x").drop_in("2.conf", "maxPods: 9").starts();
    Start::new(34, "maxPods: x").drop_in("2.conf", "maxPods: 9").exits(MAIN);
}

#[test]
fn a_relative_path_starts_at_the_main_file() {
    assert_eq!(Start::new(34, "podLogsDir: ../logs/").config()["podLogsDir"], "/etc/logs");
    Start::new(34, "").drop_in("a.conf", "podLogsDir: logs").exits("absolute path");
}

#[test]
fn a_checkpoint_must_be_of_the_policy_in_force() {
    const STATIC: &str = "cpuManagerPolicy: static\nreservedSystemCPUs: '0'";
    const CPU_STATE: &str = "/var/lib/kubelet/cpu_manager_state";
    let state = |policy: &str| json!({"policyName": policy}).to_string();
    Start::new(34, STATIC).file(CPU_STATE, &state("static")).starts();
    Start::new(34, STATIC).file(CPU_STATE, &state("none")).exits(&format!("delete {CPU_STATE}"));
    Start::new(34, STATIC).file(CPU_STATE, &state("none")).flags("--root-dir=/data").starts();
    Start::new(34, "").file(CPU_STATE, "").exits("not valid JSON");
    let moved = Start::new(34, "").flags("--root-dir=/data/").file("/data/memory_manager_state", &state("Static"));
    assert_eq!(moved.load().problems[0].kind, Kind::Checkpoint);
}

#[test]
fn a_message_starts_with_the_place_that_the_caller_names() {
    let loaded = Start::new(34, "imageGCLowThresholdPercent: 60").flags("--image-gc-high-threshold=50").load();
    let message =
        loaded.problems[0].describe(|source| (source.origin == Origin::File(MAIN.into())).then(|| "ours".into()));
    assert_eq!(
        message,
        "ours: kubelet exits unless imageGCLowThresholdPercent (60) is below imageGCHighThresholdPercent (50); see also \
         unit: --image-gc-high-threshold"
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_value_that_the_main_file_may_hold_may_stand_in_a_drop_in_too(
        field in "maxPods|logging|evictionHard|featureGates|reservedMemory|registerWithTaints|authentication|syncFrequency",
        value in r"-?[0-9]{1,11}|null|true|1s|''|\[\]|\{\}|\[(1|null|\{\}|\[\])\]|\{(a|format|memory\.available): (1|x|true|1Gi|\[\])\}",
    ) {
        let fields = format!("{field}: {value}");
        let in_drop_in = Start::new(34, "").drop_in("a.conf", &fields).refusal();
        prop_assert!(in_drop_in.is_empty() || !Start::new(34, &fields).refusal().is_empty(), "{}", in_drop_in);
    }
}
