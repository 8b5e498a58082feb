//! kubelet's KubeletConfiguration.

use super::{Planner, flags, kubelet::Additions};
use crate::config::{Cluster, check::service_range};
use crate::model::{args::Args, json, paths};
use crate::unit::service::Files;
use anyhow::Result;
use serde_json::{Value, json};
use std::net::IpAddr;

/// The config that kubelet reads with these arguments: its file, then its drop-ins.
pub fn effective_config(args: &Args, files: &Files) -> Value {
    let directory = args.last("config-dir").map(|directory| directory.trim_end_matches('/'));
    let drop_ins = files.keys().filter(|path| Some(paths::parent(path)) == directory && path.ends_with(".conf"));
    let mut config = json!({});
    for text in args.last("config").into_iter().chain(drop_ins.map(String::as_str)).filter_map(|path| files.get(path)) {
        json::yaml(text).into_iter().filter(Value::is_object).for_each(|layer| json::merge(&mut config, &layer));
    }
    config
}

/// A setting that has both a flag and a field. The flag wins.
pub fn setting(args: &Args, config: &Value, flag: &str, field: &str) -> Option<String> {
    let from_file = Some(&config[field]).filter(|value| !value.is_null() && *value != "");
    args.last(flag)
        .map(Into::into)
        .or(from_file.map(|value| value.as_str().map_or_else(|| value.to_string(), Into::into)))
}

fn document(fields: &Value) -> String {
    let mut document = json!({"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"});
    json::merge(&mut document, fields);
    json::pretty(&document)
}

/// The tenth address of the service range.
fn cluster_dns(cluster: &Cluster) -> Option<IpAddr> {
    Some(match service_range(cluster.service_cidr.as_deref().unwrap_or("10.96.0.0/12"))?.network() {
        IpAddr::V4(network) => IpAddr::V4((network.to_bits() + 10).into()),
        IpAddr::V6(network) => IpAddr::V6((network.to_bits() + 10).into()),
    })
}

