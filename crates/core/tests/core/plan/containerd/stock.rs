//! The configs that packages and tools leave on a machine: a plan changes only what was asked for.

use super::*;
use nodestrap_core::containerd::with_defaults;
use std::collections::BTreeSet;

fn stock(machine: Machine, name: &str, version: &str) -> Machine {
    let root = PathBuf::from(CASES).join("../stock").join(name);
    machine.containerd(version).with(|facts| facts.files.extend(read_tree(&root)))
}

/// The last names of the keys whose value in force differs once the config is applied.
#[track_caller]
fn changed(machine: &Machine, config: &str) -> Vec<String> {
    changed_by(machine, &machine.plan(config))
}

fn changed_by(machine: &Machine, planned: &Planned) -> Vec<String> {
    let release = Release(machine.facts.host.containerd_version.unwrap());
    let before = with_defaults(&machine.keys_in_force(None), release);
    let after = with_defaults(&machine.keys_in_force(Some(planned)), release);
    let mut names = BTreeSet::new();
    for (key, _) in key_path::leaves(&before).into_iter().chain(key_path::leaves(&after)) {
        let [old, new] = [&before, &after].map(|keys| nodestrap_core::model::json::get(keys, &key));
        if old != new && !(key_path::is_zero(old) && key_path::is_zero(new)) {
            names.insert(key[key.len() - 1].to_owned());
        }
    }
    names.into_iter().collect()
}

/// The stock configs on which pods can run, with a release that comes with each.
const WORKING: [(&str, &str); 6] = [
    ("debian", "1.6.20"),
    ("debian", "2.1.9"),
    ("eks", "2.1.4"),
    ("nvidia-in-place", "1.7.27"),
    ("nvidia-1.7", "1.7.27"),
    ("nvidia-2.1", "2.1.4"),
];

#[test]
fn one_key_on_a_joined_node_changes_that_key() {
    for (name, version) in WORKING {
        let machine = stock(Machine::kubeadm(34), name, version);
        assert_eq!(changed(&machine, &user("@G.max_concurrent_downloads = 9")), ["max_concurrent_downloads"], "{name}");
    }
}

#[test]
fn a_mirror_on_a_joined_node_changes_at_most_the_directory() {
    for (name, version) in WORKING {
        let expected: &[&str] = if name == "eks" { &[] } else { &["config_path"] };
        assert_eq!(changed(&stock(Machine::kubeadm(34), name, version), MIRROR), expected, "{name}");
    }
}

#[test]
fn a_join_changes_only_what_a_node_needs() {
    let cases: [(&str, &str, &[&str]); 8] = [
        ("debian", "1.6.20", &["SystemdCgroup", "config_path", "sandbox"]),
        ("debian", "2.1.9", &["SystemdCgroup", "config_path", "sandbox"]),
        ("docker", "1.7.27", &["SystemdCgroup", "config_path", "disabled_plugins", "sandbox"]),
        ("docker", "2.2.3", &["SystemdCgroup", "config_path", "disabled_plugins"]),
        ("eks", "2.1.4", &[]),
        ("nvidia-in-place", "1.7.27", &["config_path", "sandbox"]),
        ("nvidia-1.7", "1.7.27", &[]),
        ("nvidia-2.1", "2.1.4", &["sandbox"]),
    ];
    for (name, version, expected) in cases {
        let machine = stock(Machine::new(34), name, version);
        let planned = machine.plan(&cluster(""));
        assert_eq!(changed_by(&machine, &planned), expected, "{name} on {version}");
        assert_eq!(planned.notes(), "", "{name} on {version}");
    }
}

#[test]
fn an_eks_join_changes_nothing_in_the_config_of_the_eks_image() {
    assert_eq!(changed(&stock(Machine::new(34), "eks", "2.1.4"), &eks_cluster("")), [""; 0]);
}

#[test]
fn an_applied_file_that_repeats_an_import_s_keys_stays_as_it_is() {
    let applied = toml_of(
        "version = 3; imports = ['/etc/containerd/conf.d/*.toml']; @I.registry.config_path = '/etc/containerd/certs.d'; \
         @I.pinned_images.sandbox = 'registry.k8s.io/pause:3.10.1'; [@R.containerd]; default_runtime_name = 'runc'; \
         runtimes.runc = {runtime_type = 'io.containerd.runc.v2', options.SystemdCgroup = true}",
    );
    let machine = stock(Machine::new(34), "nvidia-2.1", "2.1.4").with(|facts| {
        let mut on_disk = facts.files.clone();
        on_disk.insert(CONTAINERD_CONFIG.into(), applied.clone());
        facts.containerd.note_applied(&on_disk, facts.host.containerd_version);
    });
    assert_eq!(machine.plan(&cluster("")).containerd_config(), toml::from_str::<Value>(&applied).unwrap());
}
