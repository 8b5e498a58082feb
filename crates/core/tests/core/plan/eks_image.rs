//! SOCI, Outposts, and a node that nodeadm has set up before.

use super::*;

const SOCI: &str = "containerd.soci = true";
const SOCI_CONFIG: &str = "/etc/soci-snapshotter-grpc/config.toml";
const SOCI_DROP_IN: &str = "/etc/systemd/system/containerd.service.d/10-soci-snapshotter.conf";
const SOCI_SOCKET: &str = "/run/soci-snapshotter-grpc/soci-snapshotter-grpc.sock";
const OUTPOST: &str = "cluster.eks-outpost = true\ncluster.eks-id = '0a1b-2c3d'";
const HOSTS: &str = "/etc/hosts";
const ARGUMENTS_FILE: &str = "/etc/eks/kubelet/environment";
const NODEADM_DROP_IN: &str = "/etc/kubernetes/kubelet/config.json.d/40-nodeadm.conf";

/// A machine of the EKS image on which nothing has run yet.
fn image(cpus: u32, memory_gib: u64) -> Machine {
    Machine::new(34)
        .file(
            UNIT,
            &format!("[Service]\nEnvironmentFile={ARGUMENTS_FILE}\nExecStart=/usr/bin/kubelet $NODEADM_KUBELET_ARGS\n"),
        )
        .file("/etc/systemd/system/soci-snapshotter.service", "[Service]\nExecStart=/usr/bin/soci-snapshotter-grpc\n")
        .program("/usr/bin/unpigz")
        .with(|facts| {
            facts.host.cpus = cpus;
            facts.managed.memory_bytes = Some(memory_gib << 30);
            facts.managed.has_sandbox_archive = true;
        })
}

/// The same after nodeadm has run with `FastImagePull`, a taint and a pod limit.
fn after_nodeadm(machine: Machine) -> Machine {
    let containerd_config = format!(
        "version = 3\n[plugins.'io.containerd.cri.v1.images']\nsnapshotter = 'soci'\nmax_concurrent_downloads = 9\n\
         [proxy_plugins.soci]\ntype = 'snapshot'\naddress = '{SOCI_SOCKET}'\n"
    );
    machine
        .file(ARGUMENTS_FILE, "NODEADM_KUBELET_ARGS=\"--register-with-taints=old=1:NoSchedule --v=4\"\n")
        .file(CONTAINERD_CONFIG, &containerd_config)
        .file(SOCI_DROP_IN, "[Unit]\nRequires=soci-snapshotter.service\n")
        .file(
            NODEADM_DROP_IN,
            r#"{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "maxPods": 3}"#,
        )
}

#[test]
fn soci_is_set_up_whole() {
    let planned = image(4, 7).plan(&eks_cluster(SOCI));
    let containerd = planned.containerd_config();
    let images = &containerd["plugins"]["io.containerd.cri.v1.images"];
    assert_eq!((&images["snapshotter"], &images["disable_snapshot_annotations"]), (&json!("soci"), &json!(false)));
    let exports = json!({"root": "/var/lib/soci-snapshotter-grpc"});
    assert_eq!(
        containerd["proxy_plugins"]["soci"],
        json!({"type": "snapshot", "address": SOCI_SOCKET, "exports": exports})
    );
    assert_eq!(planned.kubelet_config()["imageServiceEndpoint"], format!("unix://{SOCI_SOCKET}"));

    let snapshotter: Value = toml::from_str(planned.text(SOCI_CONFIG)).unwrap();
    assert_eq!(snapshotter["cri_keychain"]["image_service_path"], "/run/containerd/containerd.sock");
    assert_eq!(snapshotter["pull_modes"]["parallel_pull_unpack"]["enable"], true);
    assert_has(planned.text(SOCI_DROP_IN), "Requires=soci-snapshotter.service\nAfter=soci-snapshotter.service\n");
    assert_has(planned.text(SOCI_DROP_IN), "images import --snapshotter soci --local");
    assert!(!planned.plan.notes.iter().any(|note| note.is_error()), "{}", planned.notes());
}

