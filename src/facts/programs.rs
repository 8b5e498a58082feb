//! Finds the installed programs that the plan may use, and the versions of kubelet and containerd.

use super::{host, node_files::Services};
use crate::host::files::Root;
use crate::report;
use anyhow::Result;
use nodestrap_core::components::Component;
use nodestrap_core::config::Config;
use nodestrap_core::facts::Facts;
use nodestrap_core::model::{paths, version::Version};
use nodestrap_core::state::known_versions::{KnownVersion, KnownVersions, ProgramFile};
use nodestrap_core::unit::service::{Service, program_of};
use std::os::unix::fs::MetadataExt;

/// Searched in this order.
const PROGRAM_DIRECTORIES: [&str; 7] =
    ["/usr/bin", "/usr/local/bin", "/opt/bin", "/usr/sbin", "/bin", "/usr/local/sbin", "/sbin"];

/// Adds the programs to `facts`, and those versions that `facts` does not hold yet. `known` has the answers of
/// earlier runs.
pub async fn find(root: &Root, config: &Config, services: &Services, known: &KnownVersions, facts: &mut Facts) {
    let kubelet = find_kubelet(root, config, &services.kubelet);
    let containerd = search(root, "containerd", program_in_unit(&services.containerd, "containerd"));
    let searched = [search(root, "docker", None), search(root, "podman", None), kubelet.clone(), containerd.clone()];
    facts.programs.extend(searched.into_iter().flatten());
    facts.programs.extend(known_paths(config, &services.kubelet).into_iter().filter(|path| root.exists(path)));
    for (component, name) in [(Component::Runc, "runc"), (Component::Crictl, "crictl")] {
        if config.components.has(component) {
            facts.programs.extend(search(root, name, None));
        }
    }

    // A program is run for its version only if the plan needs that version and the config does not tell it, or if a
    // component is about to take over from it.
    let is_taken_over = |component| config.components.has(component) && !facts.has_applied(component);
    let lacks_kubelet_version = config.kubelet_version().is_none() && config.kubelet.launcher.is_binary();
    let lacks_containerd_version =
        config.containerd.version.is_none() && (config.manages_containerd() || services.containerd.exists);
    let must_ask_kubelet = lacks_kubelet_version || is_taken_over(Component::Kubelet);
    let must_ask_containerd = lacks_containerd_version || is_taken_over(Component::Containerd);
    let kubelet_to_run = if must_ask_kubelet { kubelet } else { None };
    let containerd_to_run = if must_ask_containerd { containerd } else { None };
    let (of_kubelet, of_containerd) = tokio::join!(
        ask(root, "kubelet", kubelet_to_run.as_ref(), known),
        ask(root, "containerd", containerd_to_run.as_ref(), known),
    );
    let kubelet_version = note_answer(facts, "kubelet", of_kubelet);
    let containerd_version = note_answer(facts, "containerd", of_containerd);
    facts.host.kubelet_version = facts.host.kubelet_version.or(kubelet_version);
    facts.host.containerd_version = facts.host.containerd_version.or(containerd_version);
}

/// What came of asking a program for its version.
struct Answer {
    version: Result<Option<Version>>,
    /// The program's file, if the version holds for as long as that stays the same.
    file: Option<ProgramFile>,
}

/// Runs the program `name` for its version, unless the same file has told it before. Starting kubelet takes longer than
/// gathering all other facts.
async fn ask(root: &Root, name: &str, program: Option<&String>, known: &KnownVersions) -> Answer {
    // The file is looked at first, so that one which is replaced while it runs is asked again next time.
    let file = program.and_then(|program| file_of(root, program)).filter(|file| file.keeps_its_answer(name));
    let version = match known.get(name).filter(|known| Some(&known.file) == file.as_ref()) {
        Some(known) => Ok(Some(known.version)),
        None => host::ask_version(root, name, program).await,
    };
    Answer { version, file }
}

fn file_of(root: &Root, program: &str) -> Option<ProgramFile> {
    let place = root.follow(program).canonicalize().ok()?;
    let metadata = place.metadata().ok()?;
    let changed_nanos = metadata.ctime().checked_mul(1_000_000_000)?.checked_add(metadata.ctime_nsec())?;
    Some(ProgramFile { path: place.to_str()?.to_owned(), size: metadata.len(), inode: metadata.ino(), changed_nanos })
}

/// The version that the program `name` told. If asking it failed, the cause goes into the facts for the plan to judge.
fn note_answer(facts: &mut Facts, name: &str, answer: Answer) -> Option<Version> {
    let version = answer.version.unwrap_or_else(|error| {
        facts.version_failures.insert(name.into(), report::describe(&error));
        None
    })?;
    if let Some(file) = answer.file {
        facts.known_versions.insert(name.into(), KnownVersion { version, file });
    }
    Some(version)
}

/// The programs that need no search, because their path is fixed or is given by the config or by kubelet's unit.
fn known_paths(config: &Config, kubelet: &Service) -> Vec<String> {
    let mut known: Vec<String> = vec![paths::WRAPPER.into(), paths::NVIDIA_RUNTIME.into()];
    known.extend(config.credential_providers().into_iter().map(|(_, program)| program.to_owned()));
    known.extend(config.kubelet.path.clone());
    known.extend(kubelet.program());
    known.extend(kubelet.commands.iter().filter_map(|command| program_of(command)));
    known
}

/// The machine's own kubelet, and never a component.
fn find_kubelet(root: &Root, config: &Config, unit: &Service) -> Option<String> {
    // Unless kubelet is launched as a plain binary, kubelet.path names its wrapper script or container engine.
    let names_own_kubelet = config.kubelet.launcher.is_binary() && !config.components.has(Component::Kubelet);
    let configured = if names_own_kubelet { config.kubelet.path.clone() } else { None };
    let preferred = configured.or_else(|| program_in_unit(unit, "kubelet"));
    search(root, "kubelet", preferred)
}

/// The program that a unit starts, if its file is called `name`. A unit may start a wrapper script instead.
fn program_in_unit(unit: &Service, name: &str) -> Option<String> {
    unit.program().filter(|path| paths::file_name(path) == name)
}

/// The `preferred` path if it exists, else the first program of this name in the usual directories.
pub(super) fn search(root: &Root, name: &str, preferred: Option<String>) -> Option<String> {
    let usual = PROGRAM_DIRECTORIES.map(|directory| format!("{directory}/{name}"));
    preferred.into_iter().chain(usual).find(|path| root.exists(path))
}
