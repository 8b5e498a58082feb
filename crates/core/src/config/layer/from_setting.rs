//! Reads a `--set KEY=VALUE` into a layer.

use super::{Layer, SETTING_SOURCE};
use crate::model::error::bad;
use anyhow::Result;
use toml::de::DeTable;

impl Layer {
    /// Reads `KEY=VALUE`. The value is read as TOML where the key takes that, and else as plain text.
    pub fn from_setting(setting: &str) -> Result<Self> {
        let Some((key, value)) = setting.split_once('=') else {
            return Err(bad!("--set takes KEY=VALUE, such as kubelet.image.tag=v1.9.8"));
        };
        let key = quote_label_name(key);
        if !is_toml_key(&key) {
            return Err(bad!("--set: {key:?} is not a key; put a part with unusual characters in double quotes"));
        }
        let mut layer = read_in_first_fitting_type(&key, value)?;
        // The line numbers are those of the TOML text made up for parsing, which the user never sees.
        layer.lines.clear();
        Ok(layer)
    }
}

/// Quotes the label's name in a key such as `node.labels.example.test/role`, whose dots and slash TOML wants quoted.
fn quote_label_name(key: &str) -> String {
    match key.split_once(".labels.") {
        Some((table, label)) if !label.starts_with(['"', '\'']) => format!("{table}.labels.{}", toml_string(label)),
        _ => key.to_owned(),
    }
}

/// Whether a text is one dotted key, and not for example a comment or several lines.
fn is_toml_key(key: &str) -> bool {
    let assignment = format!("{key} = 0");
    let sets_a_value = DeTable::parse(&assignment).is_ok_and(|table| !table.get_ref().is_empty());
    sets_a_value && !key.contains('\n')
}

/// Tries the value as TOML, then as a text, then as a list of that one text, until the key accepts it.
fn read_in_first_fitting_type(key: &str, value: &str) -> Result<Layer> {
    let read = |toml_value: &str| Layer::from_toml(SETTING_SOURCE, &format!("{key} = {toml_value}"));

    if value.parse::<toml::Value>().is_ok() {
        let as_toml = read(value);
        // A valid list or table was meant as one, so its error stands. `1.30` or `true` may be meant as text.
        if as_toml.is_ok() || value.starts_with(['[', '{']) {
            return as_toml;
        }
    }
    let text = toml_string(value);
    // If the list fails as well, the error for the text is the one that fits what the user wrote.
    read(&text).or_else(|text_error| read(&format!("[{text}]")).map_err(|_| text_error))
}

fn toml_string(text: &str) -> String {
    toml::Value::from(text).to_string()
}
