//! The rules on what is reserved for the system and for Kubernetes, and on how that is enforced.

use super::Judge;
use crate::kubelet::problem::{Kind, Problem};
use crate::kubelet::settings::Settings;
use crate::kubelet::syntax;

const RESERVATIONS: [&str; 2] = ["kubeReserved", "systemReserved"];
const RESERVED_CPUS: &str = "reservedSystemCPUs";
const ENFORCED: &str = "enforceNodeAllocatable";
/// Each item of `enforceNodeAllocatable` that needs a cgroup, with the field that names it.
const CGROUPS: [(&str, &str); 2] =
    [("kube-reserved", "kubeReservedCgroup"), ("system-reserved", "systemReservedCgroup")];

/// The first kubelet that refuses a repeated item of `enforceNodeAllocatable`, and takes `none` without QoS cgroups.
const ITEMS_JUDGED_SINGLY_SINCE: u32 = 31;
const COMPRESSIBLE_SINCE: u32 = 32;

pub(super) fn check(judge: &mut Judge) {
    for field in RESERVATIONS {
        for (resource, amount) in judge.entries(field) {
            let entry = format!("{field}.{resource}");
            judge.require_known(&entry, resource, &["cpu", "ephemeral-storage", "memory", "pid"]);
            if syntax::quantity(amount).is_none_or(|quantity| quantity.amount < 0.0) {
                let reason =
                    format!("kubelet exits on {amount:?} for {resource}; write a quantity, such as 250m, 1G or 1.5Gi");
                judge.refuse(&[&entry], reason);
            }
        }
    }
    for (resource, share) in judge.entries("qosReserved") {
        let entry = format!("qosReserved.{resource}");
        judge.require_known(&entry, resource, &["memory"]);
        let percent = share.strip_suffix('%').and_then(|number| number.parse::<u32>().ok());
        if percent.is_none_or(|percent| percent > 100) {
            judge.refuse(&[&entry], format!("kubelet exits on {share:?}; write a whole percentage, from 0% to 100%"));
        }
    }
    check_reserved_cpus(judge);
    check_enforcement(judge);
}

/// How much of a resource `kubeReserved` and `systemReserved` hold together.
pub(super) fn total(settings: &Settings, resource: &str) -> f64 {
    let amounts =
        RESERVATIONS.into_iter().filter_map(|field| syntax::quantity(settings.get(field)[resource].as_str()?));
    amounts.map(|quantity| quantity.amount).sum()
}

fn check_reserved_cpus(judge: &mut Judge) {
    let cpus = judge.text(RESERVED_CPUS);
    if cpus.is_empty() {
        return;
    }
    if syntax::cpus(cpus).is_none() {
        judge.refuse(&[RESERVED_CPUS], format!("kubelet exits on {cpus:?}; write a list of CPUs, such as \"0-1,4\""));
    }
    for (_, cgroup) in CGROUPS {
        if !judge.text(cgroup).is_empty() {
            judge.refuse(
                &[RESERVED_CPUS, cgroup],
                format!("kubelet exits on {RESERVED_CPUS} beside {cgroup}; empty that"),
            );
        }
    }
}

fn check_enforcement(judge: &mut Judge) {
    let items = judge.texts(ENFORCED);
    let judges_singly = judge.minor >= ITEMS_JUDGED_SINGLY_SINCE;
    let mut known = vec!["none", "pods", "kube-reserved", "system-reserved"];
    if judge.minor >= COMPRESSIBLE_SINCE {
        known.extend(["kube-reserved-compressible", "system-reserved-compressible"]);
    }
    let subjects: Vec<&str> = items.iter().map(|item| item.trim_end_matches("-compressible")).collect();
    for (index, item) in items.iter().enumerate() {
        judge.require_known(ENFORCED, item, &known);
        let subject = subjects[index];
        if judges_singly && subjects[..index].contains(&subject) {
            judge.refuse(&[ENFORCED], format!("kubelet exits if {ENFORCED} names {subject} twice"));
        }
    }
    for (subject, cgroup) in CGROUPS {
        if subjects.contains(&subject) && judge.text(cgroup).is_empty() {
            judge.refuse(
                &[ENFORCED, cgroup],
                format!("kubelet exits if {ENFORCED} has {subject} and {cgroup} is not set"),
            );
        }
    }
    if items.contains(&"none") && items.len() > 1 {
        judge.refuse(&[ENFORCED], format!("kubelet exits if {ENFORCED} has other items beside none"));
    }
    let enforces_nothing = items.is_empty() || (judges_singly && items == ["none"]);
    if !enforces_nothing && !judge.is_true("cgroupsPerQOS") {
        let reason = format!("kubelet exits if cgroupsPerQOS is false and {ENFORCED} is not empty");
        judge.refuse(&["cgroupsPerQOS", ENFORCED], reason);
    }
}

/// Refuses reserved CPUs that a machine with this many does not have. Zero means that the count is not known.
pub fn check_cpu_count(settings: &Settings, cpus: u32) -> Option<Problem> {
    if cpus == 0 {
        return None;
    }
    // A list of reserved CPUs takes the place of the amounts.
    if let Some(ranges) = settings.get(RESERVED_CPUS).as_str().and_then(syntax::cpus) {
        let highest = ranges.iter().map(|range| *range.end()).max()?;
        let reason = format!("kubelet exits, because CPU {highest} is reserved and this machine has {cpus}, from 0");
        return (highest >= cpus).then(|| settings.problem(Kind::Rule, &[RESERVED_CPUS], reason));
    }
    let reserved = total(settings, "cpu");
    let reason = format!("kubelet exits, because {reserved} CPUs are reserved and this machine has {cpus}");
    (reserved > f64::from(cpus))
        .then(|| settings.problem(Kind::Rule, &["kubeReserved.cpu", "systemReserved.cpu"], reason))
}
