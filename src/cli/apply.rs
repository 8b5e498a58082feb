//! `apply`.

use super::{Context, Exit};
use crate::apply::{self, Ending, Options};
use crate::service::supervisor;
use anyhow::Result;
use nodestrap_core::apply::{Wait, verdict::Verdict};
use nodestrap_core::model::{error::bad, finding::Code};
use serde_json::json;

pub const NO_CONFIG: &str =
    "There is no config, so there is nothing to do. Put one in /etc/nodestrap/config.toml, or give --config.";

#[derive(clap::Args)]
pub struct Apply {
    /// Wait until kubelet is healthy, or the Node is registered or Ready [default: healthy, and none with --root]
    #[arg(long, value_enum, ignore_case = true)]
    wait: Option<WaitChoice>,
    /// Apply a config even if it was rolled back before, or if the API server does not accept its address, login or kubelet version
    #[arg(long)]
    force: bool,
    /// Keep trying after a failure, and meanwhile start kubelet with the files that it has. nodestrap.service uses this
    #[arg(long)]
    boot: bool,
}

/// The values of `--wait`. They mirror `Wait`, since the core does not depend on clap.
#[derive(Clone, Copy, clap::ValueEnum)]
enum WaitChoice {
    None,
    Healthy,
    Registered,
    Ready,
}

impl Apply {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let loader = context.loader()?;
        let gatherer = context.gatherer()?;
        let is_live = context.root.is_live();
        let wait = match self.wait {
            Some(WaitChoice::None) => Wait::None,
            Some(WaitChoice::Healthy) => Wait::Healthy,
            Some(WaitChoice::Registered) => Wait::Registered,
            Some(WaitChoice::Ready) => Wait::Ready,
            None if is_live => Wait::Healthy,
            None => Wait::None,
        };
        if !is_live && wait != Wait::None {
            return Err(bad!("with --root nothing is started, so there is nothing to wait for; leave out --wait"));
        }
        let options = Options { wait, force: self.force, boot: self.boot };
        match apply::apply(loader, gatherer, &options).await? {
            Ending::Verdict(verdict) => context.print(exit_of(&verdict), json!(verdict), || render(&verdict)),
            Ending::NoConfig => {
                supervisor::status(NO_CONFIG);
                tracing::info!("{NO_CONFIG}");
                context.print(Exit::Done, json!({"ok": true, "changed": []}), String::new)
            }
            Ending::Stopped => Ok(Exit::Done),
        }
    }
}

fn exit_of(verdict: &Verdict) -> Exit {
    // The finding of a successful run only says what the node waits for next.
    if verdict.ok {
        return Exit::Done;
    }
    match &verdict.finding {
        Some(finding) if finding.code == Code::ConfigInvalid => Exit::BadInput,
        Some(_) => Exit::Failed,
        None => Exit::Done,
    }
}

/// One line for a success. A failure has been logged already, and prints nothing.
fn render(verdict: &Verdict) -> String {
    if !verdict.ok {
        return String::new();
    }
    let Some(number) = verdict.generation else { return String::new() };
    let what = match (verdict.changed.len(), verdict.restarted_programs()) {
        (0, None) => "No changes".to_owned(),
        (0, Some(programs)) => format!("Restarted {programs}"),
        (count, _) => format!("Files changed: {count}"),
    };
    let drained = if verdict.drained { "The node was drained. " } else { "" };
    format!("{drained}{what}. Generation {number} is in place.\n")
}
