//! containerd's unit, and the config that it has the daemon read.

use crate::config::Config;
use crate::containerd::{self as model, Disk, Loaded};
use crate::facts::Facts;
use crate::model::finding::{Code, Finding};
use crate::model::{args::Args, paths};
use crate::plan::{Inputs, version};
use crate::unit::service::Service;
use anyhow::Result;

/// containerd's unit, merged with its drop-ins.
pub fn service(facts: &Facts) -> Service {
    Service::merge(paths::CONTAINERD, &facts.files)
}

/// The arguments that containerd's unit gives to the daemon.
pub fn arguments(facts: &Facts) -> Args {
    model::arguments(&service(facts))
}

/// The config that containerd's unit reads, as the machine has it.
pub fn load_unmanaged(config: &Config, facts: &Facts) -> Result<Loaded> {
    let disk = Disk::observed(&facts.files, &facts.containerd);
    model::load_as(&disk, &model::main_file(&service(facts)), version::containerd(config, facts))
}

/// Whether nodestrap writes config.toml and containerd's unit reads it, if only as an import of another file.
pub fn reads_managed_file(config: &Config, facts: &Facts) -> bool {
    let is_imported = |loaded: Loaded| loaded.files.iter().any(|file| file.path == paths::CONTAINERD_CONFIG);
    config.manages_containerd()
        && (model::main_file(&service(facts)) == paths::CONTAINERD_CONFIG
            || load_unmanaged(config, facts).is_ok_and(is_imported))
}

/// What would keep containerd's unit from running with the planned config.
pub fn check(inputs: &Inputs) -> Vec<Finding> {
    let unit = service(inputs.facts);
    let mut findings = Vec::new();
    if unit.masked {
        let finding = Code::UnitMasked.found("containerd.service is masked");
        findings.push(finding.remedy("Run `systemctl unmask containerd.service` and apply again."));
    } else if !unit.exists && inputs.uses_containerd() {
        let finding = Code::UnitMissing.found("containerd.service does not exist");
        findings
            .push(finding.remedy("Install containerd, add [components.containerd], or set containerd.manage = false."));
    }
    if !reads_managed_file(inputs.config, inputs.facts) {
        let path = model::main_file(&unit);
        let summary =
            format!("containerd's unit reads {path}, so nodestrap's {} has no effect", paths::CONTAINERD_CONFIG);
        let finding = Code::SettingOverridden.found(summary);
        findings.push(finding.remedy("Point containerd's unit at nodestrap's file, or set containerd.manage = false."));
    }
    findings
}
