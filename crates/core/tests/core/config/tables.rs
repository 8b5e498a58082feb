//! The rules of every table but `[cluster]`, and the types that they parse into.

use super::{accepted, assert_refused, cluster_toml, refusal};
use nodestrap_core::config::{Action, Config, Engine, HookTarget, Launcher, schema};
use nodestrap_core::model::{notice::Source, version::Version};
use std::path::Path;
use std::time::Duration;

#[test]
fn of_several_faults_the_same_one_comes_first() {
    let faults = [
        ("node.name = '<redacted>'", "node.name: it holds <redacted>"),
        ("cluster = {}", "cluster: add one of"),
        ("kubelet.args = [\"\\u0000\"]", "kubelet.args[0]: it holds a NUL"),
        ("kubelet.environment.'A B' = ''", "a variable's name"),
        ("kubelet.launcher = 'wrapper'", "kubelet.launcher: this launcher needs kubelet.image.url"),
        ("kubelet.path = 'x'", "kubelet.path: give an absolute path"),
        ("kubelet.ecr-credential-provider = 'x'", "kubelet.ecr-credential-provider: give an absolute path"),
        ("images.arch = 'x'", "images.arch: \"x\" is not one of"),
        ("images.pull = ['a b']", "images.pull[0]"),
        ("images.sandbox = 'a b'", "images.sandbox"),
        ("images.mirror = [{}]", "images.mirror[0]"),
        ("addon = [{}]", "addon[0]: give an absolute path"),
        ("environment.'-a' = {}", "give a service's name"),
        ("dns.nameservers = ['x']", "dns.nameservers: list IP addresses"),
        ("dns.domains = ['a b']", "dns.domains: list domain names"),
        ("storage.mount-path = 'x'", "storage.mount-path: give an absolute path"),
        ("proxy.listen = 'x'", "proxy.listen: write ADDRESS:PORT"),
        ("proxy.metrics-listen = 'x'", "proxy.metrics-listen: write ADDRESS:PORT"),
        ("agent.metrics-listen = 'x'", "agent.metrics-listen: write ADDRESS:PORT"),
        ("proxy.upstream = 'http://a.test'", "proxy.upstream: write it as https://HOST:PORT"),
        ("proxy.tls-cert = '/c'", "proxy: give tls-cert and tls-key together"),
        ("proxy.timeout = '0s'", "proxy.timeout: it must be more than zero"),
        ("agent.poll-interval = '0s'", "agent.poll-interval: it must be more than zero"),
        ("apply.interval = '0s'", "apply.interval: it must be more than zero"),
        ("agent.hook = [{}]", "agent.hook[0]: give either `command` or an http(s) `url`"),
    ];
    for (index, (_, message)) in faults.iter().enumerate() {
        let remaining: Vec<&str> = faults[index..].iter().map(|(line, _)| *line).collect();
        assert_refused(remaining.join("\n"), message);
    }
}

#[test]
fn each_launcher_but_the_binary_carries_its_image() {
    assert!(accepted("").kubelet.launcher.is_binary());
    assert_refused("kubelet.image.url = 'a.test/k'", "kubelet.image.url: set kubelet.launcher");

    let launcher = |name: &str| {
        let image = "{ url = 'a.test/k', tag = 'v1', runtime-args = ['--a'], run-args = ['--b'] }";
        accepted(format!("kubelet = {{ launcher = '{name}', image = {image} }}")).kubelet.launcher
    };
    assert!(matches!(launcher("wrapper"), Launcher::Wrapper(_)));
    for name in ["docker", "podman"] {
        assert!(matches!(launcher(name), Launcher::Container(engine, _) if engine.name() == name));
    }
    let docker = launcher("docker");
    assert!(matches!(docker, Launcher::Container(Engine::Docker, _)) && !docker.is_binary());
    let image = docker.image().unwrap();
    assert_eq!(image.url, "a.test/k");
    assert_eq!(image.tag.as_deref(), Some("v1"));
    assert_eq!(image.runtime_args, ["--a"]);
    assert_eq!(image.run_args, ["--b"]);
}

#[test]
fn only_kubelet_wrapper_s_own_options_cannot_hold_quotes() {
    let config =
        |launcher: &str, line: &str| format!("[kubelet]\nlauncher = '{launcher}'\nimage.url = 'a.test/k'\n{line}");
    for line in ["image.run-args = ['\"']", "image.runtime-args = [\"'\"]", "image.run-args = [\"\\n\"]"] {
        assert_refused(config("wrapper", line), "kubelet-wrapper splits this on spaces");
        accepted(config("docker", line));
    }
    accepted(config("wrapper", "args = ['--a=\"b\"']"));
    assert_refused(config("docker", "image.run-args = ['a', \"\\u0000\"]"), "run-args[1]: it holds a NUL");
}