impl Planner<'_> {
    /// Plans the config, and returns the settings that kubelet will end up with.
    pub(super) fn kubelet_config(&mut self, ours: &mut Additions) -> Result<Value> {
        self.plan.notes.extend(super::fields::check(self.config)?);
        let mut users = json!({});
        if self.config.wants_eni_limits() {
            self.reserve_by_interfaces(&mut users)?;
        }
        json::merge(&mut users, &self.config.kubelet.config.clone().into());
        let has_users = users != json!({});
        if has_users && !flags::accepts(self.minor, "config") {
            return Err(self.config.wrong(
                "kubelet.config",
                format!("kubelet 1.{} reads no config file; use flags in kubelet.args", self.minor),
            ));
        }
        let given =
            Args { flags: self.theirs.flags.iter().chain(&self.extra.flags).cloned().collect(), stray: Vec::new() };
        let mut settings = match &self.config.cluster {
            Some(cluster) => self.defaults(cluster, ours)?,
            // Merely having a config file changes these defaults, and a kubelet that ran without one must keep them.
            None if has_users && self.unit.exists && self.given("config").is_none() => {
                self.note("kubelet ran without --config, so the file that it now gets keeps its old defaults: anonymous access and the read-only port");
                json!({"readOnlyPort": 10255, "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}}, "authorization": {"mode": "AlwaysAllow"}})
            }
            None => effective_config(&given, &self.facts.files),
        };
        json::merge(&mut settings, &users);
        json::drop_nulls(&mut settings);

        if !flags::accepts(self.minor, "config") {
            self.config.cluster.iter().for_each(|_| as_flags(&settings, ours));
        } else if self.config.cluster.is_some() || (has_users && self.given("config").is_none()) {
            self.add(paths::KUBELET_CONFIG, document(&settings), 0o644, &[paths::KUBELET])?;
            ours.flag("config", paths::KUBELET_CONFIG);
        } else if has_users {
            if !flags::accepts(self.minor, "config-dir") {
                let why = format!(
                    "kubelet 1.{} cannot layer fields over another's --config file; use flags in kubelet.args, or edit that file",
                    self.minor
                );
                return Err(self.config.wrong("kubelet.config", why));
            }
            let theirs = self.given("config-dir").map(|directory| directory.trim_end_matches('/').to_owned());
            let directory = theirs.as_deref().unwrap_or(paths::KUBELET_CONFIG_DIR);
            self.add(&format!("{directory}/{}", paths::DROP_IN_NAME), document(&users), 0o644, &[paths::KUBELET])?;
            if theirs.is_none() {
                ours.flag("config-dir", directory);
            }
            if self.minor < 30 {
                ours.environment.insert("KUBELET_CONFIG_DROPIN_DIR_ALPHA".into(), "on".into());
            }
        }
        Ok(settings)
    }

    fn defaults(&mut self, cluster: &Cluster, ours: &mut Additions) -> Result<Value> {
        let mut config = json!({
            "authentication": {"anonymous": {"enabled": false}, "webhook": {"enabled": true}},
            "authorization": {"mode": "Webhook"},
            "cgroupDriver": self.cgroup_driver()?,
            "clusterDNS": [cluster_dns(cluster)],
            "clusterDomain": "cluster.local",
            "readOnlyPort": 0,
        });
        json::set(&mut config, &["authentication", "x509", "clientCAFile"], self.trust(cluster)?);
        if self.facts.host.resolved_stub {
            config["resolvConf"] = "/run/systemd/resolve/resolv.conf".into();
        }
        if !self.config.is_eks() || !self.config.addon.is_empty() {
            config["staticPodPath"] = "/etc/kubernetes/manifests".into();
            // Without the directory kubelet logs an error every second. It passes over names with a leading dot.
            self.add("/etc/kubernetes/manifests/.nodestrap", paths::HEADER.into(), 0o644, &[])?;
        }
        if self.config.is_eks() {
            self.eks_defaults(&mut config, ours);
        } else {
            config["rotateCertificates"] =
                (cluster.bootstrap_token.is_some() || cluster.bootstrap_token_file.is_some()).into();
            if self.minor >= 21 {
                json::merge(
                    &mut config,
                    &json!({"shutdownGracePeriod": "30s", "shutdownGracePeriodCriticalPods": "10s"}),
                );
            }
        }
        // Our critical share would be fatal beside periods by priority, or a total that is no longer than it.
        let users = &self.config.kubelet.config;
        let seconds = |value: &Value| value.as_str()?.parse::<crate::model::duration::Span>().ok().map(|span| span.0);
        let is_short = users
            .get("shutdownGracePeriod")
            .is_some_and(|total| seconds(total) <= seconds(&config["shutdownGracePeriodCriticalPods"]));
        if is_short || users.contains_key("shutdownGracePeriodByPodPriority") {
            json::merge(&mut config, &json!({"shutdownGracePeriod": null, "shutdownGracePeriodCriticalPods": null}));
        }
        if self.minor >= 27 {
            config["containerRuntimeEndpoint"] = self.runtime_endpoint()?.into();
        } else if self.uses_containerd() && self.given("container-runtime-endpoint").is_none() {
            ours.flag("container-runtime", "remote");
            ours.flag("container-runtime-endpoint", self.runtime_endpoint()?);
        }
        Ok(config)
    }

    /// Before 1.24 kubelet can also use Docker by itself, and before 1.10 containerd's CRI plugin cannot serve it.
    pub(super) fn uses_containerd(&self) -> bool {
        let endpoint = self.given("container-runtime-endpoint").or(self
            .config
            .kubelet
            .config
            .get("containerRuntimeEndpoint")
            .and_then(Value::as_str));
        endpoint.is_none_or(super::runtime::is_containerd)
            && (self.minor >= 24
                || (self.minor >= 10
                    && self.config.manages_containerd()
                    && self.given("container-runtime") != Some("docker")))
    }
}

/// Our defaults for a kubelet that reads no config file.
fn as_flags(settings: &Value, ours: &mut Additions) {
    for (flag, pointer) in [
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
    ] {
        if let Some(value) = settings.pointer(pointer) {
            ours.flag(flag, value.as_str().map_or_else(|| value.to_string(), Into::into));
        }
    }
}
