//! Image references, the rules that rename them, and the rewriting of manifests.

mod mentions;

use nodestrap_core::config::{layer::Layer, merge::merge};
use nodestrap_core::image::challenge::bearer_challenge;
use nodestrap_core::image::manifest::{self, Rewritten};
use nodestrap_core::image::resolver::{ArchRule, Pin, Rewrite, Style};
use nodestrap_core::image::{Reference, Resolver, architecture, reference};
use nodestrap_core::model::error::{describe, is_bad_input};

const ARCH_RULES: &str = r#"[images]
rewrite = [{from = "q.test", to = "m.test/q"}]
arch-rule = [
    {match = "q.test/flannel", style = "tag-suffix"},
    {match = "q.test/hyperkube", style = "name-suffix"},
    {match = "q.test/etcd", style = "tag-suffix-unless-amd64"},
]
"#;

fn digest(byte: &str) -> String {
    format!("sha256:{}", byte.repeat(32))
}

fn resolver_of(config: &str, arch: &str) -> Resolver {
    let layer = Layer::from_toml("a.toml", config).unwrap();
    merge(&[layer]).unwrap().resolver(arch).unwrap()
}

fn rule(from: &str, to: &str) -> Rewrite {
    Rewrite { from: from.into(), to: to.into() }
}

fn rewriting(rules: &[Rewrite]) -> Resolver {
    Resolver::new("amd64", rules, &[], &[]).unwrap()
}

fn resolved(resolver: &Resolver, image: &str) -> String {
    resolver.resolve(image).unwrap().to_string()
}

fn is_reference(text: &str) -> bool {
    text.parse::<Reference>().is_ok()
}

fn rewrite(bytes: &[u8]) -> anyhow::Result<Rewritten> {
    let resolver = rewriting(&[rule("a.test", "b.test")]);
    manifest::rewrite("m.yaml", bytes, &resolver, &["sidecar-istio-proxy-image".into()])
}

fn refusal(bytes: &[u8]) -> String {
    let error = rewrite(bytes).err().expect("the manifest must be refused");
    assert!(is_bad_input(&error));
    describe(&error)
}

#[test]
fn the_examples_resolve_once_and_for_all() {
    let ecr = "111122223333.dkr.ecr.us-east-1.amazonaws.com";
    let digest = digest("ab");
    let cases: [(&str, &str, &str); 9] = [
        (
            "azure-china",
            "k8s.gcr.io/autoscaler-amd64:1.1.2-r2",
            "gcr.azk8s.cn/google_containers/autoscaler-amd64:1.1.2-r2",
        ),
        ("azure-china", "calico/typha:v3.5.0", "dockerhub.azk8s.cn/calico/typha:v3.5.0"),
        ("azure-china", "nginx", "dockerhub.azk8s.cn/library/nginx"),
        ("azure-china", "ghcr.io/a/b:1", "ghcr.io/a/b:1"),
        ("private-registry", "nginx:1.27", "registry.example.test/mirror/docker.io/library/nginx:1.27"),
        (
            "private-registry",
            &format!("reg:5000/a@{digest}"),
            &format!("registry.example.test/mirror/reg-5000/a@{digest}"),
        ),
        ("private-registry", "registry.example.test/team/app:1", "registry.example.test/team/app:1"),
        ("ecr-pull-through", "nginx:1", &format!("{ecr}/docker-hub/library/nginx:1")),
        ("ecr-pull-through", "quay.io/a/b:1", &format!("{ecr}/quay/a/b:1")),
    ];
    for (example, image, expected) in cases {
        let path = format!("{}/../../examples/{example}.toml", env!("CARGO_MANIFEST_DIR"));
        let resolver = resolver_of(&std::fs::read_to_string(path).unwrap(), "amd64");
        assert_eq!(resolved(&resolver, image), expected);
        assert_eq!(resolved(&resolver, expected), expected);
        assert_eq!(resolver.dead_rules().count(), 0);
    }
}

