//! The shapes of KubeletConfiguration's usual fields. kubelet exits on a wrong shape, and ignores a misspelt name.

use crate::config::{Config, layer};
use crate::model::error::nearest;
use crate::model::finding::{Code, Finding};
use crate::model::label::Taint;
use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

/// A kind of value, and the fields that must hold it.
struct Shape {
    fits: fn(&Value) -> bool,
    /// What `fits` asks for, in words for the user.
    description: &'static str,
    /// The fields' names, with spaces between them.
    fields: &'static str,
}

const SHAPES: &[Shape] = &[
    Shape {
        fits: is_duration,
        description: "a duration in quotes, such as \"90s\" or \"1h30m\"",
        fields: "evictionPressureTransitionPeriod imageMaximumGCAge imageMinimumGCAge nodeStatusUpdateFrequency \
                 runtimeRequestTimeout shutdownGracePeriod shutdownGracePeriodCriticalPods",
    },
    Shape {
        fits: Value::is_i64,
        description: "a whole number, without quotes",
        fields: "containerLogMaxFiles eventBurst eventRecordQPS evictionMaxPodGracePeriod healthzPort \
                 imageGCHighThresholdPercent imageGCLowThresholdPercent kubeAPIBurst kubeAPIQPS maxOpenFiles \
                 maxParallelImagePulls maxPods podPidsLimit podsPerCore port readOnlyPort registryBurst \
                 registryPullQPS",
    },
    Shape {
        fits: Value::is_boolean,
        description: "true or false, without quotes",
        fields: "cgroupsPerQOS cpuCFSQuota enableServer failCgroupV1 failSwapOn protectKernelDefaults registerNode \
                 rotateCertificates seccompDefault serializeImagePulls serverTLSBootstrap",
    },
    Shape {
        fits: Value::is_string,
        description: "text, in quotes",
        fields: "address cgroupDriver cgroupRoot clusterDomain containerLogMaxSize containerRuntimeEndpoint \
                 cpuManagerPolicy hairpinMode memoryManagerPolicy providerID reservedSystemCPUs resolvConf \
                 staticPodPath tlsMinVersion topologyManagerPolicy",
    },
    Shape {
        fits: |value| is_list_of(value, Value::is_string),
        description: "a list of texts",
        fields: "allowedUnsafeSysctls clusterDNS enforceNodeAllocatable tlsCipherSuites",
    },
    Shape {
        fits: |value| is_table_of(value, Value::is_string),
        description: "a table whose values are text, in quotes",
        fields: "evictionHard evictionMinimumReclaim evictionSoft evictionSoftGracePeriod kubeReserved \
                 systemReserved",
    },
    Shape {
        fits: |value| is_table_of(value, Value::is_boolean),
        description: "a table whose values are true or false",
        fields: "featureGates",
    },
    Shape {
        fits: |value| is_list_of(value, is_taint),
        description: "a list of taints, each with a valid key, an optional value, and the effect NoSchedule, \
                      PreferNoSchedule or NoExecute",
        fields: "registerWithTaints",
    },
];

/// Refuses a field of `kubelet.config` that has the wrong shape, and warns of one that seems misspelt.
pub fn check(config: &Config) -> Result<Vec<Finding>> {
    let mut notes = Vec::new();
    for (name, value) in &config.kubelet.config {
        // A null removes the field, so it has no shape.
        if value.is_null() {
            continue;
        }
        let key = layer::join("kubelet.config", name);
        let shape = SHAPES.iter().find(|shape| shape.fields.split(' ').any(|field| field == name));
        if let Some(shape) = shape {
            if !(shape.fits)(value) {
                return Err(config.wrong(&key, format!("kubelet exits unless this is {}", shape.description)));
            }
        } else if let Some(meant) = likely_meant(name) {
            let text = format!("{}: kubelet ignores this field; the nearest is {meant}", config.at(&key));
            notes.push(Code::PlanNote.found(text));
        }
    }
    Ok(notes)
}

/// The known field from which this unknown name differs by at most one letter, case and separators aside.
fn likely_meant(name: &str) -> Option<&'static str> {
    let near = nearest(name, SHAPES.iter().flat_map(|shape| shape.fields.split(' ')))?;
    let plain_name = name.to_lowercase().replace(['-', '_'], "");
    let distance = strsim::damerau_levenshtein(&plain_name, &near.to_lowercase());
    (distance <= 1).then_some(near)
}

fn is_list_of(value: &Value, fits: fn(&Value) -> bool) -> bool {
    value.as_array().is_some_and(|items| items.iter().all(fits))
}

/// Whether a value is a table whose items all fit. A null item passes too, since it removes its key.
fn is_table_of(value: &Value, fits: fn(&Value) -> bool) -> bool {
    value.as_object().is_some_and(|table| table.values().all(|item| item.is_null() || fits(item)))
}

/// Whether a table is a valid taint. Only the parser of `key=value:Effect` checks a taint's parts, so the table is
/// written in that form and parsed back.
fn is_taint(value: &Value) -> bool {
    let Ok(taint) = Taint::deserialize(value) else { return false };
    taint.to_string().parse::<Taint>().is_ok_and(|parsed| parsed == taint)
}

/// Whether a value is a duration in Go's form, which has no days and no spaces.
fn is_duration(value: &Value) -> bool {
    const UNITS: [&str; 6] = ["ns", "us", "ms", "s", "m", "h"];
    let Some(text) = value.as_str() else { return false };
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let has_known_units = text.split(is_numeric).all(|unit| unit.is_empty() || UNITS.contains(&unit));
    let starts_with_number = text.starts_with(is_numeric);
    let ends_with_unit = !text.ends_with(is_numeric);
    // Zero is the one duration that Go takes without a unit.
    text == "0" || (starts_with_number && ends_with_unit && has_known_units)
}
