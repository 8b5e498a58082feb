//! `plan` and `facts`.

use super::output::{self, BOLD, CYAN, GREEN, RED, YELLOW};
use super::{Context, Exit};
use crate::apply::{preview::Preview, state};
use crate::inputs::Reach;
use nodestrap_core::model::finding::Severity;
use anyhow::Result;
use serde_json::json;

#[derive(clap::Args)]
pub struct Plan {
    /// Exit 3 if apply would change anything, and 1 if something could not be compared
    #[arg(long)]
    check: bool,
}

impl Plan {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let config = context.inputs.config(Reach::UserDataAndFacts).await?;
        if config.origins.sources.is_empty() {
            tracing::info!("{}", super::apply::NO_CONFIG);
        }
        let preview = Preview::make(&context.inputs, &config).await?;
        // What stops apply on the running machine is only a warning in a scratch root.
        let least = if context.inputs.root.is_live() { Severity::Error } else { Severity::Warning };
        preview.findings.iter().for_each(|finding| finding.clone().severity(finding.severity.max(least)).log());
        let exit = match self.check {
            true if !preview.not_compared.is_empty() => Exit::Failed,
            true if !preview.changes.is_empty() => Exit::Differs,
            _ => Exit::Done,
        };
        context.print(exit, json!(preview), || render(&preview))
    }
}

fn render(preview: &Preview) -> String {
    let mut text = String::new();
    for change in &preview.changes {
        let mode = change.mode.as_ref().map(|mode| format!(" ({mode})")).unwrap_or_default();
        let drift =
            if change.drifted { format!(" {YELLOW}changed outside nodestrap{YELLOW:#}") } else { String::new() };
        text += &format!("{BOLD}{} {}{BOLD:#}{mode}{drift}\n", change.action, change.path);
        for line in change.diff.lines() {
            let colour = [('+', GREEN), ('-', RED), ('@', CYAN)]
                .iter()
                .find(|(mark, _)| line.starts_with(*mark))
                .map(|(_, colour)| *colour)
                .unwrap_or_default();
            text += &format!("{colour}{line}{colour:#}\n");
        }
        text.push('\n');
    }
    text += &output::lines(
        preview.not_compared.iter().map(|path| format!("{YELLOW}not compared{YELLOW:#} {path}: it needs root")),
    );
    let restarts = Vec::from_iter(preview.restarts.iter().map(String::as_str)).join(", ");
    text + &match preview.changes.len() {
        0 if preview.not_compared.is_empty() => "No changes.\n".into(),
        count => format!(
            "{BOLD}Files to change: {count}. Units to restart or reload: {}.{BOLD:#}\n",
            if restarts.is_empty() { "none" } else { &restarts }
        ),
    }
}

pub async fn facts(context: &Context) -> Result<Exit> {
    let Context { inputs, .. } = context;
    let config = inputs.config(Reach::UserDataAndFacts).await?;
    let mut facts = inputs.facts(&config, &state::peek(&inputs.root)?.unwrap_or_default().originals()).await?;
    facts.discover_ca(&config, &inputs.root).await?;
    let public = facts.public();
    context.print(Exit::Done, public.clone(), || {
        let known = ["host", "aws"]
            .iter()
            .flat_map(|table| public[table].as_object().into_iter().flatten())
            .filter(|(_, value)| !value.is_null());
        let mut rows: Vec<_> = known.map(|(name, value)| (name.as_str(), output::plain(value))).collect();
        rows.extend(facts.files.keys().map(|path| ("file", path.clone())));
        output::table(&rows)
    })
}
