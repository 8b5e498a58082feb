use super::{kubelet, kubelet_with, kubernetes};
use nodestrap_core::diagnose::default_proxies;
use nodestrap_core::model::proxy_env::Environment;

fn environment(variables: &[(&str, &str)]) -> Environment {
    variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

#[test]
fn without_flags_kubelet_s_defaults_hold() {
    let setup = kubelet("", Some(kubernetes(34)));
    assert_eq!(setup.runtime.name, "node-1");
    assert_eq!(setup.runtime.kubelet_version, Some(kubernetes(34)));
    assert_eq!(setup.ports(), [10250, 10248]);
    assert_eq!(setup.data_directory(), "/var/lib/kubelet");
}

#[test]
fn flags_replace_the_defaults() {
    let setup = kubelet("--hostname-override=other --port=1 --healthz-port=2 --root-dir=/data", None);
    assert_eq!(setup.runtime.name, "other");
    assert_eq!(setup.ports(), [1, 2]);
    assert_eq!(setup.data_directory(), "/data");
}

#[test]
fn a_wrapper_is_not_taken_for_kubelet_s_binary() {
    assert_eq!(kubelet("", None).binary().as_deref(), Some("/usr/bin/kubelet"));
    assert_eq!(kubelet_with("ExecStart=/usr/lib/coreos/kubelet-wrapper", None, Environment::new()).binary(), None);
}

#[test]
fn systemd_s_default_proxies_come_from_its_last_file_that_sets_them() {
    let configs = [
        "[Manager]\nDefaultEnvironment=HTTP_PROXY=old \"HTTPS_PROXY=a%%b\" LANG=C\nManagerEnvironment=NO_PROXY=x\n",
        "[Manager]\nDefaultEnvironment=HTTP_PROXY=new\n",
    ];
    let expected = environment(&[("HTTP_PROXY", "new"), ("HTTPS_PROXY", "a%b")]);
    assert_eq!(default_proxies(&configs.map(str::to_owned)), expected);
}

#[test]
fn the_unit_s_proxy_wins_over_systemd_s_default() {
    let defaults = environment(&[("HTTPS_PROXY", "default"), ("NO_PROXY", "default")]);
    let setup = kubelet_with("Environment=HTTPS_PROXY=unit\nExecStart=/usr/bin/kubelet", None, defaults);
    assert_eq!(setup.runtime.proxies, environment(&[("HTTPS_PROXY", "unit"), ("NO_PROXY", "default")]));
}
