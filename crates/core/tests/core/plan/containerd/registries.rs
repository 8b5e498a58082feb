//! Mirrors, beside the ways in which a machine has set up its registries.

use super::*;

const INLINE_MIRROR: &str = "@G.registry.mirrors.'docker.io'.endpoint = ['https://old.example.test']";
const INLINE_TLS: &str = "version = 2; @G.registry.configs.'a.test'.tls.ca_file = '/etc/a.crt'";

#[test]
fn a_new_node_gets_a_directory_for_hosts_files_unless_it_has_its_own_way() {
    let config_path = |version, own: &str| fresh(version, own).plan(&cluster("")).containerd().config_path.clone();
    assert_eq!(config_path("2.1.4", "version = 3; @I.registry.config_path = ''"), HOSTS);
    assert_eq!(config_path("2.1.4", "version = 3; @I.registry.config_path = '/site'"), "/site");
    assert_eq!(config_path("2.1.4", &format!("version = 2; {INLINE_MIRROR}")), "");
    assert_eq!(config_path("1.7.27", INLINE_TLS), "");
    assert_eq!(config_path("2.1.4", INLINE_TLS), HOSTS);
}

#[test]
fn the_older_tables_are_refused_beside_a_directory() {
    let with_directory = fresh("1.7.27", "version = 2; @G.registry.config_path = '/site'");
    assert_has(&with_directory.refusal(&cluster(&user(INLINE_MIRROR))), "registry.mirrors stands beside config_path");
    let with_mirrors = fresh("2.1.4", &format!("version = 2; {INLINE_MIRROR}"));
    assert_has(&with_mirrors.refusal(MIRROR), "registry.mirrors stands beside config_path");
    assert_has(&fresh("1.7.27", INLINE_TLS).refusal(MIRROR), "\"a.test\".tls stands beside config_path");
}

/// In containerd 2.2.0 and 2.2.1 only a file of version 3 can empty the default `config_path`.
#[test]
fn inline_mirrors_are_made_to_work_where_the_default_directory_would_stop_cri() {
    let planned = fresh("2.2.1", &format!("version = 2; {INLINE_MIRROR}")).plan(&cluster(""));
    let written = planned.containerd_config();
    assert_eq!(written["version"], 3);
    let mirrors = json!({"docker.io": {"endpoint": ["https://old.example.test"]}});
    assert_eq!(written["plugins"][IMAGES]["registry"], json!({"config_path": "", "mirrors": mirrors}));
}

#[test]
fn mirrors_go_into_the_directory_that_the_machine_names() {
    let machine = joined("2.2.3", "version = 3; @I.registry.config_path = '/etc/site/registries/'");
    for config in [MIRROR.to_owned(), format!("containerd.manage = false\n{MIRROR}")] {
        let planned = machine.plan(&config);
        assert_eq!(planned.containerd().config_path, "/etc/site/registries/");
        assert_has(planned.text("/etc/site/registries/docker.io/hosts.toml"), "mirror.example.test");
        assert!(!planned.has("/etc/containerd/certs.d/docker.io/hosts.toml"));
        assert_eq!(planned.notes(), "");
    }
}

#[test]
fn a_list_of_directories_does_not_switch_the_mirrors_off() {
    let machine = |version, list: &str| joined(version, &format!("version = 2; @G.registry.config_path = '{list}'"));
    let stock = "/etc/containerd/certs.d:/etc/docker/certs.d";
    assert_eq!(machine("2.2.3", stock).plan(MIRROR).containerd().config_path, HOSTS);
    assert!(!machine("1.7.27", stock).plan(MIRROR).has(CONTAINERD_CONFIG));

    let planned = machine("2.2.3", "/a:/b").plan(MIRROR);
    assert_eq!(planned.containerd().config_path, "/a:/b");
    assert_eq!(planned.containerd_config()["plugins"][IMAGES]["use_local_image_pull"], true);
    assert!(planned.has("/a/docker.io/hosts.toml"));
}

#[test]
fn the_machine_s_own_hosts_stay_behind_the_config_s_mirrors() {
    const FILE: &str = "/etc/containerd/certs.d/docker.io/hosts.toml";
    let own = "server = 'https://hub.example.test'\n[host.'https://site.example.test']\nskip_verify = true\n\
               [host.'https://mirror.example.test/']\nca = '/etc/m.crt'\n";
    let planned = joined("2.2.3", "version = 3").file(FILE, own).plan(MIRROR);
    let written: toml::Table = planned.text(FILE).parse().unwrap();
    let hosts = written["host"].as_table().unwrap();
    assert_eq!(Vec::from_iter(hosts.keys()), ["https://mirror.example.test", "https://site.example.test"]);
    assert_eq!(hosts["https://mirror.example.test"]["ca"].as_str(), Some("/etc/m.crt"));
    assert_eq!(written["server"].as_str(), Some("https://hub.example.test"));

    assert_has(&joined("2.2.3", "version = 3").file(FILE, "[host").plan(MIRROR).notes(), "is not valid TOML");
}

/// From 2.1, `discard_unpacked_layers` is one of the settings under which a list of directories works.
#[test]
fn a_key_of_the_user_s_does_not_switch_other_people_s_mirrors_off() {
    let own = "version = 3; @I.discard_unpacked_layers = true; @I.registry.config_path = '/a:/b'";
    let planned = joined("2.1.5", own).plan(&user("@G.containerd.discard_unpacked_layers = false"));
    assert_eq!(planned.containerd_config()["plugins"][IMAGES]["use_local_image_pull"], true);
}

#[test]
fn images_can_be_pulled_for_another_snapshotter() {
    let native = "@I.snapshotter = 'native'";
    let pulls_locally = |version, keys: &str| {
        let planned = fresh(version, "").plan(&cluster(&user(keys)));
        planned.containerd_config()["plugins"][IMAGES]["use_local_image_pull"] == true
    };
    let set_up =
        "plugins.'io.containerd.transfer.v1.local'.unpack_config = [{platform = 'linux', snapshotter = 'native'}]";
    assert!(pulls_locally("2.1.5", native));
    assert!(!pulls_locally("2.0.5", native));
    assert!(!pulls_locally("2.1.5", &format!("{native}; {set_up}")));
    assert_has(&fresh("2.1.5", &format!("version = 3; {native}")).plan(&cluster("")).notes(), "so pulls will fail");
}
