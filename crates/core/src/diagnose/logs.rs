//! Finds the cause in kubelet's and containerd's logs. A healthy kubelet logs many errors while it starts, so only
//! what ends a run, or is never followed by success, counts.

use crate::model::finding::{Code, Finding, rank};
use crate::model::text::excerpt;
use serde_json::Value;

/// What a fatal line holds, in lower case, and what that means. The first match wins.
const CAUSES: [(&str, Code); 34] = [
    ("labels specified with --node-labels", Code::KubeletLabel),
    ("invalid node labels", Code::KubeletLabel),
    ("unrecognized feature gate", Code::KubeletFeatureGate),
    ("unknown flag", Code::KubeletFlag),
    ("unknown shorthand flag", Code::KubeletFlag),
    ("unknown command", Code::KubeletFlag),
    ("failed to parse kubelet flag", Code::KubeletFlag),
    ("failed to validate kubelet flags", Code::KubeletFlag),
    ("failed to load kubelet config file", Code::KubeletConfigFile),
    ("failed to merge kubelet configs", Code::KubeletConfigFile),
    ("failed to validate kubelet configuration", Code::KubeletConfigValue),
    ("invalid configuration:", Code::KubeletConfigValue),
    ("running with swap on is not supported", Code::SwapOn),
    ("unable to load bootstrap kubeconfig", Code::CredentialsFile),
    ("unable to load client ca file", Code::CredentialsFile),
    ("invalid kubeconfig", Code::CredentialsFile),
    ("unknown service runtime.v1", Code::CriDisabled),
    ("validate cri v1 runtime api", Code::CriUnreachable),
    ("invalid kernel flag", Code::KernelFlag),
    ("not run on a host using cgroup v1", Code::CgroupV1),
    ("could not restore state from checkpoint", Code::CheckpointStale),
    ("address already in use", Code::PortTaken),
    ("no space left on device", Code::DiskFull),
    ("read-only file system", Code::DiskFull),
    ("misconfiguration: kubelet cgroup driver", Code::CgroupDriver),
    ("discovery failed", Code::WrapperImage),
    ("signature verification for docker images is not supported", Code::WrapperImage),
    ("must set kubelet_image", Code::WrapperImage),
    ("initializing source docker://", Code::WrapperImage),
    ("failed at step exec", Code::ProgramMissing),
    ("failed to load toml", Code::ContainerdConfig),
    ("invalid plugin", Code::ContainerdConfig),
    ("invalid disabled plugin", Code::ContainerdConfig),
    ("failed to load plugin io.containerd.grpc.v1.cri", Code::ContainerdConfig),
];

/// Why requests to the API server fail, and how often that must be logged before it is more than a start-up race.
const OBSTACLES: [(&str, Code, usize); 10] = [
    ("is before", Code::ClockWrong, 1),
    ("certificate has expired", Code::ApiCertExpired, 1),
    ("certificate signed by unknown authority", Code::ApiWrongCa, 1),
    ("x509: certificate is valid for", Code::ApiWrongName, 1),
    ("proxyconnect", Code::ApiProxy, 2),
    ("dial tcp: lookup", Code::ApiDns, 2),
    ("dial tcp", Code::ApiUnreachable, 3),
    ("cannot create certificate signing request: unauthorized", Code::TokenRejected, 1),
    ("certificatesigningrequests.certificates.k8s.io is forbidden", Code::CsrForbidden, 1),
    ("err=\"unauthorized\"", Code::ClientCertRejected, 5),
];

/// The messages in journalctl's JSON, short, short-iso or cat output. Continued lines are joined to their first.
fn messages(log: &str) -> Vec<String> {
    let mut messages: Vec<String> = Vec::new();
    for line in log.lines().filter(|line| !line.starts_with("-- ")) {
        let from_json =
            line.starts_with('{').then(|| serde_json::from_str::<Value>(line).ok()).flatten().and_then(|entry| {
                match &entry["MESSAGE"] {
                    Value::String(text) => Some(text.clone()),
                    // The journal gives a message that is not printable as a list of bytes.
                    Value::Array(bytes) => Some(
                        String::from_utf8_lossy(
                            &bytes.iter().filter_map(|byte| byte.as_u64()?.try_into().ok()).collect::<Vec<u8>>(),
                        )
                        .into_owned(),
                    ),
                    _ => None,
                }
            });
        let text = from_json.as_deref().unwrap_or_else(|| without_prefix(line));
        match messages.last_mut() {
            Some(last) if text.starts_with([' ', '\t']) && last.len() < 4000 => *last += &format!(" {}", text.trim()),
            _ => messages.push(text.to_owned()),
        }
    }
    messages
}

/// Takes off `TIME HOST name[pid]: `.
fn without_prefix(line: &str) -> &str {
    let is_prefix = |prefix: &str| {
        let is_pid = prefix
            .rsplit_once('[')
            .is_some_and(|(_, pid)| !pid.is_empty() && pid.bytes().all(|byte| byte.is_ascii_digit()));
        is_pid && prefix.contains(' ') && prefix.len() < 400 && !prefix.contains(['"', '='])
    };
    line.split_once("]: ").filter(|(prefix, _)| is_prefix(prefix)).map_or(line, |(_, message)| message)
}

