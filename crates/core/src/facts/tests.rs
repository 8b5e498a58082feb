use super::*;
use crate::config::{layer::Layer, merge::merge};
use crate::model::cert::Cert;
use serde_json::json;

const CLUSTER_CA: &str = include_str!("testdata/cluster-ca.pem");
const OTHER_CA: &str = include_str!("testdata/other-ca.pem");
/// For `system:node:worker`, signed by `CLUSTER_CA`.
const WORKER_CERTIFICATE: &str = include_str!("testdata/worker.pem");
const SERVER: &str = "https://api.example.test";
const TOKEN: &str = "abcdef.0123456789abcdef";

fn aws_json() -> Value {
    json!({
        "instance-id": "i-0123456789abcdef0",
        "instance-type": "m7g.large",
        "lifecycle": "spot",
        "region": "us-east-1",
        "zone": "us-east-1a",
        "zone-id": "use1-az1",
        "ami-id": "ami-0abc",
        "arch": "arm64",
        "local-hostname": "ip-10-0-2-15.example.test",
        "local-ipv4": "10.0.2.15",
        "ipv6": "2001:db8::15",
        "private-dns-name": "ip-10-0-2-15.ec2.internal",
        "target-lifecycle-state": "Warmed:Stopped",
        "eni-limits": {"interfaces": 3, "addresses-per-interface": 10},
    })
}

fn facts(json: Value) -> Facts {
    serde_json::from_value(json).unwrap()
}

fn config_with_login(login: &str) -> Config {
    let text = format!("[cluster]\napi-server = {SERVER:?}\nca-file = \"/ca.pem\"\n{login}\n");
    merge(&[Layer::from_toml("a.toml", &text).unwrap()]).unwrap()
}

#[test]
fn the_aws_object_is_printed_as_it_was_recorded() {
    assert_eq!(json!(facts(json!({"aws": aws_json()})))["aws"], aws_json());
    assert_eq!(json!(facts(json!({}))).get("aws"), Some(&Value::Null));
}

#[test]
fn each_placeholder_has_the_value_of_the_field_with_its_name() {
    let instance = facts(json!({"aws": aws_json()})).instance.unwrap();
    for (name, value) in aws_json().as_object().unwrap() {
        let is_placeholder = !["arch", "target-lifecycle-state", "eni-limits"].contains(&name.as_str());
        let expected = if is_placeholder { value.as_str() } else { None };
        assert_eq!(instance.placeholder(name).as_deref(), expected, "{name}");
        assert_eq!(Instance::example("spot").placeholder(name).is_some(), is_placeholder, "{name}");
    }
    assert_eq!(instance.provider_id_template(), "aws:///{zone}/{instance-id}");
}

#[test]
fn an_unknown_field_in_recorded_facts_is_refused() {
    let mut aws = aws_json();
    aws["instance-name"] = "a".into();
    assert!(serde_json::from_value::<Facts>(json!({"aws": aws})).is_err());
    assert!(serde_json::from_value::<Facts>(json!({"instance": aws_json()})).is_err());
}

#[test]
fn the_instance_s_architecture_wins_over_the_host_s() {
    assert_eq!(facts(json!({"host": {"arch": "amd64"}, "aws": aws_json()})).arch(), "arm64");
    assert_eq!(facts(json!({"host": {"arch": "amd64"}})).arch(), "amd64");
}

#[test]
fn only_a_warmed_lifecycle_state_means_a_warm_pool() {
    let in_state = |state: Option<&str>| {
        let mut aws = aws_json();
        aws["target-lifecycle-state"] = json!(state);
        facts(json!({"aws": aws}))
    };
    assert!(in_state(Some("Warmed:Running")).is_warming());
    assert!(!in_state(Some("InService")).is_warming());
    assert!(!in_state(None).is_warming());
    assert!(!Facts::default().is_warming());
    assert!(in_state(Some("InService")).instance.unwrap().is_in_scaling_group());
    assert!(!in_state(None).instance.unwrap().is_in_scaling_group());
}

