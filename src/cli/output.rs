//! Results on standard output. Colour is dropped unless that is a terminal, and under NO_COLOR.

use super::{Context, Exit};
use anstyle::{AnsiColor, Style};
use anyhow::Result;
use nodestrap_core::model::json;
use serde_json::Value;
use std::io::{self, ErrorKind, Write};
use std::sync::atomic::{AtomicBool, Ordering};

pub const BOLD: Style = Style::new().bold();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

/// Whether [`raw`] has been called, which a failure needs to know: after a result, JSON has no room for it.
static HAS_PRINTED: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

impl Context {
    /// Prints a result as JSON or as text, whichever `--output` chose, and hands `exit` back. A reader that has closed
    /// the pipe does not change the exit status.
    pub fn print(&self, exit: Exit, json: Value, text: impl FnOnce() -> String) -> Result<Exit> {
        let printed = match self.format() {
            Format::Json => raw(json::pretty(&json).as_bytes()),
            Format::Text => anstream::stdout().write_all(text().as_bytes()).map_err(write_failure),
        };
        match printed {
            Err(error) if !is_closed_pipe(&error) => Err(error),
            _ => Ok(exit),
        }
    }
}

/// Prints bytes unchanged, whatever `--output` says.
pub fn raw(bytes: &[u8]) -> Result<()> {
    HAS_PRINTED.store(true, Ordering::Relaxed);
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes).map_err(write_failure)?;
    stdout.flush().map_err(write_failure)
}

/// Prints a failure as JSON, unless the command has begun to print a result.
pub fn failure(json: &Value) {
    if !HAS_PRINTED.load(Ordering::Relaxed) {
        // The failure is on standard error too, and the exit status is its own whether or not this can be written.
        let _ = raw(json::pretty(json).as_bytes());
    }
}

/// The reader of standard output has gone. It has a type of its own, since a socket's broken pipe is a real failure.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
struct ClosedPipe;

fn write_failure(error: io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::BrokenPipe => ClosedPipe.into(),
        _ => anyhow::Error::new(error).context("cannot write to standard output"),
    }
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.is::<ClosedPipe>()
}

/// Each item on a line of its own.
pub fn lines(items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    items.into_iter().map(|item| format!("{item}\n")).collect()
}

/// Names and values in two columns.
pub fn table(rows: &[(&str, String)]) -> String {
    let width = rows.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    lines(rows.iter().map(|(name, value)| format!("{BOLD}{name:width$}{BOLD:#}  {value}")))
}

/// A JSON value as a person would write it: a string has no quotes.
pub fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Lines the cells up, with the first row in bold.
pub fn columns<const N: usize>(rows: &[[String; N]]) -> String {
    let width_of = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..N).map(width_of).collect();
    lines(rows.iter().enumerate().map(|(number, row)| {
        let cells: Vec<String> = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}")).collect();
        let line = cells.join("  ");
        if number == 0 { format!("{BOLD}{}{BOLD:#}", line.trim_end()) } else { line.trim_end().to_owned() }
    }))
}
