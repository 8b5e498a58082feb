//! kubelet in a container of docker or podman.

use super::Launch;
use crate::config::{Config, Engine, KubeletImage};
use crate::model::args::Args;
use crate::model::paths;
use crate::plan::fragment::KubeletAdditions;
use crate::plan::{ContainerPull, Inputs, images};
use crate::unit::words;
use anyhow::Result;
use std::collections::BTreeSet;
use std::path::Path;

/// There is no `--detach`, so the engine's client prints kubelet's output, and ends when kubelet does.
const RUN: &str =
    "run --name kubelet --privileged --pid host --network host --uts host --cgroupns host --log-driver none";
/// kubelet reaches logind over this bus. An image need not have the link from /var/run to /run.
const SYSTEM_BUS: &str = "DBUS_SYSTEM_BUS_ADDRESS=unix:path=/run/dbus/system_bus_socket";
/// kubelet's flags whose values are files that it must see.
const FILE_FLAGS: [&str; 4] = ["config", "kubeconfig", "bootstrap-kubeconfig", "image-credential-provider-config"];
/// systemd expands variables in the commands planned here, so a `$` in an argument must be escaped.
const EXPANDS_VARIABLES: bool = true;

/// A path of the host that the container sees at the same place.
struct Mount {
    path: String,
    options: &'static str,
}

impl Mount {
    fn new(path: &str, options: &'static str) -> Self {
        Self { path: path.to_owned(), options }
    }
}

/// Plans the command up to and including the image's name, and the commands that prepare and remove the container.
pub fn plan(inputs: &Inputs, engine: Engine, settings: &KubeletImage, additions: &KubeletAdditions) -> Result<Launch> {
    let config = inputs.config;
    let directories = directory_mounts(inputs, additions);
    // A colon separates the parts of `--volume`.
    if let Some(mount) = directories.iter().find(|mount| mount.path.contains(':')) {
        let why = format!("{} cannot mount {}, as it holds a colon; use another path", engine.name(), mount.path);
        return Err(config.wrong("kubelet.launcher", why));
    }
    let image = images::kubelet_image(config, inputs.facts, &inputs.resolver, settings)?.to_string();

    let program = config.kubelet.path.clone().unwrap_or_else(|| inputs.program_path(engine.name()));
    let mut launch = Launch::default();
    launch.notes.extend(inputs.missing_program(&program));
    let mut client = vec![program];
    client.extend_from_slice(&settings.runtime_args);
    let client_line = quoted(&client);

    launch.command.push(format!("{client_line} {RUN}"));
    let files = [Mount::new("/etc/machine-id", "ro"), Mount::new("/etc/os-release", "ro")];
    for Mount { path, options } in directories.iter().chain(&files) {
        launch.command.push(option("--volume", &format!("{path}:{path}:{options}")));
    }
    // Variables are passed by name only, so that no value shows in a command line.
    for name in variable_names(config, additions) {
        launch.command.push(option("--env", name));
    }
    launch.command.push(option("--env", SYSTEM_BUS));
    for argument in settings.run_args.iter().chain([&image]) {
        launch.command.push(words::argument(argument, EXPANDS_VARIABLES));
    }

    let directory_paths: Vec<String> = directories.into_iter().map(|mount| mount.path).collect();
    // With the prefix `-` a command may fail. The empty `ExecStop=` clears the stop commands that the unit has.
    launch.service_lines = vec![
        format!("ExecStartPre=-/bin/mkdir -p {}", quoted(&directory_paths)),
        format!("ExecStartPre=-{client_line} rm --force kubelet"),
        "ExecStop=".into(),
        format!("ExecStop=-{client_line} stop --time 30 kubelet"),
        format!("ExecStopPost=-{client_line} rm --force kubelet"),
    ];
    match engine {
        Engine::Docker => launch.wants.push("docker.service"),
        // podman has no daemon, so it is the unit's own process that makes the container's cgroups.
        Engine::Podman => launch.service_lines.push("Delegate=yes".into()),
    }
    launch.pull = Some(ContainerPull { client, image });
    Ok(launch)
}

/// The directories that every kubelet needs, and then those that its arguments name.
fn directory_mounts(inputs: &Inputs, additions: &KubeletAdditions) -> Vec<Mount> {
    let data_directory = inputs.given_flag("root-dir").unwrap_or(paths::KUBELET_DATA);
    let mut mounts = vec![
        // The volumes that kubelet mounts for pods must reach the host, where the runtime looks for them.
        Mount::new(data_directory, "rshared"),
        Mount::new("/run", "rslave"),
        Mount::new("/var/lib/containerd", "rslave"),
        Mount::new("/var/log", "rslave"),
        Mount::new("/sys/fs/cgroup", "rw"),
        Mount::new("/etc/kubernetes", "rw"),
        Mount::new("/dev", "rw"),
        Mount::new("/lib/modules", "ro"),
    ];

    let unit_words = inputs.unit.arguments().into_iter().map(|argument| argument.value);
    let args = Args::parse(unit_words.chain(additions.args.iter().cloned()));
    let cert_dir = args.cert_dir();
    let file_directories = FILE_FLAGS.iter().filter_map(|flag| args.last(flag)).map(paths::parent);
    for directory in file_directories.chain([cert_dir.as_str()]) {
        let is_covered = mounts.iter().any(|mount| Path::new(directory).starts_with(&mount.path));
        // Mounted at the same place, the host's `/` would hide the image's own files.
        if directory != "/" && !is_covered {
            mounts.push(Mount::new(directory, "rw"));
        }
    }
    mounts
}

/// The names of all variables that the config gives to kubelet's unit.
fn variable_names<'a>(config: &'a Config, additions: &'a KubeletAdditions) -> BTreeSet<&'a String> {
    let mut names = BTreeSet::new();
    // `[environment.default]` reaches every service, and kubelet's table may be named with or without `.service`.
    for service in ["default", "kubelet", paths::KUBELET] {
        if let Some(variables) = config.environment.get(service) {
            names.extend(variables.keys());
        }
    }
    names.extend(config.kubelet.environment.keys());
    names.extend(additions.environment.keys());
    names
}

/// An option and its value, as words of a command in a unit file.
fn option(name: &str, value: &str) -> String {
    format!("{name} {}", words::argument(value, EXPANDS_VARIABLES))
}

/// Arguments as words of a command in a unit file.
fn quoted(arguments: &[String]) -> String {
    let quoted: Vec<String> = arguments.iter().map(|argument| words::argument(argument, EXPANDS_VARIABLES)).collect();
    quoted.join(" ")
}
