//! The parts of Kubernetes objects that nodestrap reads. A field that the API server leaves out is empty.

use crate::model::label::Taint;
use jiff::Timestamp;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectMeta {
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    #[serde(deserialize_with = "null_as_empty")]
    pub labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "null_as_empty")]
    pub annotations: BTreeMap<String, String>,
    #[serde(deserialize_with = "null_as_empty")]
    pub managed_fields: Vec<ManagedFields>,
}

/// The API server's record of which fields of an object one client has set.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ManagedFields {
    pub manager: String,
    /// A tree of field names, each with the prefix `f:`.
    pub fields_v1: Value,
}

/// One entry of an object's `status.conditions`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    pub reason: String,
    pub message: String,
    /// When kubelet last reported a Node's condition, by its own clock.
    #[serde(rename = "lastHeartbeatTime")]
    pub last_heartbeat_time: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub metadata: ObjectMeta,
    pub spec: NodeSpec,
    pub status: NodeStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    #[serde(rename = "providerID")]
    pub provider_id: String,
    /// Whether the Node is cordoned.
    pub unschedulable: bool,
    #[serde(deserialize_with = "null_as_empty")]
    pub taints: Vec<Taint>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeStatus {
    #[serde(deserialize_with = "null_as_empty")]
    pub conditions: Vec<Condition>,
    pub node_info: NodeInfo,
}

/// What kubelet last reported about its machine.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeInfo {
    #[serde(rename = "bootID")]
    pub boot_id: String,
    #[serde(rename = "systemUUID")]
    pub system_uuid: String,
    #[serde(rename = "kubeletVersion")]
    pub kubelet_version: String,
    #[serde(rename = "containerRuntimeVersion")]
    pub runtime_version: String,
}

impl Node {
    /// The condition of this type, such as `Ready`.
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.kind == kind)
    }

    pub fn is_ready(&self) -> bool {
        self.condition("Ready").is_some_and(|ready| ready.status == "True")
    }
}

/// A CertificateSigningRequestList.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct CsrList {
    #[serde(deserialize_with = "null_as_empty")]
    pub items: Vec<Csr>,
}

/// A CertificateSigningRequest, with which kubelet asks for its client certificate.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Csr {
    pub metadata: CsrMeta,
    pub spec: CsrSpec,
    pub status: CsrStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CsrMeta {
    pub name: String,
    /// In RFC 3339 and UTC, so the texts sort as the times do.
    pub creation_timestamp: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct CsrSpec {
    /// The base64 of a PKCS #10 request in PEM.
    pub request: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct CsrStatus {
    #[serde(deserialize_with = "null_as_empty")]
    pub conditions: Vec<Condition>,
    /// None until the request is signed.
    pub certificate: Option<String>,
}

impl Csr {
    /// Whether it has a condition of this type: `Approved`, `Denied` or `Failed`.
    pub fn has_condition(&self, kind: &str) -> bool {
        self.status.conditions.iter().any(|condition| condition.kind == kind)
    }
}

/// Go may write an empty list or map as `null`, which serde would refuse.
fn null_as_empty<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::<T>::deserialize(deserializer)?.unwrap_or_default())
}
