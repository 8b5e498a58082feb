//! The keys that describe the node, as users write them.
//!
//! Doc comments here are published in the JSON Schema and the manual. The rules that go beyond a key's type are in
//! `parsed`.

use super::components::Components;
use super::services::{Agent, Labeler, Proxy};
use super::{Origins, table::table};
use crate::image::resolver::{ArchRule, Pin, Rewrite};
use crate::model::{duration::Span, proxy_env::Environment, secret::Secret, version::Version};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::BTreeMap;

table! {
    /// nodestrap's config. Every table is optional.
    Config {
        /// The cluster to join. Leave it out when kubeadm or an existing unit joins the node.
        cluster: Option<Cluster>,
        /// The cloud whose metadata service tells nodestrap about this machine.
        cloud: Cloud,
        /// The Node object. Values take placeholders such as {zone}.
        node: Node,
        /// The programs to install, each pinned by version and hash. Those that are left out come from the machine.
        components: Components,
        /// How kubelet is started.
        kubelet: Kubelet,
        /// containerd's config.
        containerd: Containerd,
        /// How images are named and fetched.
        images: Images,
        /// Manifests to install with their images resolved.
        addon: Vec<Addon>,
        /// Variables by service name. The name "default" reaches every service, and nodestrap's own AWS calls.
        environment: BTreeMap<String, Environment>,
        /// Settings for systemd-resolved.
        dns: Dns,
        /// What to do with EC2's instance-store disks.
        storage: Storage,
        /// How long `apply` waits, when it drains the node, and when it takes kubelet for healthy.
        apply: Apply,
        /// The proxy that serves kube-apiserver's health to load balancers and probes.
        proxy: Proxy,
        /// nodestrap-agent.service, which drains the node before an interruption and reports its problems.
        agent: Agent,
        /// nodestrap-labeler.service, which runs on the control plane and gives spot Nodes their role label.
        labeler: Labeler,
        #[serde(skip)]
        origins: Origins,
    }
}

