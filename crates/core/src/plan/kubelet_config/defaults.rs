//! The KubeletConfiguration fields that the user's are laid over.

use super::{KubeletConfig, setting};
use crate::cloud::Instance;
use crate::config::{Cluster, Config, Login};
use crate::model::duration::Span;
use crate::model::{args, json, paths};
use crate::plan::fragment::PUBLIC;
use crate::plan::node::Node;
use crate::plan::{Fragment, Inputs, containerd, join};
use anyhow::Result;
use serde_json::{Value, json};
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

/// The start of kubeadm's default service range, 10.96.0.0/12.
const DEFAULT_SERVICE_NETWORK: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 96, 0, 0));
/// By convention, the cluster's DNS service has the tenth address of the service range.
const DNS_OFFSET: u8 = 10;
const STATIC_POD_PATH: &str = "/etc/kubernetes/manifests";
/// The first kubelet that has graceful node shutdown switched on.
const GRACEFUL_SHUTDOWN_SINCE: u32 = 21;
const SHUTDOWN_SECONDS: u64 = 30;
const REST_OF_SHUTDOWN_SECONDS: u64 = 5;
/// The first kubelet that takes its runtime's endpoint from the config file.
const ENDPOINT_FIELD_SINCE: u32 = 27;

/// The defaults of a kubelet that has no config file. Any config file changes these defaults, so the first file that
/// a kubelet gets must spell out the old values for it to go on as before.
pub fn as_without_config_file() -> KubeletConfig {
    let settings = json!({
        "readOnlyPort": 10255,
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
    });
    let mut fragment = Fragment::default();
    fragment.add_note(
        "kubelet ran without --config, so the file that it now gets keeps its old defaults: anonymous access and the \
         read-only port",
    );
    KubeletConfig { settings, fragment }
}

/// The defaults of a node that nodestrap joins to a cluster.
pub fn for_cluster(inputs: &Inputs, cluster: &Cluster, node: &Node) -> Result<KubeletConfig> {
    let Inputs { config, facts, minor, .. } = *inputs;
    let mut settings = json!({
        "authentication": {"anonymous": {"enabled": false}, "webhook": {"enabled": true}},
        "authorization": {"mode": "Webhook"},
        "cgroupDriver": containerd::cgroup_driver(inputs)?,
        "clusterDNS": [cluster_dns(cluster)],
        "clusterDomain": "cluster.local",
        "readOnlyPort": 0,
    });
    let ca = join::plan_ca_file(inputs, cluster)?;
    let mut fragment = ca.fragment;
    json::set(&mut settings, &["authentication", "x509", "clientCAFile"], ca.path);
    if facts.host.resolved_stub {
        // Pods cannot reach systemd-resolved's stub on loopback. This file lists the servers behind it.
        settings["resolvConf"] = "/run/systemd/resolve/resolv.conf".into();
    }

    let managed = config.managed_cluster();
    let runs_static_pods_by_default = managed.is_none_or(|managed| managed.runs_static_pods());
    // By default, add-ons are installed as static pods.
    if runs_static_pods_by_default || !config.addon.is_empty() {
        settings["staticPodPath"] = STATIC_POD_PATH.into();
        // Without the directory kubelet logs an error every second. This file makes the directory exist, and
        // kubelet ignores the file for its leading dot.
        fragment.add_file(&format!("{STATIC_POD_PATH}/.nodestrap"), paths::HEADER.into(), PUBLIC, &[]);
    }
    match managed {
        Some(managed) => {
            let defaults = managed.kubelet_defaults(node.provider_id.as_deref(), minor);
            json::merge(&mut settings, &defaults.fields);
            for (name, value) in defaults.flags {
                fragment.add_flag(name, value);
            }
        }
        None => json::merge(&mut settings, &self_managed_fields(cluster, shutdown_seconds(inputs), minor)),
    }
    if is_graceful_shutdown_off(inputs) || clashes_with_default_shutdown(config, &settings) {
        json::merge(&mut settings, &json!({"shutdownGracePeriod": null, "shutdownGracePeriodCriticalPods": null}));
    }

    if reserves_whole_cpus(inputs) {
        // kubelet exits if either cgroup is named beside a list of reserved CPUs.
        json::merge(&mut settings, &json!({"kubeReservedCgroup": null, "systemReservedCgroup": null}));
    }

    if minor >= ENDPOINT_FIELD_SINCE {
        settings["containerRuntimeEndpoint"] = containerd::endpoint(inputs)?.into();
    } else if inputs.uses_containerd() && inputs.given_flag("container-runtime-endpoint").is_none() {
        fragment.add_flag("container-runtime", "remote");
        fragment.add_flag("container-runtime-endpoint", containerd::endpoint(inputs)?);
    }
    Ok(KubeletConfig { settings, fragment })
}

