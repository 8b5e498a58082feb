//! kubelet's version, flags and config file, and what follows from them.

use super::*;
use nodestrap_core::plan::runtime::without_plan;

const CONFIG_DROP_IN: &str = "/etc/kubernetes/kubelet/config.json.d/20-nodestrap.conf";
const MAX_PODS: &str = "kubelet.config.maxPods = 9";

fn argument(word: &str) -> String {
    format!("kubelet.args = ['{word}']")
}

#[test]
fn a_removed_flag_in_someone_else_s_file_is_refused_with_that_file_s_name() {
    let machine = |minor| {
        Machine::kubeadm(minor)
            .file("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--pod-infra-container-image=a.test/pause:3\n")
    };
    assert_eq!(machine(34).plan("").notes(), "");
    assert_has(
        &machine(35).refusal(""),
        "/etc/default/kubelet: --pod-infra-container-image was removed in kubelet 1.35",
    );
}

#[test]
fn what_a_file_made_at_boot_may_mend_is_only_a_warning() {
    let machine = |file: &str, arguments: &str| {
        Machine::new(34)
            .command(&format!("/usr/bin/kubelet {arguments}"))
            .drop_in("10-a.conf", &format!("EnvironmentFile={file}"))
    };
    assert_has(&machine("/run/env", "--node-ip $IP").plan("").notes(), "--node-ip needs a value");
    assert_has(&machine("-/run/env", "--node-ip $IP").refusal(""), "--node-ip needs a value");
    assert_has(&machine("/run/env", "--node-ip $IP").file("/run/env", "").refusal(""), "--node-ip needs a value");
    assert_has(&machine("/run/env", "--network-plugin=cni").refusal(""), "was removed");
    assert_eq!(machine("-/run/env", "--node-labels=a=%m").plan("").codes(), [Code::PlanNote]);
}

#[test]
fn the_user_s_flags_are_judged() {
    for (word, cause) in [
        ("--max-pods 9", "a space in its name"),
        ("--max-pod=9", "the nearest is --max-pods"),
        ("--fail-cgroupv1=false", "came in kubelet 1.31"),
    ] {
        assert_has(&Machine::new(30).refusal(&argument(word)), cause);
    }
    assert_eq!(Machine::new(31).plan(&argument("--fail-cgroupv1=false")).notes(), "");
    for word in ["--brand-new-thing=1", "--ports=1"] {
        assert_has(&Machine::new(34).plan(&argument(word)).notes(), "does not know the flag");
    }
    assert_eq!(Machine::new(30).plan(&argument("--cloud-provider=gce")).notes(), "");
    assert_has(&Machine::new(31).refusal(&argument("--cloud-provider=gce")), "no cloud provider");
    assert_has(&Machine::new(34).refusal(&cluster(&argument("--config=/a"))), "put the fields in kubelet.config");
}

#[test]
fn a_field_of_the_wrong_shape_is_refused() {
    for (field, good, bad) in [
        ("runtimeRequestTimeout", "'1h30m'", "'1d'"),
        ("runtimeRequestTimeout", "'0'", "'90'"),
        ("runtimeRequestTimeout", "'1.5s'", "'s'"),
        ("runtimeRequestTimeout", "'5ms'", "5"),
        ("maxPods", "9", "'9'"),
        ("failSwapOn", "false", "'false'"),
        ("clusterDomain", "'a'", "1"),
        ("clusterDNS", "['10.0.0.1']", "['10.0.0.1', 1]"),
        ("kubeReserved", "{cpu = '1'}", "{cpu = 1}"),
        ("featureGates", "{MemoryQoS = true}", "{MemoryQoS = 'true'}"),
        ("registerWithTaints", "[{key = 'a', effect = 'NoExecute'}]", "[{key = 'a', effect = 'Never'}]"),
    ] {
        let config = |value: &str| cluster(&format!("kubelet.config.{field} = {value}"));
        assert_eq!(Machine::new(34).plan(&config(good)).notes(), "", "{field} = {good}");
        assert_has(&Machine::new(34).refusal(&config(bad)), "kubelet exits unless this is");
    }
}

#[test]
fn a_field_that_kubelet_does_not_have_gets_a_warning() {
    let notes = |field: &str| Machine::new(34).plan(&cluster(&format!("kubelet.config.{field} = 9"))).notes();
    assert_has(&notes("max-pod"), "the nearest is maxPods");
    assert_has(&notes("fromTheFuture"), "kubelet.config.fromTheFuture");
}

