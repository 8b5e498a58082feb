//! When systemd must read its unit files again.

use super::{DROP_IN, changes_on, file, managed};
use nodestrap_core::apply::reload::Reload;
use nodestrap_core::model::paths::{CONTAINERD, CONTAINERD_CONFIG, CONTAINERD_UNIT, KUBELET, KUBELET_UNIT};
use nodestrap_core::state::{Entries, State};

const BOOT_DROP_IN: &str = "/etc/systemd/system/multi-user.target.d/20-nodestrap.conf";
const CONTAINERD_DROP_IN: &str = "/etc/systemd/system/containerd.service.d/zz-nodestrap-programs.conf";
const SYSTEMD_SETTINGS: &str = "/etc/systemd/system.conf.d/proxy.conf";

/// The reload for a change that writes these paths, of which the `present` ones hold something else now.
fn reload_for(written: &[&str], present: &[&str]) -> Reload {
    let disk = present.iter().map(|&path| (path.to_owned(), file("old"))).collect();
    let wanted = written.iter().map(|&path| (path.to_owned(), managed("new", KUBELET))).collect();
    Reload::of(&changes_on(&disk, &State::empty(), &wanted, &Entries::new()))
}

#[test]
fn systemd_reloads_only_for_its_own_units_and_settings() {
    let others = ["/etc/systemd/logind.conf.d/zz-nodestrap.conf", CONTAINERD_CONFIG];
    assert_eq!(reload_for(&others, &[]), Reload::Unneeded);
    assert_eq!(reload_for(&[DROP_IN, CONTAINERD_CONFIG], &[]), Reload::BeforeStart);
    assert_eq!(reload_for(&[SYSTEMD_SETTINGS], &[]), Reload::BeforeStart);
}

#[test]
fn the_reload_waits_where_every_unit_that_changes_is_new() {
    let kubelet = [KUBELET_UNIT, DROP_IN, BOOT_DROP_IN, CONTAINERD_CONFIG];
    assert_eq!(reload_for(&kubelet, &[CONTAINERD_CONFIG]), Reload::AfterStartOf(vec![KUBELET]));
    let both = [KUBELET_UNIT, DROP_IN, CONTAINERD_UNIT, CONTAINERD_DROP_IN, BOOT_DROP_IN];
    assert_eq!(reload_for(&both, &[]), Reload::AfterStartOf(vec![CONTAINERD, KUBELET]));
}

#[test]
fn anything_that_systemd_may_have_read_before_needs_the_reload_first() {
    assert_eq!(reload_for(&[KUBELET_UNIT, DROP_IN], &[KUBELET_UNIT]), Reload::BeforeStart);
    for other in [CONTAINERD_DROP_IN, SYSTEMD_SETTINGS, "/etc/systemd/system/kubelet.service-x.d/a.conf"] {
        assert_eq!(reload_for(&[KUBELET_UNIT, DROP_IN, other], &[]), Reload::BeforeStart, "{other}");
    }
}
