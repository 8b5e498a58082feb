//! Turns EKS's NodeConfig into layers of our own config.

use super::{layer::Layer, merge::Origins};
use crate::model::error::{bad, nearest};
use crate::model::json;
use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

pub const MIME_TYPE: &str = "application/node.eks.aws";
const API_VERSION: &str = "node.eks.aws/v1alpha1";
/// Settings that we cannot honour. A later layer may still turn them off, so they are judged after merging.
const UNSUPPORTED: &str = "unsupported";

/// Whether a text is YAML or JSON for nodeadm. A text that is known to be a config needs only to look like YAML.
pub fn looks_like(text: &str, is_config: bool) -> bool {
    let first = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#')).unwrap_or_default();
    let is_yaml = first.starts_with(['{', '%'])
        || first.starts_with("---")
        || first.split_once(':').is_some_and(|(key, _)| !key.contains(['=', '[']));
    is_yaml && (is_config || text.to_lowercase().contains("node.eks.aws/"))
}

pub fn layers(source: &str, text: &str) -> Result<Vec<Layer>> {
    let documents = json::yaml_documents(text).with_context(|| source.to_owned())?;
    let several = documents.len() > 1;
    let import = |(document, number): (Value, usize)| {
        let source = if several { format!("{source} (document {number})") } else { source.to_owned() };
        let mut import = Import { source, document, value: json!({}), warnings: Vec::new() };
        import.run()?;
        let unsupported = import.value.as_object_mut().and_then(|table| table.remove(UNSUPPORTED));
        let mut layer = Layer {
            source: import.source,
            value: import.value,
            warnings: import.warnings,
            is_nodeconfig: true,
            ..Layer::default()
        }
        .checked()?;
        unsupported.into_iter().for_each(|fields| layer.value[UNSUPPORTED] = fields);
        Ok(layer)
    };
    documents.into_iter().zip(1..).map(import).collect()
}

/// Refuses the unsupported settings that are still on after merging, and takes out the markers of the others.
pub fn settle(origins: &mut Origins) -> Result<()> {
    if let Some(node) = origins.merged.get_mut("node") {
        json::drop_nulls(node);
    }
    let fields = origins.merged.as_object_mut().and_then(|table| table.remove(UNSUPPORTED)).unwrap_or_default();
    match fields.as_object().into_iter().flatten().find(|(_, on)| **on == true) {
        Some((field, _)) => {
            let origin = origins.of(&super::layer::join(UNSUPPORTED, field)).unwrap_or_default();
            Err(bad!(
                "{origin}: {field} is not supported (Outposts and SOCI are out of scope); remove it, or keep nodeadm on these nodes"
            ))
        }
        None => Ok(()),
    }
}

const FIELDS: [(&str, &[&str]); 9] = [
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

/// A field, its shape, and our key for it.
const COPIED: [(&str, Shape, &str); 11] = [
    ("spec.cluster.name", TEXT, "cluster.eks-name"),
    ("spec.cluster.apiServerEndpoint", TEXT, "cluster.api-server"),
    ("spec.cluster.certificateAuthority", TEXT, "cluster.ca-data"),
    ("spec.cluster.cidr", TEXT, "cluster.service-cidr"),
    ("spec.kubelet.config", MAP, "kubelet.config"),
    ("spec.kubelet.maxPodsExpression", TEXT, "kubelet.max-pods-expression"),
    ("spec.containerd.baseRuntimeSpec", MAP, "containerd.base-runtime-spec"),
    ("spec.instance.localStorage.mountPath", TEXT, "storage.mount-path"),
    ("spec.instance.environment", MAP, "environment"),
    ("spec.instance.network.nameservers", TEXTS, "dns.nameservers"),
    ("spec.instance.network.domains", TEXTS, "dns.domains"),
];

/// The NodeConfig field behind one of our keys.
pub fn field_of(key: &str) -> Option<&'static str> {
    const CONVERTED: [(&str, &str); 4] = [
        ("spec.kubelet.flags", "kubelet.args"),
        ("spec.containerd.config", "containerd.config"),
        ("spec.instance.localStorage.strategy", "storage.strategy"),
        ("spec.instance.localStorage.disabledMounts", "storage.disabled-mounts"),
    ];
    COPIED
        .iter()
        .map(|(field, _, ours)| (*field, *ours))
        .chain(CONVERTED)
        .find(|(_, ours)| key.starts_with(ours))
        .map(|(field, _)| field)
}

pub fn with_field(key: &str) -> String {
    field_of(key).map_or_else(|| key.into(), |field| format!("{key} (from {field})"))
}

