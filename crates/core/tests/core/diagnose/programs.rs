use nodestrap_core::containerd::in_force;
use nodestrap_core::diagnose::programs::{Needs, blame_change, missing_containerd, shim_mismatch};
use nodestrap_core::model::finding::{Code, Finding, Severity};
use nodestrap_core::model::{paths, version::Version};
use nodestrap_core::unit::service::Service;
use serde_json::{Value, json};

const SHIM: &str = "/usr/bin/containerd-shim-runc-v2";
const RUNC: &str = "/usr/sbin/runc";
const NETWORK: &str = "/etc/cni/net.d/10-pods.conflist";

fn unit(lines: &str) -> Service {
    let files = [("/etc/systemd/system/containerd.service".to_owned(), format!("[Service]\n{lines}\n"))];
    Service::merge(paths::CONTAINERD, &files.into())
}

fn stock_unit() -> Service {
    unit("ExecStart=/usr/bin/containerd")
}

/// A containerd that reports these runtimes, of which `main` is the default, and Debian's directory for plugins.
fn reporting(runtimes: Value) -> Needs {
    let containerd = json!({"defaultRuntimeName": "main", "runtimes": runtimes});
    Needs::reported(&json!({"containerd": containerd, "cni": {"binDir": "/usr/lib/cni"}}))
}

fn runc_with(binary_name: &str) -> Value {
    json!({"runtimeType": "io.containerd.runc.v2", "options": {"BinaryName": binary_name}})
}

fn missing(needs: &Needs, unit: &Service, installed: &[&str]) -> Vec<(Severity, String)> {
    let findings = needs.missing_runtimes(unit, &|path| installed.contains(&path));
    findings.into_iter().map(|finding| (finding.severity, finding.summary)).collect()
}

fn needs_of(handler: &str, program: &str) -> String {
    format!("containerd's runtime handler {handler} needs {program}, which is not installed")
}

#[test]
fn a_missing_runc_or_shim_is_named_whether_the_files_or_the_daemon_tell_of_it() {
    let configured = Needs::configured(&in_force(&Default::default(), Some(Version::new(1, 7, 0))).unwrap());
    for (needs, handler) in [(configured, "runc"), (reporting(json!({"main": runc_with("")})), "main")] {
        assert_eq!(missing(&needs, &stock_unit(), &[SHIM, RUNC]), []);
        assert_eq!(missing(&needs, &stock_unit(), &[SHIM]), [(Severity::Error, needs_of(handler, "runc"))]);
        let without_shim = missing(&needs, &stock_unit(), &[RUNC]);
        assert_eq!(without_shim, [(Severity::Error, needs_of(handler, "containerd-shim-runc-v2"))]);
    }
}

#[test]
fn a_program_of_another_handler_than_the_default_is_only_a_warning() {
    let needs = reporting(json!({"main": runc_with("/opt/crun"), "vm": {"runtimeType": "io.containerd.kata.v2"}}));
    let expected = [
        (Severity::Error, needs_of("main", "/opt/crun")),
        (Severity::Warning, needs_of("vm", "containerd-shim-kata-v2")),
    ];
    assert_eq!(missing(&needs, &stock_unit(), &[SHIM, RUNC]), expected);
}

#[test]
fn programs_are_found_on_the_units_path_beside_containerd_and_by_their_own_path() {
    let unusual = unit("Environment=PATH=/srv/tools\nExecStart=/srv/containerd/containerd");
    let own_shim = json!({"runtimeType": "io.containerd.kata.v2", "runtimePath": "/srv/kata/shim"});
    let needs = reporting(json!({"main": runc_with("crun"), "vm": own_shim}));
    let installed = ["/srv/tools/crun", "/srv/containerd/containerd-shim-runc-v2", "/srv/kata/shim"];
    assert_eq!(missing(&needs, &unusual, &installed), []);
}

