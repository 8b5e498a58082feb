//! What a change costs the running pods: whether the node must be drained for it, and what else must happen first.

use super::changes::Changes;
use crate::components::Component;
use crate::config::Drain;
use crate::containerd;
use crate::kubelet;
use crate::model::finding::{Code, Finding, Severity};
use crate::model::{args::Args, paths, version::Version};
use crate::plan::{effective_config, setting};
use crate::state::{Entries, Entry};
use crate::unit::service::{Files, Service};
use serde_json::{Value, json};
use std::fmt;

/// From this kubelet on, it takes the cgroup driver from containerd 2, whatever its own config says.
const FOLLOWS_RUNTIME_SINCE: u32 = 31;

/// The versions of kubelet and containerd, where they are known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Versions {
    pub kubelet: Option<Version>,
    pub containerd: Option<Version>,
}

/// What running pods rely on. A value that is not known is none, and is never taken to have changed.
#[derive(Clone, Debug, Default)]
pub struct Footing {
    versions: Versions,
    kubelet_driver: Option<String>,
    runtime_driver: Option<String>,
    cpu_policy: Option<String>,
    memory_policy: Option<String>,
    kubelet_args: Args,
}

impl Footing {
    /// `files` hold the units and config files of kubelet and containerd.
    pub fn of(files: &Files, hostname: &str, versions: Versions) -> Self {
        let service = Service::merge_on_host(paths::KUBELET, files, hostname);
        let args = service.args();
        let settings = effective_config(&args, files);
        let is_known = service.command.is_some() && args.last("config").is_none_or(|path| files.contains_key(path));
        let value = |flag: &str, field: &str, default: &str| {
            is_known.then(|| setting(&args, &settings, flag, field).unwrap_or_else(|| default.to_owned()))
        };

        let has_containerd = Service::merge(paths::CONTAINERD, files).exists;
        let runtime = if has_containerd { containerd::in_force(files, versions.containerd).ok() } else { None };
        let runtime_driver =
            runtime.map(|settings| if settings.systemd_cgroup { "systemd" } else { "cgroupfs" }.to_owned());
        let follows_runtime = versions.containerd.is_some_and(|version| version.major >= 2)
            && versions.kubelet.is_some_and(|version| version.minor >= FOLLOWS_RUNTIME_SINCE);
        Self {
            versions,
            kubelet_driver: if follows_runtime {
                runtime_driver.clone()
            } else {
                value("cgroup-driver", "cgroupDriver", "cgroupfs")
            },
            runtime_driver,
            cpu_policy: value("cpu-manager-policy", "cpuManagerPolicy", "none"),
            memory_policy: value("memory-manager-policy", "memoryManagerPolicy", "None"),
            kubelet_args: args,
        }
    }
}

/// A difference that running pods do not survive, or are not supported across.
#[derive(Clone, Debug, PartialEq)]
pub struct Reason {
    pub kind: Kind,
    from: String,
    to: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    KubeletMinor,
    CgroupDriver,
    CpuPolicy,
    MemoryPolicy,
    /// The new containerd cannot take over the pods that the old one has started.
    Containerd,
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { from, to, .. } = self;
        match self.kind {
            Kind::KubeletMinor => write!(formatter, "kubelet changes its minor version, from {from} to {to}"),
            Kind::CgroupDriver => write!(formatter, "the cgroup driver changes from {from} to {to}"),
            Kind::CpuPolicy => write!(formatter, "the CPU manager's policy changes from {from} to {to}"),
            Kind::MemoryPolicy => write!(formatter, "the memory manager's policy changes from {from} to {to}"),
            Kind::Containerd => write!(formatter, "containerd {to} cannot take over the pods of containerd {from}"),
        }
    }
}

