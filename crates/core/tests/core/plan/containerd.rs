//! containerd's config: the machine's own settings stay in force, and it agrees with kubelet.

use super::*;
use nodestrap_core::plan::sandbox_in;

const GRPC: &str = "io.containerd.grpc.v1.cri";
const IMAGES: &str = "io.containerd.cri.v1.images";
const RUNTIME: &str = "io.containerd.cri.v1.runtime";
const MIRROR: &str = "[[images.mirror]]\nregistry = 'docker.io'\nendpoints = ['https://mirror.example.test']\n";
const NVIDIA: &str = "/usr/bin/nvidia-container-runtime";

/// The table that holds `default_runtime_name` and `runtimes`, in schema 3.
fn runtime_table(planned: &Planned) -> Value {
    planned.containerd_config()["plugins"][RUNTIME]["containerd"].clone()
}

#[test]
fn the_cgroup_driver_follows_a_containerd_that_nodestrap_does_not_manage() {
    for (line, driver) in [("SystemdCgroup = true", "systemd"), ("SystemdCgroup = false", "cgroupfs"), ("", "cgroupfs")]
    {
        let own = format!("[plugins.'{GRPC}'.containerd.runtimes.runc.options]\n{line}\n");
        let planned = Machine::new(34).file(CONTAINERD_CONFIG, &own).plan(&cluster("containerd.manage = false"));
        assert_eq!(planned.kubelet_config()["cgroupDriver"], driver);
        assert!(!planned.has(CONTAINERD_CONFIG));
    }
}

#[test]
fn the_cgroup_driver_agrees_with_the_user_s_default_runtime() {
    let keys = format!(
        "[containerd.config.plugins.'{RUNTIME}'.containerd]\ndefault_runtime_name = 'crun'\n\
         runtimes.crun.runtime_type = 'io.containerd.runc.v2'\n"
    );
    let planned = Machine::new(34).plan(&cluster(&keys));
    assert_eq!(planned.kubelet_config()["cgroupDriver"], "systemd");
    assert_eq!(runtime_table(&planned)["runtimes"]["crun"]["options"]["SystemdCgroup"], true);

    let cgroupfs = format!("{keys}runtimes.crun.options.SystemdCgroup = false");
    assert_eq!(Machine::new(34).plan(&cluster(&cgroupfs)).kubelet_config()["cgroupDriver"], "cgroupfs");
    let both = cluster(&format!("kubelet.config.cgroupDriver = 'systemd'\n{cgroupfs}"));
    assert_has(&Machine::new(34).refusal(&both), "SystemdCgroup disagrees");
}

/// kubelet's own default is cgroupfs, and kubeadm's is systemd.
#[test]
fn a_mirror_alone_leaves_the_cgroup_driver_as_kubelet_has_it() {
    for (machine, is_systemd) in [
        (Machine::new(34), false),
        (Machine::new(34).without(UNIT), true),
        (Machine::kubeadm(34).without("/var/lib/kubelet/config.yaml"), true),
        (Machine::kubeadm(34).file("/var/lib/kubelet/config.yaml", "maxPods: 9"), false),
    ] {
        let config = machine.containerd("1.7.27").plan(MIRROR).containerd_config();
        assert_eq!(config["plugins"][GRPC]["containerd"]["runtimes"]["runc"]["options"]["SystemdCgroup"], is_systemd);
    }
}

#[test]
fn containerd_2_stays_in_schema_2_for_a_setting_that_schema_3_would_ignore() {
    for (key, value) in [("sandbox_image", json!("a.test/pause:1")), ("max_concurrent_downloads", json!(9))] {
        let table = format!("plugins.'{GRPC}']\n{key} = {value}\n");
        let of_machine = Machine::new(34).file(CONTAINERD_CONFIG, &format!("version = 2\n[{table}")).plan(&cluster(""));
        let of_user = Machine::new(34).plan(&eks_cluster(&format!("[containerd.config.{table}")));
        for config in [of_machine.containerd_config(), of_user.containerd_config()] {
            assert_eq!(config["version"], 2);
            assert_eq!(config["plugins"].as_object().unwrap().len(), 1);
            assert_eq!(config["plugins"][GRPC][key], value);
        }
    }
}

