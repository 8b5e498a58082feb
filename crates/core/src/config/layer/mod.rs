//! One source's values with the line of each.

mod from_setting;
mod from_toml;
mod size;
mod type_check;
mod typed_reader;

use crate::model::fault::{Faults, Place};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

pub use super::key_path::{join, leaves};
pub use size::check_size;

/// The source's name for a value that was given on the command line.
const SETTING_SOURCE: &str = "--set";

/// What one file, part of user data or `--set` contributes to the config.
#[derive(Clone, Debug, Default)]
pub struct Layer {
    /// What messages call the source, such as a file's path.
    pub source: String,
    /// The keys that the source sets. Null for a layer that only carries warnings or faults.
    pub value: Value,
    /// The line of each key, which is written as `a.b[0].c`.
    pub lines: BTreeMap<String, usize>,
    pub warnings: Vec<String>,
    /// Warnings that are given only if no source holds a config, because they may explain why.
    pub hints: Vec<String>,
    /// The NodeConfig that would do what the source's call of `bootstrap.sh` does, as YAML.
    pub replacement: Option<String>,
    /// What is wrong with the source. Merging reports these, together with those of the other layers.
    pub faults: Faults,
    /// The keys that are unknown or hold the wrong type. Merging leaves them out, so that the rest can be checked.
    pub refused_keys: BTreeSet<String>,
    /// Whether the values were imported from a NodeConfig, whose own field names messages then add.
    pub is_nodeconfig: bool,
}

impl Layer {
    /// A layer that sets nothing, and only carries a warning.
    pub fn warning(text: String) -> Self {
        Self { warnings: vec![text], ..Self::default() }
    }

    /// Stands for a source that could not be read, so that the other sources are still read and checked.
    pub fn unreadable(error: anyhow::Error) -> Self {
        let mut layer = Self::default();
        layer.faults.add(error);
        layer
    }

    /// Whether the source is a config, be it a valid one or not.
    pub fn is_config(&self) -> bool {
        !self.value.is_null() || !self.faults.is_empty()
    }

    /// The source, with the line that sets `key` where that is known. A `--set` has no lines worth naming.
    pub fn place(&self, key: &str) -> Place {
        let line = if self.source == SETTING_SOURCE { None } else { self.lines.get(key).copied() };
        Place { source: self.source.clone(), line }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::merge::merge;
    use serde_json::json;

    fn refusal(text: &str) -> String {
        Layer::from_toml("a.toml", text).unwrap_err().to_string()
    }

    #[test]
    fn faults_name_their_file_and_line() {
        assert_eq!(
            refusal("[node]\n\nlables = {}"),
            "a.toml:3: unknown key `node.lables`; the nearest known key is `labels`"
        );
        assert_eq!(
            refusal("[[images.rewrite]]\nfrom = 'a'\nTo = 'b'"),
            "a.toml:3: unknown key `images.rewrite[0].To`; the nearest known key is `to`"
        );
        assert_eq!(
            refusal("[kubelet]\nversion = 1.30"),
            "a.toml:2: kubelet.version: expected text; put the value in quotes"
        );
    }

    #[test]
    fn lists_append_outside_free_form_tables() {
        let layer =
            |name, n| Layer::from_toml(name, &format!("[kubelet]\nargs = ['--v={n}']\nconfig.list = [{n}]")).unwrap();
        let config = merge(&[layer("a", 1), layer("b", 2)]).unwrap();
        assert_eq!(config.origins.merged["kubelet"], json!({"args": ["--v=1", "--v=2"], "config": {"list": [2]}}));
        assert_eq!(config.at("kubelet.args[1]"), "b:2: kubelet.args[1]");
    }

    #[test]
    fn settings_take_the_type_of_their_key() {
        for (setting, value) in [
            ("kubelet.version=1.30", json!({"kubelet": {"version": "1.30"}})),
            ("kubelet.config.maxPods=9", json!({"kubelet": {"config": {"maxPods": 9}}})),
            ("kubelet.args=--v=2", json!({"kubelet": {"args": ["--v=2"]}})),
            ("node.labels.a.test/b=true", json!({"node": {"labels": {"a.test/b": "true"}}})),
        ] {
            assert_eq!(Layer::from_setting(setting).unwrap().value, value);
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn a_setting_s_text_stays_text(text in "x\\PC{0,20}(\n\\[a\\])?") {
            let layer = Layer::from_setting(&format!("kubelet.environment.A={text}")).unwrap();
            assert_eq!(layer.value, json!({"kubelet": {"environment": {"A": text}}}));
        }
    }
}
