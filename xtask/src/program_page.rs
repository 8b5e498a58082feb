//! nodestrap(8).

use crate::roff::{entries, entry, example, head, paragraphs, subsection};
use nodestrap::proxy::listener::{HEADER_BYTES, HEADER_TIME, MOST_CONNECTIONS};
use nodestrap::sources::SEARCH;
use nodestrap_core::model::{finding::Code, limits, paths};
use nodestrap_core::state::KEPT_GENERATIONS;

const DESCRIPTION: [&str; 2] = [
    "nodestrap installs kubelet and containerd, writes their settings from one config file, and joins the machine to a cluster. `nodestrap plan` shows what would change. `nodestrap apply` makes the change, and rolls it back if it breaks the node. nodestrap.service runs `apply` at every boot.",
    "Results go to standard output. Progress and errors go to standard error, or under systemd to the journal.",
];

/// The least config that joins a cluster, and the two commands that put it in force.
const FIRST_NODE: &str = r#"# cat /etc/nodestrap/config.toml
[cluster]
api-server = "https://api.example.test:6443"
bootstrap-token = "abcdef.0123456789abcdef"
ca-hash = "sha256:..."
# nodestrap plan
# nodestrap apply --wait ready"#;

pub fn render() -> String {
    let program = nodestrap::cli::command();
    let mut page = head("nodestrap", 8, "turn a Linux machine into a Kubernetes node and keep it one");
    page += ".SH SYNOPSIS\n\\fBnodestrap\\fR [\\fIOPTION\\fR]... \\fICOMMAND\\fR\n";
    page += &format!(".SH DESCRIPTION\n{}", paragraphs(&DESCRIPTION));
    page += &format!(".SH EXAMPLES\n{}", examples());
    page += &format!(".SH TERMS\n{}", terms());
    page += &format!(
        ".SH OPTIONS\nThese options work with every command, and may stand before or after it.\n{}",
        arguments(&program)
    );
    page += &format!(".SH COMMANDS\n{}", subcommands("nodestrap", &program));
    page += &format!(".SH \"EXIT STATUS\"\n{}", exit_statuses());
    page += &format!(".SH ENVIRONMENT\n{}", environment());
    page += &format!(".SH FILES\n{}", files());
    page += &format!(".SH LIMITS\n{}", all_limits());
    page += &format!(".SH FINDINGS\n{}", findings());
    page += ".SH \"SEE ALSO\"\nnodestrap.toml(5), systemd.unit(5)\n";
    page
}

fn examples() -> String {
    let joining = "To join a machine that has kubelet and containerd, put the values that `kubeadm token create --print-join-command` prints into the config, and apply it:";
    let later = entries(&[
        ("nodestrap doctor", "Find out why the node does not work."),
        ("nodestrap rollback", "Undo the last change."),
        ("nodestrap rehearse", "Drain the node as a spot interruption would, and uncordon it again."),
    ]);
    paragraphs(&[joining]) + &example(FIRST_NODE) + &later
}

fn terms() -> String {
    entries(&[
        ("component", "A program that nodestrap downloads and installs, such as kubelet, containerd or runc."),
        (
            "facts",
            "What nodestrap finds out about a machine before it plans: the cloud instance, the installed versions, and the existing systemd units and config files.",
        ),
        ("finding", "One problem or remark, with a fixed code such as swap-on, and a remedy."),
        (
            "generation",
            "The files and programs that one `apply` or `rollback` put in place. Generations are numbered from 1.",
        ),
        ("notice", "The cloud's warning that it will stop or take back the machine."),
        ("verdict", "The line with which `apply` ends. It says how far the node got, and what is in the way."),
    ])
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
        ("0", "The command did its work."),
        (
            "1",
            "The command failed. That includes an apply that rolled its change back, a doctor that found an error, a plan that apply would refuse, and a warning under --strict.",
        ),
        ("2", "The command line, the config or another input is wrong, or is past a limit."),
        ("3", "With --check, something would change."),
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
        (paths::STATUS, "The verdict of the last apply, as JSON."),
        (paths::NOTICES, "The cloud's current interruption notices, as JSON."),
        (
            paths::HOLD,
            "While this file exists, kubelet does not start. It lists the reasons, such as a warm pool or a cloned disk.",
        ),
        (
            "nodestrap.service, nodestrap-agent.service, nodestrap-proxy.service, nodestrap-proxy.socket, nodestrap-labeler.service",
            "The systemd units. The packages enable the first two.",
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
        "A finding's code stands in square brackets at the end of its message. Each code also has a MESSAGE_ID in the journal that \\fBnodestrap explain\\fR prints.\n".to_owned();
    for code in Code::ALL {
        let term = format!("{} ({})", code.name(), code.severity().name());
        let explanation = format!("{} {}", code.meaning(), code.remedy());
        text += &entry(&term, explanation.trim_end());
    }
    text
}
