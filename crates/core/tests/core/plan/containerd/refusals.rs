//! Settings on which containerd would exit or lose CRI, and their valid neighbours.

use super::*;

/// Each is refused alike in the machine's file and in `containerd.config`, with a message that has the last text.
const REFUSED: [(&str, &str, &str); 18] = [
    ("2.2.3", "@R.containerd.default_runtime_name = 'kata'", "no runtime has that name"),
    ("1.7.27", "@G.containerd.default_runtime_name = 'kata'", "no runtime has that name"),
    ("1.7.27", "@G.containerd = {default_runtime_name = 'kata', runtimes.kata.runtime_path = '/k'}", "no runtime_type"),
    ("1.7.27", "@G.systemd_cgroup = true", "systemd_cgroup works only for"),
    ("1.6.20", "@G.containerd.no_pivot = true", "no_pivot works only for"),
    ("1.7.27", "@G.containerd.runtimes.runc.runtime_engine = '/x'", "runtime_engine works only for"),
    ("2.2.3", "@I.max_concurrent_downloads = '10'", "max_concurrent_downloads has a value of the wrong type"),
    ("1.7.27", "@G.stream_server_port = 10010", "stream_server_port has a value of the wrong type"),
    ("2.2.3", "oom_score = '-999'", "oom_score has a value of the wrong type"),
    ("2.2.3", "@R.containerd.runtimes.runc.options.BinaryName = true", "so no pod can start"),
    ("1.7.27", "@G.image_pull_progress_timeout = '5 minutes'", "is no duration"),
    ("2.2.3", "@R.cni = {bin_dir = '/a', bin_dirs = ['/b']}", "stands beside bin_dirs"),
    ("2.2.3", "@I.snapshotter = 'stargz'", "neither built in nor a proxy plugin"),
    ("2.2.3", "@R.containerd.runtimes.runc.io_type = 'pipe'", "io_type is no kind of I/O"),
    ("2.2.3", "@R.containerd.runtimes.runc.base_runtime_spec = '/gone.json'", "/gone.json, which does not exist"),
    ("2.2.3", "@R.containerd.runtimes.runc.base_runtime_spec = '/spec.yaml'", "/spec.yaml, which is not JSON"),
    ("2.2.3", "debug.level = 'verbose'", "is no log level"),
    ("1.7.27", "root = '/data'; state = '/data'", "is the same directory as root"),
];

fn machine(version: &str, main: &str) -> Machine {
    let missing = ["/gone.json".to_owned()].into();
    fresh(version, main).file("/spec.yaml", "ociVersion: 1\n").with(|facts| facts.containerd.missing_files = missing)
}

#[test]
fn a_fault_in_the_machine_s_file_is_refused_with_that_file_s_name() {
    for (version, keys, cause) in REFUSED {
        let refusal = machine(version, &format!("version = 2; {keys}")).refusal(&cluster(""));
        assert_has(&refusal, cause);
        assert_has(&refusal, CONTAINERD_CONFIG);
    }
}

#[test]
fn a_fault_in_the_user_s_keys_is_refused_with_their_place() {
    for (version, keys, cause) in REFUSED {
        let refusal = machine(version, "").refusal(&cluster(&user(keys)));
        assert_has(&refusal, cause);
        assert_has(&refusal, "containerd.config");
    }
}

#[test]
fn the_user_s_keys_can_mend_the_machine_s_fault() {
    let planned =
        fresh("1.7.27", "version = 2; @G.systemd_cgroup = true").plan(&cluster(&user("@G.systemd_cgroup = false")));
    assert!(planned.containerd().systemd_cgroup);
}

#[test]
fn a_key_that_a_release_does_not_read_is_not_refused() {
    for (version, keys) in [
        ("2.2.3", "@G.systemd_cgroup = true; @G.containerd.runtimes.runc.runtime_engine = '/x'"),
        ("1.6.20", "@G.image_pull_progress_timeout = '5 minutes'"),
        ("2.0.5", "@R.cni = {bin_dir = '/a', bin_dirs = ['/b']}"),
        ("2.2.3", "@I.snapshotter = 'stargz'; proxy_plugins.stargz = {type = 'snapshot', address = '/run/s.sock'}"),
        ("1.7.27", "plugins.'io.containerd.vendor.v1.x'.root = 1"),
    ] {
        assert!(fresh(version, &format!("version = 2; {keys}")).plan(&cluster("")).containerd().cri_enabled);
    }
}

#[test]
fn an_unusual_but_valid_file_keeps_all_that_it_has() {
    let own = "version = 2; imports = ['/etc/containerd/config.toml', '/etc/none/*.toml']; @G.systemd_cgroup = false; \
               @G.registry.mirrors = {}; @G.registry.configs.'a.test'.auth.username = 'robot'";
    let planned = fresh("1.7.27", own).plan(&cluster(MIRROR));
    let written = planned.containerd_config();
    assert_eq!(written["imports"], json!([CONTAINERD_CONFIG, "/etc/none/*.toml"]));
    assert_eq!(written["plugins"][GRPC]["systemd_cgroup"], false);
    let registry = json!({"config_path": HOSTS, "mirrors": {}, "configs": {"a.test": {"auth": {"username": "robot"}}}});
    assert_eq!(written["plugins"][GRPC]["registry"], registry);
    assert_eq!(planned.notes(), "");
}

#[test]
fn a_second_runtime_without_a_type_is_only_a_warning() {
    let planned = fresh("2.2.3", "version = 3; @R.containerd.runtimes.kata.pod_annotations = ['a']").plan(&cluster(""));
    assert_has(&planned.notes(), "kata has no runtime_type, so pods of that runtime cannot start");
}

#[test]
fn a_fault_in_a_config_that_nodestrap_does_not_write_is_said() {
    let unmanaged = cluster("containerd.manage = false");
    assert_eq!(fresh("1.7.27", "disabled_plugins = ['cri']").plan(&unmanaged).codes(), [Code::CriDisabled]);
    assert_has(&fresh("1.7.27", "version = 3").refusal(&unmanaged), "exits on schema 3");
}
