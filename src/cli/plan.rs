//! `plan` and `facts`.

use super::output::{self, BOLD, CYAN, GREEN, RED, YELLOW};
use super::{Context, Exit};
use crate::preview::{Preview, Shown};
use crate::sources::Scope;
use crate::{report, state};
use anstyle::Style;
use anyhow::Result;
use nodestrap_core::model::finding::Severity;
use serde_json::{Value, json};

/// The objects of the facts' JSON that the text form lists field by field.
const LISTED_FACTS: [&str; 2] = ["host", "aws"];

#[derive(clap::Args)]
pub struct Plan {
    /// Exit 3 if apply would change anything, and 1 if something could not be compared
    #[arg(long)]
    check: bool,
}

impl Plan {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let config = context.loader()?.load(Scope::WholeConfigWithFacts).await?;
        if config.origins.sources.is_empty() {
            tracing::info!("{}", super::apply::NO_CONFIG);
        }
        let preview = Preview::make(context.gatherer()?, &config).await?;
        for finding in &preview.findings {
            let mut logged = finding.clone();
            // What stops apply on the running machine is only a warning below --root.
            if logged.is_error() && !context.root.is_live() {
                logged.severity = Severity::Warning;
            }
            report::log(&logged);
        }
        let exit = if self.check { exit_of_check(&preview) } else { Exit::Done };
        context.print(exit, json!(preview), || render(&preview))
    }
}

fn exit_of_check(preview: &Preview) -> Exit {
    if !preview.not_compared.is_empty() {
        Exit::Failed
    } else if !preview.changes.is_empty() {
        Exit::Differs
    } else {
        Exit::Done
    }
}

/// Each change with its diff, then the files that could not be compared, then the totals.
fn render(preview: &Preview) -> String {
    if preview.changes.is_empty() && preview.not_compared.is_empty() {
        return "No changes.\n".into();
    }
    let mut text: String = preview.changes.iter().map(render_change).collect();
    for path in &preview.not_compared {
        text += &format!("{YELLOW}not compared{YELLOW:#} {path}: it needs root\n");
    }
    let count = preview.changes.len();
    let units: Vec<&str> = preview.restarts.iter().map(String::as_str).collect();
    let restarts = if units.is_empty() { "none".to_owned() } else { units.join(", ") };
    text += &format!("{BOLD}Files to change: {count}. Units to restart or reload: {restarts}.{BOLD:#}\n");
    text
}

fn render_change(change: &Shown) -> String {
    let mut text = format!("{BOLD}{} {}{BOLD:#}", change.action, change.path);
    if let Some(mode) = &change.mode {
        text += &format!(" ({mode})");
    }
    if change.drifted {
        text += &format!(" {YELLOW}changed outside nodestrap{YELLOW:#}");
    }
    text.push('\n');
    for line in change.diff.lines() {
        let colour = match line.chars().next() {
            Some('+') => GREEN,
            Some('-') => RED,
            Some('@') => CYAN,
            _ => Style::new(),
        };
        text += &format!("{colour}{line}{colour:#}\n");
    }
    text.push('\n');
    text
}

pub async fn facts(context: &Context) -> Result<Exit> {
    let config = context.loader()?.load(Scope::WholeConfigWithFacts).await?;
    let gatherer = context.gatherer()?;
    // The facts show the files as they were before nodestrap wrote them, since a plan starts from those.
    let originals = state::peek(&context.root)?.unwrap_or_default().originals();
    let mut facts = gatherer.facts(&config, &originals).await?;
    gatherer.discover_ca(&mut facts, &config).await?;
    let without_secrets = facts.public(&report::known_secrets());
    context.print(Exit::Done, without_secrets.clone(), || {
        let mut rows = known_fields(&without_secrets);
        for path in facts.files.keys() {
            rows.push(("file", path.clone()));
        }
        output::table(&rows)
    })
}

/// The names and values of the listed facts, without those that are unknown.
fn known_fields(facts: &Value) -> Vec<(&str, String)> {
    let mut rows = Vec::new();
    for object in LISTED_FACTS {
        let Some(fields) = facts[object].as_object() else { continue };
        for (name, value) in fields {
            if !value.is_null() {
                rows.push((name.as_str(), output::plain(value)));
            }
        }
    }
    rows
}
