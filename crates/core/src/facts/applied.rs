//! What the generation in place was planned with.

use crate::components::Build;
use crate::model::label::Taint;
use crate::model::version::Version;
use serde::{Deserialize, Serialize};

/// What a plan takes over from the current generation, or compares itself with.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Applied {
    pub kubelet_version: Option<Version>,
    pub containerd_version: Option<Version>,
    /// The minor version that kubelet was taken to have, where its version was not known.
    pub assumed_kubelet_minor: Option<u32>,
    /// The taints with which kubelet registers. None if they could not be found out.
    pub taints: Option<Vec<Taint>>,
    /// Whether the machine was prepared for `kubeadm join`.
    pub prepares_join: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub components: Vec<Build>,
    /// Whether this very machine was made a node without the facts of any cloud.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_host_identity: bool,
}
