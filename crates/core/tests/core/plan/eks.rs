//! What makes a node the same as nodeadm's. Whole trees are in tests/cases/eks-*.

use super::*;
use nodestrap_core::cloud::Details;
use nodestrap_core::cloud::aws::EniLimits;

const PROVIDER_CONFIG: &str = "/etc/eks/image-credential-provider/config.json";

fn with_limits(limits: Option<EniLimits>) -> Machine {
    Machine::new(34).with(|facts| {
        let Details::Aws(details) = &mut facts.instance.as_mut().unwrap().details else { panic!("not on AWS") };
        details.eni_limits = limits;
    })
}

fn expression(text: &str) -> String {
    eks_cluster(&format!("kubelet.max-pods-expression = '{text}'"))
}

#[test]
fn pods_and_reservations_follow_nodeadm_s_formulas() {
    let capped = "kubelet.max-pods-expression = 'max_pods < 110 ? max_pods : 110'";
    for (interfaces, addresses_per_interface, cpus, keys, pods, memory, cpu) in [
        (3, 10, 2, "", 29, "574Mi", "70m"),
        (3, 6, 2, "", 17, "442Mi", "70m"),
        (8, 30, 16, "", 234, "2829Mi", "110m"),
        (2, 50, 192, "", 100, "1355Mi", "550m"),
        (3, 10, 2, "kubelet.config.maxPods = 110", 110, "574Mi", "70m"),
        (8, 30, 16, capped, 110, "1465Mi", "110m"),
    ] {
        let machine = with_limits(Some(EniLimits { interfaces, addresses_per_interface }));
        let config = machine.with(|facts| facts.host.cpus = cpus).plan(&eks_cluster(keys)).kubelet_config();
        assert_eq!(config["maxPods"], pods);
        assert_eq!(config["kubeReserved"], json!({"cpu": cpu, "memory": memory, "ephemeral-storage": "1Gi"}));
    }
}

#[test]
fn an_expression_must_give_a_positive_number_of_32_bits() {
    for (text, pods) in
        [("max_pods - 28", 1), ("default_enis * ips_per_eni", 30), ("7u", 7), ("7.9", 7), ("2147483647", i32::MAX)]
    {
        assert_eq!(Machine::new(34).plan(&expression(text)).kubelet_config()["maxPods"], pods, "{text}");
    }
    for (text, cause) in [
        ("max_pods +", "not valid CEL"),
        ("enis * 2", "default_enis"),
        ("max_pods - 29", "positive"),
        ("true", "positive"),
        ("2147483648", "32 bits"),
        ("1 / 0", "zero"),
    ] {
        assert_has(&Machine::new(34).refusal(&expression(text)), cause);
    }
}

#[test]
fn an_expression_is_bounded_in_length_brackets_and_lists() {
    let padded = |length: usize| format!("1 +{}1", " ".repeat(length - 4));
    let sum_of = |term: &str, count: usize| vec![term; count].join(" + ");
    for (within, past) in [
        (padded(500), padded(501)),
        (sum_of("(1)", 24), sum_of("(1)", 25)),
        (sum_of("size([1])", 3), sum_of("size([1])", 4)),
    ] {
        assert!(Machine::new(34).plan(&expression(&within)).has(KUBELET_CONFIG));
        assert_has(&Machine::new(34).refusal(&expression(&past)), "500 characters, 24 brackets or 3 lists");
    }
}

#[test]
fn the_pod_limit_by_interfaces_also_works_where_another_joins_the_node() {
    for config in ["kubelet.eni-max-pods = true", "kubelet.max-pods-expression = 'max_pods'"] {
        let planned = Machine::kubeadm(34).plan(config);
        assert_eq!(planned.json(&format!("{KUBELET_CONFIG}.d/20-nodestrap.conf"))["maxPods"], 29);
    }
}

#[test]
fn an_eks_node_needs_an_instance_and_its_limits() {
    assert_has(&with_limits(None).refusal(&eks_cluster("")), "interface limits are not known");
    let without_limits = eks_cluster("kubelet.eni-max-pods = false\nnode.name = 'a'");
    assert_eq!(with_limits(None).plan(&without_limits).kubelet_config()["maxPods"], Value::Null);
    assert_has(&Machine::new(34).off_cloud().refusal(&without_limits), "must be an EC2 instance");
}

#[test]
fn each_default_holds_for_the_versions_that_nodeadm_gives_it_to() {
    for minor in 25..=35 {
        let planned = Machine::new(minor).with(|facts| facts.host.nvidia_gpu = true).plan(&eks_cluster(""));
        let config = planned.kubelet_config();
        let gates = &config["featureGates"];
        assert_eq!(config["kubeAPIQPS"] == 10, minor <= 26);
        assert_eq!(gates["KubeletCredentialProviders"] == true, minor <= 27);
        assert_eq!(gates["DynamicResourceAllocation"] == true, minor >= 33);
        assert_eq!(gates["MutableCSINodeAllocatableCount"] == true, minor >= 34);
        assert_eq!(config["shutdownGracePeriod"] == "2m30s", minor >= 34);
        assert_eq!(planned.plan.runtime.labels.contains_key("nvidia.com/gpu.present"), minor >= 35);

        let containerd = planned.containerd_config();
        assert_eq!(containerd["plugins"]["io.containerd.cri.v1.runtime"]["enable_cdi"], minor >= 32);
        assert_eq!(planned.json(PROVIDER_CONFIG)["apiVersion"] == "kubelet.config.k8s.io/v1alpha1", minor <= 26);
        assert_eq!(planned.text(PROVIDER_CONFIG).contains("ecr-public.aws.com"), minor >= 32);
    }
    let has_gpu_label = |planned: Planned| planned.plan.runtime.labels.contains_key("nvidia.com/gpu.present");
    assert!(!has_gpu_label(Machine::new(35).plan(&eks_cluster(""))));
    assert!(!has_gpu_label(Machine::new(35).with(|facts| facts.host.nvidia_gpu = true).plan(&cluster(""))));
}

#[test]
fn static_pods_run_only_for_an_add_on() {
    let machine = Machine::new(34).file("/addons/a.yaml", "kind: Pod\n");
    assert_eq!(machine.plan(&eks_cluster("")).kubelet_config()["staticPodPath"], Value::Null);
    let with_addon = machine.plan(&eks_cluster("addon = [{source = '/addons'}]"));
    assert_eq!(with_addon.kubelet_config()["staticPodPath"], "/etc/kubernetes/manifests");
}

#[test]
fn any_node_may_log_in_to_ecr() {
    let planned = Machine::new(34).plan("kubelet.ecr-credential-provider = '/opt/bin/ecr'");
    assert_eq!(planned.flag("image-credential-provider-bin-dir").unwrap(), "/opt/bin");
    assert_eq!(planned.json(PROVIDER_CONFIG)["providers"][0]["name"], "ecr");
    assert_eq!(planned.codes(), [Code::ProgramMissing]);
    assert!(!Machine::new(34).plan(&eks_cluster("kubelet.ecr-credential-provider = ''")).has(PROVIDER_CONFIG));
}

#[test]
fn the_stock_unit_s_environment_file_is_written_only_for_a_node_that_nodestrap_joins() {
    const FILE: &str = "/etc/eks/kubelet/environment";
    let machine = Machine::new(34).drop_in("10-a.conf", &format!("EnvironmentFile={FILE}"));
    assert!(machine.plan(&cluster("")).has(FILE));
    assert!(!machine.plan("").has(FILE));
    assert!(!Machine::new(34).plan(&eks_cluster("")).has(FILE));
}
