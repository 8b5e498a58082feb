//! Certificates and kubeconfigs.

use nodestrap_core::model::cert::{self, Cert};
use nodestrap_core::model::kubeconfig::{Kubeconfig, Pem};
use nodestrap_core::model::text;
use serde_json::{Value, json};

/// Self-signed. The values expected of it are those that openssl prints.
const CA: &str = "\
-----BEGIN CERTIFICATE-----
MIIBQDCB86ADAgECAhRGXtrk89jK4fPUwZfMx8PjH2xeMTAFBgMrZXAwFTETMBEG
A1UEAwwKa3ViZXJuZXRlczAgFw0yNjEyMjYxMDQwMjBaGA8yMTI2MTIwMjEwNDAy
MFowFTETMBEGA1UEAwwKa3ViZXJuZXRlczAqMAUGAytlcAMhAH8nDR8xnfBpKl52
hHNg9bzQUP9m9j8XlZ/diT1s5T/go1MwUTAdBgNVHQ4EFgQUpJZ+JZhodNfFb2Bk
HG/dg7e3aHUwHwYDVR0jBBgwFoAUpJZ+JZhodNfFb2BkHG/dg7e3aHUwDwYDVR0T
AQH/BAUwAwEB/zAFBgMrZXADQQCKXUj3TtF4kcj5JgoyfXpjBI/7zve8Dve0kGgk
8ah6MZ97s7FX+scjViSX48QHAzMobPyzLfp0RqE76RzgPHQE
-----END CERTIFICATE-----
";

/// Self-signed under the same name, with another key.
const OTHER_CA: &str = "\
-----BEGIN CERTIFICATE-----
MIIBQDCB86ADAgECAhQWPdeQuyEvxXyM3LcRsZZWaM/BTjAFBgMrZXAwFTETMBEG
A1UEAwwKa3ViZXJuZXRlczAgFw0yNjEyMjYxMDQwMjBaGA8yMTI2MTIwMjEwNDAy
MFowFTETMBEGA1UEAwwKa3ViZXJuZXRlczAqMAUGAytlcAMhANV+yzMiZJdcXlmJ
J76CIKHJcNy+hc5g80lpfhMot/YGo1MwUTAdBgNVHQ4EFgQU7q58pyWIdh1B0HsK
g709i9LS9oMwHwYDVR0jBBgwFoAU7q58pyWIdh1B0HsKg709i9LS9oMwDwYDVR0T
AQH/BAUwAwEB/zAFBgMrZXADQQAi9+8zHPPvbC/J2UAhVXDVXiK/Qg60nKk41oBU
oazbJDHwgvb2Zvf+QRA9lWYmsDXGA7HOr9yY5v5uxWe4UDQB
-----END CERTIFICATE-----
";

#[test]
fn a_certificate_gives_its_name_dates_and_pin() {
    let ca = Cert::first(&format!("{CA}{OTHER_CA}")).unwrap();
    assert_eq!(ca.common_name, "kubernetes");
    assert_eq!(ca.not_before.to_string(), "2026-12-26T10:40:20Z");
    assert_eq!(ca.not_after.to_string(), "2126-12-02T10:40:20Z");
    assert_eq!(ca.pin, "sha256:31d68794442c94f8eeb97aef239edcd354d6855b8b9decea0b7579e6147bbb91");
    assert!(ca.may_be_signed_by(&ca));
    assert!(!ca.may_be_signed_by(&Cert::first(OTHER_CA).unwrap()));
}

#[test]
fn a_bundle_may_be_indented_or_in_base64() {
    let bundle = format!("{CA}{OTHER_CA}");
    for data in [bundle.replace('\n', " \n    "), text::base64(bundle.as_bytes())] {
        assert_eq!(cert::to_pem(&Cert::from_data(&data).unwrap()), bundle);
    }
}

#[test]
fn a_text_without_a_whole_certificate_is_refused() {
    let refusal = |pem: &str| Cert::bundle(pem).unwrap_err().to_string();
    assert!(refusal("hello").contains("no PEM certificate"));
    assert!(refusal("-----BEGIN CERTIFICATE-----\nAAAA\n").contains("its PEM is damaged"));
    assert!(
        refusal("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----").contains("a certificate is damaged")
    );
}

/// A kubeconfig with two contexts, in which the second has this user.
fn kubeconfig(current_context: &str, user: Value) -> anyhow::Result<Kubeconfig> {
    let file = json!({
        "current-context": current_context,
        "contexts": [
            {"name": "a", "context": {"cluster": "a", "user": "a"}},
            {"name": "b", "context": {"cluster": "b", "user": "b"}},
            {"name": "c", "context": {"cluster": "missing"}},
        ],
        "clusters": [
            {"name": "a", "cluster": {"server": "https://a.test"}},
            {"name": "b", "cluster": {"server": "https://b.test", "certificate-authority": "/ca.crt"}},
        ],
        "users": [{"name": "a", "user": {"token": ""}}, {"name": "b", "user": user}],
    });
    Kubeconfig::parse(&file.to_string(), "/etc/k/config")
}

#[test]
fn the_current_context_is_read_with_paths_from_its_directory() {
    let user = json!({
        "token": "t",
        "tokenFile": "token",
        "client-key": "unused",
        "client-key-data": text::base64(b"key"),
        "exec": {"apiVersion": "v1", "command": "login"},
    });
    let current = kubeconfig("b", user).unwrap();
    assert_eq!(current.server, "https://b.test");
    assert!(matches!(current.ca, Some(Pem::File(path)) if path == "/ca.crt"));
    assert!(matches!(current.key, Some(Pem::Inline(pem)) if pem == "key"));
    assert!(current.cert.is_none());
    assert_eq!(current.token.unwrap().expose(), "t");
    assert_eq!(current.token_file.unwrap(), "/etc/k/token");
    assert_eq!(current.exec.unwrap().command, "login");
}

#[test]
fn without_a_current_context_the_first_counts() {
    let first = kubeconfig("", json!({})).unwrap();
    assert_eq!(first.server, "https://a.test");
    assert!(first.token.is_none());
}

#[test]
fn a_broken_kubeconfig_is_refused_with_the_cause() {
    let refusal = |context: &str, user: Value| kubeconfig(context, user).err().unwrap().to_string();
    assert_eq!(refusal("c", json!({})), "its current context names no server");
    assert_eq!(refusal("b", json!({"client-key-data": "!"})), "client-key-data is not base64");
    assert!(refusal("b", json!({"exec": {}})).starts_with("its exec section is wrong"));
}
