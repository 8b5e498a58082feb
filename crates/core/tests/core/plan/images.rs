//! The node's images, mirrors and add-ons.

use super::*;
use nodestrap_core::plan::images::{endpoints, login, needed};

const POD: &str = "kind: Pod\nspec:\n  containers:\n  - image: a.test/web:1\n";
const REWRITE: &str = "[[images.rewrite]]\nfrom = 'a.test'\nto = 'b.test'\n";

#[test]
fn the_pause_image_follows_kubelet_s_version() {
    for (minors, tag) in [
        (9..=17, "3.1"),
        (18..=20, "3.2"),
        (21..=21, "3.4.1"),
        (22..=22, "3.5"),
        (23..=23, "3.6"),
        (24..=24, "3.7"),
        (25..=25, "3.8"),
        (26..=30, "3.9"),
        (31..=33, "3.10"),
        (34..=35, "3.10.1"),
        (36..=37, "3.10.2"),
    ] {
        for minor in minors {
            let sandbox = Machine::new(minor).plan("containerd = {manage = true, config.oom_score = 1}").plan.sandbox;
            assert_eq!(sandbox.unwrap(), format!("registry.k8s.io/pause:{tag}"));
        }
    }
}

#[test]
fn every_needed_image_goes_through_the_rules() {
    let facts = Machine::new(34).file("/addons/web.yaml", POD).facts;
    let images = |text: &str| -> Vec<String> {
        let config = load(format!("{text}\n{REWRITE}")).unwrap();
        let resolver = config.resolver("amd64").unwrap();
        needed(&config, &facts, &resolver).unwrap().iter().map(ToString::to_string).collect()
    };
    assert!(images("containerd.manage = false").is_empty());
    assert_eq!(images("images.pull = ['a.test/x-{arch}:1']"), ["b.test/x-amd64:1"]);
    assert_eq!(images("images.sandbox = 'a.test/pause:1'"), ["b.test/pause:1"]);
    assert_eq!(images("kubelet = {launcher = 'docker', image.url = 'a.test/k:1'}"), ["b.test/k:1"]);
    assert_eq!(images("addon = [{source = '/addons'}]"), ["b.test/web:1"]);
    assert_eq!(images("containerd.manage = true"), ["registry.k8s.io/pause:3.10.1"]);
    assert_eq!(images(&cluster("")), ["registry.k8s.io/pause:3.10.1"]);

    let planned = Machine::new(34).plan(&format!("images.pull = ['a.test/x:1']\n{REWRITE}"));
    assert_eq!(planned.plan.pulls, ["b.test/x:1"]);
}

#[test]
fn add_ons_are_installed_with_their_images_resolved() {
    let machine = Machine::new(34).file("/addons/sub/web.yaml", POD).file("/addons-2/web.yaml", POD);
    let planned = machine.plan(&format!("addon = [{{source = '/addons/', target = '/t/'}}]\n{REWRITE}"));
    assert_eq!(planned.text("/t/sub/web.yaml"), POD.replace("a.test", "b.test"));
    assert_eq!(planned.plan.files["/t/sub/web.yaml"].mode, 0o600);
    assert_eq!(planned.plan.files.len(), 2);

    let twice = "addon = [{source = '/addons/sub/web.yaml'}, {source = '/addons-2'}]";
    assert_has(&machine.refusal(twice), "both write /etc/kubernetes/manifests/web.yaml");
    assert_has(&machine.refusal("addon = [{source = '/none'}]"), "there is no .yaml");
    assert_eq!(machine.unreadable("/none").plan("addon = [{source = '/none'}]").plan.files.len(), 1);
}

#[test]
fn mirrors_become_hosts_files_in_the_user_s_order() {
    let mirrors = "[[images.mirror]]\nregistry = 'docker.io'\nendpoints = ['https://z.test/', 'https://a.test/v2/x']\n\
                   ca-file = '/ca'\nclient-cert = '/cert'\nclient-key = '/key'\n\
                   [[images.mirror]]\nregistry = '*'\nendpoints = ['https://all.test']\n";
    let planned = Machine::new(34).file("/ca", CA).plan(mirrors);
    let text = planned.text("/etc/containerd/certs.d/docker.io/hosts.toml");
    assert!(text.find("z.test").unwrap() < text.find("a.test").unwrap());
    let hosts: Value = toml::from_str(text).unwrap();
    let plain = json!({"capabilities": ["pull", "resolve"], "ca": "/ca", "client": [["/cert", "/key"]]});
    assert_eq!(hosts["host"]["https://z.test"], plain);
    assert_eq!(hosts["host"]["https://a.test/v2/x"]["override_path"], true);
    assert!(planned.has("/etc/containerd/certs.d/_default/hosts.toml"));
    assert_eq!(planned.notes(), "");

    assert_has(&Machine::new(34).file("/ca", "no certificate").refusal(mirrors), "images.mirror[0]: /ca: ");
    let unmanaged = Machine::new(34).file("/ca", CA).plan(&format!("containerd.manage = false\n{mirrors}"));
    assert_has(&unmanaged.notes(), "mirrors work only if");

    let config = load(mirrors).unwrap();
    let tried = |registry: &str| Vec::from_iter(endpoints(&config, registry).iter().map(|(_, url)| url.to_string()));
    assert_eq!(tried("docker.io"), ["https://z.test/", "https://a.test/v2/x"]);
    assert_eq!(tried("quay.io"), ["https://all.test"]);
}

#[test]
fn a_login_is_found_by_registry_or_url_and_the_last_one_wins() {
    let entry = |user: &str| format!("[[images.auth]]\nregistry = 'a.test'\nusername = '{user}'\npassword = 'words'\n");
    let config = load([entry("first"), entry("last")].concat()).unwrap();
    assert_eq!(login(&config, "a.test").unwrap().username, "last");
    assert_eq!(login(&config, "https://a.test/v2").unwrap().username, "last");
    assert!(login(&config, "b.test").is_none());
}