#[test]
fn kubelet_s_version_comes_from_its_key_or_else_from_a_tag_of_kubernetes_1() {
    let version = |lines: &str| {
        accepted(format!("[kubelet]\nlauncher = 'docker'\nimage.url = 'a.test/k'\n{lines}")).kubelet_version()
    };
    assert_eq!(version("image.tag = 'v1.9.8_coreos.0'"), Some(Version::new(1, 9, 8)));
    assert_eq!(version("image.tag = 'v1.9.8'\nversion = '1.30'"), Some(Version::new(1, 30, 0)));
    assert_eq!(version("image.tag = '2024.1'"), None);
    assert_eq!(version(""), None);
    assert_eq!(accepted("kubelet.image.tag = 'v1.9.8'").kubelet_version(), None);
}

#[test]
fn variables_are_checked_and_listed_in_every_table() {
    let exec = "[cluster]\napi-server = 'https://a.test'\nca-file = '/ca'\nexec.command = 'a'\n";
    assert_refused("kubelet.environment.A = \"\\u0000\"", "kubelet.environment.A: it holds a NUL");
    assert_refused("environment.default.'A=' = ''", "a variable's name takes letters");
    assert_refused(format!("{exec}exec.env.'A=' = ''"), "cluster.exec.env.\"A=\": a variable's name");
    assert_refused("environment = { a = {}, 'a.service' = {} }", "also has a table without `.service`");
    assert_refused("environment.'a/b' = {}", "give a service's name");

    let config = accepted(format!("{exec}[environment.'a@b.service']\nA = '1'"));
    let keys: Vec<String> = config.environments().map(|(key, _)| key).collect();
    assert_eq!(keys, ["environment.\"a@b.service\"", "cluster.exec.env", "kubelet.environment"]);
}

#[test]
fn a_mirror_names_a_host_and_plain_urls() {
    let mirror = |registry: &str, endpoints: &str, rest: &str| {
        format!("[[images.mirror]]\nregistry = '{registry}'\nendpoints = [{endpoints}]\n{rest}")
    };
    let endpoints = "'http://m.test', 'https://m.test/v2/a'";
    for registry in ["docker.io", "*", "_default"] {
        accepted(mirror(registry, endpoints, "client-cert = '/c'\nclient-key = '/k'"));
    }
    assert_refused(mirror("https://docker.io", endpoints, ""), "`registry` must be a host");
    for wrong in ["", "'https://m.test', 'ftp://m.test'", "'https://u:p@m.test'"] {
        assert_refused(mirror("docker.io", wrong, ""), "`endpoints` must list");
    }
    for half in ["client-cert = '/c'", "client-key = '/k'"] {
        assert_refused(mirror("docker.io", endpoints, half), "give client-cert and client-key together");
    }
    for relative in ["ca-file = 'c'", "client-cert = 'c'\nclient-key = '/k'", "client-cert = '/c'\nclient-key = 'k'"] {
        assert_refused(mirror("docker.io", endpoints, relative), "give an absolute path");
    }
}

#[test]
fn images_may_name_the_architecture_and_the_config_s_wins() {
    accepted("images.pull = ['a.test/b-{arch}:1']");
    assert!(accepted("").resolver("z80").is_err());
    assert!(accepted("images.arch = 'arm64'").resolver("z80").is_ok());
    assert_refused("images.rewrite = [{ from = 'a b', to = 'a b' }]", "config:1: images.rewrite[0]: ");
}

#[test]
fn an_addon_s_source_and_target_lie_apart() {
    let addon = |source: &str, target: &str| format!("addon = [{{ source = '{source}', target = '{target}' }}]");
    accepted(addon("/a", "/ab"));
    assert_refused(addon("/a", "/a/b"), "keep the source and the target apart");
    assert_refused(addon("/a/b", "/a"), "keep the source and the target apart");
    assert_refused(addon("/a", "b"), "give an absolute path");
}

#[test]
fn name_servers_keep_their_spelling() {
    let dns = accepted("dns = { nameservers = ['FD00:0::1'], domains = ['~a-b_c.test'] }").dns;
    assert_eq!(dns.nameservers[0].to_string(), "FD00:0::1");
    assert_eq!(dns.nameservers[0].value.to_string(), "fd00::1");
    assert_eq!(dns.domains, ["~a-b_c.test"]);
}

#[test]
fn listen_addresses_have_two_short_forms() {
    for (written, meant) in [(":80", "[::]:80"), ("localhost:80", "127.0.0.1:80"), ("[::]:80", "[::]:80")] {
        assert_eq!(accepted(format!("proxy.listen = '{written}'")).proxy.listen.to_string(), meant);
    }
    for written in ["80", "::1:80", "a.test:80", ":65536"] {
        assert_refused(format!("proxy.listen = '{written}'"), "write ADDRESS:PORT");
    }
    let config = accepted("proxy.metrics-listen = ':1'\nagent.metrics-listen = ':2'");
    assert_eq!(config.proxy.metrics_listen.unwrap().port(), 1);
    assert_eq!(config.agent.metrics_listen.unwrap().port(), 2);
}

