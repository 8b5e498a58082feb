//! Arguments and printing. Each command has a file, and none decides anything.

mod apply;
mod arguments;
mod bundle;
mod components;
mod config;
mod context;
mod doctor;
mod failure;
mod history;
mod image;
mod image_check;
mod image_rewrite;
mod labeler;
mod log;
mod nodes;
mod output;
mod plan;
mod proxy;
mod proxy_cert;
mod rehearse;
mod reset;
mod simulate;
mod status;
mod strict;
mod wait;

pub use arguments::command;

use crate::host::files::Root;
use anyhow::Result;
use arguments::{Arguments, Command};
use context::Context;
use failure::Failure;
use nodestrap_core::diagnose::patience::Patience;
use nodestrap_core::model::error::bad;
use output::Format;
use std::process::ExitCode;

/// The exit statuses that the manual promises.
#[derive(Clone, Copy)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    BadInput = 2,
    /// `--check` found something to change.
    Differs = 3,
}

/// Runs the command that this process's arguments name.
pub fn main() -> ExitCode {
    let arguments = Arguments::parse().unwrap_or_else(|error| failure::exit_for_usage(&error));
    log::init();
    let format = arguments.globals.output;
    let exit = run_on_one_thread(arguments).unwrap_or_else(|error| report_failure(&error, format));
    ExitCode::from(exit as u8)
}

fn run_on_one_thread(arguments: Arguments) -> Result<Exit> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = tokio::task::LocalSet::new().block_on(&runtime, run(arguments));
    // Dropping the runtime would wait for a name lookup that still hangs, and so hold up the exit.
    runtime.shutdown_background();
    result
}

/// Logs why a command failed, prints that as JSON if asked to, and chooses the exit status.
fn report_failure(error: &anyhow::Error, format: Format) -> Exit {
    // A reader that stops early, such as `head`, has all that it wanted.
    if output::is_closed_pipe(error) {
        return Exit::Done;
    }
    let failure = Failure::of(error);
    failure.log();
    if format == Format::Json {
        output::failure(&failure.json(&[]));
    }
    failure.exit
}

async fn run(Arguments { command, globals }: Arguments) -> Result<Exit> {
    if matches!(command, Command::Apply(_)) && globals.simulate.is_some() && globals.root.is_none() {
        return Err(bad!(
            "apply takes --simulate only with --root, so that a real node is never set up for a made-up instance"
        ));
    }
    if globals.strict && !strict::is_for(&command) {
        return Err(bad!("--strict is for config check, plan, apply and image rewrite"));
    }
    let patience = patience_of(&command, &Root(globals.root.clone()));
    let context = Context::new(globals, patience.map(Patience::answer))?;
    let patience = patience.unwrap_or_default();
    if matches!(command, Command::Apply(_)) {
        strict::check_before_apply(&context).await?;
    }
    match command {
        Command::Plan(plan) => plan.run(&context).await,
        Command::Apply(apply) => apply.run(&context).await,
        Command::Rollback(rollback) => rollback.run(&context).await,
        Command::History(history) => history.run(&context).await,
        Command::Reset(reset) => reset.run(&context).await,
        Command::Facts => plan::facts(&context).await,
        Command::Config(command) => command.run(&context).await,
        Command::Components(command) => command.run(&context).await,
        Command::Image(command) => command.run(&context).await,
        Command::Proxy(proxy) => proxy.run(&context).await,
        Command::Agent { diagnose_once: false } => agent(&context).await,
        Command::Agent { diagnose_once: true } => doctor::diagnose_for_agent(&context, patience).await,
        Command::Rehearse(rehearse) => rehearse.run(&context).await,
        Command::Labeler(labeler) => labeler.run(&context).await,
        Command::Wait(wait) => wait.run(&context).await,
        Command::Status => status::status(&context).await,
        Command::Nodes(nodes) => nodes.run(&context).await,
        Command::Doctor { journal, .. } => doctor::doctor(&context, journal.as_deref(), patience).await,
        Command::Explain { code } => doctor::explain(&context, code.as_deref()),
        Command::Bundle { file } => bundle::bundle(&context, &file).await,
        Command::Token(token) => print_token(&context, token).await,
        Command::Simulate(simulate) => simulate.run().await,
    }
}

/// The deadlines of the commands that diagnose. They cap the config's timeouts too, since such a command must answer
/// soon even if the cloud does not.
fn patience_of(command: &Command, root: &Root) -> Option<Patience> {
    match command {
        Command::Doctor { timeout: Some(timeout), .. } => Some(Patience { check: timeout.duration }),
        Command::Doctor { .. } | Command::Bundle { .. } | Command::Agent { diagnose_once: true } => {
            Some(crate::doctor::patience_for(root))
        }
        _ => None,
    }
}

async fn agent(context: &Context) -> Result<Exit> {
    crate::agent::run(context.loader()?, context.gatherer()?).await?;
    Ok(Exit::Done)
}

async fn print_token(context: &Context, token: crate::cloud::Token) -> Result<Exit> {
    let credential = token.credential(context.loader()?, context.gatherer()?).await?;
    output::raw(format!("{credential}\n").as_bytes())?;
    Ok(Exit::Done)
}