type Shape = (fn(&Value) -> bool, &'static str);
const TEXT: Shape = (Value::is_string, "text; put the value in quotes");
const MAP: Shape = (Value::is_object, "a map");
const FLAG: Shape = (Value::is_boolean, "true or false");
const TEXTS: Shape =
    (|value| value.as_array().is_some_and(|items| items.iter().all(Value::is_string)), "a list of texts");

struct Import {
    source: String,
    document: Value,
    value: Value,
    warnings: Vec<String>,
}

impl Import {
    /// A field's value. As in nodeadm, an empty one counts as not set.
    fn get(&self, field: &str, (fits, shape): Shape) -> Result<Option<Value>> {
        let path: Vec<&str> = field.split('.').filter(|part| !part.is_empty()).collect();
        match json::get(&self.document, &path) {
            Value::Null => Ok(None),
            value if !fits(value) => Err(bad!("{}: {field}: expected {shape}", self.source)),
            value => Ok(Some(value.clone()).filter(|value| ![json!(""), json!([]), Map::new().into()].contains(value))),
        }
    }

    fn set(&mut self, key: &str, value: impl Into<Value>) {
        json::set(&mut self.value, &key.split('.').collect::<Vec<_>>(), value);
    }

    fn run(&mut self) -> Result<()> {
        let found = |field: &str| crate::model::text::excerpt(&self.document[field].to_string(), 60);
        if self.document["kind"] != "NodeConfig" || self.document["apiVersion"] != API_VERSION {
            return Err(bad!(
                "{}: this is YAML, so it must have `apiVersion: {API_VERSION}` and `kind: NodeConfig`, not {} and {}; nodestrap's own config is TOML",
                self.source,
                found("apiVersion"),
                found("kind")
            ));
        }
        for (table, known) in FIELDS {
            let fields = self.get(table, MAP)?.unwrap_or_default();
            for name in
                fields.as_object().into_iter().flat_map(Map::keys).filter(|name| !known.contains(&name.as_str()))
            {
                let (field, near) =
                    (super::layer::join(table, name), nearest(name, known.iter().copied()).unwrap_or_default());
                self.warnings.push(format!(
                    "{}: unknown field {field} is ignored; the nearest known one is {near}",
                    self.source
                ));
            }
        }
        for (field, shape, key) in COPIED {
            self.get(field, shape)?.into_iter().for_each(|value| self.set(key, value));
        }
        if let Some(flags) = self.get("spec.kubelet.flags", TEXTS)? {
            // nodeadm hands these to systemd as one variable, which splits them and strips their quotes.
            let words = json::items(&flags).iter().filter_map(Value::as_str).flat_map(crate::unit::words::split_value);
            self.set("kubelet.args", words.collect::<Vec<_>>());
        }
        if let Some(Value::String(text)) = self.get("spec.containerd.config", TEXT)? {
            self.set(
                "containerd.config",
                json::toml(&text).with_context(|| format!("{}: spec.containerd.config", self.source))?,
            );
        }
        self.storage()?;
        self.switches()
    }

    fn storage(&mut self) -> Result<()> {
        if let Some(Value::String(strategy)) = self.get("spec.instance.localStorage.strategy", TEXT)? {
            self.set("storage.strategy", strategy.to_lowercase());
        }
        if let Some(mounts) = self.get("spec.instance.localStorage.disabledMounts", TEXTS)? {
            // There is never a SOCI mount to disable.
            let names = json::items(&mounts)
                .iter()
                .filter_map(Value::as_str)
                .map(str::to_lowercase)
                .filter(|name| name != "soci");
            self.set(
                "storage.disabled-mounts",
                names.map(|name| name.replace("podlogs", "pod-logs")).collect::<Vec<_>>(),
            );
        }
        Ok(())
    }

    fn switches(&mut self) -> Result<()> {
        if let Some(on) = self.get("spec.featureGates.InstanceIdNodeName", FLAG)? {
            self.set("node.name", (on == true).then_some("{instance-id}"));
        }
        if let Some(on) = self.get("spec.featureGates.FastImagePull", FLAG)? {
            self.value[UNSUPPORTED]["spec.featureGates.FastImagePull"] = on;
        }
        if self.get("spec.cluster.enableOutpost", FLAG)? == Some(true.into()) {
            self.value[UNSUPPORTED]["spec.cluster.enableOutpost"] = true.into();
        } else if self.get("spec.cluster.id", TEXT)?.is_some() {
            self.warnings.push(format!("{}: spec.cluster.id has no effect outside Outposts", self.source));
        }
        Ok(())
    }
}
