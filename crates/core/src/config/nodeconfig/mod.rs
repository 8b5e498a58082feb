//! Turns NodeConfig, the format of EKS's nodeadm, into layers of nodestrap's own config.

mod field_lines;
mod fields;
mod import;

use super::layer::Layer;
use super::{Origins, keys};
use crate::model::{error::describe, fault::Faults, json};
use anyhow::{Context, Result};
use field_lines::FieldLines;
use serde_json::Value;

pub use fields::{field_of, with_field};

/// The content type of a NodeConfig in user data.
pub const MIME_TYPE: &str = "application/node.eks.aws";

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
    let (documents, repeated_key) = read_documents(text).with_context(|| source.to_owned())?;
    let mut lines_of_documents = FieldLines::of_documents(text).into_iter();
    let mut layers = Vec::new();
    for (index, document) in documents.iter().enumerate() {
        let source = if documents.len() > 1 { format!("{source} (document {})", index + 1) } else { source.to_owned() };
        // nodeadm reads only the first document, so nothing that follows it keeps a node from booting there.
        let is_later = index > 0;
        let lines = lines_of_documents.next().unwrap_or_default();
        if is_later && document["kind"] != "NodeConfig" {
            layers.push(Layer::warning(format!("{source} is not a NodeConfig, and is ignored")));
            continue;
        }
        let mut layer = import::layer(&source, document, &lines).unwrap_or_else(Layer::unreadable);
        if is_later {
            layer.warnings.push(format!("{source} is used, though nodeadm reads only the first document"));
        }
        layers.push(layer);
    }
    if let Some(cause) = repeated_key {
        layers.push(Layer::warning(format!("{source}: {cause}; the last value counts, as with nodeadm")));
    }
    Ok(layers)
}

/// The documents of a text, and the words that name the first key which it repeats, if it repeats one.
fn read_documents(text: &str) -> Result<(Vec<Value>, Option<String>)> {
    let error = match json::yaml_documents(text) {
        Ok(documents) => return Ok((documents, None)),
        Err(error) => error,
    };
    // If the text can be read once repeats are allowed, then a repeat was the fault.
    let documents = json::yaml_documents_with_repeated_keys(text)?;
    let cause = describe(&error).trim_start_matches("not valid YAML: ").to_owned();
    Ok((documents, Some(cause)))
}

/// Finishes the import once all layers are merged.
pub(super) fn settle(origins: &mut Origins) -> Result<()> {
    // `InstanceIdNodeName: false` and `strategy: None` set their keys to null, to undo what an earlier layer set.
    for table in ["node", "storage"] {
        if let Some(table) = origins.merged.get_mut(table) {
            json::drop_nulls(table);
        }
    }
    let cluster = &origins.merged["cluster"];
    if !cluster["eks-id"].is_null() && cluster["eks-outpost"] != true {
        origins.warnings.push(format!("{} has no effect outside Outposts", origins.at("cluster.eks-id")));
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
    let mut faults = Faults::default();
    for (key, is_set) in required {
        if !is_set {
            let field = field_of(key).unwrap_or(key);
            faults.add(origins.wrong("cluster", format!("{field} is required")));
        }
    }
    faults.into_result()
}