#[test]
fn a_first_config_file_does_not_change_kubelet_s_other_defaults_unnoticed() {
    let planned = Machine::new(34).plan(MAX_PODS);
    let config = planned.kubelet_config();
    assert_eq!(config["readOnlyPort"], 10255);
    assert_eq!(config["authentication"], json!({"anonymous": {"enabled": true}, "webhook": {"enabled": false}}));
    assert_eq!(config["authorization"]["mode"], "AlwaysAllow");
    assert_has(&planned.notes(), "kubelet ran without --config");

    let never_ran = Machine::new(34).without(UNIT).plan(&format!("{MAX_PODS}\n{}", argument("--kubeconfig=/k")));
    assert!(never_ran.kubelet_config()["readOnlyPort"].is_null());
    assert_eq!(never_ran.notes(), "");
}

#[test]
fn fields_need_a_kubelet_that_reads_a_config_file() {
    assert_has(&Machine::new(9).refusal(MAX_PODS), "reads no config file");
    assert_eq!(Machine::new(10).plan(MAX_PODS).flag("config").unwrap(), KUBELET_CONFIG);
}

#[test]
fn fields_are_laid_over_another_s_config_file_where_kubelet_can_do_that() {
    assert_has(&Machine::kubeadm(27).refusal(MAX_PODS), "use flags in kubelet.args");
    for (minor, gate) in [(28, Some("on")), (29, Some("on")), (30, None)] {
        let planned = Machine::kubeadm(minor).plan(MAX_PODS);
        assert_eq!(planned.json(CONFIG_DROP_IN)["maxPods"], 9);
        assert_eq!(planned.variable("KUBELET_CONFIG_DROPIN_DIR_ALPHA"), gate);
    }
    let planned = Machine::kubeadm(34).plan(&format!("{MAX_PODS}\n{}", argument("--config-dir=/site/")));
    assert!(planned.has("/site/20-nodestrap.conf"));
    assert_eq!(planned.arguments().iter().filter(|word| word.starts_with("--config-dir")).count(), 1);
}

#[test]
fn cluster_dns_is_the_tenth_service_address() {
    for (range, dns) in
        [("10.0.0.128/25", "10.0.0.138"), ("10.3.0.0/16,fd00::/108", "10.3.0.10"), ("fd00::/108", "fd00::a")]
    {
        let planned = Machine::new(34).plan(&cluster(&format!("cluster.service-cidr = '{range}'")));
        assert_eq!(planned.kubelet_config()["clusterDNS"], json!([dns]));
    }
}

#[test]
fn a_setting_made_twice_names_the_winner() {
    let config = "node.labels.a = 'planned'\n[kubelet]\nenvironment.A = 'planned'\n\
                  args = ['--v=2', '--feature-gates=MemoryQoS=true']";
    let notes = |name: &str, lines: &str| {
        Machine::new(34).file("/etc/site", "A=other\n").drop_in(name, lines).plan(config).notes()
    };
    let command = |arguments: &str| format!("ExecStart=\nExecStart=/usr/bin/kubelet {arguments}");
    assert_has(
        &notes("10-a.conf", "Environment=A=other"),
        &format!("A is also set by {DROP_INS}/10-a.conf; nodestrap's {DROP_IN} wins"),
    );
    assert_has(&notes("z.conf", "Environment=A=other"), &format!("A is set by {DROP_INS}/z.conf, which wins"));
    assert_has(&notes("10-a.conf", "EnvironmentFile=/etc/site"), "A is set by /etc/site, which wins");
    assert_has(&notes("z.conf", "Environment="), "A is cleared by an empty Environment=");
    assert_has(&notes("10-a.conf", &command("--v 1")), &format!("--v is also set by {DROP_INS}/10-a.conf"));
    assert_has(&notes("z.conf", &command("")), "kubelet gets none of nodestrap's arguments");
    assert_has(&notes("10-a.conf", &command("--node-labels=a=other")), "the label a is also set by");

    assert_eq!(notes("10-a.conf", "Environment=A=planned"), "");
    assert_eq!(notes("10-a.conf", &command("--v 2 --feature-gates=EventedPLEG=true --node-labels=a=planned,b=c")), "");
}

