//! The links to the components' programs, and the unit that starts a containerd which is one.

use super::fragment::{PUBLIC, with_header};
use super::{Fragment, PlannedLink};
use crate::components::{Build, Component, HOST_TOOLS, Wanted};
use crate::config::Config;
use crate::facts::Facts;
use crate::model::finding::{Code, Finding, Severity};
use crate::model::paths;
use crate::unit::service::{Files, Service, prefix_of};
use crate::unit::words;
use anyhow::Result;
use std::collections::BTreeMap;

/// Its name sorts last, so that no other drop-in can put the distribution's containerd back.
const CONTAINERD_DROP_IN: &str = "/etc/systemd/system/containerd.service.d/zz-nodestrap-programs.conf";
const PROFILE: &str = "/etc/profile.d/nodestrap.sh";
/// The PATH that systemd gives to a service.
const SYSTEMD_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// containerd's unit on a machine that has none. The drop-in gives it its command.
const CONTAINERD_UNIT: &str = "[Unit]
Description=containerd container runtime
After=network.target dbus.service
StartLimitIntervalSec=0

[Service]
Type=notify
Restart=always
RestartSec=2
# The shims stay in this unit's cgroup, and containers outlive a restart only if their shims do.
KillMode=process
Delegate=yes
OOMScoreAdjust=-999
# Containers inherit these limits.
LimitNOFILE=1048576
LimitNPROC=infinity
LimitCORE=infinity
TasksMax=infinity
";

/// What `[components]` adds to a plan.
#[derive(Default)]
pub struct Installation {
    pub wanted: Vec<Wanted>,
    pub links: BTreeMap<String, PlannedLink>,
    pub fragment: Fragment,
}

impl Installation {
    pub fn plan(config: &Config, facts: &Facts) -> Result<Self> {
        if config.components.choices.is_empty() {
            return Ok(Self::default());
        }
        let mut installation = Self { wanted: Wanted::all(config, facts.arch())?, ..Self::default() };
        for Wanted { build, .. } in &installation.wanted {
            let links = links_of(build, facts);
            installation.fragment.notes.extend(takeover_note(build, facts));
            installation.fragment.notes.extend(foreign_plugins_note(build, &links, facts));
            installation.links.extend(links);
        }
        if config.components.has(Component::Containerd) || config.components.has(Component::Runc) {
            let containerd = installation.wanted.iter().find(|wanted| wanted.build.component == Component::Containerd);
            let unit = plan_containerd_unit(containerd.map(|wanted| &wanted.build), facts);
            installation.fragment.append(unit);
        }
        let profile = format!("PATH=\"{}:$PATH\"\n", paths::PROGRAMS);
        installation.fragment.add_file(PROFILE, with_header(&profile), PUBLIC, &[]);
        installation.fragment.notes.extend(missing_tools_note(facts));
        Ok(installation)
    }

    /// The machine once the components are installed, which is the one that the rest of the plan is for.
    /// None if there are no components.
    pub fn facts_afterwards(&self, facts: &Facts) -> Option<Facts> {
        if self.wanted.is_empty() {
            return None;
        }
        let mut afterwards = Facts { files: self.fragment.laid_over(&facts.files), ..facts.clone() };
        afterwards.programs.extend(self.links.keys().cloned());
        Some(afterwards)
    }
}

fn links_of(build: &Build, facts: &Facts) -> BTreeMap<String, PlannedLink> {
    let programs = match facts.components.stored.get(build) {
        Some(stored) => stored.iter().map(String::as_str).collect(),
        None => build.component.usual_programs(),
    };
    // The others are started anew for each call. containerd's unit names its directory, and restarts for that.
    let restarts = if build.component == Component::Kubelet { vec![paths::KUBELET.to_owned()] } else { Vec::new() };
    let link = |program: &str| PlannedLink { target: build.path_of(program), restarts: restarts.clone() };
    programs.into_iter().map(|program| (build.component.link(program), link(program))).collect()
}

/// Has containerd's unit start `containerd`, if that is a component, and find the components' programs first.
///
/// The unit names the daemon and its shims by their directory in the store, and not by the links. So the two always
/// switch in one step, and the shim's path that containerd records for each container stays that of its own version.
fn plan_containerd_unit(containerd: Option<&Build>, facts: &Facts) -> Fragment {
    let mut fragment = Fragment::default();
    let unit = Service::merge(paths::CONTAINERD, &facts.files);
    if !unit.exists {
        if containerd.is_none() {
            return fragment;
        }
        fragment.add_file(paths::CONTAINERD_UNIT, with_header(CONTAINERD_UNIT), PUBLIC, &[paths::CONTAINERD]);
    }

    // containerd looks for a shim on its PATH before it looks beside itself, and a shim looks for runc there.
    let mut search_path = Vec::from_iter(containerd.map(Build::directory));
    search_path.push(paths::PROGRAMS.into());
    search_path.push(unit.variables().remove("PATH").unwrap_or_else(|| SYSTEMD_PATH.into()));
    let mut text = format!("[Service]\nEnvironment={}\n", words::assignment("PATH", &search_path.join(":")));
    if let Some(build) = containerd {
        let mut command = vec![build.path_of("containerd")];
        command.extend(containerd_arguments(&unit));
        text += &format!("ExecStart=\nExecStart={}\n", command.join(" "));
    }
    fragment.add_file(CONTAINERD_DROP_IN, with_header(&text), PUBLIC, &[paths::CONTAINERD]);
    fragment
}

