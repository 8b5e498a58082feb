//! The words by which lines of kubelet, containerd, their launchers and systemd are known. All are in lower case.

use crate::model::finding::Code;

/// How the lines begin that a program prints as it gives up.
const FATAL_PREFIXES: [&str; 6] = ["error: ", "panic: ", "containerd: ", "run: ", "fetch: ", "unknown flag"];

/// Phrases that make a line fatal wherever they stand in it.
const FATAL_PHRASES: [&str; 12] = [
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

/// What a fatal line holds, and what that means. The first match wins.
const FATAL_CAUSES: [(&str, Code); 34] = [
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

/// One reason for which kubelet's requests to the API server fail.
pub struct RequestFailure {
    pub phrase: &'static str,
    pub code: Code,
    /// How often it must be logged before it is more than a race at start-up.
    pub min_count: usize,
}

/// The first of these that is logged often enough wins.
pub const REQUEST_FAILURES: [RequestFailure; 10] = [
    // Go says "certificate has expired or is not yet valid" for both cases, and adds "is before" for the second.
    RequestFailure { phrase: "is before", code: Code::ClockWrong, min_count: 1 },
    RequestFailure { phrase: "certificate has expired", code: Code::ApiCertExpired, min_count: 1 },
    RequestFailure { phrase: "certificate signed by unknown authority", code: Code::ApiWrongCa, min_count: 1 },
    RequestFailure { phrase: "x509: certificate is valid for", code: Code::ApiWrongName, min_count: 1 },
    RequestFailure { phrase: "proxyconnect", code: Code::ApiProxy, min_count: 2 },
    RequestFailure { phrase: "dial tcp: lookup", code: Code::ApiDns, min_count: 2 },
    RequestFailure { phrase: "dial tcp", code: Code::ApiUnreachable, min_count: 3 },
    RequestFailure {
        phrase: "cannot create certificate signing request: unauthorized",
        code: Code::TokenRejected,
        min_count: 1,
    },
    RequestFailure {
        phrase: "certificatesigningrequests.certificates.k8s.io is forbidden",
        code: Code::CsrForbidden,
        min_count: 1,
    },
    RequestFailure { phrase: "err=\"unauthorized\"", code: Code::ClientCertRejected, min_count: 5 },
];

/// Whether a line's words say that its program is giving up.
pub fn has_fatal_wording(lower_case: &str) -> bool {
    FATAL_PREFIXES.iter().any(|prefix| lower_case.starts_with(prefix))
        || FATAL_PHRASES.iter().any(|phrase| lower_case.contains(phrase))
}

/// The code for a fatal line; a general one if its cause is not known.
pub fn fatal_cause(lower_case: &str) -> Code {
    let known = FATAL_CAUSES.iter().find(|(phrase, _)| lower_case.contains(phrase));
    known.map_or(Code::UnitFatal, |(_, code)| *code)
}

/// containerd's own lines start with `time=` or "containerd", and systemd's lines about it with "containerd.service".
pub fn is_about_containerd(lower_case: &str) -> bool {
    lower_case.starts_with("containerd") || lower_case.starts_with("time=\"")
}

/// Whether a line shows that kubelet or containerd has started anew, so that its earlier failures are over.
pub fn is_fresh_start(lower_case: &str) -> bool {
    lower_case.ends_with("] \"started kubelet\"")
        || lower_case.ends_with("] started kubelet")
        || lower_case.contains("msg=\"starting containerd\"")
}

/// Whether systemd says that a program exited with an error. Status 143 is no error: it is 128 plus the number of
/// SIGTERM, which systemd sends to stop a unit.
pub fn is_failed_exit(lower_case: &str) -> bool {
    lower_case.contains(".service: main process exited, code=exited")
        && !lower_case.contains("status=0/")
        && !lower_case.contains("status=143")
}

/// Whether a line is systemd's about a unit, and not the program's own.
pub fn is_from_systemd(lower_case: &str) -> bool {
    // "stop" covers both "Stopping ..." and "Stopped ...".
    lower_case.contains(".service") || lower_case.starts_with("started ") || lower_case.starts_with("stop")
}
