//! The ways to start kubelet: its binary, Container Linux's wrapper, docker and podman.

mod container;
mod wrapper;

use super::fragment::KubeletAdditions;
use super::{ContainerPull, Inputs};
use crate::config::Launcher;
use crate::model::finding::Finding;
use crate::model::paths;
use crate::model::proxy_env::Environment;
use crate::unit::service::{Service, prefix_of};
use crate::unit::words;
use anyhow::Result;

/// How kubelet is started, up to where nodestrap's arguments begin.
#[derive(Default)]
pub struct Launch {
    /// The start of `ExecStart=`, already quoted. Each item gets a line of its own.
    pub command: Vec<String>,
    pub environment: Environment,
    /// Units to start first.
    pub wants: Vec<&'static str>,
    /// Further lines of `[Service]`.
    pub service_lines: Vec<String>,
    /// The image that a container engine needs before it can start kubelet.
    pub pull: Option<ContainerPull>,
    pub notes: Vec<Finding>,
}

/// Plans the launcher that the config chooses. A container must be able to see all that `additions` names.
pub fn plan(inputs: &Inputs, additions: &KubeletAdditions) -> Result<Launch> {
    // systemd reads drop-ins in the order of their names, so this is the unit as nodestrap's drop-in finds it.
    let is_earlier = |path: &str| paths::file_name(path) < paths::DROP_IN_NAME;
    let earlier_unit = Service::merge_while(paths::KUBELET, &inputs.facts.files, is_earlier);

    match &inputs.config.kubelet.launcher {
        Launcher::Binary => {
            check_unit_takes_arguments(inputs, &earlier_unit)?;
            let program = earlier_unit.program().unwrap_or_else(|| inputs.program_path("kubelet"));
            Ok(launch_program(inputs, &earlier_unit, &program))
        }
        Launcher::Wrapper(image) => {
            check_unit_takes_arguments(inputs, &earlier_unit)?;
            let environment = wrapper::environment(inputs, image, &earlier_unit)?;
            let program = wrapper::program(inputs.facts, &earlier_unit);
            Ok(Launch { environment, ..launch_program(inputs, &earlier_unit, &program) })
        }
        Launcher::Container(engine, image) => {
            let mut launch = container::plan(inputs, *engine, image, additions)?;
            launch.command.extend(kept_arguments(inputs, &earlier_unit));
            Ok(launch)
        }
    }
}

/// Refuses a unit that runs a shell or a container engine, unless the config names a program to run in its place.
fn check_unit_takes_arguments(inputs: &Inputs, earlier_unit: &Service) -> Result<()> {
    if inputs.unit_args_reach_kubelet() || inputs.config.kubelet.path.is_some() {
        return Ok(());
    }
    let why = format!(
        "kubelet's unit runs {}, to which arguments for kubelet cannot be added; set kubelet.launcher or kubelet.path",
        earlier_unit.program().unwrap_or_default()
    );
    Err(inputs.config.wrong("kubelet.launcher", why))
}

/// Starts `kubelet.path`, or else the default program, directly on the host.
fn launch_program(inputs: &Inputs, earlier_unit: &Service, default_program: &str) -> Launch {
    let program = inputs.config.kubelet.path.as_deref().unwrap_or(default_program);
    let mut launch = Launch::default();
    launch.notes.extend(inputs.missing_program(program));
    match &earlier_unit.command {
        // The unit's whole command is kept, since a prefix such as `-` or `@` changes how systemd runs it.
        Some(command) if earlier_unit.program().as_deref() == Some(program) => {
            launch.command.push(raw_words(&command.value).join(" "));
        }
        _ => {
            let expands_variables = false;
            launch.command.push(words::argument(program, expands_variables));
            launch.command.extend(kept_arguments(inputs, earlier_unit));
        }
    }
    launch
}

/// The arguments that the unit gives to kubelet, if any. They are kept as written, with their variables, so that
/// later edits of environment files still count.
fn kept_arguments(inputs: &Inputs, earlier_unit: &Service) -> Option<String> {
    if !inputs.unit_args_reach_kubelet() {
        return None;
    }
    let command = &earlier_unit.command.as_ref()?.value;
    // With the prefix `@`, the word after the program is the name that it runs under.
    let first_argument = if prefix_of(command).contains('@') { 2 } else { 1 };
    let arguments = raw_words(command).get(first_argument..)?.join(" ");
    if arguments.is_empty() { None } else { Some(arguments) }
}

/// A command's words with their quotes and escapes untouched.
fn raw_words(command: &str) -> Vec<&str> {
    words::split(command).iter().map(|word| word.raw).collect()
}
