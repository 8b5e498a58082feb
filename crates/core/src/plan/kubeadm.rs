//! A machine that `kubeadm join` is yet to join.

use super::Inputs;
use crate::config::Config;
use crate::containerd::Settings;
use crate::facts::Facts;
use crate::model::args::Args;
use crate::model::finding::{Code, Finding, Severity};
use crate::unit::specifiers;

/// The first kubeadm that gives kubelet the cgroup driver `systemd`.
const SYSTEMD_DRIVER_SINCE: u32 = 22;
/// From this kubelet on, it takes the cgroup driver from a containerd that tells it, as containerd 2 does.
const DRIVER_FROM_RUNTIME_SINCE: u32 = 31;
const REMEDY: &str = "Set containerd.manage = true, and apply again before `kubeadm join`.";

/// Whether kubelet's arguments name a config or credentials that only a later `kubeadm join` will bring.
/// `is_planned` says whether nodestrap itself writes a path.
pub fn is_awaited(config: &Config, facts: &Facts, args: &Args, is_planned: impl Fn(&str) -> bool) -> bool {
    // With `[cluster]`, nodestrap joins the node itself. Only the launcher "binary" is taken to await kubeadm.
    if config.cluster.is_some() || !config.kubelet.launcher.is_binary() {
        return false;
    }
    let may_exist = |path: &str| {
        facts.files.contains_key(path)
            || facts.unreadable.contains(path)
            || is_planned(path)
            || specifiers::has_unresolved(path)
    };
    let lacks_config = args.last("config").is_some_and(|path| !may_exist(path));
    let lacks_login = args.last("bootstrap-kubeconfig").is_some() && !facts.credentials.kubeconfig;
    lacks_config || lacks_login
}

/// The cgroup driver that kubeadm will give to kubelet by default, if the machine awaits it and that is certain.
pub fn coming_cgroup_driver(inputs: &Inputs) -> Option<&'static str> {
    let is_coming = inputs.awaits_kubeadm && inputs.minor >= SYSTEMD_DRIVER_SINCE;
    is_coming.then_some("systemd")
}

/// What about the machine's own containerd config would keep a node that kubeadm joins from running pods.
pub fn check_containerd(inputs: &Inputs, containerd: &Settings, kubelet_driver: Option<&str>) -> Vec<Finding> {
    if !inputs.awaits_kubeadm || inputs.config.manages_containerd() || !inputs.has_containerd_unit() {
        return Vec::new();
    }
    let tells_its_driver = inputs.containerd_version.is_some_and(|version| version.major >= 2);
    let kubelet_follows = tells_its_driver && inputs.minor >= DRIVER_FROM_RUNTIME_SINCE;

    let mut findings = Vec::new();
    if !containerd.cri_enabled {
        findings.push(Code::CriDisabled.found("containerd's config disables the CRI plugin, which kubelet needs"));
    }
    if kubelet_driver == Some("systemd") && !containerd.systemd_cgroup && !kubelet_follows {
        findings.push(Code::CgroupDriver.found(
            "kubeadm gives kubelet the cgroup driver systemd, but containerd's config lacks SystemdCgroup = true",
        ));
    }
    // The user may yet change containerd's config by hand before the join.
    findings.into_iter().map(|finding| finding.remedy(REMEDY).severity(Severity::Warning)).collect()
}
