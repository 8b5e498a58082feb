//! What follows from running a downloaded program.

use super::build;
use nodestrap_core::components::Component::{self, CniPlugins, Containerd, Crictl, Kubelet, Runc};
use nodestrap_core::components::fitness::{Trial, judge};

fn refusal(component: Component, version: &str, trial: Trial) -> Option<String> {
    judge(&build(component, version), "program", &trial, "amd64").err().map(|finding| finding.line())
}

fn ended(is_success: bool, output: &str) -> Trial {
    Trial::Ended { is_success, status: "exit status: 1".into(), output: output.into() }
}

#[test]
fn the_real_programs_outputs_pass() {
    for (component, version, output) in [
        (Kubelet, "1.34.3", "Kubernetes v1.34.3\n"),
        (Kubelet, "1.33.4", "Kubernetes v1.33.4-eks-99d6cc0\n"),
        (Containerd, "1.6.20", "containerd github.com/containerd/containerd 1.6.20~ds1 1.6.20~ds1-1+deb12u1\n"),
        (Containerd, "2.1.9", "containerd-shim-runc-v2:\n  Version:  2.1.9+unknown\n  Go version: go1.27.1\n"),
        (Runc, "1.1.5", "runc version 1.1.5+ds1\ncommit: 1.1.5+ds1-1\nspec: 1.0.2-dev\n"),
        (Runc, "1.1.5", "runc version unknown\nspec: 1.0.2-dev\n"),
    ] {
        assert_eq!(refusal(component, version, ended(true, output)), None, "{output}");
    }
}

#[test]
fn another_version_or_a_failure_is_refused() {
    assert!(refusal(Crictl, "1.34.0", ended(true, "crictl version v1.33.0")).unwrap().contains("is version 1.33.0"));
    assert!(refusal(Runc, "1.3.0", ended(false, "libseccomp.so.2: cannot open")).unwrap().contains("libseccomp"));
    assert!(refusal(Runc, "1.3.0", Trial::UnknownFormat { built_for: None }).is_some());
}

#[test]
fn only_containerd_is_advised_its_static_build() {
    for trial in [ended(false, "libc.so.6: version `GLIBC_2.34' not found"), Trial::NoLoader] {
        assert!(refusal(Containerd, "2.1.4", trial.clone()).unwrap().contains("static = true"));
        assert!(!refusal(Kubelet, "1.34.3", trial).unwrap().contains("static = true"));
    }
}

#[test]
fn a_program_without_a_version_flag_fails_only_if_the_kernel_will_not_run_it() {
    assert_eq!(refusal(CniPlugins, "1.8.0", ended(false, "CNI bridge plugin v1.7.0")), None);
    assert!(refusal(CniPlugins, "1.8.0", Trial::Forbidden).unwrap().contains("noexec"));
    assert!(refusal(CniPlugins, "1.8.0", Trial::UnknownFormat { built_for: Some("arm64") }).is_some());
}
