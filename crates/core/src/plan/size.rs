//! The limits of Linux and systemd on what kubelet can be started with.

use super::node::Node;
use super::{labels, taints};
use crate::config::Config;
use crate::model::error::bad;
use anyhow::Result;

/// Linux starts no program that has a longer argument or variable: `MAX_ARG_STRLEN`, less the final NUL.
const LONGEST_ARGUMENT: usize = 128 * 1024 - 1;
/// systemd does not load a unit that has a longer line, counted with the lines that continue it.
const LONGEST_UNIT_LINE: usize = 1024 * 1024 - 1;
/// How much of a long argument a message quotes if the argument has no name.
const QUOTED_LENGTH: usize = 40;

/// Refuses arguments that Linux would not pass to kubelet.
pub fn check_arguments(config: &Config, args: &[String]) -> Result<()> {
    let Some(argument) = args.iter().find(|argument| argument.len() > LONGEST_ARGUMENT) else {
        return Ok(());
    };
    let name: String = argument.chars().take_while(|&c| c != '=').take(QUOTED_LENGTH).collect();
    let why = too_long(&format!("kubelet's argument {name}"), argument.len());
    let key = match config.kubelet.args.iter().position(|given| given == argument) {
        Some(index) => format!("kubelet.args[{index}]"),
        None => "node".to_owned(),
    };
    Err(config.wrong(&key, format!("{why}; give fewer or shorter values")))
}

/// Refuses labels or taints that do not fit in the one argument that each kind gets.
pub fn check_node(config: &Config, node: &Node) -> Result<()> {
    let args = [
        format!("--{}={}", labels::FLAG, labels::flag_value(&node.labels)),
        format!("--{}={}", taints::FLAG, taints::flag_value(&node.taints)),
    ];
    check_arguments(config, &args)
}

/// Refuses variables that Linux would not pass to a program.
pub fn check_variables(config: &Config) -> Result<()> {
    for (key, environment) in config.environments() {
        for (name, value) in environment {
            let length = name.len() + "=".len() + value.len();
            if length > LONGEST_ARGUMENT {
                let why = too_long(&format!("the variable {name}"), length);
                return Err(config.wrong(&key, format!("{why}; shorten it")));
            }
        }
    }
    Ok(())
}

/// Refuses an `ExecStart=` line that systemd would not read.
pub fn check_command(line: &str) -> Result<()> {
    if line.len() <= LONGEST_UNIT_LINE {
        return Ok(());
    }
    Err(bad!(
        "kubelet's command would have {} bytes, past systemd's limit of 1 MiB for a line; give fewer kubelet.args",
        line.len()
    ))
}

fn too_long(what: &str, length: usize) -> String {
    format!("{what} would have {length} bytes, past Linux's limit of {LONGEST_ARGUMENT} (128 KiB)")
}
