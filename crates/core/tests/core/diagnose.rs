//! The rules of diagnosis, each on both sides of its bounds.

mod api;
mod container_runtime;
mod host;
mod kubelet_setup;
mod logind;
mod logs;
mod patience;
mod programs;
mod registration;
mod services;
mod summary;
mod units;

use nodestrap_core::diagnose::KubeletSetup;
use nodestrap_core::facts::Facts;
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::model::{paths, proxy_env::Environment, version::Version};
use nodestrap_core::unit::service::Service;

fn codes(findings: &[Finding]) -> Vec<Code> {
    findings.iter().map(|finding| finding.code).collect()
}

fn code(finding: Option<Finding>) -> Option<Code> {
    finding.map(|finding| finding.code)
}

fn kubernetes(minor: u32) -> Version {
    Version::new(1, minor, 0)
}

/// A kubelet on the host `Node-1`, whose unit has these lines in its `[Service]` section.
fn kubelet_with(service_lines: &str, version: Option<Version>, default_proxies: Environment) -> KubeletSetup {
    let mut facts = Facts::default();
    facts.host.hostname = "Node-1".to_owned();
    facts.files.insert(paths::KUBELET_UNIT.to_owned(), format!("[Service]\n{service_lines}\n"));
    let service = Service::merge(paths::KUBELET, &facts.files);
    KubeletSetup::new(facts, &service, version, default_proxies)
}

/// A kubelet that is started with these flags.
fn kubelet(flags: &str, version: Option<Version>) -> KubeletSetup {
    kubelet_with(&format!("ExecStart=/usr/bin/kubelet {flags}"), version, Environment::new())
}
