//! Unwraps base64, gzip and MIME around a config, and wraps a config for cloud-init.

mod bootstrap_script;
mod mime_lines;
mod shell;
mod unread;
mod unwrap;
mod wrap;

use super::layer::{self, Layer};
use super::nodeconfig;
use anyhow::Result;

pub use wrap::{gzip, wrap};

/// The content type of a TOML config in user data.
pub const TOML_TYPE: &str = "application/vnd.nodestrap+toml";

/// The content types that say that a part is a config.
const CONFIG_TYPES: [&str; 2] = [TOML_TYPE, nodeconfig::MIME_TYPE];

/// The most bytes of user data that EC2 takes, before base64.
pub const SIZE_LIMIT: usize = 16 * 1024;

/// What to make of text that no content type describes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Untyped {
    /// It was given as a config, so it must be one.
    IsConfig,
    /// It may be meant for another program, so only a NodeConfig counts.
    MayBeOther,
}

/// The layers in a config source, whatever its format and wrapping. It fails only if the wrapping cannot be opened or
/// is past a limit. What is wrong with a config inside is in the faults of its layer, which merging reports.
pub fn layers(source: &str, bytes: &[u8], untyped: Untyped) -> Result<Vec<Layer>> {
    let layers = unwrap::layers(source, bytes, untyped)?;
    layer::check_size(source, layers.iter().map(|layer| &layer.value))?;
    Ok(layers)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::text;

    proptest::proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn any_wrapping_gives_the_same_layer(name in "[a-zé]{1,9}", wrappings in proptest::collection::vec(0..2, 0..4)) {
            let config = format!("# MIME-Version: 1.0\nnode.name = '{name}'\n");
            let mut bytes = wrap(&[("text/x-shellscript", "#!/bin/sh\n"), (TOML_TYPE, &config)]).into_bytes();
            for wrapping in wrappings {
                bytes = if wrapping == 0 { gzip(&bytes).unwrap() } else { text::base64(&bytes).into_bytes() };
            }
            let found = layers("data", &bytes, Untyped::MayBeOther).unwrap();
            assert_eq!((found.len(), &found[0].value["node"]["name"]), (1, &name.into()));
        }
    }

    #[test]
    fn user_data_for_other_programs_holds_no_layer() {
        let script =
            b"#!/bin/sh\ncat >/etc/eks/nodeadm.d/a.yaml <<E\napiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nE\n";
        for bytes in [
            &script[..],
            b"#cloud-config\nruncmd: []\n",
            b"\xff\x00binary",
            b"{\"ignition\": {}}",
            b"[settings]\na = 1",
        ] {
            assert!(layers("data", bytes, Untyped::MayBeOther).unwrap().is_empty());
        }
    }
}
