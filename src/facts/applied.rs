//! What the generation in place tells the next plan.

use super::node_files::{Reader, current_kubelet_service};
use crate::host::files::Root;
use anyhow::Result;
use nodestrap_core::facts::{Applied, AppliedIdentity, Facts, Originals};
use nodestrap_core::model::label::Taint;
use nodestrap_core::plan::{effective_config, taints};
use nodestrap_core::state::{Generation, Machine};

pub fn read(root: &Root, current: &Generation) -> Applied {
    let mut applied = current.runtime.as_applied();
    let Generation { runtime, machine, .. } = current;
    let is_from_host = runtime.lifecycle.is_none() || runtime.keeps_host_identity;
    if is_from_host || runtime.provider_id.is_none() {
        let Machine { instance_id, dmi_uuid } = machine.clone();
        applied.identity = Some(AppliedIdentity { instance_id, dmi_uuid, is_from_host });
    }
    // A generation of nodestrap's first release does not record its taints.
    if applied.taints.is_none() {
        applied.taints = taints_on_disk(root).ok();
    }
    applied
}

/// The taints with which kubelet would register if it started from the files that are in place.
fn taints_on_disk(root: &Root) -> Result<Vec<Taint>> {
    let args = current_kubelet_service(root)?.args();
    let mut facts = Facts::default();
    Reader { root, originals: &Originals::new(), facts: &mut facts }.kubelet_config(&args)?;
    Ok(taints::in_force(&args, &effective_config(&args, &facts.files)))
}
