//! Finds kubelet's config files and reads their text, as kubelet does.

use crate::model::args::Args;
use crate::model::{error, json};
use crate::unit::service::Files;
use serde_json::{Map, Value, json};

const API_VERSION: &str = "kubelet.config.k8s.io/v1beta1";
const KIND: &str = "KubeletConfiguration";

/// The files that kubelet reads in a `--config-dir`, in its order: those that end in `.conf`, at any depth.
pub fn drop_ins<'a>(directory: &str, files: &'a Files) -> Vec<&'a str> {
    let prefix = format!("{}/", directory.trim_end_matches('/'));
    let is_drop_in = |path: &&str| path.starts_with(&prefix) && path.ends_with(".conf");
    let mut paths: Vec<&str> = files.keys().map(String::as_str).filter(is_drop_in).collect();
    // kubelet sorts each directory by itself, so `a/z.conf` comes before `a-b.conf`, though `/` sorts after `-`.
    paths.sort_by(|left, right| left.split('/').cmp(right.split('/')));
    paths
}

/// What the files that these arguments name say together, without defaults. A file that cannot be read is passed over.
pub fn written(args: &Args, files: &Files) -> Value {
    let drop_ins = args.last("config-dir").map(|directory| drop_ins(directory, files)).unwrap_or_default();
    let mut config = json!({});
    for path in args.last("config").into_iter().chain(drop_ins) {
        if let Some(text) = files.get(path)
            && let Ok(document) = Document::parse(text)
        {
            json::merge(&mut config, &Value::Object(document.fields));
        }
    }
    json::drop_nulls(&mut config);
    config
}

/// The text of a config file or a drop-in, parsed.
pub struct Document {
    /// Of a key that stands twice, this holds the later value.
    pub fields: Map<String, Value>,
    /// The YAML library's words for a key that stands twice, if one does.
    pub repeated_key: Option<String>,
    pub is_json: bool,
}

impl Document {
    /// Fails with the reason for which kubelet would exit.
    pub fn parse(text: &str) -> Result<Self, String> {
        // kubelet tries nothing but JSON on a text that starts with a brace.
        let is_json = text.trim_start().starts_with('{');
        let strictly_read = json::yaml(text);
        let strict_error = strictly_read.as_ref().err().map(error::describe);
        let repeated_key = strict_error.and_then(|error| Some(error[error.find("duplicate")?..].to_owned()));
        let value = if is_json {
            serde_json::from_str::<Value>(text).map_err(|error| {
                format!("kubelet exits on this file, which starts with `{{` and is not valid JSON: {error}")
            })?
        } else {
            strictly_read
                .or_else(|_| json::yaml_where_last_key_wins(text))
                .map_err(|error| format!("kubelet exits on this file, which is {}", error::describe(&error)))?
        };
        let Value::Object(fields) = value else {
            return Err(format!("kubelet exits on this file, which holds no {KIND}"));
        };
        Ok(Self { fields, repeated_key, is_json })
    }

    /// Fails unless the document says that it is a KubeletConfiguration.
    pub fn check_kind(&self) -> Result<(), String> {
        // kubelet finds these two keys whatever their letter case.
        let has = |name: &str, wanted: &str| {
            self.fields.iter().any(|(key, value)| key.eq_ignore_ascii_case(name) && value.as_str() == Some(wanted))
        };
        if has("apiVersion", API_VERSION) && has("kind", KIND) {
            return Ok(());
        }
        Err(format!("kubelet exits unless this file has `apiVersion: {API_VERSION}` and `kind: {KIND}`"))
    }
}

/// Turns each number such as `110.0` into a whole one. kubelet does so on its way from YAML to JSON, and when it merges.
pub fn make_numbers_whole(value: &mut Value) {
    /// Up to here, a floating-point number holds every whole one.
    const EXACT_UP_TO: f64 = 9e15;
    match value {
        Value::Array(items) => items.iter_mut().for_each(make_numbers_whole),
        Value::Object(table) => table.values_mut().for_each(make_numbers_whole),
        _ => {
            if let Some(number) = value.as_f64()
                && number.fract() == 0.0
                && number.abs() < EXACT_UP_TO
            {
                *value = json!(number as i64);
            }
        }
    }
}