#[test]
fn the_services_have_defaults_and_a_key_pair_is_whole() {
    let Config { proxy, agent, .. } = Config::default();
    assert_eq!(proxy.listen.to_string(), "127.0.0.1:3990");
    assert_eq!(proxy.upstream.to_string(), "https://127.0.0.1:6443");
    assert!(proxy.tls.is_none() && proxy.metrics_listen.is_none());
    assert_eq!(agent.poll_interval.duration, Duration::from_millis(700));

    let pair = accepted("proxy = { tls-cert = '/c', tls-key = '/k' }").proxy.tls.unwrap();
    assert_eq!([pair.cert, pair.key], ["/c", "/k"]);
    assert_refused("proxy.tls-key = '/k'", "give tls-cert and tls-key together");
}

#[test]
fn each_source_of_notices_has_its_own_action() {
    let agent = accepted("agent = { spot = 'ignore', maintenance = 'cordon' }").agent;
    assert_eq!(agent.action(Source::Spot), Action::Ignore);
    assert_eq!(agent.action(Source::Rebalance), Action::Report);
    assert_eq!(agent.action(Source::Maintenance), Action::Cordon);
    assert_eq!(agent.action(Source::AutoScaling), Action::Drain);
}

#[test]
fn a_hook_is_a_command_or_a_url() {
    let hooks =
        accepted("agent.hook = [{ command = ['a', 'b'], timeout = '1s' }, { url = 'https://a.test/x' }]").agent.hook;
    assert!(
        matches!(&hooks[0].target, HookTarget::Command { program, arguments } if program == "a" && *arguments == ["b"])
    );
    assert_eq!(hooks[0].timeout.duration, Duration::from_secs(1));
    assert!(matches!(&hooks[1].target, HookTarget::Url(url) if url.expose() == "https://a.test/x"));
    for wrong in ["command = ['a'], url = 'https://a.test'", "url = 'ftp://a.test'", "url = 'a.test'"] {
        assert_refused(format!("agent.hook = [{{ {wrong} }}]"), "give either `command` or an http(s) `url`");
    }
}

#[test]
fn containerd_is_managed_when_something_needs_it_unless_told_otherwise() {
    let mirror = "images.mirror = [{ registry = '*', endpoints = ['https://m.test'] }]";
    for text in [cluster_toml().as_str(), "[containerd]", mirror] {
        assert!(accepted(text).manages_containerd(), "{text}");
    }
    assert!(!accepted("").manages_containerd());
    assert!(!accepted(format!("{mirror}\ncontainerd.manage = false")).manages_containerd());
}

#[test]
fn placeholders_are_found_in_the_node_and_in_kubelet_s_image() {
    assert_eq!(accepted("").name_template(), None);
    assert_eq!(accepted(format!("node.name = 'a'\n{}", cluster_toml())).name_template(), Some("a"));
    assert!(accepted(cluster_toml()).uses("hostname"));
    for text in [
        "node.spot.labels.a = '{zone}'",
        "kubelet = { launcher = 'docker', image.url = 'a.test/{zone}' }",
        "kubelet = { launcher = 'docker', image = { url = 'a.test/k', tag = '{zone}' } }",
    ] {
        assert!(accepted(text).uses("zone"), "{text}");
    }
    assert!(!accepted("node.labels.a = '{zone-id}'\nkubelet.args = ['{zone}']").uses("zone"));
}

#[test]
fn a_mask_pasted_from_config_show_is_refused() {
    let message = refusal("kubelet.environment.HTTPS_PROXY = 'http://me:<redacted>@p.test'");
    assert!(message.contains("HTTPS_PROXY: it holds <redacted>"), "{message}");
}

#[test]
fn the_schema_is_strict_and_describes_every_key() {
    let schema = schema();
    for name in ["cluster", "cloud", "node", "kubelet", "containerd", "images", "proxy"] {
        assert!(schema["properties"][name].is_object(), "{name}");
    }
    for table in schema["$defs"].as_object().unwrap().values().chain([&schema]) {
        let Some(keys) = table["properties"].as_object() else { continue };
        for (name, key) in keys {
            assert!(key["description"].as_str().is_some_and(|text| !text.is_empty()), "{name}");
            assert_eq!(table["additionalProperties"], false, "{name}");
            assert_ne!(key.get("default"), Some(&serde_json::Value::Null), "{name}");
        }
    }
}

#[test]
fn the_examples_are_valid_and_draw_no_warning() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples");
    let mut checked = 0;
    for entry in std::fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "toml") {
            let config = accepted(std::fs::read(&path).unwrap());
            let findings =
                nodestrap_core::plan::check_without_facts(&config, nodestrap_core::plan::VersionChecks::Now).unwrap();
            assert!(findings.is_empty(), "{}", path.display());
            checked += 1;
        }
    }
    assert!(checked > 0);
}