#[test]
fn the_schema_follows_the_user_then_the_program_then_the_machine_s_file() {
    let streaming = format!("[plugins.'{GRPC}']\nstream_server_port = '0'\ndisable_tcp_service = true");
    for (program, own, user, version) in [
        ("1.7.27", "", "", 2),
        ("2.0.0", "version = 2", "", 3),
        ("2.0.0", streaming.as_str(), "", 3),
        ("2.0.0", "version = 4", "", 4),
        ("2.0.0", "", "containerd.config.version = 2", 2),
        ("unknown", "version = 3", "", 3),
        ("unknown", "version = 1", "", 2),
    ] {
        let planned = Machine::new(34).containerd(program).file(CONTAINERD_CONFIG, own).plan(&cluster(user));
        assert_eq!(planned.containerd_config()["version"], version, "{program} {own} {user}");
    }
    let schema_3 = cluster("containerd.config.version = 3");
    assert_has(&Machine::new(34).containerd("1.7.27").refusal(&schema_3), "exits on schema 3");
    let in_schema_2 = Machine::new(34).file(CONTAINERD_CONFIG, "plugins.cri.max_concurrent_downloads = 9");
    assert_has(&in_schema_2.refusal(&schema_3), "write both in one schema");
}

#[test]
fn short_plugin_names_are_made_long_and_cri_is_switched_on() {
    let own = "disabled_plugins = ['cri', 'opt', 'linux', 'scheduler', 'cgroups', 'zfs', 'a.b']";
    let config = Machine::new(34).file(CONTAINERD_CONFIG, own).plan(&cluster("")).containerd_config();
    let disabled = json!([
        "io.containerd.internal.v1.opt",
        "io.containerd.runtime.v1.linux",
        "io.containerd.gc.v1.scheduler",
        "io.containerd.monitor.v1.cgroups",
        "io.containerd.snapshotter.v1.zfs",
        "a.b",
    ]);
    assert_eq!(config["disabled_plugins"], disabled);
}

#[test]
fn kubelet_is_given_the_socket_that_containerd_listens_on() {
    const ENDPOINT: &str = "unix:///run/site/containerd.sock";
    let plan_for = |minor| {
        let own = "version = 3\ngrpc.address = '/run/site/containerd.sock'\n";
        Machine::new(minor).file(CONTAINERD_CONFIG, own).plan(&cluster(""))
    };
    assert_eq!(plan_for(27).kubelet_config()["containerRuntimeEndpoint"], ENDPOINT);
    assert_eq!(plan_for(27).plan.runtime.socket.unwrap(), "/run/site/containerd.sock");
    assert_eq!(plan_for(26).flag("container-runtime-endpoint").unwrap(), ENDPOINT);
    assert_eq!(plan_for(10).flag("container-runtime").unwrap(), "remote");
    assert_eq!(plan_for(9).flag("container-runtime"), None);
}

#[test]
fn kubelet_may_use_another_runtime() {
    let docker = Machine::new(23).plan(&cluster("kubelet.args = ['--container-runtime=docker']"));
    assert_eq!(docker.kubelet_config()["cgroupDriver"], "cgroupfs");
    let crio = Machine::new(24).plan(&cluster("kubelet.args = ['--container-runtime-endpoint=unix:///run/crio.sock']"));
    assert_eq!(crio.kubelet_config()["cgroupDriver"], "systemd");
    for planned in [docker, crio] {
        assert!(!planned.text(DROP_IN).contains("containerd.service"));
        assert_eq!(planned.plan.runtime.socket, None);
    }
    let unmanaged = cluster("containerd.manage = false");
    assert_eq!(Machine::new(23).plan(&unmanaged).flag("container-runtime"), None);
    assert_eq!(Machine::new(24).plan(&unmanaged).flag("container-runtime").unwrap(), "remote");
    assert!(Machine::new(24).plan("").plan.runtime.socket.is_some());
    assert!(Machine::new(24).without(CONTAINERD_UNIT).plan("").plan.runtime.socket.is_none());
}

