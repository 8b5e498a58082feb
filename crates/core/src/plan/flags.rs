//! The one table of what each kubelet version accepts.

use super::{Planner, node};
use crate::model::args::{self, Args, Flag};
use crate::model::error::{bad, nearest};
use crate::model::finding::{Code, Finding};
use crate::model::{label::Taint, version::Version};
use anyhow::Result;

pub const OLDEST: u32 = 9;
pub const NEWEST: u32 = 35;
const EVER: u32 = u32::MAX;

/// Flags, the first minor version that has them, the first that no longer does, and what to do then.
const LIFETIMES: &[(&str, u32, u32, &str)] = &[
    ("network-plugin-dir", 0, 9, "remove it"),
    ("require-kubeconfig", 0, 10, "remove it"),
    ("cadvisor-port", 0, 12, "remove it"),
    (
        "allow-privileged host-network-sources host-pid-sources host-ipc-sources",
        0,
        15,
        "remove it; admission control decides this",
    ),
    ("containerized", 0, 16, "remove it"),
    ("bootstrap-checkpoint-path", 0, 19, "remove it"),
    ("enable-cadvisor-json-endpoints", 0, 21, "remove it"),
    ("chaos-chance redirect-container-streaming", 0, 22, "remove it"),
    ("experimental-bootstrap-kubeconfig", 0, 23, "use --bootstrap-kubeconfig"),
    ("seccomp-profile-root", 0, 23, "put the profiles in the directory seccomp below --root-dir"),
    (
        "network-plugin network-plugin-mtu non-masquerade-cidr cni-bin-dir cni-conf-dir cni-cache-dir",
        0,
        24,
        "remove it; containerd sets up the network",
    ),
    (
        "docker docker-endpoint docker-env-metadata-whitelist docker-only docker-root docker-tls docker-tls-ca \
         docker-tls-cert docker-tls-key dynamic-config-dir experimental-check-node-capabilities-before-mount \
         image-pull-progress-deadline really-crash-for-testing",
        0,
        24,
        "remove it",
    ),
    ("experimental-logging-sanitization", 20, 24, "remove it"),
    ("experimental-kernel-memcg-notification", 0, 25, "use --kernel-memcg-notification"),
    ("one-output", 20, 26, "remove it; kubelet logs to the journal"),
    (
        "logtostderr alsologtostderr log-dir log-file log-file-max-size stderrthreshold add-dir-header \
         log-backtrace-at skip-headers skip-log-headers",
        0,
        26,
        "remove it; kubelet logs to the journal",
    ),
    ("container-runtime", 0, 27, "remove it; --container-runtime-endpoint alone chooses the runtime"),
    ("master-service-namespace", 0, 27, "remove it"),
    ("azure-container-registry-config", 0, 30, "use an image credential provider"),
    ("keep-terminated-pod-volumes iptables-drop-bit iptables-masquerade-bit", 0, 31, "remove it"),
    ("cloud-config", 0, 34, "remove it; the cloud controller manager takes it"),
    ("register-schedulable", 0, 34, "use a taint in node.taints"),
    ("pod-infra-container-image", 0, 35, "set images.sandbox"),
    ("config", 10, EVER, "use flags in kubelet.args"),
    ("topology-manager-policy", 16, EVER, "remove it"),
    ("containerd-namespace kernel-memcg-notification logging-format", 19, EVER, "remove it"),
    (
        "image-credential-provider-config image-credential-provider-bin-dir topology-manager-scope",
        20,
        EVER,
        "remove it",
    ),
    ("memory-manager-policy reserved-memory", 21, EVER, "remove it"),
    ("cpu-manager-policy-options seccomp-default", 22, EVER, "remove it"),
    ("log-json-info-buffer-size log-json-split-stream", 23, EVER, "remove it"),
    ("local-storage-capacity-isolation", 25, EVER, "remove it"),
    ("topology-manager-policy-options", 26, EVER, "remove it"),
    ("config-dir", 28, EVER, "use kubelet.config"),
    ("log-text-info-buffer-size log-text-split-stream", 30, EVER, "remove it"),
    ("fail-cgroupv1", 31, EVER, "remove it"),
];

