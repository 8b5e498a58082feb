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
    assert_eq!(config.at("kubelet.args[1]"), "config (document 1): kubelet.args[1] (from spec.kubelet.flags)");
    assert_eq!(
        show::values(&config),
        json!({
            "kubelet": {"args": ["--v=1", "--a=b"], "max-pods-expression": "1"},
            "containerd": {"config": {"debug": {"level": "info"}}},
            "node": {"name": "{instance-id}"},
            "dns": {"domains": ["a.test"]},
            "storage": {"strategy": "raid10", "disabled-mounts": ["pod-logs"]},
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
        assert_eq!(refusal(without(field)), format!("config: cluster: spec.cluster.{field} is required"));
    }

    let mut layers = vec![Layer::from_toml("a", "cluster.ca-file = '/ca.pem'").unwrap()];
    layers.extend(nodeconfig::layers("b", &without("certificateAuthority")).unwrap());
    assert!(merge(&layers).is_ok());
}

#[test]
fn an_unsupported_field_is_refused_unless_a_later_document_turns_it_off() {
    let gates = |is_on: bool| document(json!({"featureGates": {"FastImagePull": is_on, "InstanceIdNodeName": is_on}}));
    assert_refused(gates(true), "config: spec.featureGates.FastImagePull is not supported");
    let config = accepted(format!("{}\n---\n{}", gates(true), gates(false)));
    assert!(config.node.name.is_none() && show::nulls(&config).is_empty());

    assert_refused(
        document(json!({"cluster": {"enableOutpost": true}})),
        "spec.cluster.enableOutpost is not supported",
    );
    let with_id = accepted(document(json!({"cluster": {"enableOutpost": false, "id": "a"}})));
    assert_eq!(with_id.origins.warnings, ["config: spec.cluster.id has no effect outside Outposts"]);
}

#[test]
fn an_unknown_field_is_only_a_warning() {
    let config = accepted(document(json!({"kubelet": {"flag": ["--v=9"]}})));
    assert_eq!(
        config.origins.warnings,
        ["config: unknown field spec.kubelet.flag is ignored; the nearest known one is flags"]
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
