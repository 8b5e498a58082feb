//! Kubernetes' rules for node names, labels and taints.

use serde::{Deserialize, Serialize};

const LONGEST_SUBDOMAIN: usize = 253;
const LONGEST_WORD: usize = 63;

/// The label that tells spot from on-demand nodes.
pub const LIFECYCLE: &str = "node.kubernetes.io/lifecycle";

/// The role label that goes with a lifecycle. "scheduled" is capacity that is reserved for
/// recurring hours. On-demand nodes have no role label.
pub const ROLES: [(&str, &str); 2] =
    [("spot", "node-role.kubernetes.io/spot-worker"), ("scheduled", "node-role.kubernetes.io/scheduled-worker")];

/// The role label of a lifecycle, if it has one.
pub fn role_of(lifecycle: &str) -> Option<&'static str> {
    ROLES.iter().find(|(name, _)| *name == lifecycle).map(|(_, label)| *label)
}

/// Whether the text is a lower-case DNS name, as a node's name and a label's prefix must be.
fn is_subdomain(text: &str) -> bool {
    let is_part = |part: &str| {
        !part.is_empty()
            && part.trim_matches('-') == part
            && part.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
    };
    text.len() <= LONGEST_SUBDOMAIN && text.split('.').all(is_part)
}

/// Whether the text can be a label's value, or the part of its key after the prefix.
fn is_word(text: &str) -> bool {
    text.len() <= LONGEST_WORD
        && text.trim_matches(['-', '_', '.']) == text
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// The rule of `is_word`, for messages.
const WORD: &str = "up to 63 letters, digits, `-`, `_` and `.`, with a letter or digit at both ends";

/// Checks that the API server would accept this label, or says what is wrong with it.
pub fn check_label(key: &str, value: &str) -> Result<(), String> {
    let (prefix, name) = match key.split_once('/') {
        Some((prefix, name)) => (Some(prefix), name),
        None => (None, key),
    };
    if name.is_empty() || !is_word(name) || !prefix.is_none_or(is_subdomain) {
        return Err(format!("{key:?} is not a valid key; use an optional lower-case domain and `/`, then {WORD}"));
    }
    if !is_word(value) {
        return Err(format!("{value:?} is not a valid value for {key}; use {WORD}"));
    }
    Ok(())
}

/// Whether a node is forbidden to give itself this label. The NodeRestriction admission plugin keeps
/// Kubernetes' own domains from nodes, but for two subdomains and a few well-known keys.
pub fn is_reserved(key: &str) -> bool {
    const ALLOWED: [&str; 10] = [
        "kubernetes.io/hostname",
        "kubernetes.io/os",
        "kubernetes.io/arch",
        "topology.kubernetes.io/region",
        "topology.kubernetes.io/zone",
        "beta.kubernetes.io/os",
        "beta.kubernetes.io/arch",
        "beta.kubernetes.io/instance-type",
        "failure-domain.beta.kubernetes.io/region",
        "failure-domain.beta.kubernetes.io/zone",
    ];
    let Some((prefix, _)) = key.split_once('/') else { return false };
    let is_kubernetes_own = is_in_domain(prefix, "kubernetes.io") || is_in_domain(prefix, "k8s.io");
    let is_for_nodes = is_in_domain(prefix, "node.kubernetes.io") || is_in_domain(prefix, "kubelet.kubernetes.io");
    is_kubernetes_own && !is_for_nodes && !ALLOWED.contains(&key)
}

/// Whether `name` is `domain` or a name below it.
fn is_in_domain(name: &str, domain: &str) -> bool {
    name.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// Lower-cases a node name, as kubelet does, and checks it.
pub fn node_name(text: &str) -> Result<String, String> {
    let name = text.trim().to_lowercase();
    if is_subdomain(&name) {
        return Ok(name);
    }
    Err(format!("{text:?} is not a valid node name; use up to 253 letters, digits, `-` and `.`"))
}

/// A Node's taint. Its text form is kubelet's: `key=value:Effect` or `key:Effect`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Taint {
    pub key: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    pub effect: String,
}

impl std::str::FromStr for Taint {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];
        let malformed = || {
            format!(
                "the taint {text:?} is malformed; write key=value:Effect or key:Effect, with one of {}",
                EFFECTS.join(", ")
            )
        };
        let (pair, effect) = text.trim().split_once(':').ok_or_else(malformed)?;
        let effect = EFFECTS.iter().find(|known| known.eq_ignore_ascii_case(effect)).ok_or_else(malformed)?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        check_label(key, value).map_err(|cause| format!("in the taint {text:?}, {cause}"))?;
        Ok(Self { key: key.into(), value: value.into(), effect: effect.to_string() })
    }
}

impl std::fmt::Display for Taint {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(formatter, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_at_the_limits() {
        assert!(check_label("a.test/B_1", &"v".repeat(63)).is_ok() && check_label("a", "").is_ok());
        let long = "v".repeat(64);
        for (key, value) in
            [("a", long.as_str()), ("A.test/b", ""), ("a/b/c", ""), ("/a", ""), ("a", "x,y"), ("a", "-x")]
        {
            assert!(check_label(key, value).is_err(), "{key}={value}");
        }
    }

    #[test]
    fn reserved_prefixes_and_their_exceptions() {
        for key in ["node-role.kubernetes.io/x", "kubernetes.io/role", "kops.k8s.io/x", "node.k8s.io/x"] {
            assert!(is_reserved(key), "{key}");
        }
        for key in [LIFECYCLE, "a.node.kubernetes.io/x", "x-k8s.io/x", "topology.kubernetes.io/zone", "kubernetes.io"] {
            assert!(!is_reserved(key), "{key}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn an_accepted_taint_prints_as_one_flag_item(text in "[ab/.=:, ]{0,8}:(NoSchedule|noexecute|x)") {
            if let Ok(taint) = text.parse::<Taint>() {
                assert!(!taint.to_string().contains([',', ' ']));
                assert_eq!(taint.to_string().parse(), Ok(taint));
            }
        }
    }
}
