//! `history`, `rollback` and `reset`.

use super::output::{self, BOLD};
use super::{Context, Exit};
use crate::apply::history;
use crate::apply::state::{Generation, State};
use nodestrap_core::config::Apply;
use crate::inputs::Reach;
use anyhow::{Context as _, Result};
use serde_json::json;

pub fn history(context: &Context) -> Result<Exit> {
    let state = State::load(&context.inputs.root).context("reading the history")?;
    let is_current = |generation: &Generation| Some(generation.number) == state.current;

    context.print(Exit::Done, state.summary(), || {
        let describe = |generation: &Generation| {
            let (mark, verdict) =
                (if is_current(generation) { " (current)" } else { "" }, output::plain(&json!(generation.outcome)));
            let from = generation.restores.map_or_else(
                || format!("from {}", generation.sources.join(", ")),
                |number| format!("rollback to {number}"),
            );
            let details =
                output::lines(generation.reason.iter().chain(&generation.changed).map(|line| format!("    {line}")));
            format!("{BOLD}{}{mark}{BOLD:#}  {:.0}  {verdict}  {from}\n{details}", generation.number, generation.time)
        };
        if state.generations.is_empty() {
            "Nothing has been applied.\n".into()
        } else {
            state.generations.iter().map(describe).collect()
        }
    })
}

/// Going back must work whatever has become of the config, so it gives only the deadlines, and only if it can be read.
async fn limits(context: &Context) -> Apply {
    context.inputs.config(Reach::Tables(&["apply"])).await.unwrap_or_default().apply
}

pub async fn rollback(context: &Context, number: Option<u64>) -> Result<Exit> {
    let generation = history::rollback(&context.inputs.root, number, &limits(context).await).await?;
    context.print(Exit::Done, generation.summary(true), || {
        let (restored, count) = (generation.restores.unwrap_or_default(), generation.changed.len());
        format!(
            "Rolled back to the files of generation {restored}, as generation {}. Files changed: {count}.\n",
            generation.number
        )
    })
}

pub async fn reset(context: &Context) -> Result<Exit> {
    let changed = history::reset(&context.inputs.root, &limits(context).await).await?;
    context.print(Exit::Done, json!({"changed": changed}), || {
        format!("{}Files put back or removed: {}.\n", output::lines(&changed), changed.len())
    })
}
