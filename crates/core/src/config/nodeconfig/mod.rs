//! Turns NodeConfig, the format of EKS's nodeadm, into layers of nodestrap's own config.

mod fields;
mod import;

use super::layer::{Layer, join};
use super::{Origins, keys};
use crate::model::{error::bad, json};
use anyhow::{Context, Result};

pub use fields::{field_of, with_field};

/// The content type of a NodeConfig in user data.
pub const MIME_TYPE: &str = "application/node.eks.aws";

/// A table that a layer carries beside the config's keys: the fields that nodestrap cannot honour, each on or off.
/// A later layer may still turn one off, so they are judged after merging.
const UNSUPPORTED: &str = "unsupported";

/// Whether a text starts like YAML or JSON, and so is not TOML.
pub fn looks_like_yaml(text: &str) -> bool {
    let mut lines = text.lines().map(str::trim);
    let first = lines.find(|line| !line.is_empty() && !line.starts_with('#')).unwrap_or_default();
    // In TOML a colon can only come after a `=`, or inside a table's header.
    let is_mapping = first.split_once(':').is_some_and(|(key, _)| !key.contains(['=', '[']));
    let is_json_object = first.starts_with('{');
    let is_directive_or_document_start = first.starts_with('%') || first.starts_with("---");
    is_mapping || is_json_object || is_directive_or_document_start
}

/// Whether a text names NodeConfig's API group, which tells it from YAML for other programs.
pub fn names_api_group(text: &str) -> bool {
    text.to_lowercase().contains("node.eks.aws/")
}

/// One layer for each document in a YAML or JSON text.
pub fn layers(source: &str, text: &str) -> Result<Vec<Layer>> {
    let documents = json::yaml_documents(text).with_context(|| source.to_owned())?;
    let mut layers = Vec::new();
    for (index, document) in documents.iter().enumerate() {
        let source = if documents.len() > 1 { format!("{source} (document {})", index + 1) } else { source.to_owned() };
        layers.push(import::layer(&source, document)?);
    }
    Ok(layers)
}

/// Finishes the import once all layers are merged: takes out the markers that NodeConfig layers carry, and refuses
/// the unsupported fields that are still on.
pub(super) fn settle(origins: &mut Origins) -> Result<()> {
    // `InstanceIdNodeName: false` sets `node.name` to null, to undo what an earlier layer set.
    if let Some(node) = origins.merged.get_mut("node") {
        json::drop_nulls(node);
    }
    let unsupported = origins.merged.as_object_mut().and_then(|table| table.remove(UNSUPPORTED));
    let Some(serde_json::Value::Object(fields)) = unsupported else { return Ok(()) };
    for (field, is_on) in &fields {
        if is_on.as_bool() == Some(true) {
            let origin = origins.of(&join(UNSUPPORTED, field)).unwrap_or_default();
            return Err(bad!(
                "{origin}: {field} is not supported (Outposts and SOCI are out of scope); remove it, or keep nodeadm on these nodes"
            ));
        }
    }
    Ok(())
}

/// Refuses a `[cluster]` from a NodeConfig that lacks a field which nodeadm requires. The message names the field,
/// since a NodeConfig's author does not know nodestrap's keys.
pub(super) fn check_required_cluster_fields(cluster: &keys::Cluster, origins: &Origins) -> Result<()> {
    // A TOML layer may give the CA in another form than the NodeConfig's.
    let has_ca = cluster.ca_data.is_some() || cluster.ca_file.is_some() || cluster.ca_hash.is_some();
    let required = [
        ("cluster.eks-name", cluster.eks_name.is_some()),
        ("cluster.api-server", cluster.api_server.is_some()),
        ("cluster.ca-data", has_ca),
        ("cluster.service-cidr", cluster.service_cidr.is_some()),
    ];
    for (key, is_set) in required {
        if !is_set {
            let field = field_of(key).unwrap_or(key);
            return Err(origins.wrong("cluster", format!("{field} is required")));
        }
    }
    Ok(())
}
