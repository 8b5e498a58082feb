//! Which kubelet and containerd a plan is for, and what happens when the machine does not say.

use super::*;
use nodestrap_core::facts::Applied;
use nodestrap_core::model::finding::Finding;

/// The machine after this config was applied to it, with neither program telling its version any more.
fn forgetful(machine: Machine, config: &str) -> Machine {
    machine.after(config).with(|facts| {
        facts.host.kubelet_version = None;
        facts.host.containerd_version = None;
        for program in ["kubelet", "containerd"] {
            facts.version_failures.insert(program.into(), "it was killed".into());
        }
    })
}

#[test]
fn kubelets_from_1_9_to_1_37_are_known_and_a_newer_one_gets_a_warning() {
    assert_has(&Machine::new(8).refusal(""), "use 1.9 to 1.37");
    assert_has(&Machine::new(34).refusal("kubelet.version = '2.30.0'"), "is not supported");
    for minor in [9, 35, 36, 37] {
        assert_eq!(Machine::new(minor).plan("").notes(), "", "1.{minor}");
    }
    let newer = Machine::new(38).plan("kubelet.config.featureGates.FromTheFuture = true");
    assert_has(&newer.notes(), "is newer than nodestrap knows");
}

#[test]
fn each_kubelet_gets_the_pause_image_that_it_was_released_with() {
    for (minor, tag) in [(35, "3.10.1"), (36, "3.10.2"), (37, "3.10.2")] {
        let planned = Machine::new(minor).containerd("2.2.3").plan(&cluster(""));
        assert_eq!(planned.plan.sandbox.as_deref(), Some(format!("registry.k8s.io/pause:{tag}").as_str()));
        assert_eq!(planned.notes(), "");
    }
}

#[test]
fn a_containerd_that_kubelet_cannot_use_is_named() {
    let planned = |minor, containerd| Machine::new(minor).containerd(containerd).plan(&cluster(""));
    assert_has(&planned(38, "1.7.27").notes(), "containerd 1.7");
    for (minor, containerd, fits) in
        [(26, "1.5.18", false), (25, "1.5.18", true), (22, "2.0.0", false), (23, "2.0.0", true)]
    {
        let is_refused = planned(minor, containerd).codes().contains(&Code::CriUnreachable);
        assert_eq!(is_refused, !fits, "kubelet 1.{minor} with containerd {containerd}");
    }
}

#[test]
fn a_version_that_cannot_be_found_out_is_kept_from_the_last_generation() {
    let machine = || Machine::new(25).containerd("1.7.27");
    let config = cluster("");
    let again = forgetful(machine(), &config).plan(&config);
    assert_eq!(again.plan.files, machine().plan(&config).plan.files);
    assert_eq!(again.plan.runtime.kubelet_version, Version::parse("1.25.0"));
    assert_eq!(again.plan.runtime.containerd_version, Version::parse("1.7.27"));
    assert_has(&again.notes(), "(it was killed); the plan keeps 1.25.0");
    assert!(again.plan.notes.iter().all(|note| !note.is_error()));
}

#[test]
fn with_no_generation_a_program_that_tells_no_version_fails_the_plan() {
    let config = cluster("");
    let machine = forgetful(Machine::new(25), &config).with(|facts| facts.applied = None);
    for (config, program) in [(config, "kubelet"), (cluster("kubelet.version = '1.25.0'"), "containerd")] {
        let error = plan(&load(config).unwrap(), &machine.facts).unwrap_err();
        let finding = error.downcast_ref::<Finding>().unwrap();
        assert_eq!(finding.code, Code::VersionUnknown);
        assert_has(&finding.remedy, &format!("{program}.version"));
    }
    // containerd's version does not matter to a plan that leaves containerd alone.
    assert_eq!(machine.plan("kubelet.version = '1.25.0'").notes(), "");
}

#[test]
fn a_kubelet_that_is_not_installed_is_an_error_that_only_a_running_machine_refuses() {
    let planned = Machine::new(34).with(|facts| facts.host.kubelet_version = None).plan("");
    assert_eq!(planned.codes(), [Code::VersionUnknown]);
    assert!(planned.plan.notes[0].is_error());
    assert_eq!(planned.plan.runtime.kubelet_version, None);
}

#[test]
fn an_image_whose_tag_is_no_version_asks_for_kubelet_version() {
    let machine = Machine::new(34).with(|facts| facts.host.kubelet_version = None);
    let config = "[kubelet]\nlauncher = 'podman'\nimage = {url = 'a.test/kubelet', tag = 'stable'}\n";
    let planned = machine.plan(config);
    let finding = planned.plan.notes.iter().find(|note| note.code == Code::VersionUnknown).unwrap();
    assert!(finding.is_error());
    assert_has(&finding.remedy, "Set kubelet.version to that of the kubelet in kubelet.image");

    let told = machine.plan(&format!("{config}version = '1.34.3'"));
    assert!(!told.codes().contains(&Code::VersionUnknown));
}

#[test]
fn a_node_that_the_first_release_planned_without_a_version_keeps_its_files() {
    let machine = Machine::new(34).with(|facts| {
        facts.host.kubelet_version = None;
        facts.applied = Some(Applied::default());
    });
    let config = cluster("kubelet.config.featureGates.CPUManager = true");
    let planned = machine.plan(&config);
    assert_eq!(planned.plan.sandbox.as_deref(), Some("registry.k8s.io/pause:3.10.1"));
    assert!(planned.plan.notes.iter().all(|note| !note.is_error()), "{}", planned.notes());
    assert_eq!(machine.after(&config).plan(&config).plan.files, planned.plan.files);
}
