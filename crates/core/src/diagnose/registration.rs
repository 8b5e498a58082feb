//! How far kubelet has come in joining: its request for a certificate, and then its Node.

use crate::kube::{Csr, Node};
use crate::model::finding::{Code, Finding};
use crate::model::{label::Taint, text};
use crate::plan::taints;
use x509_parser::prelude::{FromDer, X509CertificationRequest, parse_x509_pem};

/// How the keys of those taints end that a controller removes once it has prepared the node, such as Cilium's.
const START_UP_TAINTS: [&str; 5] = ["not-ready", "unregistered", "uninitialized", "startup", "network-unavailable"];

/// Why a Node is not Ready in the first seconds of every kubelet, or for as long as it has the last one's silence.
const START_UP_REASONS: [&str; 6] = [
    "pleg has yet to be successful",
    "status check may not have completed yet",
    "CSINode is not yet initialized",
    "missing node capacity",
    "has not reported its state",
    "stopped posting node status",
];

/// Why a kubelet whose bootstrap token works has no client certificate yet, told by its newest request for one.
pub fn missing_certificate(requests: &[Csr], node_name: &str) -> Finding {
    let user = format!("system:node:{node_name}");
    let own_requests = requests.iter().filter(|request| requested_user(request).as_ref() == Some(&user));
    let Some(request) = own_requests.max_by_key(|request| request.metadata.creation_timestamp.as_deref()) else {
        let summary = format!("the token works, but kubelet has not asked for a certificate for {user}");
        return Code::NodeNotRegistered.found(summary);
    };

    let name = &request.metadata.name;
    if request.has_condition("Denied") || request.has_condition("Failed") {
        Code::CsrDenied.found(format!("the certificate request {name} was denied or could not be signed"))
    } else if !request.has_condition("Approved") {
        Code::CsrPending.found(format!("the certificate request {name} has not been approved"))
    } else if request.status.certificate.is_none() {
        Code::CsrPending
            .found(format!("the certificate request {name} is approved but not signed"))
            .remedy("Check the controller manager and its --cluster-signing-* flags.")
    } else {
        Code::NodeNotRegistered
            .found(format!("the certificate request {name} is signed, but kubelet has not fetched it"))
    }
}

/// The common name that a request asks for. Nothing else in it tells which node sent it, as nodes share a token.
fn requested_user(request: &Csr) -> Option<String> {
    let pem_text = text::unbase64(request.spec.request.as_bytes())?;
    let (_, pem) = parse_x509_pem(&pem_text).ok()?;
    let (_, parsed) = X509CertificationRequest::from_der(&pem.contents).ok()?;
    let subject = &parsed.certification_request_info.subject;
    subject.iter_common_name().find_map(|name| name.as_str().ok().map(str::to_owned))
}

/// What tells this machine's Node from that of another machine with the same name.
#[derive(Clone, Copy, Debug, Default)]
pub struct NodeIdentity<'a> {
    pub name: &'a str,
    pub provider_id: Option<&'a str>,
    /// The firmware's UUID, which kubelet reports as `systemUUID`.
    pub system_uuid: Option<&'a str>,
}

/// Reports a Node that does not exist, belongs to another machine, or is not Ready.
pub fn node_problem(node: Option<&Node>, identity: NodeIdentity<'_>) -> Option<Finding> {
    let name = identity.name;
    let Some(node) = node else {
        return Some(Code::NodeNotRegistered.found(format!("kubelet's credentials work, but there is no Node {name}")));
    };

    let other_provider_id = conflicting_id(&node.spec.provider_id, identity.provider_id);
    let other_uuid = conflicting_id(&node.status.node_info.system_uuid, identity.system_uuid);
    if let Some(other) = other_provider_id.or(other_uuid) {
        return Some(Code::NameTaken.found(format!("the Node {name} belongs to another machine, {other}")));
    }

    if node.is_ready() {
        return None;
    }
    let message = match node.condition("Ready") {
        Some(ready) if !ready.message.is_empty() => ready.message.as_str(),
        _ => "kubelet has not reported its state",
    };
    let code = if message.contains("NetworkPluginNotReady") { Code::CniMissing } else { Code::NodeNotReady };
    Some(code.found(format!("the Node {name} is not Ready: {message}")))
}

/// Reports each shortage for which kubelet has set a condition, and so evicts or refuses pods.
pub fn pressure(node: &Node) -> Vec<Finding> {
    let conditions = [
        ("DiskPressure", Code::DiskPressure),
        ("MemoryPressure", Code::MemoryPressure),
        ("PIDPressure", Code::PidsFull),
    ];
    let is_set = |kind: &str| node.condition(kind).is_some_and(|condition| condition.status == "True");
    let name = &node.metadata.name;
    let standing = conditions.into_iter().filter(|(kind, _)| is_set(kind));
    standing
        .map(|(kind, code)| code.found(format!("the Node {name} has {kind}, so kubelet evicts or refuses pods")))
        .collect()
}

/// Whether a finding in kubelet's log can be why its Node is not registered or not Ready. Most only keep pods back.
pub fn keeps_node_back(finding: &Finding) -> bool {
    matches!(finding.code, Code::NodeDenied | Code::CloudProvider | Code::NodeIpMissing | Code::RuntimeStuck)
}

/// What to say of `obstacle` just after kubelet was started. Every kubelet takes some seconds to register its Node and
/// to call it Ready, and its words for that sound like a fault.
pub fn just_after_start(obstacle: Finding) -> Finding {
    let is_passing = match obstacle.code {
        Code::NodeNotRegistered => true,
        Code::NodeNotReady => START_UP_REASONS.iter().any(|reason| obstacle.summary.contains(reason)),
        _ => false,
    };
    if is_passing {
        Code::NodeStarting.found("kubelet has only just started, and its Node is not Ready yet")
    } else {
        obstacle
    }
}

/// The ID on the Node, if both it and this machine's are known and they differ.
fn conflicting_id<'a>(on_node: &'a str, on_machine: Option<&str>) -> Option<&'a str> {
    if on_node.is_empty() || on_machine?.eq_ignore_ascii_case(on_node) {
        return None;
    }
    Some(on_node)
}

/// Reports a Node that lacks one of the `wanted` taints, or still has one of those that `earlier` configs gave it.
/// Any other taint on it is someone else's.
pub fn taint_difference(node: &Node, wanted: &[Taint], earlier: &[Taint]) -> Option<Finding> {
    let is_among = |taints: &[Taint], taint: &Taint| {
        taints.iter().any(|other| other.key == taint.key && other.effect == taint.effect)
    };
    let mut present = node.spec.taints.clone();
    present.retain(|taint| is_among(wanted, taint) || is_among(earlier, taint));
    let mut lasting = wanted.to_vec();
    lasting.retain(|taint| is_among(&present, taint) || !START_UP_TAINTS.iter().any(|end| taint.key.ends_with(end)));

    let name = &node.metadata.name;
    let commands = taints::commands(name, &present, &lasting);
    if commands.is_empty() {
        return None;
    }
    let list = |taints: &[Taint]| if taints.is_empty() { "none".to_owned() } else { taints::flag_value(taints) };
    let summary = format!(
        "the taints of the Node {name} ({}) are not those of its config ({}), and a node cannot change its own",
        list(&present),
        list(&lasting)
    );
    let remedy = format!("As an administrator of the cluster, run `{}`.", commands.join("` and `"));
    Some(Code::TaintsDiffer.found(summary).remedy(remedy))
}
