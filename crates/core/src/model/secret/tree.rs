//! YAML, JSON and TOML as one kind of tree, in which each scalar knows where it stands in the text.

use crate::model::limits;
use crate::model::yaml_tree::{self, Kind, Node};
use std::ops::Range;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// How many times the size of a YAML text its trees may take. Only aliases lead past that, and such a text is masked by
/// shape alone.
const MOST_GROWTH: usize = 100;

#[derive(Debug)]
pub(super) enum Value {
    Scalar {
        text: String,
        bytes: Range<usize>,
    },
    List(Vec<Value>),
    /// Keys with their values. A key that is written twice is there twice.
    Table(Vec<(String, Value)>),
}

impl Value {
    /// The text of a scalar.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    /// The text of the scalar that a table holds under `key`.
    pub fn text_at(&self, key: &str) -> Option<&str> {
        let Self::Table(entries) = self else { return None };
        let (_, value) = entries.iter().find(|(name, _)| name == key)?;
        value.text()
    }
}

/// The documents in a text. None if it is neither TOML, nor YAML or JSON with a table or a list in it.
pub(super) fn parse(text: &str) -> Option<Vec<Value>> {
    // TOML goes first, since YAML would take much of it for one long string.
    if let Ok(table) = DeTable::parse(text) {
        return Some(vec![from_toml_table(table.get_ref(), text)]);
    }
    let mut reader = YamlReader { bytes_left: text.len() * MOST_GROWTH };
    let mut documents = Vec::new();
    let parsed = yaml_tree::each_document(text, |nodes| {
        documents.push(reader.value(nodes, 0, 0));
        Ok(())
    });
    parsed.ok()?;
    let documents: Vec<Value> = documents.into_iter().collect::<Option<_>>()?;
    let has_structure = documents.iter().any(|document| document.text().is_none());
    has_structure.then_some(documents)
}

fn from_toml_table(table: &DeTable, source: &str) -> Value {
    let entries = table.iter().map(|(key, value)| (key.get_ref().to_string(), from_toml(value, source)));
    Value::Table(entries.collect())
}

fn from_toml(value: &Spanned<DeValue>, source: &str) -> Value {
    let bytes = value.span();
    match value.get_ref() {
        DeValue::Table(table) => from_toml_table(table, source),
        DeValue::Array(items) => Value::List(items.iter().map(|item| from_toml(item, source)).collect()),
        DeValue::String(text) => Value::Scalar { text: text.to_string(), bytes },
        _ => Value::Scalar { text: source.get(bytes.clone()).unwrap_or_default().to_owned(), bytes },
    }
}

/// Turns the nodes of YAML documents into trees, with each alias replaced by its anchor's value.
struct YamlReader {
    /// How many more bytes the trees may take. Aliases could otherwise make a huge tree of a small text.
    bytes_left: usize,
}

impl YamlReader {
    /// The value of the node at `index`, which lies `depth` levels down. None once the tree is too large, or too deep,
    /// as it is for an alias inside its own anchor.
    fn value(&mut self, nodes: &[Node], index: usize, depth: usize) -> Option<Value> {
        let node = nodes.get(index)?;
        self.bytes_left = self.bytes_left.checked_sub(size_of::<Value>())?;
        if depth > 2 * limits::NESTING {
            return None;
        }
        match &node.kind {
            Kind::Scalar { value, .. } => {
                self.bytes_left = self.bytes_left.checked_sub(value.len())?;
                Some(Value::Scalar { text: value.to_string(), bytes: node.bytes.clone() })
            }
            Kind::List(items) => {
                let items: Option<Vec<Value>> = items.iter().map(|item| self.value(nodes, *item, depth + 1)).collect();
                items.map(Value::List)
            }
            Kind::Map(children) => {
                let mut entries = Vec::new();
                for pair in children.chunks_exact(2) {
                    let key = self.value(nodes, pair[0], depth + 1)?;
                    let value = self.value(nodes, pair[1], depth + 1)?;
                    entries.push((key.text().unwrap_or_default().to_owned(), value));
                }
                Some(Value::Table(entries))
            }
            Kind::Alias(target) => self.value(nodes, *target, depth + 1),
        }
    }
}
