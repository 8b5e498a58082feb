//! Machines whose config.toml imports other files.

use super::*;

const IMPORTS: &str = "imports = ['/etc/containerd/conf.d/*.toml']";

#[test]
fn an_import_that_replaces_the_cri_table_costs_no_setting() {
    let machine = fresh("1.7.27", &format!("version = 2; {IMPORTS}")).import("@G.max_concurrent_downloads = 9");
    let planned = machine.plan(&cluster(MIRROR));
    assert_eq!(planned.containerd().files, [CONTAINERD_CONFIG, IMPORT, LAST_IMPORT]);
    assert_eq!(planned.containerd().max_concurrent_downloads, 9);
    assert_eq!(planned.containerd().config_path, HOSTS);
    assert!(planned.containerd().systemd_cgroup);
    assert!(!planned.has(IMPORT));
    assert_has(&planned.notes(), &format!("run `nodestrap apply` after you change {IMPORT}"));
}

#[test]
fn only_the_keys_that_an_import_overrides_need_a_later_one_in_containerd_2() {
    let site =
        "version = 3; @I.max_concurrent_downloads = 9; @R.containerd.runtimes.runc.options.SystemdCgroup = false";
    let planned = fresh("2.1.4", &format!("version = 3; {IMPORTS}")).import(site).plan(&cluster(""));
    assert!(planned.containerd().systemd_cgroup);
    assert_eq!(planned.containerd().max_concurrent_downloads, 9);
    assert!(!planned.text(LAST_IMPORT).contains("max_concurrent_downloads"));
    assert_eq!(planned.notes(), "");
}

#[test]
fn the_version_is_raised_for_an_import_that_containerd_2_3_would_exit_on() {
    let main = format!("version = 2; {IMPORTS}; @G.sandbox_image = 'a.test/pause:1'");
    let planned = fresh("2.3.0", &main).import("version = 4; @I.max_concurrent_downloads = 9").plan(&cluster(""));
    assert_eq!(planned.containerd_config()["version"], 4);
    assert_eq!(planned.containerd_config()["plugins"][IMAGES]["pinned_images"]["sandbox"], "a.test/pause:1");
    assert_eq!(planned.containerd().max_concurrent_downloads, 9);
}

#[test]
fn the_version_stays_for_an_import_whose_runtimes_a_higher_one_would_lose() {
    let kata = "version = 2; @G.containerd.runtimes.kata.runtime_type = 'io.containerd.kata.v2'";
    let planned = fresh("2.1.4", &format!("version = 2; {IMPORTS}")).import(kata).plan(&cluster(""));
    assert_eq!(planned.containerd_config()["version"], 2);
    assert_eq!(planned.containerd().runtimes["kata"].runtime_type, "io.containerd.kata.v2");
    assert!(planned.containerd().systemd_cgroup);
    assert_eq!(planned.kubelet_config()["cgroupDriver"], "systemd");
}

#[test]
fn keys_go_into_the_tables_that_an_import_s_version_puts_in_force() {
    let main = format!("version = 2; {IMPORTS}; @G.cni.bin_dir = '/usr/lib/cni'");
    let planned = fresh("2.1.4", &main).import("version = 3; @R.enable_cdi = true").plan(&cluster(MIRROR));
    assert!(planned.containerd().systemd_cgroup);
    assert_eq!(planned.containerd().config_path, HOSTS);
    assert_has(&planned.notes(), "cni.bin_dir");
}

#[test]
fn files_of_version_1_stay_in_it_where_an_import_has_short_names() {
    let planned = fresh("1.7.27", IMPORTS).import("plugins.opt.path = '/x'").plan(&cluster(""));
    assert_eq!(planned.containerd_config()["version"], Value::Null);
    assert_eq!(planned.containerd_config()["plugins"]["cri"]["containerd"]["default_runtime_name"], "runc");
    assert!(planned.containerd().systemd_cgroup);
}

