//! Child processes, for tools that have no API. Never through a shell.

use nodestrap_core::model::text::excerpt;
use anyhow::{Context, Result, bail};
use std::{io::Write, process::Output, process::Stdio, time::Duration};
use tokio::process::Command;

/// Runs to the end, or is killed at the deadline. Any exit status is a result.
pub async fn output(command: &mut Command, limit: Duration) -> Result<Output> {
    finish(command.stdin(Stdio::null()), limit).await
}

async fn finish(command: &mut Command, limit: Duration) -> Result<Output> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    let run = command.env_remove("NOTIFY_SOCKET").kill_on_drop(true).output();
    super::within(limit, async { Ok(run.await?) }).await.with_context(|| format!("cannot run {program}"))
}

/// The standard output of a command that has to succeed.
pub async fn run(command: &mut Command, limit: Duration) -> Result<String> {
    succeed(command.stdin(Stdio::null()), limit).await
}

/// As `run`, with a request on standard input. It is written before the command starts, so it must fit in a pipe.
pub async fn ask(command: &mut Command, request: &[u8], limit: Duration) -> Result<String> {
    anyhow::ensure!(request.len() <= nix::libc::PIPE_BUF, "the request is too long");
    let (reader, mut writer) = std::io::pipe()?;
    writer.write_all(request)?;
    drop(writer);
    succeed(command.stdin(reader), limit).await
}

async fn succeed(command: &mut Command, limit: Duration) -> Result<String> {
    let output = finish(command, limit).await?;
    if !output.status.success() {
        let program = command.as_std().get_program().to_string_lossy();
        bail!("{program} ended with {}: {}", output.status, excerpt(&String::from_utf8_lossy(&output.stderr), 500));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// For a user's own command: its output goes where ours does, and is never held in memory.
pub async fn run_aloud(command: &mut Command, limit: Duration) -> Result<()> {
    let status = command.stdin(Stdio::null()).env_remove("NOTIFY_SOCKET").kill_on_drop(true).status();
    let status = super::within(limit, async { Ok(status.await?) }).await?;
    anyhow::ensure!(status.success(), "it ended with {status}");
    Ok(())
}
