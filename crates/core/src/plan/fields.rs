//! Checks the fields of `kubelet.config` by themselves, without a machine.

use crate::config::{Config, layer};
use crate::kubelet::{self, Gates, Kind};
use crate::model::fault::Faults;
use crate::model::finding::{Code, Finding};
use crate::model::json;
use crate::model::label::Taint;
use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

const TABLE: &str = "kubelet.config";

/// Refuses every field that has the wrong type, and warns of those that kubelet does not have. If the config names
/// kubelet's version, the feature gates are judged too.
pub fn check(config: &Config) -> Result<Vec<Finding>> {
    let minor = config.kubelet_version().map(|version| version.minor);
    // A null removes its field, so it has no type.
    let mut fields = Value::from(config.kubelet.config.clone());
    json::drop_nulls(&mut fields);
    let table = fields.as_object().cloned().unwrap_or_default();

    let mut faults = Faults::default();
    let mut notes = Vec::new();
    let mut report = |key: &str, reason: &str, is_fatal: bool| {
        if is_fatal {
            faults.add(config.wrong(key, reason));
        } else {
            notes.push(Code::PlanNote.found(format!("{}: {reason}", config.at(key))));
        }
    };
    for misfit in kubelet::fields::decode(&table, minor.unwrap_or(kubelet::NEWEST)).misfits {
        let key = misfit.keys.iter().fold(TABLE.to_owned(), |key, step| layer::join(&key, step));
        report(&key, &misfit.reason, misfit.is_fatal);
    }
    if let Some(minor) = minor {
        for (gate, kind, reason) in Gates::new(minor, &fields["featureGates"]).misfits() {
            report(&layer::join(&format!("{TABLE}.featureGates"), &gate), &reason, kind != Kind::Warning);
        }
    }
    if !json::items(&fields["registerWithTaints"]).iter().all(is_taint) {
        let reason = "kubelet exits unless this is a list of taints, each with a valid key, an optional value, and the \
                      effect NoSchedule, PreferNoSchedule or NoExecute";
        report(&format!("{TABLE}.registerWithTaints"), reason, true);
    }
    faults.into_result()?;
    Ok(notes)
}

/// Whether a table is a valid taint. Only the parser of `key=value:Effect` checks a taint's parts, so the table is
/// written in that form and parsed back.
fn is_taint(value: &Value) -> bool {
    let Ok(taint) = Taint::deserialize(value) else { return false };
    taint.to_string().parse::<Taint>().is_ok_and(|parsed| parsed == taint)
}
