//! kubelet's KubeletConfiguration: what it holds, and how it reaches kubelet.

mod defaults;
mod effective;

use super::fragment::PUBLIC;
use super::node::Node;
use super::{Fragment, Inputs, fields, flags, kubeadm};
use crate::cloud;
use crate::model::{json, paths};
use anyhow::Result;
pub use effective::{effective_config, setting};
use serde_json::{Value, json};

/// The first kubelet that reads `--config-dir` without being told to by an environment variable.
const CONFIG_DIR_BETA_SINCE: u32 = 30;

/// For a kubelet that reads no config file: each flag, and the JSON pointer to the field that it stands for.
const FLAGS_FOR_FIELDS: [(&str, &str); 12] = [
    ("anonymous-auth", "/authentication/anonymous/enabled"),
    ("authentication-token-webhook", "/authentication/webhook/enabled"),
    ("authorization-mode", "/authorization/mode"),
    ("client-ca-file", "/authentication/x509/clientCAFile"),
    ("cgroup-driver", "/cgroupDriver"),
    ("cluster-dns", "/clusterDNS/0"),
    ("cluster-domain", "/clusterDomain"),
    ("max-pods", "/maxPods"),
    ("pod-manifest-path", "/staticPodPath"),
    ("read-only-port", "/readOnlyPort"),
    ("resolv-conf", "/resolvConf"),
    ("rotate-certificates", "/rotateCertificates"),
];

/// KubeletConfiguration fields, and the files and flags that bring them about.
pub struct KubeletConfig {
    pub settings: Value,
    pub fragment: Fragment,
}

/// Plans kubelet's config. The settings returned are all that kubelet will end up with, whoever wrote them.
pub fn plan(inputs: &Inputs, node: &Node) -> Result<KubeletConfig> {
    let config = inputs.config;
    // The warnings about these fields come later, from loading the planned files as the installed kubelet does.
    fields::check(config)?;
    let mut fragment = Fragment::default();

    // The fields that the config asks for: those that follow from the machine's type, and then the user's.
    let mut overrides = cloud::machine_fields(config, inputs.facts)?;
    json::merge(&mut overrides, &Value::from(config.kubelet.config.clone()));
    let has_overrides = overrides != json!({});
    let reads_config_file = flags::accepts(inputs.minor, "config");
    if has_overrides && !reads_config_file {
        let why = format!("kubelet 1.{} reads no config file; use flags in kubelet.args", inputs.minor);
        return Err(config.wrong("kubelet.config", why));
    }
    // Without a `--config`, there is no file to lay the overrides over, so nodestrap must write kubelet's first one.
    let needs_first_file = has_overrides && inputs.given_flag("config").is_none();

    let base = match &config.cluster {
        Some(cluster) => defaults::for_cluster(inputs, cluster, node)?,
        None if needs_first_file && inputs.unit.exists => defaults::as_without_config_file(),
        None => KubeletConfig { settings: inputs.machine_settings(), fragment: Fragment::default() },
    };
    fragment.append(base.fragment);
    let mut settings = base.settings;
    if config.cluster.is_none() && !needs_first_file {
        allow_parallel_pulls(&mut overrides, &settings);
    }
    json::merge(&mut settings, &overrides);
    json::drop_nulls(&mut settings);

    if !reads_config_file {
        if config.cluster.is_some() {
            fragment.append(plan_flags(&settings));
        }
    } else if config.cluster.is_some() || needs_first_file {
        fragment.add_file(paths::KUBELET_CONFIG, document(&settings), PUBLIC, &[paths::KUBELET]);
        fragment.add_flag("config", paths::KUBELET_CONFIG);
        if let Some(directory) = inputs.managed_config_directory() {
            fragment.add_flag("config-dir", directory);
            enable_drop_ins(&mut fragment, inputs.minor);
        }
    } else if has_overrides {
        fragment.append(plan_config_drop_in(inputs, &overrides)?);
    }

    if reads_config_file && (config.cluster.is_some() || has_overrides) {
        // The machine's drop-ins apply to nodestrap's files too, and some may come after them.
        let args = inputs.args_with(&fragment.kubelet.args);
        settings = effective_config(&args, &fragment.laid_over(&inputs.facts.files));
    }
    if let Some(driver) = kubeadm::coming_cgroup_driver(inputs)
        && settings["cgroupDriver"].is_null()
    {
        settings["cgroupDriver"] = driver.into();
    }
    Ok(KubeletConfig { settings, fragment })
}

/// Makes a drop-in that asks for parallel image pulls mean what it would in kubelet's main file. kubelet derives
/// `serializeImagePulls` from that file alone, and exits if a drop-in then asks for more than one pull.
fn allow_parallel_pulls(overrides: &mut Value, existing: &Value) {
    const LIMIT: &str = "maxParallelImagePulls";
    const SERIAL: &str = "serializeImagePulls";
    let asks_for_several = |settings: &Value| settings[LIMIT].as_i64().is_some_and(|limit| limit > 1);
    let is_decided = !overrides[SERIAL].is_null() || !existing[SERIAL].is_null() || asks_for_several(existing);
    if asks_for_several(overrides) && !is_decided {
        overrides[SERIAL] = false.into();
    }
}

/// Gives the settings as flags, to a kubelet that reads no config file.
fn plan_flags(settings: &Value) -> Fragment {
    let mut fragment = Fragment::default();
    for (flag, pointer) in FLAGS_FOR_FIELDS {
        if let Some(value) = settings.pointer(pointer) {
            fragment.add_flag(flag, effective::as_flag_value(value));
        }
    }
    fragment
}

/// Lays fields over a config file that belongs to someone else, such as kubeadm, through `--config-dir`.
fn plan_config_drop_in(inputs: &Inputs, overrides: &Value) -> Result<Fragment> {
    if !flags::accepts(inputs.minor, "config-dir") {
        let why = format!(
            "kubelet 1.{} cannot layer fields over another's --config file; use flags in kubelet.args, or edit that file",
            inputs.minor
        );
        return Err(inputs.config.wrong("kubelet.config", why));
    }
    let given_directory = inputs.given_flag("config-dir").map(|directory| directory.trim_end_matches('/'));
    let directory = given_directory.unwrap_or(paths::KUBELET_CONFIG_DIR);
    let path = format!("{directory}/{}", paths::DROP_IN_NAME);

    let mut fragment = Fragment::default();
    fragment.add_file(&path, document(overrides), PUBLIC, &[paths::KUBELET]);
    if given_directory.is_none() {
        fragment.add_flag("config-dir", directory);
    }
    enable_drop_ins(&mut fragment, inputs.minor);
    Ok(fragment)
}

/// Sets the variable without which the first kubelets that have `--config-dir` exit on it.
fn enable_drop_ins(fragment: &mut Fragment, minor: u32) {
    if minor < CONFIG_DIR_BETA_SINCE {
        fragment.kubelet.environment.insert("KUBELET_CONFIG_DROPIN_DIR_ALPHA".into(), "on".into());
    }
}

/// The text of a config file with these fields.
fn document(fields: &Value) -> String {
    let mut document = json!({"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"});
    json::merge(&mut document, fields);
    json::pretty(&document)
}
