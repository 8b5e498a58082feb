//! How a NodeConfig's fields become keys of the config.

use super::{CA, NODECONFIG_HEAD, accepted, assert_refused, refusal};
use nodestrap_core::config::{layer::Layer, merge::merge, nodeconfig, show};
use serde_json::{Value, json};

fn document(spec: Value) -> String {
    json!({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec}).to_string()
}

fn cluster() -> Value {
    json!({"name": "demo", "apiServerEndpoint": "https://a.test", "certificateAuthority": CA, "cidr": "10.100.0.0/16"})
}

#[test]
fn fields_are_converted_and_empty_ones_do_not_override() {
    let first = document(json!({
        "kubelet": {"flags": ["--v=1 --a=b"], "maxPodsExpression": "1"},
        "containerd": {"config": "[debug]\nlevel = 'info'"},
        "featureGates": {"InstanceIdNodeName": true},
        "instance": {
            "network": {"domains": ["a.test"]},
            "localStorage": {"strategy": "RAID10", "disabledMounts": ["PodLogs", "SOCI"]},
        },
    }));
    let second = document(json!({
        "kubelet": {"maxPodsExpression": "", "config": {}},
        "instance": {"network": {"domains": []}},
    }));
    let config = accepted(format!("{first}\n---\n{second}"));
    assert_eq!(config.origins.sources, ["config (document 1)", "config (document 2)"]);
    assert_eq!(config.at("kubelet.args[1]"), "config (document 1):1: kubelet.args[1] (from spec.kubelet.flags)");
    assert_eq!(
        show::values(&config),
        json!({
            "kubelet": {"args": ["--v=1", "--a=b"], "max-pods-expression": "1"},
            "containerd": {"config": {"debug": {"level": "info"}}},
            "node": {"name": "{instance-id}"},
            "dns": {"domains": ["a.test"]},
            "storage": {"strategy": "raid10", "disabled-mounts": ["pod-logs", "soci"]},
        })
    );
}

#[test]
fn a_missing_cluster_field_is_named_as_nodeadm_names_it() {
    assert!(accepted(document(json!({"cluster": cluster()}))).managed_cluster().is_some());
    let without = |field: &str| {
        let mut fields = cluster();
        fields[field] = Value::Null;
        document(json!({"cluster": fields}))
    };
    for field in ["name", "apiServerEndpoint", "certificateAuthority", "cidr"] {
        assert_eq!(refusal(without(field)), format!("config:1: cluster: spec.cluster.{field} is required"));
    }

    let mut layers = vec![Layer::from_toml("a", "cluster.ca-file = '/ca.pem'").unwrap()];
    layers.extend(nodeconfig::layers("b", &without("certificateAuthority")).unwrap());
    assert!(merge(&layers).is_ok());
}

#[test]
fn a_later_document_can_turn_a_gate_off_but_not_an_outpost() {
    let gates = |is_on: bool| document(json!({"featureGates": {"FastImagePull": is_on, "InstanceIdNodeName": is_on}}));
    assert_eq!(accepted(gates(true)).containerd.soci, Some(true));
    let config = accepted(format!("{}\n---\n{}", gates(true), gates(false)));
    assert_eq!(config.containerd.soci, Some(false));
    assert!(config.node.name.is_none() && show::nulls(&config).is_empty());

    let mut on_outpost = cluster();
    on_outpost["enableOutpost"] = true.into();
    let later = document(json!({"cluster": {"enableOutpost": false, "id": "0a1b"}}));
    let config = accepted(format!("{}\n---\n{later}", document(json!({"cluster": on_outpost}))));
    assert_eq!(config.managed_cluster().unwrap().login_name(), "0a1b");
}

#[test]
fn a_cluster_s_id_counts_only_on_an_outpost() {
    let mut with_id = cluster();
    with_id["id"] = "0a1b".into();
    let config = accepted(document(json!({"cluster": with_id})));
    assert_eq!(config.managed_cluster().unwrap().login_name(), "demo");
    assert!(config.origins.warnings[0].ends_with("(from spec.cluster.id) has no effect outside Outposts"));
}