/// Flags with a value that no version in the table's range has removed.
const LASTING: &str = "\
    address allowed-unsafe-sysctls application-metrics-count-limit authentication-token-webhook-cache-ttl \
    authorization-mode authorization-webhook-cache-authorized-ttl authorization-webhook-cache-unauthorized-ttl \
    boot-id-file bootstrap-kubeconfig cert-dir cgroup-driver cgroup-root client-ca-file cloud-provider cluster-dns \
    cluster-domain container-hints container-log-max-files container-log-max-size container-runtime-endpoint \
    containerd cpu-cfs-quota-period cpu-manager-policy cpu-manager-reconcile-period enforce-node-allocatable \
    event-burst event-qps event-storage-age-limit event-storage-event-limit eviction-hard \
    eviction-max-pod-grace-period eviction-minimum-reclaim eviction-pressure-transition-period eviction-soft \
    eviction-soft-grace-period experimental-mounter-path feature-gates file-check-frequency \
    global-housekeeping-interval hairpin-mode healthz-bind-address healthz-port hostname-override \
    housekeeping-interval http-check-frequency image-gc-high-threshold image-gc-low-threshold image-service-endpoint \
    kube-api-burst kube-api-content-type kube-api-qps kube-reserved kube-reserved-cgroup kubeconfig kubelet-cgroups \
    lock-file log-flush-frequency machine-id-file manifest-url manifest-url-header max-open-files max-pods \
    maximum-dead-containers maximum-dead-containers-per-container minimum-container-ttl-duration \
    minimum-image-ttl-duration node-ip node-labels node-status-max-images node-status-update-frequency oom-score-adj \
    pod-cidr pod-manifest-path pod-max-pids pods-per-core port provider-id qos-reserved read-only-port \
    register-with-taints registry-burst registry-qps reserved-cpus resolv-conf root-dir runtime-cgroups \
    runtime-request-timeout storage-driver-buffer-duration storage-driver-db storage-driver-host \
    storage-driver-password storage-driver-table storage-driver-user streaming-connection-idle-timeout \
    sync-frequency system-cgroups system-reserved system-reserved-cgroup tls-cert-file tls-cipher-suites \
    tls-min-version tls-private-key-file v vmodule volume-plugin-dir volume-stats-agg-period";

pub fn accepts(minor: u32, flag: &str) -> bool {
    lifetime(flag).is_none_or(|(_, since, until, _)| (since..until).contains(&minor))
}

fn lifetime(flag: &str) -> Option<(&str, u32, u32, &str)> {
    LIFETIMES.iter().copied().find(|(names, ..)| names.split(' ').any(|name| name == flag))
}

/// Checks words, each with where it comes from. Returns warnings, or the first thing that would make kubelet exit.
pub fn check(words: &[(String, String)], minor: Option<u32>) -> Result<Vec<Finding>> {
    let parsed = Args::parse(words.iter().map(|(word, _)| word.clone()));
    if let Some(&index) = parsed.stray.first() {
        return Err(bad!(
            "{}: kubelet exits on a word that is not a flag or a flag's value; write --name=value, one in each item",
            words[index].1
        ));
    }
    let mut notes = Vec::new();
    for flag in &parsed.flags {
        let (word, origin) = &words[flag.index];
        let warning = check_flag(flag, word, minor).map_err(|why| bad!("{origin}: {why}"))?;
        notes.extend(warning.map(|text| Code::PlanNote.found(format!("{origin}: {text}"))));
    }
    Ok(notes)
}