fn is_klog(message: &str, level: char) -> bool {
    message.strip_prefix(level).is_some_and(|rest| rest.bytes().take_while(u8::is_ascii_digit).count() == 4)
}

fn is_fatal(message: &str, lower: &str) -> bool {
    const STARTS: [&str; 6] = ["error: ", "panic: ", "containerd: ", "run: ", "fetch: ", "unknown flag"];
    const MARKS: [&str; 12] = [
        "\"command failed\"",
        "failed to run kubelet",
        "failed to start containermanager",
        "failed to listen and serve",
        "\"failed to load kubelet config file\"",
        "\"failed to parse kubelet flag\"",
        "\"failed to validate kubelet",
        "level=fatal",
        "discovery failed",
        "failed at step exec",
        "failed to load environment files",
        "failed to load plugin io.containerd.grpc.v1.cri",
    ];
    is_klog(message, 'F')
        || STARTS.iter().any(|start| lower.starts_with(start))
        || MARKS.iter().any(|mark| lower.contains(mark))
}

fn quote(message: &str) -> String {
    let is_headed = ['I', 'W', 'E', 'F'].iter().any(|level| is_klog(message, *level));
    excerpt(message.split_once("] ").filter(|_| is_headed).map_or(message, |(_, text)| text), 700)
}

/// What the last run of each program ended with.
fn fatal(messages: &[String]) -> Vec<Finding> {
    let (mut kubelet, mut containerd, mut last_words) = (None::<Finding>, None::<Finding>, None);
    for message in messages {
        let lower = message.to_lowercase();
        let is_containerd = lower.starts_with("containerd") || lower.starts_with("time=\"");
        let (slot, program) = if is_containerd { (&mut containerd, "containerd") } else { (&mut kubelet, "kubelet") };
        if is_fatal(message, &lower) {
            let code = CAUSES.iter().find(|(mark, _)| lower.contains(mark)).map_or(Code::UnitFatal, |(_, code)| *code);
            *slot = Some(code.found(format!("{program} fails with: {}", quote(message))).evidence(message));
            last_words = None;
        } else if lower.ends_with("] \"started kubelet\"")
            || lower.ends_with("] started kubelet")
            || lower.contains("msg=\"starting containerd\"")
        {
            *slot = None;
        } else if lower.contains(".service: main process exited, code=exited")
            && !lower.contains("status=0/")
            && !lower.contains("status=143")
        {
            // It gave no line that we know to be fatal, so its last one is the best there is.
            let finding = last_words.take().map(|words: &String| {
                Code::UnitFatal
                    .found(format!("{program} exits after: {}", quote(words)))
                    .evidence(words)
                    .evidence(message)
            });
            *slot = slot.take().or(finding);
        } else if !lower.contains(".service") && !lower.starts_with("started ") && !lower.starts_with("stop") {
            last_words = Some(message);
        }
    }
    containerd.into_iter().chain(kubelet).collect()
}

/// What has kept kubelet from the API server since it last got through.
fn obstacle(messages: &[String]) -> Option<Finding> {
    let since = messages.iter().rposition(|message| {
        message.contains("Successfully registered node") || message.contains("was previously registered")
    });
    let is_request = |message: &&String| {
        ["signed certificate from the", "Unable to register node", "Failed to ensure lease"]
            .iter()
            .any(|mark| message.contains(mark))
    };
    let failures: Vec<&String> = messages[since.unwrap_or(0)..].iter().filter(is_request).collect();
    OBSTACLES.iter().find_map(|(mark, code, least)| {
        let matching: Vec<_> = failures.iter().filter(|message| message.to_lowercase().contains(mark)).collect();
        let last = matching.last().filter(|_| matching.len() >= *least)?;
        Some(code.found(format!("kubelet cannot use the API server: {}", quote(last))).evidence(last))
    })
}

/// The findings in a log, root cause first.
pub fn judge(log: &str) -> Vec<Finding> {
    let messages = messages(log);
    let mut findings = fatal(&messages);
    findings.extend(obstacle(&messages));
    rank(&mut findings);
    findings
}

pub fn fatal_in(log: &str) -> Vec<Finding> {
    fatal(&messages(log))
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::model::seeded())]
    #[test]
    fn every_format_gives_the_same_message(text in "[A-Za-z][ -~é]{0,40}") {
        let json = serde_json::json!({"MESSAGE": text}).to_string();
        let bytes = serde_json::json!({"MESSAGE": text.as_bytes()}).to_string();
        for line in [json, bytes, format!("Jan 02 03:04:05 n1 kubelet[7]: {text}"), format!("2030-01-02T03:04:05+0000 n1 kubelet[7]: {text}")] {
            assert_eq!(messages(&line), [text.as_str()]);
        }
    }
}
