//! Which changes need a drain, and what becomes of the other pods and of kubelet's checkpoint files.

use super::{entries, entry_on, file, link};
use nodestrap_core::apply::changes::{Change, Changes};
use nodestrap_core::apply::upgrade::{Footing, Kind, Upgrade, Versions, is_about_checkpoint};
use nodestrap_core::components::Component;
use nodestrap_core::config::Drain;
use nodestrap_core::model::finding::{Code, Severity};
use nodestrap_core::model::{paths, version::Version};
use nodestrap_core::state::{Entries, Entry};

const CPU_STATE: &str = "/var/lib/kubelet/cpu_manager_state";
const MEMORY_STATE: &str = "/var/lib/kubelet/memory_manager_state";

#[derive(Clone, Copy)]
struct Setup {
    kubelet: &'static str,
    containerd: &'static str,
    flags: &'static str,
    has_systemd_cgroups: bool,
}

const OLD: Setup =
    Setup { kubelet: "1.33.4", containerd: "1.7.27", flags: "--cgroup-driver=systemd", has_systemd_cgroups: true };
const NEW_MINOR: Setup = Setup { kubelet: "1.34.0", ..OLD };
const CONTAINERD_2: Setup = Setup { containerd: "2.1.4", ..OLD };
const STATIC_CPUS: Setup = Setup { flags: "--cgroup-driver=systemd --cpu-manager-policy=static", ..OLD };

fn footing(setup: Setup) -> Footing {
    let runtime = format!(
        "version = 2\n[plugins.\"io.containerd.grpc.v1.cri\".containerd.runtimes.runc]\n\
         runtime_type = \"io.containerd.runc.v2\"\noptions.SystemdCgroup = {}\n",
        setup.has_systemd_cgroups
    );
    let files = [
        ("/etc/systemd/system/kubelet.service", format!("[Service]\nExecStart=/usr/bin/kubelet {}\n", setup.flags)),
        ("/etc/systemd/system/containerd.service", "[Service]\nExecStart=/usr/bin/containerd\n".to_owned()),
        (paths::CONTAINERD_CONFIG, runtime),
    ];
    let versions = Versions { kubelet: Version::parse(setup.kubelet), containerd: Version::parse(setup.containerd) };
    Footing::of(&files.map(|(path, text)| (path.to_owned(), text)).into(), "node1", versions)
}

fn restart_of_kubelet() -> Changes {
    Changes { restarts: [paths::KUBELET.to_owned()].into(), ..Changes::default() }
}

fn upgrade(from: Setup, to: Setup, policy: Drain) -> Upgrade {
    let is_registered = true;
    Upgrade::new(&footing(from), &footing(to), &restart_of_kubelet(), policy, is_registered)
}

fn kinds(from: Setup, to: Setup) -> Vec<Kind> {
    upgrade(from, to, Drain::Auto).reasons.iter().map(|reason| reason.kind).collect()
}

fn guarded(upgrade: &Upgrade, disk: &Entries) -> Changes {
    let mut changes = restart_of_kubelet();
    changes.guard_checkpoints(upgrade, &|path| Ok(Some(entry_on(disk, path)))).unwrap();
    changes
}

#[test]
fn only_what_pods_do_not_survive_needs_a_drain() {
    assert_eq!(kinds(OLD, Setup { kubelet: "1.33.9", containerd: "1.7.1", ..OLD }), []);
    assert_eq!(kinds(OLD, Setup { flags: "--cgroup-driver=systemd --cpu-manager-policy=none", ..OLD }), []);
    assert_eq!(kinds(Setup { kubelet: "not known", ..OLD }, NEW_MINOR), []);

    assert_eq!(kinds(OLD, NEW_MINOR), [Kind::KubeletMinor]);
    assert_eq!(kinds(NEW_MINOR, OLD), [Kind::KubeletMinor]);
    assert_eq!(kinds(OLD, STATIC_CPUS), [Kind::CpuPolicy]);
    let static_memory = Setup { flags: "--cgroup-driver=systemd --memory-manager-policy=Static", ..OLD };
    assert_eq!(kinds(OLD, static_memory), [Kind::MemoryPolicy]);
    assert_eq!(kinds(OLD, Setup { flags: "", has_systemd_cgroups: false, ..OLD }), [Kind::CgroupDriver]);
}

#[test]
fn kubelets_own_driver_counts_only_while_it_does_not_take_containerds() {
    let without_flag = |setup| Setup { flags: "", ..setup };
    assert_eq!(kinds(OLD, without_flag(OLD)), [Kind::CgroupDriver]);
    assert_eq!(kinds(CONTAINERD_2, without_flag(CONTAINERD_2)), []);
}

#[test]
fn containerd_takes_over_older_shims_but_no_newer_protocol() {
    let needs_drain =
        |from, to| kinds(Setup { containerd: from, ..OLD }, Setup { containerd: to, ..OLD }) == [Kind::Containerd];
    for (from, to) in [("1.6.20", "1.7.27"), ("1.7.27", "1.6.20"), ("1.6.20", "2.1.9"), ("2.2.0", "2.0.6")] {
        assert!(!needs_drain(from, to), "{from} to {to}");
    }
    for (from, to) in [("2.0.6", "1.7.27"), ("2.3.0", "2.2.1"), ("1.7.27", "2.0.5"), ("1.7.27", "2.1.1")] {
        assert!(needs_drain(from, to), "{from} to {to}");
    }
}