/// The fields that the machine's drop-ins and `kubelet.config` set.
fn given_fields(inputs: &Inputs) -> Value {
    let mut fields = inputs.machine_settings();
    json::merge(&mut fields, &Value::from(inputs.config.kubelet.config.clone()));
    fields
}

/// Whether a flag, `kubelet.config` or one of the machine's drop-ins sets `reservedSystemCPUs`.
fn reserves_whole_cpus(inputs: &Inputs) -> bool {
    setting(&inputs.args_with(&[]), &given_fields(inputs), "reserved-cpus", "reservedSystemCPUs").is_some()
}

/// Whether a flag, `kubelet.config` or one of the machine's drop-ins switches off the gate for graceful shutdown.
/// kubelet then exits on any grace period.
fn is_graceful_shutdown_off(inputs: &Inputs) -> bool {
    const GATE: &str = "GracefulNodeShutdown";
    let given_args = inputs.args_with(&[]);
    let in_flags = given_args.all("feature-gates").flat_map(args::items).filter_map(|item| item.split_once('='));
    let by_flag = in_flags.filter(|(name, _)| name.trim() == GATE).last();
    match by_flag {
        Some((_, value)) => value.trim().eq_ignore_ascii_case("false"),
        None => given_fields(inputs)["featureGates"][GATE] == false,
    }
}

/// The address of the cluster's DNS service.
fn cluster_dns(cluster: &Cluster) -> IpAddr {
    match cluster.service_range.map_or(DEFAULT_SERVICE_NETWORK, |range| range.network()) {
        IpAddr::V4(network) => IpAddr::V4((network.to_bits() + u32::from(DNS_OFFSET)).into()),
        IpAddr::V6(network) => IpAddr::V6((network.to_bits() + u128::from(DNS_OFFSET)).into()),
    }
}

/// The further defaults for a cluster that no cloud manages.
fn self_managed_fields(cluster: &Cluster, shutdown_seconds: u64, minor: u32) -> Value {
    // Only a kubelet that joins with a bootstrap token has a client certificate of its own to rotate.
    let joins_with_token = matches!(cluster.login(), Some(Login::Token(_) | Login::TokenFile(_)));
    let mut fields = json!({"rotateCertificates": joins_with_token});
    if minor >= GRACEFUL_SHUTDOWN_SINCE {
        fields["shutdownGracePeriod"] = format!("{shutdown_seconds}s").into();
        fields["shutdownGracePeriodCriticalPods"] = "10s".into();
    }
    fields
}

/// The default time for pods to stop in at a shutdown. The rest of that needs a few seconds too before a cloud cuts the power.
fn shutdown_seconds(inputs: &Inputs) -> u64 {
    // A share that the user has given to critical pods might not fit into a shorter total.
    let has_own_share = !given_fields(inputs)["shutdownGracePeriodCriticalPods"].is_null();
    match inputs.facts.instance.as_ref().and_then(Instance::shutdown_limit) {
        Some(limit) if !has_own_share => (limit.as_secs() - REST_OF_SHUTDOWN_SECONDS).min(SHUTDOWN_SECONDS),
        _ => SHUTDOWN_SECONDS,
    }
}

/// Whether the user's shutdown fields rule out the default ones. The default share for critical pods would be fatal
/// beside periods by priority, or beside a total that is no longer than that share.
fn clashes_with_default_shutdown(config: &Config, defaults: &Value) -> bool {
    let user_fields = &config.kubelet.config;
    if user_fields.contains_key("shutdownGracePeriodByPodPriority") {
        return true;
    }
    let Some(total) = user_fields.get("shutdownGracePeriod") else { return false };
    match (duration(total), duration(&defaults["shutdownGracePeriodCriticalPods"])) {
        (Some(total), Some(critical_share)) => total <= critical_share,
        (Some(_), None) => false,
        // A null removes the total, which leaves no room for a share of it.
        (None, _) => true,
    }
}

fn duration(value: &Value) -> Option<Duration> {
    let span: Span = value.as_str()?.parse().ok()?;
    Some(span.duration)
}
