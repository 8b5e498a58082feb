//! Warnings about user data that is not read as a config, though its author probably meant it as one.

use super::{CONFIG_TYPES, TOML_TYPE, bootstrap_script};
use crate::config::{keys, layer::Layer, nodeconfig};

/// Where a script or a cloud-config may write a config for nodestrap to find.
const CONFIG_DIRECTORIES: [&str; 2] = ["/nodeadm.d", "/nodestrap/"];

/// What there is to say about a text that is passed over. `why` completes "is not read, because".
pub fn layers(source: &str, text: &str, why: &str) -> Vec<Layer> {
    let mut layers = Vec::new();
    let lost = lost_part(source, text).or_else(|| lost_config(source, text, why));
    layers.extend(lost.map(Layer::warning));
    layers.extend(bootstrap_script::layer(source, text));
    if let Some(hint) = other_format(text) {
        layers.push(Layer { hints: vec![format!("{source} {hint}")], ..Layer::default() });
    }
    layers
}

/// Says so if a text that is not read as a MIME message has the header of a config's part in it.
pub fn lost_part(source: &str, text: &str) -> Option<String> {
    let content_type = text.lines().find_map(config_type_in_header)?;
    Some(format!(
        "{source} holds a part of type {content_type} that is not read, because no boundary line starts it; the MIME \
         headers must come first, no header or boundary line may be indented, each boundary line must match the \
         header, and only the last may end in `--`"
    ))
}

/// Says so if a part for another program is a whole MIME message with a config in it. That comes about when a tool
/// takes ready user data for a script, and wraps it once more.
pub fn lost_message(source: &str, text: &str, part_type: &str) -> Option<String> {
    let content_type = text.lines().find_map(config_type_in_header)?;
    Some(format!(
        "{source} has the type {part_type}, so the MIME message inside it is not read, nor its part of type \
         {content_type}; make that a part of the outer message"
    ))
}

/// A warning if the text holds a config that nothing will read.
fn lost_config(source: &str, text: &str, why: &str) -> Option<String> {
    if CONFIG_DIRECTORIES.iter().any(|directory| text.contains(directory)) && is_for_cloud_init(text) {
        return None;
    }
    if nodeconfig::names_api_group(text) && text.contains("NodeConfig") {
        return Some(format!(
            "{source} holds a NodeConfig that is not read, because {why}; give it a MIME part of type {}",
            nodeconfig::MIME_TYPE
        ));
    }
    if !is_for_cloud_init(text) && names_a_config_table(text) {
        return Some(format!(
            "{source} looks like a config, but counts only as a part of type {TOML_TYPE}; `nodestrap config user-data` wraps it"
        ));
    }
    None
}

/// The content type of a config, if this line is a header that names one.
fn config_type_in_header(line: &str) -> Option<&'static str> {
    let line = line.trim().to_lowercase();
    let value = line.strip_prefix("content-type:")?;
    CONFIG_TYPES.into_iter().find(|content_type| value.trim_start().starts_with(content_type))
}

/// Whether a text starts as a script or a cloud-config does.
fn is_for_cloud_init(text: &str) -> bool {
    ["#!", "#cloud-", "## template:"].iter().any(|start| text.trim_start().starts_with(start))
}

/// Whether a line of the text opens one of the config's tables in TOML, or sets a key in one. The text need not be
/// valid, since a config with a mistake in it must not be passed over in silence either.
fn names_a_config_table(text: &str) -> bool {
    let defaults = serde_json::json!(keys::Config::default());
    text.lines().map(str::trim).any(|line| {
        let is_header = line.starts_with('[');
        let first_name = line.trim_start_matches('[').split(['.', ']', ' ', '=']).next().unwrap_or_default();
        (is_header || line.contains('=')) && defaults.get(first_name).is_some()
    })
}

/// What to say of user data in a form that may hold a node's settings, but that nodestrap does not read.
fn other_format(text: &str) -> Option<&'static str> {
    if text.trim_start().starts_with("#include") {
        Some(
            "has cloud-init fetch further user data by `#include`, which nodestrap does not do; put the config in the user data itself",
        )
    } else if text.lines().any(|line| line.trim_start().starts_with("[settings.kubernetes")) {
        Some("holds Bottlerocket's settings, which nodestrap does not read; write them as a NodeConfig")
    } else {
        None
    }
}
