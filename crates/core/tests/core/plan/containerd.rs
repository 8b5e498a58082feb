//! containerd's config: the machine's own settings stay in force, and it agrees with kubelet.

mod driver;
mod imports;
mod refusals;
mod registries;
mod stock;

use super::*;
use nodestrap_core::containerd::{self, Disk, Release, Settings, key_path};
use nodestrap_core::plan::sandbox_in;

const GRPC: &str = "io.containerd.grpc.v1.cri";
const IMAGES: &str = "io.containerd.cri.v1.images";
const RUNTIME: &str = "io.containerd.cri.v1.runtime";
const MIRROR: &str = "[[images.mirror]]\nregistry = 'docker.io'\nendpoints = ['https://mirror.example.test']\n";
const NVIDIA: &str = "/usr/bin/nvidia-container-runtime";

const IMPORT: &str = "/etc/containerd/conf.d/site.toml";
const LAST_IMPORT: &str = "/etc/containerd/zz-nodestrap.toml";
const HOSTS: &str = "/etc/containerd/certs.d";

/// TOML from a short form: `;` ends a line, and `@G`, `@I` and `@R` stand for the tables of the three CRI plugins.
fn toml_of(short: &str) -> String {
    let mut text = short.replace("; ", "\n") + "\n";
    for (mark, plugin) in [("@G", GRPC), ("@I", IMAGES), ("@R", RUNTIME)] {
        text = text.replace(mark, &format!("plugins.'{plugin}'"));
    }
    text
}

/// A `[containerd.config]` table with these keys, in the short form.
fn user(short: &str) -> String {
    format!("[containerd.config]\n{}", toml_of(short))
}

/// A machine that is yet to join, with this containerd and this config.toml in the short form.
fn fresh(version: &str, main: &str) -> Machine {
    Machine::new(34).containerd(version).file(CONTAINERD_CONFIG, &toml_of(main))
}

/// The same for a machine that kubeadm has joined. Its kubelet has the cgroup driver systemd.
fn joined(version: &str, main: &str) -> Machine {
    Machine::kubeadm(34).containerd(version).file(CONTAINERD_CONFIG, &toml_of(main))
}

impl Machine {
    fn import(self, short: &str) -> Self {
        self.file(IMPORT, &toml_of(short))
    }

    /// The keys that are in force on this machine, in containerd's common form, with those files laid over its own.
    fn keys_in_force(&self, planned: Option<&Planned>) -> Value {
        let mut files = self.facts.files.clone();
        for (path, file) in planned.iter().flat_map(|planned| &planned.plan.files) {
            files.insert(path.clone(), file.contents.clone());
        }
        let release = Release(self.facts.host.containerd_version.unwrap());
        containerd::load(&Disk::whole(&files), CONTAINERD_CONFIG, release).unwrap().keys
    }
}

impl Planned {
    /// What containerd runs with once the plan is applied.
    #[track_caller]
    fn containerd(&self) -> &Settings {
        self.plan.containerd.as_ref().unwrap()
    }
}

/// The table that holds `default_runtime_name` and `runtimes`, in schema 3.
fn runtime_table(planned: &Planned) -> Value {
    planned.containerd_config()["plugins"][RUNTIME]["containerd"].clone()
}

#[test]
fn the_cgroup_driver_follows_a_containerd_that_nodestrap_does_not_manage() {
    for (line, driver) in [("SystemdCgroup = true", "systemd"), ("SystemdCgroup = false", "cgroupfs"), ("", "cgroupfs")]
    {
        let own = format!("version = 2\n[plugins.'{GRPC}'.containerd.runtimes.runc.options]\n{line}\n");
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
        (Machine::kubeadm(34).kubelet_file("/var/lib/kubelet/config.yaml", "maxPods: 9"), false),
    ] {
        assert_eq!(machine.containerd("1.7.27").plan(MIRROR).containerd().systemd_cgroup, is_systemd);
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
        ("2.3.0", "version = 4", "", 4),
        ("2.0.0", "version = 4", "", 3),
        ("2.0.0", "", "containerd.config.version = 2", 2),
        ("unknown", "version = 3", "", 3),
        ("unknown", "version = 1", "", 2),
    ] {
        let planned = Machine::new(34).containerd(program).file(CONTAINERD_CONFIG, own).plan(&cluster(user));
        assert_eq!(planned.containerd_config()["version"], version, "{program} {own} {user}");
    }
    let schema_3 = cluster("containerd.config.version = 3");
    assert_has(&Machine::new(34).containerd("1.7.27").refusal(&schema_3), "exits on schema 3");
}

