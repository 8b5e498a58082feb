//! Makes the manual, the journal catalog and the shell completions from the program itself, and checks that the
//! files in the tree are those. `NODESTRAP_BLESS=1 cargo test` writes them anew.

use super::Cli;
use nodestrap_core::model::{finding::Code, json, limits, paths};
use crate::proxy::listener::{HEADER_BYTES, HEADER_TIME, MOST_CONNECTIONS};
use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::Value;

fn roff(text: &str) -> String {
    let text = text.replace('\\', "\\e").replace('-', "\\-").replace('\n', " ").replace('…', "...");
    let bold: String = text
        .split('`')
        .enumerate()
        .map(|(index, part)| if index % 2 == 1 { format!("\\fB{part}\\fR") } else { part.into() })
        .collect();
    if bold.starts_with(['.', '\'']) { format!("\\&{bold}") } else { bold }
}

fn entry(term: &str, text: &str) -> String {
    format!(".TP\n\\fB{}\\fR\n{}\n", roff(term), roff(text))
}

fn entries(rows: &[(&str, &str)]) -> String {
    rows.iter().map(|(term, text)| entry(term, text)).collect()
}

fn head(name: &str, section: u8, what: &str) -> String {
    let version = env!("CARGO_PKG_VERSION");
    format!(
        ".\\\" Made by src/cli/manual.rs.\n.TH {} {section} \"\" \"nodestrap {version}\"\n.nh\n.ad l\n.SH NAME\n{name} \\- {what}\n",
        name.to_uppercase()
    )
}

fn options(command: &clap::Command) -> String {
    let describe = |argument: &clap::Arg| {
        let takes_value = argument.get_action().takes_values();
        let choices: Vec<String> =
            argument.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
        let name = argument
            .get_value_names()
            .map_or_else(|| argument.get_id().to_string().to_uppercase(), |names| names[0].to_string());
        let value = if choices.is_empty() { name } else { choices.join("|") };
        let term = match argument.get_long() {
            Some(long) if takes_value => format!("--{long} {value}"),
            Some(long) => format!("--{long}"),
            None => value,
        };
        let default = argument
            .get_default_values()
            .first()
            .filter(|_| takes_value)
            .map(|value| format!(" Default: {}.", value.display()));
        entry(
            &term,
            &format!("{}.{}", argument.get_help().expect("every argument has help"), default.unwrap_or_default()),
        )
    };
    command.get_arguments().map(describe).collect()
}

fn commands(parent: &str, command: &clap::Command) -> String {
    let describe = |command: &clap::Command| {
        let name = format!("{parent} {}", command.get_name());
        format!(
            ".SS \"{}\"\n{}.\n{}{}",
            roff(&name),
            roff(&command.get_about().unwrap().to_string()),
            options(command),
            commands(&name, command)
        )
    };
    command.get_subcommands().map(describe).collect()
}

fn program_page() -> String {
    let cli = Cli::command();
    let mut page = head("nodestrap", 8, "turn a Linux machine into a Kubernetes node and keep it one");
    page += ".SH SYNOPSIS\n\\fBnodestrap\\fR [\\fIOPTION\\fR]... \\fICOMMAND\\fR\n.SH DESCRIPTION\n";
    page += &roff(
        "nodestrap plans kubelet's and containerd's files from a config and the machine's facts. `plan` shows the change; `apply` makes it, and rolls it back if the node does not come up. Results go to standard output, and logs to standard error or the journal.",
    );
    page += &format!(
        "\n.SH OPTIONS\nThese stand before or after the command.\n{}.SH COMMANDS\n{}",
        options(&cli),
        commands("nodestrap", &cli)
    );
    page += ".SH \"EXIT STATUS\"\n";
    page += &entries(&[
        ("0", "Done."),
        ("1", "Failed; also when rolled back, or when doctor finds an error."),
        ("2", "Bad usage, config or input, or input past a limit."),
        ("3", "--check found differences."),
    ]);
    page += ".SH ENVIRONMENT\n";
    page += &entries(&[
        (
            "AWS_EC2_METADATA_SERVICE_ENDPOINT, AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE, AWS_EC2_METADATA_DISABLED",
            "Where instance metadata is, as in the AWS SDKs. An IPv6-only instance needs the mode IPv6. Metadata is never asked through a proxy.",
        ),
        ("AWS_ENDPOINT_URL, AWS_REGION, and the credential chain", "As in the AWS SDKs."),
        (
            "HTTPS_PROXY, HTTP_PROXY, NO_PROXY",
            "The proxy for AWS, registries and webhooks. The API server is reached as kubelet reaches it.",
        ),
        ("NO_COLOR", "Turns colour off; it is only ever used on a terminal."),
    ]);
    page += ".SH FILES\n";
    page += &entries(&[
        (&crate::inputs::SEARCH.join(", "), "The config; see nodestrap.toml(5)."),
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
                crate::apply::state::KEPT_GENERATIONS
            ),
        ),
        (paths::STATUS, "The last verdict."),
        (paths::NOTICES, "The notices that the agent sees."),
        (paths::HOLD, "While this exists, kubelet does not start."),
        (
            "nodestrap.service, nodestrap-agent.service, nodestrap-proxy.service, nodestrap-proxy.socket, nodestrap-labeler.service",
            "The units.",
        ),
    ]);
    page += ".SH LIMITS\n";
    page.extend(limits::SIZES.iter().map(|limit| entry(&limit.size(), &format!("The size of {}.", limit.what))));
    page.extend(limits::COUNTS.iter().map(|(count, what)| entry(&count.to_string(), what)));
    page += &entries(&[
        (
            &MOST_CONNECTIONS.to_string(),
            "Connections to the proxy. At the limit, the one that has waited longest for its caller is closed.",
        ),
        (
            &format!("{HEADER_BYTES} bytes, {HEADER_TIME:?}"),
            "The head of a request to the proxy, counted from the connection's start or its last reply.",
        ),
    ]);
    page += ".SH FINDINGS\nEach has a stable code, and a MESSAGE_ID in the journal that \\fBnodestrap explain\\fR prints.\n";
    page.extend(Code::ALL.iter().map(|code| {
        entry(
            &format!("{} ({})", code.name(), code.severity().name()),
            format!("{} {}", code.meaning(), code.remedy()).trim_end(),
        )
    }));
    page + ".SH \"SEE ALSO\"\nnodestrap.toml(5), systemd.unit(5)\n"
}

