//! What makes a node the same as nodeadm's: its kubelet defaults, pod limit, reservations and ECR logins.

use super::{Planner, kubelet::Additions};
use crate::config::Config;
use crate::model::{json, limits, paths, text::excerpt};
use anyhow::Result;
use serde_json::{Value, json};

const EXPRESSION: &str = "kubelet.max-pods-expression";
const PROVIDER_CONFIG: &str = "/etc/eks/image-credential-provider/config.json";
/// The stock unit of the EKS image does not start without this file.
const STOCK_ENVIRONMENT: &str = "/etc/eks/kubelet/environment";

pub fn compile(config: &Config, expression: &str) -> Result<cel::Program> {
    // The parser recurses, and a macro over lists can take exponential time; sums and comparisons need neither.
    if expression.len() > limits::EXPRESSION_BYTES
        || expression.matches(['[', '{']).count() > 3
        || expression.matches(['(', '[', '{']).count() > 24
    {
        return Err(config.wrong(
            EXPRESSION,
            format!("it is past the limit of {} characters, 24 brackets or 3 lists", limits::EXPRESSION_BYTES),
        ));
    }
    cel::Program::compile(expression)
        .map_err(|why| config.wrong(EXPRESSION, format!("not valid CEL: {}", excerpt(&why.to_string(), 200))))
}

/// Millicores: 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest.
fn reserved_cpu(cores: u32) -> u64 {
    let band =
        |from: u32, to: u32, per_ten_thousand: u64| u64::from(cores.clamp(from, to) - from) * per_ten_thousand / 10;
    band(0, 1, 600) + band(1, 2, 100) + band(2, 4, 50) + band(4, u32::MAX, 25)
}

