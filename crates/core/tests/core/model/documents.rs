//! Masking by structure: secrets are found however a document is written, and nothing else is hidden.

use nodestrap_core::model::json;
use nodestrap_core::model::secret::{MASK, Secrets, redact, redact_file};
use proptest::prelude::*;
use serde_json::json;

#[track_caller]
fn assert_masked(text: &str) {
    let masked = redact_file(text);
    assert!(!masked.contains("plant") && masked.contains(MASK), "{text}\nbecame\n{masked}");
    assert!(masked.contains("kept"), "too much is hidden in\n{masked}");
    assert!(Secrets::new().would_mask(text));
}

#[test]
fn a_secret_s_data_is_masked_however_it_is_written() {
    for text in [
        "kind: Secret # for the database\nmetadata: {name: kept}\ndata:\n  a: plant\n",
        "\u{feff}kind: Secret\r\nmetadata: {name: kept}\r\nstringData:\r\n  a: 'plant'\r\n",
        r#"{"data": {"a": "plant"}, "kind": "Secret", "metadata": {"name": "kept"}}"#,
        "kind: Pod\nmetadata: {name: kept}\n---\nstringData:\n  a: |\n    plant\n    plant\nkind: \"Secret\"\n",
        "kind: List\nitems:\n- {kind: ConfigMap, data: {a: kept}}\n- {kind: Secret, data: {a: plant}}\n",
        "kind: SecretList\nitems:\n- {metadata: {name: kept}, data: {a: plant}}\n",
        "shared: &shared {a: plant}\nkind: Secret\ntype: kept\ndata: *shared\n",
        "kind: ConfigMap\ndata:\n  a: kept\n  b: |\n    kind: Secret\n    data: {a: plant}\n",
        "kind: Secret\ntype: kept\nmetadata:\n  annotations:\n    last: '{\"data\":{\"a\":\"plant\"},\"kind\":\"Secret\"}'\n",
    ] {
        assert_masked(text);
    }
}

#[test]
fn nothing_is_kept_of_a_secret_that_does_not_parse() {
    assert_eq!(redact_file("kind: Secret\ndata: {a: plant\n"), "# <redacted>: this file holds a Secret\n");
    assert_eq!(redact_file("kind: SecretStore\ntoken: x\n: ["), "kind: SecretStore\ntoken: <redacted>\n: [");
}

#[test]
fn a_variable_is_masked_however_it_is_written() {
    for variable in [
        "- name: 'DB_PASSWORD'\n  value: 'plant plant'\n",
        "- name: DB_PASSWORD\n  value: |\n    plant\n    plant\n",
        "- value: plant\n  name: DB_PASSWORD\n",
        "- {name: DB_PASSWORD, value: \"plant\\\" plant\"}\n",
        "- name: DB_PASSWORD # é\n\n  value:\n    plant\n    plant\n",
    ] {
        let text = format!("env:\n{variable}- name: HOST\n  value: kept\n");
        assert_masked(&text);
        let parsed = json::yaml(&redact_file(&text)).unwrap();
        assert_eq!(parsed["env"][0]["value"].as_str().map(str::trim), Some(MASK), "{text}");
    }
}

#[test]
fn logins_are_masked_in_kubeconfigs_units_and_toml() {
    for text in [
        "users:\n- name: kept\n  user:\n    token: >-\n      plant\n      plant\n",
        "users:\n- name: kept\n  user:\n    token: \"plant\\\n      plant\"\n",
        "[Service]\nExecStart=/usr/bin/podman run --creds=user:plant kept\n",
        "[Service]\nExecStart=/usr/bin/podman run --creds user:plant kept\n",
        "HTTPS_PROXY=\"http://user:plant plant@kept.test:3128\"\nA=$b\n",
        "[Service]\nEnvironment=\"https_proxy=user:1plant plant@kept.test\"\n",
        "[auth]\nusername = 'kept'\npassword = \"\"\"\nplant\nplant\"\"\"\n",
        "[[agent.hook]]\nurl = 'https://a.test/plant'\n[[agent.hook]]\ncommand = ['kept', '-u', 'a:plant']\n",
    ] {
        assert_masked(text);
    }
}

#[test]
fn switches_labels_and_names_of_secrets_are_shown() {
    for text in [
        "[Service]\nExecStart=/usr/bin/kubelet \\\n  --anonymous-auth=false \\\n  --v=2\n",
        "[Service]\nEnvironment=\"ARGS=--anonymous-auth=true --enable-bootstrap-token-auth=true\"\n",
        "[Service]\nExecStart=/usr/bin/kubelet --node-labels=a.test/auth=ldap,token=gold --register-with-taints=auth=x:NoSchedule\n",
        "[Service]\nEnvironment=HTTP_PROXY=http://proxy.test:3128 OWNER=a@example.test\n",
        "metadata:\n  labels:\n    a.test/auth: ldap\nspec:\n  automountServiceAccountToken: false\n",
        "command:\n- --anonymous-auth=false\n- --client-cert-auth=true\nvolumes:\n- secret:\n    secretName: tls\n",
        "{\"authorization\": {\"mode\": \"Webhook\"}, \"nodeSelector\": {\"token\": \"gold\"}}\n",
    ] {
        assert_eq!(redact_file(text), text);
        assert!(!Secrets::new().would_mask(text));
    }
    assert_eq!(redact("--node-labels=auth=ldap --token=plant"), "--node-labels=auth=ldap --token=<redacted>");
    assert_eq!(redact("PASSWORD=true love"), "PASSWORD=<redacted>");

    let mut data = json!({"node": {"labels": {"a.test/auth": "directory"}}, "args": ["--anonymous-auth=false"]});
    let unmasked = data.clone();
    Secrets::new().redact_json(&mut data);
    assert_eq!(data, unmasked);
}

#[test]
fn aliases_cannot_make_the_work_endless() {
    let mut text = "a0: &a0 [x, x, x, x, x, x, x, x]\n".to_owned();
    for level in 1..30 {
        text += &format!("a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 8].join(", "));
    }
    assert_masked(&format!("{text}name: kept\npassword: plant\n"));
    assert_masked("a: &a [*a]\nname: kept\npassword: plant\n");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_in_a_secret_is_masked_and_the_rest_stays(secret in "plant\\PC{0,20}(\n\\PC{0,9})?", note in "[a-z é]{0,9}") {
        let manifest = json!({"a": note, "data": {"key": secret}, "kind": "Secret", "z": note});
        let expected = json!({"a": note, "data": {"key": MASK}, "kind": "Secret", "z": note});
        for text in [manifest.to_string(), json::pretty(&manifest)] {
            prop_assert_eq!(&json::yaml(&redact_file(&text)).unwrap(), &expected);
        }
        let as_toml = redact_file(&toml::to_string(&manifest).unwrap());
        prop_assert_eq!(json::toml(&as_toml).unwrap(), expected);
    }
}
