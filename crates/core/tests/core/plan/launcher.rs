//! How kubelet is started.

use super::*;
use nodestrap_core::plan::ContainerPull;

const WRAPPER: &str = "/usr/lib/coreos/kubelet-wrapper";

/// A config with this launcher and image, followed by more keys of `[kubelet]`.
fn launcher(name: &str, url: &str, more: &str) -> String {
    format!("[kubelet]\nlauncher = '{name}'\nimage.url = '{url}'\nimage.tag = 'v1.34.3'\n{more}")
}

#[test]
fn a_command_that_works_is_kept_as_written() {
    for command in [
        "kubelet --v=2",
        "-/usr/bin/kubelet --v=2",
        "/usr/bin/nice -n -5 /usr/bin/kubelet --v=2",
        "/usr/bin/kubelet --node-labels=host=%H",
        "/usr/bin/kubelet --node-ip $WRITTEN_AT_BOOT --v=2",
    ] {
        let lines = format!("EnvironmentFile=/run/metadata\nExecStart=\nExecStart={command}");
        let planned = Machine::new(34).drop_in("10-a.conf", &lines).plan("");
        assert_has(planned.text(DROP_IN), &format!("\nExecStart={command} \\\n"));
    }
}

#[test]
fn another_program_gets_the_unit_s_arguments() {
    for command in ["/usr/bin/kubelet --v=2", "@/usr/bin/kubelet name --v=2"] {
        let planned = Machine::new(34).off_cloud().command(command).plan("kubelet.path = '/opt/kubelet'");
        assert_eq!(planned.service.program().unwrap(), "/opt/kubelet");
        assert_eq!(planned.arguments(), ["--v=2"]);
        assert_eq!(planned.codes(), [Code::ProgramMissing]);
    }
    assert_eq!(Machine::new(34).command("kubelet").plan("").notes(), "");
}

#[test]
fn a_unit_that_runs_a_shell_needs_a_program_in_its_place() {
    let machine = Machine::new(34).off_cloud().command("/bin/sh -c start-it");
    assert_has(&machine.refusal(""), "kubelet's unit runs /bin/sh");
    assert_has(&machine.refusal(&launcher("wrapper", "a.test/k", "")), "kubelet's unit runs /bin/sh");
    assert!(machine.plan("kubelet.path = '/usr/bin/kubelet'").arguments().is_empty());
}

#[test]
fn a_dollar_sign_reaches_kubelet_whether_or_not_systemd_expands_variables() {
    for command in ["/usr/bin/kubelet", ":/usr/bin/kubelet"] {
        let planned = Machine::new(34).command(command).plan("kubelet.args = ['--vmodule=${A}']");
        assert_eq!(planned.flag("vmodule").unwrap(), "${A}");
    }
}

#[test]
fn a_unit_is_written_only_where_there_is_none_and_a_masked_one_is_reported() {
    const AT_BOOT: &str = "/etc/systemd/system/multi-user.target.d/20-nodestrap.conf";
    assert_eq!(Vec::from_iter(Machine::new(34).plan("").plan.files.into_keys()), [DROP_IN]);
    let planned = Machine::new(34).without(UNIT).plan("");
    assert_eq!(
        Vec::from_iter(planned.plan.files.into_keys()),
        ["/etc/systemd/system/kubelet.service", DROP_IN, AT_BOOT]
    );
    assert_eq!(Machine::new(34).file(UNIT, "").plan("").codes(), [Code::UnitMasked]);
}

#[test]
fn the_wrapper_s_image_follows_the_instance_s_architecture() {
    let machine = Machine::new(34).with(|facts| facts.instance.as_mut().unwrap().arch = Some("arm64".into()));
    let planned = machine.plan(&launcher("wrapper", "gcr.io/a/hyperkube-{arch}", ""));
    assert_eq!(planned.variable("KUBELET_IMAGE_URL"), Some("docker://gcr.io/a/hyperkube-arm64"));
    assert_eq!(planned.variable("KUBELET_IMAGE_TAG"), Some("v1.34.3"));
}

