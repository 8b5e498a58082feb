//! Results on standard output. Colour is dropped unless that is a terminal, and under NO_COLOR.

use super::{Context, Exit};
use nodestrap_core::model::json;
use anstyle::{AnsiColor, Style};
use anyhow::Result;
use serde_json::Value;
use std::io::Write;

pub const BOLD: Style = Style::new().bold();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

impl Context {
    /// Prints one of the two forms. A reader that has gone does not change the exit status.
    pub fn print(&self, exit: Exit, json: Value, text: impl FnOnce() -> String) -> Result<Exit> {
        let printed = match self.format {
            Format::Json => raw(json::pretty(&json).as_bytes()),
            Format::Text => anstream::stdout().write_all(text().as_bytes()).map_err(not_written),
        };
        printed.or_else(|error| if is_closed_pipe(&error) { Ok(()) } else { Err(error) }).map(|()| exit)
    }
}

/// Prints these very bytes.
pub fn raw(bytes: &[u8]) -> Result<()> {
    let mut out = std::io::stdout().lock();
    out.write_all(bytes).and_then(|()| out.flush()).map_err(not_written)
}

/// A closed pipe stays bare, which is how `is_closed_pipe` tells it from a socket's.
fn not_written(error: std::io::Error) -> anyhow::Error {
    match error.kind() {
        std::io::ErrorKind::BrokenPipe => error.into(),
        _ => anyhow::Error::new(error).context("cannot write to standard output"),
    }
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.chain().count() == 1
        && error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
}

pub fn lines(items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    items.into_iter().map(|item| format!("{item}\n")).collect()
}

/// Names and values in two columns.
pub fn table(rows: &[(impl AsRef<str>, String)]) -> String {
    let width = rows.iter().map(|(name, _)| name.as_ref().len()).max().unwrap_or(0);
    lines(rows.iter().map(|(name, value)| format!("{BOLD}{:width$}{BOLD:#}  {value}", name.as_ref())))
}

/// A JSON value as a person would write it.
pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}
