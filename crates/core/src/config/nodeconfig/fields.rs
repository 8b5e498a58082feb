//! NodeConfig's fields, and the keys of nodestrap's config that they become.

use serde_json::Value;

/// The names that each map of a NodeConfig may hold. "" is the document itself.
pub const KNOWN_FIELDS: [(&str, &[&str]); 9] = [
    ("", &["apiVersion", "kind", "metadata", "spec", "status"]),
    ("spec", &["cluster", "containerd", "featureGates", "instance", "kubelet"]),
    ("spec.cluster", &["name", "apiServerEndpoint", "certificateAuthority", "cidr", "enableOutpost", "id"]),
    ("spec.kubelet", &["config", "flags", "maxPodsExpression"]),
    ("spec.containerd", &["config", "baseRuntimeSpec"]),
    ("spec.instance", &["localStorage", "environment", "network"]),
    ("spec.instance.localStorage", &["strategy", "mountPath", "disabledMounts"]),
    ("spec.instance.network", &["nameservers", "domains"]),
    ("spec.featureGates", &["InstanceIdNodeName", "FastImagePull"]),
];

/// The type of value that a field takes.
#[derive(Clone, Copy)]
pub enum Shape {
    Text,
    /// A list of texts. An item that was left blank counts as none, as in nodeadm.
    Texts,
    Map,
    Boolean,
}

impl Shape {
    pub fn fits(self, value: &Value) -> bool {
        match self {
            Self::Text => value.is_string(),
            Self::Texts => {
                value.as_array().is_some_and(|items| items.iter().all(|item| item.is_string() || item.is_null()))
            }
            Self::Map => value.is_object(),
            Self::Boolean => value.is_boolean(),
        }
    }

    /// What follows "expected" in a message about a value of another type.
    pub fn description(self) -> &'static str {
        match self {
            Self::Text => "text; put the value in quotes",
            Self::Texts => "a list of texts",
            Self::Map => "a map",
            Self::Boolean => "true or false",
        }
    }
}

/// A NodeConfig field, and the config key that takes its value.
#[derive(Clone, Copy)]
pub struct Mapping {
    pub field: &'static str,
    pub shape: Shape,
    pub key: &'static str,
}

impl Mapping {
    const fn new(field: &'static str, shape: Shape, key: &'static str) -> Self {
        Self { field, shape, key }
    }
}

/// The fields whose values are taken over as they are.
pub const COPIED: [Mapping; 12] = [
    Mapping::new("spec.cluster.name", Shape::Text, "cluster.eks-name"),
    Mapping::new("spec.cluster.apiServerEndpoint", Shape::Text, "cluster.api-server"),
    Mapping::new("spec.cluster.certificateAuthority", Shape::Text, "cluster.ca-data"),
    Mapping::new("spec.cluster.cidr", Shape::Text, "cluster.service-cidr"),
    Mapping::new("spec.cluster.id", Shape::Text, "cluster.eks-id"),
    Mapping::new("spec.featureGates.FastImagePull", Shape::Boolean, "containerd.soci"),
    Mapping::new("spec.kubelet.config", Shape::Map, "kubelet.config"),
    Mapping::new("spec.kubelet.maxPodsExpression", Shape::Text, "kubelet.max-pods-expression"),
    Mapping::new("spec.containerd.baseRuntimeSpec", Shape::Map, "containerd.base-runtime-spec"),
    Mapping::new("spec.instance.localStorage.mountPath", Shape::Text, "storage.mount-path"),
    Mapping::new("spec.instance.network.nameservers", Shape::Texts, "dns.nameservers"),
    Mapping::new("spec.instance.network.domains", Shape::Texts, "dns.domains"),
];

pub const ENABLE_OUTPOST: Mapping = Mapping::new("spec.cluster.enableOutpost", Shape::Boolean, "cluster.eks-outpost");
pub const ENVIRONMENT: Mapping = Mapping::new("spec.instance.environment", Shape::Map, "environment");
pub const KUBELET_FLAGS: Mapping = Mapping::new("spec.kubelet.flags", Shape::Texts, "kubelet.args");
pub const CONTAINERD_CONFIG: Mapping = Mapping::new("spec.containerd.config", Shape::Text, "containerd.config");
pub const STORAGE_STRATEGY: Mapping =
    Mapping::new("spec.instance.localStorage.strategy", Shape::Text, "storage.strategy");
pub const DISABLED_MOUNTS: Mapping =
    Mapping::new("spec.instance.localStorage.disabledMounts", Shape::Texts, "storage.disabled-mounts");

/// The fields whose values the import must convert.
const CONVERTED: [Mapping; 6] =
    [ENABLE_OUTPOST, ENVIRONMENT, KUBELET_FLAGS, CONTAINERD_CONFIG, STORAGE_STRATEGY, DISABLED_MOUNTS];

/// The NodeConfig field behind a config key, or behind the table or list that holds the key.
pub fn field_of(key: &str) -> Option<&'static str> {
    let mapping = COPIED.into_iter().chain(CONVERTED).find(|mapping| key.starts_with(mapping.key))?;
    Some(mapping.field)
}

/// The very field behind a config key: `spec.kubelet.config.maxPods` for `kubelet.config.maxPods`. For a key that no
/// field maps to, such as `cluster`, it is the field of that name below `spec`.
pub fn exact_field_of(key: &str) -> String {
    let mut mappings = COPIED.into_iter().chain(CONVERTED);
    let mapped = mappings.find_map(|mapping| Some(format!("{}{}", mapping.field, key.strip_prefix(mapping.key)?)));
    mapped.unwrap_or_else(|| format!("spec.{key}"))
}

/// A config key as a message shows it to a NodeConfig's author: `kubelet.args[0] (from spec.kubelet.flags)`.
pub fn with_field(key: &str) -> String {
    match field_of(key) {
        Some(field) => format!("{key} (from {field})"),
        None => key.to_owned(),
    }
}
