//! The shapes of KubeletConfiguration's usual fields. kubelet exits on a wrong shape, and ignores a misspelt name.

use crate::config::{Config, layer::join};
use crate::model::finding::{Code, Finding};
use crate::model::{error::nearest, json, label::Taint};
use anyhow::Result;
use serde_json::Value;

fn is_table_of(value: &Value, fits: fn(&Value) -> bool) -> bool {
    value.as_object().is_some_and(|table| table.values().all(|item| item.is_null() || fits(item)))
}

fn is_taint(value: &Value) -> bool {
    serde::Deserialize::deserialize(value).is_ok_and(|taint: Taint| taint.to_string().parse() == Ok(taint))
}

/// A test, the same in words, and the fields that must pass it.
type Shape = (fn(&Value) -> bool, &'static str, &'static str);

/// Go's form, which has no days and no spaces.
fn is_duration(value: &Value) -> bool {
    let is_number = |c: char| c.is_ascii_digit() || c == '.';
    value.as_str().is_some_and(|text| {
        let has_units = text.split(is_number).all(|unit| ["", "ns", "us", "ms", "s", "m", "h"].contains(&unit));
        text == "0" || (text.starts_with(is_number) && !text.ends_with(is_number) && has_units)
    })
}

const SHAPES: [Shape; 8] = [
    (
        is_duration,
        "a duration in quotes, such as \"90s\" or \"1h30m\"",
        "evictionPressureTransitionPeriod imageMaximumGCAge imageMinimumGCAge nodeStatusUpdateFrequency \
         runtimeRequestTimeout shutdownGracePeriod shutdownGracePeriodCriticalPods",
    ),
    (
        Value::is_i64,
        "a whole number, without quotes",
        "containerLogMaxFiles eventBurst eventRecordQPS evictionMaxPodGracePeriod healthzPort imageGCHighThresholdPercent \
         imageGCLowThresholdPercent kubeAPIBurst kubeAPIQPS maxOpenFiles maxParallelImagePulls maxPods podPidsLimit \
         podsPerCore port readOnlyPort registryBurst registryPullQPS",
    ),
    (
        Value::is_boolean,
        "true or false, without quotes",
        "cgroupsPerQOS cpuCFSQuota enableServer failCgroupV1 failSwapOn protectKernelDefaults registerNode \
         rotateCertificates seccompDefault serializeImagePulls serverTLSBootstrap",
    ),
    (
        Value::is_string,
        "text, in quotes",
        "address cgroupDriver cgroupRoot clusterDomain containerLogMaxSize containerRuntimeEndpoint cpuManagerPolicy \
         hairpinMode memoryManagerPolicy providerID reservedSystemCPUs resolvConf staticPodPath tlsMinVersion \
         topologyManagerPolicy",
    ),
    (
        |value| value.as_array().is_some_and(|items| items.iter().all(Value::is_string)),
        "a list of texts",
        "allowedUnsafeSysctls clusterDNS enforceNodeAllocatable tlsCipherSuites",
    ),
    (
        |value| is_table_of(value, Value::is_string),
        "a table whose values are text, in quotes",
        "evictionHard evictionMinimumReclaim evictionSoft evictionSoftGracePeriod kubeReserved systemReserved",
    ),
    (|value| is_table_of(value, Value::is_boolean), "a table whose values are true or false", "featureGates"),
    (
        |value| value.is_array() && json::items(value).iter().all(is_taint),
        "a list of taints, each with a valid key, an optional value, and the effect NoSchedule, PreferNoSchedule or NoExecute",
        "registerWithTaints",
    ),
];

pub fn check(config: &Config) -> Result<Vec<Finding>> {
    let mut notes = Vec::new();
    for (name, value) in config.kubelet.config.iter().filter(|(_, value)| !value.is_null()) {
        let key = join("kubelet.config", name);
        match SHAPES.iter().find(|(.., fields)| fields.split(' ').any(|field| field == name)) {
            Some((fits, shape, _)) if !fits(value) => {
                return Err(config.wrong(&key, format!("kubelet exits unless this is {shape}")));
            }
            Some(_) => {}
            None => {
                let near = nearest(name, SHAPES.iter().flat_map(|(.., fields)| fields.split(' '))).unwrap_or_default();
                if strsim::damerau_levenshtein(&name.to_lowercase().replace(['-', '_'], ""), &near.to_lowercase()) <= 1
                {
                    notes.push(
                        Code::PlanNote
                            .found(format!("{}: kubelet ignores this field; the nearest is {near}", config.at(&key))),
                    );
                }
            }
        }
    }
    Ok(notes)
}