table! {
    Cluster {
        /// The API server's https:// URL.
        api_server: Option<String>,
        /// A file that holds the cluster's CA.
        ca_file: Option<String>,
        /// The cluster's CA, as PEM or the base64 of PEM.
        ca_data: Option<String>,
        /// "sha256:" and the hash of the CA's public key. The CA is then fetched from cluster-info. While the CA is
        /// being replaced, give several, as a list or with commas between them.
        ca_hash: Option<CaHashes>,
        /// The service range, whose tenth address is the cluster's DNS. Default: 10.96.0.0/12.
        service_cidr: Option<String>,
        /// A bootstrap token, as `kubeadm token create` prints it.
        bootstrap_token: Option<Secret>,
        /// A file that holds a bootstrap token.
        bootstrap_token_file: Option<String>,
        /// The name of an EKS cluster. The node then gets nodeadm's defaults, and signs in with `nodestrap token`.
        eks_name: Option<String>,
        /// Whether the EKS cluster is a local cluster on an Outpost. It needs eks-id.
        eks_outpost: bool,
        /// The ID of an EKS cluster on an Outpost.
        eks_id: Option<String>,
        /// A ready kubeconfig for kubelet.
        kubeconfig: Option<String>,
        /// A credential plugin for kubelet.
        exec: Option<Exec>,
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected text, or a list of texts")]
pub enum CaHashes {
    Text(String),
    List(Vec<String>),
}

table! {
    Exec {
        /// The program.
        command: String,
        /// Its arguments. A later file replaces this list.
        args: Vec<String>,
        /// Its environment.
        env: Environment,
        /// The version of ExecCredential that it prints.
        api_version: String = "client.authentication.k8s.io/v1beta1".into(),
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Provider {
    #[default]
    Auto,
    Aws,
    Azure,
    Gce,
    None,
}

table! {
    Cloud {
        /// With "auto", nodestrap reads the cloud's name from the machine's firmware, and tries no address to find out.
        /// The variable AWS_EC2_METADATA_SERVICE_ENDPOINT or GCE_METADATA_HOST chooses its cloud too.
        provider: Provider,
        /// Whether nodestrap also looks for config in the instance's user data. `--config` turns that off too.
        user_data: bool = true,
        /// The deadline for reading metadata, retries included.
        timeout: Span = Span::secs(15),
        /// The deadline for an answer from the EC2 API, which may not know a new instance yet.
        api_timeout: Span = Span::secs(30),
    }
}

table! {
    Node {
        /// The Node's name, lower-cased. Default: {private-dns-name} on EKS; on Azure and Compute Engine with a
        /// bootstrap token, the name that the cloud's controller manager expects; else {hostname}.
        name: Option<String>,
        /// kubelet's --node-ip. Default on a cloud with [cluster]: the primary address, in the service range's family.
        ip: Option<String>,
        /// The provider ID. Default on a cloud with [cluster]: aws:///{zone}/{instance-id}.
        provider_id: Option<String>,
        /// The Node's labels.
        labels: BTreeMap<String, String>,
        /// Taints, as key=value:Effect or key:Effect.
        taints: Vec<String>,
        /// Labels and taints that only spot instances get.
        spot: Marks,
        /// Labels and taints that only on-demand instances get.
        on_demand: Marks,
    }
}

table! {
    Marks {
        /// Further labels.
        labels: BTreeMap<String, String>,
        /// Further taints.
        taints: Vec<String>,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Launcher {
    #[default]
    Binary,
    Wrapper,
    Docker,
    Podman,
}

table! {
    Kubelet {
        /// The version of the machine's kubelet. It installs nothing; [components.kubelet] does. Default: from the
        /// image tag, else `kubelet --version`.
        version: Option<Version>,
        /// What starts kubelet. "wrapper" is Container Linux's kubelet-wrapper.
        launcher: Launcher,
        /// The launcher's program. Default: the one in kubelet's unit, else the usual place.
        path: Option<String>,
        /// Further arguments, one in each item. They reach kubelet byte for byte.
        args: Vec<String>,
        /// Variables for kubelet.
        environment: Environment,
        /// KubeletConfiguration fields.
        config: Map<String, Value>,
        /// kubelet's image, for every launcher but "binary".
        image: KubeletImage,
        /// Derive maxPods and kubeReserved from the instance type's interfaces. Default: true on EKS.
        eni_max_pods: Option<bool>,
        /// A CEL expression for maxPods, over default_enis, ips_per_eni and max_pods.
        max_pods_expression: Option<String>,
        /// The ECR credential provider's program, or "" for none. Default on EKS: the one in /etc/eks.
        ecr_credential_provider: Option<String>,
        /// The program of the credential provider for Azure Container Registry. It reads /etc/kubernetes/azure.json.
        acr_credential_provider: Option<String>,
        /// The program of the credential provider for Google's registries. All providers must lie in one directory.
        gcp_credential_provider: Option<String>,
    }
}

table! {
    KubeletImage {
        /// The image's name, which takes placeholders such as {arch}.
        url: Option<String>,
        /// The image's tag.
        tag: Option<String>,
        /// Options before `run`: RKT_GLOBAL_ARGS, or docker's and podman's global options.
        runtime_args: Vec<String>,
        /// Options after `run`.
        run_args: Vec<String>,
    }
}

table! {
    Containerd {
        /// Whether nodestrap writes containerd's config. Default: when [cluster], this table or a mirror is given, or
        /// containerd, runc or the CNI plugins are components.
        manage: Option<bool>,
        /// The version of the machine's containerd. It installs nothing; [components.containerd] does. Default:
        /// `containerd --version`.
        version: Option<Version>,
        /// Settings in containerd's own format. They win over the machine's config.toml and over nodestrap's settings.
        config: Map<String, Value>,
        /// Merged over the base OCI runtime spec.
        base_runtime_spec: Map<String, Value>,
        /// Make NVIDIA's runtime the default where it is installed. Default: true on EKS.
        nvidia: Option<bool>,
        /// On EKS, pull images through the SOCI snapshotter if the machine has 4 CPUs and 7 GiB of memory.
        soci: Option<bool>,
    }
}

table! {
    Images {
        /// The architecture that image names are resolved for. Default: this machine's.
        arch: Option<String>,
        /// The sandbox (pause) image. Default: the one in containerd's config, else the one for kubelet's version.
        sandbox: Option<String>,
        /// Images that `apply` pulls ahead of time.
        pull: Vec<String>,
        /// Further YAML keys, flags (without dashes) and variables whose value in a manifest is an image.
        manifest_keys: Vec<String>,
        /// Moves images to another registry. The longest match of whole path segments wins, and applies once.
        rewrite: Vec<Rewrite>,
        /// For images that carry their architecture in the name or tag.
        arch_rule: Vec<ArchRule>,
        /// Fixes an image's tag or digest.
        pin: Vec<Pin>,
        /// Mirrors that containerd tries, in order, for every pod's image.
        mirror: Vec<Mirror>,
        /// Registry logins for `image check` and for pulls by nodestrap.
        auth: Vec<Login>,
    }
}

table! {
    Mirror {
        /// The registry as images name it, such as docker.io, or "*" for all others.
        registry: String,
        /// The mirrors' URLs. One with a path is used as written (override_path).
        endpoints: Vec<String>,
        /// A file with the CA of these mirrors.
        ca_file: Option<String>,
        /// A client certificate's file.
        client_cert: Option<String>,
        /// Its key's file.
        client_key: Option<String>,
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Login {
    /// The registry's or the mirror's host, with its port if it has one.
    pub registry: String,
    /// The user's name.
    pub username: String,
    /// The password.
    pub password: Secret,
}

table! {
    Addon {
        /// A manifest, or a directory of them.
        source: String,
        /// The directory that they are installed in.
        target: String = "/etc/kubernetes/manifests".into(),
    }
}

table! {
    Dns {
        /// Name servers. A later file replaces this list.
        nameservers: Vec<String>,
        /// Search domains. A later file replaces this list.
        domains: Vec<String>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    Raid0,
    Raid10,
    Mount,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Bind {
    Kubelet,
    Containerd,
    PodLogs,
    Soci,
}

table! {
    Storage {
        /// How the disks are used. Without it they are left alone.
        strategy: Option<Strategy>,
        /// An array is mounted at 0 below this, and single disks at 1, 2 and so on.
        mount_path: String = "/mnt/k8s-disks".into(),
        /// Directories that stay off the array. A later file replaces this list.
        disabled_mounts: Vec<Bind>,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Drain {
    #[default]
    Auto,
    Always,
    Never,
}

table! {
    Apply {
        /// The deadline for the Node to register or be Ready.
        timeout: Span = Span::secs(300),
        /// The deadline for containerd, and then kubelet, to become healthy; and after a change, for a sandbox to start
        /// and for the Node to be as Ready as it was.
        health_timeout: Span = Span::secs(90),
        /// How many health checks in a row kubelet must pass. 0 turns the check off, and rollback with it.
        count: u32 = 5,
        /// The time between those checks.
        interval: Span = Span::secs(1),
        /// When `apply` and `rollback` drain the node first. "auto" does so for another minor version of kubelet, another
        /// cgroup driver or CPU or memory manager policy, and a containerd that cannot take over the running pods.
        /// "always" does so for every change of kubelet, containerd, runc or the CNI plugins, or of their settings.
        drain: Drain,
        /// How long that drain may take. If pods remain, nothing is changed.
        drain_timeout: Span = Span::secs(600),
        /// The deadline for finding the CA by its hash.
        discovery_timeout: Span = Span::secs(60),
        /// The deadline for pulling images.
        pull_timeout: Span = Span::secs(300),
        /// How long to wait for another nodestrap to finish.
        lock_timeout: Span = Span::secs(300),
        /// How long a boot of the EKS image waits for the scripts in user data before it starts the node. "0s" turns
        /// the wait off. It counts only in a file on the machine.
        scripts_timeout: Span = Span::secs(1800),
    }
}
