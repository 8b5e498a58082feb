//! Checks nodestrap's own services: that they run, and that the health proxy gets through to its API server.

use crate::host::systemd::Systemd;
use crate::sources::{ConfigLoader, Scope};
use crate::{proxy, report, service_config};
use anyhow::Result;
use nodestrap_core::config::applied::Service;
use nodestrap_core::diagnose::services::service_problem;
use nodestrap_core::model::finding::{Code, Finding, Severity};
use nodestrap_core::state::State;

const PROXY_SOCKET: &str = "nodestrap-proxy.socket";

pub async fn check(loader: &ConfigLoader, state: &State) -> Result<Vec<Finding>> {
    if !loader.root.is_live() {
        return Ok(Vec::new());
    }
    let systemd = Systemd::connect().await?;
    let mut findings = Vec::new();
    for service in Service::ALL {
        let unit = systemd.state(&service.unit()).await?;
        findings.extend(service_problem(service, &unit, state.current()));
        // A proxy that its socket starts has not run before the first probe.
        if service == Service::Proxy && (unit.is_active() || systemd.state(PROXY_SOCKET).await?.is_active()) {
            findings.extend(check_upstream(loader).await?);
        }
    }
    Ok(findings)
}

/// Asks the API server with the proxy's settings. The proxy itself tells its callers no reason for a failure.
async fn check_upstream(loader: &ConfigLoader) -> Result<Option<Finding>> {
    let config = service_config::load(loader, Service::Proxy, Scope::LocalTables(&["proxy"]), &[]).await?;
    // A key that this user may not read ends the check here; later it would be taken for the proxy's fault.
    loader.root.text(&config.proxy.client_key)?;
    let Err(error) = proxy::try_upstream(&config.proxy, &loader.root).await else { return Ok(None) };
    let upstream = &config.proxy.upstream;
    let summary = format!("the health proxy cannot use {upstream}: {}", report::describe(&error));
    Ok(Some(Code::UpstreamUnwell.found(summary).severity(Severity::Error)))
}