/// A key's own schema, past references and optionality.
fn target<'a>(schema: &'a Value, whole: &'a Value) -> &'a Value {
    match (schema["$ref"].as_str(), json::items(&schema["anyOf"]).first()) {
        (Some(reference), _) => target(whole.pointer(&reference[1..]).unwrap(), whole),
        (_, Some(first)) => target(first, whole),
        _ => schema,
    }
}

fn kind(schema: &Value, whole: &Value) -> String {
    let schema = target(schema, whole);
    match schema["type"].as_str().or(schema["type"][0].as_str()).unwrap() {
        _ if schema["enum"].is_array() => {
            json::items(&schema["enum"]).iter().map(Value::to_string).collect::<Vec<_>>().join(" | ")
        }
        "array" => format!("list of {}", kind(&schema["items"], whole)),
        "object" => "table".into(),
        other => other.into(),
    }
}

fn keys(path: &str, table: &Value, whole: &Value) -> String {
    let (mut own, mut below) = (String::new(), String::new());
    for (name, key) in table["properties"].as_object().unwrap() {
        let (full, text) =
            (nodestrap_core::config::layer::join(path, name), key["description"].as_str().expect("every key is described"));
        let inner = target(key, whole);
        match [(inner, format!("[{full}]")), (target(&inner["items"], whole), format!("[[{full}]]"))]
            .into_iter()
            .find(|(table, _)| table["properties"].is_object())
        {
            Some((table, header)) => {
                below += &format!(".SS \"{}\"\n{}\n{}", roff(&header), roff(text), keys(&full, table, whole))
            }
            None => {
                let default = Some(&key["default"])
                    .filter(|value| !["null", "\"\"", "[]", "{}"].contains(&value.to_string().as_str()));
                let default = default.map(|value| format!(" Default: {value}.")).unwrap_or_default();
                own += &entry(&format!("{name} = {}", kind(key, whole)), &format!("{text}{default}"));
            }
        }
    }
    own + &below
}

fn config_page() -> String {
    let paragraphs = [
        format!("The config is TOML, read in rising priority from {} (the *.toml in each directory, by name); on AWS from user data, as a part of type {} or an EKS NodeConfig; from /etc/eks/nodeadm.d; and from `--set`. `--config` replaces the search. A source may be wrapped in MIME, gzip and base64. The proxy and the labeler read only the files that their user may, and no user data.", crate::inputs::SEARCH.join(", "), nodestrap_core::config::user_data::TOML_TYPE),
        "Tables merge by key. Lists append, except inside kubelet.config, containerd.config and containerd.base-runtime-spec, and where a key says otherwise. An unknown key is an error. Durations are text, such as \"500ms\" or \"2m\".".into(),
        format!("The values of [node] and kubelet.image.url take the placeholders {}. Image names take {{arch}}.", nodestrap_core::plan::node::PLACEHOLDERS.map(|name| format!("{{{name}}}")).join(", ")),
    ];
    let schema = super::config::schema();
    let description = paragraphs.map(|text| roff(&text)).join("\n.PP\n");
    format!(
        "{}.SH DESCRIPTION\n{description}\n.SH KEYS\n{}.SH \"SEE ALSO\"\nnodestrap(8)\n",
        head("nodestrap.toml", 5, "the config of nodestrap"),
        keys("", &schema, &schema)
    )
}

fn catalog() -> String {
    let describe = |code: &Code| {
        let remedy = if code.remedy().is_empty() { "Nothing needs to be done." } else { code.remedy() };
        format!(
            "\n-- {}\nSubject: {}\nDefined-By: nodestrap\nDocumentation: man:nodestrap(8)\n\n{remedy}\nThe code is {}.\n",
            code.message_id(),
            code.meaning(),
            code.name()
        )
    };
    Code::ALL.iter().map(describe).fold("# Made by src/cli/manual.rs.\n".to_owned(), |text, entry| text + &entry)
}

#[test]
fn generated_files_are_current() {
    let completion = |shell: Shell| {
        let mut text = Vec::new();
        clap_complete::generate(shell, &mut Cli::command(), "nodestrap", &mut text);
        String::from_utf8(text).unwrap()
    };
    for (path, text) in [
        ("man/nodestrap.8", program_page()),
        ("man/nodestrap.toml.5", config_page()),
        ("packaging/nodestrap.catalog", catalog()),
        ("packaging/completions/nodestrap.bash", completion(Shell::Bash)),
        ("packaging/completions/_nodestrap", completion(Shell::Zsh)),
        ("packaging/completions/nodestrap.fish", completion(Shell::Fish)),
    ] {
        if std::env::var_os("NODESTRAP_BLESS").is_some() {
            std::fs::write(path, &text).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap() == text, "{path} is stale; run `NODESTRAP_BLESS=1 cargo test`");
    }
}
