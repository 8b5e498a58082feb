//! The grammar of the command line. The doc comments on commands and options are the help and the manual.

use super::output::Format;
use super::{apply, components, config, image, labeler, plan, proxy, simulate, wait};
use super::{history, reset};
use clap::{Arg, ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use nodestrap_core::model::duration::Span;
use std::path::PathBuf;

/// The global options that may be given several times, on either side of each command.
const REPEATING_OPTIONS: [&str; 2] = ["config", "set"];

/// Turns a Linux machine into a Kubernetes node and keeps it one
#[derive(Parser)]
#[command(name = "nodestrap", version, max_term_width = 110)]
#[command(
    after_help = "On a node, write /etc/nodestrap/config.toml, and run `nodestrap plan` and then `nodestrap apply`.\n\
        `man nodestrap` has an example, and `man nodestrap.toml` lists the keys.\n\n\
        To see a plan on any machine:\n  nodestrap plan --simulate spot --root /tmp/node --set kubelet.version=1.34.3"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Globals {
    /// Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win
    #[arg(long, global = true, value_name = "SOURCE")]
    pub config: Vec<String>,
    /// Set one config key, whatever the config says. You can give several
    #[arg(long, global = true, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Treat DIR as the machine's root directory, and leave systemd, the kernel and containerd alone
    #[arg(long, global = true, value_name = "DIR")]
    pub root: Option<PathBuf>,
    /// Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine
    #[arg(long, global = true, value_name = "FILE")]
    pub facts: Option<String>,
    /// Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot
    #[arg(long, global = true, value_name = "SCENARIO")]
    pub simulate: Option<String>,
    /// Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite
    #[arg(long, global = true)]
    pub strict: bool,
    /// The format of results and failures on standard output
    #[arg(long, global = true, value_enum, default_value = "text", ignore_case = true)]
    pub output: Format,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show what apply would change, and change nothing
    Plan(plan::Plan),
    /// Put the config in force, and roll the change back if it breaks the node
    Apply(apply::Apply),
    /// Undo the last change, or return to the files and programs of an earlier apply
    Rollback(history::Rollback),
    /// List the changes that apply and rollback have made, each as a numbered generation
    History(history::History),
    /// Stop what nodestrap started, and put back every file that it replaced
    Reset(reset::Reset),
    /// Print what nodestrap finds out about this machine: its cloud instance, versions and unit files
    Facts,
    /// Check the config, show it merged, or wrap it as user data
    #[command(subcommand)]
    Config(config::Command),
    /// Pin, download and list the programs that nodestrap installs, such as kubelet and containerd
    #[command(subcommand)]
    Components(components::Command),
    /// Apply the config's image rules to names and manifests, and check or pull the images
    #[command(subcommand)]
    Image(image::Command),
    /// Serve kube-apiserver's health endpoints to callers without credentials
    Proxy(proxy::Proxy),
    /// Drain the node before a spot interruption or maintenance, and report its problems on the Node. nodestrap-agent.service runs this
    Agent {
        /// Make one round of checks for the running agent, print the diagnosis and exit
        #[arg(long = crate::agent::diagnosis::ONE_ROUND_OPTION, hide = true)]
        diagnose_once: bool,
    },
    /// Try out a spot interruption: this really drains the node and runs your hooks, and then uncordons it
    Rehearse(super::rehearse::Rehearse),
    /// Give spot Nodes their node-role.kubernetes.io label. Run it on the control plane
    Labeler(labeler::Labeler),
    /// Wait for a URL to answer with success several times in a row
    Wait(wait::Wait),
    /// Show this node's services, its edited files, and how the last apply ended
    Status,
    /// List a cluster's nodes, those with a problem first. Run it wherever kubectl works
    Nodes(super::nodes::Nodes),
    /// Find out why this node does not work, and what to do about it. It exits 1 if it finds an error
    Doctor {
        /// Look only at this log, which may come from journalctl, syslog, `systemctl status` or kubelet itself. Give - for standard input
        #[arg(long, value_name = "FILE")]
        journal: Option<String>,
        /// How long each check may take; by default 8s, and up to 64s on a busy machine
        #[arg(long, value_name = "DURATION", conflicts_with = "journal")]
        timeout: Option<Span>,
    },
    /// Say what an error code such as swap-on means. Without a code, list them all
    Explain {
        /// A code such as swap-on, or its MESSAGE_ID
        code: Option<String>,
    },
    /// Write an archive for a support ticket, with the node's config, units, logs and problems, and without its secrets
    Bundle {
        /// The tar.gz to write
        #[arg(long, value_name = "FILE")]
        file: PathBuf,
    },
    /// Print a login token for an EKS cluster, as `aws eks get-token` does
    Token(crate::cloud::Token),
    /// Serve a simulated cloud metadata service on loopback, for testing other programs
    Simulate(simulate::Simulate),
}

/// A parsed command line.
pub struct Arguments {
    pub command: Command,
    pub globals: Globals,
}

/// The commands and options as the manual and the shell completions describe them.
pub fn command() -> clap::Command {
    Cli::command()
}

impl Arguments {
    /// Parses this process's arguments. `--help` and `--version` come back as errors too, which hold their text.
    pub fn parse() -> Result<Self, clap::Error> {
        Self::from_matches(&parser().try_get_matches()?)
    }

    fn from_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let Cli { command, mut globals } = Cli::from_arg_matches(matches)?;
        globals.config = values_at_every_level(matches, "config");
        globals.set = values_at_every_level(matches, "set");
        if let Command::Config(config_command) = &command {
            globals.config.extend_from_slice(config_command.named_sources());
        }
        Ok(Self { command, globals })
    }
}

