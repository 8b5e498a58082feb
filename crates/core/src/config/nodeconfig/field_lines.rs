//! The line of each field of a NodeConfig, so that a message about one can name it as it does for TOML.

use super::fields::exact_field_of;
use crate::config::layer::join;
use crate::model::limits;
use crate::model::yaml_tree::{self, Kind, Node};
use crate::unit::words;
use serde_json::Value;
use std::collections::BTreeMap;

/// The one list whose items the import splits, so that each word becomes an item of the config's list.
const FLAGS: &str = "spec.kubelet.flags";

/// The lines of one YAML document's fields, which are written as `spec.a.b[0]`. The document itself is "".
#[derive(Debug, Default)]
pub struct FieldLines(BTreeMap<String, usize>);

impl FieldLines {
    /// The lines for each document of a text that is not empty. Documents after a syntax error are left out.
    pub fn of_documents(text: &str) -> Vec<Self> {
        let mut documents = Vec::new();
        // Whoever reads the values reports a syntax error.
        let _ = yaml_tree::each_document(text, |nodes| {
            let is_empty =
                |root: &Node| matches!(&root.kind, Kind::Scalar { value, .. } if ["", "~", "null"].contains(&&**value));
            if let Some(root) = nodes.first().filter(|root| !is_empty(root)) {
                let mut lines = Self::default();
                lines.note(nodes, root, "", root.line);
                documents.push(lines);
            }
            Ok(())
        });
        documents
    }

    /// Notes that `field` is set on `line`, and then the lines of all inside its value, `node`.
    fn note(&mut self, nodes: &[Node], node: &Node, field: &str, line: usize) {
        if field.len() > limits::KEY_BYTES || self.0.len() > limits::CONFIG_VALUES {
            return;
        }
        self.0.insert(field.to_owned(), line);
        match &node.kind {
            Kind::Map(children) => {
                for &[key, value] in children.as_chunks::<2>().0 {
                    if let Kind::Scalar { value: name, .. } = &nodes[key].kind {
                        self.note(nodes, &nodes[value], &join(field, name), nodes[key].line);
                    }
                }
            }
            Kind::List(items) => {
                let repeated = items
                    .iter()
                    .map(|&item| &nodes[item])
                    .flat_map(|item| std::iter::repeat_n(item, items_made_of(field, item)));
                for (index, item) in repeated.enumerate() {
                    self.note(nodes, item, &format!("{field}[{index}]"), item.line);
                }
            }
            Kind::Scalar { .. } | Kind::Alias(_) => {}
        }
    }

    /// The line of a field, or else that of the nearest map or list around it.
    pub fn of_field(&self, field: &str) -> Option<usize> {
        let enclosing = field.rmatch_indices(['.', '[']).map(|(end, _)| &field[..end]);
        let mut candidates = std::iter::once(field).chain(enclosing).chain([""]);
        candidates.find_map(|candidate| self.0.get(candidate).copied())
    }

    /// The line for each key of `config`, which holds the values that were imported from this document.
    pub fn of_keys(&self, config: &Value) -> BTreeMap<String, usize> {
        let mut lines = BTreeMap::new();
        let mut to_visit = vec![(String::new(), config)];
        while let Some((key, value)) = to_visit.pop() {
            if key.len() > limits::KEY_BYTES || lines.len() > limits::CONFIG_VALUES {
                break;
            }
            match value {
                Value::Object(table) => to_visit.extend(table.iter().map(|(name, item)| (join(&key, name), item))),
                Value::Array(items) => {
                    to_visit.extend(items.iter().enumerate().map(|(index, item)| (format!("{key}[{index}]"), item)));
                }
                _ => {}
            }
            if let Some(line) = self.of_field(&exact_field_of(&key)) {
                lines.insert(key, line);
            }
        }
        lines
    }
}

/// How many items of the config's list come from this item of the list at `field`.
fn items_made_of(field: &str, item: &Node) -> usize {
    match &item.kind {
        Kind::Scalar { value, .. } if field == FLAGS => words::split_value(value).len(),
        _ => 1,
    }
}
