//! What the generation in place was planned with.

use super::Host;
use crate::cloud::Instance;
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<AppliedIdentity>,
}

/// The machine on which a generation was made. It is gathered only for a generation that may have named its Node
/// without the cloud's help.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct AppliedIdentity {
    pub instance_id: Option<String>,
    pub dmi_uuid: Option<String>,
    /// The generation was planned without any cloud's facts, or has kept the identity of one that was.
    pub is_from_host: bool,
}

impl AppliedIdentity {
    /// False for a generation that came with the machine's image, or from the machine that this one was cloned from.
    pub(super) fn is_of(&self, instance: &Instance, host: &Host) -> bool {
        match &self.instance_id {
            Some(id) => *id == instance.id,
            None => self.dmi_uuid.is_some() && self.dmi_uuid == host.dmi_uuid,
        }
    }
}