fn check_flag(flag: &Flag, word: &str, minor: Option<u32>) -> Result<Option<String>, String> {
    let (name, value) = (flag.name.as_str(), flag.value.as_deref().unwrap_or_default());
    if name.contains(char::is_whitespace) {
        return Err("this is one argument with a space in its name; write --name=value, one in each item".into());
    }
    if !word.starts_with("--") && !name.trim_end_matches(|c: char| c.is_ascii_digit()).eq("v") {
        return Err(format!("kubelet exits on -{name}; write --{name}"));
    }
    match (lifetime(name), minor) {
        (Some((_, _, until, remedy)), Some(minor)) if minor >= until => {
            return Err(format!("--{name} was removed in kubelet 1.{until}, and 1.{minor} exits on it; {remedy}"));
        }
        (Some((_, since, _, remedy)), Some(minor)) if minor < since => {
            return Err(format!("--{name} came in kubelet 1.{since}, and 1.{minor} exits on it; {remedy}"));
        }
        (Some(_), _) => {}
        _ if args::is_switch(name) || !word.starts_with("--") => {}
        _ if LASTING.split_whitespace().any(|known| known == name) => {
            if flag.value.is_none() {
                return Err(format!("--{name} needs a value"));
            }
        }
        _ => {
            let near = nearest(name, LASTING.split_whitespace()).unwrap_or_default();
            if name.len() > 5 && strsim::damerau_levenshtein(&name.to_lowercase(), near) <= 1 {
                return Err(format!("kubelet has no flag --{name}, and exits on it; the nearest is --{near}"));
            }
            // kubelet has many rare and hidden flags, so one that the table lacks may still be right.
            return Ok(Some(format!(
                "nodestrap does not know the flag --{name}; if kubelet does not either, it will exit"
            )));
        }
    }
    match name {
        "node-labels" => args::items(value).try_for_each(|label| {
            let (key, value) = label.split_once('=').unwrap_or((label, ""));
            node::check_label(key.trim(), value.trim(), minor)
        })?,
        "register-with-taints" => args::items(value).try_for_each(|taint| taint.parse::<Taint>().map(drop))?,
        "cloud-provider"
            if !matches!(value, "" | "external")
                && minor.is_some_and(|minor| minor >= if value == "aws" { 27 } else { 31 }) =>
        {
            return Err(format!(
                "this kubelet has no cloud provider {value:?}, and exits on it; use --cloud-provider=external with a cloud controller manager"
            ));
        }
        _ => {}
    }
    Ok(None)
}

impl Planner<'_> {
    pub(super) fn check_version(&mut self, version: Option<Version>) -> Result<()> {
        match version {
            Some(version) if version.major != 1 || version.minor < OLDEST => {
                return Err(self.config.wrong(
                    "kubelet.version",
                    format!("kubelet {version} is not supported; use 1.{OLDEST} to 1.{NEWEST}"),
                ));
            }
            Some(version) if version.minor > NEWEST => {
                self.note(format!("kubelet {version} is newer than nodestrap knows, and is treated as 1.{NEWEST}"))
            }
            None => self.note(format!("kubelet's version is not known, so 1.{NEWEST} is assumed; set kubelet.version")),
            Some(_) => {}
        }
        Ok(())
    }
}

#[test]
fn flags_are_judged_by_version() {
    let passes = |line: &str, minor| {
        check(&line.split(' ').map(|word| (word.into(), "kubelet.args".into())).collect::<Vec<_>>(), Some(minor))
            .is_ok()
    };
    for (line, last) in [
        ("--pod-infra-container-image=x", 34),
        ("--container_runtime remote", 26),
        ("--node-labels=node-role.kubernetes.io/a", 15),
        ("--cloud-provider=aws", 26),
        ("--docker-only --docker_root /x", 23),
        ("--iptables-masquerade-bit=14", 30),
    ] {
        assert!(passes(line, last) && !passes(line, last + 1), "{line}");
    }
    assert!(passes("-v 2 -v4 --fail-swap-on=false --max-pods 9", 34));
    for line in
        ["--fail-swap-on false", "stray", "--max-pods", "--node-label=a=b", "--register-with-taints=a=b", "-max-pods=3"]
    {
        assert!(!passes(line, 34), "{line}");
    }
}