fn reasons(from: &Footing, to: &Footing) -> Vec<Reason> {
    let of_versions = |kind, old: Option<Version>, new: Option<Version>, matters: fn(Version, Version) -> bool| {
        let (old, new) = old.zip(new)?;
        matters(old, new).then(|| Reason { kind, from: old.to_string(), to: new.to_string() })
    };
    let of_setting = |kind, old: &Option<String>, new: &Option<String>| {
        let (old, new) = old.clone().zip(new.clone())?;
        (old != new).then_some(Reason { kind, from: old, to: new })
    };
    let driver = of_setting(Kind::CgroupDriver, &from.runtime_driver, &to.runtime_driver);
    let found = [
        of_versions(Kind::KubeletMinor, from.versions.kubelet, to.versions.kubelet, |old, new| old.minor != new.minor),
        of_versions(Kind::Containerd, from.versions.containerd, to.versions.containerd, |old, new| {
            !takes_over(old, new)
        }),
        driver.or_else(|| of_setting(Kind::CgroupDriver, &from.kubelet_driver, &to.kubelet_driver)),
        of_setting(Kind::CpuPolicy, &from.cpu_policy, &to.cpu_policy),
        of_setting(Kind::MemoryPolicy, &from.memory_policy, &to.memory_policy),
    ];
    found.into_iter().flatten().collect()
}

/// Whether containerd `new` can go on with the shims that containerd `old` has started.
fn takes_over(old: Version, new: Version) -> bool {
    // These releases of containerd 2 had faults with the shims of containerd 1.
    let is_faulty = new.major == 2 && matches!((new.minor, new.patch), (0, 0..6) | (1, 0..2));
    containerd::speaks_to_shim(new, old) && !(old.major < 2 && is_faulty)
}

/// What a change must do beside writing its files. The default is that of a change which pods do not notice.
#[derive(Clone, Debug, Default)]
pub struct Upgrade {
    pub reasons: Vec<Reason>,
    /// The same for the change that would take this one back.
    pub reasons_to_go_back: Vec<Reason>,
    /// Whether the node is drained first, if its kubelet runs.
    pub drains: bool,
    /// Whether a kubelet or containerd is switched.
    pub switches_program: bool,
    /// kubelet's checkpoint files, if the change may make them unreadable to the new kubelet or the old one.
    pub checkpoints: Vec<String>,
    /// What some of those are to hold before the new kubelet starts.
    pub checkpoint_writes: Entries,
    policy: Drain,
}

impl Upgrade {
    /// `is_registered` says whether kubelet has credentials of its own, without which it can have no pods to drain.
    pub fn new(from: &Footing, to: &Footing, changes: &Changes, policy: Drain, is_registered: bool) -> Self {
        let restarts_node = [paths::KUBELET, paths::CONTAINERD].iter().any(|unit| changes.restarts.contains(*unit));
        let mut upgrade = Self {
            reasons: reasons(from, to),
            reasons_to_go_back: reasons(to, from),
            switches_program: changes.switches(Component::Kubelet) || changes.switches(Component::Containerd),
            policy,
            ..Self::default()
        };
        // The first release recorded no version of containerd, which a rollback to one of its generations brings back.
        if let (Some(old), None) = (from.versions.containerd, to.versions.containerd)
            && old.major >= 2
            && changes.switches(Component::Containerd)
        {
            upgrade.reasons.push(Reason {
                kind: Kind::Containerd,
                from: old.to_string(),
                to: "of an unknown version".into(),
            });
        }
        upgrade.drains = is_registered
            && match policy {
                Drain::Auto => !upgrade.reasons.is_empty(),
                Drain::Always => restarts_node || changes.switches_runtime_program(),
                Drain::Never => false,
            };

        if [Kind::KubeletMinor, Kind::CpuPolicy, Kind::MemoryPolicy].into_iter().any(|kind| upgrade.has(kind)) {
            upgrade.checkpoints = kubelet::all_checkpoint_files(&to.kubelet_args);
        }
        let [cpu_file, memory_file] = kubelet::checkpoint_files(&to.kubelet_args);
        for (kind, path) in [(Kind::CpuPolicy, cpu_file), (Kind::MemoryPolicy, memory_file)] {
            if upgrade.has(kind) && upgrade.may_disturb_pods() {
                upgrade.checkpoint_writes.insert(path, Entry::Absent);
            }
        }
        upgrade
    }

    fn has(&self, kind: Kind) -> bool {
        self.reasons.iter().any(|reason| reason.kind == kind)
    }

    /// False with `apply.drain = "never"`, under which what needs an empty node is refused or left to the operator.
    fn may_disturb_pods(&self) -> bool {
        self.policy != Drain::Never
    }

    /// Whether the pods that a drain leaves, such as a DaemonSet's, must be stopped too, for kubelet to make them anew.
    pub fn stops_every_pod(&self) -> bool {
        self.may_disturb_pods() && outlive_no_pod(&self.reasons)
    }