/// `command()`, but with a separate copy of each repeating option in every subcommand.
///
/// Of an option that is marked global, clap keeps only the values that follow the innermost command that has any. So
/// `--config a plan --config b` would lose `a`.
fn parser() -> clap::Command {
    let is_repeating = |option: &Arg| REPEATING_OPTIONS.contains(&option.get_id().as_str());
    let parser = command().mut_args(|option| if is_repeating(&option) { option.global(false) } else { option });
    let repeating: Vec<Arg> = parser.get_arguments().filter(|option| is_repeating(option)).cloned().collect();
    add_to_subcommands(parser, &repeating)
}

fn add_to_subcommands(command: clap::Command, options: &[Arg]) -> clap::Command {
    command.mut_subcommands(|subcommand| add_to_subcommands(subcommand.args(options.iter().cloned()), options))
}

/// The values of a repeating option before, between and after the subcommands, in the order given.
fn values_at_every_level(matches: &ArgMatches, option: &str) -> Vec<String> {
    let mut values: Vec<String> = matches.get_many::<String>(option).into_iter().flatten().cloned().collect();
    if let Some((_, below)) = matches.subcommand() {
        values.extend(values_at_every_level(below, option));
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    fn globals_of(line: &str) -> Globals {
        let matches = parser().try_get_matches_from(line.split(' ')).unwrap();
        Arguments::from_matches(&matches).unwrap().globals
    }

    #[test]
    fn the_grammar_is_consistent() {
        parser().debug_assert();
    }

    #[test]
    fn repeating_options_are_collected_from_every_level_in_order() {
        let globals = globals_of(
            "nodestrap --config a --set x=1 image --config=b --set y=2 list --config - --set=z=3 --config d",
        );
        assert_eq!(globals.config, ["a", "b", "-", "d"]);
        assert_eq!(globals.set, ["x=1", "y=2", "z=3"]);
    }

    #[test]
    fn sources_named_to_config_check_follow_those_of_the_option() {
        let globals = globals_of("nodestrap --config a config check c --config b -- --config");
        assert_eq!(globals.config, ["a", "b", "c", "--config"]);
    }

    #[test]
    fn help_lists_the_repeating_options_as_it_would_global_ones() {
        for line in ["nodestrap --help", "nodestrap plan --help", "nodestrap proxy cert --help"] {
            let help = |grammar: clap::Command| grammar.try_get_matches_from(line.split(' ')).unwrap_err().to_string();
            assert_eq!(help(parser()), help(command()), "{line}");
        }
    }
}
