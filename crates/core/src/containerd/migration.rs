//! How containerd 2 migrates the CRI table of an older schema as it loads it. Unlike a translation, that loses settings.

use super::Release;
use super::key_path::{CNI, CONFIG_PATH, SANDBOX, below, entries, take};
use super::schema::{GRPC, IMAGES, RUNTIME, take_old_cri_keys};
use crate::model::json;
use serde_json::Value;

/// These are migrated only from a table that also has `runtimes`.
const SNAPSHOT_KEYS: [&str; 3] = ["snapshotter", "disable_snapshot_annotations", "discard_unpacked_layers"];

/// Moves the settings of the old CRI table into the two new ones. Where both places have a key, the old table wins for
/// images and the new one for the runtime. Tables are not merged: `runtimes` comes whole from one of the places.
pub fn migrate(keys: &mut Value, release: Release) {
    let old_table = &keys["plugins"][GRPC];
    let has_runtimes = !old_table["containerd"]["runtimes"].is_null();
    let has_bin_dir = !old_table["cni"]["bin_dir"].is_null();
    let mut moved = take_old_cri_keys(keys, release);

    if !has_runtimes {
        for name in SNAPSHOT_KEYS {
            take(&mut moved, &["plugins", IMAGES, name]);
        }
    }
    if release.forces_config_path() && json::get(&moved, CONFIG_PATH) == "" {
        take(&mut moved, CONFIG_PATH);
    }
    if let Some(image) = take(&mut moved, SANDBOX) {
        json::set(keys, SANDBOX, image);
    }
    for (name, value) in entries(&moved, &["plugins", IMAGES]) {
        json::set(keys, &["plugins", IMAGES, name], value.clone());
    }

    let bin_dirs = below(CNI, &["bin_dirs"]);
    if has_bin_dir && release.has_cni_bin_dirs() {
        json::set(keys, &bin_dirs, json::get(&moved, &bin_dirs).clone());
    }
    for (name, value) in entries(&moved, &["plugins", RUNTIME]) {
        let goes_key_by_key = match name {
            "cni" => release.has_cni_bin_dirs(),
            "containerd" => value.is_object(),
            _ => false,
        };
        if goes_key_by_key {
            for (inner, value) in entries(value, &[]) {
                set_if_absent(keys, &["plugins", RUNTIME, name, inner], value);
            }
        } else {
            set_if_absent(keys, &["plugins", RUNTIME, name], value);
        }
    }
}

fn set_if_absent(keys: &mut Value, path: &[&str], value: &Value) {
    if json::get(keys, path).is_null() {
        json::set(keys, path, value.clone());
    }
}
