//! The machine around kubelet: kernel settings, logind, resolved and other services' environments.

use super::Planner;
use crate::model::{duration::Span, json, paths, secret};
use crate::unit::words;
use anyhow::Result;
use serde_json::Value;

/// It sorts after `unattended-upgrades-logind-maxdelay.conf`, which would otherwise win.
const LOGIND_FILE: &str = "/etc/systemd/logind.conf.d/zz-nodestrap.conf";
const PROTECTED: &str = "vm.overcommit_memory = 1\nvm.panic_on_oom = 0\nkernel.panic = 10\nkernel.panic_on_oops = 1\n\
    kernel.keys.root_maxkeys = 1000000\nkernel.keys.root_maxbytes = 25000000\n";

impl Planner<'_> {
    pub(super) fn kernel(&mut self, kubelet: &Value) -> Result<()> {
        let period = |field: &str| match &kubelet[field] {
            Value::Null => Ok(0),
            value => match value.as_str().map(str::parse::<Span>) {
                Some(Ok(span)) => Ok(span.0.as_secs_f64().ceil() as u64),
                _ => Err(self.config.wrong(&format!("kubelet.config.{field}"), "write a duration, such as \"90s\"")),
            },
        };
        let (total, critical) = (period("shutdownGracePeriod")?, period("shutdownGracePeriodCriticalPods")?);
        if critical > total {
            let why = format!(
                "kubelet exits if shutdownGracePeriodCriticalPods ({critical}s) is more than shutdownGracePeriod ({total}s); set both"
            );
            let is_set = self.config.kubelet.config.contains_key("shutdownGracePeriodCriticalPods");
            let key = if is_set { "shutdownGracePeriodCriticalPods" } else { "shutdownGracePeriod" };
            return Err(self.config.wrong(&format!("kubelet.config.{key}"), why));
        }
        let by_priority = json::items(&kubelet["shutdownGracePeriodByPodPriority"])
            .iter()
            .filter_map(|step| step["shutdownGracePeriodSeconds"].as_u64());
        let delay = total.max(by_priority.fold(0, u64::saturating_add));
        let users = &self.config.kubelet.config;
        if delay > 0
            && (self.config.cluster.is_some() || users.keys().any(|field| field.starts_with("shutdownGracePeriod")))
        {
            self.add(
                LOGIND_FILE,
                format!("{}[Login]\nInhibitDelayMaxSec={delay}\n", paths::HEADER),
                0o644,
                &[paths::LOGIND],
            )?;
        }

        let mut sysctls = String::new();
        if let Some(cluster) = &self.config.cluster {
            self.add(
                paths::MODULES_FILE,
                format!("{}overlay\nbr_netfilter\n", paths::HEADER),
                0o644,
                &[paths::MODULES],
            )?;
            sysctls += "net.ipv4.ip_forward = 1\nnet.bridge.bridge-nf-call-iptables = 1\nnet.bridge.bridge-nf-call-ip6tables = 1\n";
            if cluster.service_cidr.as_ref().is_some_and(|range| range.contains(':')) {
                // Forwarding alone would make the uplink ignore the router advertisements that give it its route.
                // Only uplinks: on a pod's interface it would let the pod become the host's router.
                sysctls.extend(
                    ["eth", "eno", "enp", "ens", "enX"]
                        .map(|prefix| format!("net.ipv6.conf.{prefix}*.accept_ra = 2\n")),
                );
                sysctls += "net.ipv6.conf.all.forwarding = 1\n";
            }
        }
        let is_ours = self.config.cluster.is_some() || users.contains_key("protectKernelDefaults");
        if (is_ours && kubelet["protectKernelDefaults"] == true)
            || self.extra.last("protect-kernel-defaults") == Some("true")
        {
            sysctls += PROTECTED;
        }
        if sysctls.is_empty() {
            Ok(())
        } else {
            self.add(paths::SYSCTL_FILE, format!("{}{sysctls}", paths::HEADER), 0o644, &[paths::SYSCTL])
        }
    }

    pub(super) fn services(&mut self) -> Result<()> {
        for (name, variables) in self.config.environment.iter().filter(|(_, variables)| !variables.is_empty()) {
            let unit = format!("{}.service", name.trim_end_matches(".service"));
            if name == "default" {
                let lines: String = variables
                    .iter()
                    .map(|(name, value)| format!("DefaultEnvironment={}\n", words::assignment(name, value)))
                    .collect();
                let mode = if variables.iter().any(|(name, value)| secret::is_secret_variable(name, value)) {
                    0o600
                } else {
                    0o644
                };
                let path = format!("/etc/systemd/system.conf.d/{}", paths::DROP_IN_NAME);
                self.add(
                    &path,
                    format!("{}[Manager]\n{lines}", paths::HEADER),
                    mode,
                    &[paths::CONTAINERD, paths::KUBELET],
                )?;
            } else if unit != paths::KUBELET {
                let lines = self.environment_lines(&unit, variables)?;
                self.add(&paths::drop_in(&unit), format!("{}[Service]\n{lines}", paths::HEADER), 0o644, &[&unit])?;
            }
        }
        let dns = &self.config.dns;
        let lists =
            [("DNS", &dns.nameservers), ("Domains", &dns.domains)].into_iter().filter(|(_, list)| !list.is_empty());
        let lines: String = lists.map(|(key, list)| format!("{key}={}\n", list.join(" "))).collect();
        if !lines.is_empty() {
            self.add(
                "/etc/systemd/resolved.conf.d/40-nodestrap.conf",
                format!("{}[Resolve]\n{lines}", paths::HEADER),
                0o644,
                &[paths::RESOLVED],
            )?;
        }
        Ok(())
    }
}