#[test]
fn the_policy_and_a_login_decide_whether_the_node_is_drained() {
    let drains = |to, policy| upgrade(OLD, to, policy).drains;
    assert_eq!([Drain::Auto, Drain::Always, Drain::Never].map(|policy| drains(OLD, policy)), [false, true, false]);
    assert_eq!([Drain::Auto, Drain::Always, Drain::Never].map(|policy| drains(NEW_MINOR, policy)), [true, true, false]);

    let (old, new) = (footing(OLD), footing(NEW_MINOR));
    assert!(!Upgrade::new(&old, &old, &Changes::default(), Drain::Always, true).drains);
    let not_joined = Upgrade::new(&old, &new, &restart_of_kubelet(), Drain::Auto, false);
    assert!(!not_joined.drains && not_joined.describe()[0].contains("has not joined"));
}

#[test]
fn a_daemonsets_pods_are_stopped_only_where_they_would_be_lost() {
    let stops = |from, to| {
        let upgrade = upgrade(from, to, Drain::Auto);
        (upgrade.stops_every_pod(), upgrade.undoing_stops_pods())
    };
    assert_eq!(stops(OLD, NEW_MINOR), (false, false));
    assert_eq!(stops(OLD, CONTAINERD_2), (false, true));
    assert_eq!(stops(CONTAINERD_2, OLD), (true, true));
}

#[test]
fn without_a_drain_orphans_are_refused_and_the_rest_is_a_warning() {
    let severities = |from, to, has_containers| {
        let findings = upgrade(from, to, Drain::Never).without_drain(has_containers);
        findings.iter().map(|finding| finding.severity).collect::<Vec<_>>()
    };
    assert_eq!(severities(CONTAINERD_2, OLD, true), [Severity::Error]);
    assert_eq!(severities(OLD, NEW_MINOR, true), [Severity::Warning]);
    assert_eq!(severities(CONTAINERD_2, OLD, false), []);
    assert!(upgrade(CONTAINERD_2, OLD, Drain::Auto).without_drain(true).is_empty());
}

#[test]
fn the_cost_is_told_for_both_ways() {
    assert_eq!(
        upgrade(CONTAINERD_2, OLD, Drain::Auto).describe(),
        [
            "The node is drained first: containerd 1.7.27 cannot take over the pods of containerd 2.1.4.",
            "Every other pod is stopped too, and starts anew.",
            "Going back needs no drain.",
        ]
    );
    assert_eq!(upgrade(OLD, CONTAINERD_2, Drain::Auto).json()["needed-to-go-back"], true);
    assert!(upgrade(OLD, OLD, Drain::Auto).describe().is_empty());
}

#[test]
fn a_new_policy_removes_its_managers_checkpoint_and_undoing_brings_all_back() {
    let disk = entries([(CPU_STATE, file("cpu")), (MEMORY_STATE, file("memory"))]);
    let changes = guarded(&upgrade(OLD, STATIC_CPUS, Drain::Auto), &disk);
    assert_eq!(changes.writes(), entries([(CPU_STATE, Entry::Absent)]));
    let pending = changes.undo_record(false);
    assert_eq!([&pending.before[CPU_STATE], &pending.before[MEMORY_STATE]], [&file("cpu"), &file("memory")]);
    assert_eq!(pending.before["/var/lib/kubelet/dra_manager_state"], Entry::Absent);
    assert!(pending.stops_kubelet());

    assert!(guarded(&upgrade(OLD, STATIC_CPUS, Drain::Never), &disk).writes().is_empty());
    assert!(guarded(&upgrade(OLD, OLD, Drain::Auto), &disk).checkpoints.is_empty());
    assert!(guarded(&upgrade(OLD, NEW_MINOR, Drain::Auto), &Entries::new()).checkpoints.is_empty());
}

#[test]
fn the_checkpoints_that_are_saved_are_those_after_the_drain() {
    let upgrade = upgrade(OLD, STATIC_CPUS, Drain::Auto);
    let mut changes = guarded(&upgrade, &entries([(CPU_STATE, file("with pods"))]));
    let drained = entries([(CPU_STATE, file("empty"))]);
    changes.guard_checkpoints(&upgrade, &|path| Ok(Some(entry_on(&drained, path)))).unwrap();
    assert_eq!((changes.list.len(), &changes.list[0].before), (1, &file("empty")));
}

#[test]
fn only_an_exit_on_a_checkpoint_has_them_set_aside() {
    assert!(is_about_checkpoint(&Code::CheckpointStale.found("kubelet exits")));
    assert!(is_about_checkpoint(&Code::UnitFatal.found("kubelet exits: could not load the DRA checkpoint")));
    assert!(!is_about_checkpoint(&Code::UnitFatal.found("kubelet exits: no such file")));
}

#[test]
fn leaving_containerd_2_for_one_of_unknown_version_stops_every_pod() {
    let path = Component::Containerd.link("containerd");
    let target = format!("{}/containerd-2.1.4-{}/containerd", paths::STORE, "a".repeat(64));
    let removal = Change { path, before: link(&target), after: Entry::Absent, drifted: false };
    let changes = Changes { list: vec![removal], ..Changes::default() };
    let unknown = footing(Setup { containerd: "not known", ..OLD });
    assert!(Upgrade::new(&footing(CONTAINERD_2), &unknown, &changes, Drain::Auto, true).stops_every_pod());
}