#[test]
fn each_style_replaces_another_architecture() {
    for arch in ["amd64", "arm", "arm64", "ppc64le", "s390x"] {
        let resolver = resolver_of(ARCH_RULES, arch);
        let etcd_suffix = if arch == "amd64" { String::new() } else { format!("-{arch}") };
        assert_eq!(resolver.arch(), arch);
        assert_eq!(resolved(&resolver, "q.test/flannel:v1-amd64"), format!("m.test/q/flannel:v1-{arch}"));
        assert_eq!(resolved(&resolver, "q.test/hyperkube-amd64:v1"), format!("m.test/q/hyperkube-{arch}:v1"));
        assert_eq!(resolved(&resolver, "q.test/etcd:v1-arm64"), format!("m.test/q/etcd:v1{etcd_suffix}"));
    }
}

#[test]
fn an_architecture_rule_leaves_other_names_and_missing_tags_alone() {
    let resolver = resolver_of(ARCH_RULES, "arm64");
    assert_eq!(resolved(&resolver, "q.test/flannel"), "m.test/q/flannel");
    assert_eq!(resolved(&resolver, "q.test/flannel-amd64:v1"), "m.test/q/flannel-amd64:v1");
    assert_eq!(resolved(&resolver, "q.test/flannel:v1-rc"), "m.test/q/flannel:v1-rc-arm64");
}

#[test]
fn a_pin_for_a_tag_beats_one_for_the_name_and_a_digest_beats_both() {
    let pinned = digest("ab");
    let given = digest("cd");
    let config = format!(
        r#"[images]
        rewrite = [{{from = "docker.io", to = "m.test"}}]
        pin = [{{match = "nginx:old", digest = "{pinned}"}}, {{match = "nginx", tag = "1.27"}}]"#
    );
    let resolver = resolver_of(&config, "amd64");
    let explained = |image: &str| {
        let result = resolver.explain(image).unwrap();
        format!("{} # {}", result.reference, result.steps.join("; "))
    };
    let moved = "rewrite from docker.io to m.test";
    assert_eq!(explained("nginx"), format!("m.test/library/nginx:1.27 # pin for nginx; {moved}"));
    assert_eq!(explained("nginx:old"), format!("m.test/library/nginx:old@{pinned} # pin for nginx:old; {moved}"));
    assert_eq!(explained(&format!("nginx@{given}")), format!("m.test/library/nginx@{given} # {moved}"));
    assert_eq!(explained("q.test/a"), "q.test/a # ");
}

#[test]
fn a_pin_holds_however_the_architecture_is_spelt() {
    let pins = r#"pin = [{match = "q.test/flannel:v1", tag = "v2"}, {match = "q.test/hyperkube", tag = "v2"}]"#;
    let resolver = resolver_of(&format!("{ARCH_RULES}{pins}"), "arm64");
    for image in ["q.test/flannel:v1", "q.test/flannel:v1-amd64"] {
        assert_eq!(resolved(&resolver, image), "m.test/q/flannel:v2-arm64");
    }
    for image in ["q.test/hyperkube:v1", "q.test/hyperkube-amd64:v1"] {
        assert_eq!(resolved(&resolver, image), "m.test/q/hyperkube-arm64:v2");
    }
}

#[test]
fn pins_that_go_in_a_circle_are_refused() {
    let pin = |name: &str, tag: &str| Pin { name: name.into(), tag: Some(tag.into()), digest: None };
    let resolver = Resolver::new("amd64", &[], &[], &[pin("a:1", "2"), pin("a:2", "1")]).unwrap();
    assert!(resolver.resolve("a:1").unwrap_err().contains("never settle"));
}

#[test]
fn rewrites_do_not_chain_and_the_unreachable_one_is_reported() {
    let resolver = rewriting(&[rule("a.test", "b.test"), rule("b.test", "c.test"), rule("b.test/x", "b.test/x")]);
    assert_eq!(resolved(&resolver, "a.test/y"), "b.test/y");
    let dead: Vec<&str> = resolver.dead_rules().map(|rule| rule.from.as_str()).collect();
    assert_eq!(dead, ["b.test"]);
}

#[test]
fn a_rewrite_is_normalised_and_must_leave_a_valid_name() {
    assert_eq!(resolved(&rewriting(&[rule("index.docker.io/", "b.test/hub/")]), "a/b"), "b.test/hub/a/b");
    let pathless = rewriting(&[rule("a.test/x", "b.test")]).resolve("a.test/x");
    assert!(pathless.unwrap_err().contains("leaves no path"));
    let too_long = rewriting(&[rule("a.test", "b.test/x")]).resolve(&format!("a.test/{}", "y".repeat(255)));
    assert!(too_long.unwrap_err().starts_with("after the rules, "));
}

