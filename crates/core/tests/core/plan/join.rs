//! The CA and the credentials with which kubelet joins.

use super::*;
use nodestrap_core::model::text::base64;

const CA_FILE: &str = "/etc/kubernetes/pki/ca.crt";
const BOOTSTRAP: &str = "/etc/kubernetes/bootstrap-kubelet.conf";
const KUBECONFIG: &str = "/var/lib/kubelet/kubeconfig";
const READY: &str = "cluster.kubeconfig = '/k'";

fn from_files(ca_file: &str) -> String {
    format!("[cluster]\napi-server = 'https://a.test'\nca-file = '{ca_file}'\nbootstrap-token-file = '/token'")
}

/// A machine that has a kubeconfig at /k, whose cluster has these further fields.
fn with_kubeconfig(mut cluster: Value) -> Machine {
    cluster["server"] = "https://a.test".into();
    let kubeconfig = json!({"clusters": [{"cluster": cluster}], "users": [{"user": {"token": "plain-words"}}]});
    Machine::kubeadm(34).file("/k", &kubeconfig.to_string())
}

#[test]
fn the_ca_is_copied_unless_it_is_already_in_place() {
    let machine = Machine::new(34).file("/token", TOKEN).file("/ca", CA).file(CA_FILE, CA);
    assert_eq!(machine.plan(&from_files("/ca")).plan.files[CA_FILE].restarts, ["kubelet.service"]);
    assert!(!machine.plan(&from_files(CA_FILE)).has(CA_FILE));
    assert!(machine.plan(&from_files(CA_FILE)).plan.uncertain.is_empty());
    assert_has(&machine.refusal(&from_files("/absent")), "/absent does not exist");
    assert_has(&machine.refusal(&from_files("/token")), "cluster.ca-file");
}

#[test]
fn what_rests_on_an_unreadable_file_is_uncertain() {
    let uncertain = |machine: Machine, config: &str| Vec::from_iter(machine.plan(config).plan.uncertain);
    let readable = || Machine::new(34).file("/token", TOKEN).file("/ca", CA);
    assert!(uncertain(readable(), &from_files("/ca")).is_empty());
    assert_eq!(uncertain(readable().unreadable("/ca"), &from_files("/ca")), [CA_FILE]);
    assert_eq!(uncertain(readable().unreadable("/token"), &from_files("/ca")), [BOOTSTRAP]);
    assert_eq!(uncertain(readable().unreadable("/k"), READY), [KUBELET_CONFIG, CA_FILE]);
    assert_eq!(uncertain(readable().unreadable(CONTAINERD_CONFIG), &cluster("")), [CONTAINERD_CONFIG]);
}

#[test]
fn a_ready_kubeconfig_gives_the_ca() {
    let inline = with_kubeconfig(json!({"certificate-authority-data": base64(CA.as_bytes())})).plan(READY);
    assert!(inline.has(CA_FILE));
    let named = with_kubeconfig(json!({"certificate-authority": "/site/ca"})).plan(READY);
    assert_eq!(named.kubelet_config()["authentication"]["x509"]["clientCAFile"], "/site/ca");
    assert!(!named.has(CA_FILE));
    assert_has(&with_kubeconfig(json!({})).refusal(READY), "/k names no CA");
    assert_has(&Machine::new(34).file("/k", "a: b").refusal(READY), "names no server");
}

#[test]
fn without_a_token_kubeadm_s_bootstrap_file_is_switched_off() {
    let planned = with_kubeconfig(json!({"certificate-authority": "/site/ca"})).plan(READY);
    assert_eq!(planned.flag("bootstrap-kubeconfig").unwrap(), "");
    assert!(!planned.plan.runtime.identity().contains(&"/k".to_owned()));

    let with_token = Machine::kubeadm(34).plan(&cluster(""));
    assert_eq!(with_token.flag("bootstrap-kubeconfig").unwrap(), BOOTSTRAP);
    let certificates = ["kubelet-client-current.pem", "kubelet-server-current.pem", "kubelet.crt", "kubelet.key"];
    let mut identity = certificates.map(|name| format!("/var/lib/kubelet/pki/{name}")).to_vec();
    identity.push(KUBECONFIG.into());
    assert_eq!(with_token.plan.runtime.identity(), identity);
}

#[test]
fn a_plan_carries_the_secrets_that_it_read() {
    let from_kubeconfig = with_kubeconfig(json!({"certificate-authority": "/site/ca"})).plan(READY);
    assert_eq!(from_kubeconfig.plan.secrets.redact("a plain-words b"), "a <redacted> b");
    let from_config = Machine::new(34).plan("kubelet.environment.DB_PASSWORD = 'other-words'");
    assert_eq!(from_config.plan.secrets.redact("a other-words b"), "a <redacted> b");
}

#[test]
fn credentials_for_another_server_are_foreign() {
    let foreign = |server: &str| {
        let machine = Machine::new(34).with(|facts| facts.credentials.server = Some(server.into()));
        machine.plan(&cluster("")).plan.foreign_credentials
    };
    assert_eq!(foreign("https://api.example.test"), None);
    assert_has(&foreign("https://old.example.test").unwrap(), "another cluster");
}
