//! How many pods an instance type can hold when each takes an address of a network interface (ENI), and what is
//! reserved for kubelet beside them. Karpenter schedules by these figures, so they follow nodeadm's to the digit.

use crate::cloud::ManagedCluster;
use crate::cloud::aws::EniLimits;
use crate::config::Config;
use crate::facts::Facts;
use crate::model::limits;
use crate::model::text::excerpt;
use anyhow::Result;
use serde_json::{Value, json};

const EXPRESSION_KEY: &str = "kubelet.max-pods-expression";
/// Limits on the user's expression, which keep it cheap to parse and to run.
const MAX_BRACKETS: usize = 24;
const MAX_LISTS: usize = 3;
/// How much of the CEL parser's complaint is shown.
const ERROR_LENGTH: usize = 200;

/// The CNI plugin and kube-proxy use the host's network, and so take no address.
const HOST_NETWORK_PODS: i64 = 2;
const RESERVED_MIB_PER_POD: i64 = 11;
const RESERVED_MIB_BASE: i64 = 255;

/// Whether the pod limit is to follow from the instance type's interfaces, which must then be looked up.
pub fn wants_eni_limits(config: &Config) -> bool {
    let is_eks = matches!(config.managed_cluster(), Some(ManagedCluster::Eks { .. }));
    // An expression's variables are the interface limits.
    let has_expression = config.kubelet.max_pods_expression.is_some();
    config.kubelet.eni_max_pods.unwrap_or(is_eks || has_expression)
}

/// The KubeletConfiguration fields `maxPods` and `kubeReserved` for this instance.
pub fn fields(config: &Config, facts: &Facts) -> Result<Value> {
    let Some(limits) = eni_limits(facts) else {
        let why = "this machine's interface limits are not known; set it to false and give kubelet.config.maxPods";
        return Err(config.wrong("kubelet.eni-max-pods", why));
    };
    let pods = max_pods(config, limits)?;
    if !(1..=i64::from(i32::MAX)).contains(&pods) {
        return Err(config.wrong(EXPRESSION_KEY, "it must give a positive whole number that fits in 32 bits"));
    }
    Ok(json!({
        "maxPods": pods,
        "kubeReserved": {
            "cpu": format!("{}m", reserved_cpu(facts.host.cpus)),
            "memory": format!("{}Mi", RESERVED_MIB_PER_POD * pods + RESERVED_MIB_BASE),
            "ephemeral-storage": "1Gi",
        },
    }))
}

/// Refuses a `max-pods-expression` that does not compile.
pub fn check_expression(config: &Config) -> Result<()> {
    if let Some(expression) = &config.kubelet.max_pods_expression {
        compile(config, expression)?;
    }
    Ok(())
}

fn eni_limits(facts: &Facts) -> Option<&EniLimits> {
    facts.instance.as_ref()?.details.aws()?.eni_limits.as_ref()
}

/// The pod limit by the user's expression, or else by the standard formula. It is 0 if the expression gives no number.
fn max_pods(config: &Config, limits: &EniLimits) -> Result<i64> {
    let interfaces = i64::from(limits.interfaces);
    let addresses = i64::from(limits.addresses_per_interface);
    // Each interface keeps its first address for itself.
    let standard = interfaces.saturating_mul(addresses - 1) + HOST_NETWORK_PODS;
    let Some(expression) = &config.kubelet.max_pods_expression else { return Ok(standard) };

    let program = compile(config, expression)?;
    let mut context = cel::Context::default();
    context.add_variable_from_value("default_enis", interfaces);
    context.add_variable_from_value("ips_per_eni", addresses);
    context.add_variable_from_value("max_pods", standard);
    match program.execute(&context) {
        Ok(cel::Value::Int(number)) => Ok(number),
        Ok(cel::Value::UInt(number)) => Ok(number.try_into().unwrap_or(0)),
        Ok(cel::Value::Float(number)) => Ok(number as i64),
        Ok(_) => Ok(0),
        Err(why) => {
            Err(config.wrong(EXPRESSION_KEY, format!("{why}; it may use default_enis, ips_per_eni and max_pods")))
        }
    }
}

/// Compiles the user's CEL expression, unless it is too long or has too many brackets.
fn compile(config: &Config, expression: &str) -> Result<cel::Program> {
    // The parser recurses, and a macro over lists can take exponential time; sums and comparisons need neither.
    let lists = expression.matches(['[', '{']).count();
    let brackets = expression.matches(['(', '[', '{']).count();
    if expression.len() > limits::EXPRESSION_BYTES || lists > MAX_LISTS || brackets > MAX_BRACKETS {
        let why = format!(
            "it is past the limit of {} characters, {MAX_BRACKETS} brackets or {MAX_LISTS} lists",
            limits::EXPRESSION_BYTES
        );
        return Err(config.wrong(EXPRESSION_KEY, why));
    }
    cel::Program::compile(expression).map_err(|error| {
        let cause = excerpt(&error.to_string(), ERROR_LENGTH);
        config.wrong(EXPRESSION_KEY, format!("not valid CEL: {cause}"))
    })
}

/// Millicores: 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest.
fn reserved_cpu(cores: u32) -> u64 {
    const MILLICORES_PER_CORE: u64 = 1000;
    // Each band is rounded down by itself.
    let band = |from: u32, to: u32, per_ten_thousand: u64| {
        let cores_in_band = cores.clamp(from, to) - from;
        u64::from(cores_in_band) * MILLICORES_PER_CORE * per_ten_thousand / 10_000
    };
    band(0, 1, 600) + band(1, 2, 100) + band(2, 4, 50) + band(4, u32::MAX, 25)
}

#[test]
fn cpu_is_reserved_by_bands() {
    assert_eq!([1, 2, 4, 16, 192].map(reserved_cpu), [60, 70, 80, 110, 550]);
}