#[test]
fn a_wrong_rule_is_named_by_its_list_and_index() {
    for prefix in ["https://a.test", "calico", "a.test/x:1", "a.test/X", "-a.test"] {
        for wrong in [rule(prefix, "b.test"), rule("b.test", prefix)] {
            let (list, index, why) =
                Resolver::new("arm", &[rule("*", "m.test"), wrong], &[], &[]).err().unwrap().remove(0);
            assert_eq!((list, index), ("rewrite", 1));
            assert!(why.contains("no scheme"), "{why}");
        }
    }
    for name in ["a:1".to_owned(), format!("a@{}", digest("ab"))] {
        let wrong = ArchRule { name, style: Style::TagSuffix };
        assert_eq!(Resolver::new("arm", &[], &[wrong], &[]).err().unwrap()[0].0, "arch-rule");
    }
    for (tag, digest) in [(None, None), (Some("-x"), None), (Some("1"), Some("sha256:00"))] {
        let wrong = Pin { name: "a".into(), tag: tag.map(str::to_owned), digest: digest.map(str::to_owned) };
        assert_eq!(Resolver::new("arm", &[], &[], &[wrong]).err().unwrap()[0].0, "pin");
    }
}

#[test]
fn references_at_their_bounds() {
    assert!(is_reference(&format!("a.test/{}", "x".repeat(255))));
    assert!(!is_reference(&format!("a.test/{}", "x".repeat(256))));
    // `library/` counts towards the path's length.
    assert!(is_reference(&"x".repeat(247)));
    assert!(!is_reference(&"x".repeat(248)));
    assert!(is_reference(&format!("a:{}", "1".repeat(128))));
    assert!(!is_reference(&format!("a:{}", "1".repeat(129))));
    for good in ["f".repeat(63), "f".repeat(65), "g".repeat(64), format!("a@sha512:{}", "0".repeat(128))] {
        assert!(is_reference(&good), "{good}");
    }
    for bad in ["a:", "a:.1", "a..b", "a-", "_a", "a.test:x/b", "a-.test/b", "[]:1/b", "[::g]:1/b"] {
        assert!(!is_reference(bad), "{bad}");
    }
    assert!(!is_reference(&format!("a@{}", digest("AB"))));
}

#[test]
fn a_registry_is_asked_for_the_digest_or_the_tag_or_latest() {
    let version = |text: &str| text.parse::<Reference>().unwrap().version().to_owned();
    assert_eq!(version("a"), "latest");
    assert_eq!(version("a:1"), "1");
    assert_eq!(version(&format!("a:1@{}", digest("ab"))), digest("ab"));
    assert_eq!(reference::server_of("index.docker.io"), "registry-1.docker.io");
    assert_eq!(reference::server_of("a.test"), "a.test");
    assert_eq!("localhost/a".parse::<Reference>().unwrap().registry, "localhost");
}

#[test]
fn architectures_are_known_by_the_kernel_s_names_too() {
    for (name, expected) in
        [("X86_64", "amd64"), ("aarch64", "arm64"), ("armv7l", "arm"), ("i686", "386"), ("s390x", "s390x")]
    {
        assert_eq!(architecture(name), Some(expected));
    }
    assert_eq!(architecture("mips"), None);
}

#[test]
fn only_a_whole_bearer_challenge_is_read() {
    assert_eq!(bearer_challenge("bearer realm=r").unwrap()["realm"], "r");
    for header in ["Basic realm=r", "Bearer", "Bearer realm=\"open"] {
        assert_eq!(bearer_challenge(header), None, "{header}");
    }
}