#[test]
fn soci_follows_containerd_s_socket() {
    let planned = image(4, 7).plan(&eks_cluster(&format!("{SOCI}\ncontainerd.config.grpc.address = '/run/c.sock'")));
    assert_has(planned.text(SOCI_CONFIG), "image_service_path = \"/run/c.sock\"");
    assert_has(planned.text(SOCI_DROP_IN), "--address=/run/c.sock");
}

#[test]
fn soci_is_ignored_on_a_small_machine() {
    for machine in [image(2, 16), image(8, 6)] {
        let planned = machine.plan(&eks_cluster(SOCI));
        assert_eq!(planned.plan.files, machine.plan(&eks_cluster("")).plan.files);
        assert_has(&planned.notes(), "containerd.soci is ignored, as by nodeadm");
    }
}

#[test]
fn what_soci_lacks_on_the_machine_is_named() {
    let bare = Machine::new(34).with(|facts| facts.host.cpus = 4).plan(&eks_cluster(SOCI));
    for words in ["soci-snapshotter.service does not exist", "unpigz is not installed", "pause.tar does not exist"] {
        assert_has(&bare.notes(), words);
    }
    assert!(!bare.text(SOCI_DROP_IN).contains("ExecStartPost"));
}

#[test]
fn soci_is_refused_where_only_a_part_of_it_would_be_set_up() {
    use nodestrap_core::plan::{VersionChecks, check_without_facts};
    let unmanaged = eks_cluster(&format!("{SOCI}\ncontainerd.manage = false"));
    for (config, words) in
        [(cluster(SOCI), "it is for nodes of an EKS cluster"), (unmanaged, "containerd.manage = false")]
    {
        let error = check_without_facts(&load(config).unwrap(), VersionChecks::Now).unwrap_err();
        assert_has(&describe(&error), words);
    }
}

fn on_outpost(hosts: &str) -> Machine {
    let addresses = ["10.1.0.4", "10.1.0.5"].map(|address| address.parse().unwrap());
    Machine::new(34).file(HOSTS, hosts).with(|facts| facts.managed.api_server_addresses = addresses.into())
}

#[test]
fn on_an_outpost_the_role_only_bootstraps_under_the_cluster_s_id() {
    let planned = on_outpost("").plan(&eks_cluster(OUTPOST));
    let bootstrap_kubeconfig = "/var/lib/kubelet/bootstrap-kubeconfig";
    assert_eq!(planned.flag("bootstrap-kubeconfig").unwrap(), bootstrap_kubeconfig);
    assert_eq!(planned.flag("kubeconfig").unwrap(), "/var/lib/kubelet/kubeconfig");
    assert!(!planned.has("/var/lib/kubelet/kubeconfig"));
    let arguments = &planned.json(bootstrap_kubeconfig)["users"][0]["user"]["exec"]["args"];
    assert_eq!(*arguments, json!(["token", "--cluster-name", "0a1b-2c3d", "--region", "us-east-1"]));
}

#[test]
fn an_outpost_s_endpoint_is_in_the_hosts_file_once() {
    let config = eks_cluster(OUTPOST).replace("example.test'", "example.test:8443'");
    let hosts_after = |before: &str| on_outpost(before).plan(&config).text(HOSTS).to_owned();
    let others = "127.0.0.1 localhost\n# 10.9.9.9 demo.eks.example.test\n";
    let expected =
        format!("{others}10.1.0.4\tdemo.eks.example.test # nodestrap\n10.1.0.5\tdemo.eks.example.test # nodestrap\n");
    assert_eq!(hosts_after(others.trim_end()), expected);
    assert_eq!(hosts_after(&expected), expected);
    assert_eq!(hosts_after(&format!("{others}10.0.0.1\tformer.example.test # nodestrap\n")), expected);

    let by_nodeadm = "10.1.0.9\tDEMO.eks.example.test\n";
    assert_eq!(hosts_after(by_nodeadm), by_nodeadm);
}

