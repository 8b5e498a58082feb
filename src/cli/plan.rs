//! `plan` and `facts`.

use super::output::{self, BOLD, CYAN, GREEN, RED, YELLOW};
use super::{Context, Exit, strict};
use crate::preview::{Preview, Shown};
use crate::sources::Scope;
use crate::{report, state};
use anstyle::Style;
use anyhow::{Context as _, Result};
use nodestrap_core::comparison::ChangedSetting;
use nodestrap_core::config::Config;
use nodestrap_core::model::error::bad;
use nodestrap_core::model::finding::{Finding, Severity};
use serde_json::{Value, json};

/// The objects of the facts' JSON that the text form lists field by field.
const LISTED_FACTS: [&str; 4] = ["host", "aws", "azure", "gce"];

#[derive(clap::Args)]
pub struct Plan {
    /// Exit 3 if apply would change anything, and 1 if something could not be compared
    #[arg(long)]
    check: bool,
    /// Compare the config with this older one, and not with the node's files. It takes what --config takes
    #[arg(long, value_name = "OLD")]
    from: Vec<String>,
}

impl Plan {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let config = context.loader()?.load(Scope::WholeConfigWithFacts).await?;
        let is_comparison = !self.from.is_empty();
        let preview = if is_comparison {
            compare(context, &self.from, config.clone()).await?
        } else {
            preview(context, &config).await?
        };
        log_findings(context, &preview.findings);

        let failure = preview.refusal.clone().or_else(|| strict::failure(context, &config, &preview.findings));
        // Two configs can be compared without the files that they name, so there those are no reason to fail.
        let is_incomplete = !is_comparison && !preview.not_compared.is_empty();
        let exit = if failure.is_some() || (self.check && is_incomplete) {
            Exit::Failed
        } else if self.check && preview.has_changes() {
            Exit::Differs
        } else {
            Exit::Done
        };

        let mut json = json!(preview);
        json["ok"] = json!(failure.is_none());
        json["finding"] = json!(failure);
        context.print(exit, json, || {
            let mut text = if is_comparison { render_comparison(&preview) } else { render(&preview, &config) };
            // This comes last, so that no diff can push it off the screen.
            match (&preview.refusal, &failure) {
                (Some(refusal), _) => {
                    text += &format!("{RED}apply will refuse this config:{RED:#} {}\n", refusal.line())
                }
                (None, Some(failure)) => text += &strict::render(failure),
                (None, None) => {}
            }
            text
        })
    }
}

async fn preview(context: &Context, config: &Config) -> Result<Preview> {
    if config.origins.sources.is_empty() {
        tracing::info!("{}", super::apply::NO_CONFIG);
    }
    Preview::make(context.gatherer()?, config).await
}

async fn compare(context: &Context, old_sources: &[String], new: Config) -> Result<Preview> {
    if new.origins.sources.is_empty() {
        return Err(bad!("there is no config to compare with --from; name the new one with --config"));
    }
    let old = context.loader()?.load_old(old_sources).await.context("--from")?;
    Preview::between(context.gatherer()?, old, new).await
}

pub fn log_findings(context: &Context, findings: &[Finding]) {
    for finding in findings {
        let mut logged = finding.clone();
        // What stops apply on the running machine is only a warning below --root.
        if logged.is_error() && !context.root.is_live() {
            logged.severity = Severity::Warning;
        }
        report::log(&logged);
    }
}

/// Each change with its diff, then the files that could not be compared, then the totals.
fn render(preview: &Preview, config: &Config) -> String {
    if !preview.has_changes() && preview.not_compared.is_empty() {
        return "No changes.\n".into();
    }
    let mut text: String = preview.changes.iter().map(render_change).collect();
    for path in &preview.not_compared {
        text += &format!("{YELLOW}not compared{YELLOW:#} {path}: it needs root\n");
    }
    text + mirror_remark(preview, config) + &render_totals(preview)
}

/// Downloads are named by their publishers' URLs, which a reader who has set up mirrors takes for a mistake.
fn mirror_remark(preview: &Preview, config: &Config) -> &'static str {
    let has_downloads = preview.components.iter().any(|switch| switch.download.is_some());
    if !has_downloads || config.components.mirrors.is_empty() {
        ""
    } else if config.components.upstream {
        "The files below are fetched from components.mirrors, and from their own URLs only if that fails.\n"
    } else {
        "The files below are fetched only from components.mirrors, and never from their own URLs.\n"
    }
}

/// As `render`, for what differs between two configs.
fn render_comparison(preview: &Preview) -> String {
    let mut text: String = preview.changes.iter().map(render_change).collect();
    let shown = |value: &Value| if value.is_null() { "not set".to_owned() } else { value.to_string() };
    for ChangedSetting { key, from, to } in preview.settings.iter().flatten() {
        text += &format!("{BOLD}set {key}{BOLD:#}: {RED}{}{RED:#} -> {GREEN}{}{GREEN:#}\n", shown(from), shown(to));
    }
    for path in &preview.not_compared {
        text += &format!("{YELLOW}not compared{YELLOW:#} {path}: its contents are not at hand\n");
    }
    if preview.has_changes() { text + &render_totals(preview) } else { text + "No changes.\n" }
}

fn render_totals(preview: &Preview) -> String {
    let count = preview.changes.len();
    let units: Vec<&str> = preview.restarts.iter().map(String::as_str).collect();
    let restarts = if units.is_empty() { "none".to_owned() } else { units.join(", ") };
    let components = output::lines(preview.components.iter().map(|switch| format!("{BOLD}{switch}{BOLD:#}")));
    let of_pods = output::lines(preview.upgrade.describe());
    format!("{components}{of_pods}{BOLD}Files to change: {count}. Units to restart or reload: {restarts}.{BOLD:#}\n")
}

pub fn render_change(change: &Shown) -> String {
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
    let state = state::peek(&context.root)?.unwrap_or_default();
    let mut facts = gatherer.facts(&config, &state).await?;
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