/// `@` marks each registry that must change.
#[test]
fn a_manifest_keeps_every_byte_but_its_images() {
    for template in [
        "# a.test/x\ncontainers:\n  - image:   '@/x:1'  # a.test/x:1\n    args: [a.test/x]\n",
        "\u{feff}# é😀\r\ncontainers:\r\n- name: é\r\n  image: @/x\r\n- image: \"@/y\"",
        r#"{"kind":"List","items":[{"é":1,"spec":{"initContainers":[{"image":"@/x"}]}}]}"#,
        "spec: {jobTemplate: {spec: {template: {spec: {ephemeralContainers: [{image: @/x}]}}}}}\n",
        "kind: Rollout\nspec:\n  workers:\n  - pod:\n      containers:\n      - image: @/x\n",
        "data:\n  sidecar-istio-proxy-image: @/proxy:1\n  image: a.test/x\n  t: |\n    image: a.test/x\n",
        "sidecar-istio-proxy-image: {type: string}\n",
        "volumes:\n- image: {reference: @/x}\n- rbd: {image: Not_An_Image}\n",
        "properties:\n  containers:\n    items:\n      properties:\n        image: {type: string}\n",
        "%YAML 1.2\n---\ncontainers: [{image: @/x}]\n...\n---\n---\n# end\n",
        "containers:\n- image: !!str @/x\n- image: &i @/y\n- image: *i\n",
        "containers:\n- image: >- # was a.test/x\n    @/x\n  name: x\n",
        "containers:\n- image: nginx\n- image: a.testing/x\n- image: ''\n- image: ~\n",
        "",
    ] {
        let result = rewrite(template.replace('@', "a.test").as_bytes()).unwrap();
        assert_eq!(result.text, template.replace('@', "b.test"));
        assert!(result.placeholders.is_empty(), "{template}");
    }
}

#[test]
fn every_image_is_listed_and_each_change_has_its_line() {
    let result =
        rewrite(b"containers:\n- image: nginx\n- image: a.test/x\n- image: a.test/x\n- image: null\n").unwrap();
    let images: Vec<String> = result.images.iter().map(ToString::to_string).collect();
    assert_eq!(images, ["b.test/x", "docker.io/library/nginx"]);
    let change = |line: usize| (line, "a.test/x".to_owned(), "b.test/x".to_owned());
    assert_eq!(result.changes, [change(3), change(4)]);
}

#[test]
fn a_placeholder_is_left_and_reported() {
    for placeholder in ["<img>", "{{ .Image }}", "\"{{ .Repo }}:{{ .Tag }}\"", "${IMAGE}", "$(IMAGE)", "auto"] {
        let text = format!("containers:\n- image: {placeholder}\n- image: a.test/x\n");
        let result = rewrite(text.as_bytes()).unwrap();
        assert_eq!(result.text, text.replace("a.test", "b.test"));
        assert_eq!(result.placeholders, [(2, placeholder.to_owned())]);
        assert_eq!(result.images.len(), 1);
    }
}

#[test]
fn an_ipv6_registry_gets_quotes_where_there_were_none() {
    let resolver = rewriting(&[rule("a.test", "[::1]:5000")]);
    let result =
        manifest::rewrite("m", b"containers:\n- image: a.test/x\n- image: 'a.test/x'\n", &resolver, &[]).unwrap();
    assert_eq!(result.text, "containers:\n- image: \"[::1]:5000/x\"\n- image: '[::1]:5000/x'\n");
}

#[test]
fn aliases_are_not_expanded() {
    let mut text = String::from("l0: &l0 [x]\n");
    for level in 1..=40 {
        let aliases = format!("*l{}, ", level - 1).repeat(10);
        text += &format!("l{level}: &l{level} [{aliases}x]\n");
    }
    text += "containers: [*l40, {image: a.test/x}]\n";
    assert_eq!(rewrite(text.as_bytes()).unwrap().text, text.replace("a.test", "b.test"));
}

#[test]
fn a_bad_manifest_is_refused_with_its_line_or_cause() {
    assert!(refusal(b"containers:\n- image: a.test/Upper\n").starts_with("m.yaml:2: "));
    assert!(refusal(b"a: b\nc: [d\ne: f: g\n").starts_with("m.yaml:3: "));
    assert!(refusal(b"{\"a\": 1,\n\"b\": }}").starts_with("m.yaml:2: "));
    assert!(refusal(b"a: *nowhere\n").starts_with("m.yaml:1: "));
    assert!(refusal(b"\xff\xfea\0").contains("is UTF-16"));
    assert!(refusal(b"a: \xff\n").contains("not UTF-8"));
}

#[test]
fn a_manifest_may_nest_64_levels() {
    let nested = |levels: usize| "- ".repeat(levels) + "x";
    assert!(rewrite(nested(64).as_bytes()).is_ok());
    for text in [nested(65), nested(100_000), "[".repeat(100_000)] {
        assert!(refusal(text.as_bytes()).contains("64 levels"));
    }
}
