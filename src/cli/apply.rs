//! `apply`.

use super::{Context, Exit};
use crate::apply::{self, Options, Wait};
use crate::clients::supervisor;
use nodestrap_core::model::{error::bad, finding::Code};
use anyhow::Result;
use serde_json::json;

pub const NO_CONFIG: &str =
    "There is no config, so there is nothing to do. Put one in /etc/nodestrap/config.toml, or give --config.";

#[derive(clap::Args)]
pub struct Apply {
    /// How far to follow the node [default: healthy, and none with --root]
    #[arg(long, value_enum, ignore_case = true)]
    wait: Option<Wait>,
    /// Apply a config even though it was rolled back before
    #[arg(long)]
    force: bool,
    /// As nodestrap.service runs it: keep trying, and meanwhile start kubelet from the files in place
    #[arg(long)]
    boot: bool,
}

impl Apply {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let is_live = context.inputs.root.is_live();
        let wait = self.wait.unwrap_or(if is_live { Wait::Healthy } else { Wait::None });
        if !is_live && wait != Wait::None {
            return Err(bad!("with --root nothing is started, so there is nothing to wait for; leave out --wait"));
        }
        let Some(verdict) = apply::apply(&context.inputs, &Options { wait, force: self.force, boot: self.boot }).await
        else {
            supervisor::status(NO_CONFIG);
            tracing::info!("{NO_CONFIG}");
            return context.print(Exit::Done, json!({"ok": true, "changed": []}), String::new);
        };
        let exit = match verdict.finding.as_ref().filter(|_| !verdict.ok) {
            Some(finding) if finding.code == Code::ConfigInvalid => Exit::BadInput,
            Some(_) => Exit::Failed,
            None => Exit::Done,
        };
        context.print(exit, json!(verdict), || match verdict.generation.filter(|_| verdict.ok) {
            Some(number) if verdict.changed.is_empty() => format!("No changes. Generation {number} is in place.\n"),
            Some(number) => format!("Files changed: {}. Generation {number} is in place.\n", verdict.changed.len()),
            None => String::new(),
        })
    }
}