#[test]
fn the_user_s_keys_are_translated_to_the_schema_of_the_machine_s_file() {
    let in_schema_2 = "version = 2; @G.max_concurrent_downloads = 9";
    let planned = fresh("2.1.4", in_schema_2).plan(&cluster(&user("version = 3; @I.snapshotter = 'native'")));
    assert_eq!(planned.containerd_config()["version"], 2);
    assert_eq!(planned.containerd_config()["plugins"][GRPC]["containerd"]["snapshotter"], "native");
    assert_eq!(planned.containerd().max_concurrent_downloads, 9);

    let planned = fresh("2.1.4", "version = 3; @I.snapshotter = 'native'").plan(&cluster(&user(in_schema_2)));
    assert_eq!(planned.containerd_config()["version"], 3);
    assert_eq!(planned.containerd_config()["plugins"][IMAGES]["max_concurrent_downloads"], 9);
    assert_eq!(planned.containerd().snapshotter, "native");
}

#[test]
fn a_file_of_version_2_with_tables_of_both_schemas_keeps_them_all() {
    let debian = "version = 2; @G.cni.bin_dir = '/usr/lib/cni'; @G.sandbox_image = 'a.test/pause:1'";
    for new_table in ["@R.enable_cdi = false", "@R.containerd.runtimes.kata.runtime_type = 'io.containerd.kata.v2'"] {
        let machine = fresh("2.2.3", &format!("{debian}; {new_table}"));
        let planned = machine.plan(&cluster(""));
        assert_eq!(planned.containerd().cni_bin_dirs, ["/usr/lib/cni"]);
        assert_eq!(planned.containerd().sandbox_image, "a.test/pause:1");
        assert!(planned.containerd().systemd_cgroup);
        let after = machine.keys_in_force(Some(&planned));
        for (key, value) in key_path::leaves(&machine.keys_in_force(None)) {
            assert_eq!(nodestrap_core::model::json::get(&after, &key), value, "{key:?}");
        }
    }
}

#[test]
fn the_user_s_cni_directories_take_the_place_of_the_machine_s_older_key() {
    let machine = fresh("2.1.4", "version = 2; @G.cni.bin_dir = '/usr/lib/cni'");
    let planned = machine.plan(&cluster(&user("@R.cni.bin_dirs = ['/a', '/b']")));
    assert_eq!(planned.containerd().cni_bin_dirs, ["/a", "/b"]);
}

#[test]
fn a_file_of_version_1_works_with_its_settings() {
    let own = "required_plugins = ['cri', 'bolt']; plugins.cri.max_concurrent_downloads = 9";
    let planned = fresh("1.7.27", own).plan(&cluster(""));
    assert_eq!(planned.containerd_config()["required_plugins"], json!([GRPC, "io.containerd.metadata.v1.bolt"]));
    assert_eq!(planned.containerd().max_concurrent_downloads, 9);
    assert_eq!(planned.notes(), "");
}

#[test]
fn a_table_with_a_short_name_in_a_file_of_version_2_joins_the_long_one() {
    let own = "version = 2; @G.sandbox_image = 'a.test/pause:1'; plugins.cri.containerd.runtimes.kata.runtime_type = 'a.kata.v2'";
    let planned = fresh("1.7.27", own).plan(&cluster(""));
    assert_eq!(Vec::from_iter(planned.containerd().runtimes.keys()), ["kata", "runc"]);
    assert_eq!(planned.containerd().sandbox_image, "a.test/pause:1");
}

/// containerd 1 reads such a key only while the `containerd` table, which a plan adds, is absent.
#[test]
fn a_key_that_containerd_1_reads_outside_its_table_stays_in_force() {
    let planned = fresh("1.7.27", "version = 2; @G.snapshotter = 'zfs'").plan(&cluster(""));
    assert_eq!(planned.containerd_config()["plugins"][GRPC]["containerd"]["snapshotter"], "zfs");
    assert_eq!(planned.notes(), "");
}

#[test]
fn the_user_s_short_plugin_names_are_made_long() {
    let planned = fresh("1.7.27", "").plan(&cluster(&user("disabled_plugins = ['restart']")));
    assert_eq!(planned.containerd_config()["disabled_plugins"], json!(["io.containerd.internal.v1.restart"]));
}