#[test]
fn a_unit_that_cannot_run_the_config_is_reported() {
    let notes = |unit: &str| Machine::new(34).file(CONTAINERD_UNIT, unit).plan(&cluster("")).notes();
    assert_has(&notes("[Service]\nExecStart=/usr/bin/containerd --config /opt/c.toml"), "reads /opt/c.toml");
    assert_has(&notes("[Service]\nExecStart=/usr/bin/containerd -c /opt/c.toml"), "reads /opt/c.toml");
    assert_eq!(notes("[Service]\nExecStart=/usr/bin/containerd -c /etc/containerd/config.toml"), "");
    assert_has(&notes(""), "containerd.service is masked");
    assert_eq!(Machine::new(34).without(CONTAINERD_UNIT).plan(&cluster("")).codes(), [Code::UnitMissing]);
}

#[test]
fn the_hosts_directory_is_set_unless_the_machine_has_its_own_way() {
    let machine = |registry: &str| {
        Machine::new(34).file(CONTAINERD_CONFIG, &format!("[plugins.'{IMAGES}'.registry]\n{registry}"))
    };
    let directory = |registry: &str, config: &str| {
        machine(registry).plan(&cluster(config)).containerd_config()["plugins"][IMAGES]["registry"]["config_path"]
            .clone()
    };
    let old_mirrors = "mirrors.'docker.io'.endpoint = ['https://a.test']";
    assert_eq!(directory("config_path = ''", ""), "/etc/containerd/certs.d");
    assert_eq!(directory("config_path = '/site'", ""), "/site");
    assert_eq!(directory("config_path = '/site'", MIRROR), "/etc/containerd/certs.d");
    assert_eq!(directory(old_mirrors, ""), Value::Null);
    assert_has(&machine(old_mirrors).refusal(MIRROR), "has a registry.mirrors table");
    let of_user = format!("{MIRROR}[containerd.config.plugins.'{IMAGES}'.registry]\n{old_mirrors}");
    assert_has(&Machine::new(34).refusal(&of_user), "has a registry.mirrors table");
}

#[test]
fn the_sandbox_image_reaches_kubelet_only_where_kubelet_needs_it() {
    const FLAG: &str = "pod-infra-container-image";
    let config = cluster("images.sandbox = 'a.test/pause:1'");
    assert_eq!(Machine::new(28).plan(&config).flag(FLAG).unwrap(), "a.test/pause:1");
    assert_eq!(Machine::new(29).plan(&config).flag(FLAG), None);
    assert_eq!(sandbox_in(&Machine::new(29).plan(&config).containerd_config()), Some("a.test/pause:1"));

    let unmanaged = "images.sandbox = 'a.test/pause:1'";
    assert_eq!(Machine::new(23).plan(unmanaged).flag(FLAG).unwrap(), "a.test/pause:1");
    assert_has(&Machine::new(24).plan(unmanaged).notes(), "images.sandbox has no effect");
}

#[test]
fn a_config_with_a_secret_is_for_root_only() {
    let mode = |keys: &str| Machine::new(34).plan(keys).plan.files[CONTAINERD_CONFIG].mode;
    assert_eq!(mode("containerd.config.a = 'plain-words'"), 0o644);
    assert_eq!(mode("containerd.config.a = 'plain-words'\nkubelet.environment.DB_PASSWORD = 'plain-words'"), 0o600);
}

#[test]
fn nvidia_s_runtime_is_the_default_where_it_is_wanted_and_installed() {
    let machine = Machine::new(34).program(NVIDIA);
    let planned = machine.plan("containerd = { nvidia = true, base-runtime-spec.process.noNewPrivileges = false }");
    let table = runtime_table(&planned);
    assert_eq!(table["default_runtime_name"], "nvidia");
    assert_eq!(table["runtimes"]["nvidia"]["options"]["BinaryName"], NVIDIA);
    let spec = planned.json(table["runtimes"]["nvidia"]["base_runtime_spec"].as_str().unwrap());
    assert_eq!(spec["process"]["noNewPrivileges"], false);

    let chosen = format!("containerd.config.plugins.'{RUNTIME}'.containerd.default_runtime_name = 'runc'");
    for planned in [
        machine.plan(&cluster("")),
        machine.plan(&eks_cluster("containerd.nvidia = false")),
        machine.plan(&eks_cluster(&chosen)),
        Machine::new(34).plan("containerd.nvidia = true"),
    ] {
        assert_eq!(runtime_table(&planned)["default_runtime_name"], "runc");
        assert_eq!(runtime_table(&planned)["runtimes"]["runc"]["options"]["BinaryName"], Value::Null);
    }
}
