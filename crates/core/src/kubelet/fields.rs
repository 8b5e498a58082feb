//! The fields of KubeletConfiguration with their types, and the decoding of a document against them.

use super::{NEWEST, rows, syntax};
use crate::model::error::nearest;
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::sync::LazyLock;

const TABLE: &str = include_str!("tables/fields.txt");

/// The fields of all versions, by their paths.
pub(super) static FIELDS: LazyLock<BTreeMap<&str, Field>> =
    LazyLock::new(|| rows(TABLE).filter_map(|row| Field::parse(&row)).map(|field| (field.path, field)).collect());

/// A row of `tables/fields.txt`, which explains the columns.
pub(super) struct Field {
    pub path: &'static str,
    /// The name of its type, without the `?`.
    shape: &'static str,
    /// Whether zero is a value of its own, and does not mean the default.
    pub keeps_zero: bool,
    pub since: u32,
    pub flag: &'static str,
    pub default: Option<Value>,
}

impl Field {
    fn parse(row: &[&'static str]) -> Option<Self> {
        let &[path, shape, since, flag, default] = row else { return None };
        Some(Self {
            path,
            shape: shape.trim_start_matches('?'),
            keeps_zero: shape.starts_with('?'),
            since: since.parse().ok()?,
            flag,
            default: if default == "-" { None } else { Some(serde_json::from_str(default).ok()?) },
        })
    }
}

/// A value that kubelet cannot decode, or a field that it ignores.
pub struct Misfit {
    /// The keys that lead to the value, or to the list that holds it.
    pub keys: Vec<String>,
    /// It never quotes the value, which may be a secret.
    pub reason: String,
    pub is_fatal: bool,
}

/// A document as kubelet holds it, without its misfits and with durations in Go's form.
pub struct Decoded {
    pub value: Value,
    pub misfits: Vec<Misfit>,
}

/// Decodes a KubeletConfiguration as this minor version of kubelet does.
pub fn decode(document: &Map<String, Value>, minor: u32) -> Decoded {
    let mut decoder = Decoder { minor, misfits: Vec::new() };
    let value = decoder.table(document, &Place::default());
    Decoded { value, misfits: decoder.misfits }
}

/// Where a value stands in a document.
#[derive(Clone, Default)]
struct Place {
    /// Its path in the table of fields.
    path: String,
    /// The keys that lead to it, as far as the first list.
    keys: Vec<String>,
    /// The rest of the way from that list, such as `[0].effect`.
    in_list: String,
}

impl Place {
    /// The place of a key in this table or map. `step` is what the table of fields calls it.
    fn key(&self, key: &str, step: &str) -> Self {
        let mut inner = self.clone();
        inner.path = if self.path.is_empty() { step.to_owned() } else { format!("{}.{step}", self.path) };
        if self.in_list.is_empty() {
            inner.keys.push(key.to_owned());
        } else {
            inner.in_list += &format!(".{key}");
        }
        inner
    }

    fn item(&self, index: usize) -> Self {
        Self {
            path: format!("{}.*", self.path),
            keys: self.keys.clone(),
            in_list: format!("{}[{index}]", self.in_list),
        }
    }
}

struct Decoder {
    minor: u32,
    misfits: Vec<Misfit>,
}

impl Decoder {
    fn table(&mut self, table: &Map<String, Value>, place: &Place) -> Value {
        let mut decoded = Map::new();
        for (name, value) in table {
            let inner = place.key(name, name);
            // A point in a name would pass for a step of the path.
            let field = if name.contains('.') { None } else { FIELDS.get(inner.path.as_str()) };
            match field.map(|field| field.since) {
                Some(since) if since <= self.minor => {
                    decoded.extend(self.value(value, &inner).map(|value| (name.clone(), value)));
                }
                Some(since) => self.ignore(inner, &format!("it came in kubelet 1.{since}")),
                None => self.ignore(inner, &self.advice(name, place)),
            }
        }
        Value::Object(decoded)
    }

