//! Whether the programs that containerd and the pod network's config name are installed.

use super::container_runtime::cni_directory;
use crate::containerd::{Settings, speaks_to_shim};
use crate::model::finding::{Code, Finding, Severity};
use crate::model::{json, paths, version::Version};
use crate::unit::service::Service;
use serde_json::Value;

/// systemd's own PATH, and the directory that containerd adds to it.
const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/containerd/bin";
/// Where packages and network add-ons put CNI plugins.
const USUAL_CNI_DIRECTORIES: [&str; 4] = ["/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni", "/var/lib/cni/bin"];
const CNI_BIN_DIR_KEY: &str = r#"containerd.config.plugins."io.containerd.grpc.v1.cri".cni.bin_dir"#;
/// The plugins that run their `ipam.type` as a program. For others, such as Azure's, it may name something built in.
const RUN_THEIR_IPAM: [&str; 7] = ["bridge", "calico", "host-device", "ipvlan", "macvlan", "ptp", "vlan"];

/// Tells whether a path is a file that can be run.
pub type IsProgram<'a> = &'a dyn Fn(&str) -> bool;

/// What containerd needs in order to start pods.
#[derive(Debug, Default)]
pub struct Needs {
    runtimes: Vec<RuntimeNeeds>,
    cni_bin_directories: Vec<String>,
    pub cni_config_directory: String,
    runs_loopback_plugin: bool,
}

#[derive(Debug)]
struct RuntimeNeeds {
    handler: String,
    is_default: bool,
    /// Each is a path, or a name to look for on containerd's PATH.
    programs: Vec<String>,
}

impl Needs {
    /// What a containerd with these config files will need.
    pub fn configured(settings: &Settings) -> Self {
        let mut runtimes = Vec::new();
        for (name, handler) in &settings.runtimes {
            let mut programs = vec![handler.shim.clone()];
            programs.extend(handler.program.clone());
            let is_default = *name == settings.default_runtime;
            runtimes.push(RuntimeNeeds { handler: name.clone(), is_default, programs });
        }
        Self {
            runtimes,
            cni_bin_directories: settings.cni_bin_dirs.clone(),
            cni_config_directory: settings.cni_conf_dir.clone(),
            runs_loopback_plugin: false,
        }
    }

    /// What the running containerd needs, from the config that its CRI plugin reports.
    pub fn reported(cri_settings: &Value) -> Self {
        let containerd = &cri_settings["containerd"];
        let mut runtimes = Vec::new();
        for (name, runtime) in containerd["runtimes"].as_object().into_iter().flatten() {
            let is_default = containerd["defaultRuntimeName"] == name.as_str();
            runtimes.push(RuntimeNeeds { handler: name.clone(), is_default, programs: programs_of(runtime) });
        }
        let cni = &cri_settings["cni"];
        let directories = json::items(&cni["binDirs"]).iter().chain([&cni["binDir"]]);
        Self {
            runtimes,
            cni_bin_directories: directories.filter_map(non_empty).collect(),
            cni_config_directory: cni_directory(cri_settings).to_owned(),
            runs_loopback_plugin: cni["useInternalLoopback"] != true,
        }
    }

    /// Reports each missing shim or runtime. Only the default handler's are errors: a DaemonSet often brings the
    /// programs of another, and pods that do not ask for it start without them.
    pub fn missing_runtimes(&self, containerd: &Service, is_program: IsProgram) -> Vec<Finding> {
        let directories = search_path(containerd);
        let is_installed = |program: &str| {
            if program.contains('/') {
                return is_program(program);
            }
            directories.iter().any(|directory| is_program(&format!("{directory}/{program}")))
        };
        let mut findings = Vec::new();
        for RuntimeNeeds { handler, is_default, programs } in &self.runtimes {
            for program in programs.iter().filter(|program| !program.is_empty() && !is_installed(program)) {
                let severity = if *is_default { Severity::Error } else { Severity::Warning };
                let finding = Code::ProgramMissing
                    .found(format!("containerd's runtime handler {handler} needs {program}, which is not installed"))
                    .remedy("Install it, add it to [components], or correct that runtime in containerd.config.");
                findings.push(finding.severity(severity));
            }
        }
        findings
    }

