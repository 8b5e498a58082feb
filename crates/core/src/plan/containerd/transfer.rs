//! From 2.1, containerd pulls images through its transfer service, unless a setting needs the older way. That service
//! cannot work with some settings that CRI accepts.

use super::base::Base;
use crate::containerd::Release;
use crate::containerd::key_path::{CONFIG_PATH, SNAPSHOTTER, entries, text};
use crate::containerd::schema::IMAGES;
use crate::model::json;
use serde_json::Value;

/// The switch for the older way.
const LOCAL_PULL: &[&str] = &["plugins", IMAGES, "use_local_image_pull"];

/// Adds that switch to `own` where the config's mirrors or the user's keys need it.
pub fn plan(base: &Base, has_mirrors: bool, own: &mut Value) {
    let merged = base.merged_with(own);
    let is_new = |has_fault: fn(&Value, Release) -> bool| {
        has_fault(&merged, base.release) && !has_fault(&base.loaded.keys, base.release)
    };
    let loses_mirrors = has_mirrors && ignores_directories(&merged, base.release);
    if loses_mirrors || is_new(ignores_directories) || is_new(cannot_unpack) {
        json::set(own, LOCAL_PULL, true);
    }
}

/// The warning that no image can be pulled under a config in the common form, if that is so.
pub fn failing_pulls(keys: &Value, release: Release) -> Option<String> {
    cannot_unpack(keys, release).then(|| {
        format!(
            "{release} cannot unpack images for the snapshotter {}, so pulls will fail; set use_local_image_pull = true \
             in plugins.\"{IMAGES}\"",
            text(keys, SNAPSHOTTER)
        )
    })
}

/// Whether `config_path` is a list, which the service takes for one directory, so that it uses no hosts.toml at all.
pub fn ignores_directories(keys: &Value, release: Release) -> bool {
    is_in_use(keys, release) && text(keys, CONFIG_PATH).contains(':')
}

/// Whether the snapshotter is one that the service has not been set up for.
fn cannot_unpack(keys: &Value, release: Release) -> bool {
    let snapshotter = match text(keys, SNAPSHOTTER) {
        "" => "overlayfs",
        named => named,
    };
    let is_set_up = match keys["plugins"]["io.containerd.transfer.v1.local"]["unpack_config"].as_array() {
        Some(listed) => listed.iter().any(|entry| entry["snapshotter"] == snapshotter),
        // Releases after 2.1 may have erofs set up by default.
        None => snapshotter == "overlayfs" || (snapshotter == "erofs" && release.series() > (2, 1)),
    };
    is_in_use(keys, release) && !is_set_up
}

fn is_in_use(keys: &Value, release: Release) -> bool {
    let images = &keys["plugins"][IMAGES];
    let switches = ["use_local_image_pull", "discard_unpacked_layers", "image_pull_with_sync_fs"];
    let tables = ["mirrors", "configs", "auths"];
    let needs_older_way = switches.iter().any(|switch| images[switch] == true)
        || images["disable_snapshot_annotations"] == false
        || images["max_concurrent_downloads"].as_i64().is_some_and(|count| count != 3)
        || tables.iter().any(|table| !entries(images, &["registry", table]).is_empty());
    release.series() >= (2, 1) && !needs_older_way
}
