//! What only the running machine can tell: the state of kubelet and containerd, and what they have logged.

use super::{beside_checks, containerd, recent_log, replaced, run_check, shim};
use crate::host::systemd::Systemd;
use crate::host::{files::Root, journal};
use crate::net::http;
use crate::report;
use anyhow::Result;
use jiff::Timestamp;
use nodestrap_core::apply::restarts::ReplacedProgram;
use nodestrap_core::diagnose::units::{self as rules, LogRange};
use nodestrap_core::diagnose::{KubeletSetup, patience::Patience, summary};
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::model::paths;
use std::time::Duration;
use tokio::sync::OnceCell;

/// journalctl's output format without times and unit names.
const MESSAGES_ONLY: &str = "cat";

/// Checks kubelet's unit and, if kubelet uses containerd, containerd's unit and socket. Each check has its own
/// deadline, so that a slow one does not take the others' findings with it.
pub async fn check(root: &Root, kubelet: &KubeletSetup, patience: Patience) -> Vec<Finding> {
    if !root.is_live() {
        return Vec::new();
    }
    let connection = OnceCell::new();
    let shared_systemd = || connection.get_or_try_init(Systemd::connect);
    let containerd_socket = kubelet.runtime.socket.as_deref();

    let kubelet_unit =
        run_check("kubelet", patience, async { check_kubelet(shared_systemd().await?, kubelet, patience).await });
    let containerd_unit = run_check("containerd's unit", patience, async {
        if containerd_socket.is_none() {
            return Ok(Vec::new());
        }
        let unit = check_unit(shared_systemd().await?, paths::CONTAINERD, patience).await?;
        Ok(unit.findings)
    });
    let containerd_api = run_check("containerd", patience, async {
        match containerd_socket {
            Some(socket) => Ok(containerd::check(root, kubelet, socket, patience.runtime()).await),
            None => Ok(Vec::new()),
        }
    });
    let programs = run_check("the running programs", patience, async {
        let systemd = shared_systemd().await?;
        let limit = patience.check / 2;
        let of_shim = async {
            if containerd_socket.is_none() {
                return Ok(None);
            }
            let pid = systemd.state(paths::CONTAINERD).await?.pid;
            Ok(shim::check(pid, limit).await)
        };
        let (replaced, of_shim) = tokio::try_join!(replaced::find(systemd, limit), of_shim)?;
        let is_used = |program: &&ReplacedProgram| program.unit == paths::KUBELET || containerd_socket.is_some();
        Ok(replaced.iter().filter(is_used).map(ReplacedProgram::finding).chain(of_shim).collect())
    });
    let log = run_check("the recent log", patience, async {
        let findings = recent_log::check(shared_systemd().await?, patience.journal()).await;
        Ok(findings.unwrap_or_else(|error| vec![summary::incomplete("the recent log", &report::describe(&error))]))
    });
    let (of_kubelet, of_containerd_unit, of_containerd_api, of_programs, of_log) =
        tokio::join!(kubelet_unit, containerd_unit, containerd_api, programs, log);
    [of_kubelet, of_containerd_unit, of_containerd_api, of_programs, of_log].concat()
}

struct CheckedUnit {
    findings: Vec<Finding>,
    is_running: bool,
}

/// Judges a unit by its state in systemd and by its log.
async fn check_unit(systemd: &Systemd, name: &'static str, patience: Patience) -> Result<CheckedUnit> {
    let state = systemd.state(name).await?;
    if let Some(finding) = rules::load_problem(name, &state) {
        return Ok(CheckedUnit { findings: vec![finding], is_running: false });
    }
    let now = Timestamp::now();
    let log = match rules::relevant_log(&state, now) {
        LogRange::Nothing => Ok(String::new()),
        LogRange::Since(start) => journal::read(&[name], Some(start), MESSAGES_ONLY, patience.journal()).await,
        LogRange::WholeBoot => journal::read(&[name], None, MESSAGES_ONLY, patience.journal()).await,
    };
    let is_running = state.is_active();
    let unread =
        log.as_ref().err().map(|error| summary::incomplete(&format!("the log of {name}"), &report::describe(error)));
    let mut findings = beside_checks(move || rules::judge(name, &state, &log.unwrap_or_default(), now)).await?;
    findings.extend(unread);
    Ok(CheckedUnit { findings, is_running })
}

/// Checks kubelet's unit, and its health endpoint too, whose failure is reported only if the unit runs.
async fn check_kubelet(systemd: &Systemd, kubelet: &KubeletSetup, patience: Patience) -> Result<Vec<Finding>> {
    let (unit, health) =
        tokio::join!(check_unit(systemd, paths::KUBELET, patience), probe_health(kubelet, patience.answer()));
    let CheckedUnit { mut findings, is_running } = unit?;
    if is_running && let Err(error) = health {
        let cause = report::describe(&error);
        findings.push(Code::KubeletUnhealthy.found(format!("kubelet runs but is not healthy: {cause}")));
    }
    Ok(findings)
}

/// Asks kubelet's health endpoint. One that is switched off passes.
async fn probe_health(kubelet: &KubeletSetup, limit: Duration) -> Result<()> {
    let Some(url) = &kubelet.runtime.healthz else { return Ok(()) };
    let client = http::direct()?;
    http::probe(&client, url, limit).await
}
