//! Whether logind allows the time that kubelet wants for a shutdown, now and after the next boot.

use super::View;
use crate::clients::{files::Root, systemd::Systemd, within};
use nodestrap_core::model::duration::Span;
use nodestrap_core::model::finding::{Code, Finding};
use std::time::Duration;

pub async fn check(root: &Root, view: &View) -> Option<Finding> {
    let wanted = view.settings["shutdownGracePeriod"].as_str()?.parse::<Span>().ok()?;
    let too_short = |allowed: Span, why: &str| {
        let summary = format!("kubelet wants {wanted} to shut down, but logind allows {allowed}{why}");
        (allowed.0 < wanted.0).then(|| Code::ShutdownDelay.found(summary))
    };
    // logind reads its files only when it starts or is told to, so they and its answer can differ.
    if let Some(finding) =
        configured(root).and_then(|(path, allowed)| too_short(allowed, &format!(", as set by {path}")))
    {
        return Some(finding);
    }
    if !root.is_live() {
        return None;
    }
    let running = within(Duration::from_secs(2), async { Systemd::connect().await?.shutdown_delay().await });
    let finding = too_short(Span(running.await.ok()?), "")?;
    Some(finding.remedy("Set InhibitDelayMaxSec in /etc/systemd/logind.conf.d, then restart systemd-logind."))
}

/// The drop-in that wins, and the delay that it sets. None also for `infinity`.
fn configured(root: &Root) -> Option<(String, Span)> {
    let directories =
        ["/etc", "/run", "/usr/local/lib", "/usr/lib"].map(|base| format!("{base}/systemd/logind.conf.d"));
    let files: Vec<String> =
        directories.iter().flat_map(|directory| root.list(directory).unwrap_or_default()).collect();
    let (path, value) = nodestrap_core::unit::in_order(files.iter(), &directories).into_iter().rev().find_map(|path| {
        let settings = nodestrap_core::unit::assignments(&root.value(path)?, "Login");
        Some((path.clone(), settings.into_iter().rfind(|(key, _)| key == "InhibitDelayMaxSec")?.1))
    })?;
    // To systemd a bare number is seconds.
    Some((path, value.parse().or_else(|_| format!("{value}s").parse()).ok()?))
}
