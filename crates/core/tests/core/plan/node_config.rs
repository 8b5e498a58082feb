//! EKS's NodeConfig as the source of a plan.

use super::*;
use flate2::Compression;
use flate2::write::GzEncoder;
use nodestrap_core::config::{Bind, Strategy};
use nodestrap_core::model::text::base64;
use std::io::Write;

const MEDIA_TYPE: &str = "application/node.eks.aws";
const HEAD: &str = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n";

fn cluster_fields() -> Value {
    json!({
        "name": "demo",
        "apiServerEndpoint": "https://demo.eks.example.test",
        "certificateAuthority": base64(CA.as_bytes()),
        "cidr": "10.100.0.0/16",
    })
}

/// A NodeConfig with only these fields, as JSON.
fn partial(spec: Value) -> String {
    json!({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec}).to_string()
}

/// A NodeConfig with these fields and a cluster, as JSON.
fn whole(mut spec: Value) -> String {
    spec["cluster"] = cluster_fields();
    partial(spec)
}

/// A NodeConfig with a cluster and `maxPods: 7`, as YAML.
fn whole_yaml() -> String {
    format!("{HEAD}spec:\n  cluster: {}\n  kubelet:\n    config:\n      maxPods: 7\n", cluster_fields())
}

/// A MIME message. Each part is a content type, which further header lines may follow, and a body.
fn mime_with_boundary(boundary: &str, parts: &[(&str, &str)]) -> String {
    let mut message = format!("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"{boundary}\"\n\n");
    for (content_type, body) in parts {
        message += &format!("--{boundary}\nContent-Type: {content_type}\n\n{body}\n");
    }
    format!("{message}--{boundary}--\n")
}

