//! What makes a node the same as one that nodeadm, EKS's own bootstrapper, has set up.
//!
//! `minor` is kubelet's minor version throughout.

pub mod ecr;
pub mod leftovers;
pub mod outpost;
pub mod pod_limit;
pub mod soci;

use crate::cloud::{CloudFile, ContainerdDefaults, KubeletDefaults, MachinePlan};
use crate::config::Config;
use crate::facts::{Facts, Host};
use crate::model::finding::{Code, Finding};
use crate::model::{json, kubeconfig::Kubeconfig};
use crate::unit::service::Service;
use anyhow::Result;
pub use pod_limit::wants_eni_limits;
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// EKS lets an instance register only under its private DNS name.
pub const NODE_NAME: &str = "{private-dns-name}";
/// The EKS machine image has this image baked in; no registry serves it.
pub const SANDBOX_IMAGE: &str = "localhost/kubernetes/pause:latest";
/// The stock unit of the EKS machine image does not start without this file.
pub const STOCK_ENVIRONMENT: &str = "/etc/eks/kubelet/environment";
/// The variable in that file through which nodeadm passes kubelet's arguments.
pub const ARGUMENTS_VARIABLE: &str = "NODEADM_KUBELET_ARGS";

/// The minor versions at which nodeadm changes what it writes.
const DEFAULT_API_RATE_SINCE: u32 = 27;
const NO_PROVIDER_GATE_SINCE: u32 = 28;
const DROP_INS_SINCE: u32 = 29;
const CDI_SINCE: u32 = 32;
const DYNAMIC_RESOURCES_SINCE: u32 = 33;
const MUTABLE_CSI_COUNT_SINCE: u32 = 34;
const GRACEFUL_SHUTDOWN_SINCE: u32 = 34;
const GPU_LABEL_SINCE: u32 = 35;

const CIPHER_SUITES: [&str; 8] = [
    "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
    "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305",
    "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
    "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
    "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305",
    "TLS_RSA_WITH_AES_128_GCM_SHA256",
    "TLS_RSA_WITH_AES_256_GCM_SHA384",
];

/// The labels that nodeadm gives to a node.
pub fn node_labels(host: &Host, minor: u32) -> BTreeMap<String, String> {
    let mut labels = BTreeMap::new();
    if host.nvidia_gpu && minor >= GPU_LABEL_SINCE {
        labels.insert("nvidia.com/gpu.present".into(), "true".into());
    }
    labels
}

/// The fields and flags that nodeadm gives to kubelet, beyond those that every node gets.
pub fn kubelet_defaults(provider_id: Option<&str>, minor: u32) -> KubeletDefaults {
    let mut fields = json!({
        "address": "0.0.0.0",
        "authentication": {"webhook": {"cacheTTL": "2m0s"}},
        "authorization": {"webhook": {"cacheAuthorizedTTL": "5m0s", "cacheUnauthorizedTTL": "30s"}},
        "cgroupRoot": "/",
        "evictionHard": {"memory.available": "100Mi", "nodefs.available": "10%", "nodefs.inodesFree": "5%"},
        "featureGates": {"RotateKubeletServerCertificate": true},
        "hairpinMode": "hairpin-veth",
        "kubeReservedCgroup": "/runtime",
        "logging": {"verbosity": 2},
        "protectKernelDefaults": true,
        "serializeImagePulls": false,
        "serverTLSBootstrap": true,
        "systemReservedCgroup": "/system",
        "tlsCipherSuites": CIPHER_SUITES,
    });
    if minor < DEFAULT_API_RATE_SINCE {
        json::merge(&mut fields, &json!({"kubeAPIQPS": 10, "kubeAPIBurst": 20}));
    }
    if minor < NO_PROVIDER_GATE_SINCE {
        fields["featureGates"]["KubeletCredentialProviders"] = true.into();
    }
    if minor >= DYNAMIC_RESOURCES_SINCE {
        fields["featureGates"]["DynamicResourceAllocation"] = true.into();
    }
    if minor >= MUTABLE_CSI_COUNT_SINCE {
        fields["featureGates"]["MutableCSINodeAllocatableCount"] = true.into();
    }
    if minor >= GRACEFUL_SHUTDOWN_SINCE {
        fields["shutdownGracePeriod"] = "2m30s".into();
        fields["shutdownGracePeriodCriticalPods"] = "30s".into();
    }
    if let Some(provider_id) = provider_id {
        fields["providerID"] = provider_id.into();
    }
    let flags = vec![("cloud-provider", "external"), ("runtime-cgroups", "/runtime.slice/containerd.service")];
    KubeletDefaults { fields, flags }
}

