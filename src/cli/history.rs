//! `history`, `rollback` and `reset`.

use super::output::{self, BOLD};
use super::{Context, Exit};
use crate::apply::history;
use crate::sources::Scope;
use crate::state;
use anyhow::{Context as _, Result};
use nodestrap_core::config;
use nodestrap_core::state::{Generation, State};
use serde_json::json;

pub fn history(context: &Context) -> Result<Exit> {
    let state = state::load(&context.root).context("reading the history")?;
    context.print(Exit::Done, state.summary(), || {
        if state.generations.is_empty() {
            return "Nothing has been applied.\n".into();
        }
        state.generations.iter().map(|generation| render(&state, generation)).collect()
    })
}

/// A heading for one generation, and below it why it failed, if it did, and the files that it changed.
fn render(state: &State, generation: &Generation) -> String {
    let Generation { number, time, .. } = generation;
    let mark = if state.current == Some(*number) { " (current)" } else { "" };
    let outcome = output::plain(&json!(generation.outcome));
    let origin = match generation.restores {
        Some(restored) => format!("rollback to {restored}"),
        None => format!("from {}", generation.sources.join(", ")),
    };
    let mut text = format!("{BOLD}{number}{mark}{BOLD:#}  {time:.0}  {outcome}  {origin}\n");
    for detail in generation.reason.iter().chain(&generation.changed) {
        text += &format!("    {detail}\n");
    }
    text
}

/// The timeouts in `[apply]`. Going back must work whatever has become of the config, so if that cannot be loaded,
/// the defaults apply.
async fn timeouts(context: &Context) -> Result<config::Apply> {
    let loaded = context.loader()?.load(Scope::LocalTables(&["apply"])).await;
    Ok(loaded.unwrap_or_default().apply)
}

pub async fn rollback(context: &Context, number: Option<u64>) -> Result<Exit> {
    let timeouts = timeouts(context).await?;
    let generation = history::rollback(&context.root, number, &timeouts).await?;
    let is_current = true;
    context.print(Exit::Done, generation.summary(is_current), || {
        format!(
            "Rolled back to the files of generation {}, as generation {}. Files changed: {}.\n",
            generation.restores.unwrap_or_default(),
            generation.number,
            generation.changed.len()
        )
    })
}

pub async fn reset(context: &Context) -> Result<Exit> {
    let timeouts = timeouts(context).await?;
    let changed = history::reset(&context.root, &timeouts).await?;
    context.print(Exit::Done, json!({"changed": changed}), || {
        format!("{}Files put back or removed: {}.\n", output::lines(&changed), changed.len())
    })
}
