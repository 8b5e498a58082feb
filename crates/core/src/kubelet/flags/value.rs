//! The values of kubelet's flags.

use super::lifetimes;
use crate::kubelet::syntax;
use crate::model::args;
use crate::model::label::{self, Taint};
use serde_json::{Map, Value, json};
use std::net::IpAddr;

/// The first kubelet that exits on a label in one of Kubernetes' own domains.
const STRICT_LABELS_SINCE: u32 = 16;

/// A flag's value in the form of its field, or why kubelet would exit on it. Null leaves the field as it is.
/// `form` is from the table of flags. A reason does not quote a value that could be a secret.
pub fn parse(name: &str, form: &str, text: &str, minor: Option<u32>) -> Result<Value, String> {
    match name {
        "node-labels" => return check_labels(text, minor).map(|()| Value::Null),
        "register-with-taints" => return taints(text),
        "cloud-provider" if minor.is_some_and(|minor| !lifetimes::has_cloud_provider(minor, text)) => {
            return Err(format!(
                "this kubelet has no cloud provider {text:?}, and exits on it; use --cloud-provider=external with a \
                 cloud controller manager"
            ));
        }
        _ => {}
    }
    let as_text = |value: &str| Some(json!(value));
    let (value, wanted) = match form {
        "switch" => (syntax::switch(text).map(Value::from), "true or false"),
        "int32" => {
            (syntax::integer(text).and_then(|number| i32::try_from(number).ok()).map(Value::from), "a whole number")
        }
        "int64" => (syntax::integer(text).map(Value::from), "a whole number"),
        "level" => (text.parse::<u32>().ok().map(Value::from), "a whole number that is not negative"),
        "duration" => (syntax::duration(text).map(syntax::print_duration).map(Value::from), "a duration, such as 90s"),
        "quantity" => (syntax::quantity(text).map(|_| json!(text)), "a quantity, such as 512Mi"),
        "ip" if text.is_empty() => (Some(Value::Null), ""),
        "ip" => (text.parse::<IpAddr>().ok().map(|_| json!(text)), "an IP address"),
        "list" => (Some(list(text)), ""),
        "gates" => {
            (pairs(text, '=', |value| syntax::switch(value).map(Value::from)), "a list of Name=true or Name=false")
        }
        "headers" => (pairs(text, ':', |value| Some(json!([value]))), "a list of name:value"),
        "memory" => (reserved_memory(text), "a list such as 0:memory=1Gi,hugepages-2Mi=64Mi;1:memory=1Gi"),
        "map" if matches!(name, "eviction-hard" | "eviction-soft") => {
            (pairs(text, '<', as_text), "a list of signal<value")
        }
        // kubelet does not split this flag's value at commas.
        "map" if name == "cpu-manager-policy-options" => {
            (text.split_once('=').map(|(key, value)| json!({key.trim(): value.trim()})), "one name=value")
        }
        "map" => (pairs(text, '=', as_text), "a list of name=value"),
        _ => (as_text(text), ""),
    };
    value.ok_or_else(|| format!("kubelet exits unless the value of --{name} is {wanted}"))
}

/// A list with commas between its items, each of which may stand in double quotes.
fn list(text: &str) -> Value {
    if text.is_empty() {
        return json!([]);
    }
    text.split(',').map(|item| item.trim_matches('"')).collect()
}

/// A map from pairs with commas between them. There is none if a pair lacks its separator or has a bad value.
fn pairs(text: &str, separator: char, parse_value: impl Fn(&str) -> Option<Value>) -> Option<Value> {
    let mut map = Map::new();
    for pair in text.split(',').filter(|pair| !pair.is_empty()) {
        let (key, value) = pair.split_once(separator)?;
        map.insert(key.trim().to_owned(), parse_value(value.trim())?);
    }
    Some(Value::Object(map))
}

/// The reservations of NUMA nodes, with semicolons between them.
fn reserved_memory(text: &str) -> Option<Value> {
    let reservation = |item: &str| -> Option<Value> {
        let (node, limits) = item.split_once(':')?;
        let node: i32 = node.parse().ok()?;
        let limits = pairs(limits, '=', |amount| syntax::quantity(amount).map(|_| json!(amount)))?;
        Some(json!({"numaNode": node, "limits": limits}))
    };
    text.split(';').filter(|item| !item.is_empty()).map(reservation).collect()
}

fn check_labels(text: &str, minor: Option<u32>) -> Result<(), String> {
    for item in args::items(text) {
        let (key, value) = item.split_once('=').unwrap_or((item, ""));
        let key = key.trim();
        label::check_label(key, value.trim())?;
        if label::is_reserved(key) && minor.is_none_or(|minor| minor >= STRICT_LABELS_SINCE) {
            return Err(format!(
                "the label {key} is reserved, and kubelet 1.{STRICT_LABELS_SINCE} or later exits on it; use a prefix of \
                 your own or node.kubernetes.io, or set it from the control plane"
            ));
        }
    }
    Ok(())
}

fn taints(text: &str) -> Result<Value, String> {
    if text.is_empty() {
        return Ok(json!([]));
    }
    let mut taints: Vec<Taint> = Vec::new();
    for item in text.split(',') {
        let taint: Taint = item.parse()?;
        // Our parser forgives spaces and letter case, and kubelet's does not.
        if !item.starts_with(&taint.key) || !item.ends_with(&taint.effect) {
            return Err(format!("kubelet exits on the taint {item:?}; write {taint}"));
        }
        if taints.iter().any(|earlier| earlier.key == taint.key && earlier.effect == taint.effect) {
            return Err(format!(
                "kubelet exits on two taints with the key {} and the effect {}",
                taint.key, taint.effect
            ));
        }
        taints.push(taint);
    }
    Ok(json!(taints))
}
