//! What a kubelet unit and config mean for those who start, watch and diagnose the node.

use super::{effective_config, labels, node, setting, version};
use crate::components::{Build, Component};
use crate::config::{Config, Storage};
use crate::facts::{Applied, Facts, Host};
use crate::model::args::Args;
use crate::model::finding::{Code, Finding};
use crate::model::label::Taint;
use crate::model::paths;
use crate::model::proxy_env::{Environment, is_proxy_variable};
use crate::model::version::Version;
use crate::unit::service::{Files, Service};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

const DEFAULT_HEALTHZ_PORT: u16 = 10248;
/// The first kubelet that by default exits on a machine with cgroup v1.
const REFUSES_CGROUP_V1_SINCE: u32 = 35;

/// How a node's kubelet runs, and who it is. It is kept with each generation.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Runtime {
    /// The Node's name.
    pub name: String,
    pub provider_id: Option<String>,
    pub lifecycle: Option<String>,
    /// The labels that nodestrap gives to kubelet, with the user's value wherever the user sets the same key.
    pub labels: BTreeMap<String, String>,
    /// All the taints that kubelet registers with, whoever set them. None if they were not recorded.
    pub taints: Option<Vec<Taint>>,
    pub kubelet_version: Option<Version>,
    /// The minor version that kubelet was taken to have, where its version was not known.
    pub assumed_kubelet_minor: Option<u32>,
    pub containerd_version: Option<Version>,
    pub kubeconfig: Option<String>,
    pub bootstrap_kubeconfig: Option<String>,
    pub cert_dir: Option<String>,
    /// kubelet's health endpoint, unless it is switched off.
    pub healthz: Option<String>,
    /// containerd's socket, where kubelet uses containerd.
    pub socket: Option<String>,
    /// The variables that choose kubelet's HTTP proxy.
    pub proxies: Environment,
    pub storage: Option<Storage>,
    /// Whether the generation's files include what `kubeadm join` needs of the machine.
    pub prepares_join: bool,
    /// Whether the generation's files hold the settings of nodestrap's own services, if there are any. The first
    /// release kept none.
    pub records_services: bool,
    /// The stored builds that the generation's links lead to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub components: Vec<Build>,
    /// Whether the node is on a cloud, but keeps the identity that it got without regard to that.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keeps_host_identity: bool,
}

impl Runtime {
    pub fn cert_dir(&self) -> &str {
        self.cert_dir.as_deref().unwrap_or(paths::KUBELET_CERTS)
    }

    pub fn build_of(&self, component: Component) -> Option<&Build> {
        self.components.iter().find(|build| build.component == component)
    }

    /// What a later plan takes over from the generation that has this runtime.
    pub fn as_applied(&self) -> Applied {
        Applied {
            kubelet_version: self.kubelet_version,
            containerd_version: self.containerd_version,
            assumed_kubelet_minor: self.assumed_kubelet_minor,
            taints: self.taints.clone(),
            prepares_join: self.prepares_join,
            components: self.components.clone(),
            identity: None,
        }
    }

    /// The files that say who this node is, and that kubelet makes itself.
    pub fn identity(&self) -> Vec<String> {
        let directory = self.cert_dir();
        let mut files = vec![
            paths::current_certificate(directory, "client"),
            paths::current_certificate(directory, "server"),
            format!("{directory}/kubelet.crt"),
            format!("{directory}/kubelet.key"),
        ];
        // kubelet writes its own kubeconfig only if it starts from a bootstrap kubeconfig.
        if self.bootstrap_kubeconfig.is_some() {
            files.extend(self.kubeconfig.clone());
        }
        files
    }

    /// Fills in the fields that can be read from kubelet's unit and its KubeletConfiguration (`settings`), and leaves
    /// the others at their defaults. `minor` is kubelet's minor version.
    pub fn observe(service: &Service, settings: &Value, files: &Files, minor: u32) -> Self {
        let args = service.args();
        Self {
            name: args.last("hostname-override").unwrap_or_default().to_lowercase(),
            provider_id: setting(&args, settings, "provider-id", "providerID"),
            kubeconfig: args.last("kubeconfig").map(String::from),
            bootstrap_kubeconfig: args.last("bootstrap-kubeconfig").map(String::from),
            cert_dir: Some(args.cert_dir()),
            healthz: healthz_url(&args, settings),
            socket: containerd_socket(&args, settings, files, minor),
            proxies: service.variables().into_iter().filter(|(name, _)| is_proxy_variable(name)).collect(),
            ..Self::default()
        }
    }
}