    /// Whether undoing the change must stop the pods that have started since.
    pub fn undoing_stops_pods(&self) -> bool {
        let cannot_take_over = self.reasons_to_go_back.iter().any(|reason| reason.kind == Kind::Containerd);
        cannot_take_over || self.stops_every_pod()
    }

    /// The checkpoint files that may be set aside if the new kubelet exits on one.
    pub fn expendable_checkpoints(&self) -> &[String] {
        if self.may_disturb_pods() { &self.checkpoints } else { &[] }
    }

    /// What to say where `apply.drain = "never"` forbids a drain that the change needs. `has_containers` says whether
    /// containerd runs any.
    pub fn without_drain(&self, has_containers: bool) -> Vec<Finding> {
        if self.may_disturb_pods() || !has_containers {
            return Vec::new();
        }
        let finding = |reason: &Reason| {
            let finding = Code::DrainNeeded.found(format!("{reason}, and apply.drain is \"never\""));
            // The operator may have drained the node. But the pods that this leaves would be lost to containerd.
            if reason.kind == Kind::Containerd { finding } else { finding.severity(Severity::Warning) }
        };
        self.reasons.iter().map(finding).collect()
    }

    /// Takes out the plan's notes that ask the operator for what this change does by itself.
    pub fn settle(&self, notes: &mut Vec<Finding>) {
        if self.stops_every_pod() {
            notes.retain(|note| note.code != Code::DrainNeeded);
        }
        for note in notes.iter_mut().filter(|note| note.code == Code::CheckpointStale) {
            if !self.expendable_checkpoints().is_empty() {
                *note = note
                    .clone()
                    .severity(Severity::Info)
                    .remedy("`apply` does that, and keeps the file for a rollback.");
            }
        }
    }

    /// What `plan --output json` has under `drain`.
    pub fn json(&self) -> Value {
        let words = |reasons: &[Reason]| reasons.iter().map(Reason::to_string).collect::<Vec<_>>();
        json!({
            "needed": self.drains,
            "reasons": words(&self.reasons),
            "stops-every-pod": self.stops_every_pod(),
            "needed-to-go-back": !self.reasons_to_go_back.is_empty(),
        })
    }

    /// What happens to the pods, and what going back would take, in sentences. Empty if there is nothing to tell.
    pub fn describe(&self) -> Vec<String> {
        let listed = |reasons: &[Reason]| reasons.iter().map(Reason::to_string).collect::<Vec<_>>().join(", and ");
        let mut sentences = Vec::new();
        match (self.drains, &self.reasons[..]) {
            (true, []) => sentences.push("The node is drained first, as apply.drain is \"always\".".to_owned()),
            (true, reasons) => sentences.push(format!("The node is drained first: {}.", listed(reasons))),
            (false, []) if self.switches_program => sentences.push("Pods keep running.".to_owned()),
            (false, []) => return sentences,
            (false, reasons) => {
                let why_not =
                    if self.may_disturb_pods() { "it has not joined a cluster" } else { "apply.drain is \"never\"" };
                sentences.push(format!(
                    "This needs a drain, as {}; but the node is not drained, as {why_not}.",
                    listed(reasons)
                ));
            }
        }
        if self.stops_every_pod() {
            sentences.push("Every other pod is stopped too, and starts anew.".to_owned());
        }
        sentences.push(match &self.reasons_to_go_back[..] {
            [] => "Going back needs no drain.".to_owned(),
            reasons => format!("Going back needs a drain: {}.", listed(reasons)),
        });
        sentences
    }
}

fn outlive_no_pod(reasons: &[Reason]) -> bool {
    reasons.iter().any(|reason| matches!(reason.kind, Kind::Containerd | Kind::CgroupDriver))
}

/// Whether a kubelet has exited on one of its checkpoint files.
pub fn is_about_checkpoint(failure: &Finding) -> bool {
    // Each manager words this in its own way, and a new release may bring a wording that the log rules lack.
    let mut texts = [&failure.summary].into_iter().chain(&failure.evidence);
    failure.code == Code::CheckpointStale
        || (failure.code == Code::UnitFatal && texts.any(|text| text.contains("checkpoint")))
}
