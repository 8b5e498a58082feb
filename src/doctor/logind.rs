//! Whether logind allows the time that kubelet wants for a shutdown, now and after the next boot.

use crate::host::{files::Root, systemd::Systemd};
use crate::net::within;
use nodestrap_core::diagnose::{KubeletSetup, logind as rules};
use nodestrap_core::model::{duration::Span, finding::Finding};
use nodestrap_core::unit::service::Files;
use std::time::Duration;

const LOGIND_LIMIT: Duration = Duration::from_secs(2);

/// logind reads its files only when it starts or is told to, so the delay in the files and the delay in force can
/// differ. Both are checked.
pub async fn check(root: &Root, kubelet: &KubeletSetup) -> Option<Finding> {
    let wanted = rules::wanted_delay(&kubelet.settings)?;
    if let Some(finding) = rules::configured_delay_too_short(wanted, &read_drop_ins(root)) {
        return Some(finding);
    }
    if !root.is_live() {
        return None;
    }
    let ask_logind = async { Systemd::connect().await?.shutdown_delay().await };
    let allowed = within(LOGIND_LIMIT, ask_logind).await.ok()?;
    rules::running_delay_too_short(wanted, Span::from(allowed))
}

/// logind's drop-ins by path. One that cannot be read counts as empty, because it still overrides any drop-in of the
/// same name in a later directory.
fn read_drop_ins(root: &Root) -> Files {
    let mut drop_ins = Files::new();
    for directory in rules::DROP_IN_DIRECTORIES {
        for path in root.list(directory).unwrap_or_default() {
            if path.ends_with(".conf") {
                let text = root.value(&path).unwrap_or_default();
                drop_ins.insert(path, text);
            }
        }
    }
    drop_ins
}