fn mime(parts: &[(&str, &str)]) -> String {
    mime_with_boundary("//", parts)
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// base64 in lines of 76 characters, as MIME has it.
fn encoded(bytes: &[u8]) -> String {
    base64(bytes).as_bytes().chunks(76).map(|line| String::from_utf8_lossy(line).into_owned() + "\n").collect()
}

#[track_caller]
fn assert_is_read(wrapping: &str, user_data: impl AsRef<[u8]>) {
    let layers = user_data::layers("user data", user_data.as_ref(), Untyped::MayBeOther).expect(wrapping);
    let config = merge(&layers).expect(wrapping);
    assert!(config.managed_cluster().is_some(), "{wrapping}");
    assert_eq!(Value::from(config.kubelet.config), json!({"maxPods": 7}), "{wrapping}");
}

#[test]
fn user_data_is_read_in_every_wrapping() {
    let yaml = whole_yaml();
    let yaml = yaml.as_str();
    let as_json: Value = serde_json::from_str(&whole(json!({"kubelet": {"config": {"maxPods": 7}}}))).unwrap();
    assert_is_read("YAML", yaml);
    assert_is_read("JSON", format!("{as_json:#}").replace("  ", "\t"));
    assert_is_read("empty documents", format!("---\n# nothing\n---\n{yaml}---\n...\n"));
    assert_is_read("gzip", gzip(yaml));
    assert_is_read("base64", encoded(yaml.as_bytes()));
    assert_is_read("base64 of gzip", encoded(&gzip(yaml)));
    assert_is_read("archive", format!("#cloud-config-archive\n- {}\n", json!({"type": MEDIA_TYPE, "content": yaml})));

    let message = mime(&[("text/x-shellscript", "#!/bin/sh\n"), (MEDIA_TYPE, yaml)]);
    assert_is_read("MIME", &message);
    assert_is_read("MIME with CRLF", message.replace('\n', "\r\n"));
    assert_is_read("MIME without a version", message.split_once('\n').unwrap().1);
    assert_is_read("MIME without its last boundary", message.strip_suffix("--//--\n").unwrap());
    assert_is_read("MIME in base64 of gzip", encoded(&gzip(&message)));
    let inner = message.split_once("\n\n").unwrap().1;
    assert_is_read("nested", mime_with_boundary("outer", &[("multipart/mixed; boundary=\"//\"", inner)]));

    let part = |content_type: &str, body: &str| mime(&[(content_type, body)]);
    let in_encoding = |media_type: &str, name: &str| format!("{media_type}\nContent-Transfer-Encoding: {name}");
    assert_is_read("part in base64", part(&in_encoding(MEDIA_TYPE, "base64"), &encoded(yaml.as_bytes())));
    assert_is_read("part in undeclared base64 of gzip", part(MEDIA_TYPE, &encoded(&gzip(yaml))));
    assert_is_read("quoted-printable", part(&in_encoding(MEDIA_TYPE, "quoted-printable"), &yaml.replace('=', "=3D")));
    assert_is_read("gzip part", part(&in_encoding("application/x-gzip", "base64"), &encoded(&gzip(yaml))));
    assert_is_read("type with a parameter", part("APPLICATION/NODE.EKS.AWS; charset=\"us-ascii\"", yaml));
    assert_is_read("empty part", mime(&[(MEDIA_TYPE, ""), (MEDIA_TYPE, "---\n"), (MEDIA_TYPE, yaml)]));
    let frame = part(MEDIA_TYPE, "BODY");
    let (before, after) = frame.split_once("BODY").unwrap();
    assert_is_read("part of raw gzip", [before.as_bytes(), gzip(yaml).as_slice(), after.as_bytes()].concat());
}

#[test]
fn only_flags_append_and_empty_fields_do_not_override() {
    let first = whole(json!({
        "kubelet": {"flags": ["--v=1"], "config": {"clusterDNS": ["10.0.0.1"], "maxPods": 9, "failSwapOn": true}},
        "containerd": {"config": "imports = ['a']\n[debug]\nlevel = 'info'"},
        "instance": {
            "network": {"nameservers": ["10.0.0.1"], "domains": ["a.test"]},
            "localStorage": {"strategy": "RAID10", "disabledMounts": ["Containerd"]},
            "environment": {"default": {"A": "1", "B": "1"}},
        },
    }));
    let later_fields = json!({"clusterDNS": [], "maxPods": 0, "failSwapOn": false});
    let second = partial(json!({
        "cluster": {"name": "", "cidr": "172.20.0.0/16"},
        "kubelet": {"flags": ["--v=2"], "config": later_fields},
        "containerd": {"config": "imports = ['b']\n[debug]\nformat = 'json'"},
        "instance": {
            "network": {"nameservers": ["10.0.0.2"], "domains": []},
            "localStorage": {"strategy": "", "mountPath": "/mnt/b", "disabledMounts": ["PodLogs", "SOCI"]},
            "environment": {"default": {"B": "2"}},
        },
    }));
    let as_parts = mime(&[(MEDIA_TYPE, first.as_str()), (MEDIA_TYPE, second.as_str())]);
    for source in [as_parts, format!("{first}\n---\n{second}")] {
        let config = load(source).unwrap();
        assert!(config.managed_cluster().is_some());
        assert_eq!(config.cluster.unwrap().service_range.unwrap().to_string(), "172.20.0.0/16");
        assert_eq!(config.kubelet.args, ["--v=1", "--v=2"]);
        assert_eq!(Value::from(config.kubelet.config), later_fields);
        let containerd = json!({"imports": ["b"], "debug": {"level": "info", "format": "json"}});
        assert_eq!(Value::from(config.containerd.config), containerd);
        assert_eq!(Vec::from_iter(config.dns.nameservers.iter().map(ToString::to_string)), ["10.0.0.2"]);
        assert_eq!(config.dns.domains, ["a.test"]);
        assert_eq!(config.storage.strategy, Some(Strategy::Raid10));
        assert_eq!(config.storage.mount_path, "/mnt/b");
        assert_eq!(config.storage.disabled_mounts, [Bind::PodLogs, Bind::Soci]);
        assert_eq!(json!(config.environment), json!({"default": {"A": "1", "B": "2"}}));
    }
}

#[test]
fn a_later_part_can_switch_a_gate_off() {
    let name = |config: &str| Machine::new(34).plan(config).plan.runtime.name;
    assert_eq!(name(&whole(json!({"featureGates": {"InstanceIdNodeName": true}}))), "i-0123");
    let on = whole(json!({"featureGates": {"InstanceIdNodeName": true, "FastImagePull": true}}));
    let off = partial(json!({"featureGates": {"InstanceIdNodeName": false, "FastImagePull": false}}));
    assert_eq!(name(&mime(&[(MEDIA_TYPE, on.as_str()), (MEDIA_TYPE, off.as_str())])), "ip-10-0-2-15.ec2.internal");
}

#[test]
fn null_removes_a_default() {
    let fields = json!({"evictionHard": {"nodefs.available": null}, "shutdownGracePeriod": null});
    let config = Machine::new(34).plan(&whole(json!({"kubelet": {"config": fields}}))).kubelet_config();
    assert_eq!(config["evictionHard"], json!({"memory.available": "100Mi", "nodefs.inodesFree": "5%"}));
    assert_eq!(config.get("shutdownGracePeriodCriticalPods"), None);
}

#[test]
fn an_unknown_field_is_a_warning_with_the_nearest_name() {
    let config = whole(json!({"kubelet": {"flag": ["--v=9"]}, "featureGates": {"FastImagePul": true}}));
    let planned = Machine::new(34).plan(&config);
    assert_has(&planned.notes(), "unknown field spec.kubelet.flag is ignored; the nearest known one is flags");
    assert_has(&planned.notes(), "spec.featureGates.FastImagePul is ignored; the nearest known one is FastImagePull");
    assert_eq!(planned.flag("v"), None);
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    let without = |field: &str| {
        let mut cluster = cluster_fields();
        cluster.as_object_mut().unwrap().remove(field);
        partial(json!({"cluster": cluster}))
    };
    let mut outpost = cluster_fields();
    outpost["enableOutpost"] = true.into();
    let yaml = whole_yaml();
    let broken = format!("{HEAD}spec: [");
    for (config, cause) in [
        (partial(json!({"cluster": outpost})), "spec.cluster.id"),
        (without("name"), "spec.cluster.name"),
        (without("apiServerEndpoint"), "apiServerEndpoint"),
        (without("certificateAuthority"), "certificateAuthority"),
        (without("cidr"), "cidr"),
        (whole(json!({})).replace("v1alpha1", "v2"), "node.eks.aws/v1alpha1"),
        (format!("kind: Pod\n---\n{yaml}"), "document 1"),
        (mime(&[(MEDIA_TYPE, yaml.as_str()), (MEDIA_TYPE, broken.as_str())]), "(part 2): not valid YAML"),
        (whole(json!({"kubelet": {"flags": "--v=2"}})), "spec.kubelet.flags: expected a list"),
        (whole(json!({"kubelet": {"flags": ["--container-runtime=remote"]}})), "removed in kubelet 1.27"),
        (whole(json!({"instance": {"localStorage": {"strategy": "RAID5"}}})), "strategy"),
        (whole(json!({"containerd": {"config": "\n[a"}})), "spec.containerd.config: line 2"),
        (whole(json!({"kubelet": {"maxPodsExpression": "max_pods +"}})), "not valid CEL"),
    ] {
        assert_has(&Machine::new(34).refusal(&config), cause);
    }
}

/// kubelet exits when both are set.
#[test]
fn shutdown_by_priority_replaces_the_default_periods() {
    let fields = json!({"shutdownGracePeriodByPodPriority": [{"priority": 0, "shutdownGracePeriodSeconds": 45}]});
    let config = Machine::new(34).plan(&whole(json!({"kubelet": {"config": fields}}))).kubelet_config();
    let about_shutdown = config.as_object().unwrap().keys().filter(|field| field.contains("shutdown"));
    assert_eq!(Vec::from_iter(about_shutdown.cloned()), ["shutdownGracePeriodByPodPriority"]);
}

#[test]
fn a_number_with_a_leading_zero_is_octal_as_for_nodeadm() {
    let config = format!("{HEAD}spec:\n  containerd:\n    baseRuntimeSpec:\n      process: {{user: {{umask: 022}}}}\n");
    assert_eq!(load(config).unwrap().containerd.base_runtime_spec["process"]["user"]["umask"], 18);
}
