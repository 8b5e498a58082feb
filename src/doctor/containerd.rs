//! Asks containerd, over the socket that kubelet uses, whether it is fit to run pods.

use crate::host::cri::{self, Cri};
use crate::host::files::{Root, is_denied};
use crate::report;
use nodestrap_core::diagnose::container_runtime::{self as rules, ImageState};
use nodestrap_core::diagnose::{KubeletSetup, summary};
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::model::paths;

pub async fn check(root: &Root, kubelet: &KubeletSetup, socket: &str) -> Vec<Finding> {
    let cri = Cri(socket.into());
    let settings = match cri.settings().await {
        Ok(settings) => settings,
        Err(error) => return vec![explain_failure(&error)],
    };
    let mut findings = Vec::new();

    // While kubelet's config file is missing, the cgroup driver that it will name is not known.
    let is_driver_known = kubelet.args.last("config").is_none_or(|path| root.exists(path));
    if is_driver_known {
        findings.extend(rules::cgroup_driver_mismatch(&settings, kubelet));
    }

    let config_file = root.value(paths::CONTAINERD_CONFIG);
    if let Some(image) = rules::sandbox_image(&settings, config_file.as_deref()) {
        let state = image_state(&cri, &image).await;
        findings.extend(state.and_then(|state| rules::sandbox_problem(&image, state, kubelet)));
    }

    let cni_directory = rules::cni_directory(&settings);
    if let Ok(files) = root.list(cni_directory) {
        findings.extend(rules::missing_cni_config(cni_directory, &files));
    }
    findings
}

/// Why containerd did not tell its settings.
fn explain_failure(error: &anyhow::Error) -> Finding {
    if is_denied(error) {
        summary::incomplete("containerd", &report::describe(error))
    } else if cri::code_of(error) == Some(cri::UNIMPLEMENTED) {
        Code::CriDisabled.found("containerd runs without its CRI plugin")
    } else {
        Code::ContainerdDown.found(format!("containerd does not answer: {}", report::describe(error)))
    }
}

/// None if containerd does not say.
async fn image_state(cri: &Cri, name: &str) -> Option<ImageState> {
    let state = match cri.image(name).await.ok()? {
        None => ImageState::Absent,
        Some(image) if image.pinned => ImageState::Pinned,
        Some(_) => ImageState::Unpinned,
    };
    Some(state)
}
