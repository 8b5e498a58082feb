//! `history` and `rollback`.

use super::output::{self, BOLD};
use super::plan::render_change;
use super::{Context, Exit};
use crate::apply::history::{self, Return};
use crate::apply::recovery::until_interrupted;
use crate::preview::{self, Shown};
use crate::sources::Scope;
use crate::state;
use anyhow::{Context as _, Result};
use nodestrap_core::apply::changes::Changes;
use nodestrap_core::apply::history::{differences, predecessor};
use nodestrap_core::config;
use nodestrap_core::state::{Generation, State};
use serde_json::json;

#[derive(clap::Args)]
pub struct History {
    /// Show only this generation, with its diff
    #[arg(value_name = "N")]
    number: Option<u64>,
    /// Show how each generation's files differ from those of the one before, without secrets
    #[arg(long)]
    diff: bool,
}

impl History {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let state = state::load(&context.root).context("reading the history")?;
        let listed = match self.number {
            Some(number) => vec![state.require_generation(number)?],
            None => state.generations.iter().collect(),
        };
        let shows_diff = self.diff || self.number.is_some();
        if shows_diff {
            // Reading the config has its secrets masked by their values too.
            local_settings(context).await?;
        }

        let mut summaries = Vec::new();
        let mut text = String::new();
        for generation in listed {
            let mut summary = generation.summary(state.current == Some(generation.number));
            text += &heading(&state, generation);
            if shows_diff {
                let earlier = predecessor(&state, generation);
                let changes = differences(&state, earlier, generation);
                let shown: Vec<Shown> = changes.iter().map(|change| preview::show(change, &[])).collect();
                text += &render_diff(earlier, &shown);
                summary["compared-with"] = json!(earlier.map(|earlier| earlier.number));
                summary["changes"] = json!(shown);
            } else {
                text += &output::lines(generation.changed.iter().map(|path| format!("    {path}")));
            }
            summaries.push(summary);
        }
        if summaries.is_empty() {
            text += "Nothing has been applied.\n";
        }
        context.print(Exit::Done, json!({"generations": summaries}), || text)
    }
}

/// A line for one generation, and below it its versions and why it failed, if it did.
fn heading(state: &State, generation: &Generation) -> String {
    let Generation { number, time, .. } = generation;
    let mark = if state.current == Some(*number) { " (current)" } else { "" };
    let outcome = output::plain(&json!(generation.outcome));
    let origin = match generation.restores {
        Some(restored) => format!("rollback to {restored}"),
        None => format!("from {}", generation.sources.join(", ")),
    };
    let mut text = format!("{BOLD}{number}{mark}{BOLD:#}  {time:.0}  {outcome}  {origin}\n");

    let known = generation.versions().into_iter().filter_map(|(name, version)| Some(format!("{name} {}", version?)));
    let versions: Vec<String> = known.collect();
    if !versions.is_empty() {
        text += &format!("    {}\n", versions.join(", "));
    }
    if let Some(reason) = &generation.reason {
        text += &format!("    {reason}\n");
    }
    text
}

fn render_diff(earlier: Option<&Generation>, shown: &[Shown]) -> String {
    let base = earlier.map_or("the machine's own".into(), |earlier| format!("those of generation {}", earlier.number));
    let changes: String = shown.iter().map(render_change).collect();
    format!("    Files that differ from {base}: {}.\n\n{changes}", shown.len())
}

/// The `[apply]` table of the config on disk. Going back must work whatever has become of the config, so if that cannot
/// be loaded, the defaults apply.
pub(super) async fn local_settings(context: &Context) -> Result<config::Apply> {
    let loaded = context.loader()?.load(Scope::LocalTables(&["apply"])).await;
    Ok(loaded.unwrap_or_default().apply)
}

/// The state for a dry run, which says so if the real run would first undo a change.
pub(super) fn state_for_dry_run(context: &Context) -> Result<State> {
    let state = state::load(&context.root).context("reading the history")?;
    if state.pending.is_some() {
        tracing::warn!("a change is under way or was cut short; what follows is shown as if it had been undone");
    }
    Ok(state)
}

#[derive(clap::Args)]
pub struct Rollback {
    /// The generation to return to, as `nodestrap history` numbers them. By default it is the last one that worked
    #[arg(value_name = "N")]
    number: Option<u64>,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Rollback {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let root = &context.root;
        let limits = local_settings(context).await?;
        if self.dry_run {
            let state = state_for_dry_run(context)?;
            return print_dry_run(context, &history::preview_rollback(root, &state, self.number, limits.drain)?);
        }
        let generation = until_interrupted(root, history::rollback(root, self.number, &limits)).await??;
        let is_current = true;
        context.print(Exit::Done, generation.summary(is_current), || {
            format!(
                "Rolled back to the files of generation {}, as generation {}. Files changed: {}.\n",
                generation.origin(),
                generation.number,
                generation.changed.len()
            )
        })
    }
}

fn print_dry_run(context: &Context, Return { generation, changes, upgrade }: &Return) -> Result<Exit> {
    let shown = show_without_keys(changes);
    let json = json!({
        "dry-run": true,
        "restores": generation.restores,
        "changed": generation.changed,
        "changes": shown,
        "restarts": changes.restarts,
        "drain": upgrade.json(),
    });
    context.print(Exit::Done, json, || {
        let diffs: String = shown.iter().map(render_change).collect();
        let units: Vec<&str> = changes.restarts.iter().map(String::as_str).collect();
        let restarts = if units.is_empty() { "none".to_owned() } else { units.join(", ") };
        let of_pods = output::lines(upgrade.describe());
        format!(
            "{diffs}{of_pods}{BOLD}Would roll back to the files of generation {}. Files to change: {}. Units to restart or \
             reload: {restarts}.{BOLD:#}\n",
            generation.origin(),
            shown.len()
        )
    })
}

/// The changes with their diffs. kubelet's credentials and checkpoints are named, and their contents never shown.
fn show_without_keys(changes: &Changes) -> Vec<Shown> {
    let credentials: Vec<String> = changes.credentials.keys().chain(changes.checkpoints.keys()).cloned().collect();
    let mut shown: Vec<Shown> = changes.list.iter().map(|change| preview::show(change, &credentials)).collect();
    for change in shown.iter_mut().filter(|change| credentials.contains(&change.path)) {
        change.diff.clear();
    }
    shown
}