#[test]
fn a_unit_whose_containerd_is_gone_is_named() {
    let finding = missing_containerd(&stock_unit(), &|_| false).unwrap();
    assert_eq!(finding.summary, "containerd.service starts /usr/bin/containerd, which is not installed");
    assert_eq!(missing_containerd(&stock_unit(), &|_| true), None);
    assert_eq!(missing_containerd(&unit("ExecStart=containerd"), &|_| false), None);
}

fn plugin_fault(config: Value, installed: &[&str]) -> Option<Finding> {
    let is_program = |path: &str| path == "/usr/lib/cni/loopback" || installed.contains(&path);
    reporting(json!({})).missing_cni_plugins(NETWORK, &config.to_string(), &is_program)
}

#[test]
fn a_cni_plugin_in_another_directory_is_named_with_the_key_to_set() {
    let config = json!({"plugins": [{"type": "flannel"}, {"type": "portmap"}]});
    let finding = plugin_fault(config.clone(), &["/opt/cni/bin/flannel", "/usr/lib/cni/portmap"]).unwrap();
    assert_eq!(finding.code, Code::CniPluginMissing);
    assert_eq!(finding.summary, format!("{NETWORK} needs CNI plugins that are not in /usr/lib/cni: flannel"));
    assert!(finding.remedy.contains(r#"cni.bin_dir = "/opt/cni/bin""#), "{}", finding.remedy);
    assert_eq!(plugin_fault(config, &["/usr/lib/cni/flannel", "/usr/lib/cni/portmap"]), None);
}

#[test]
fn an_ipam_type_is_a_program_only_for_plugins_that_run_it() {
    let delegating = plugin_fault(json!({"type": "ptp", "ipam": {"type": "host-local"}}), &["/usr/lib/cni/ptp"]);
    assert!(delegating.unwrap().summary.ends_with(": host-local"));
    let built_in = json!({"plugins": [{"type": "azure-vnet", "ipam": {"type": "azure-cns"}}]});
    assert_eq!(plugin_fault(built_in, &["/usr/lib/cni/azure-vnet"]), None);
}

#[test]
fn the_loopback_plugin_is_needed_unless_containerd_has_its_own() {
    let fault = |cni: Value| {
        let needs = Needs::reported(&json!({"cni": cni}));
        needs.missing_cni_plugins(NETWORK, r#"{"type": "cilium-cni"}"#, &|path| path == "/b/cilium-cni")
    };
    assert!(fault(json!({"binDirs": ["/a", "/b"]})).unwrap().summary.ends_with("not in /a or /b: loopback"));
    assert_eq!(fault(json!({"binDirs": ["/a", "/b"], "useInternalLoopback": true})), None);
    assert_eq!(fault(Value::Null), None);
}

#[test]
fn a_change_is_refused_only_for_a_program_that_was_not_missing_before() {
    let before =
        [Code::CniPluginMissing.found("flannel"), Code::ProgramMissing.found("kata").severity(Severity::Warning)];
    let after = vec![Code::CniPluginMissing.found("flannel"), Code::ProgramMissing.found("kata, as the default")];
    let severities: Vec<Severity> = blame_change(&before, after).iter().map(|finding| finding.severity).collect();
    assert_eq!(severities, [Severity::Warning, Severity::Error]);
}

#[test]
fn a_shim_that_its_daemon_cannot_talk_to_is_an_error_and_another_minor_version_a_warning() {
    let severity = |daemon, shim| {
        let [daemon, shim] = [daemon, shim].map(|text| Version::parse(text).unwrap());
        shim_mismatch(daemon, SHIM, shim).map(|finding| finding.severity)
    };
    assert_eq!(severity("1.7.27", "1.7.3"), None);
    assert_eq!(severity("1.7.27", "2.0.5"), Some(Severity::Error));
    assert_eq!(severity("2.2.0", "2.3.0"), Some(Severity::Error));
    assert_eq!(severity("2.1.4", "1.7.27"), Some(Severity::Warning));
}
