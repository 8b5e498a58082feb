//! Reads the sources that are named on the command line.

use super::{USER_DATA, or_unreadable, read_layers};
use crate::host::files::{Root, input_name, open_regular, read_input};
use anyhow::Result;
use nodestrap_core::config::layer::Layer;
use nodestrap_core::config::search::{self, has_ending};
use nodestrap_core::config::user_data::{self, Untyped};
use nodestrap_core::model::{error::bad, limits};
use std::path::Path;

const ALL_ENDINGS: &[&str] = &[".toml", ".yaml", ".yml", ".json"];

/// The layers of a file or directory that `--config` names. Like any path on the command line, it is not below `--root`.
pub fn layers_at_given_path(path: &str) -> Result<Vec<Layer>> {
    if path.contains("://") {
        return Err(bad!("--config {path}: give a file, a directory, -, file://PATH or {USER_DATA}"));
    }
    if !Path::new(path).is_dir() {
        return read_given(input_name(path), &read_input(path, &limits::CONFIG)?);
    }
    let mut layers = Vec::new();
    for entry in Root::default().list(path)? {
        if has_ending(&entry, ALL_ENDINGS) {
            layers.extend(or_unreadable(layers_of_listed_file(&entry))?);
        }
        layers.extend(search::stray_in_directory(&entry, ALL_ENDINGS).map(Layer::warning));
    }
    Ok(layers)
}

/// The layers of a file in a directory that `--config` names. Unlike a path that is named itself, it may be no pipe.
fn layers_of_listed_file(path: &str) -> Result<Vec<Layer>> {
    let read = open_regular(Path::new(path)).map_err(Into::into).and_then(|file| limits::CONFIG.read(file));
    let bytes = read.map_err(|error| bad!("cannot read {path}: {error}"))?;
    read_layers(path, &bytes, Untyped::IsConfig)
}

/// The layers of a source that was named as a config, and so must hold one.
pub fn read_given(source: &str, bytes: &[u8]) -> Result<Vec<Layer>> {
    Ok(require_config(source, read_layers(source, bytes, Untyped::IsConfig)?))
}

/// The layers of a source if one is a config. If none is, a fault takes their place, which quotes their warnings since
/// those may tell why.
pub fn require_config(source: &str, layers: Vec<Layer>) -> Vec<Layer> {
    if layers.iter().any(Layer::is_config) {
        return layers;
    }
    let mut message =
        format!("{source} holds no config: no TOML, no part of type {}, and no NodeConfig", user_data::TOML_TYPE);
    for reason in layers.iter().flat_map(|layer| layer.warnings.iter().chain(&layer.hints)) {
        message += &format!("; {reason}");
    }
    let replacement = layers.into_iter().find_map(|layer| layer.replacement);
    vec![Layer { replacement, ..Layer::unreadable(bad!("{message}")) }]
}
