//! What a kubelet unit and config mean for those who start, watch and diagnose the node.

use super::setting;
use crate::facts::Host;
use crate::model::finding::{Code, Finding};
use crate::model::proxy_env::{Environment, is_proxy_variable};
use crate::model::{args::Args, paths, version::Version};
use crate::unit::service::{Files, Service};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

/// Kept with each generation.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Runtime {
    pub name: String,
    pub provider_id: Option<String>,
    pub lifecycle: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub kubelet_version: Option<Version>,
    pub kubeconfig: Option<String>,
    pub bootstrap_kubeconfig: Option<String>,
    pub cert_dir: Option<String>,
    /// kubelet's health endpoint, unless it is switched off.
    pub healthz: Option<String>,
    /// containerd's socket, where kubelet uses containerd.
    pub socket: Option<String>,
    /// The variables that choose kubelet's HTTP proxy.
    pub proxies: Environment,
    pub storage: Option<crate::config::Storage>,
}

impl Runtime {
    pub fn cert_dir(&self) -> &str {
        self.cert_dir.as_deref().unwrap_or(paths::KUBELET_CERTS)
    }

    /// The files that say who this node is, and that kubelet makes itself.
    pub fn identity(&self) -> Vec<String> {
        let issued = ["client", "server"].map(|role| paths::current_certificate(self.cert_dir(), role));
        let self_signed = ["crt", "key"].map(|ending| format!("{}/kubelet.{ending}", self.cert_dir()));
        let kubeconfig = self.bootstrap_kubeconfig.as_ref().and(self.kubeconfig.clone());
        issued.into_iter().chain(self_signed).chain(kubeconfig).collect()
    }

    /// The part that kubelet's merged unit and its config tell.
    pub fn observe(service: &Service, config: &Value, files: &Files, minor: u32) -> Self {
        let args = service.args();
        let setting = |flag, field| setting(&args, config, flag, field);
        let port = setting("healthz-port", "healthzPort")
            .map_or(Some(10248), |port| port.parse().ok())
            .filter(|&port| port != 0);
        let host = setting("healthz-bind-address", "healthzBindAddress").and_then(|text| text.parse::<IpAddr>().ok());
        let host = host.filter(|host| !host.is_unspecified()).unwrap_or([127, 0, 0, 1].into());
        let endpoint = setting("container-runtime-endpoint", "containerRuntimeEndpoint");
        let socket =
            endpoint.as_deref().map_or(paths::CONTAINERD_SOCKET, |endpoint| endpoint.trim_start_matches("unix://"));
        let has_containerd = Service::merge(paths::CONTAINERD, files).exists && (endpoint.is_some() || minor >= 24);
        Self {
            name: args.last("hostname-override").unwrap_or_default().to_lowercase(),
            provider_id: setting("provider-id", "providerID"),
            kubeconfig: args.last("kubeconfig").map(Into::into),
            bootstrap_kubeconfig: args.last("bootstrap-kubeconfig").map(Into::into),
            cert_dir: Some(args.cert_dir()),
            healthz: port.map(|port| format!("http://{}/healthz", SocketAddr::new(host, port))),
            socket: (has_containerd && is_containerd(socket)).then(|| socket.into()),
            proxies: service.variables().into_iter().filter(|(name, _)| is_proxy_variable(name)).collect(),
            ..Self::default()
        }
    }
}

/// What this kubelet will not put up with on this machine.
pub fn host_refusals(host: &Host, args: &Args, config: &Value, minor: u32) -> Vec<Finding> {
    let is_on = |flag, field, default| setting(args, config, flag, field).map_or(default, |value| value != "false");
    let swap = host.swap && is_on("fail-swap-on", "failSwapOn", true);
    let cgroups = host.cgroup_v1 && is_on("fail-cgroupv1", "failCgroupV1", minor >= 35);
    [(swap, Code::SwapOn), (cgroups, Code::CgroupV1)]
        .iter()
        .filter(|(found, _)| *found)
        .map(|(_, code)| code.found(code.meaning()))
        .collect()
}

/// The node's name, labels and kubeconfig where nothing has been applied, and so the rest of a plan does not matter.
pub fn without_plan(config: &crate::config::Config, facts: &crate::facts::Facts) -> anyhow::Result<Runtime> {
    let service = Service::merge(paths::KUBELET, &facts.files).on_host(&facts.host.hostname);
    let settings = super::effective_config(&service.args(), &facts.files);
    let mut runtime = Runtime::observe(&service, &settings, &facts.files, super::NEWEST);
    let minor = config.kubelet_version().or(facts.host.kubelet_version).map(|version| version.minor);
    let node = super::node::describe(config, facts, minor)?;
    runtime.name = super::node::name_in_force(&node, &Args::parse(config.kubelet.args.clone()), &service.args(), facts);
    runtime.labels = node.labels;
    if let Some(cluster) = &config.cluster {
        runtime.kubeconfig = Some(cluster.kubeconfig.clone().unwrap_or_else(|| paths::KUBECONFIG.into()));
    }
    Ok(runtime)
}

/// Whether a runtime endpoint is not that of one of the other runtimes.
pub fn is_containerd(endpoint: &str) -> bool {
    !["crio", "dockershim", "cri-dockerd"].iter().any(|other| endpoint.contains(other))
}
