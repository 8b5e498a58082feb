//! What is taken out of an archive or an image.

use nodestrap_core::components::Component;
use nodestrap_core::components::members::{InArchive, InImage, Kind, Member};
use proptest::prelude::*;

fn file(path: &str) -> Member {
    Member { path: path.into(), kind: Kind::File, size: 1 }
}

fn kept(component: Component, paths: &[&str]) -> Vec<String> {
    let mut archive = InArchive::new(component);
    paths.iter().filter_map(|path| archive.judge(&file(path)).unwrap()).collect()
}

/// The programs that are taken from layers, given from the top, and how many layers were needed.
fn from_layers(component: Component, path: &str, layers: &[&[&str]]) -> (Vec<String>, usize) {
    let mut image = InImage::new(component, path);
    let mut names = Vec::new();
    for (index, layer) in layers.iter().enumerate() {
        names.extend(layer.iter().filter_map(|path| image.judge(&file(path)).unwrap()));
        if !image.end_layer() {
            return (names, index + 1);
        }
    }
    (names, layers.len())
}

#[test]
fn only_programs_are_kept() {
    assert_eq!(
        kept(Component::CniPlugins, &["./bridge", "./README.md", "./LICENSE", "./._bridge", "doc/tap"]),
        ["bridge"]
    );
    assert_eq!(kept(Component::Containerd, &["bin/ctr", "bin/containerd-stress", "containerd"]), ["ctr"]);
    assert_eq!(kept(Component::Crictl, &["crictl", "critest"]), ["crictl"]);
}

#[test]
fn sizes_add_up_towards_the_limit() {
    let mut archive = InArchive::new(Component::CniPlugins);
    let large = Member { size: 600 << 20, ..file("bridge") };
    assert!(archive.judge(&large).is_ok());
    assert!(archive.judge(&large).unwrap_err().to_string().contains("larger than 1024 MiB"));
}

#[test]
fn a_program_takes_its_components_name_and_no_lower_layer_is_fetched() {
    let layers: [&[&str]; 3] = [&["etc/motd"], &["./hyperkube"], &["hyperkube"]];
    assert_eq!(from_layers(Component::Kubelet, "/hyperkube", &layers), (vec!["kubelet".to_owned()], 2));
}

#[test]
fn a_whiteout_hides_lower_layers_and_not_its_own() {
    for whiteout in ["bin/.wh.runc", "bin/.wh..wh..opq", ".wh.bin", ".wh..wh..opq"] {
        assert_eq!(from_layers(Component::Runc, "/bin/runc", &[&[whiteout], &["bin/runc"]]), (vec![], 1));
        assert_eq!(from_layers(Component::Runc, "/bin/runc", &[&[whiteout, "bin/runc"]]).0, ["runc"]);
    }
    for unrelated in ["bin/.wh.run", ".wh.bi", "sbin/.wh..wh..opq"] {
        assert_eq!(from_layers(Component::Runc, "/bin/runc", &[&[unrelated], &["bin/runc"]]).0, ["runc"]);
    }
}

#[test]
fn a_link_on_the_way_is_named() {
    let link = Member { kind: Kind::Link("usr/bin".into()), ..file("bin") };
    let error = InImage::new(Component::Runc, "/bin/runc").judge(&link).unwrap_err();
    assert!(error.to_string().starts_with("/bin is a link to usr/bin"));
}

proptest! {
    #![proptest_config(crate::apply::seeded())]
    #[test]
    fn a_kept_name_is_never_a_path_or_hidden(path in "(/|\\.|\\.\\.|bin|a|\\\\|\n| |\\.wh\\.){0,8}") {
        let from_archive = InArchive::new(Component::CniPlugins).judge(&file(&path));
        let from_image = InImage::new(Component::CniPlugins, "/bin").judge(&file(&path));
        for name in [from_archive, from_image].into_iter().filter_map(|judged| judged.ok().flatten()) {
            prop_assert!(!name.is_empty() && !name.starts_with('.') && !name.contains(['/', '\n', ' ']), "{name:?}");
        }
    }
}
