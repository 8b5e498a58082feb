//! How a config is read from its sources, merged, parsed and shown.

mod cluster;
mod faults;
mod limits;
mod merging;
mod nodeconfig;
mod sources;
mod tables;
mod unread;

use anyhow::Result;
use nodestrap_core::config::user_data::{self, Untyped};
use nodestrap_core::config::{Config, merge::merge};
use nodestrap_core::model::error::is_bad_input;

const CA: &str = include_str!("../../../../tests/cases/token-1.34-spot/expected/etc/kubernetes/pki/ca.crt");
const TOKEN: &str = "abcdef.t0ps3cr3tv4lu3xy";
const NODECONFIG_HEAD: &str = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n";
const NODECONFIG_TYPE: &str = "application/node.eks.aws";

/// Reads these bytes as a file named `config`, given with `--config`.
fn load(bytes: impl AsRef<[u8]>) -> Result<Config> {
    merge(&user_data::layers("config", bytes.as_ref(), Untyped::IsConfig)?)
}

#[track_caller]
fn accepted(bytes: impl AsRef<[u8]>) -> Config {
    load(bytes).expect("the config is valid")
}

/// The message for a config that must be refused as bad input.
#[track_caller]
fn refusal(bytes: impl AsRef<[u8]>) -> String {
    let error = load(bytes).expect_err("the config is not valid");
    assert!(is_bad_input(&error), "{error:#}");
    format!("{error:#}")
}

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, words: &str) {
    let message = refusal(bytes);
    assert!(message.contains(words), "{message:?} lacks {words:?}");
}

/// A `[cluster]` table with a server, a token and a CA, to which further keys can be appended.
fn cluster_toml() -> String {
    format!(
        "[cluster]\napi-server = \"https://api.example.test\"\nbootstrap-token = \"{TOKEN}\"\nca-data = '''\n{CA}'''\n"
    )
}

/// A MIME message. Each part is a content type, which further header lines may follow, and a body.
fn mime(parts: &[(&str, &str)]) -> String {
    let mut message = "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"//\"\n\n".to_owned();
    for (content_type, body) in parts {
        message += &format!("--//\nContent-Type: {content_type}\n\n{body}\n");
    }
    message + "--//--\n"
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    user_data::gzip(bytes.as_ref()).unwrap()
}