#[test]
fn of_a_repeated_key_the_last_value_counts_with_a_warning() {
    let in_yaml = format!("{NODECONFIG_HEAD}spec:\n  kubelet:\n    config:\n      maxPods: 20\n      maxPods: 30\n");
    let in_json =
        document(json!({"kubelet": {"config": {"maxPods": 30}}})).replace("\"maxPods", "\"maxPods\":20,\"maxPods");
    // A repeated map replaces the earlier one, and is not merged with it.
    let whole_map =
        format!("{NODECONFIG_HEAD}spec:\n  kubelet: {{flags: [--v=1]}}\n  kubelet: {{config: {{maxPods: 30}}}}\n");
    for (text, key) in [(in_yaml, "maxPods"), (in_json, "maxPods"), (whole_map, "kubelet")] {
        let config = accepted(&text);
        assert_eq!(show::values(&config), json!({"kubelet": {"config": {"maxPods": 30}}}), "{text}");
        let [warning] = config.origins.warnings.as_slice() else { panic!("{:?}", config.origins.warnings) };
        assert!(warning.contains(key) && warning.contains("the last value counts"), "{warning}");
    }
}

#[test]
fn the_strategy_none_leaves_the_disks_alone() {
    let with = |strategy: &str| document(json!({"instance": {"localStorage": {"strategy": strategy}}}));
    for text in [with("None"), with("NONE"), format!("{}\n---\n{}", with("RAID0"), with("none"))] {
        let config = accepted(&text);
        assert!(config.storage.strategy.is_none() && show::nulls(&config).is_empty(), "{text}");
    }
}

#[test]
fn what_nodeadm_passes_over_does_not_stop_a_node() {
    let config = accepted(document(json!({
        "kubelet": {"flags": [null, "--v=2"]},
        "instance": {
            "environment": {"containerd": null, "default": {"NO_PROXY": null}},
            "localStorage": {"disabledMounts": ["Docker", "Containerd"]},
            "network": {"domains": ["a.test", null]},
        },
    })));
    let expected = json!({
        "kubelet": {"args": ["--v=2"]},
        "environment": {"default": {"NO_PROXY": ""}},
        "storage": {"disabled-mounts": ["containerd"]},
        "dns": {"domains": ["a.test"]},
    });
    assert_eq!(show::values(&config), expected);
    assert!(config.origins.warnings[0].contains("\"Docker\" in spec.instance.localStorage.disabledMounts is ignored"));
}

#[test]
fn a_document_after_the_first_gets_a_warning() {
    let node_config = document(json!({"kubelet": {"flags": ["--v=2"]}}));
    let config = accepted(format!("{node_config}\n---\nkind: Pod\n---\n{node_config}"));
    assert_eq!(config.kubelet.args, ["--v=2", "--v=2"]);
    let expected = [
        "config (document 2) is not a NodeConfig, and is ignored",
        "config (document 3) is used, though nodeadm reads only the first document",
    ];
    assert_eq!(config.origins.warnings, expected);
}

#[test]
fn an_unknown_field_is_only_a_warning() {
    let config = accepted(document(json!({"kubelet": {"flag": ["--v=9"]}})));
    assert_eq!(
        config.origins.warnings,
        ["config:1: unknown field spec.kubelet.flag is ignored; the nearest known one is flags"]
    );
}

#[test]
fn a_null_is_listed_since_toml_cannot_show_it() {
    let config = accepted(document(json!({"kubelet": {"config": {"a": null, "b": 1}}})));
    assert_eq!(show::nulls(&config), ["kubelet.config.a"]);
    assert_eq!(show::values(&config), json!({"kubelet": {"config": {"b": 1}}}));
}

#[test]
fn another_type_or_kind_is_named() {
    for (spec, words) in [
        ("{cluster: {name: 1.30}}", "spec.cluster.name: expected text"),
        (
            "{instance: {environment: {a: {V: 1.30}}}}",
            "(from spec.instance.environment): expected text; put the value in",
        ),
        ("{featureGates: {InstanceIdNodeName: 'true'}}", "true or false"),
        ("{kubelet: {flags: [1]}}", "spec.kubelet.flags: expected a list of texts"),
        ("{kubelet: []}", "spec.kubelet: expected a map"),
        ("{containerd: {config: '[a'}}", "spec.containerd.config: line 1"),
    ] {
        assert_refused(format!("{NODECONFIG_HEAD}spec: {spec}"), words);
    }
    assert_refused(NODECONFIG_HEAD.replace("v1alpha1", "v2"), "not \"node.eks.aws/v2\" and \"NodeConfig\"");
    assert_refused("---\nkind: Pod", "nodestrap's own config is TOML");
}