#[test]
fn rkt_skips_the_signature_only_of_a_docker_image() {
    let global_args = |machine: Machine, url: &str, more: &str| {
        machine.plan(&launcher("wrapper", url, more)).variable("RKT_GLOBAL_ARGS").map(String::from)
    };
    let with_options =
        |options: &str| Machine::new(34).drop_in("10-a.conf", &format!("Environment=RKT_GLOBAL_ARGS={options}"));
    assert_eq!(global_args(Machine::new(34), "quay.io/a/k", ""), None);
    assert_eq!(global_args(Machine::new(34), "docker://quay.io/a/k", "").unwrap(), "--insecure-options=image");
    assert_eq!(global_args(with_options("--debug"), "a.test/k", "").unwrap(), "--debug --insecure-options=image");
    assert_eq!(global_args(with_options("--insecure-options=all"), "a.test/k", "").unwrap(), "--insecure-options=all");
    let by_user = "image.runtime-args = ['--insecure-options=tls,image']";
    assert_eq!(global_args(Machine::new(34), "a.test/k", by_user).unwrap(), "--insecure-options=tls,image");
}

#[test]
fn the_wrapper_is_found_behind_a_drop_in_that_replaces_it() {
    let config = launcher("wrapper", "a.test/k", "");
    let program = |machine: Machine| machine.plan(&config).service.program().unwrap();
    assert_eq!(program(Machine::kubeadm(34).command("/opt/wrapper").program(WRAPPER)), "/opt/wrapper");
    assert_eq!(program(Machine::new(34).program(WRAPPER)), WRAPPER);
    assert_eq!(program(Machine::new(34)), "/usr/bin/kubelet");
    assert_eq!(program(Machine::new(34).without(UNIT)), WRAPPER);

    let overruled = Machine::new(34).drop_in("10-a.conf", "Environment=KUBELET_IMAGE=a.test/other:1");
    assert_has(&overruled.plan(&config).notes(), "KUBELET_IMAGE is set by");
    assert_eq!(overruled.plan("").notes(), "");
}

#[test]
fn a_container_gets_its_mounts_variables_and_arguments() {
    let keys = "image.runtime-args = ['--debug']\nimage.run-args = ['--init']\nenvironment.A = 'value'\n\
                args = ['--kubeconfig=/site/k', '--cert-dir=/data/pki', '--root-dir=/data', '--bootstrap-kubeconfig=/b']\n\
                [environment.default]\nB = 'value'";
    let machine = Machine::new(34).off_cloud().program("/opt/bin/docker").command("/usr/bin/kubelet --v=2");
    let planned = machine.plan(&launcher("docker", "a.test/k", keys));
    let client = vec!["/opt/bin/docker".to_owned(), "--debug".to_owned()];
    assert_eq!(planned.plan.kubelet_image, Some(ContainerPull { client, image: "a.test/k:v1.34.3".into() }));

    let command = planned.arguments().join(" ");
    assert_has(&command, "--volume /data:/data:rshared --volume /run:/run:rslave");
    assert_has(&command, "/lib/modules:ro --volume /site:/site:rw --volume /etc/machine-id:/etc/machine-id:ro");
    assert_has(&command, "--env A --env B --env DBUS_SYSTEM_BUS_ADDRESS=");
    assert_has(&command, "--init a.test/k:v1.34.3 --v=2 --kubeconfig=/site/k");
    assert_has(planned.text(DROP_IN), "Wants=docker.service\nAfter=docker.service\n");
    assert_has(planned.text(DROP_IN), "ExecStop=\nExecStop=-/opt/bin/docker --debug stop --time 30 kubelet\n");
    assert!(!planned.text(DROP_IN).contains("Delegate"));
    assert_eq!(planned.notes(), "");
}

#[test]
fn podman_needs_no_daemon_and_no_engine_mounts_a_path_with_a_colon() {
    let planned = Machine::new(34).plan(&launcher("podman", "a.test/k", ""));
    assert_has(planned.text(DROP_IN), "\nDelegate=yes\n");
    assert!(!planned.text(DROP_IN).contains("Wants="));
    assert_has(&planned.notes(), "/usr/bin/podman is not installed");
    let refusal = Machine::new(34).refusal(&launcher("podman", "a.test/k", "args = ['--root-dir=/a:b']"));
    assert_has(&refusal, "podman cannot mount /a:b");
}
