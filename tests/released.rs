//! Guards the promise that a released interface keeps working: each line of `released.txt` must still be offered.

use nodestrap_core::apply::units::UnitState;
use nodestrap_core::model::finding::Code;
use nodestrap_core::model::json::items;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::fs;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const RELEASED: &str = include_str!("released.txt");

/// Nothing listens on this loopback port. Every endpoint points at it, so no request leaves the machine.
const NOWHERE: &str = "http://127.0.0.1:9";

/// The rewrite rule keeps `image check` from asking a real registry.
const CONFIG: &str = r#"
[cluster]
api-server = "https://127.0.0.1:9"
ca-file = "/opt/ca.crt"
bootstrap-token = "abcdef.0123456789abcdef"

[kubelet]
version = "1.34.3"

[[images.rewrite]]
from = "*"
to = "127.0.0.1:9"

[[agent.hook]]
command = ["/bin/sh", "-c", 'printf %s "$NODESTRAP_NOTICE" > hook.json']
"#;

/// A scenario whose spot notice is there from the start.
const NOTICE_SCENARIO: &str = r#"
[[step]]
set."spot/instance-action" = '{"action": "terminate", "time": "<time+2m>"}'
"#;

const POD: &str = r#"{"kind": "Pod", "spec": {"containers": [{"image": "registry.example.test/app:1"}]}}"#;

const ON_NODE: &str = "--root node --config config.toml --simulate spot";
const WITHOUT_CONFIG: &str = "--root empty";
const FILE_TIMEOUT: Duration = Duration::from_secs(30);

/// The interfaces of this build, each written as a line of `released.txt` would be.
type Offered = BTreeSet<String>;

#[test]
fn every_released_interface_is_still_offered() {
    let mut offered = Offered::new();
    let mut grammar = nodestrap::cli::command();
    // Building adds --help and --version.
    grammar.build();
    add_grammar(&mut offered, "", &grammar);
    let schema = nodestrap_core::config::schema();
    add_keys(&mut offered, "", &schema, &schema);
    for code in Code::ALL {
        offered.insert(format!("code {}", code.name()));
    }
    for (name, document) in Sandbox::new().json_samples() {
        add_fields(&mut offered, name, "", &document);
    }

    let released: Vec<&str> = RELEASED.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    assert!(!released.is_empty(), "released.txt lists nothing");
    let gone: Vec<&str> = released.into_iter().filter(|line| !offered.contains(*line)).collect();
    assert!(gone.is_empty(), "these were released, and have gone:\n{}", gone.join("\n"));
}

/// Adds a command's flags, arguments and subcommands. `path` is its name with a space before each word.
fn add_grammar(offered: &mut Offered, path: &str, command: &clap::Command) {
    for argument in command.get_arguments() {
        let Some(long) = argument.get_long() else { continue };
        offered.insert(format!("flag{path} --{long}"));
        for choice in argument.get_possible_values() {
            offered.insert(format!("flag{path} --{long}={}", choice.get_name()));
        }
    }
    for place in 1..=command.get_positionals().count() {
        offered.insert(format!("argument{path} {place}"));
    }
    for subcommand in command.get_subcommands() {
        let path = format!("{path} {}", subcommand.get_name());
        offered.insert(format!("command{path}"));
        add_grammar(offered, &path, subcommand);
    }
}

/// Adds the choices of the config key `path`, and the keys below it. `whole` is the schema that references point into.
fn add_keys(offered: &mut Offered, path: &str, schema: &Value, whole: &Value) {
    if let Some(reference) = schema["$ref"].as_str() {
        let target = whole.pointer(reference.trim_start_matches('#')).expect("a reference within the schema");
        add_keys(offered, path, target, whole);
    }
    for combinator in ["anyOf", "oneOf", "allOf"] {
        for alternative in items(&schema[combinator]) {
            add_keys(offered, path, alternative, whole);
        }
    }
    for choice in items(&schema["enum"]).iter().chain([&schema["const"]]).filter_map(Value::as_str) {
        offered.insert(format!("key {path}={choice}"));
    }
    if let Some(keys) = schema["properties"].as_object() {
        for (name, key) in keys {
            let path = join(path, name);
            offered.insert(format!("key {path}"));
            add_keys(offered, &path, key, whole);
        }
    }
    if let Some(item) = schema.get("items") {
        add_keys(offered, &format!("{path}[]"), item, whole);
    }
}

/// Adds the fields at and below `path` in the JSON document called `name`.
fn add_fields(offered: &mut Offered, name: &str, path: &str, value: &Value) {
    if let Some(fields) = value.as_object() {
        for (field, value) in fields {
            let path = join(path, field);
            offered.insert(format!("json {name} {path}"));
            add_fields(offered, name, &path, value);
        }
    }
    for item in items(value) {
        add_fields(offered, name, &format!("{path}[]"), item);
    }
}

fn join(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") }
}

