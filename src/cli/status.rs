//! `status`.

use super::{Context, Exit, output};
use crate::doctor::status::{self, Status};
use anyhow::Result;
use nodestrap_core::apply::units::UnitState;
use serde_json::json;

/// Stands for what only the state file tells, when this user may not read that.
const NEEDS_ROOT: &str = "needs root";

pub async fn status(context: &Context) -> Result<Exit> {
    let status = status::read(&context.root).await?;
    context.print(Exit::Done, json!(status), || render(&status))
}

fn render(status: &Status) -> String {
    let mut rows = vec![("node", status.node.clone())];
    if let Some(id) = &status.instance_id {
        rows.push(("instance", id.clone()));
    }
    if let Some(lifecycle) = &status.lifecycle {
        rows.push(("lifecycle", lifecycle.clone()));
    }
    rows.push(("generation", describe_generation(status)));
    let drift = match &status.drift {
        Some(drift) => list(drift),
        None => NEEDS_ROOT.into(),
    };
    rows.push(("drift", drift));
    for (unit, state) in &status.units {
        rows.push((*unit, describe_unit(unit, state)));
    }
    let verdict = match &status.verdict {
        Some(verdict) => format!("{:.0} {}", verdict.time, verdict.line()),
        None => "none in this boot".into(),
    };
    rows.push(("verdict", verdict));
    let notices: Vec<String> = status.notices.iter().map(ToString::to_string).collect();
    rows.push(("notices", list(&notices)));
    if let Some(expires) = status.certificate_expires {
        rows.push(("certificate", format!("expires {expires}")));
    }
    output::table(&rows)
}

fn describe_unit(name: &str, state: &UnitState) -> String {
    // systemd's SubState, such as "running", or else the LoadState that tells why not, such as "not-found".
    let detail = if state.is_loaded() { &state.sub } else { &state.load };
    let is_optional = name.starts_with("nodestrap-");
    let remark = if state.has_crashed() {
        "; it has failed, and `nodestrap doctor` tells why"
    } else if is_optional && state.is_inactive() && !state.enabled {
        ", not enabled"
    } else {
        ""
    };
    format!("{} ({detail}){remark}", state.active)
}

fn describe_generation(status: &Status) -> String {
    // Drift is unknown only when the state file could not be read.
    let is_state_readable = status.drift.is_some();
    match (status.generation, status.outcome) {
        (Some(number), Some(outcome)) => format!("{number} ({})", output::plain(&json!(outcome))),
        _ if is_state_readable => "none".into(),
        _ => NEEDS_ROOT.into(),
    }
}

fn list(items: &[String]) -> String {
    if items.is_empty() { "none".into() } else { items.join("; ") }
}