#[test]
fn an_import_that_no_file_of_ours_can_follow_is_named() {
    const DEEP: &str = "/etc/site/deep.toml";
    let machine = fresh("1.7.27", &format!("version = 2; {IMPORTS}"))
        .import(&format!("imports = ['{DEEP}']"))
        .file(DEEP, &toml_of("@G.max_concurrent_downloads = 9"));
    assert_has(&machine.refusal(&cluster("")), DEEP);
}

#[test]
fn a_fault_in_an_import_is_refused_with_its_name() {
    for (site, cause) in [
        ("version = ", "not valid TOML"),
        ("\u{feff}version = 3", "byte order mark"),
        ("version = 3; disabled_plugins = ['io.containerd.grpc.v1.cri']", "without its CRI plugin"),
        ("version = 3; disabled_plugins = ['cri']", "is no plugin's name"),
        ("version = 3; @I.max_concurrent_downloads = '9'", "wrong type"),
        ("version = 4", "exits on schema 4"),
    ] {
        let refusal = fresh("2.1.4", &format!("version = 3; {IMPORTS}")).import(site).refusal(&cluster(""));
        assert_has(&refusal, IMPORT);
        assert_has(&refusal, cause);
    }
}

#[test]
fn a_missing_import_is_refused_but_one_that_the_facts_lack_is_not() {
    let machine = fresh("2.1.4", "version = 3; imports = ['conf.d/site.toml']");
    assert!(machine.plan(&cluster("")).plan.uncertain.contains(CONTAINERD_CONFIG));
    let machine = machine.with(|facts| facts.containerd.missing_files = [IMPORT.to_owned()].into());
    assert_has(&machine.refusal(&cluster("")), &format!("{IMPORT}, which does not exist"));
}

#[test]
fn the_user_s_own_imports_count_as_the_machine_s_do() {
    let machine = fresh("1.7.27", "").import("version = 2; @G.sandbox_image = 'a.test/pause:1'");
    let planned = machine.plan(&cluster(&user(IMPORTS)));
    assert_eq!(planned.containerd().sandbox_image, "a.test/pause:1");
    assert!(planned.containerd().systemd_cgroup);
}

#[test]
fn patterns_match_as_in_go() {
    let paths = ["/a.d/b.toml", "/a/.z.toml", "/a/1.toml", "/a/b/c.toml", "/a/x.toml", "/a/x+toml"];
    let matching = |pattern| containerd::imports::matching(pattern, paths);
    assert_eq!(matching("/a*/*.toml"), ["/a/.z.toml", "/a/1.toml", "/a/x.toml", "/a.d/b.toml"]);
    assert_eq!(matching("/a/[0-9]*"), ["/a/1.toml"]);
    assert_eq!(matching("/a/[^0-9.]?t*"), ["/a/x+toml", "/a/x.toml"]);
    assert_eq!(matching("/a/[*"), [""; 0]);
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        cases: 24,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    /// A value of any shape may stand at any key. The plan may refuse it, but only as bad input.
    #[test]
    fn no_file_makes_the_plan_fail_in_another_way(
        version in "1\\.6\\.20|1\\.7\\.27|2\\.0\\.5|2\\.2\\.1|2\\.3\\.0",
        lines in proptest::collection::vec(
            "(@G|@I|@R|plugins\\.cri|plugins|grpc)(\\.(containerd|runtimes|runc|options|cni|bin_dir|registry|mirrors|pinned_images)){0,4} \
             = (1|'a'|\\[\\]|\\[1\\]|\\{\\}|true)",
            2,
        ),
        schemas in proptest::collection::vec(0..5, 2),
    ) {
        let main = format!("version = {}; {IMPORTS}; {}", schemas[0], lines[0]);
        let machine = fresh(&version, &main).import(&format!("version = {}; {}", schemas[1], lines[1]));
        if let Err(error) = plan(&load(MIRROR).unwrap(), &machine.facts) {
            assert!(is_bad_input(&error), "{error:#}");
        }
    }
}
