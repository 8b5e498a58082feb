//! The values that kubelet gives to fields that are not set.

use super::fields::FIELDS;
use super::gates::Gates;
use super::problem::Origin;
use super::settings::Settings;
use serde_json::{Value, json};

const CONFIG_FILE_SINCE: u32 = 10;
/// The first kubelet whose default limits on API requests and events are those of the table of fields.
const HIGHER_RATES_SINCE: u32 = 27;
const FAILS_ON_CGROUP_V1_SINCE: u32 = 35;
/// The first kubelet that has a default threshold for the inodes of the image file system.
const IMAGE_INODES_SINCE: u32 = 30;

/// Fills in every field that is unset. `gates` are those in force when kubelet does so.
pub fn fill(settings: &mut Settings, minor: u32, gates: &Gates) {
    let mut defaults = special_defaults(settings, minor, gates);
    defaults.extend(FIELDS.values().filter_map(|field| Some((field.path, field.default.clone()?))));

    // A kubelet that reads no config file has the first file's defaults as those of its flags.
    let version_of_fields = minor.max(CONFIG_FILE_SINCE);
    for (path, default) in defaults {
        let Some(field) = FIELDS.get(path).filter(|field| field.since <= version_of_fields) else { continue };
        let value = settings.get(path);
        if value.is_null() || (!field.keeps_zero && is_zero(value)) {
            settings.set(path, default, &Origin::Default);
        }
    }
    if settings.get("podPidsLimit").as_i64().is_some_and(|limit| limit < -1) {
        settings.value["podPidsLimit"] = json!(-1);
    }
}

/// The defaults that depend on the version, on a gate or on another field. They go before those of the table.
fn special_defaults(settings: &Settings, minor: u32, gates: &Gates) -> Vec<(&'static str, Value)> {
    let mut defaults = Vec::new();
    if settings.get("maxParallelImagePulls").as_i64().is_some_and(|pulls| pulls > 1) {
        defaults.push(("serializeImagePulls", json!(false)));
    }
    let update_frequency = settings.get("nodeStatusUpdateFrequency");
    if !update_frequency.is_null() && !is_zero(update_frequency) {
        defaults.push(("nodeStatusReportFrequency", update_frequency.clone()));
    }
    if gates.is_on("KubeletCrashLoopBackOffMax") {
        defaults.push(("crashLoopBackOff.maxContainerRestartPeriod", json!("5m0s")));
    }
    if gates.is_on("KubeletEnsureSecretPulledImages") {
        defaults.push(("imagePullCredentialsVerificationPolicy", json!("NeverVerifyPreloadedImages")));
    }
    if minor < HIGHER_RATES_SINCE {
        let rates = [("eventRecordQPS", 5), ("eventBurst", 10), ("kubeAPIQPS", 5), ("kubeAPIBurst", 10)];
        defaults.extend(rates.map(|(field, rate)| (field, json!(rate))));
    }
    if minor < FAILS_ON_CGROUP_V1_SINCE {
        defaults.push(("failCgroupV1", json!(false)));
    }
    match minor {
        ..27 => defaults.push(("memoryThrottlingFactor", json!(0.8))),
        27..37 => defaults.push(("memoryThrottlingFactor", json!(0.9))),
        _ => {}
    }
    defaults
}

fn is_zero(value: &Value) -> bool {
    value.as_i64() == Some(0) || matches!(value.as_str(), Some("" | "0s"))
}

/// Gives the main config file its hard eviction thresholds. A file that names one signal gets no default for the
/// others, unless it asks for them.
pub fn fill_eviction(settings: &mut Settings, minor: u32) {
    let given = settings.get("evictionHard").clone();
    if !given.is_null() && settings.get("mergeDefaultEvictionSettings") != &json!(true) {
        return;
    }
    let mut thresholds = vec![
        ("memory.available", "100Mi"),
        ("nodefs.available", "10%"),
        ("nodefs.inodesFree", "5%"),
        ("imagefs.available", "15%"),
    ];
    if minor >= IMAGE_INODES_SINCE {
        thresholds.push(("imagefs.inodesFree", "5%"));
    }
    for (signal, threshold) in thresholds {
        if given[signal].is_null() {
            settings.value["evictionHard"][signal] = threshold.into();
        }
    }
}

/// The values by which a kubelet without `--config` differs: it admits anyone.
pub fn without_config_file() -> Value {
    json!({
        "readOnlyPort": 10255,
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
    })
}