    /// Reports the plugins that the network config at `path`, with this `text`, names and containerd will not find.
    pub fn missing_cni_plugins(&self, path: &str, text: &str, is_program: IsProgram) -> Option<Finding> {
        if self.cni_bin_directories.is_empty() {
            return None;
        }
        let is_in = |directory: &str, plugin: &str| is_program(&format!("{directory}/{plugin}"));
        let is_found = |plugin: &str| self.cni_bin_directories.iter().any(|directory| is_in(directory, plugin));
        let mut needed = plugins_in(&serde_json::from_str(text).ok()?);
        if self.runs_loopback_plugin {
            needed.push("loopback".into());
        }
        let missing: Vec<&str> = needed.iter().map(String::as_str).filter(|plugin| !is_found(plugin)).collect();
        if missing.is_empty() {
            return None;
        }

        let searched = self.cni_bin_directories.join(" or ");
        let summary = format!("{path} needs CNI plugins that are not in {searched}: {}", missing.join(", "));
        let has_all = |directory: &&str, plugins: &[&str]| plugins.iter().all(|plugin| is_in(directory, plugin));
        let Some(other) = USUAL_CNI_DIRECTORIES.into_iter().find(|directory| has_all(directory, &missing)) else {
            let remedy = format!("Install them there, or name their directory in {CNI_BIN_DIR_KEY}.");
            return Some(Code::CniPluginMissing.found(summary).remedy(remedy));
        };
        let remedy = format!("They are in {other}: set {CNI_BIN_DIR_KEY} = \"{other}\", with all the plugins there.");
        Some(Code::CniPluginMissing.found(summary).remedy(remedy))
    }
}

/// Reports that the program which containerd's unit starts is not installed.
pub fn missing_containerd(containerd: &Service, is_program: IsProgram) -> Option<Finding> {
    // systemd searches for a bare name, and fills in specifiers.
    let program = containerd.program().filter(|program| program.starts_with('/') && !program.contains('%'))?;
    if is_program(&program) {
        return None;
    }
    let summary = format!("{} starts {program}, which is not installed", paths::CONTAINERD);
    Some(Code::ProgramMissing.found(summary).remedy("Install containerd."))
}

/// Reports a running containerd that would start the shim at `path`, if that is of another minor release.
pub fn shim_mismatch(daemon: Version, path: &str, shim: Version) -> Option<Finding> {
    if (daemon.major, daemon.minor) == (shim.major, shim.minor) {
        return None;
    }
    let summary = format!("containerd {daemon} is running, but its shim {path} is {shim}");
    if speaks_to_shim(daemon, shim) {
        return Some(Code::ShimMismatch.found(summary).severity(Severity::Warning));
    }
    Some(Code::ShimMismatch.found(format!("{summary}, so no new pod starts")))
}

/// What a plan says of the programs that are missing `after` it. Only one that is not missing `before` is an error that
/// refuses the change: the node is no worse for the others.
pub fn blame_change(before: &[Finding], after: Vec<Finding>) -> Vec<Finding> {
    let judge = |finding: Finding| {
        // A change that only names another directory or handler does not make an old fault a new one.
        let is_old = before.iter().any(|old| old.is_error() && old.code == finding.code);
        if is_old { finding.severity(Severity::Warning) } else { finding }
    };
    after.into_iter().map(judge).collect()
}

fn non_empty(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

/// The shim of a runtime as CRI reports it, and the runc that it runs if it is runc's shim.
fn programs_of(runtime: &Value) -> Vec<String> {
    let runtime_type = runtime["runtimeType"].as_str().unwrap_or_default();
    // `io.containerd.runc.v2` stands for `containerd-shim-runc-v2`.
    let shim_by_type = match runtime_type.split('.').collect::<Vec<_>>()[..] {
        _ if runtime_type.starts_with('/') => Some(runtime_type.to_owned()),
        [.., "v1", "linux"] => None,
        [.., name, version] => Some(format!("containerd-shim-{name}-{version}")),
        _ => None,
    };
    let mut programs = Vec::from_iter(non_empty(&runtime["runtimePath"]).or(shim_by_type));
    if runtime_type.starts_with("io.containerd.runc.") {
        programs.push(non_empty(&runtime["options"]["BinaryName"]).unwrap_or_else(|| "runc".into()));
    }
    programs
}

/// Every directory in which containerd may find a program, its own among them.
fn search_path(containerd: &Service) -> Vec<String> {
    let unit_path = containerd.variables().remove("PATH").unwrap_or_default();
    let listed = unit_path.split(':').chain(USUAL_PATH.split(':'));
    let mut directories: Vec<String> = listed.filter(|directory| !directory.is_empty()).map(String::from).collect();
    directories.extend(containerd.program().map(|program| paths::parent(&program).to_owned()));
    directories
}

/// The programs that a CNI config names, which is a list of plugins or a single one.
fn plugins_in(config: &Value) -> Vec<String> {
    let mut names = Vec::new();
    for plugin in json::items(&config["plugins"]).iter().chain([config]) {
        let Some(name) = non_empty(&plugin["type"]) else { continue };
        let runs_its_ipam = RUN_THEIR_IPAM.contains(&name.as_str());
        names.push(name);
        if runs_its_ipam {
            names.extend(non_empty(&plugin["ipam"]["type"]));
        }
    }
    names
}
