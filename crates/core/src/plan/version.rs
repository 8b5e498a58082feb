//! Which kubelet and containerd the plan is for.

use super::Inputs;
use crate::components::Component;
use crate::config::Config;
use crate::facts::Facts;
pub use crate::kubelet::NEWEST;
use crate::model::finding::{Code, Finding, Severity};
use crate::model::version::Version;
use anyhow::Result;

/// The oldest minor version of kubelet that nodestrap supports.
pub const OLDEST: u32 = 9;
/// The first kubelet that cannot drive Docker by itself, and so always needs a CRI runtime.
pub const WITHOUT_DOCKERSHIM: u32 = 24;
/// What nodestrap's first release took a kubelet of unknown version for. Its generations do not record that.
const ASSUMED_BY_FIRST_RELEASE: u32 = 35;
/// A kubelet that runs from an image cannot be asked for its version, and installing another would not tell it.
const IMAGE_REMEDY: &str = "Set kubelet.version to that of the kubelet in kubelet.image, as its tag names none.";

/// The first kubelet that speaks version 1 of CRI, and the first that speaks no other.
const KUBELET_WITH_CRI_V1: u32 = 23;
const KUBELET_WITH_ONLY_CRI_V1: u32 = 26;
/// The first kubelet that is announced to exit on a runtime that cannot tell its cgroup driver, as containerd 1 cannot.
const KUBELET_WITHOUT_CONTAINERD_1: u32 = 38;
/// The first containerd that speaks version 1 of CRI, and the first that speaks no other.
const CONTAINERD_WITH_CRI_V1: Version = Version::new(1, 6, 0);
const CONTAINERD_WITH_ONLY_CRI_V1: Version = Version::new(2, 0, 0);

/// kubelet's version from the config, else from the installed program, else from the current generation.
pub fn known(config: &Config, facts: &Facts) -> Option<Version> {
    let applied = facts.applied.as_ref().and_then(|applied| applied.kubelet_version);
    config.kubelet_version().or(facts.host.kubelet_version).or(applied)
}

/// containerd's version from the config, else from the installed program, else from the current generation.
pub fn containerd(config: &Config, facts: &Facts) -> Option<Version> {
    let applied = facts.applied.as_ref().and_then(|applied| applied.containerd_version);
    config.containerd.version.or(facts.host.containerd_version).or(applied)
}

/// The minor version of kubelet to plan for. Where the version is not known, a node keeps the one that its files were
/// planned for, so that they do not change when nodestrap learns of a newer kubelet.
pub fn minor(config: &Config, facts: &Facts) -> u32 {
    match (known(config, facts), &facts.applied) {
        (Some(version), _) => version.minor,
        (None, Some(applied)) => applied.assumed_kubelet_minor.unwrap_or(ASSUMED_BY_FIRST_RELEASE),
        (None, None) => NEWEST,
    }
}

/// Refuses versions that are not supported or cannot be found out, and returns the notes about the others.
pub fn check(inputs: &Inputs) -> Result<Vec<Finding>> {
    let mut notes = Vec::new();
    notes.extend(check_kubelet(inputs)?);
    notes.extend(check_containerd(inputs)?);
    if let (Some(kubelet), Some(containerd), true) =
        (inputs.version, inputs.containerd_version, inputs.uses_containerd())
    {
        check_components(inputs.config, kubelet, containerd)?;
        notes.extend(check_common_protocol(kubelet, containerd));
    }
    Ok(notes)
}

fn check_kubelet(inputs: &Inputs) -> Result<Option<Finding>> {
    let Inputs { config, facts, .. } = *inputs;
    let Some(version) = inputs.version else { return unknown_kubelet(inputs).map(Some) };
    if version.major != 1 || version.minor < OLDEST {
        let why = format!("kubelet {version} is not supported; use 1.{OLDEST} to 1.{NEWEST}");
        let key =
            if config.components.has(Component::Kubelet) { "components.kubelet.version" } else { "kubelet.version" };
        return Err(config.wrong(key, why));
    }
    if config.kubelet_version().is_none() && facts.host.kubelet_version.is_none() {
        return Ok(Some(kept_from_generation(facts, "kubelet", version)));
    }
    if version.minor > NEWEST {
        let text = format!("kubelet {version} is newer than nodestrap knows, and is treated as 1.{NEWEST}");
        return Ok(Some(Code::PlanNote.found(text)));
    }
    Ok(None)
}

