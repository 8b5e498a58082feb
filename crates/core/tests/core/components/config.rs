//! `[components]`, and the builds and URLs that follow from it.

use super::{HASH, build, table};
use anyhow::Result;
use nodestrap_core::components::{Build, Component, Origin, Wanted, locations};
use nodestrap_core::config::{Config, layer::Layer, merge::merge};
use nodestrap_core::model::error::{describe, is_bad_input};
use nodestrap_core::plan::{VersionChecks, check_without_facts};
use proptest::prelude::*;

fn load(layers: &[&str]) -> Result<Config> {
    let layers: Vec<Layer> = layers.iter().map(|text| Layer::from_toml("a.toml", text)).collect::<Result<_>>()?;
    merge(&layers)
}

#[track_caller]
fn wanted(config: &str, arch: &str) -> Wanted {
    Wanted::all(&load(&[config]).unwrap(), arch).unwrap().remove(0)
}

#[test]
fn the_default_urls_are_the_publishers() {
    let github = "https://github.com";
    for (name, version, url) in [
        ("kubelet", "v1.34.3", "https://dl.k8s.io/release/v1.34.3/bin/linux/arm64/kubelet".to_owned()),
        ("containerd", "2.1.4", format!("{github}/containerd/containerd/releases/download/v2.1.4/containerd-2.1.4-linux-arm64.tar.gz")),
        ("runc", "1.4.0-rc.1", format!("{github}/opencontainers/runc/releases/download/v1.4.0-rc.1/runc.arm64")),
        ("cni-plugins", "1.8.0", format!("{github}/containernetworking/plugins/releases/download/v1.8.0/cni-plugins-linux-arm64-v1.8.0.tgz")),
        ("crictl", "1.34.0", format!("{github}/kubernetes-sigs/cri-tools/releases/download/v1.34.0/crictl-v1.34.0-linux-arm64.tar.gz")),
        ("credential-provider", "1.31.7", "https://artifacts.k8s.io/binaries/cloud-provider-aws/v1.31.7/linux/arm64/ecr-credential-provider-linux-arm64".to_owned()),
    ] {
        assert_eq!(wanted(&table(name, version), "arm64").origin.to_string(), url);
    }
}

#[test]
fn a_hash_may_be_written_as_people_paste_it() {
    for written in
        [format!("'{}'", HASH.to_uppercase()), format!("' sha256:{HASH} '"), format!("{{ x86_64 = '{HASH}' }}")]
    {
        let config = format!("components.runc = {{ version = '1.3.0', sha256 = {written} }}");
        assert_eq!(wanted(&config, "amd64").build, build(Component::Runc, "1.3.0"));
    }
}

#[test]
fn mirrors_come_in_order_before_the_files_own_url_and_a_later_layer_replaces_them() {
    let mirrors = "components.mirrors = ['http://a.test:8080/files/', 'file:///srv/bundle']";
    let config = load(&["components.mirrors = ['https://earlier.test']", mirrors]).unwrap();
    let urls = |config: &Config, url: &str| -> Vec<String> {
        locations(&config.components, &url.parse().unwrap()).into_iter().map(String::from).collect()
    };
    let own = "https://b.test:444/v1/runc";
    assert_eq!(
        urls(&config, own),
        ["http://a.test:8080/files/b.test:444/v1/runc", "file:///srv/bundle/b.test:444/v1/runc", own]
    );

    let closed = load(&[mirrors, "components.upstream = false"]).unwrap();
    assert_eq!(urls(&closed, own).len(), 2);
    assert_eq!(urls(&closed, "file:///srv/runc"), ["file:///srv/runc"]);
}

#[test]
fn a_program_out_of_an_image_goes_through_the_rules_and_is_known_by_its_digest_and_path() {
    let from_image = |path: &str, rules: &str| {
        let image = format!("a.test/kubelet:v{{version}}@sha256:{HASH}");
        wanted(
            &format!("components.kubelet = {{ version = '1.34.3', image = '{image}', path = '{path}' }}\n{rules}"),
            "amd64",
        )
    };
    let moved = from_image("/kubelet", "images.rewrite = [{ from = 'a.test', to = 'b.test' }]");
    assert!(matches!(&moved.origin, Origin::Image { image, .. } if image.registry == "b.test"));
    assert_eq!(moved.build, from_image("/kubelet", "").build);
    assert_ne!(moved.build, from_image("/bin/kubelet", "").build);
}

#[test]
fn what_cannot_be_installed_is_refused_without_any_fact() {
    let kubelet = |keys: &str| format!("components.kubelet = {{ version = '1.34.3', {keys} }}");
    let pinned = |more: &str| format!("{}{more}", table("kubelet", "1.34.3"));
    for (config, words) in [
        ("[components.runc]".into(), "it needs a version"),
        ("components.runc.version = '1.3.0'".into(), "`nodestrap components pin`"),
        (table("runc", "1.3"), "all three numbers"),
        (table("runc", "latest"), "not a whole version"),
        (table("runc", "1.3.0-a/../b"), "not a whole version"),
        (table("runc", "1.3.0-$a %n"), "not a whole version"),
        (kubelet("sha256 = 'abc'"), "64 hexadecimal digits"),
        (kubelet(&format!("sha256 = {{ intel = '{HASH}' }}")), "name an architecture"),
        (kubelet("url = 'ftp://a.test/kubelet'"), "write an http://"),
        (kubelet("url = 'https://me:secret@a.test/kubelet'"), "without a password"),
        (kubelet("url = 'https://a.test/{os}/kubelet'"), "only placeholders"),
        (kubelet("static = true"), "only containerd"),
        (kubelet("path = '/kubelet'"), "give `image` too"),
        (kubelet("image = 'a.test/kubelet:1'"), "give `path` too"),
        (kubelet("image = 'a.test/kubelet:1', path = '/kubelet'"), "needs a digest"),
        (kubelet("image = 'a.test/kubelet:1', path = '/kubelet', url = 'https://a.test'"), "takes the place of url"),
        (pinned("components.mirrors = ['/srv/bundle']"), "components.mirrors[0]"),
        (pinned("components.upstream = false"), "nowhere to download from"),
        (pinned("components.stall-timeout = '0s'"), "longer than 0s"),
        (pinned("kubelet.version = '1.33.0'"), "[components.kubelet] decides this"),
        (pinned("kubelet.path = '/usr/bin/kubelet'"), "[components.kubelet] decides this"),
        (pinned(&table("containerd", "1.5.18")), "different CRI versions"),
        (table("kubelet", "1.22.17") + &table("containerd", "2.0.0"), "different CRI versions"),
        (table("kubelet", "1.38.0") + &table("containerd", "1.7.28"), "refuses containerd 1.7.28"),
    ] {
        let error = load(&[&config]).and_then(|config| check_without_facts(&config, VersionChecks::Now)).unwrap_err();
        assert!(is_bad_input(&error), "{config}");
        assert!(describe(&error).contains(words), "{config}: {error:#}");
    }
}

proptest! {
    #![proptest_config(crate::apply::seeded())]
    #[test]
    fn a_builds_directory_names_it_again(index in 0..6usize, version in "[1-9]\\.[1-9][0-9]?\\.[0-9]([-+_~][a-z0-9.+-]{0,9})?") {
        let build = build(Component::ALL[index], &version);
        prop_assert_eq!(Build::holding(&build.path_of("program")), Some(build));
    }

    #[test]
    fn no_other_name_is_taken_for_a_build(name in "(kubelet|runc|x|)-?[0-9./-]{0,9}-?[0-9a-f]{0,63}") {
        prop_assert_eq!(Build::parse(&name), None);
    }
}
