//! nodestrap(8).

use crate::roff::{entries, entry, escape, head, subsection};
use nodestrap::proxy::listener::{HEADER_BYTES, HEADER_TIME, MOST_CONNECTIONS};
use nodestrap::sources::SEARCH;
use nodestrap_core::model::{finding::Code, limits, paths};
use nodestrap_core::state::KEPT_GENERATIONS;

const DESCRIPTION: &str = "nodestrap plans kubelet's and containerd's files from a config and the machine's facts. `plan` shows the change; `apply` makes it, and rolls it back if the node does not come up. Results go to standard output, and logs to standard error or the journal.";

pub fn render() -> String {
    let program = nodestrap::cli::command();
    let mut page = head("nodestrap", 8, "turn a Linux machine into a Kubernetes node and keep it one");
    page += ".SH SYNOPSIS\n\\fBnodestrap\\fR [\\fIOPTION\\fR]... \\fICOMMAND\\fR\n";
    page += &format!(".SH DESCRIPTION\n{}\n", escape(DESCRIPTION));
    page += &format!(".SH OPTIONS\nThese stand before or after the command.\n{}", arguments(&program));
    page += &format!(".SH COMMANDS\n{}", subcommands("nodestrap", &program));
    page += &format!(".SH \"EXIT STATUS\"\n{}", exit_statuses());
    page += &format!(".SH ENVIRONMENT\n{}", environment());
    page += &format!(".SH FILES\n{}", files());
    page += &format!(".SH LIMITS\n{}", all_limits());
    page += &format!(".SH FINDINGS\n{}", findings());
    page += ".SH \"SEE ALSO\"\nnodestrap.toml(5), systemd.unit(5)\n";
    page
}

/// A subsection for each command below `parent`, at any depth. `parent_name` is what the user types to reach `parent`.
fn subcommands(parent_name: &str, parent: &clap::Command) -> String {
    let mut text = String::new();
    for command in parent.get_subcommands() {
        let name = format!("{parent_name} {}", command.get_name());
        let about = command.get_about().expect("every command has help");
        text += &subsection(&name, &format!("{about}."));
        text += &arguments(command);
        text += &subcommands(&name, command);
    }
    text
}

/// An entry for each of a command's own arguments. The global options belong to the program alone.
fn arguments(command: &clap::Command) -> String {
    let mut text = String::new();
    for argument in command.get_arguments().filter(|argument| !argument.is_hide_set()) {
        let mut help = format!("{}.", argument.get_help().expect("every argument has help"));
        if argument.get_action().takes_values()
            && let Some(default) = argument.get_default_values().first()
        {
            help += &format!(" Default: {}.", default.display());
        }
        text += &entry(&usage(argument), &help);
    }
    text
}

/// How an argument is written: `--force`, `--root DIR`, `--output text|json` or `URL`.
fn usage(argument: &clap::Arg) -> String {
    let choices: Vec<String> = argument.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
    let value = if !choices.is_empty() {
        choices.join("|")
    } else if let Some([name, ..]) = argument.get_value_names() {
        name.to_string()
    } else {
        argument.get_id().as_str().to_uppercase()
    };
    match argument.get_long() {
        Some(long) if argument.get_action().takes_values() => format!("--{long} {value}"),
        Some(long) => format!("--{long}"),
        None => value,
    }
}

fn exit_statuses() -> String {
    entries(&[
        ("0", "Done."),
        (
            "1",
            "Failed; also when rolled back, when doctor finds an error, when plan finds that apply would refuse, and on a warning under --strict.",
        ),
        ("2", "Bad usage, config or input, or input past a limit."),
        ("3", "--check found differences."),
    ])
}

fn environment() -> String {
    entries(&[
        (
            "NODESTRAP_METADATA_ENDPOINT",
            "An http:// URL that replaces the metadata address of whichever cloud is in use. It chooses no cloud, and a cloud's own variable wins over it.",
        ),
        (
            "AWS_EC2_METADATA_SERVICE_ENDPOINT, AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE, AWS_EC2_METADATA_DISABLED",
            "Where instance metadata is, as in the AWS SDKs. An IPv6-only instance needs the mode IPv6. Metadata is never asked through a proxy.",
        ),
        (
            "GCE_METADATA_HOST",
            "The host and port of Compute Engine's metadata service, without a scheme. It chooses that cloud.",
        ),
        ("AWS_ENDPOINT_URL, AWS_REGION, and the credential chain", "As in the AWS SDKs."),
        (
            "HTTPS_PROXY, HTTP_PROXY, NO_PROXY",
            "The proxy for AWS, registries and webhooks. The API server is reached as kubelet reaches it.",
        ),
        ("NO_COLOR", "Turns colour off; it is only ever used on a terminal."),
    ])
}

fn files() -> String {
    entries(&[
        (&SEARCH.join(", "), "The config; see nodestrap.toml(5)."),
        (
            &paths::drop_in(paths::KUBELET),
            "kubelet's drop-in. Variables that hold secrets go into 20-nodestrap.env beside it, which only root can read.",
        ),
        (
            &[paths::KUBELET_CONFIG, paths::CA, paths::BOOTSTRAP_KUBECONFIG, paths::KUBECONFIG].join(", "),
            "kubelet's config, CA and kubeconfigs, with [cluster].",
        ),
        (
            &[paths::MODULES_FILE, paths::SYSCTL_FILE, "/etc/systemd/logind.conf.d/zz-nodestrap.conf"].join(", "),
            "Kernel modules, sysctls and logind's shutdown delay.",
        ),
        (
            &format!("{}, {}/*/hosts.toml", paths::CONTAINERD_CONFIG, paths::CONTAINERD_HOSTS),
            "containerd's config, merged over the machine's own, and its mirrors.",
        ),
        (
            paths::STATE_DIR,
            &format!(
                "The last {} generations, the files that were replaced, and copies of edited files. Only root can read it.",
                KEPT_GENERATIONS
            ),
        ),
        (paths::STATUS, "The last verdict."),
        (paths::NOTICES, "The notices that the agent sees."),
        (paths::HOLD, "While this exists, kubelet does not start."),
        (
            "nodestrap.service, nodestrap-agent.service, nodestrap-proxy.service, nodestrap-proxy.socket, nodestrap-labeler.service",
            "The units.",
        ),
    ])
}

fn all_limits() -> String {
    let mut text = String::new();
    for limit in limits::SIZES {
        text += &entry(&limit.size(), &format!("The size of {}.", limit.what));
    }
    for (count, what) in limits::COUNTS {
        text += &entry(&count.to_string(), what);
    }
    text += &entries(&[
        (
            &MOST_CONNECTIONS.to_string(),
            "Connections to the proxy. At the limit, the one that has waited longest for its caller is closed.",
        ),
        (
            &format!("{HEADER_BYTES} bytes, {HEADER_TIME:?}"),
            "The head of a request to the proxy, counted from the connection's start or its last reply.",
        ),
    ]);
    text
}

fn findings() -> String {
    let mut text =
        "Each has a stable code, and a MESSAGE_ID in the journal that \\fBnodestrap explain\\fR prints.\n".to_owned();
    for code in Code::ALL {
        let term = format!("{} ({})", code.name(), code.severity().name());
        let explanation = format!("{} {}", code.meaning(), code.remedy());
        text += &entry(&term, explanation.trim_end());
    }
    text
}