#[test]
fn cri_is_switched_on_in_every_schema() {
    let long = format!("disabled_plugins = ['{GRPC}']");
    for (version, own) in [
        ("1.7.27", "disabled_plugins = ['cri']"),
        ("1.7.27", &format!("version = 2; {long}")),
        ("2.3.5", &format!("version = 4; {long}")),
    ] {
        assert!(fresh(version, own).plan(&cluster("")).containerd().cri_enabled);
    }
}

#[test]
fn runc_gets_its_type_where_the_machine_gave_it_only_options() {
    let planned =
        fresh("1.6.20", "version = 2; @G.containerd.runtimes.runc.options.NoNewKeyring = true").plan(&cluster(""));
    let runc = &planned.containerd_config()["plugins"][GRPC]["containerd"]["runtimes"]["runc"];
    assert_eq!(runc["runtime_type"], "io.containerd.runc.v2");
    assert_eq!(runc["options"], json!({"NoNewKeyring": true, "SystemdCgroup": true}));
}

#[test]
fn a_setting_that_a_file_s_version_hides_is_named_and_one_that_takes_effect_too() {
    let hidden = fresh("2.1.4", "version = 3; @G.max_concurrent_downloads = 9").plan(&cluster(""));
    assert_eq!(hidden.containerd().max_concurrent_downloads, 3);
    assert_has(&hidden.notes(), "ignores plugins.\"io.containerd.grpc.v1.cri\".max_concurrent_downloads");

    let without_version = fresh("1.7.27", "@G.max_concurrent_downloads = 9").plan(&cluster(""));
    assert_eq!(without_version.containerd().max_concurrent_downloads, 9);
    assert_has(&without_version.notes(), "max_concurrent_downloads in the machine's config, and will read it");
}

#[test]
fn a_key_of_the_user_s_that_containerd_would_ignore_is_named() {
    for (version, keys, expected) in [
        ("2.1.4", "@G.systemd_cgroup = true", "systemd_cgroup: containerd 2.1 has no such key"),
        ("2.1.4", "@R.snapshotter = 'native'", "snapshotter: it belongs in another table"),
        ("1.7.27", "@G.containerd.runtimes.runc.SystemdCgroup = true", "SystemdCgroup: it belongs in another table"),
        ("1.7.27", "@G.sandbox_imgae = 'a.test/pause:1'", "did you mean sandbox_image?"),
    ] {
        assert_has(&fresh(version, "").plan(&cluster(&user(keys))).notes(), expected);
    }
    let of_a_later_patch = user("@R.a_feature_to_come = true; plugins.'io.containerd.vendor.v1.x'.root = '/x'");
    assert_eq!(fresh("2.3.1", "").plan(&cluster(&of_a_later_patch)).notes(), "");
}

#[test]
fn a_release_newer_than_the_tables_gets_a_warning_and_nothing_of_it_is_refused() {
    let planned = fresh("2.9.0", "version = 5; @I.snapshotter = 'of-tomorrow'").plan(&cluster(""));
    assert_eq!(planned.containerd_config()["version"], 5);
    assert_has(&planned.notes(), "containerd 2.9.0 is newer than nodestrap knows");
}

#[test]
fn containerd_1_is_named_beside_a_kubelet_that_does_not_support_it() {
    let notes = |minor| Machine::new(minor).containerd("1.7.27").plan(&cluster("")).notes();
    assert_has(&notes(38), "does not support containerd 1.7.27");
    assert_eq!(notes(35), "");
}

#[test]
fn an_unknown_version_is_named_where_releases_would_read_the_files_differently() {
    assert_eq!(fresh("unknown", "version = 2; @G.cni.bin_dir = '/usr/lib/cni'").plan(&cluster("")).notes(), "");
    let of_1_x = fresh("unknown", "version = 2; imports = ['conf.d/*.toml']; @G.containerd.snapshotter = 'none-such'")
        .import("version = 2; @G.max_concurrent_downloads = 9");
    assert_has(&of_1_x.plan(&cluster("")).notes(), "version is not known; the planned config suits containerd 1.7");
}

#[test]
fn a_joined_node_whose_config_needs_no_change_keeps_its_file() {
    let own = "version = 3; @I.registry.config_path = '/etc/containerd/certs.d'; @I.max_concurrent_downloads = 9";
    let planned = joined("2.2.3", own).plan(&format!("{MIRROR}{}", user("@I.max_concurrent_downloads = 9")));
    assert!(!planned.has(CONTAINERD_CONFIG));
    assert!(planned.has("/etc/containerd/certs.d/docker.io/hosts.toml"));
}

