//! containerd's own arguments, in a unit that may start it through another program.

use crate::model::{args::Args, paths};
use crate::unit::service::Service;

const SHELLS: [&str; 3] = ["sh", "bash", "dash"];
/// In a shell's script, each of these ends a command or its arguments.
const SHELL_OPERATORS: [char; 6] = [';', '&', '|', '>', '<', '\n'];

/// The arguments that the daemon gets. A program that starts it has flags of its own, and the `-c` of `sh`, `ionice` or
/// `taskset` must not be taken for containerd's config.
pub fn arguments(unit: &Service) -> Args {
    let program = unit.program().unwrap_or_default();
    let name = paths::file_name(&program);
    let words: Vec<String> = unit.arguments().into_iter().map(|argument| argument.value).collect();
    if SHELLS.contains(&name) {
        let mut args = Args::parse(in_script(&words.join(" ")));
        // Each of containerd's flags takes a value, so one without it had a value that only the shell knows.
        args.flags.retain(|flag| flag.value.is_some());
        return args;
    }
    // A wrapper script that does not name the daemon is taken to pass its arguments on.
    let own_words = if name.contains("containerd") { None } else { after_daemon(&words) };
    Args::parse(own_words.unwrap_or(&words).iter().cloned())
}

/// The daemon's arguments in a shell's script, up to the first one that only the shell could work out.
fn in_script(script: &str) -> Vec<String> {
    for command in script.rsplit(SHELL_OPERATORS) {
        let words: Vec<String> = command.split_whitespace().map(|word| word.replace(['"', '\''], "")).collect();
        if let Some(arguments) = after_daemon(&words) {
            return arguments.iter().take_while(|word| !word.contains(['$', '`'])).cloned().collect();
        }
    }
    Vec::new()
}

/// The words after the one that names the daemon's program. A directory such as /run/containerd does not.
fn after_daemon(words: &[String]) -> Option<&[String]> {
    let position = words.iter().position(|word| word == "containerd" || word.ends_with("bin/containerd"))?;
    words.get(position + 1..)
}
