//! Sources as people write, save and wrap them: each reads as the clean one does, or the message names the cause.

use super::{NODECONFIG_HEAD, NODECONFIG_TYPE, accepted, assert_refused, gzip, mime};
use nodestrap_core::config::user_data::{self, TOML_TYPE, Untyped};
use nodestrap_core::config::{Config, merge::merge};
use nodestrap_core::model::text::base64;
use serde_json::json;

const TOML: &str = "kubelet.args = ['--v=2']\n";

fn nodeconfig() -> String {
    format!("{NODECONFIG_HEAD}spec:\n  kubelet:\n    flags: [--v=2]\n")
}

/// Reads bytes as an instance's user data, which may be meant for another program.
fn from_user_data(bytes: impl AsRef<[u8]>) -> anyhow::Result<Config> {
    merge(&user_data::layers("data", bytes.as_ref(), Untyped::MayBeOther)?)
}

fn utf16_le(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_mistyped_key_or_value_is_named() {
    for (config, words) in [
        ("[node]\n\nlables = {}", "config:3: unknown key `node.lables`; the nearest known key is `labels`"),
        ("[kublet]", "config:1: unknown key `kublet`; the nearest known key is `kubelet`"),
        ("[Kubelet]", "the nearest known key is `kubelet`"),
        ("[cluster]\napi_server = ''", "the nearest known key is `api-server`"),
        ("[cluster]\nAPI-Server = 'a'", "the nearest known key is `api-server`"),
        ("[cluster]\napiServer = 'a'", "the nearest known key is `api-server`"),
        ("[node]\nname = 'a", "config:2: not valid TOML"),
        ("node.name = “a”", "straight quotes"),
        ("node.name\u{a0}= 'a'", "no-break space"),
        ("node.taints = 'a:NoSchedule'", "config:1: node.taints: expected a list in [brackets]"),
        ("[kubelet]\nversion = 1.30", "config:2: kubelet.version: expected text; put the value in quotes"),
        ("kubelet.image.tag = 1.10", "put the value in quotes"),
        ("node.labels.a = true", "put the value in quotes"),
        ("apply.count = '5'", "apply.count: expected a whole number, without quotes"),
        ("cloud.user-data = 'no'", "cloud.user-data: expected true or false, without quotes"),
        ("node = 1", "node: expected a table"),
        ("node.labels = 1", "node.labels: expected a table"),
        ("kubelet.launcher = 'rkt'", "`wrapper`"),
        ("cloud.provider = 'AWS'", "`aws`"),
        ("kubelet.config.a = inf", "config:1: kubelet.config.a: the number is out of range"),
        ("kubelet.config.a = 9223372036854775808", "the number is out of range"),
    ] {
        assert_refused(config, words);
    }
    assert_refused(b"\n# caf\xe9", "line 2 is not UTF-8");
}

#[test]
fn every_toml_type_arrives_in_a_free_form_table() {
    let config = accepted("kubelet.config.a = [0x10, -1, 0.5, true, 2020-01-02, 'a']");
    assert_eq!(config.kubelet.config["a"], json!([16, -1, 0.5, true, "2020-01-02", "a"]));
}

#[test]
fn a_wrapped_file_is_told_from_its_content() {
    let message = mime(&[("text/x-shellscript", "#!/bin/sh"), (TOML_TYPE, TOML)]);
    let archive = format!("#cloud-config-archive\n{}", json!([{"type": TOML_TYPE, "content": TOML}]));
    for wrapped in [
        gzip(TOML),
        base64(TOML.as_bytes()).into_bytes(),
        message.clone().into_bytes(),
        base64(&gzip(&message)).into_bytes(),
        archive.into_bytes(),
    ] {
        assert_eq!(accepted(wrapped).kubelet.args, ["--v=2"]);
    }
    assert_eq!(accepted(&message).origins.sources, ["config (part 2)"]);
    assert_eq!(accepted(format!("Content-Type: {TOML_TYPE}\n\n{TOML}")).origins.sources, ["config (part 1)"]);
}

#[test]
fn a_part_s_type_decides_whether_it_is_read() {
    let sources = |content_type: &str, body: &str| accepted(mime(&[(content_type, body)])).origins.sources.len();
    for generic in ["text/plain", "application/x-gzip", "text/cloud-config-archive"] {
        assert_eq!(sources(generic, &nodeconfig()), 1, "{generic}");
        assert_eq!(sources(generic, TOML), 0, "{generic}");
    }
    assert_eq!(sources("text/x-shellscript", &nodeconfig()), 0);

    let damaged = |content_type: &str| mime(&[(&format!("{content_type}\nContent-Transfer-Encoding: base64"), "%")]);
    accepted(damaged("text/plain"));
    assert_refused(damaged(TOML_TYPE), "config (part 1): cannot decode it");
    assert_refused(mime(&[(TOML_TYPE, TOML)]).replace("--//", "--other"), "the MIME message has no parts");
}

#[test]
fn a_binary_part_does_not_hide_the_config() {
    let mut message = mime(&[("application/octet-stream", "?"), (TOML_TYPE, TOML)]).into_bytes();
    let body = message.iter().position(|&byte| byte == b'?').unwrap();
    message[body] = 0xff;
    assert_eq!(from_user_data(message).unwrap().kubelet.args, ["--v=2"]);
}

#[test]
fn user_data_is_recognised_however_it_was_saved() {
    for text in [nodeconfig(), mime(&[(NODECONFIG_TYPE, &nodeconfig())])] {
        let crlf = text.replace('\n', "\r\n");
        for saved in [
            format!("\u{feff}{text}").into_bytes(),
            utf16_le(&format!("\u{feff}{crlf}")),
            crlf.into_bytes(),
            format!("\n\n{text}\n\n").into_bytes(),
            text.trim_end().as_bytes().to_vec(),
        ] {
            assert_eq!(from_user_data(saved).unwrap().kubelet.args, ["--v=2"]);
        }
    }
}

#[test]
fn user_data_that_is_nearly_a_config_is_not_passed_over() {
    let other_case = from_user_data(nodeconfig().replace("NodeConfig", "nodeconfig")).unwrap_err();
    assert!(other_case.to_string().contains("kind: NodeConfig"));

    for text in [nodeconfig(), mime(&[(TOML_TYPE, TOML)])] {
        let without_mark = from_user_data(utf16_le(&text)).unwrap_err();
        assert!(format!("{without_mark:#}").contains("UTF-16"));
    }

    let bare = from_user_data(TOML).unwrap();
    assert!(bare.kubelet.args.is_empty() && bare.origins.sources.is_empty());
    assert!(bare.origins.warnings[0].contains(TOML_TYPE));
}

#[test]
fn user_data_for_another_program_is_passed_over_in_silence() {
    let cloud_config = "#cloud-config\nwrite_files:\n- content: 'apiVersion: node.eks.aws/v1alpha1'\n";
    for bytes in [Vec::new(), b"# nothing".to_vec(), b"kind: Pod".to_vec(), cloud_config.into(), utf16_le("echo")] {
        let origins = from_user_data(bytes).unwrap().origins;
        assert!(origins.sources.is_empty() && origins.warnings.is_empty());
    }
    let mislabelled = from_user_data(format!("#cloud-config\n{}", nodeconfig())).unwrap();
    assert_eq!(mislabelled.kubelet.args, ["--v=2"]);
}

#[test]
fn a_wrapped_part_is_encoded_only_if_it_is_not_ascii() {
    let accented = format!("# {}\n{TOML}", "é".repeat(100));
    let message = user_data::wrap(&[(TOML_TYPE, TOML), (TOML_TYPE, &accented)]);
    assert!(message.is_ascii() && message.contains(&format!("7bit\n\n{TOML}")));
    assert_eq!(message.lines().map(str::len).max(), Some(76));
    assert_eq!(accepted(message).kubelet.args, ["--v=2", "--v=2"]);
}