    /// A known field's value. There is none if it is null or does not fit.
    fn value(&mut self, value: &Value, place: &Place) -> Option<Value> {
        let field = FIELDS.get(place.path.as_str())?;
        let decoded = match (field.shape, value) {
            // Go hands a null to a duration's parser, unless the field can be unset.
            ("duration", Value::Null) if !field.keeps_zero => None,
            ("text", Value::Null) if field.path.ends_with('*') => Some(json!("")),
            ("switch", Value::Null) if field.path.ends_with('*') => Some(json!(false)),
            (_, Value::Null) => return None,
            ("table", Value::Object(table)) => Some(self.table(table, place)),
            ("map", Value::Object(map)) => {
                let entry =
                    |(key, item): (&String, &Value)| Some((key.clone(), self.value(item, &place.key(key, "*"))?));
                Some(Value::Object(map.iter().filter_map(entry).collect()))
            }
            ("list", Value::Array(items)) => {
                let item = |(index, item): (usize, &Value)| self.value(item, &place.item(index));
                Some(Value::Array(items.iter().enumerate().filter_map(item).collect()))
            }
            (shape, _) => scalar(shape, value),
        };
        if decoded.is_none() {
            let wanted = describe(field.shape);
            let reason = match place.in_list.as_str() {
                "" => format!("kubelet exits unless this is {wanted}"),
                item => format!("kubelet exits unless this is a list in which {item} is {wanted}"),
            };
            self.misfits.push(Misfit { keys: place.keys.clone(), reason, is_fatal: true });
        }
        decoded
    }

    fn ignore(&mut self, place: Place, advice: &str) {
        let subject = if place.in_list.is_empty() { "this field" } else { place.in_list.as_str() };
        let reason = if self.minor > NEWEST {
            format!("kubelet ignores {subject}, unless it came after 1.{NEWEST}; {advice}")
        } else {
            format!("kubelet ignores {subject}; {advice}")
        };
        self.misfits.push(Misfit { keys: place.keys, reason, is_fatal: false });
    }

    /// What to tell of an unknown name in the table at this place.
    fn advice(&self, name: &str, table: &Place) -> String {
        let names = FIELDS.values().filter_map(|field| {
            let (parent, name) = field.path.rsplit_once('.').unwrap_or(("", field.path));
            (parent == table.path).then_some(name)
        });
        format!("the nearest is {}", nearest(name, names).unwrap_or_default())
    }
}

/// A value that is neither a list nor a table, if it has this type.
fn scalar(shape: &str, value: &Value) -> Option<Value> {
    let fits = match (shape, value) {
        ("duration" | "interval", Value::String(text)) => {
            return syntax::duration(text).map(|length| syntax::print_duration(length).into());
        }
        ("text", Value::String(_)) | ("switch", Value::Bool(_)) | ("float" | "quantity", Value::Number(_)) => true,
        ("quantity", Value::String(text)) => syntax::quantity(text.trim()).is_some(),
        ("int64" | "interval", _) => value.is_i64(),
        ("int32", _) => value.as_i64().is_some_and(|number| i32::try_from(number).is_ok()),
        ("level", _) => value.as_i64().is_some_and(|number| (0..=i64::from(i32::MAX)).contains(&number)),
        _ => false,
    };
    fits.then(|| value.clone())
}

fn describe(shape: &str) -> &'static str {
    match shape {
        "text" => "text, in quotes",
        "switch" => "true or false, without quotes",
        "int32" => "a whole number up to 2147483647, without quotes",
        "int64" => "a whole number, without quotes",
        "level" => "a whole number that is not negative, without quotes",
        "float" => "a number, without quotes",
        "duration" | "interval" => "a duration in quotes, such as \"90s\" or \"1h30m\"",
        "quantity" => "a quantity, such as \"512Mi\" or \"1G\"",
        "list" => "a list",
        _ => "a table",
    }
}

#[test]
fn every_row_of_the_table_is_read_and_its_default_has_its_type() {
    assert_eq!(FIELDS.len(), rows(TABLE).count());
    for field in FIELDS.values().filter(|field| field.shape != "list") {
        let Some(default) = field.default.clone() else { continue };
        assert_eq!(scalar(field.shape, &default), Some(default), "{}", field.path);
    }
}
