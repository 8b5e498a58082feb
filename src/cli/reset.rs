//! `reset`.

use super::history::{local_settings, state_for_dry_run};
use super::output::{self, BOLD, YELLOW};
use super::{Context, Exit};
use crate::apply::recovery::until_interrupted;
use crate::apply::reset::{self, Options};
use anyhow::Result;
use nodestrap_core::apply::reset::{Credentials, Leftover, LeftoverKind, Report};
use nodestrap_core::model::duration::Span;
use serde_json::json;

#[derive(clap::Args)]
pub struct Reset {
    /// Show what would be removed, restored and left, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Drain the node first, and remove kubelet's kubeconfig, certificates and keys too
    #[arg(long)]
    retire: bool,
    /// How long the drain may take. If pods remain, nothing is reset
    #[arg(long, value_name = "DURATION", default_value = "10m", requires = "retire")]
    drain_timeout: Span,
    /// Retire the node without a drain, as when its cluster is gone
    #[arg(long, requires = "retire", conflicts_with = "drain_timeout")]
    no_drain: bool,
}

impl Reset {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let root = &context.root;
        let options = Options {
            credentials: if self.retire { Credentials::Remove } else { Credentials::Keep },
            drain: (self.retire && !self.no_drain).then_some(self.drain_timeout),
        };
        let report = if self.dry_run {
            reset::preview(root, &state_for_dry_run(context)?, &options).await?
        } else {
            let limits = local_settings(context).await?;
            until_interrupted(root, reset::reset(root, &options, &limits)).await??
        };

        let mut json = json!(report);
        if self.dry_run {
            json["dry-run"] = json!(true);
        }
        context.print(Exit::Done, json, || self.render(&report))
    }

    /// A line for each thing that is done or left, the totals, and what remains for the operator to do.
    fn render(&self, report: &Report) -> String {
        let verb = |done, to_do| if self.dry_run { to_do } else { done };
        let mut rows: Vec<(&str, String)> = Vec::new();
        if report.drained {
            rows.extend(report.node.iter().map(|name| (verb("drained", "drain"), format!("the Node {name}"))));
        }
        rows.extend(report.removed.iter().map(|path| (verb("removed", "remove"), path.clone())));
        rows.extend(report.restored.iter().map(|path| (verb("restored", "restore"), path.clone())));
        rows.extend(report.stopped.iter().map(|unit| (verb("stopped", "stop"), unit.to_string())));
        rows.extend(report.left.iter().map(|leftover| (verb("left", "leave"), describe(leftover))));

        let mut text = output::table(&rows);
        let total = verb("Files put back or removed", "Nothing was changed. Files to put back or remove");
        text += &format!("{BOLD}{total}: {}.{BOLD:#}\n", report.changed.len());
        if report.left.iter().any(|leftover| leftover.kind == LeftoverKind::Key) {
            let remedy = verb("Delete these files before the disk is reused.", "--retire removes it.");
            text += &format!(
                "{YELLOW}The node's key stays on the disk, and whoever reads it can act as this node.{YELLOW:#} {remedy}\n"
            );
        }
        if let Some(name) = &report.node {
            text += &format!("A Node that has registered stays in its cluster until `kubectl delete node {name}`.\n");
        }
        text
    }
}

fn describe(leftover: &Leftover) -> String {
    let what = match leftover.kind {
        LeftoverKind::Key => "the node's private key",
        LeftoverKind::Credentials => "kubelet's kubeconfig or certificate",
        LeftoverKind::Config => "the config, which nodestrap.service applies again at the next boot",
        LeftoverKind::EditedCopies => "copies of files that were edited by hand",
        LeftoverKind::Disks => "instance-store disks, which stay mounted until the next boot",
        LeftoverKind::Programs => "containerd, whose shim running containers use; reset again after a reboot",
    };
    format!("{} ({what})", leftover.path)
}
