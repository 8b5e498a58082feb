//! One source's values with the line of each.

use super::{Config, nodeconfig};
use crate::model::error::{bad, nearest};
use crate::model::{limits, secret};
use anyhow::Result;
use serde_json::{Map, Value};
use std::collections::BTreeMap;
use toml::de::{DeTable, DeValue};

#[derive(Clone, Debug, Default)]
pub struct Layer {
    pub source: String,
    pub value: Value,
    /// By key, as `a.b[0].c`.
    pub lines: BTreeMap<String, usize>,
    pub warnings: Vec<String>,
    pub is_nodeconfig: bool,
}

/// A key below another, quoted where TOML would need it.
pub fn join(parent: &str, key: &str) -> String {
    let bare = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let key = if bare { key.to_owned() } else { Value::from(key).to_string() };
    if parent.is_empty() { key } else { format!("{parent}.{key}") }
}

/// Every value that is not a table or a list, with its key.
pub fn leaves<'a>(key: &str, value: &'a Value) -> Vec<(String, &'a Value)> {
    match value {
        Value::Object(table) => table.iter().flat_map(|(name, item)| leaves(&join(key, name), item)).collect(),
        Value::Array(items) => {
            items.iter().zip(0..).flat_map(|(item, n)| leaves(&format!("{key}[{n}]"), item)).collect()
        }
        _ => vec![(key.into(), value)],
    }
}

/// Whether data has few enough values, and short enough keys, for the source of each to be kept.
fn is_within_limits(value: &Value, key_bytes: usize, values: &mut usize) -> bool {
    *values += 1;
    *values <= limits::CONFIG_VALUES
        && key_bytes <= limits::KEY_BYTES
        && match value {
            Value::Object(table) => {
                table.iter().all(|(name, item)| is_within_limits(item, key_bytes + name.len() + 1, values))
            }
            Value::Array(items) => items.iter().all(|item| is_within_limits(item, key_bytes, values)),
            _ => true,
        }
}

fn past_limits(source: &str) -> anyhow::Error {
    bad!("{source}: past the limit of {} values, or of {} bytes in a key", limits::CONFIG_VALUES, limits::KEY_BYTES)
}

/// Refuses layers that are too large, all together.
pub fn check_size<'a>(source: &str, values: impl IntoIterator<Item = &'a Value>) -> Result<()> {
    let mut count = 0;
    if values.into_iter().all(|value| is_within_limits(value, 0, &mut count)) {
        Ok(())
    } else {
        Err(past_limits(source))
    }
}

impl Layer {
    pub fn from_toml(source: &str, text: &str) -> Result<Self> {
        let starts: Vec<usize> = text.match_indices('\n').map(|(offset, _)| offset).collect();
        let line_of = |offset: usize| starts.partition_point(|&start| start < offset) + 1;
        // The parser's tree takes some hundred bytes for each value, so they are roughly counted first.
        if text
            .lines()
            .filter(|line| !line.trim_start().starts_with('#'))
            .map(|line| line.matches([',', '=', '[', '.']).count())
            .sum::<usize>()
            > 8 * limits::CONFIG_VALUES
        {
            return Err(past_limits(source));
        }
        let table = DeTable::parse(text).map_err(|error| {
            let (line, cause) = (line_of(error.span().map_or(0, |span| span.start)), error.message());
            let hint = match text.lines().nth(line - 1).unwrap_or_default() {
                _ if cause.contains("recurs") => format!(" (the limit is {} levels)", limits::NESTING),
                text if text.contains(['“', '”', '‘', '’']) => {
                    "; use straight quotes, not typographic ones".into()
                }
                text if text.contains('\u{a0}') => "; the line holds a no-break space".into(),
                _ => String::new(),
            };
            bad!("{source}:{line}: not valid TOML: {cause}{hint}")
        })?;
        let mut layer = Self { source: source.into(), ..Self::default() };
        layer.value = layer.convert(&DeValue::Table(table.into_inner()), "", 0, &line_of)?;
        layer.checked()
    }

