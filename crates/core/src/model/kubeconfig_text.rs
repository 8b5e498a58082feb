//! The text of the kubeconfigs that nodestrap writes for kubelet.

use super::{json, paths};
use serde_json::{Value, json};

/// A kubeconfig for the API server at `server`, which trusts the CA in [`paths::CA`] and logs in as `user` says.
pub fn for_kubelet(server: Option<&str>, user: Value) -> String {
    let cluster = json!({"server": server, "certificate-authority": paths::CA});
    json::pretty(&json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "kubernetes", "cluster": cluster}],
        "users": [{"name": "kubelet", "user": user}],
        "contexts": [{"name": "kubelet", "context": {"cluster": "kubernetes", "user": "kubelet"}}],
        "current-context": "kubelet",
    }))
}
