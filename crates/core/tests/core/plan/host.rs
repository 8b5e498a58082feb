//! The machine around kubelet: kernel settings, logind, resolved and other services' environments.

use super::*;

const SYSCTLS: &str = "/etc/sysctl.d/99-nodestrap.conf";
const LOGIND: &str = "/etc/systemd/logind.conf.d/zz-nodestrap.conf";

#[test]
fn router_advertisements_are_not_accepted_from_pods() {
    let planned = Machine::new(34).plan(&cluster("cluster.service-cidr = '10.96.0.0/12,fd00:96::/108'"));
    assert_has(planned.text(SYSCTLS), "net.ipv6.conf.eth*.accept_ra = 2\n");
    assert_has(planned.text(SYSCTLS), "net.ipv6.conf.all.forwarding = 1\n");
    assert!(!planned.text(SYSCTLS).contains("conf.*.accept_ra"));
}

#[test]
fn protected_kernel_settings_are_written_only_if_the_config_asks_for_them() {
    let machine = Machine::kubeadm(34).kubelet_file("/var/lib/kubelet/config.yaml", "protectKernelDefaults: true");
    for config in ["kubelet.config.protectKernelDefaults = true", "kubelet.args = ['--protect-kernel-defaults']"] {
        assert_has(machine.plan(config).text(SYSCTLS), "kernel.panic = 10\n");
    }
    for config in ["", "kubelet.config.protectKernelDefaults = false"] {
        assert!(!machine.plan(config).has(SYSCTLS));
    }
}

#[test]
fn logind_waits_as_long_as_kubelet_may() {
    assert!(!Machine::new(20).plan(&cluster("")).has(LOGIND));
    assert_has(Machine::new(21).plan(&cluster("")).text(LOGIND), "InhibitDelayMaxSec=30\n");
    let by_priority = "kubelet.config.shutdownGracePeriodByPodPriority = \
                       [{shutdownGracePeriodSeconds = 45}, {shutdownGracePeriodSeconds = 5}]";
    assert_has(Machine::new(34).plan(&cluster(by_priority)).text(LOGIND), "InhibitDelayMaxSec=50\n");

    let joined = Machine::kubeadm(34).kubelet_file("/var/lib/kubelet/config.yaml", "shutdownGracePeriod: 9s");
    assert!(!joined.plan("").has(LOGIND));
    assert_has(joined.plan("kubelet.config.shutdownGracePeriod = '1500ms'").text(LOGIND), "InhibitDelayMaxSec=2\n");
    let broken = joined.kubelet_file("/var/lib/kubelet/config.yaml", "shutdownGracePeriod: soon");
    assert_has(&broken.refusal(""), "/var/lib/kubelet/config.yaml: shutdownGracePeriod");
}

#[test]
fn a_kubelet_with_graceful_shutdown_switched_off_gets_no_grace_periods() {
    for switch in [
        "kubelet.config.featureGates.GracefulNodeShutdown = false",
        "kubelet.args = ['--feature-gates=MemoryQoS=true,GracefulNodeShutdown=false']",
    ] {
        let planned = Machine::new(34).plan(&cluster(switch));
        assert_eq!(planned.kubelet_config()["shutdownGracePeriod"], Value::Null, "{switch}");
        assert_eq!(planned.kubelet_config()["shutdownGracePeriodCriticalPods"], Value::Null, "{switch}");
        assert!(!planned.has(LOGIND));
    }
    let left_on = Machine::new(34).plan(&cluster("kubelet.config.featureGates.GracefulNodeShutdown = true"));
    assert_eq!(left_on.kubelet_config()["shutdownGracePeriod"], "30s");
}

#[test]
fn the_critical_share_never_exceeds_the_total() {
    let share = |total: &str| {
        let planned = Machine::new(34).plan(&cluster(&format!("kubelet.config.shutdownGracePeriod = '{total}'")));
        planned.kubelet_config()["shutdownGracePeriodCriticalPods"].clone()
    };
    assert_eq!(share("10s"), Value::Null);
    assert_eq!(share("11s"), "10s");
    let critical = |share: &str| cluster(&format!("kubelet.config.shutdownGracePeriodCriticalPods = '{share}'"));
    assert!(Machine::new(34).plan(&critical("30s")).has(LOGIND));
    let refusal = Machine::new(34).refusal(&critical("31s"));
    assert_has(&refusal, "kubelet.config.shutdownGracePeriodCriticalPods: kubelet exits if");
}

#[test]
fn secret_variables_go_into_files_that_only_root_reads() {
    const DEFAULTS: &str = "/etc/systemd/system.conf.d/20-nodestrap.conf";
    const SERVICE: &str = "/etc/systemd/system/a.service.d/20-nodestrap.conf";
    const SECRETS: &str = "/etc/systemd/system/a.service.d/20-nodestrap.env";
    let planned = Machine::new(34).plan(
        "[environment]\ndefault.A = '1'\na = {B = '2', DB_PASSWORD = 'plain-words'}\nkubelet.C = '3'\nempty = {}",
    );
    assert_eq!(Vec::from_iter(planned.plan.files.keys().cloned()), [DEFAULTS, SERVICE, SECRETS, DROP_IN]);
    assert_eq!([DEFAULTS, SERVICE, SECRETS].map(|path| planned.plan.files[path].mode), [0o644, 0o644, 0o600]);
    assert_eq!(planned.plan.files[DEFAULTS].restarts, ["containerd.service", "kubelet.service"]);
    assert_eq!(planned.plan.files[SECRETS].restarts, ["a.service"]);
    assert!(!planned.text(SERVICE).contains("plain-words"));
    assert_has(planned.text(SERVICE), &format!("EnvironmentFile={SECRETS}\n"));
    assert_eq!(planned.variable("C"), Some("3"));

    let secret_default = Machine::new(34).plan("environment.default.DB_PASSWORD = 'plain-words'");
    assert_eq!(secret_default.plan.files[DEFAULTS].mode, 0o600);
}

#[test]
fn name_servers_keep_the_user_s_spelling() {
    const RESOLVED: &str = "/etc/systemd/resolved.conf.d/40-nodestrap.conf";
    let servers = Machine::new(34).plan("dns.nameservers = ['FD00:0::1', '10.0.0.2']");
    assert!(servers.text(RESOLVED).ends_with("[Resolve]\nDNS=FD00:0::1 10.0.0.2\n"));
    let domains = Machine::new(34).plan("dns.domains = ['a.test']");
    assert!(domains.text(RESOLVED).ends_with("[Resolve]\nDomains=a.test\n"));
}

#[test]
fn storage_is_kept_with_the_generation_only_if_it_has_a_strategy() {
    assert!(Machine::new(34).plan("storage.strategy = 'raid0'").plan.runtime.storage.is_some());
    assert!(Machine::new(34).plan("storage.mount-path = '/a'").plan.runtime.storage.is_none());
}