/// A temporary directory with the inputs of the commands, and the roots that they work below.
struct Sandbox(tempfile::TempDir);

impl Sandbox {
    fn new() -> Self {
        let key = rcgen::KeyPair::generate().unwrap();
        let mut parameters = rcgen::CertificateParams::default();
        parameters.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        let ca_pem = parameters.self_signed(&key).unwrap().pem();
        let key_pem = key.serialize_pem();

        let directory = tempfile::tempdir().unwrap();
        for below in ["node/opt", "empty"] {
            fs::create_dir_all(directory.path().join(below)).unwrap();
        }
        for (path, text) in [
            ("config.toml", CONFIG),
            ("notice.toml", NOTICE_SCENARIO),
            ("pod.json", POD),
            ("kubelet.log", include_str!("logs/swap-on.log")),
            ("node/opt/ca.crt", ca_pem.as_str()),
            ("ca.key", key_pem.as_str()),
        ] {
            fs::write(directory.path().join(path), text).unwrap();
        }
        Self(directory)
    }

    /// Takes a node through its life, and returns each JSON document on the way under its name in `released.txt`. The
    /// arguments are chosen so that lists have items and optional objects are there.
    fn json_samples(&self) -> Vec<(&'static str, Value)> {
        let on_node = |command: &'static str, arguments: &str| (command, self.output(ON_NODE, command, arguments));
        let alone = |command: &'static str, arguments: &str| (command, self.output(WITHOUT_CONFIG, command, arguments));
        let mut samples = vec![
            on_node("config check", "--set kubelet.config.maxpods=1"),
            on_node("config show", ""),
            on_node("facts", "--set kubelet.eni-max-pods=true"),
            on_node("plan", ""),
            on_node("image resolve", "registry.example.test/app:1"),
            on_node("image rewrite", "--check pod.json"),
            on_node("image list", "pod.json"),
            on_node("image check", "pod.json"),
            on_node("apply", ""),
            on_node("apply", "--set kubelet.config.maxPods=50"),
            ("status.json", self.wait_for_json("node/run/nodestrap/status.json")),
            on_node("status", ""),
            on_node("history", ""),
            on_node("rollback", ""),
            on_node("apply", "--set node.name={no-such-placeholder}"),
        ];

        let agent =
            Running(self.program("--root node --config config.toml --simulate notice.toml agent").spawn().unwrap());
        samples.push(("hook", self.wait_for_json("hook.json")));
        samples.push(("notices.json", self.wait_for_json("node/run/nodestrap/notices.json")));
        drop(agent);

        samples.extend([
            on_node("status", ""),
            // Below --root, status asks systemd about no unit.
            ("status-unit", json!(UnitState::default())),
            on_node("reset", ""),
            alone("doctor", "--journal kubelet.log"),
            alone("explain", ""),
            alone("explain", "swap-on"),
            alone("bundle", "--file bundle.tar.gz"),
            alone("wait", &format!("--count 0 {NOWHERE}")),
            alone("token", "--cluster-name example --region us-east-1"),
            alone("proxy cert", "--ca-cert node/opt/ca.crt --ca-key ca.key"),
        ]);
        samples
    }

    /// The program, with none of this process's environment but PATH.
    fn program(&self, arguments: &str) -> Command {
        let mut program = Command::new(env!("CARGO_BIN_EXE_nodestrap"));
        program
            .args(arguments.split_whitespace())
            .current_dir(self.0.path())
            .stdin(Stdio::null())
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .env("AWS_EC2_METADATA_SERVICE_ENDPOINT", NOWHERE)
            .env("AWS_ENDPOINT_URL", NOWHERE)
            .env("NODESTRAP_METADATA_ENDPOINT", NOWHERE)
            .env("AWS_ACCESS_KEY_ID", "testing")
            .env("AWS_SECRET_ACCESS_KEY", "testing");
        program
    }

    /// What a command prints with `--output json`. Some of the samples are of failures, so any exit status will do.
    fn output(&self, globals: &str, command: &str, arguments: &str) -> Value {
        let line = format!("{globals} --output json {command} {arguments}");
        let output = self.program(&line).output().unwrap();
        serde_json::from_slice(&output.stdout).unwrap_or_else(|error| {
            panic!("`nodestrap {line}` printed no JSON: {error}\n{}", String::from_utf8_lossy(&output.stderr))
        })
    }

    /// Waits until a file holds JSON other than an empty list.
    fn wait_for_json(&self, path: &str) -> Value {
        let deadline = Instant::now() + FILE_TIMEOUT;
        loop {
            if let Ok(bytes) = fs::read(self.0.path().join(path))
                && let Ok(document) = serde_json::from_slice::<Value>(&bytes)
                && document != json!([])
            {
                return document;
            }
            assert!(Instant::now() < deadline, "{path} was not written within {FILE_TIMEOUT:?}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

/// A child process that is ended when this is dropped, also by a failing test.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