    fn convert(&mut self, value: &DeValue, key: &str, depth: usize, line_of: &dyn Fn(usize) -> usize) -> Result<Value> {
        if depth > limits::NESTING {
            return Err(bad!("{}: nested deeper than the limit of {} levels", self.origin(key), limits::NESTING));
        }
        if key.len() > limits::KEY_BYTES || self.lines.len() > limits::CONFIG_VALUES {
            return Err(past_limits(&self.source));
        }
        let mut child = |key: String, offset, value| {
            self.lines.insert(key.clone(), line_of(offset));
            self.convert(value, &key, depth + 1, line_of)
        };
        let converted = match value {
            DeValue::String(text) => Some(text.as_ref().into()),
            DeValue::Boolean(flag) => Some((*flag).into()),
            DeValue::Datetime(time) => Some(time.to_string().into()),
            DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix()).ok().map(Into::into),
            DeValue::Float(number) => {
                number.as_str().parse().ok().and_then(serde_json::Number::from_f64).map(Into::into)
            }
            DeValue::Array(items) => {
                let items = items.iter().enumerate();
                Some(
                    items
                        .map(|(index, item)| child(format!("{key}[{index}]"), item.span().start, item.get_ref()))
                        .collect::<Result<_>>()?,
                )
            }
            DeValue::Table(table) => {
                let entries = table.iter().map(|(name, item)| {
                    Ok((
                        name.get_ref().to_string(),
                        child(join(key, name.get_ref()), name.span().start, item.get_ref())?,
                    ))
                });
                Some(entries.collect::<Result<Map<_, _>>>()?.into())
            }
        };
        converted.ok_or_else(|| bad!("{}: {key}: the number is out of range", self.origin(key)))
    }

    /// `KEY=VALUE`. The value is read as TOML where the key takes that, and else as plain text.
    pub fn from_setting(setting: &str) -> Result<Self> {
        let quoted = |text: &str| toml::Value::from(text).to_string();
        let is_key = |key: &str| DeTable::parse(&format!("{key} = 0")).is_ok_and(|table| !table.get_ref().is_empty());
        let (key, value) =
            setting.split_once('=').ok_or_else(|| bad!("--set takes KEY=VALUE, such as kubelet.image.tag=v1.9.8"))?;
        // Label keys hold dots and a slash, which TOML wants quoted.
        let key = match key.split_once(".labels.") {
            Some((table, label)) if !label.starts_with(['"', '\'']) => format!("{table}.labels.{}", quoted(label)),
            _ => key.to_owned(),
        };
        if !is_key(&key) || key.contains('\n') {
            return Err(bad!("--set: {key:?} is not a key; put a part with unusual characters in double quotes"));
        }
        let read = |value: &str| Self::from_toml("--set", &format!("{key} = {value}"));
        let typed = value.parse::<toml::Value>().ok().map(|_| read(value));
        let mut layer = match typed {
            Some(Ok(layer)) => layer,
            Some(Err(error)) if value.starts_with(['[', '{']) => return Err(error),
            _ => read(&quoted(value)).or_else(|error| read(&format!("[{}]", quoted(value))).map_err(|_| error))?,
        };
        layer.lines.clear();
        Ok(layer)
    }

    pub fn origin(&self, key: &str) -> String {
        match self.lines.get(key).filter(|_| self.source != "--set") {
            Some(line) => format!("{}:{line}", self.source),
            None => self.source.clone(),
        }
    }

    /// Refuses unknown keys and values of the wrong type.
    pub fn checked(self) -> Result<Self> {
        use serde_path_to_error::Segment;
        let Err(error) = serde_path_to_error::deserialize::<_, Config>(&self.value) else { return Ok(self) };
        let (mut key, mut last) = (String::new(), "");
        for segment in error.path() {
            match segment {
                Segment::Seq { index } => key += &format!("[{index}]"),
                Segment::Map { key: name } => (key, last) = (join(&key, name), name),
                _ => {}
            }
        }
        let (origin, cause) = (self.origin(&key), error.inner().to_string());
        let key = if self.is_nodeconfig { nodeconfig::with_field(&key) } else { key };
        let known = || cause.split_once("`, expected").map_or("", |(_, list)| list).split('`').skip(1).step_by(2);
        let expected = cause.rsplit_once(", expected ").map_or("", |(_, expected)| expected);
        let expected = match expected {
            "a sequence" => "a list in [brackets]",
            "u32" => "a whole number, without quotes",
            "a boolean" => "true or false, without quotes",
            "a string" => "text; put the value in quotes",
            _ if expected == "a map" || expected.starts_with("struct") => "a table",
            _ => expected,
        };
        Err(match nearest(last, known()) {
            Some(near) if cause.starts_with("unknown field") => {
                bad!("{origin}: unknown key `{key}`; the nearest known key is `{near}`")
            }
            // The value is left out: it may be a secret, and 1.30 would be shown as 1.3.
            _ if cause.starts_with("invalid type") => bad!("{origin}: {key}: expected {expected}"),
            _ => bad!("{origin}: {key}: {}", secret::redact(&cause)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::merge::merge;
    use serde_json::json;

    fn refusal(text: &str) -> String {
        Layer::from_toml("a.toml", text).unwrap_err().to_string()
    }

    #[test]
    fn faults_name_their_file_and_line() {
        assert_eq!(
            refusal("[node]\n\nlables = {}"),
            "a.toml:3: unknown key `node.lables`; the nearest known key is `labels`"
        );
        assert!(
            refusal("[[images.rewrite]]\nfrom = 'a'\nTo = 'b'")
                .starts_with("a.toml:3: unknown key `images.rewrite[0].To`")
        );
        assert_eq!(
            refusal("[kubelet]\nversion = 1.30"),
            "a.toml:2: kubelet.version: expected text; put the value in quotes"
        );
    }

    #[test]
    fn lists_append_outside_free_form_tables() {
        let layer =
            |name, n| Layer::from_toml(name, &format!("[kubelet]\nargs = ['--v={n}']\nconfig.list = [{n}]")).unwrap();
        let config = merge(&[layer("a", 1), layer("b", 2)]).unwrap();
        assert_eq!(config.origins.merged["kubelet"], json!({"args": ["--v=1", "--v=2"], "config": {"list": [2]}}));
        assert_eq!(config.at("kubelet.args[1]"), "b:2: kubelet.args[1]");
    }

    #[test]
    fn settings_take_the_type_of_their_key() {
        for (setting, value) in [
            ("kubelet.version=1.30", json!({"kubelet": {"version": "1.30"}})),
            ("kubelet.config.maxPods=9", json!({"kubelet": {"config": {"maxPods": 9}}})),
            ("kubelet.args=--v=2", json!({"kubelet": {"args": ["--v=2"]}})),
            ("node.labels.a.test/b=true", json!({"node": {"labels": {"a.test/b": "true"}}})),
        ] {
            assert_eq!(Layer::from_setting(setting).unwrap().value, value);
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn a_setting_s_text_stays_text(text in "x\\PC{0,20}(\n\\[a\\])?") {
            let layer = Layer::from_setting(&format!("kubelet.environment.A={text}")).unwrap();
            assert_eq!(layer.value, json!({"kubelet": {"environment": {"A": text}}}));
        }
    }
}
