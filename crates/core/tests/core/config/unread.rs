//! Nothing in user data that was meant as a config is dropped in silence.

use super::{CA, NODECONFIG_HEAD, NODECONFIG_TYPE, accepted, assert_refused, cluster_toml, mime};
use nodestrap_core::config::user_data::{self, TOML_TYPE, Untyped};
use nodestrap_core::config::{Config, merge::merge};
use nodestrap_core::model::{json, text::base64};
use serde_json::{Value, json};

const SCRIPT_TYPE: &str = "text/x-shellscript";

/// A NodeConfig that gives kubelet one flag, `--v=LEVEL`.
fn nodeconfig(level: u32) -> String {
    format!("{NODECONFIG_HEAD}spec:\n  kubelet:\n    flags: [--v={level}]\n")
}

fn two_nodeconfigs() -> String {
    mime(&[(NODECONFIG_TYPE, &nodeconfig(1)), (NODECONFIG_TYPE, &nodeconfig(2))])
}

#[track_caller]
fn read(text: &str) -> Config {
    merge(&user_data::layers("data", text.as_bytes(), Untyped::MayBeOther).unwrap()).unwrap()
}

/// Requires that the user data gives these flags, and a warning with these words.
#[track_caller]
fn assert_read(text: &str, flags: &[&str], words: &str) {
    let config = read(text);
    assert_eq!(config.kubelet.args, flags, "{text}");
    let warnings = config.origins.warnings;
    assert!(warnings.iter().any(|warning| warning.contains(words)), "{warnings:?} lack {words:?} for {text}");
}

fn replacement(script: &str) -> Value {
    json::yaml(&read(script).origins.replacement.expect("the script calls bootstrap.sh")).unwrap()
}

#[test]
fn a_part_is_read_though_no_blank_line_ends_the_headers_before_it() {
    let both = ["--v=1", "--v=2"];
    let before_first_boundary = two_nodeconfigs().replacen("\n\n", "\n", 1);
    assert_read(&before_first_boundary, &both, "data:3: a blank line");
    assert_read(&format!("\n{}", before_first_boundary.replace('\n', "\r\n")), &both, "data:4: a blank line");
    assert_read(&two_nodeconfigs().replacen("\n\n", "\n \n", 1), &both, "blank line");
    assert_read(&two_nodeconfigs().replace("aws\n\n", "aws\n"), &both, "data:6: a blank line");
    assert_read(&two_nodeconfigs().replace("aws\n\n", "aws\n---\n"), &both, "blank line");
    let with_script = mime(&[(NODECONFIG_TYPE, &nodeconfig(1)), (SCRIPT_TYPE, "#!/bin/sh")]);
    assert_read(&with_script.replace("script\n\n", "script\n"), &["--v=1"], "blank line");
    let toml = mime(&[(TOML_TYPE, "[kubelet]\nargs = ['--v=1']")]);
    assert_read(&toml.replace("toml\n\n", "toml\n"), &["--v=1"], "blank line");
}

#[test]
fn a_part_that_no_boundary_starts_is_named() {
    let lost = "holds a part of type application/node.eks.aws that is not read";
    let one = mime(&[(NODECONFIG_TYPE, &nodeconfig(1))]);
    let closed_early = format!("{one}--//\nContent-Type: {NODECONFIG_TYPE}\n\n{}--//--\n", nodeconfig(2));
    assert_read(&closed_early, &["--v=1"], lost);
    assert_read(&format!("{one}{}", two_nodeconfigs()), &["--v=1"], lost);
    assert_read(&two_nodeconfigs().replacen("--//", "--BOUNDARY", 1), &["--v=2"], lost);
    assert_read(&format!("#!/bin/sh\n{one}"), &[], lost);
    assert_refused(format!("# for the workers\n{one}"), lost);
    assert_refused(two_nodeconfigs().replace("1]\n\n--//", "1]\n\n--BOUNDARY"), lost);
    assert_read(&one.replace('\n', "\n    "), &[], lost);
    assert_read(&format!("{one}{}", nodeconfig(2)), &["--v=1"], "outside the MIME parts");
}

#[test]
fn a_config_in_a_part_for_another_program_is_named_with_that_type() {
    for content_type in ["text/cloud-config", "text/yaml", "application/node.eks.aws+yaml", SCRIPT_TYPE] {
        let message = mime(&[(NODECONFIG_TYPE, &nodeconfig(1)), (content_type, &nodeconfig(2))]);
        assert_read(
            &message,
            &["--v=1"],
            &format!("(part 2) holds a NodeConfig that is not read, because its part has the type {content_type};"),
        );
    }
    assert_read(&mime(&[("text/yaml", &base64(nodeconfig(1).as_bytes()))]), &[], "text/yaml");
    assert_read(&mime(&[("application/toml", "[kubelet]\nargs = ['--v=1']")]), &[], TOML_TYPE);
}

#[test]
fn a_message_that_a_tool_has_wrapped_as_a_script_is_named() {
    let wrapped = mime(&[(SCRIPT_TYPE, &two_nodeconfigs().replace("//", "inner"))]);
    assert_read(&wrapped, &[], "has the type text/x-shellscript, so the MIME message inside it is not read");
}

#[test]
fn a_nodeconfig_in_a_plain_part_is_used_with_a_warning_that_names_the_type() {
    let message = mime(&[(NODECONFIG_TYPE, &nodeconfig(1)), ("text/plain", &nodeconfig(2))]);
    assert_read(&message, &["--v=1", "--v=2"], "(part 2) has the type text/plain, so nodeadm would skip");
    assert_read(&format!("#cloud-config-archive\n{}", json!([nodeconfig(1)])), &["--v=1"], "text/plain");
}

