//! What the node will be like once the planned files are in place.

use super::node::Node;
use super::{Fragment, Inputs, Runtime};
use crate::config::Cluster;
use crate::facts::Facts;
use crate::model::finding::{Code, Finding};
use crate::model::{paths, proxy_env};
use crate::unit::service::Service;
use serde_json::Value;

/// kubelet's service as systemd will see it, with the planned files laid over the machine's.
pub fn kubelet_service(facts: &Facts, planned: &Fragment) -> Service {
    let mut files = facts.files.clone();
    for (path, file) in &planned.files {
        files.insert(path.clone(), file.contents.clone());
    }
    Service::merge(paths::KUBELET, &files)
}

/// What is stored with the generation, for those who later start, watch and diagnose the node.
/// `settings` is the KubeletConfiguration that kubelet will end up with.
pub fn runtime(inputs: &Inputs, service: &Service, settings: &Value, node: &Node, node_name: String) -> Runtime {
    let Inputs { config, facts, .. } = *inputs;
    let mut runtime = Runtime::observe(service, settings, &facts.files, inputs.minor);
    runtime.name = node_name;
    runtime.labels = node.labels.clone();
    runtime.kubelet_version = inputs.version;
    runtime.lifecycle = facts.instance.as_ref().map(|instance| instance.lifecycle.clone());
    if config.storage.strategy.is_some() {
        runtime.storage = Some(config.storage.clone());
    }
    // systemd gives `[environment.default]` to every service, but the service's own variables win.
    for (name, value) in config.environment.get("default").into_iter().flatten() {
        if proxy_env::is_proxy_variable(name) {
            runtime.proxies.entry(name.clone()).or_insert_with(|| value.clone());
        }
    }
    runtime
}

/// Whether kubelet's command names a config or credentials that only a later `kubeadm join` will bring.
pub fn is_awaiting_join(inputs: &Inputs, service: &Service, planned: &Fragment) -> bool {
    let Inputs { config, facts, .. } = *inputs;
    // With `[cluster]`, nodestrap joins the node itself. Only the launcher "binary" is taken to await kubeadm.
    if config.cluster.is_some() || !config.kubelet.launcher.is_binary() {
        return false;
    }
    let will_exist = |path: &str| {
        facts.files.contains_key(path)
            || facts.unreadable.contains(path)
            || planned.files.iter().any(|(planned_path, _)| planned_path == path)
    };
    let args = service.args();
    let lacks_config = args.last("config").is_some_and(|path| !will_exist(path));
    let has_kubeconfig = facts.credentials.kubeconfig;
    let lacks_login = args.last("bootstrap-kubeconfig").is_some() && !has_kubeconfig;
    lacks_config || lacks_login
}

/// A warning if kubelet will reach its API server through an HTTP proxy.
pub fn proxy_warning(inputs: &Inputs, runtime: &Runtime) -> Option<Finding> {
    let configured = inputs.config.cluster.as_ref().and_then(Cluster::server);
    let server = configured.or(inputs.facts.credentials.server.as_deref())?;
    proxy_env::warning(&runtime.proxies, server)
}

/// A warning for a node with taints that is yet to be joined. nodestrap can merge only the taints that it sees now.
pub fn later_join_note(node: &Node) -> Option<Finding> {
    if node.taints.is_empty() {
        return None;
    }
    Some(
        Code::PlanNote.found("taints given to a later `kubeadm join` lose to nodestrap's; put them in node.taints too"),
    )
}
