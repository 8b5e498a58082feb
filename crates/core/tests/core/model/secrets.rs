//! Masking by value, by shape and by name.

use nodestrap_core::model::finding::Code;
use nodestrap_core::model::secret::{MASK, Secret, Secrets, is_secret_name, is_secret_variable, redact};
use serde_json::json;

#[test]
fn neither_a_secret_nor_the_list_of_them_prints() {
    let secret: Secret = serde_json::from_value(json!("hunter22")).unwrap();
    assert_eq!(secret.expose(), "hunter22");
    assert_eq!(format!("{secret:?}"), MASK);
    assert_eq!(serde_json::to_value(&secret).unwrap(), MASK);
    let mut secrets = Secrets::new();
    secrets.add(secret.expose());
    assert!(!format!("{secrets:?}").contains("hunter22"));
    // Only the list that was told of a secret knows it.
    assert_eq!(redact("hunter22"), "hunter22");
}

#[test]
fn values_of_six_bytes_or_more_are_masked_longest_first() {
    let mut added = Secrets::new();
    for value in ["12345", " abcdef\n", "abcdefgh"] {
        added.add(value);
    }
    let mut secrets = Secrets::new();
    secrets.extend(&added);
    assert_eq!(secrets.redact("12345 abcdef, abcdefgh token=x"), "12345 <redacted>, <redacted> token=<redacted>");
}

#[test]
fn a_variable_gives_its_value_or_the_password_in_its_url() {
    let mut secrets = Secrets::new();
    secrets.add_variable("API_TOKEN", "first-one");
    secrets.add_variable("DATABASE", "postgres://someone:second@one@db.test");
    secrets.add_variable("https_proxy", "someone:third-one@proxy.test");
    secrets.add_variable("IMAGE", "nginx:fourth-one@sha256");
    let masked = secrets.redact("first-one second@one third-one fourth-one someone");
    assert_eq!(masked, "<redacted> <redacted> <redacted> fourth-one someone");
}

#[test]
fn names_of_paths_are_no_secrets() {
    for name in ["token", "DB_PASS", "client-key-data", "MY_SECRET_THING"] {
        assert!(is_secret_name(name), "{name}");
    }
    for name in ["token-file", "client-key", "MY_SECRET_FILE", "MY_SECRET_PATH", "MY_SECRET_DIR", "bypass"] {
        assert!(!is_secret_name(name), "{name}");
    }
}

#[test]
fn a_variable_is_secret_by_its_name_or_its_login() {
    assert!(is_secret_variable("API_TOKEN", "x"));
    assert!(is_secret_variable("HTTP_PROXY", "a:b@proxy.test"));
    assert!(is_secret_variable("DATABASE", "postgres://a:b@db.test"));
    assert!(!is_secret_variable("HTTP_PROXY", "proxy.test"));
    assert!(!is_secret_variable("OWNER", "a@example.test"));
}

#[test]
fn a_shape_keeps_what_leads_up_to_the_secret() {
    for (text, expected) in [
        ("abcdef.0123456789abcdef", "abcdef.<redacted>"),
        ("https://user:pw@a.test", "https://user:<redacted>@a.test"),
        ("https://0123456789abcdef@a.test", "https://<redacted>@a.test"),
        ("got eyJabcdefgh.abc.def", "got <redacted>"),
        ("https://hooks.chat.test/T0/B0", "https://hooks.chat.test/<redacted>"),
        ("name: DB_PASSWORD\n  value: x", "name: DB_PASSWORD\n  value: <redacted>"),
    ] {
        assert_eq!(redact(text), expected);
    }
    for text in ["abcdef.0123456789abcde", "abcdef.0123456789abcdef0", "https://0123456789abcde@a.test"] {
        assert_eq!(redact(text), text);
    }
}

#[test]
fn data_is_masked_by_key_and_by_flag() {
    let mut data = json!({
        "token": ["a", "b"],
        "authorization": {"mode": "Webhook", "password": "c"},
        "/etc/token": "kept",
        "flags": ["--api-key", "d", "-u", "e:f", "-u", "root", "--auth", "--v", "--mode=auth", "kept", "auth", "kept"],
        "port": 1,
    });
    Secrets::new().redact_json(&mut data);
    let expected = json!({
        "token": [MASK, MASK],
        "authorization": {"mode": "Webhook", "password": MASK},
        "/etc/token": "kept",
        "flags": ["--api-key", MASK, "-u", MASK, "-u", "root", "--auth", "--v", "--mode=auth", "kept", "auth", "kept"],
        "port": 1,
    });
    assert_eq!(data, expected);
}

#[test]
fn secrets_found_in_data_are_masked_elsewhere() {
    let mut secrets = Secrets::new();
    secrets.add_from_json(&json!({"password": "first-one", "HTTP_PROXY": "a:second-one@p.test", "name": "third-one"}));
    assert_eq!(secrets.redact("first-one second-one third-one"), "<redacted> <redacted> third-one");
}

#[test]
fn a_known_secret_is_masked_whole_where_a_shape_has_masked_only_its_start() {
    for secret in ["abc&defghi", "two words more"] {
        let mut secrets = Secrets::new();
        secrets.add(secret);
        let finding = Code::UnitFatal.found(format!("login with password={secret} failed"));
        assert_eq!(finding.masked(&secrets).summary, "login with password=<redacted> failed");
    }
}
