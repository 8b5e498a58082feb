//! How layers combine, and how the result is shown.

use super::{TOKEN, accepted, cluster_toml, refusal};
use nodestrap_core::config::merge::{merge, merge_partial};
use nodestrap_core::config::{Config, layer::Layer, show};
use serde_json::json;

/// Merges two TOML texts, named `a` and `b`.
fn merged(first: &str, second: &str) -> Config {
    merge(&[Layer::from_toml("a", first).unwrap(), Layer::from_toml("b", second).unwrap()]).unwrap()
}

#[test]
fn tables_merge_and_lists_append_except_where_a_list_is_one_value() {
    let layer = |name: &str| {
        format!(
            "node = {{ taints = ['{name}:NoSchedule'], labels = {{ {name} = '' }} }}
            kubelet.config = {{ clusterDNS = ['{name}'], featureGates = {{ {name} = true }} }}
            containerd = {{ config.imports = ['{name}'], base-runtime-spec.mounts = ['{name}'] }}
            cluster.exec.args = ['{name}']
            dns.domains = ['{name}']"
        )
    };
    let layers = ["a", "b"].map(|name| Layer::from_toml(name, &layer(name)).unwrap());
    assert_eq!(
        merge_partial(&layers).unwrap().origins.merged,
        json!({
            "node": {"taints": ["a:NoSchedule", "b:NoSchedule"], "labels": {"a": "", "b": ""}},
            "kubelet": {"config": {"clusterDNS": ["b"], "featureGates": {"a": true, "b": true}}},
            "containerd": {"config": {"imports": ["b"]}, "base-runtime-spec": {"mounts": ["b"]}},
            "cluster": {"exec": {"args": ["b"]}},
            "dns": {"domains": ["b"]},
        })
    );
    let mounts = merged("storage.disabled-mounts = ['kubelet']", "storage.disabled-mounts = []");
    assert!(mounts.storage.disabled_mounts.is_empty());
}

#[test]
fn each_value_keeps_the_source_and_line_that_set_it_last() {
    let config = merged("node.name = 'a'\nkubelet.args = ['--v=1']", "kubelet.args = [\n'--v=2']\nnode.name = 'b'");
    assert_eq!(config.origins.sources, ["a", "b"]);
    assert_eq!(config.at("cloud.timeout"), "cloud.timeout");
    assert_eq!(config.wrong("node.name", "why").to_string(), "b:3: node.name: why");
    assert_eq!(
        show::as_json(&config)["sources"],
        json!({"kubelet.args[0]": "a:2", "kubelet.args[1]": "b:2", "node.name": "b:3"})
    );
}

#[test]
fn settings_are_one_source_without_lines() {
    let layers = ["node.name=a", "node.labels.'a.b'=c"].map(|setting| Layer::from_setting(setting).unwrap());
    let config = merge(&layers).unwrap();
    assert_eq!(config.origins.sources, ["--set"]);
    assert_eq!(config.at("node.name"), "--set: node.name");
    assert_eq!(config.node.labels["a.b"], "c");
}

#[test]
fn a_bad_setting_says_why() {
    for (setting, words) in [
        ("node.name", "--set takes KEY=VALUE"),
        ("node.nme=a", "--set: unknown key `node.nme`; the nearest known key is `name`"),
        ("a b=c", "is not a key"),
        ("#a=c", "is not a key"),
        ("\nnode.name=a", "is not a key"),
        ("node.name=['a']", "node.name: expected text"),
        ("node.name={a=1}", "node.name: expected text"),
        ("kubelet.version=new", "\"new\" is not a version"),
    ] {
        let message = Layer::from_setting(setting).unwrap_err().to_string();
        assert!(message.contains(words), "{setting}: {message}");
    }
}

#[test]
fn shown_toml_gives_each_value_its_source() {
    let first = "kubelet.args = ['--v=1']\nnode.spot.taints = ['a:NoSchedule']\naddon = [{ source = '/a' }]";
    let second = "kubelet.args = ['--v=2']\nkubelet.config = {}\naddon = [{ source = '/b' }]";
    let expected = r#"[[addon]]
source = "/a"  # a:3

[[addon]]
source = "/b"  # b:3

[kubelet]
args = [
  "--v=1",  # a:1
  "--v=2",  # b:1
]

[kubelet.config]

[node.spot]
taints = ["a:NoSchedule"]  # a:2
"#;
    assert_eq!(show::as_toml(&merged(first, second)), expected);
}

#[test]
fn a_shown_config_holds_no_secret() {
    let variables = "[kubelet.environment]\nHTTPS_PROXY = 'http://me:hunter22@p.test'\nAPI_TOKEN = 's3cr3t-value'\n";
    let hook = "[[agent.hook]]\nurl = 'https://chat.example.test/planted'\n";
    let config = accepted(format!("{}{variables}{hook}", cluster_toml()));
    for shown in [show::as_toml(&config), show::as_json(&config).to_string()] {
        for secret in [&TOKEN[7..], "hunter22", "s3cr3t", "planted"] {
            assert!(!shown.contains(secret), "{shown}");
        }
        assert!(shown.contains("http://me:<redacted>@p.test"), "{shown}");
    }
    assert!(show::as_toml(&config).contains("api-server = \"https://api.example.test\"  # config:2\n"));
}

#[test]
fn a_config_knows_its_secrets_wherever_they_are_quoted() {
    let text = "
        cluster = { bootstrap-token = 'planted1', exec.env.CLIENT_SECRET = 'planted2' }
        environment.default.HTTP_PROXY = 'http://user:planted3@p.test'
        kubelet.environment.VAULT_TOKEN = 'planted4'
        kubelet.config.staticPodURLHeader.Authorization = ['planted5']
        containerd.config.auth.password = 'planted6'
        images.auth = [{ registry = 'a.test', username = 'ordinary', password = 'planted7' }]
        agent.hook = [{ url = 'planted8' }]";
    let layers =
        [Layer::from_toml("a", text).unwrap(), Layer::from_setting("cluster.bootstrap-token=planted9").unwrap()];
    let secrets = merge_partial(&layers).unwrap().origins.secrets;
    for number in 1..=9 {
        assert_eq!(secrets.redact(&format!("planted{number}")), "<redacted>", "{number}");
    }
    assert_eq!(secrets.redact("ordinary"), "ordinary");
}

#[test]
fn a_refusal_masks_the_config_s_own_secrets() {
    let message = refusal("kubelet.environment.VAULT_TOKEN = 'planted1'\nimages.arch = 'planted1'");
    assert!(message.contains("images.arch") && !message.contains("planted1"), "{message}");
}
