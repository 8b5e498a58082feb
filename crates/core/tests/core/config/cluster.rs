//! The rules of `[cluster]`, and the types that it parses into.

use super::{CA, TOKEN, accepted, assert_refused, cluster_toml, refusal};
use nodestrap_core::cloud::ManagedCluster;
use nodestrap_core::config::{Cluster, Login, Trust, is_bootstrap_token, layer::Layer, merge::merge};

const SERVER: &str = "api-server = 'https://api.example.test'";
const CA_FILE: &str = "ca-file = '/ca.pem'";
const TOKEN_FILE: &str = "bootstrap-token-file = '/token'";
const RANGE: &str = "service-cidr = '10.100.0.0/16'";

/// `[cluster]` with these lines, of which the first is line 2.
fn table(lines: &[&str]) -> String {
    format!("[cluster]\n{}\n", lines.join("\n"))
}

fn parsed(lines: &[&str]) -> Cluster {
    accepted(table(lines)).cluster.unwrap()
}

#[test]
fn a_table_that_lacks_a_part_says_which_key_to_add() {
    let add_login = "add one of bootstrap-token, bootstrap-token-file, eks-name, kubeconfig and exec";
    assert_eq!(refusal(table(&[])), format!("config:1: cluster: {add_login}"));
    assert_refused(table(&[SERVER, CA_FILE]), add_login);
    assert_refused(table(&[TOKEN_FILE]), "cluster: add api-server");
    assert_refused(table(&[TOKEN_FILE, SERVER]), "cluster: add one of ca-file, ca-data and ca-hash");
    assert_refused(table(&["eks-name = 'demo'"]), "cluster: add service-cidr; on EKS it has no default");
}

#[test]
fn keys_that_exclude_each_other_are_both_named() {
    assert_eq!(
        refusal(table(&[CA_FILE, &format!("ca-data = '''{CA}'''")])),
        "config:3: cluster.ca-data: it cannot go with config:2: cluster.ca-file; keep one"
    );
    assert_refused(table(&[CA_FILE, "ca-hash = 'x'"]), "cluster.ca-hash: it cannot go with");
    for login in ["bootstrap-token = 'x'", "eks-name = 'x'", "kubeconfig = '/x'", "exec.command = 'x'"] {
        assert_refused(table(&[RANGE, TOKEN_FILE, login]), "it cannot go with");
    }
}

#[test]
fn faults_are_reported_in_a_fixed_order() {
    let valid_token = format!("bootstrap-token = '{TOKEN}'");
    let mut lines = ["api-server = 'x'", "bootstrap-token = 'x'", "service-cidr = 'x'", "ca-file = 'x'"];
    let steps = [
        ("cluster.api-server", SERVER),
        ("cluster.bootstrap-token", valid_token.as_str()),
        ("cluster.service-cidr", RANGE),
        ("cluster.ca-file", CA_FILE),
    ];
    for (index, (key, mended)) in steps.into_iter().enumerate() {
        assert_refused(table(&lines), key);
        lines[index] = mended;
    }
    accepted(table(&lines));
}

#[test]
fn the_server_is_a_plain_https_url_and_keeps_its_spelling() {
    let cluster = parsed(&["api-server = 'https://API.example.test:443'", CA_FILE, TOKEN_FILE]);
    assert_eq!(cluster.server(), Some("https://API.example.test:443"));
    assert_eq!(cluster.kubeconfig(), None);
    assert!(matches!(cluster.trust(), Some(Trust::File(path)) if path == "/ca.pem"));
    assert!(matches!(cluster.login(), Some(Login::TokenFile(path)) if path == "/token"));

    for url in
        ["http://a.test", "a.test:6443", "https:a.test", " https://a.test", "https://u:p@a.test", "https://a.test?x"]
    {
        let server = format!("api-server = '{url}'");
        assert_refused(table(&[&server, CA_FILE, TOKEN_FILE]), "cluster.api-server: write it as https://HOST:PORT");
    }
}

#[test]
fn a_kubeconfig_needs_no_other_key_but_takes_a_server_and_a_ca() {
    let alone = parsed(&["kubeconfig = '/k'"]);
    assert_eq!(alone.kubeconfig(), Some("/k"));
    assert!(alone.server().is_none() && alone.trust().is_none() && alone.login().is_none());

    let full = parsed(&["kubeconfig = '/k'", SERVER, CA_FILE]);
    assert_eq!(full.server(), Some("https://api.example.test"));
    assert!(matches!(full.trust(), Some(Trust::File(_))));
}