#[test]
fn a_joined_node_that_was_given_the_defaults_keeps_its_file_as_it_is() {
    let machine = joined("2.2.3", "version = 2");
    let first = machine.plan(&format!("containerd.manage = true\n{MIRROR}"));
    let on_disk = Files::from([(CONTAINERD_CONFIG.into(), first.text(CONTAINERD_CONFIG).into())]);
    let machine = machine.with(|facts| facts.containerd.note_applied(&on_disk, facts.host.containerd_version));
    assert_eq!(machine.plan(MIRROR).text(CONTAINERD_CONFIG), first.text(CONTAINERD_CONFIG));
}

#[test]
fn a_joined_node_keeps_its_sandbox_image_unless_a_rule_moves_it() {
    let machine = joined("1.7.27", "version = 2");
    assert_eq!(sandbox_in(&machine.plan(MIRROR).containerd_config()), None);
    let rule = format!("{MIRROR}[[images.rewrite]]\nfrom = 'registry.k8s.io'\nto = 'a.test/k8s'\n");
    assert_eq!(machine.plan(&rule).containerd().sandbox_image, "a.test/k8s/pause:3.10.1");
}

#[test]
fn kubelet_is_given_the_socket_wherever_containerd_has_it_from() {
    const SOCKET: &str = "/run/site/containerd.sock";
    let of_schema_4 = format!("plugins.'io.containerd.server.v1.grpc'.address = '{SOCKET}'");
    let by_flag = format!("[Service]\nExecStart=/usr/bin/containerd --address {SOCKET}\n");
    for (machine, keys) in [
        (fresh("2.3.0", &format!("version = 4; {of_schema_4}")), String::new()),
        (fresh("2.3.0", "version = 3"), user(&of_schema_4)),
        (
            fresh("2.3.0", &format!("version = 4; {}", of_schema_4.replace("site", "old"))),
            user(&format!("grpc.address = '{SOCKET}'")),
        ),
        (fresh("1.7.27", "imports = ['conf.d/*.toml']").import(&format!("grpc.address = '{SOCKET}'")), String::new()),
        (fresh("2.1.4", "grpc.address = '/run/unused.sock'").file(CONTAINERD_UNIT, &by_flag), String::new()),
    ] {
        let planned = machine.plan(&cluster(&keys));
        assert_eq!(planned.containerd().socket, SOCKET);
        assert_eq!(planned.kubelet_config()["containerRuntimeEndpoint"], format!("unix://{SOCKET}"));
    }
}

#[test]
fn a_mirror_is_said_to_be_idle_where_kubelet_uses_cri_o() {
    let endpoint = "containerRuntimeEndpoint: unix:///var/run/crio/crio.sock";
    let planned =
        Machine::new(34).command("/usr/bin/kubelet --config=/k.yaml").kubelet_file("/k.yaml", endpoint).plan(MIRROR);
    assert!(!planned.has(CONTAINERD_CONFIG));
    assert_has(&planned.notes(), "images.mirror has no effect");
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
fn the_flags_of_a_program_that_starts_containerd_are_not_containerds() {
    let notes = |command: &str| {
        let unit = format!("[Service]\nExecStart={command}");
        Machine::new(34).file(CONTAINERD_UNIT, &unit).plan(&cluster("")).notes()
    };
    for command in [
        "sh -c 'until test -e /run/go; do sleep 1; done; exec containerd'",
        "/bin/bash -c /opt/start-runtime",
        "/bin/sh -c 'exec containerd --config $$CHOSEN'",
        "/usr/bin/ionice -c 2 /usr/bin/containerd",
    ] {
        assert_eq!(notes(command), "", "{command}");
    }
    for command in [
        "/bin/sh -c 'mkdir -p /run/containerd && exec /usr/bin/containerd -c \"/opt/c.toml\" >/var/log/containerd'",
        "/usr/bin/taskset -c 0-1 containerd -c /opt/c.toml --root /var/lib/containerd",
        "/opt/wrapper --config /opt/c.toml",
    ] {
        assert_has(&notes(command), "reads /opt/c.toml,");
    }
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
        Machine::new(34).plan(&cluster("containerd.nvidia = true")),
    ] {
        assert_eq!(runtime_table(&planned)["default_runtime_name"], "runc");
        assert_eq!(runtime_table(&planned)["runtimes"]["runc"]["options"]["BinaryName"], Value::Null);
    }
}