#[test]
fn a_kubelet_awaits_a_join_while_it_lacks_its_config_or_credentials() {
    assert!(!Machine::kubeadm(34).plan("").plan.awaiting_join);
    assert!(!Machine::new(34).plan(MAX_PODS).plan.awaiting_join);
    assert!(!Machine::new(34).plan(&cluster("")).plan.awaiting_join);
    assert!(!Machine::kubeadm(34).unreadable("/var/lib/kubelet/config.yaml").plan("").plan.awaiting_join);
    assert!(Machine::kubeadm(34).without("/var/lib/kubelet/config.yaml").plan("").plan.awaiting_join);

    let waiting = Machine::kubeadm(34).with(|facts| {
        facts.credentials.kubeconfig = false;
        facts.host.swap = true;
    });
    assert!(waiting.plan("").plan.awaiting_join);
    assert_eq!(waiting.plan("").notes(), "");
    assert_has(&waiting.plan("node.taints = ['a:NoSchedule']").notes(), "a later `kubeadm join`");
}

#[test]
fn swap_and_cgroup_v1_are_reported_where_kubelet_exits_on_them() {
    let swapping = Machine::new(34).with(|facts| facts.host.swap = true);
    assert_eq!(swapping.plan("").codes(), [Code::SwapOn]);
    assert_eq!(swapping.plan(&argument("--fail-swap-on=false")).notes(), "");
    assert_eq!(swapping.plan(&cluster("kubelet.config.failSwapOn = false")).notes(), "");

    let old_cgroups = |minor| Machine::new(minor).with(|facts| facts.host.cgroup_v1 = true);
    assert_eq!(old_cgroups(34).plan("").notes(), "");
    assert_eq!(old_cgroups(35).plan("").codes(), [Code::CgroupV1]);
    assert_eq!(old_cgroups(34).plan(&argument("--fail-cgroupv1")).codes(), [Code::CgroupV1]);
}

#[test]
fn the_health_endpoint_follows_kubelet_s_settings() {
    let healthz = |config: &str| Machine::new(34).plan(config).plan.runtime.healthz;
    assert_eq!(healthz("").unwrap(), "http://127.0.0.1:10248/healthz");
    assert_eq!(healthz(&argument("--healthz-bind-address=0.0.0.0")).unwrap(), "http://127.0.0.1:10248/healthz");
    assert_eq!(healthz(&argument("--healthz-bind-address=::1")).unwrap(), "http://[::1]:10248/healthz");
    assert_eq!(healthz("kubelet.config.healthzPort = 9").unwrap(), "http://127.0.0.1:9/healthz");
    assert_eq!(healthz(&format!("kubelet.config.healthzPort = 9\n{}", argument("--healthz-port=0"))), None);

    let layered = Machine::new(34)
        .command("/usr/bin/kubelet --config=/k/config --config-dir=/k/d/")
        .kubelet_file("/k/config", "healthzPort: 1")
        .kubelet_file("/k/d/a.conf", "healthzPort: 2")
        .kubelet_file("/k/d/c.txt", "healthzPort: 3");
    assert_eq!(layered.plan("").plan.runtime.healthz.unwrap(), "http://127.0.0.1:2/healthz");
}

#[test]
fn a_proxy_in_the_way_of_the_api_server_gets_a_warning_with_the_entry_to_add() {
    for table in ["kubelet.environment", "environment.default"] {
        let plan_with = |no_proxy: &str| {
            let variables = format!("HTTPS_PROXY = 'http://proxy.example.test:3128'\nNO_PROXY = '{no_proxy}'");
            Machine::new(34).plan(&cluster(&format!("[{table}]\n{variables}")))
        };
        assert_eq!(plan_with("10.0.0.0/8").codes(), [Code::ProxyInTheWay]);
        assert_has(&plan_with("10.0.0.0/8").notes(), "add api.example.test to NO_PROXY");
        assert_eq!(plan_with("10.0.0.0/8,.example.test").notes(), "");
    }
}

#[test]
fn without_a_plan_the_node_is_still_known() {
    let facts = Machine::kubeadm(34).facts;
    let runtime = without_plan(&load("node.name = 'a'").unwrap(), &facts).unwrap();
    assert_eq!(runtime.name, "a");
    assert_eq!(runtime.labels["node.kubernetes.io/lifecycle"], "spot");
    assert_eq!(runtime.kubeconfig.as_deref(), Some("/etc/kubernetes/kubelet.conf"));
    let joined = without_plan(&load(cluster("")).unwrap(), &facts).unwrap();
    assert_eq!(joined.kubeconfig.as_deref(), Some("/var/lib/kubelet/kubeconfig"));
}