/// The arguments that the machine's unit gives to containerd, as they are written. Those of a wrapper are not its.
fn containerd_arguments(unit: &Service) -> Vec<String> {
    let starts_containerd = unit.program().is_some_and(|program| paths::file_name(&program) == "containerd");
    let (true, Some(command)) = (starts_containerd, &unit.command) else { return Vec::new() };
    // With the prefix `@`, the word after the program is the name that it runs under.
    let first_argument = if prefix_of(&command.value).contains('@') { 2 } else { 1 };
    words::split(&command.value).iter().skip(first_argument).map(|word| word.raw.to_owned()).collect()
}

/// Says which of the machine's own programs a component is about to take over from.
fn takeover_note(build: &Build, facts: &Facts) -> Option<Finding> {
    let component = build.component;
    if facts.has_applied(component) {
        return None;
    }
    let program = component.required_programs().first()?;
    let is_machines_own = |path: &&String| paths::file_name(path) == *program && !path.starts_with(paths::OPT);
    let own = facts.programs.iter().find(is_machines_own)?;
    let summary = format!("{build} in {} takes over from {own}, which stays installed", paths::PROGRAMS);
    Some(Code::ComponentTakesOver.found(summary))
}

/// Names the CNI plugins that stay as someone else has installed them.
fn foreign_plugins_note(build: &Build, links: &BTreeMap<String, PlannedLink>, facts: &Facts) -> Option<Finding> {
    if build.component != Component::CniPlugins {
        return None;
    }
    let names = links.keys().map(|link| paths::file_name(link));
    let foreign: Vec<&str> = names.filter(|name| facts.components.foreign_plugins.contains(*name)).collect();
    if foreign.is_empty() {
        return None;
    }
    let summary = format!(
        "these plugins in {} are someone else's, and are used in place of those of {build}: {}",
        paths::CNI_PLUGINS,
        foreign.join(", ")
    );
    // A network add-on brings a few plugins of its own, which is no fault. A package brings most of them.
    let severity = if foreign.len() * 2 > links.len() { Severity::Warning } else { Severity::Info };
    Some(
        Code::SettingOverridden.found(summary).remedy("To use the pinned ones, remove those files.").severity(severity),
    )
}

fn missing_tools_note(facts: &Facts) -> Option<Finding> {
    let missing: Vec<_> =
        HOST_TOOLS.iter().filter(|tool| facts.components.missing_tools.contains(tool.program)).collect();
    if missing.is_empty() {
        return None;
    }
    let described: Vec<String> =
        missing.iter().map(|tool| format!("{} (for {})", tool.program, tool.needed_by)).collect();
    let debs: Vec<&str> = missing.iter().map(|tool| tool.deb).collect();
    let rpms: Vec<&str> = missing.iter().map(|tool| tool.rpm).collect();
    let remedy = format!("Run `apt install {}` or `dnf install {}`.", debs.join(" "), rpms.join(" "));
    Some(Code::PackageMissing.found(format!("this machine lacks {}", described.join(" and "))).remedy(remedy))
}

/// Errors for each unit that, with all the planned `files` in place, would run another program than its component.
pub fn check_units(wanted: &[Wanted], files: &Files) -> Vec<Finding> {
    let kubelet = Service::merge(paths::KUBELET, files);
    let containerd = Service::merge(paths::CONTAINERD, files);
    let mut findings = Vec::new();
    for Wanted { build, .. } in wanted {
        let rivals = match build.component {
            Component::Kubelet => vec![rival_command(&kubelet, &Component::Kubelet.link("kubelet"))],
            Component::Containerd => {
                vec![rival_command(&containerd, &build.path_of("containerd")), rival_path(&containerd)]
            }
            Component::Runc => vec![rival_path(&containerd)],
            _ => Vec::new(),
        };
        for (setting, file) in rivals.into_iter().flatten() {
            let summary = format!("{setting} is set by {file}, which wins, so {build} might not be the one that runs");
            let finding = Code::SettingOverridden.found(summary).remedy(format!("Take {setting} out of that file."));
            findings.push(finding.severity(Severity::Error));
        }
    }
    findings
}

/// The setting and the file by which a unit starts another program than `program`.
fn rival_command<'a>(unit: &'a Service, program: &str) -> Option<(&'static str, &'a str)> {
    let command = unit.command.as_ref()?;
    (unit.program().as_deref() != Some(program)).then_some(("ExecStart", command.file.as_str()))
}

/// The same for a PATH that does not begin with the components' directories.
fn rival_path(unit: &Service) -> Option<(&'static str, &str)> {
    let path = unit.environment.get("PATH")?;
    (!path.value.starts_with(paths::OPT)).then_some(("PATH", path.file.as_str()))
}