/// What nodeadm sets in containerd's config.
pub fn containerd_defaults(config: &Config, facts: &Facts, minor: u32) -> ContainerdDefaults {
    ContainerdDefaults {
        discard_unpacked_layers: true,
        enable_cdi: minor >= CDI_SINCE,
        cni: json!({"bin_dir": "/opt/cni/bin", "conf_dir": "/etc/cni/net.d"}),
        has_base_runtime_spec: true,
        prefers_nvidia: true,
        keys: if soci::is_used(config, facts) { soci::containerd_keys() } else { json!({}) },
    }
}

/// Whether kubelet is to read its drop-in directory for the sake of a file that the user has put there. nodeadm has
/// kubelet read that directory only if the NodeConfig has kubelet config of its own.
pub fn reads_kubelet_drop_ins(config: &Config, facts: &Facts, minor: u32) -> bool {
    minor >= DROP_INS_SINCE && !config.kubelet.config.is_empty() && leftovers::has_users_kubelet_drop_in(facts)
}

/// The files for SOCI, for an Outpost, and for a node that nodeadm has set up before.
pub fn plan_machine(config: &Config, facts: &Facts, containerd_socket: &str) -> Result<MachinePlan> {
    let mut plan = MachinePlan::default();
    soci::plan(&mut plan, config, facts, containerd_socket)?;
    outpost::plan(&mut plan, config, facts);
    leftovers::plan(&mut plan, config, facts);
    Ok(plan)
}

/// The `exec` section of a kubeconfig that signs in with the instance's IAM role, through `nodestrap token`.
pub fn exec_section(cluster_name: &str, config: &Config, facts: &Facts) -> Result<Value> {
    let Some(instance) = facts.instance.as_ref().filter(|instance| instance.details.aws().is_some()) else {
        let why = "an EKS node must be an EC2 instance, and this machine is not on AWS";
        return Err(config.wrong("cluster.eks-name", why));
    };
    Ok(json!({
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "command": facts.host.nodestrap.as_deref().unwrap_or("/usr/bin/nodestrap"),
        "args": ["token", "--cluster-name", cluster_name, "--region", instance.region],
    }))
}

/// The file through which nodeadm passes its arguments, if this kubelet unit reads that file. The list of arguments is
/// left empty, since nodestrap's are in its own drop-in.
pub fn stock_environment_file(unit: &Service) -> Option<CloudFile> {
    let is_read = unit.environment_files.iter().any(|path| path == STOCK_ENVIRONMENT);
    is_read.then(|| CloudFile { path: STOCK_ENVIRONMENT, contents: format!("{ARGUMENTS_VARIABLE}=\n") })
}

/// The finding for a 401, if this kubeconfig signs in with the instance's IAM role.
///
/// The credential plugins that do so, `nodestrap token` and `aws eks get-token`, are known by their `--cluster-name`.
pub fn role_not_admitted(kubeconfig: &Kubeconfig) -> Option<Finding> {
    let arguments = kubeconfig.exec.as_ref()?.args.as_ref()?;
    if !arguments.iter().any(|word| word.starts_with("--cluster-name")) {
        return None;
    }
    let summary = format!("{} does not accept this instance's role (401)", kubeconfig.server);
    Some(Code::EksRoleNotAdmitted.found(summary))
}
