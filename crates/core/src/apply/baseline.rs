//! What works on a node before a change. The change must leave all of that working.

use super::verdict::Step;
use crate::components::Component;
use crate::containerd::Settings;
use crate::kube::Node;
use crate::model::finding::{Code, Finding};
use crate::model::{paths, version::Version};
use crate::plan::Runtime;
use crate::state::{Generation, Outcome};
use jiff::Timestamp;
use std::collections::BTreeSet;
use std::net::IpAddr;
use url::{Host, Url};

/// The name by which CRI asks for the default runtime handler.
pub const DEFAULT_HANDLER: &str = "";

/// The reason of a generation that cannot count as good yet, though kubelet is healthy with it.
pub const NOT_SEEN_IN_CLUSTER: &str = "the node has not been seen in its cluster with these files";

/// How far a node is in its cluster, given that the API server accepts its credentials.
///
/// A Node keeps what it last heard, so that counts only while a healthy kubelet runs and it is from this boot.
pub fn standing(node: Option<&Node>, is_kubelet_healthy: bool, boot_id: &str) -> Step {
    let Some(node) = node else { return Step::Credentials };
    // The cluster sets the condition to Unknown once kubelet has been silent for too long.
    let is_heard = node.condition("Ready").is_some_and(|ready| ready.status != "Unknown");
    if !is_kubelet_healthy || !is_heard || node.status.node_info.boot_id != boot_id {
        return Step::Credentials;
    }
    if node.is_ready() { Step::Ready } else { Step::Registered }
}

/// Says so if the Node shows another version of kubelet or containerd than the component that `runtime` has for it.
pub fn other_version_on(node: &Node, runtime: &Runtime) -> Option<String> {
    let info = &node.status.node_info;
    let shown_containerd = info.runtime_version.strip_prefix("containerd://").unwrap_or_default();
    let shown = [(Component::Kubelet, info.kubelet_version.as_str()), (Component::Containerd, shown_containerd)];
    shown.into_iter().find_map(|(component, text)| {
        let build = runtime.build_of(component)?;
        // kubelet reports the version `Unknown` while containerd does not answer it.
        let is_other = !text.is_empty() && Version::parse(text) != build.release();
        is_other.then(|| format!("the Node shows {component} {}, not {}", text.trim_start_matches('v'), build.version))
    })
}

/// Tells a restarted kubelet's report on its Node from the one that the kubelet before it left there.
#[derive(Debug)]
pub struct Freshness {
    restarted_at: Timestamp,
    /// The renewal times that the Node's Lease has shown since the restart.
    lease_times: BTreeSet<String>,
}

impl Freshness {
    pub fn since(restarted_at: Timestamp) -> Self {
        Self { restarted_at, lease_times: BTreeSet::new() }
    }

    /// Notes the `renewTime` that the Node's Lease has at the moment.
    pub fn see_lease(&mut self, renew_time: &str) {
        self.lease_times.insert(renew_time.to_owned());
    }

    /// Whether the status of `node` is what the new kubelet says.
    pub fn is_fresh(&self, node: &Node) -> bool {
        // kubelet takes the heartbeat from this machine's clock, in whole seconds.
        let heartbeat = node.condition("Ready").and_then(|ready| ready.last_heartbeat_time);
        let has_reported = heartbeat.is_some_and(|time| time.as_second() >= self.restarted_at.as_second());
        // Some releases report nothing after a restart unless the status differs. Two renewals of the Lease, beyond the
        // time first seen, span a whole round of status updates, so kubelet has had its chance to say otherwise.
        let has_let_it_stand = self.lease_times.len() > 2;
        has_reported || has_let_it_stand
    }
}

/// The runtime handlers that a restart of containerd puts at risk: the default one, and each that is defined both
/// before and after the change, and differently.
pub fn handlers_at_risk(before: Option<&Settings>, after: Option<&Settings>) -> Vec<String> {
    let mut handlers = vec![DEFAULT_HANDLER.to_owned()];
    let (Some(before), Some(after)) = (before, after) else { return handlers };
    for (name, old) in &before.runtimes {
        let stays_default = *name == before.default_runtime && *name == after.default_runtime;
        if !stays_default && after.runtimes.get(name).is_some_and(|new| new != old) {
            handlers.push(name.clone());
        }
    }
    handlers
}

/// The first error that containerd shows `after` a change and did not show `before` it.
pub fn new_fault<'a>(before: &[Finding], after: &'a [Finding]) -> Option<&'a Finding> {
    // Summaries name paths and versions that a change may alter, so an old fault is known by its code.
    let is_old = |fault: &Finding| before.iter().any(|old| old.is_error() && old.code == fault.code);
    // containerd pulls a missing sandbox image when it needs it, which only starting a sandbox can test.
    after.iter().find(|fault| fault.is_error() && fault.code != Code::SandboxMissing && !is_old(fault))
}

/// Whether a change that restarts these units can itself cut the old login off from the API server at `server`: by way
/// of this machine's network settings, or because that server is a pod of this machine, whose address is `own_address`.
pub fn may_cause_outage(restarts: &BTreeSet<String>, server: &str, own_address: Option<IpAddr>) -> bool {
    if restarts.contains(paths::RESOLVED) || restarts.contains(paths::SYSCTL) {
        return true;
    }
    let Ok(url) = Url::parse(server) else { return false };
    let address = match url.host() {
        Some(Host::Ipv4(address)) => IpAddr::V4(address),
        Some(Host::Ipv6(address)) => IpAddr::V6(address),
        Some(Host::Domain(name)) => return name == "localhost",
        None => return false,
    };
    address.is_loopback() || Some(address) == own_address
}

/// Whether the node lost touch with its cluster in this generation or an earlier one, and has not been seen there since.
pub fn is_out_of_touch(generation: &Generation) -> bool {
    generation.outcome == Outcome::Written && generation.reason.is_some()
}
