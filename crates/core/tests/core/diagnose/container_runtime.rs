use super::{code, kubelet, kubernetes};
use nodestrap_core::diagnose::container_runtime::{self as rules, ImageState};
use nodestrap_core::model::finding::Code;
use serde_json::{Value, json};

fn containerd_2(uses_systemd: bool) -> Value {
    json!({"containerd": {"runtimes": {"runc": {"options": {"SystemdCgroup": uses_systemd}}}}})
}

fn containerd_1(uses_systemd: bool) -> Value {
    let mut settings = containerd_2(uses_systemd);
    settings["sandboxImage"] = json!("example.test/pause:1");
    settings
}

#[test]
fn the_cgroup_drivers_must_agree() {
    let mismatch = |settings: Value, flags: &str| rules::cgroup_driver_mismatch(&settings, &kubelet(flags, None));
    assert_eq!(mismatch(containerd_1(true), "--cgroup-driver=systemd"), None);
    assert_eq!(mismatch(containerd_1(false), ""), None);
    assert_eq!(code(mismatch(containerd_1(false), "--cgroup-driver=systemd")), Some(Code::CgroupDriver));
    let summary = mismatch(containerd_1(true), "").unwrap().summary;
    assert_eq!(summary, "kubelet uses the cgroup driver cgroupfs, and containerd uses systemd");
    assert_eq!(mismatch(json!({"sandboxImage": "a"}), "--cgroup-driver=systemd"), None);
}

#[test]
fn the_default_runtime_s_driver_counts() {
    let mut settings = containerd_1(false);
    settings["containerd"]["defaultRuntimeName"] = json!("nvidia");
    settings["containerd"]["runtimes"]["nvidia"] = json!({"options": {"SystemdCgroup": true}});
    assert_eq!(rules::cgroup_driver_mismatch(&settings, &kubelet("--cgroup-driver=systemd", None)), None);
}

#[test]
fn from_1_31_kubelet_takes_its_driver_from_containerd_2() {
    let mismatch = |settings: Value, version| code(rules::cgroup_driver_mismatch(&settings, &kubelet("", version)));
    assert_eq!(mismatch(containerd_2(true), Some(kubernetes(30))), Some(Code::CgroupDriver));
    assert_eq!(mismatch(containerd_2(true), Some(kubernetes(31))), None);
    assert_eq!(mismatch(containerd_2(true), None), None);
    assert_eq!(mismatch(containerd_1(true), Some(kubernetes(31))), Some(Code::CgroupDriver));
}

#[test]
fn the_sandbox_image_is_the_running_one_or_else_the_file_s() {
    let file = "version = 3\n[plugins.'io.containerd.cri.v1.images'.pinned_images]\nsandbox = 'example.test/pause:2'\n";
    assert_eq!(rules::sandbox_image(&containerd_1(true), Some(file)).as_deref(), Some("example.test/pause:1"));
    assert_eq!(rules::sandbox_image(&containerd_2(true), Some(file)).as_deref(), Some("example.test/pause:2"));
    assert_eq!(rules::sandbox_image(&containerd_2(true), Some("not toml")), None);
    assert_eq!(rules::sandbox_image(&containerd_2(true), None), None);
}

#[test]
fn the_sandbox_image_must_be_present_and_safe_from_garbage_collection() {
    let problem = |state, flags: &str| code(rules::sandbox_problem("pause", state, &kubelet(flags, None)));
    let flag = "--pod-infra-container-image=pause";
    assert_eq!(problem(ImageState::Absent, flag), Some(Code::SandboxMissing));
    assert_eq!(problem(ImageState::Unpinned, ""), Some(Code::SandboxUnpinned));
    assert_eq!(problem(ImageState::Unpinned, flag), None);
    assert_eq!(problem(ImageState::Pinned, ""), None);
}

#[test]
fn a_network_config_is_known_by_its_ending() {
    assert_eq!(rules::cni_directory(&json!({})), "/etc/cni/net.d");
    assert_eq!(rules::cni_directory(&json!({"cni": {"confDir": "/cni"}})), "/cni");
    let backup = "/cni/a.conf.bak".to_owned();
    for name in ["a.conf", "a.conflist", "a.json"] {
        assert_eq!(rules::missing_cni_config("/cni", &[backup.clone(), format!("/cni/{name}")]), None);
    }
    assert_eq!(code(rules::missing_cni_config("/cni", &[backup])), Some(Code::CniMissing));
    assert_eq!(code(rules::missing_cni_config("/cni", &[])), Some(Code::CniMissing));
}
