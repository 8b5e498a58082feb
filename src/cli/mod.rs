//! Arguments and printing. Each command has a file, and none decides anything.

mod apply;
mod config;
mod doctor;
mod history;
mod image;
mod image_check;
mod labeler;
mod log;
#[cfg(test)]
mod manual;
mod output;
mod plan;
mod proxy;
mod simulate;
mod token;
mod wait;

use crate::clients::{files::Root, imds, imds::Imds};
use crate::inputs::Inputs;
use nodestrap_core::model::error::{bad, is_bad_input};
use nodestrap_core::model::finding::{Code, Severity};
use anyhow::Result;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use output::Format;
use std::{path::PathBuf, process::ExitCode};

#[derive(Clone, Copy)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    BadInput = 2,
    Differs = 3,
}

/// Turns a Linux machine into a Kubernetes node and keeps it one
#[derive(Parser)]
#[command(name = "nodestrap", version, max_term_width = 110)]
#[command(
    after_help = "Try it anywhere:\n  nodestrap plan --simulate spot --root /tmp/node --set kubelet.version=1.34.3"
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct Globals {
    /// A file, a directory, -, file://PATH or imds://user-data; repeats, later wins, and replaces the default search
    #[arg(long, global = true, value_name = "SOURCE")]
    config: Vec<String>,
    /// Set one key, over all sources; repeats
    #[arg(long, global = true, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Read and write the host's files below DIR, and leave systemd, the kernel and containerd alone
    #[arg(long, global = true, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Use facts recorded by `facts --output json` instead of asking
    #[arg(long, global = true, value_name = "FILE")]
    facts: Option<String>,
    /// Use the built-in metadata service, with a scenario such as spot, on-demand or spot-arm64
    #[arg(long, global = true, value_name = "SCENARIO")]
    simulate: Option<String>,
    /// The format of results on standard output
    #[arg(long, global = true, value_enum, default_value = "text", ignore_case = true)]
    output: Format,
}

#[derive(Subcommand)]
enum Command {
    /// Show what apply would change, and change nothing
    Plan(plan::Plan),
    /// Make the node match the plan, or leave it on the last good config
    Apply(apply::Apply),
    /// Return to an earlier generation
    Rollback {
        /// Its number in `history`; by default the last one that worked before this
        #[arg(value_name = "N")]
        number: Option<u64>,
    },
    /// List the generations that are kept
    History,
    /// Stop what nodestrap started, and put back every file that it replaced
    Reset,
    /// Print what nodestrap knows of this machine
    Facts,
    /// Check, show or package the config
    #[command(subcommand)]
    Config(config::Command),
    /// Resolve, rewrite, check and pull images
    #[command(subcommand)]
    Image(image::Command),
    /// Serve kube-apiserver's health endpoints to callers without credentials
    Proxy(proxy::Proxy),
    /// Keep the Node's labels true, and drain it before the instance goes
    Agent,
    /// On the control plane: set the role labels that a node may not give itself
    Labeler(labeler::Labeler),
    /// Wait for a URL to answer with success several times in a row
    Wait(wait::Wait),
    /// Show the node's state on one screen
    Status,
    /// Find out what is wrong with the node, root cause first; exits 1 on an error
    Doctor {
        /// Judge only this log, in journalctl's json, short, short-iso or cat format; - is standard input
        #[arg(long, value_name = "FILE")]
        journal: Option<String>,
    },
    /// Say what a finding's code means; without one, list them all
    Explain {
        /// A code such as swap-on, or its MESSAGE_ID
        code: Option<String>,
    },
    /// Write config, facts, plan, units, logs and findings, without secrets, for a support ticket
    Bundle {
        /// The tar.gz to write
        #[arg(long, value_name = "FILE")]
        file: PathBuf,
    },
    /// Print an ExecCredential for an EKS cluster
    Token(token::Token),
    /// Serve a scripted metadata service on loopback
    Simulate(simulate::Simulate),
}

pub struct Context {
    pub inputs: Inputs,
    pub format: Format,
}

pub fn main() -> ExitCode {
    let matches = Cli::command().get_matches();
    let mut cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    (cli.globals.config, cli.globals.set) = (repeated("--config"), repeated("--set"));
    if let Command::Config(config::Command::Check(named) | config::Command::Show(named)) = &mut cli.command {
        cli.globals.config.append(&mut named.sources);
    }
    log::init();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.map_err(Into::into).and_then(|runtime| {
        let result = tokio::task::LocalSet::new().block_on(&runtime, run(cli));
        // A name lookup that still hangs must not hold up the exit.
        runtime.shutdown_background();
        result
    });
    let exit = result.unwrap_or_else(|error| {
        if output::is_closed_pipe(&error) {
            return Exit::Done;
        }
        log::failure(&Code::ApplyFailed.or_within(&error).severity(Severity::Error));
        if is_bad_input(&error) { Exit::BadInput } else { Exit::Failed }
    });
    ExitCode::from(exit as u8)
}

/// Every value of a repeating global option. clap keeps only those from one side of the command.
fn repeated(option: &str) -> Vec<String> {
    let mut words =
        std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).take_while(|word| word != "--");
    let mut values = Vec::new();
    while let Some(word) = words.next() {
        match word.strip_prefix(option) {
            Some("") => values.extend(words.next()),
            rest => values.extend(rest.and_then(|rest| rest.strip_prefix('=')).map(String::from)),
        }
    }
    values
}

async fn run(Cli { command, globals }: Cli) -> Result<Exit> {
    if matches!(command, Command::Apply(_)) && globals.simulate.is_some() && globals.root.is_none() {
        return Err(bad!("apply takes --simulate only with --root, so that a real node never gets made-up facts"));
    }
    if let Some(root) = globals.root.as_ref().filter(|root| root.exists() && !root.is_dir()) {
        return Err(bad!("--root {} is not a directory", root.display()));
    }
    let endpoint = match &globals.simulate {
        Some(scenario) => Some(simulate::in_background(scenario)?),
        None => imds::endpoint(imds::variable)?,
    };
    let mut inputs =
        Inputs::new(Root(globals.root), Imds::new(endpoint)?, globals.config, &globals.set, globals.facts.as_deref())?;
    inputs.is_simulated = globals.simulate.is_some();
    inputs.patience =
        matches!(command, Command::Doctor { .. } | Command::Bundle { .. }).then_some(crate::doctor::PATIENCE);
    let context = Context { inputs, format: globals.output };
    match command {
        Command::Plan(plan) => plan.run(&context).await,
        Command::Apply(apply) => apply.run(&context).await,
        Command::Rollback { number } => history::rollback(&context, number).await,
        Command::History => history::history(&context),
        Command::Reset => history::reset(&context).await,
        Command::Facts => plan::facts(&context).await,
        Command::Config(command) => command.run(&context).await,
        Command::Image(command) => command.run(&context).await,
        Command::Proxy(proxy) => proxy.run(&context).await,
        Command::Agent => crate::agent::run(&context.inputs).await.map(|()| Exit::Done),
        Command::Labeler(labeler) => labeler.run(&context).await,
        Command::Wait(wait) => wait.run(&context).await,
        Command::Status => doctor::status(&context).await,
        Command::Doctor { journal } => doctor::doctor(&context, journal.as_deref()).await,
        Command::Explain { code } => doctor::explain(&context, code.as_deref()),
        Command::Bundle { file } => doctor::bundle(&context, &file).await,
        Command::Token(token) => token.run(&context).await,
        Command::Simulate(simulate) => simulate.run().await,
    }
}
