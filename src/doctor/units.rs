//! What only the running machine can tell: the units and the container runtime.

use super::{View, bounded};
use crate::host::cri::{self, Cri};
use crate::host::systemd::Systemd;
use crate::clients::{files::Root, http, journal};
use crate::diagnose::logs;
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::model::{error::describe, paths};
use anyhow::Result;
use std::time::Duration;

/// Each part has its own deadline, so that a slow one does not take the others' findings with it.
pub async fn check(root: &Root, view: &View) -> Vec<Finding> {
    let connection = tokio::sync::OnceCell::new();
    let systemd = || connection.get_or_try_init(Systemd::connect);
    let socket = view.runtime.socket.as_deref();
    let (kubelet, containerd, runtime) = tokio::join!(
        bounded("kubelet", async { kubelet(systemd().await?, view).await }),
        bounded("containerd's unit", async {
            Ok(if socket.is_some() { unit(systemd().await?, paths::CONTAINERD).await?.0 } else { Vec::new() })
        }),
        bounded("containerd", async {
            Ok(if let Some(socket) = socket { runtime(root, view, socket).await } else { Vec::new() })
        }),
    );
    [kubelet, containerd, runtime].concat()
}

/// The unit's findings, and whether it runs.
async fn unit(systemd: &Systemd, name: &str) -> Result<(Vec<Finding>, bool)> {
    let state = systemd.state(name).await?;
    match state.load.as_str() {
        "loaded" => {}
        "masked" => return Ok((vec![Code::UnitMasked.found(format!("{name} is masked"))], false)),
        load => return Ok((vec![Code::UnitMissing.found(format!("{name} does not load: {load}"))], false)),
    }
    // One that restarts every few seconds is often caught while it runs.
    let is_looping = state.has_crashed() || (state.restarts > 0 && !state.is_settled());
    let since = if is_looping { None } else { Some(state.started) };
    let log =
        if is_looping || state.is_active() { journal::read(&[name], since, "cat").await } else { Ok(String::new()) };
    let mut findings = logs::fatal_in(log.as_deref().unwrap_or_default());
    if state.has_crashed() || (is_looping && !findings.is_empty()) {
        findings.push(
            Code::UnitCrashLoop
                .found(format!("{name} keeps exiting: it is {} after {} restarts", state.active, state.restarts)),
        );
    } else if name == paths::KUBELET && state.active == "inactive" {
        findings.push(Code::KubeletStopped.found("kubelet is not running"));
    }
    findings.extend(log.err().map(|error| super::incomplete(&format!("the log of {name}"), &describe(&error))));
    Ok((findings, state.is_active()))
}

async fn kubelet(systemd: &Systemd, view: &View) -> Result<Vec<Finding>> {
    let health = async {
        match &view.runtime.healthz {
            Some(url) => http::probe(&http::direct()?, url, Duration::from_secs(3)).await,
            None => Ok(()),
        }
    };
    let (unit, health) = tokio::join!(unit(systemd, paths::KUBELET), health);
    let (mut findings, is_running) = unit?;
    findings.extend(
        health.err().filter(|_| is_running).map(|error| {
            Code::KubeletUnhealthy.found(format!("kubelet runs but is not healthy: {}", describe(&error)))
        }),
    );
    Ok(findings)
}

async fn runtime(root: &Root, view: &View, socket: &str) -> Vec<Finding> {
    let cri = Cri(socket.into());
    let settings = match cri.settings().await {
        Ok(settings) => settings,
        Err(error) if crate::host::files::is_denied(&error) => {
            return vec![super::incomplete("containerd", &describe(&error))];
        }
        Err(error) if cri::code_of(&error) == Some(cri::UNIMPLEMENTED) => {
            return vec![Code::CriDisabled.found("containerd runs without its CRI plugin")];
        }
        Err(error) => {
            return vec![Code::ContainerdDown.found(format!("containerd does not answer: {}", describe(&error)))];
        }
    };
    let mut findings = Vec::new();
    let containerd = &settings["containerd"];
    let options = &containerd["runtimes"][containerd["defaultRuntimeName"].as_str().unwrap_or("runc")]["options"];
    let (theirs, ours) = (
        if options["SystemdCgroup"] == true { "systemd" } else { "cgroupfs" },
        view.setting("cgroup-driver", "cgroupDriver").unwrap_or_else(|| "cgroupfs".into()),
    );
    // containerd 2 tells a recent kubelet its driver, and names no sandbox image here.
    let is_told =
        settings["sandboxImage"].is_null() && view.runtime.kubelet_version.is_none_or(|version| version.minor >= 31);
    if !containerd.is_null()
        && !is_told
        && ours != theirs
        && view.args.last("config").is_none_or(|path| root.exists(path))
    {
        findings.push(
            Code::CgroupDriver.found(format!("kubelet uses the cgroup driver {ours}, and containerd uses {theirs}")),
        );
    }
    let from_file = root.value(paths::CONTAINERD_CONFIG).and_then(|text| nodestrap_core::model::json::toml(&text).ok());
    if let Some(sandbox) = settings["sandboxImage"].as_str().or(from_file.as_ref().and_then(nodestrap_core::plan::sandbox_in)) {
        let is_kept_by_flag = view.args.last("pod-infra-container-image").is_some();
        findings.extend(match cri.image(sandbox).await {
            Ok(None) => Some(Code::SandboxMissing.found(format!("the sandbox image {sandbox} is not on this node"))),
            Ok(Some(image)) if !image.pinned && !is_kept_by_flag => {
                Some(Code::SandboxUnpinned.found(format!("the sandbox image {sandbox} is not pinned")))
            }
            _ => None,
        });
    }
    let directory = settings["cni"]["confDir"].as_str().unwrap_or("/etc/cni/net.d");
    if root.list(directory).is_ok_and(|files| {
        !files.iter().any(|file| [".conf", ".conflist", ".json"].iter().any(|ending| file.ends_with(ending)))
    }) {
        findings.push(Code::CniMissing.found(format!("there is no network config in {directory}")));
    }
    findings
}
