//! Whether containerd, as it runs, suits kubelet. `cri_settings` is always the config that its CRI plugin reports.

use super::KubeletSetup;
use crate::model::finding::{Code, Finding};
use crate::model::json;
use crate::plan;
use serde_json::Value;

/// From this minor version on, kubelet asks the runtime for its cgroup driver and ignores its own setting.
const FIRST_MINOR_THAT_ASKS_FOR_DRIVER: u32 = 31;
const DEFAULT_CNI_DIRECTORY: &str = "/etc/cni/net.d";
const CNI_CONFIG_ENDINGS: [&str; 3] = [".conf", ".conflist", ".json"];

/// Reports that kubelet and containerd use different cgroup drivers, with which pods keep restarting.
pub fn cgroup_driver_mismatch(cri_settings: &Value, kubelet: &KubeletSetup) -> Option<Finding> {
    let containerd = &cri_settings["containerd"];
    if containerd.is_null() {
        return None;
    }
    // containerd 2 answers kubelet's question for its driver. Unlike containerd 1, it reports no sandbox image.
    let containerd_tells_driver = cri_settings["sandboxImage"].is_null();
    let kubelet_asks_for_driver =
        kubelet.runtime.kubelet_version.is_none_or(|version| version.minor >= FIRST_MINOR_THAT_ASKS_FOR_DRIVER);
    if containerd_tells_driver && kubelet_asks_for_driver {
        return None;
    }

    let default_runtime = containerd["defaultRuntimeName"].as_str().unwrap_or("runc");
    let uses_systemd = containerd["runtimes"][default_runtime]["options"]["SystemdCgroup"] == true;
    let containerd_driver = if uses_systemd { "systemd" } else { "cgroupfs" };
    let kubelet_driver = kubelet.setting("cgroup-driver", "cgroupDriver").unwrap_or_else(|| "cgroupfs".to_owned());
    if kubelet_driver == containerd_driver {
        return None;
    }
    let summary = format!("kubelet uses the cgroup driver {kubelet_driver}, and containerd uses {containerd_driver}");
    Some(Code::CgroupDriver.found(summary))
}

/// The sandbox (pause) image. containerd 2 does not report it, so then it comes from the text of its config file.
pub fn sandbox_image(cri_settings: &Value, config_file: Option<&str>) -> Option<String> {
    if let Some(image) = cri_settings["sandboxImage"].as_str() {
        return Some(image.to_owned());
    }
    let config = json::toml(config_file?).ok()?;
    plan::sandbox_in(&config).map(str::to_owned)
}

/// What containerd says of an image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ImageState {
    Absent,
    /// Present, but kubelet's garbage collection may remove it.
    Unpinned,
    Pinned,
}

/// Reports a sandbox image that is missing or may be removed. No pod can start without it.
pub fn sandbox_problem(image: &str, state: ImageState, kubelet: &KubeletSetup) -> Option<Finding> {
    // kubelet's garbage collection also spares the image that this flag names.
    let is_kept_by_flag = kubelet.args.last("pod-infra-container-image").is_some();
    match state {
        ImageState::Absent => {
            Some(Code::SandboxMissing.found(format!("the sandbox image {image} is not on this node")))
        }
        ImageState::Unpinned if !is_kept_by_flag => {
            Some(Code::SandboxUnpinned.found(format!("the sandbox image {image} is not pinned")))
        }
        ImageState::Unpinned | ImageState::Pinned => None,
    }
}

/// Where containerd looks for the pod network's config.
pub fn cni_directory(cri_settings: &Value) -> &str {
    cri_settings["cni"]["confDir"].as_str().unwrap_or(DEFAULT_CNI_DIRECTORY)
}

/// The network config that containerd uses, of the sorted `files` in its CNI directory.
pub fn cni_config(files: &[String]) -> Option<&String> {
    files.iter().find(|file| CNI_CONFIG_ENDINGS.iter().any(|ending| file.ends_with(ending)))
}

/// Reports that none of the `files` in the CNI directory is a network config.
pub fn missing_cni_config(directory: &str, files: &[String]) -> Option<Finding> {
    if cni_config(files).is_some() {
        return None;
    }
    Some(Code::CniMissing.found(format!("there is no network config in {directory}")))
}