#[test]
fn an_outpost_s_endpoint_must_resolve_unless_it_is_an_address() {
    assert!(Machine::new(34).plan(&eks_cluster(OUTPOST)).codes().contains(&Code::ApiDns));
    let by_address = Machine::new(34).plan(&eks_cluster(OUTPOST).replace("demo.eks.example.test", "10.1.0.4"));
    assert!(!by_address.has(HOSTS) && !by_address.codes().contains(&Code::ApiDns));
}

#[test]
fn after_nodeadm_the_node_is_the_same_as_on_a_fresh_image() {
    let schema_2 = "containerd.config.plugins.'io.containerd.grpc.v1.cri'.containerd.discard_unpacked_layers = false";
    for keys in ["", schema_2, SOCI, "kubelet.config.maxPods = 20"] {
        let fresh = image(4, 8).plan(&eks_cluster(keys));
        let switched = after_nodeadm(image(4, 8)).plan(&eks_cluster(keys));
        for (path, file) in &fresh.plan.files {
            assert_eq!(switched.text(path), file.contents, "{path} with {keys}");
        }
        assert_eq!(switched.arguments(), fresh.arguments(), "{keys}");
    }
}

#[test]
fn after_nodeadm_containerd_lets_go_of_a_snapshotter_that_is_not_wanted() {
    let planned = after_nodeadm(image(4, 8)).plan(&eks_cluster(""));
    assert!(!planned.text(CONTAINERD_CONFIG).contains("soci"));
    assert!(!planned.text(SOCI_DROP_IN).contains("Requires"));
    assert_eq!(planned.plan.files[SOCI_DROP_IN].restarts, ["containerd.service"]);
}

#[test]
fn where_nodeadm_has_not_run_containerd_s_config_is_the_machine_s_own() {
    let machine = after_nodeadm(image(4, 8)).file(ARGUMENTS_FILE, "NODEADM_KUBELET_ARGS=\"\"\n");
    let planned = machine.plan(&eks_cluster(""));
    assert_has(planned.text(CONTAINERD_CONFIG), "max_concurrent_downloads = 9");
    assert!(!planned.has(SOCI_DROP_IN));
}

#[test]
fn after_nodeadm_the_config_s_variables_win_and_other_services_keep_theirs() {
    let of_containerd = "/etc/systemd/system/containerd.service.d/environment.conf";
    let of_all = "/etc/systemd/system.conf.d/environment.conf";
    let of_kubelet = "/etc/systemd/system/kubelet.service.d/environment.conf";
    let machine = after_nodeadm(image(4, 8))
        .file(of_containerd, "[Service]\nEnvironment=NO_PROXY=old.test\n")
        .file(of_all, "[Manager]\nDefaultEnvironment=A=old\n")
        .file(of_kubelet, "[Service]\nEnvironment=B=kept\n");
    let planned =
        machine.plan(&eks_cluster("environment.containerd.NO_PROXY = 'new.test'\nenvironment.default.A = 'new'"));
    assert!(!planned.text(of_containerd).contains("old") && !planned.text(of_all).contains("old"));
    assert_eq!(planned.variable("B"), Some("kept"));
    assert!(!planned.codes().contains(&Code::SettingOverridden), "{}", planned.notes());
}

#[test]
fn a_script_s_kubelet_drop_in_is_read_where_nodeadm_would_have_it_read() {
    let drop_in =
        r#"{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "podPidsLimit": 99}"#;
    let machine = after_nodeadm(image(4, 8)).file("/etc/kubernetes/kubelet/config.json.d/50-script.conf", drop_in);
    let planned = machine.plan(&eks_cluster("kubelet.config.maxPods = 20"));
    assert_eq!(planned.flag("config-dir").unwrap(), "/etc/kubernetes/kubelet/config.json.d");
    assert_eq!(planned.json(NODEADM_DROP_IN).get("maxPods"), None);
    assert_eq!(machine.plan(&eks_cluster("")).flag("config-dir"), None);
}
