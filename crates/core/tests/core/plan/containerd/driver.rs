//! The cgroup driver: the same for kubelet and every runtime, and never changed under running pods unasked.

use super::*;

const CGROUPFS: &str = "version = 3; @R.containerd.runtimes.runc.options.SystemdCgroup = false";
const KUBELET_FILE: &str = "/var/lib/kubelet/config.yaml";

fn asks_for_systemd() -> String {
    user("@G.containerd.runtimes.runc.options.SystemdCgroup = true")
}

#[test]
fn kubelet_gets_the_driver_that_an_import_sets() {
    let main = toml_of("version = 3; imports = ['conf.d/*.toml']");
    let machine = Machine::new(30).containerd("2.2.3").file(CONTAINERD_CONFIG, &main);
    let planned = machine.import(&CGROUPFS.replace("false", "true")).plan(&cluster("containerd.manage = false"));
    assert_eq!(planned.kubelet_config()["cgroupDriver"], "systemd");
}

#[test]
fn a_mirror_leaves_the_driver_of_running_pods_alone() {
    let followed = joined("2.2.3", CGROUPFS).plan(MIRROR);
    assert!(!followed.containerd().systemd_cgroup);
    assert_eq!(followed.notes(), "");

    let at_odds = joined("1.7.27", "version = 2").plan(MIRROR);
    assert!(!at_odds.containerd().systemd_cgroup);
    assert_has(&at_odds.notes(), "containerd has SystemdCgroup = false");
}

#[test]
fn a_change_that_is_asked_for_is_made_with_a_warning() {
    let by_key = joined("2.2.3", CGROUPFS).plan(&asks_for_systemd());
    let by_manage = joined("1.7.27", "version = 2").plan("containerd.manage = true");
    for planned in [by_key, by_manage] {
        assert!(planned.containerd().systemd_cgroup);
        assert_has(&planned.notes(), "changes the cgroup driver to systemd, which breaks running pods");
    }
}

#[test]
fn the_driver_that_nodestrap_wrote_stays_under_running_pods() {
    let machine = joined("2.2.3", CGROUPFS).with(|facts| facts.containerd.applied_systemd_cgroup = Some(true));
    let planned = machine.plan(MIRROR);
    assert!(planned.containerd().systemd_cgroup);
    assert_eq!(planned.notes(), "");
}

#[test]
fn a_driver_that_a_joined_kubelet_cannot_follow_is_refused() {
    let machine = |version| joined(version, "version = 2").kubelet_file(KUBELET_FILE, "maxPods: 9");
    assert_has(&machine("1.7.27").refusal(&asks_for_systemd()), "SystemdCgroup disagrees");
    assert!(machine("2.2.3").plan(&asks_for_systemd()).containerd().systemd_cgroup);
    let both = format!("kubelet.config.cgroupDriver = 'systemd'\n{}", asks_for_systemd());
    assert!(machine("1.7.27").plan(&both).containerd().systemd_cgroup);
}

#[test]
fn every_runtime_of_runc_s_type_gets_kubelet_s_driver() {
    let own = "version = 2; [@G.containerd.runtimes]; runc.runtime_type = 'io.containerd.runc.v2'; \
               nvidia.runtime_type = 'io.containerd.runc.v2'; kata.runtime_type = 'io.containerd.kata.v2'";
    let planned = fresh("1.7.27", own).plan(&cluster(""));
    let runtimes = &planned.containerd_config()["plugins"][GRPC]["containerd"]["runtimes"];
    assert_eq!(runtimes["runc"]["options"]["SystemdCgroup"], true);
    assert_eq!(runtimes["nvidia"]["options"]["SystemdCgroup"], true);
    assert_eq!(runtimes["kata"], json!({"runtime_type": "io.containerd.kata.v2"}));
}

#[test]
fn a_runtime_that_is_left_with_another_driver_is_named() {
    let keys = "[containerd.config.@R.containerd.runtimes.crun]; runtime_type = 'io.containerd.runc.v2'; \
                options.SystemdCgroup = false";
    assert_has(&fresh("2.1.4", "").plan(&cluster(&toml_of(keys))).notes(), "runtime crun has SystemdCgroup = false");
}

#[test]
fn runc_stays_beside_the_user_s_own_default_runtime() {
    let keys = user(
        "@G.containerd.default_runtime_name = 'runsc'; @G.containerd.runtimes.runsc.runtime_type = 'io.containerd.runsc.v1'",
    );
    let planned = Machine::new(34).containerd("1.7.27").plan(&cluster(&keys));
    let runtimes = &planned.containerd_config()["plugins"][GRPC]["containerd"]["runtimes"];
    assert_eq!(runtimes["runc"], json!({"runtime_type": "io.containerd.runc.v2", "options": {"SystemdCgroup": true}}));
    assert_eq!(runtimes["runsc"], json!({"runtime_type": "io.containerd.runsc.v1"}));
    assert_eq!(planned.containerd().default_runtime, "runsc");
}

#[test]
fn the_driver_reaches_a_runtime_in_the_table_of_containerd_1() {
    let planned = fresh("1.6.20", "version = 2; @G.containerd.default_runtime.runtime_type = 'io.containerd.runc.v2'")
        .plan(&cluster(""));
    let table = &planned.containerd_config()["plugins"][GRPC]["containerd"];
    assert_eq!(table["default_runtime"]["options"]["SystemdCgroup"], true);
    assert_eq!(table["runtimes"]["default"], Value::Null);
}
