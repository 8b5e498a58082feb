//! Reads a TOML text into a layer, noting the line of each key.

use super::size::past_limits;
use super::{Layer, join};
use crate::model::fault::{Fault, Faults, MOST_FAULTS, Place};
use crate::model::limits;
use anyhow::Result;
use serde_json::{Map, Number, Value};
use std::collections::BTreeMap;
use toml::de::{DeTable, DeValue};

/// How many of `,`, `=`, `[` and `.` are allowed for each value in the rough count. Strings hold some of them too.
const SEPARATORS_PER_VALUE: usize = 8;

const TYPOGRAPHIC_QUOTES: [char; 4] = ['“', '”', '‘', '’'];
const NO_BREAK_SPACE: char = '\u{a0}';

impl Layer {
    /// Reads a config in TOML, and refuses unknown keys and values of the wrong type.
    pub fn from_toml(source: &str, text: &str) -> Result<Self> {
        let layer = Self::from_toml_past_faults(source, text)?;
        layer.faults.clone().into_result()?;
        Ok(layer)
    }

    /// As `from_toml`, but fails only for text that is not TOML or is past a limit. Other faults stay in the layer.
    pub fn from_toml_past_faults(source: &str, text: &str) -> Result<Self> {
        // The parser's tree takes some hundred bytes for each value, so the values are roughly counted first.
        if count_separators(text) > SEPARATORS_PER_VALUE * limits::CONFIG_VALUES {
            return Err(past_limits(source));
        }
        let line_index = LineIndex::new(text);
        let (table, errors) = DeTable::parse_recoverable(text);
        syntax_faults(source, text, &line_index, &errors).into_result()?;

        let mut converter = Converter { layer: Self { source: source.into(), ..Self::default() }, line_index };
        let (top_key, top_depth) = ("", 0);
        let value = converter.convert(&DeValue::Table(table.into_inner()), top_key, top_depth)?;
        Self { value, ..converter.layer }.checked()
    }
}

/// Counts the characters that can start a value or a table, outside lines that are comments.
fn count_separators(text: &str) -> usize {
    let code_lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    code_lines.map(|line| line.matches([',', '=', '[', '.']).count()).sum()
}

/// The parser's first complaint about each line. Its further ones on that line only follow from the first.
fn syntax_faults(source: &str, text: &str, line_index: &LineIndex, errors: &[toml::de::Error]) -> Faults {
    let mut first_by_line = BTreeMap::new();
    for error in errors {
        let offset = error.span().map_or(0, |span| span.start);
        first_by_line.entry(line_index.line_at(offset)).or_insert(error);
    }
    let mut faults = Faults::default();
    // One more than are kept, so that the list knows that it was cut short.
    for (line, error) in first_by_line.into_iter().take(MOST_FAULTS + 1) {
        let why = format!("not valid TOML: {}{}", error.message(), hint(text, line, error));
        faults.push(Fault::at(Place { source: source.to_owned(), line: Some(line) }, why));
    }
    faults
}

/// What to add to the parser's complaint where the cause is a limit or a character that is hard to see.
fn hint(text: &str, line_number: usize, error: &toml::de::Error) -> String {
    let line = text.lines().nth(line_number - 1).unwrap_or_default();
    // The parser's errors have no kinds, so the text must tell that it met its own limit on nesting.
    let key = line.split('=').next().unwrap_or_default();
    let offset = error.span().map_or(0, |span| span.start);
    let is_too_deep = key.matches('.').count() > limits::NESTING || open_brackets(text, offset) > limits::NESTING;
    if is_too_deep {
        format!(" (the limit is {} levels)", limits::NESTING)
    } else if line.contains(TYPOGRAPHIC_QUOTES) {
        "; use straight quotes, not typographic ones".to_owned()
    } else if line.contains(NO_BREAK_SPACE) {
        "; the line holds a no-break space".to_owned()
    } else {
        String::new()
    }
}

/// Roughly how many lists and inline tables are open at an offset. Brackets in strings count too.
fn open_brackets(text: &str, offset: usize) -> usize {
    let before = text.get(..offset).unwrap_or_default();
    before.matches(['[', '{']).count().saturating_sub(before.matches([']', '}']).count())
}

/// Finds the line of a byte offset without scanning the text again for each key.
struct LineIndex {
    newline_offsets: Vec<usize>,
}

impl LineIndex {
    fn new(text: &str) -> Self {
        Self { newline_offsets: text.match_indices('\n').map(|(offset, _)| offset).collect() }
    }

    /// The line's number, from 1.
    fn line_at(&self, offset: usize) -> usize {
        self.newline_offsets.partition_point(|&newline| newline < offset) + 1
    }
}

/// Turns the parser's tree into JSON values, and fills in the layer's lines on the way.
struct Converter {
    layer: Layer,
    line_index: LineIndex,
}

impl Converter {
    /// Converts the value at `key`, which lies `depth` tables and lists below the top.
    fn convert(&mut self, value: &DeValue<'_>, key: &str, depth: usize) -> Result<Value> {
        if depth > limits::NESTING {
            let why = format!("nested deeper than the limit of {} levels", limits::NESTING);
            return Err(Fault::at(self.layer.place(key), why).into_error());
        }
        if key.len() > limits::KEY_BYTES || self.layer.lines.len() > limits::CONFIG_VALUES {
            return Err(past_limits(&self.layer.source));
        }
        match value {
            DeValue::String(text) => Ok(Value::String(text.to_string())),
            DeValue::Boolean(flag) => Ok(Value::Bool(*flag)),
            DeValue::Datetime(time) => Ok(Value::String(time.to_string())),
            DeValue::Integer(number) => {
                let integer = i64::from_str_radix(number.as_str(), number.radix());
                integer.map(Value::from).map_err(|_| self.out_of_range(key))
            }
            DeValue::Float(number) => {
                // JSON has neither infinity nor NaN.
                let finite = number.as_str().parse().ok().and_then(Number::from_f64);
                finite.map(Value::Number).ok_or_else(|| self.out_of_range(key))
            }
            DeValue::Array(items) => {
                let mut list = Vec::new();
                for (index, item) in items.iter().enumerate() {
                    let item_key = format!("{key}[{index}]");
                    self.note_line(&item_key, item.span().start);
                    list.push(self.convert(item.get_ref(), &item_key, depth + 1)?);
                }
                Ok(Value::Array(list))
            }
            DeValue::Table(table) => {
                let mut entries = Map::new();
                for (name, item) in table.iter() {
                    let item_key = join(key, name.get_ref());
                    self.note_line(&item_key, name.span().start);
                    let converted = self.convert(item.get_ref(), &item_key, depth + 1)?;
                    entries.insert(name.get_ref().to_string(), converted);
                }
                Ok(Value::Object(entries))
            }
        }
    }

    fn note_line(&mut self, key: &str, offset: usize) {
        self.layer.lines.insert(key.to_owned(), self.line_index.line_at(offset));
    }

    fn out_of_range(&self, key: &str) -> anyhow::Error {
        Fault::at(self.layer.place(key), format!("{key}: the number is out of range")).into_error()
    }
}
