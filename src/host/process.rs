//! Child processes, for tools that have no API. None runs through a shell, and each is killed at its time limit.

use crate::net::within;
use anyhow::{Context, Result, bail, ensure};
use nodestrap_core::model::text::excerpt;
use std::{io::Write, process::Output, process::Stdio, time::Duration};
use tokio::process::Command;

/// The most characters of a failed command's standard error that a message quotes.
const QUOTED_ERROR_LENGTH: usize = 500;

/// Runs a command and collects its output. Any exit status is a result.
pub async fn output(command: &mut Command, limit: Duration) -> Result<Output> {
    collect_output(command.stdin(Stdio::null()), limit).await
}

/// The standard output of a command that has to succeed.
pub async fn run(command: &mut Command, limit: Duration) -> Result<String> {
    stdout_of_success(command.stdin(Stdio::null()), limit).await
}

/// As `run`, with a request on standard input. It is written before the command starts, so it must fit in a pipe.
pub async fn ask(command: &mut Command, request: &[u8], limit: Duration) -> Result<String> {
    ensure!(request.len() <= nix::libc::PIPE_BUF, "the request is too long");
    let (reader, mut writer) = std::io::pipe()?;
    writer.write_all(request)?;
    // The command sees the end of its input only once this end of the pipe is closed.
    drop(writer);
    stdout_of_success(command.stdin(reader), limit).await
}

/// Runs a user's own command, which has to succeed. Its output goes where nodestrap's does, and is never held in memory.
/// If it is cut short, the processes that it has started end with it.
pub async fn run_aloud(command: &mut Command, limit: Duration) -> Result<()> {
    let child = as_child(command).stdin(Stdio::null()).process_group(0).spawn()?;
    let mut leader = GroupLeader(child);
    let status = within(limit, async { Ok(leader.0.wait().await?) }).await?;
    ensure!(status.success(), "it ended with {status}");
    Ok(())
}

/// A child with a process group of its own. If it is dropped before it has been waited for, the whole group is killed.
struct GroupLeader(tokio::process::Child);

impl Drop for GroupLeader {
    fn drop(&mut self) {
        // A child has its ID only until it has been waited for, so this cannot name another's group.
        let Some(id) = self.0.id().and_then(|id| i32::try_from(id).ok()) else { return };
        let _ = nix::sys::signal::killpg(nix::unistd::Pid::from_raw(id), nix::sys::signal::Signal::SIGKILL);
    }
}

/// Has the process killed when nobody waits for it any more, and keeps it from reporting to systemd as this service.
fn as_child(command: &mut Command) -> &mut Command {
    command.env_remove("NOTIFY_SOCKET").kill_on_drop(true)
}

async fn collect_output(command: &mut Command, limit: Duration) -> Result<Output> {
    let program = program_of(command);
    let running = as_child(command).output();
    within(limit, async { Ok(running.await?) }).await.with_context(|| format!("cannot run {program}"))
}

async fn stdout_of_success(command: &mut Command, limit: Duration) -> Result<String> {
    let output = collect_output(command, limit).await?;
    if !output.status.success() {
        let complaint = excerpt(&String::from_utf8_lossy(&output.stderr), QUOTED_ERROR_LENGTH);
        bail!("{} ended with {}: {complaint}", program_of(command), output.status);
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn program_of(command: &Command) -> String {
    command.as_std().get_program().to_string_lossy().into_owned()
}
