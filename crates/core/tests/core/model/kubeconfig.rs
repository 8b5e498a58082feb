//! The forms of a kubeconfig. What is expected of each is what kubectl 1.34 does with it.

use jiff::Timestamp;
use nodestrap_core::model::{json::merge, kubeconfig::Kubeconfig, proxy_env::Environment};
use serde_json::{Value, json};

const V1: &str = "client.authentication.k8s.io/v1";

fn file(cluster: Value, user: Value) -> Value {
    let mut whole_cluster = json!({"server": "https://api.test"});
    merge(&mut whole_cluster, &cluster);
    json!({
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "k", "user": "u"}}],
        "clusters": [{"name": "k", "cluster": whole_cluster}],
        "users": [{"name": "u", "user": user}],
    })
}

fn parse(cluster: Value, user: Value) -> Kubeconfig {
    Kubeconfig::parse(&file(cluster, user).to_string(), "/etc/k/config").unwrap()
}

fn plugin(changes: Value) -> Value {
    let mut exec = json!({"apiVersion": V1, "command": "login", "interactiveMode": "Never"});
    merge(&mut exec, &changes);
    json!({"exec": exec})
}

fn refusal(file: &Value) -> String {
    Kubeconfig::check(&file.to_string()).unwrap_err().to_string()
}

#[test]
fn a_current_context_that_is_not_in_the_file_is_refused_by_name() {
    let mut file = file(json!({}), json!({}));
    file["current-context"] = "prod".into();
    assert!(refusal(&file).contains("\"prod\""));
    assert!(Kubeconfig::parse(&file.to_string(), "").is_err());
}

#[test]
fn a_context_without_a_user_borrows_no_other_user_s_login() {
    let mut file = file(json!({}), json!({"token": "t"}));
    file["contexts"][0]["context"] = json!({"cluster": "k"});
    assert!(Kubeconfig::parse(&file.to_string(), "").unwrap().token.is_none());
}

#[test]
fn a_file_that_client_go_cannot_load_is_refused() {
    let cases = [
        (json!({"current-context": ""}), "no current-context"),
        (json!({"apiVersion": "v2"}), "apiVersion"),
        (json!({"kind": "Pod"}), "kind"),
        (json!({"users": [{"name": "u"}, {"name": "u"}]}), "two of its users"),
    ];
    for (change, cause) in cases {
        let mut file = file(json!({}), json!({}));
        merge(&mut file, &change);
        assert!(refusal(&file).contains(cause), "{change}");
    }
}

#[test]
fn a_cluster_or_user_that_client_go_cannot_use_is_refused() {
    let clusters = [
        (json!({"certificate-authority": "a", "certificate-authority-data": "eA=="}), "certificate-authority-data"),
        (json!({"certificate-authority": "a", "insecure-skip-tls-verify": true}), "insecure"),
        (json!({"proxy-url": "127.0.0.1:3128"}), "proxy-url"),
        (json!({"proxy-url": "socks5h://proxy.test"}), "proxy-url"),
    ];
    for (cluster, cause) in clusters {
        assert!(refusal(&file(cluster, json!({}))).contains(cause), "{cause}");
    }
    let users = [
        (json!({"client-certificate": "a"}), "without a key"),
        (json!({"client-certificate": "a", "client-key": "a", "client-key-data": "eA=="}), "client-key-data"),
        (json!({"token": "t", "username": "a"}), "both a token"),
        (json!({"as-uid": "1"}), "add `as`"),
        (json!({"as-groups": ["a"]}), "add `as`"),
        (plugin(json!({"command": ""})), "no command"),
        (plugin(json!({"apiVersion": "v1"})), "apiVersion"),
        (plugin(json!({"env": [{"name": ""}]})), "no name"),
        (plugin(json!({"interactiveMode": null})), "interactiveMode"),
        (plugin(json!({"interactiveMode": "never"})), "interactiveMode"),
        (plugin(json!({"interactiveMode": "Always"})), "interactiveMode"),
    ];
    for (user, cause) in users {
        assert!(refusal(&file(json!({}), user)).contains(cause), "{cause}");
    }
}

#[test]
fn unusual_but_valid_users_are_accepted() {
    let users = [
        json!(null),
        json!({"token": "t", "client-key": "a", "client-key-data": "eA=="}),
        json!({"token": "t", "tokenFile": "a", "as": "b", "as-groups": null}),
        plugin(json!({"apiVersion": format!("{V1}beta1"), "interactiveMode": null, "env": [{"name": "A"}]})),
    ];
    for user in users {
        assert!(Kubeconfig::check(&file(json!({}), user.clone()).to_string()).is_ok(), "{user}");
    }
}

#[test]
fn proxy_url_beats_the_environment_and_no_proxy() {
    let proxy = |cluster: Value, no_proxy: &str| {
        let environment =
            Environment::from([("HTTPS_PROXY".into(), "a.test".into()), ("NO_PROXY".into(), no_proxy.into())]);
        parse(cluster, json!({})).proxy(&environment).map(String::from)
    };
    assert_eq!(proxy(json!({}), "").unwrap(), "http://a.test/");
    assert_eq!(proxy(json!({}), "*"), None);
    assert_eq!(proxy(json!({"proxy-url": "http://b.test"}), "*").unwrap(), "http://b.test/");
}

#[test]
fn a_server_may_have_a_path_or_no_scheme() {
    let with = |server: &str| parse(json!({"server": server}), json!({}));
    assert_eq!(with("https://api.test/k8s/c-1/?a=b").base_url(), "https://api.test/k8s/c-1");
    assert_eq!(with("api.test:8080").base_url(), "http://api.test:8080");
    assert!(with("HTTPS://api.test").uses_tls() && !with("api.test:8080").uses_tls());
}

#[test]
fn a_plugin_s_path_starts_at_the_kubeconfig_but_a_bare_name_does_not() {
    let command = |written: &str| parse(json!({}), plugin(json!({"command": written}))).exec.unwrap().command;
    assert_eq!(
        ["./bin/login", "bin/login", "/login", "login"].map(command),
        ["/etc/k/bin/login", "/etc/k/bin/login", "/login", "login"]
    );
}

#[test]
fn a_plugin_s_reply_needs_its_version_and_a_whole_credential() {
    let exec = parse(json!({}), plugin(json!({}))).exec.unwrap();
    let read =
        |version: &str, status: Value| exec.read_reply(&json!({"apiVersion": version, "status": status}).to_string());
    assert!(read("v2", json!({"token": "t"})).is_err());
    assert!(read(V1, json!({"token": ""})).is_err());
    assert!(read(V1, json!({"clientKeyData": "k", "token": "t"})).is_err());

    let credential = read(V1, json!({"token": "t", "expirationTimestamp": "1970-01-01T00:02:00Z"})).unwrap();
    let is_fresh = |second| credential.is_fresh(Timestamp::from_second(second).unwrap());
    assert_eq!([59, 60].map(is_fresh), [true, false]);
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]
    #[test]
    fn any_key_of_as_user_extra_gives_a_header_name_that_decodes_to_it(key in "[a-z/% :é-]{1,12}") {
        let headers = parse(json!({}), json!({"as-user-extra": {key.as_str(): ["v"]}})).impersonation.headers();
        let escaped = headers[0].0.strip_prefix("Impersonate-Extra-").unwrap();
        assert!(escaped.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"%-".contains(&byte)));
        assert_eq!(url::form_urlencoded::parse(escaped.as_bytes()).next().unwrap().0, key);
    }
}