#[test]
fn public_facts_mask_the_known_secrets_in_files() {
    let mut secrets = Secrets::new();
    secrets.add("correct-horse");
    let public = facts(json!({"files": {"/etc/note": "say correct-horse"}})).public(&secrets);
    assert_eq!(public["files"]["/etc/note"], format!("say {MASK}"));
}

#[test]
fn a_token_in_the_config_needs_no_file() {
    let config = config_with_login(&format!("bootstrap-token = \" {TOKEN} \""));
    assert_eq!(Facts::default().bootstrap_token(&config).unwrap().as_deref(), Some(TOKEN));
    assert_eq!(Facts::default().bootstrap_token(&Config::default()).unwrap(), None);
}

#[test]
fn a_token_file_holds_only_the_token_or_is_masked() {
    let config = config_with_login("bootstrap-token-file = \"/token\"");
    let token_from = |json: Value| facts(json).bootstrap_token(&config).map_err(|error| error.to_string());
    let masked = format!("abcdef.{MASK}");
    assert_eq!(token_from(json!({"files": {"/token": format!("{TOKEN}\n")}})), Ok(Some(TOKEN.to_owned())));
    assert_eq!(token_from(json!({"files": {"/token": masked}})), Ok(Some(masked.clone())));
    assert_eq!(token_from(json!({"unreadable": ["/token"]})), Ok(Some(MASK.to_owned())));
    assert!(token_from(json!({"files": {"/token": "a word"}})).unwrap_err().contains("must hold only the token"));
    assert!(token_from(json!({})).unwrap_err().contains("/token does not exist"));
}

fn worker_credentials() -> Credentials {
    let contents_of = |path: &str| match path {
        "/kubeconfig" => Some(json!({"clusters": [{"name": "a", "cluster": {"server": SERVER}}]}).to_string()),
        "/pki/kubelet-client-current.pem" => Some(WORKER_CERTIFICATE.to_owned()),
        _ => None,
    };
    Credentials::read(contents_of, Some("/kubeconfig"), "/pki")
}

#[test]
fn credentials_are_read_from_kubelet_s_files_unless_those_are_damaged() {
    let whole = worker_credentials();
    assert!(whole.kubeconfig);
    assert_eq!(whole.server.as_deref(), Some(SERVER));
    assert_eq!(whole.certificate.as_deref(), Some(WORKER_CERTIFICATE));

    let damaged = Credentials::read(|_| Some("{}".to_owned()), Some("/kubeconfig"), "/pki");
    assert!(!damaged.kubeconfig);
    assert_eq!(damaged.certificate, None);
    assert_eq!(damaged.foreign(Some(SERVER), None, "worker"), None);
}

#[test]
fn credentials_are_foreign_by_server_then_ca_then_name() {
    let credentials = worker_credentials();
    let why = |server: &str, ca: &str, node_name: &str| {
        let ca = Cert::bundle(ca).unwrap();
        credentials.foreign(Some(server), Some(ca.as_slice()), node_name)
    };
    assert_eq!(why("https://api.example.test:443/", CLUSTER_CA, "worker"), None);
    assert_eq!(why(SERVER, &format!("{OTHER_CA}{CLUSTER_CA}"), "worker"), None);
    assert_eq!(credentials.foreign(Some(SERVER), None, "worker"), None);
    assert_eq!(
        why("https://other.example.test", OTHER_CA, "other").unwrap(),
        "kubelet's credentials belong to another cluster or address, https://api.example.test"
    );
    assert_eq!(
        why(SERVER, OTHER_CA, "other").unwrap(),
        "kubelet's credentials belong to another cluster, with another CA"
    );
    assert_eq!(
        why(SERVER, CLUSTER_CA, "other").unwrap(),
        "kubelet's certificate is for system:node:worker, not system:node:other"
    );
}