#[test]
fn a_ca_hash_is_sha256_and_needs_a_bootstrap_token() {
    let hash = format!("ca-hash = ' SHA256:{} '", "AB".repeat(32));
    let expected = format!("sha256:{}", "ab".repeat(32));
    let token = format!("bootstrap-token = '{TOKEN}'");
    for login in [TOKEN_FILE, token.as_str()] {
        let cluster = parsed(&[SERVER, login, &hash]);
        assert!(matches!(cluster.trust(), Some(Trust::Hash(hashes)) if *hashes == [expected.as_str()]));
    }
    assert_refused(table(&[SERVER, "exec.command = 'a'", &hash]), "it needs a bootstrap token");

    let too_long = format!("sha512:{}", "a".repeat(128));
    let not_hex = format!("sha256:{}", "g".repeat(64));
    for wrong in ["sha256:abc", too_long.as_str(), not_hex.as_str()] {
        assert_refused(table(&[SERVER, TOKEN_FILE, &format!("ca-hash = '{wrong}'")]), "64 hex digits");
    }
}

#[test]
fn several_ca_hashes_are_a_list_or_joined_by_commas() {
    let [old, new] = ["a", "b"].map(|digit| format!("sha256:{}", digit.repeat(64)));
    for written in [format!("'{old}, {new}'"), format!("['{old}', '{new}']"), format!("['{old},{new}']")] {
        let cluster = parsed(&[SERVER, TOKEN_FILE, &format!("ca-hash = {written}")]);
        assert!(
            matches!(cluster.trust(), Some(Trust::Hash(hashes)) if *hashes == [old.as_str(), new.as_str()]),
            "{written}"
        );
    }
    for wrong in ["[]".to_owned(), "''".to_owned(), format!("'{old},'"), format!("['{old}', 'sha256:abc']")] {
        assert_refused(table(&[SERVER, TOKEN_FILE, &format!("ca-hash = {wrong}")]), "64 hex digits");
    }
    assert_refused(table(&[SERVER, TOKEN_FILE, "ca-hash = 1"]), "cluster.ca-hash: expected text, or a list of texts");
}

#[test]
fn a_later_list_of_ca_hashes_withdraws_the_earlier() {
    let [old, new] = ["a", "b"].map(|digit| format!("sha256:{}", digit.repeat(64)));
    let first = Layer::from_toml("a", &table(&[SERVER, TOKEN_FILE, &format!("ca-hash = ['{old}']")])).unwrap();
    let second = Layer::from_toml("b", &format!("cluster.ca-hash = ['{new}']")).unwrap();
    let cluster = merge(&[first, second]).unwrap().cluster.unwrap();
    assert!(matches!(cluster.trust(), Some(Trust::Hash(hashes)) if *hashes == [new]));
}

#[test]
fn an_outpost_needs_an_eks_cluster_and_its_id() {
    let outpost = "eks-outpost = true";
    assert_refused(table(&[SERVER, CA_FILE, TOKEN_FILE, outpost]), "cluster.eks-outpost: it needs eks-name");
    assert_refused(table(&[SERVER, CA_FILE, RANGE, "eks-name = 'demo'", outpost]), "spec.cluster.id");
    assert_refused(table(&[SERVER, CA_FILE, RANGE, "eks-name = 'demo'", outpost, "eks-id = '-a'"]), "cluster.eks-id");
}

#[test]
fn every_wrong_value_is_reported_at_once() {
    let message = refusal(table(&["api-server = 'x'", "ca-data = 'x'", "bootstrap-token = 'x'", "service-cidr = 'x'"]));
    for key in ["api-server", "ca-data", "bootstrap-token", "service-cidr"] {
        assert!(message.contains(&format!("cluster.{key}: ")), "{message}");
    }
}

#[test]
fn ca_data_becomes_certificates() {
    let cluster = accepted(cluster_toml()).cluster.unwrap();
    assert!(matches!(cluster.trust(), Some(Trust::Certificates(certificates)) if !certificates.is_empty()));

    let damaged = format!("ca-data = '''{}{}'''", &CA[..120], &CA[200..]);
    let message = refusal(table(&[SERVER, TOKEN_FILE, &damaged]));
    assert!(message.contains("cluster.ca-data") && message.contains("damaged"), "{message}");
}

