//! Asks containerd, over the socket that kubelet uses, whether it is fit to run pods.

use crate::facts::node_files::Reader;
use crate::host::cri::{self, Cri, RuntimeStatus};
use crate::host::files::{Root, is_denied};
use crate::report;
use anyhow::Result;
use nodestrap_core::diagnose::container_runtime::{self as rules, ImageState};
use nodestrap_core::diagnose::programs::{self, IsProgram, Needs};
use nodestrap_core::diagnose::{KubeletSetup, summary};
use nodestrap_core::facts::{Facts, Originals};
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::model::paths;
use nodestrap_core::unit::service::Service;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

pub async fn check(root: &Root, kubelet: &KubeletSetup, socket: &str, limit: Duration) -> Vec<Finding> {
    let cri = Cri(socket.into());
    let unit = Service::merge(paths::CONTAINERD, &kubelet.facts.files);
    let RuntimeStatus { settings, network_fault } = match cri.status_within(limit).await {
        Ok(status) => status,
        Err(error) => {
            let not_installed = programs::missing_containerd(&unit, &|path| is_program(root, path));
            return vec![not_installed.unwrap_or_else(|| explain_failure(&error))];
        }
    };
    let mut findings = Vec::from_iter(programs::missing_containerd(&unit, &|path| is_program(root, path)));
    findings.extend(unmet_needs(root, &Needs::reported(&settings), &unit, &|path| is_program(root, path)));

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
    let no_config = root.list(cni_directory).ok().and_then(|files| rules::missing_cni_config(cni_directory, &files));
    let refused_config = network_fault
        .map(|why| Code::CniMissing.found(format!("containerd cannot use the config in {cni_directory}: {why}")));
    findings.extend(no_config.or(refused_config));
    findings
}

/// The shims, runtimes and CNI plugins that the running containerd needs and lacks. Empty if it does not answer.
pub async fn missing_programs(root: &Root, socket: &str) -> Vec<Finding> {
    let Ok(status) = Cri(socket.into()).status().await else { return Vec::new() };
    let Ok(unit) = current_unit(root) else { return Vec::new() };
    unmet_needs(root, &Needs::reported(&status.settings), &unit, &|path| is_program(root, path))
}

/// containerd's unit as it is on disk.
pub(super) fn current_unit(root: &Root) -> Result<Service> {
    let mut reader = Reader { root, originals: &Originals::new(), facts: &mut Facts::default() };
    reader.service(paths::CONTAINERD)
}

/// Looks for the programs that a containerd with this `unit` needs.
pub(super) fn unmet_needs(root: &Root, needs: &Needs, unit: &Service, is_program: IsProgram) -> Vec<Finding> {
    let mut findings = needs.missing_runtimes(unit, is_program);
    let cni_files = root.list(&needs.cni_config_directory).unwrap_or_default();
    if let Some(path) = rules::cni_config(&cni_files)
        && let Some(text) = root.value(path)
    {
        findings.extend(needs.missing_cni_plugins(path, &text, is_program));
    }
    findings
}

/// Whether there is a file at `path` that can be run. One that this user may not look at is taken to be there.
pub(super) fn is_program(root: &Root, path: &str) -> bool {
    match root.follow(path).metadata() {
        Ok(metadata) => metadata.is_file() && metadata.permissions().mode() & 0o111 != 0,
        Err(error) => error.kind() == ErrorKind::PermissionDenied,
    }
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