/// What follows when nothing tells kubelet's version.
fn unknown_kubelet(inputs: &Inputs) -> Result<Finding> {
    let Inputs { config, facts, minor, .. } = *inputs;
    let unknown = why_unknown(facts, "kubelet");
    let found = |summary: String| {
        let finding = version_unknown("kubelet", summary);
        if config.kubelet.launcher.is_binary() { finding } else { finding.remedy(IMAGE_REMEDY) }
    };
    if facts.applied.is_some() {
        let summary = format!("{unknown}; the files stay planned for 1.{minor}");
        return Ok(found(summary).severity(Severity::Warning));
    }
    if facts.version_failures.contains_key("kubelet") {
        return Err(found(unknown).into());
    }
    // No kubelet is installed. The running machine refuses this note, but a tree given with `--root` may yet get one.
    Ok(found(format!("{unknown}; these files suit 1.{minor}")))
}

/// Only a plan that writes containerd's config rests on its version.
fn check_containerd(inputs: &Inputs) -> Result<Option<Finding>> {
    let Inputs { config, facts, .. } = *inputs;
    let is_told = config.containerd.version.is_some() || facts.host.containerd_version.is_some();
    if is_told || !config.manages_containerd() {
        return Ok(None);
    }
    match inputs.containerd_version {
        Some(version) => Ok(Some(kept_from_generation(facts, "containerd", version))),
        None if facts.version_failures.contains_key("containerd") => {
            Err(version_unknown("containerd", why_unknown(facts, "containerd")).into())
        }
        None => Ok(None),
    }
}

/// Refuses a config that installs a kubelet or a containerd which cannot work with the other. Unlike a program that the
/// machine has, that cannot be mended by anything that is installed later.
pub fn check_components(config: &Config, kubelet: Version, containerd: Version) -> Result<()> {
    let installed = [Component::Containerd, Component::Kubelet].into_iter().find(|one| config.components.has(*one));
    let Some(component) = installed else { return Ok(()) };
    let why = if let Some(finding) = check_common_protocol(kubelet, containerd) {
        format!("{}. {}", finding.summary, finding.remedy.trim_end_matches('.'))
    } else if kubelet.minor >= KUBELET_WITHOUT_CONTAINERD_1 && containerd.major < 2 {
        format!("kubelet {kubelet} refuses containerd {containerd}; use containerd 2")
    } else {
        return Ok(());
    };
    Err(config.wrong(&component.key("version"), why))
}

/// An error if kubelet and containerd have no version of CRI in common.
fn check_common_protocol(kubelet: Version, containerd: Version) -> Option<Finding> {
    let remedy = if kubelet.minor >= KUBELET_WITH_ONLY_CRI_V1 && containerd < CONTAINERD_WITH_CRI_V1 {
        "Install containerd 1.6 or later."
    } else if kubelet.minor < KUBELET_WITH_CRI_V1 && containerd >= CONTAINERD_WITH_ONLY_CRI_V1 {
        "Install containerd 1.7, or kubelet 1.23 or later."
    } else {
        return None;
    };
    let summary = format!("kubelet {kubelet} cannot use containerd {containerd}, as they speak different CRI versions");
    Some(Code::CriUnreachable.found(summary).remedy(remedy))
}

/// The warning that a program is planned for with the version that the current generation recorded.
fn kept_from_generation(facts: &Facts, program: &str, version: Version) -> Finding {
    let summary = format!("{}; the plan keeps {version} from the last apply", why_unknown(facts, program));
    version_unknown(program, summary).severity(Severity::Warning)
}

fn why_unknown(facts: &Facts, program: &str) -> String {
    match facts.version_failures.get(program) {
        Some(cause) => format!("`{program} --version` tells no version ({cause})"),
        None => format!("{program}'s version is not known"),
    }
}

fn version_unknown(program: &str, summary: String) -> Finding {
    Code::VersionUnknown.found(summary).remedy(format!("Install a {program} that runs, or set {program}.version."))
}