#[test]
fn a_token_has_one_form_and_is_never_quoted() {
    assert!(is_bootstrap_token("az09az.az09az09az09az09"));
    for wrong in [
        "abcde.0123456789abcdef",
        "abcdefg.0123456789abcdef",
        "abcdef.0123456789abcde",
        "abcdef.0123456789abcdefg",
        "Abcdef.0123456789abcdef",
        "abcdef-0123456789abcdef",
    ] {
        assert!(!is_bootstrap_token(wrong), "{wrong}");
    }

    let short = &TOKEN[..TOKEN.len() - 1];
    assert_eq!(
        refusal(cluster_toml().replace(TOKEN, short)),
        "config:3: cluster.bootstrap-token: a bootstrap token is 6 lower-case letters or digits, a dot, and 16 more"
    );
    assert_refused(cluster_toml().replace(TOKEN, &TOKEN.to_uppercase()), "lower-case");

    let padded = accepted(cluster_toml().replace(TOKEN, &format!(" {TOKEN} "))).cluster.unwrap();
    assert!(matches!(padded.login(), Some(Login::Token(token)) if token.expose() == TOKEN));
}

#[test]
fn the_first_service_range_counts_and_holds_at_least_16_addresses() {
    let with_range = |text: &str| format!("{}service-cidr = '{text}'", cluster_toml());
    for (text, first, has_ipv6) in [
        ("10.96.0.5/28", "10.96.0.0/28", false),
        ("fd00::/124", "fd00::/124", true),
        ("10.96.0.0/12, fd00::/128", "10.96.0.0/12", true),
    ] {
        let cluster = accepted(with_range(text)).cluster.unwrap();
        assert_eq!(cluster.service_range.unwrap().to_string(), first);
        assert_eq!(cluster.has_ipv6_services, has_ipv6, "{text}");
    }
    for text in ["10.96.0.0", "10.96.0.0/29", "fd00::/125", "10.96.0.0/12,x", ""] {
        assert_refused(with_range(text), "cluster.service-cidr: write a range of at least 16 addresses");
    }
    let unset = accepted(cluster_toml()).cluster.unwrap();
    assert!(unset.service_range.is_none() && !unset.has_ipv6_services);
}

#[test]
fn a_credential_plugin_needs_a_command_and_a_known_version() {
    let cluster = parsed(&[SERVER, CA_FILE, "exec.command = 'a'"]);
    assert!(matches!(cluster.login(), Some(Login::Exec(exec)) if exec.api_version.ends_with("/v1beta1")));
    assert_refused(table(&[SERVER, CA_FILE, "exec = {}"]), "cluster.exec: add command");
    assert_refused(table(&[SERVER, CA_FILE, "exec = {command = 'a', api-version = 'v1'}"]), "exec.api-version");
}

#[test]
fn an_eks_name_brings_the_defaults_of_a_managed_cluster() {
    let eks = table(&[SERVER, CA_FILE, RANGE, "eks-name = 'demo'"]);
    let config = accepted(&eks);
    assert!(matches!(config.managed_cluster(), Some(ManagedCluster::Eks { name, outpost_id: None }) if name == "demo"));
    assert_eq!(config.name_template(), Some("{private-dns-name}"));
    assert_eq!(config.credential_providers()[0].1, "/etc/eks/image-credential-provider/ecr-credential-provider");

    let with_provider = |path: &str| accepted(format!("{eks}[kubelet]\necr-credential-provider = '{path}'"));
    assert_eq!(with_provider("").credential_providers(), []);
    assert_eq!(with_provider("/opt/ecr").credential_providers()[0].1, "/opt/ecr");

    let unmanaged = accepted(cluster_toml());
    assert!(unmanaged.managed_cluster().is_none() && unmanaged.credential_providers().is_empty());
    for name in ["", "-demo", "my demo"] {
        assert_refused(eks.replace("demo", name), "cluster.eks-name: give the cluster's name");
    }
}

#[test]
fn paths_are_absolute_and_do_not_climb() {
    for path in ["k", "/a/../k", "/a\\tb"] {
        let kubeconfig = format!("kubeconfig = \"{path}\"");
        assert_refused(table(&[&kubeconfig]), "cluster.kubeconfig: give an absolute path, without `..`");
    }
    parsed(&["kubeconfig = '/a..b/k'"]);
    assert_refused(table(&[SERVER, CA_FILE, "bootstrap-token-file = 't'"]), "give an absolute path");
}
