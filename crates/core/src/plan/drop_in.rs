//! kubelet's drop-in, beside the unit and the drop-ins that are already there.

use super::fragment::{KubeletAdditions, PUBLIC, with_header};
use super::launcher::Launch;
use super::{Fragment, Inputs, services, size};
use crate::components::Component;
use crate::config::Config;
use crate::model::finding::Code;
use crate::model::paths;
use crate::model::proxy_env::Environment;
use crate::unit::service::prefix_of;
use crate::unit::words;
use anyhow::Result;

/// What stands between the arguments in kubelet's command, so that each has a line of its own.
pub const ARGUMENT_SEPARATOR: &str = " \\\n    ";

/// kubelet's unit on a machine that has none. The drop-in gives it its command.
const UNIT: &str = "[Unit]
Description=Kubernetes node agent
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
Restart=always
RestartSec=2
";

pub struct DropIn {
    pub fragment: Fragment,
    /// The variables that the drop-in sets.
    pub environment: Environment,
}

/// Plans kubelet's drop-in, and what else systemd needs to start kubelet.
pub fn plan(inputs: &Inputs, launch: &Launch, additions: &KubeletAdditions) -> Result<DropIn> {
    let mut fragment = plan_unit(inputs);
    let environment = environment(inputs.config, launch, additions);
    let variables = services::plan_variables(paths::KUBELET, &environment);
    fragment.append(variables.fragment);

    let mut wanted_units = launch.wants.clone();
    let is_containerd_ours = inputs.config.manages_containerd() || inputs.config.components.has(Component::Containerd);
    if is_containerd_ours && inputs.uses_containerd() {
        wanted_units.push(paths::CONTAINERD);
    }
    // nodestrap creates the hold file for as long as kubelet must not start.
    let mut text = format!("[Unit]\nConditionPathExists=!{}\n", paths::HOLD);
    for unit in wanted_units {
        text += &format!("Wants={unit}\nAfter={unit}\n");
    }
    text += "\n[Service]\n";
    text += &variables.lines;
    for line in &launch.service_lines {
        text += &format!("{line}\n");
    }
    let command_line = format!("ExecStart={}", command(launch, &additions.args));
    size::check_arguments(inputs.config, &additions.args)?;
    size::check_command(&command_line)?;
    // The empty assignment clears the unit's command; systemd would otherwise refuse a second one.
    text += &format!("ExecStart=\n{command_line}\n");
    fragment.add_file(&paths::drop_in(paths::KUBELET), with_header(&text), PUBLIC, &[paths::KUBELET]);
    Ok(DropIn { fragment, environment })
}

/// Plans a unit for the drop-in to extend, if the machine has none. Makes kubelet start at boot where the unit or the
/// join is nodestrap's.
fn plan_unit(inputs: &Inputs) -> Fragment {
    let mut fragment = Fragment::default();
    if inputs.unit.masked {
        let finding = Code::UnitMasked.found("kubelet.service is masked");
        fragment.notes.push(finding.remedy("Run `systemctl unmask kubelet.service` and apply again."));
    }
    if !inputs.unit.exists {
        fragment.add_file(paths::KUBELET_UNIT, with_header(UNIT), PUBLIC, &[paths::KUBELET]);
    }
    if !inputs.unit.exists || inputs.config.cluster.is_some() {
        // This file starts kubelet at boot even when nodestrap cannot run.
        let text = format!("[Unit]\nWants={}\n", paths::KUBELET);
        fragment.add_file(&paths::drop_in(paths::BOOT_TARGET), with_header(&text), PUBLIC, &[]);
    }
    fragment
}

/// kubelet's variables from all their sources, of which a later one wins.
fn environment(config: &Config, launch: &Launch, additions: &KubeletAdditions) -> Environment {
    // The table may be named with or without `.service`.
    let for_service = config.environment.get("kubelet").or(config.environment.get(paths::KUBELET));
    let mut environment = for_service.cloned().unwrap_or_default();
    environment.extend(launch.environment.clone());
    environment.extend(config.kubelet.environment.clone());
    environment.extend(additions.environment.clone());
    environment
}

/// The value of `ExecStart=`, with one argument to a line.
fn command(launch: &Launch, args: &[String]) -> String {
    // With the prefix `:` systemd expands no variables, so a `$` must not be escaped.
    let expands_variables = launch.command.first().is_none_or(|start| !prefix_of(start).contains(':'));
    let mut lines = launch.command.clone();
    lines.extend(args.iter().map(|argument| words::argument(argument, expands_variables)));
    lines.join(ARGUMENT_SEPARATOR)
}