#[test]
fn a_config_that_stands_bare_or_in_a_script_is_named_even_with_a_mistake_in_it() {
    assert_read("[kubelet]\narg = ['--v=1']", &[], "looks like a config");
    assert_read("[cluster]\napi-server = https://a.test", &[], "looks like a config");
    assert_read(
        &format!("#!/bin/sh\ncat >/tmp/a <<E\n{}E\nnodeadm init -c file:///tmp/a", nodeconfig(1)),
        &[],
        "inside a script",
    );
}

#[test]
fn a_form_that_is_not_read_is_named_only_where_there_is_no_config() {
    for (text, words) in [("#include\nhttps://a.test/x", "#include"), ("[settings.kubernetes]\na = 1", "Bottlerocket")]
    {
        assert_read(text, &[], words);
        let beside_config = mime(&[("text/plain", text), (NODECONFIG_TYPE, &nodeconfig(1))]);
        assert_eq!(read(&beside_config).origins.warnings, [""; 0]);
    }
}

#[test]
fn well_formed_user_data_gets_no_warning() {
    let writes_config = format!("#!/bin/sh\ncat >/etc/eks/nodeadm.d/a.yaml <<E\n{}E\n# bootstrap.sh\n", nodeconfig(2));
    let nested = mime(&[(NODECONFIG_TYPE, &nodeconfig(1))]).replace("//", "inner");
    let (nested_headers, nested_body) = nested.split_once("\n\n").unwrap();
    let nested_type = nested_headers.replace("MIME-Version: 1.0\nContent-Type: ", "").replace("; ", ";\n ");
    let message = mime(&[(SCRIPT_TYPE, &writes_config), (&nested_type, nested_body), ("text/cloud-config", "a: b")]);
    for text in [message.clone(), message.replacen("\n\n", "\n\nThis is a multipart message.\n", 1)] {
        let config = read(&text);
        assert_eq!(config.kubelet.args, ["--v=1"]);
        assert_eq!(config.origins.warnings, [""; 0]);
    }
}

#[test]
fn a_call_of_bootstrap_sh_is_named_with_the_nodeconfig_that_replaces_it() {
    let ca = base64(CA.as_bytes());
    let script = format!(
        "#!/bin/bash\nset -ex\nCA={ca}\nexport URL='https://demo.example.test'\n\
         sudo /etc/eks/bootstrap.sh demo --b64-cluster-ca $CA --apiserver-endpoint \"${{URL}}\" \\\n  \
         --kubelet-extra-args '--node-labels=a=b --max-pods=17' --dns-cluster-ip 10.100.0.10 --local-disks raid0 \\\n  \
         --enable-docker-bridge true >/var/log/join 2>&1\n"
    );
    assert_read(&script, &[], "uses /etc/eks/bootstrap.sh");
    assert_read(&script, &[], r#""kind":"NodeConfig""#);
    assert_read(&script, &[], "leaves out these arguments of bootstrap.sh: --enable-docker-bridge");

    let mut document = replacement(&script);
    assert_eq!(document["spec"]["cluster"]["cidr"], "<from aws eks describe-cluster>");
    document["spec"]["cluster"]["cidr"] = "10.100.0.0/16".into();
    let config = accepted(document.to_string());
    assert_eq!(config.cluster.as_ref().unwrap().server(), Some("https://demo.example.test"));
    assert_eq!(config.origins.merged["cluster"]["eks-name"], "demo");
    assert_eq!(config.origins.merged["storage"]["strategy"], "raid0");
    assert_eq!(config.kubelet.args, ["--node-labels=a=b", "--max-pods=17"]);
    assert_eq!(config.kubelet.config["clusterDNS"], json!(["10.100.0.10"]));
    assert_eq!(config.origins.warnings, [""; 0]);
}

#[test]
fn bootstrap_sh_is_found_however_it_is_started() {
    let call = "/etc/eks/bootstrap.sh --kubelet-extra-args '' --use-max-pods false demo";
    for text in [
        call.to_owned(),
        format!("#cloud-config\nruncmd:\n- {call}\n"),
        format!("#cloud-boothook\nif true; then A=1 bash -x {call}; fi"),
        "#!/bin/sh\ncd /etc/eks && ./bootstrap.sh demo".to_owned(),
        mime(&[(SCRIPT_TYPE, &format!("#!/bin/sh\n{call}"))]),
        base64(format!("#!/bin/sh\n{call}").as_bytes()),
    ] {
        assert_eq!(replacement(&text)["spec"]["cluster"]["name"], "demo", "{text}");
    }
    let only_edits = "#!/bin/sh\nsed -i s/a/b/ /etc/eks/bootstrap.sh\n";
    assert_read(only_edits, &[], "bootstrap.sh");
    assert_eq!(read(only_edits).origins.replacement, None);
}

#[test]
fn a_call_of_bootstrap_sh_beside_a_config_does_not_keep_that_from_being_read() {
    let script = "#!/bin/sh\n/etc/eks/bootstrap.sh demo";
    let config = read(&mime(&[(SCRIPT_TYPE, script), (TOML_TYPE, &cluster_toml()), (NODECONFIG_TYPE, &nodeconfig(1))]));
    assert!(config.cluster.is_some() && config.origins.replacement.is_none());
    assert_eq!((config.kubelet.args.len(), config.origins.warnings.len()), (1, 1));
}
