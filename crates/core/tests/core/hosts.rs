//! The hosts that a directory in `certs.d` gives, by the rules in containerd's `remotes/docker/config/hosts.go`.

use nodestrap_core::image::hosts::{Host, directory_names, from_certificates, from_file};

fn hosts(text: &str) -> Vec<Host> {
    from_file("docker.io", "/certs.d/docker.io", text).unwrap()
}

fn api_roots(hosts: &[Host]) -> Vec<&str> {
    hosts.iter().map(|host| host.api_root.as_str()).collect()
}

#[test]
fn hosts_are_tried_as_written_and_the_server_last() {
    let found = hosts(
        "[host.'z.test']\n[host.'http://a.test/cache/']\n[host.'https://b.test/v2']\n\
         [host.'https://c.test/v2/team']\noverride_path = true\n",
    );
    let expected = [
        "https://z.test/v2",
        "http://a.test/cache/v2",
        "https://b.test/v2",
        "https://c.test/v2/team",
        "https://registry-1.docker.io/v2",
    ];
    assert_eq!(api_roots(&found), expected);
    assert_eq!(found.iter().map(|host| host.is_mirror).collect::<Vec<_>>(), [true, true, true, true, false]);
}

#[test]
fn a_server_takes_the_place_of_the_registry_with_the_settings_at_the_top() {
    let found =
        hosts("server = 'https://inside.test'\nca = 'ca.pem'\nskip_verify = true\n[header]\nX-Team = ['a', 'b']\n");
    let expected = Host {
        url: "https://inside.test".into(),
        api_root: "https://inside.test/v2".into(),
        is_mirror: true,
        resolves_tags: true,
        ca_files: vec!["/certs.d/docker.io/ca.pem".into()],
        client: None,
        skips_verification: true,
        headers: vec![("X-Team".into(), "a".into()), ("X-Team".into(), "b".into())],
    };
    assert_eq!(found, [expected]);
}

#[test]
fn only_a_host_that_may_resolve_is_asked_for_tags() {
    let found = hosts("[host.a]\ncapabilities = ['pull']\n[host.b]\ncapabilities = ['pull', 'Resolve']\n[host.c]\n");
    assert_eq!(found.iter().map(|host| host.resolves_tags).collect::<Vec<_>>(), [false, true, true, true]);
}

#[test]
fn only_a_nested_list_is_a_certificate_and_its_key() {
    for (client, key) in [("'/a'", "/a"), ("['/a', '/b']", "/a"), ("[['/a', '/b']]", "/b")] {
        let found = hosts(&format!("[host.a]\nclient = {client}\n"));
        assert_eq!(found[0].client, Some(("/a".into(), key.into())), "{client}");
    }
}

#[test]
fn docker_s_certificate_files_count_where_there_is_no_hosts_file() {
    let files = ["/d/ca.crt", "/d/node.cert", "/d/node.key", "/d/notes"].map(String::from);
    let found = from_certificates("a.test:5000", &files);
    assert_eq!(api_roots(&found), ["https://a.test:5000/v2"]);
    assert_eq!(found[0].ca_files, ["/d/ca.crt"]);
    assert_eq!(found[0].client, Some(("/d/node.cert".into(), "/d/node.key".into())));
    assert_eq!(directory_names("a.test:5000"), ["a.test_5000_", "a.test:5000"]);
}

#[test]
fn a_file_of_the_wrong_form_is_an_error() {
    for text in ["server = 1", "[host.a]\nca = 1", "[host"] {
        assert!(from_file("a.test", "/d", text).is_err(), "{text}");
    }
}