/// Where kubelet answers health checks. None if the port is 0, which switches them off.
fn healthz_url(args: &Args, settings: &Value) -> Option<String> {
    let port = match setting(args, settings, "healthz-port", "healthzPort") {
        Some(text) => text.parse().ok()?,
        None => DEFAULT_HEALTHZ_PORT,
    };
    if port == 0 {
        return None;
    }
    let bound = setting(args, settings, "healthz-bind-address", "healthzBindAddress");
    let address = match bound.and_then(|text| text.parse::<IpAddr>().ok()) {
        Some(address) if !address.is_unspecified() => address,
        _ => IpAddr::V4(Ipv4Addr::LOCALHOST),
    };
    Some(format!("http://{}/healthz", SocketAddr::new(address, port)))
}

/// The path of containerd's socket, if containerd has a unit and is kubelet's runtime.
fn containerd_socket(args: &Args, settings: &Value, files: &Files, minor: u32) -> Option<String> {
    let endpoint = setting(args, settings, "container-runtime-endpoint", "containerRuntimeEndpoint");
    let socket = match &endpoint {
        Some(endpoint) => endpoint.trim_start_matches("unix://"),
        None if minor >= version::WITHOUT_DOCKERSHIM => paths::CONTAINERD_SOCKET,
        // An older kubelet without an endpoint drives Docker itself.
        None => return None,
    };
    let has_unit = Service::merge(paths::CONTAINERD, files).exists;
    (has_unit && is_containerd(socket)).then(|| socket.to_owned())
}

/// Whether a runtime endpoint is taken for containerd's. Its socket may have any path, so every endpoint is, except
/// those of CRI-O and Docker.
pub fn is_containerd(endpoint: &str) -> bool {
    !["crio", "dockershim", "cri-dockerd"].iter().any(|other| endpoint.contains(other))
}

/// What about this machine will make a kubelet with these arguments and settings exit.
pub fn host_refusals(host: &Host, args: &Args, settings: &Value, minor: u32) -> Vec<Finding> {
    let switch = |flag: &str, field: &str| setting(args, settings, flag, field).map(|value| value != "false");
    let refuses_swap = switch("fail-swap-on", "failSwapOn").unwrap_or(true);
    let refuses_cgroup_v1 = switch("fail-cgroupv1", "failCgroupV1").unwrap_or(minor >= REFUSES_CGROUP_V1_SINCE);

    let mut findings = Vec::new();
    if host.swap && refuses_swap {
        findings.push(Code::SwapOn.found(Code::SwapOn.meaning()));
    }
    if host.cgroup_v1 && refuses_cgroup_v1 {
        findings.push(Code::CgroupV1.found(Code::CgroupV1.meaning()));
    }
    findings
}

/// The node's name, labels and kubeconfig, for a machine on which nothing has been applied. It makes no full plan, so
/// a fault in another part of the config does not get in the way.
pub fn without_plan(config: &Config, facts: &Facts) -> Result<Runtime> {
    let service = Service::merge_on_host(paths::KUBELET, &facts.files, &facts.host.hostname);
    let unit_args = service.args();
    let user_args = Args::parse(config.kubelet.args.clone());
    let settings = effective_config(&unit_args, &facts.files);
    let minor = version::known(config, facts).map(|version| version.minor);
    let mut node = node::describe(config, facts, minor)?;
    labels::yield_to_flags(&mut node, &unit_args, &user_args);

    let mut runtime = Runtime::observe(&service, &settings, &facts.files, version::NEWEST);
    runtime.name = node::name_in_force(&node, &user_args, &unit_args, facts);
    runtime.labels = node.labels;
    if let Some(cluster) = &config.cluster {
        runtime.kubeconfig = Some(cluster.kubeconfig().unwrap_or(paths::KUBECONFIG).to_owned());
    }
    Ok(runtime)
}
