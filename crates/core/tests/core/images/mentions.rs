//! Images outside a container's `image` are reported or rewritten, and placeholders never fail a stream.

use super::{resolved, rewriting, rule};
use nodestrap_core::image::manifest::{self, Rewritten};

fn rewrite(text: &str, keys: &[&str]) -> Rewritten {
    let resolver = rewriting(&[rule("a.test", "b.test"), rule("docker.io", "hub.test")]);
    let keys: Vec<String> = keys.iter().map(|key| (*key).to_owned()).collect();
    manifest::rewrite("m.yaml", text.as_bytes(), &resolver, &keys).unwrap()
}

/// A manifest with one image that a rule matches, the line of that image, and the key that has it rewritten.
const OUTSIDE_CONTAINERS: [(&str, usize, &str); 13] = [
    ("kind: Prometheus\nspec:\n  image: a.test/x:1\n", 3, "image"),
    ("spec: {thanos: {baseImage: 'a.test/x:1'}}", 1, "baseImage"),
    ("spec:\n  package: a.test/x:1 # a.test/y:1\n", 2, "package"),
    ("data:\n  pod.yaml: |\n    # é\n    containers:\n    - image: a.test/x:1\n      name: x\n", 5, "image"),
    ("data:\r\n  pod.yaml: >-\r\n\r\n    image: a.test/x:1\r\n", 4, "image"),
    ("data:\n  pod.yaml: \"containers:\\n- image: a.test/x:1\\n  name: x\"\n", 2, "image"),
    ("data:\n  pod.json: '{\"containers\":[{\"image\":\"a.test/x:1\"}]}'\n", 2, "image"),
    ("args:\n- --v=2\n- --helper-image=a.test/x:1\n", 3, "helper-image"),
    ("args:\n- --helper\n- a.test/x:1\n", 3, "helper"),
    ("args: [-shell-image-win, a.test/x:1]", 1, "shell-image-win"),
    ("command: [sh, -c, 'run --helper a.test/x:1 && true']", 1, "helper"),
    ("env:\n- value: a.test/x:1\n  name: RELATED_IMAGE_AGENT\n", 2, "RELATED_IMAGE_AGENT"),
    ("spec: {images: [c.test/y:1, a.test/x:1]}", 1, "images"),
];

#[test]
fn an_image_outside_a_container_is_reported_with_the_key_that_has_it_rewritten() {
    for (text, line, key) in OUTSIDE_CONTAINERS {
        let reported = rewrite(text, &[]);
        assert_eq!(reported.text, text);
        let expected = format!(
            "m.yaml:{line}: a.test/x:1 is left as it is, outside a container's image; to make it b.test/x:1, add \
             {key:?} to images.manifest-keys"
        );
        assert_eq!(reported.warnings("m.yaml"), [expected]);

        let rewritten = rewrite(text, &[key]);
        assert_eq!(rewritten.text, text.replace("a.test/x", "b.test/x"));
        assert_eq!((rewritten.changes[0].0, rewritten.left.len()), (line, 0), "{text}");
        assert!(rewritten.images.contains(&"b.test/x:1".parse().unwrap()));
        assert_eq!(rewrite(&rewritten.text, &[key]).changes, []);
    }
}

#[test]
fn a_short_name_or_a_part_of_a_name_is_reported_too() {
    for (text, to, has_key) in [
        ("spec: {image: 'redis:7'}", "hub.test/library/redis:7", true),
        ("image: {repository: team/web, tag: '1'}", "hub.test/team/web", true),
        ("data:\n  pod: |\n    - image: busybox\n", "hub.test/library/busybox", true),
        ("source: {url: 'oci://a.test/x:1'}", "b.test/x:1", false),
        ("script: docker pull a.test/x:1", "b.test/x:1", false),
        ("args: [-shell-image, 'busybox:1']", "hub.test/library/busybox:1", true),
        ("imageRepository: a.test", "b.test", false),
        ("args: ['--image=a.test/x:$(TAG)']", "b.test/x", false),
    ] {
        let left = rewrite(text, &[]).left;
        assert_eq!(left.iter().map(|left| (left.to.as_str(), left.key.is_some())).collect::<Vec<_>>(), [(to, has_key)]);
    }
}

#[test]
fn text_that_only_looks_like_an_image_is_neither_changed_nor_reported() {
    let text = "apiVersion: networking.k8s.io/v1\nkind: OpenStackMachine\n\
        metadata: {labels: {app.kubernetes.io/name: web}}\n\
        spec: {image: ubuntu-24.04, topologyKey: kubernetes.io/hostname, description: 'such as a.test/x:1'}\n\
        args: ['--taint=example.test/gpu:NoSchedule', '--server=redis:6379', '--url=https://a.test/x:1', --pull-image=true]\n\
        stringData: {registry-login: 'user:password', path: var/lib/x, address: '10.0.0.1:80/metrics'}\n";
    let everything = rewriting(&[rule("*", "m.test")]);
    for result in [rewrite(text, &[]), manifest::rewrite("m.yaml", text.as_bytes(), &everything, &[]).unwrap()] {
        assert_eq!(result.text, text);
        assert_eq!(result.warnings("m.yaml"), [""; 0]);
    }
}

#[test]
fn a_build_tool_s_placeholder_is_left_and_the_rest_is_rewritten() {
    for placeholder in [
        "ko://example.test/cmd/web",
        "IMAGE_PLACEHOLDER",
        "a.test/PROJECT_ID/web:1",
        "REGISTRY/web:1",
        "@IMAGE@",
        "__image__",
        "((image))",
        "[[ .image ]]",
        "//web:image",
        "#{image}#",
    ] {
        let text = format!("containers:\n- image: '{placeholder}'\n- image: a.test/x\n");
        let result = rewrite(&text, &[]);
        assert_eq!(result.text, text.replace("a.test/x", "b.test/x"));
        assert_eq!(result.placeholders, [(2, format!("'{placeholder}'"))]);
    }
    assert_eq!(rewrite("containers: [{image: 'a.test/x:1-SNAPSHOT'}]", &[]).changes.len(), 1);
}

#[test]
fn each_of_ten_thousand_rules_applies_to_its_own_images() {
    let rules: Vec<_> = (0..10_000).map(|n| rule(&format!("a.test/t{n}"), &format!("b.test/m{n}"))).collect();
    let resolver = rewriting(&rules);
    assert_eq!(resolver.dead_rules().count(), 0);
    for n in 0..10_000 {
        assert_eq!(resolved(&resolver, &format!("a.test/t{n}/x")), format!("b.test/m{n}/x"));
    }
}