impl Planner<'_> {
    pub(super) fn eks_defaults(&mut self, config: &mut Value, ours: &mut Additions) {
        let suites = ["AES_128_GCM_SHA256", "AES_256_GCM_SHA384", "CHACHA20_POLY1305"];
        let mut ciphers: Vec<String> = ["ECDHE_ECDSA", "ECDHE_RSA", "RSA"]
            .iter()
            .flat_map(|keys| suites.map(|suite| format!("TLS_{keys}_WITH_{suite}")))
            .collect();
        ciphers.pop();
        let defaults = json!({
            "address": "0.0.0.0",
            "authentication": {"webhook": {"cacheTTL": "2m0s"}},
            "authorization": {"webhook": {"cacheAuthorizedTTL": "5m0s", "cacheUnauthorizedTTL": "30s"}},
            "cgroupRoot": "/",
            "evictionHard": {"memory.available": "100Mi", "nodefs.available": "10%", "nodefs.inodesFree": "5%"},
            "featureGates": {"RotateKubeletServerCertificate": true},
            "hairpinMode": "hairpin-veth",
            "kubeReservedCgroup": "/runtime",
            "logging": {"verbosity": 2},
            "protectKernelDefaults": true,
            "serializeImagePulls": false,
            "serverTLSBootstrap": true,
            "systemReservedCgroup": "/system",
            "tlsCipherSuites": ciphers,
        });
        json::merge(config, &defaults);
        for (versions, fields) in [
            (0..27, json!({"kubeAPIQPS": 10, "kubeAPIBurst": 20})),
            (0..28, json!({"featureGates": {"KubeletCredentialProviders": true}})),
            (33..u32::MAX, json!({"featureGates": {"DynamicResourceAllocation": true}})),
            (
                34..u32::MAX,
                json!({"featureGates": {"MutableCSINodeAllocatableCount": true}, "shutdownGracePeriod": "2m30s", "shutdownGracePeriodCriticalPods": "30s"}),
            ),
        ] {
            if versions.contains(&self.minor) {
                json::merge(config, &fields);
            }
        }
        if let Ok(id) = super::node::expand(
            self.config,
            self.facts,
            "node.provider-id",
            self.config.node.provider_id.as_deref().unwrap_or("aws:///{zone}/{instance-id}"),
        ) {
            config["providerID"] = id.into();
        }
        ours.flag("cloud-provider", "external");
        ours.flag("runtime-cgroups", "/runtime.slice/containerd.service");
    }

    /// Karpenter schedules by these figures, so they follow nodeadm's formulas to the digit.
    pub(super) fn reserve_by_interfaces(&mut self, config: &mut Value) -> Result<()> {
        let limits = self.facts.aws.as_ref().and_then(|instance| instance.eni_limits);
        let limits = limits.ok_or_else(|| {
            self.config.wrong(
                "kubelet.eni-max-pods",
                "this machine's interface limits are not known; set it to false and give kubelet.config.maxPods",
            )
        })?;
        let (interfaces, addresses) = (i64::from(limits.interfaces), i64::from(limits.addresses_per_interface));
        let mut pods = interfaces.saturating_mul(addresses - 1) + 2;
        if let Some(expression) = &self.config.kubelet.max_pods_expression {
            let mut context = cel::Context::default();
            for (name, value) in [("default_enis", interfaces), ("ips_per_eni", addresses), ("max_pods", pods)] {
                context.add_variable_from_value(name, value);
            }
            pods = match compile(self.config, expression)?.execute(&context) {
                Ok(cel::Value::Int(number)) => number,
                Ok(cel::Value::UInt(number)) => number.try_into().unwrap_or(0),
                Ok(cel::Value::Float(number)) => number as i64,
                Ok(_) => 0,
                Err(why) => {
                    return Err(self
                        .config
                        .wrong(EXPRESSION, format!("{why}; it may use default_enis, ips_per_eni and max_pods")));
                }
            };
        }
        if !(1..=i64::from(i32::MAX)).contains(&pods) {
            return Err(self.config.wrong(EXPRESSION, "it must give a positive whole number that fits in 32 bits"));
        }
        config["maxPods"] = pods.into();
        config["kubeReserved"] = json!({"cpu": format!("{}m", reserved_cpu(self.facts.host.cpus)), "memory": format!("{}Mi", 11 * pods + 255), "ephemeral-storage": "1Gi"});
        Ok(())
    }

    pub(super) fn ecr_provider(&mut self, ours: &mut Additions) -> Result<()> {
        if self.unit.environment_files.iter().any(|path| path == STOCK_ENVIRONMENT) && self.config.cluster.is_some() {
            self.add(STOCK_ENVIRONMENT, format!("{}NODEADM_KUBELET_ARGS=\n", paths::HEADER), 0o644, &[paths::KUBELET])?;
        }
        let Some(program) = self.config.ecr_provider() else { return Ok(()) };
        self.need_program(program);
        let hosts = "dkr.ecr.*.amazonaws.com dkr-ecr.*.on.aws dkr.ecr.*.amazonaws.com.cn dkr-ecr.*.on.amazonwebservices.com.cn \
            dkr.ecr-fips.*.amazonaws.com dkr-ecr-fips.*.on.aws dkr.ecr.*.c2s.ic.gov dkr.ecr.*.sc2s.sgov.gov dkr.ecr.*.cloud.adc-e.uk \
            dkr.ecr.*.csp.hci.ic.gov dkr.ecr.*.amazonaws.eu";
        let patterns: Vec<String> = hosts
            .split_whitespace()
            .map(|host| format!("*.{host}"))
            .chain(["public.ecr.aws".into()])
            .chain((self.minor >= 32).then(|| "ecr-public.aws.com".into()))
            .collect();
        let version = if self.minor < 27 { "v1alpha1" } else { "v1" };
        let config = json!({
            "apiVersion": format!("kubelet.config.k8s.io/{version}"),
            "kind": "CredentialProviderConfig",
            "providers": [{
                "name": paths::file_name(program),
                "apiVersion": format!("credentialprovider.kubelet.k8s.io/{version}"),
                "defaultCacheDuration": "12h",
                "matchImages": patterns,
            }],
        });
        ours.flag("image-credential-provider-bin-dir", paths::parent(program));
        ours.flag("image-credential-provider-config", PROVIDER_CONFIG);
        self.add(PROVIDER_CONFIG, json::pretty(&config), 0o644, &[paths::KUBELET])
    }
}

#[test]
fn cpu_is_reserved_by_bands() {
    assert_eq!([1, 2, 4, 16, 192].map(reserved_cpu), [60, 70, 80, 110, 550]);
}
