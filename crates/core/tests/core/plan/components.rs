//! What `[components]` changes in a plan.

use super::*;
use crate::components::{build, table};
use nodestrap_core::components::Component;

const CRI: &str = "plugins.'io.containerd.grpc.v1.cri'";
const OUR_RUNC: &str = "/opt/nodestrap/bin/runc";

fn runtime(containerd: &str) -> String {
    table("containerd", containerd) + &table("runc", "1.3.0") + &table("cni-plugins", "1.8.0")
}

#[test]
fn a_bare_machine_is_planned_for_the_pinned_versions_without_a_finding() {
    let bare = Machine::new(20).without(UNIT).without(CONTAINERD_UNIT).with(|facts| facts.programs.clear());
    let planned = bare.plan(&cluster(&(table("kubelet", "1.34.3") + &runtime("1.7.28"))));
    assert_eq!(planned.notes(), "");
    assert_eq!(planned.plan.runtime.kubelet_version, Version::parse("1.34.3"));
    assert_eq!(planned.containerd_config()["version"], 2);
    assert_eq!(planned.service.program().unwrap(), "/opt/nodestrap/bin/kubelet");
    assert!(planned.plan.runtime.socket.is_some());
    assert_eq!(planned.plan.links["/opt/nodestrap/bin/kubelet"].restarts, ["kubelet.service"]);
    assert!(planned.plan.links[OUR_RUNC].restarts.is_empty());
}

#[test]
fn the_machines_own_runc_and_cni_directory_give_way_under_every_release() {
    let debian = format!(
        "version = 2\n[{CRI}]\ncni.bin_dir = '/usr/lib/cni'\n[{CRI}.containerd.runtimes]\n\
         runc = {{ runtime_type = 'io.containerd.runc.v2', options.BinaryName = '/usr/sbin/runc' }}\n\
         crun = {{ runtime_type = 'io.containerd.runc.v2', options.BinaryName = '/usr/bin/crun' }}\n"
    );
    for version in ["1.6.20", "1.7.28", "2.0.6", "2.1.4", "2.2.0", "2.3.0"] {
        for own_config in ["", &debian] {
            let machine = Machine::new(34).file(CONTAINERD_CONFIG, own_config);
            let settings = machine.plan(&cluster(&runtime(version))).plan.containerd.unwrap();
            assert_eq!(settings.cni_bin_dirs, ["/opt/cni/bin"], "{version}");
            let runc = if own_config.is_empty() { "runc" } else { OUR_RUNC };
            assert_eq!(settings.runtimes["runc"].program.as_deref(), Some(runc), "{version}");
            assert!(settings.runtimes.get("crun").is_none_or(|crun| crun.program.as_deref() == Some("/usr/bin/crun")));
        }
    }
}

#[test]
fn other_cni_directories_stay_after_ours_where_containerd_takes_several() {
    let own = "version = 3\nplugins.'io.containerd.cri.v1.runtime'.cni.bin_dirs = ['/usr/lib/cni']\n";
    let planned = Machine::new(34).file(CONTAINERD_CONFIG, own).plan(&cluster(&runtime("2.1.4")));
    assert_eq!(planned.plan.containerd.unwrap().cni_bin_dirs, ["/opt/cni/bin", "/usr/lib/cni"]);
}

#[test]
fn the_users_own_keys_win_with_a_warning() {
    let keys = format!("containerd.config.{CRI}.cni.bin_dir = '/usr/lib/cni'\n");
    let planned = Machine::new(34).plan(&cluster(&(runtime("1.7.28") + &keys)));
    assert_has(&planned.notes(), "names /usr/lib/cni, which wins over [components.cni-plugins]");
}

#[test]
fn a_file_that_would_start_another_program_is_an_error() {
    let is_refused = |machine: Machine, config: String| {
        let notes = machine.plan(&cluster(&config)).plan.notes;
        notes.iter().any(|note| note.is_error() && note.summary.contains("might not be the one that runs"))
    };
    let overridden = Machine::new(34).drop_in("90-site.conf", "ExecStart=\nExecStart=/usr/bin/kubelet");
    assert!(is_refused(overridden, table("kubelet", "1.34.3")));

    let unit = "[Service]\nEnvironmentFile=/etc/default/containerd\nExecStart=/usr/bin/containerd\n";
    let with_file = |text: &str| Machine::new(34).file(CONTAINERD_UNIT, unit).file("/etc/default/containerd", text);
    assert!(is_refused(with_file("PATH=/usr/bin\n"), table("runc", "1.3.0")));
    assert!(!is_refused(with_file("LANG=C\n"), table("runc", "1.3.0")));
}

#[test]
fn a_component_that_cannot_work_with_the_machines_other_program_is_refused() {
    assert_has(
        &Machine::new(34).containerd("1.5.9").refusal(&table("kubelet", "1.34.3")),
        "components.kubelet.version",
    );
    assert_has(&Machine::new(34).refusal(&table("containerd", "1.5.9")), "different CRI versions");
}

#[test]
fn the_links_are_those_of_the_stored_build_and_a_packages_plugins_are_a_warning() {
    let with = |foreign: &[&str]| {
        let machine = Machine::new(34).with(|facts| {
            let programs = ["bridge", "loopback", "new"].map(String::from).into();
            facts.components.stored.insert(build(Component::CniPlugins, "1.8.0"), programs);
            facts.components.foreign_plugins = foreign.iter().map(|name| name.to_string()).collect();
        });
        machine.plan(&cluster(&table("cni-plugins", "1.8.0"))).plan
    };
    assert!(with(&[]).links.keys().eq(["/opt/cni/bin/bridge", "/opt/cni/bin/loopback", "/opt/cni/bin/new"]));
    assert_eq!(with(&["calico"]).notes, []);
    assert_eq!(with(&["calico", "loopback"]).notes[0].severity.name(), "info");
    assert_eq!(with(&["bridge", "loopback"]).notes[0].severity.name(), "warning");
}
