//! Finds the secrets in a config, so that output can be masked wherever it quotes one.

use super::layer::Layer;
use crate::model::json;
use crate::model::secret::Secrets;
use serde_json::Value;

impl Layer {
    /// The secrets in this layer. They count even if the layer is overridden, or the merged config is refused: a value
    /// that is not used may still be valid, and appear in a log.
    pub fn secrets(&self) -> Secrets {
        let tables = &self.value;
        let mut secrets = Secrets::new();

        let token = &tables["cluster"]["bootstrap-token"];
        let passwords = json::items(&tables["images"]["auth"]).iter().map(|login| &login["password"]);
        let hook_urls = json::items(&tables["agent"]["hook"]).iter().map(|hook| &hook["url"]);
        for secret in [token].into_iter().chain(passwords).chain(hook_urls).filter_map(Value::as_str) {
            secrets.add(secret);
        }

        // Variables and free-form tables have no key that is always a secret, so their names must tell.
        let of_services = entries(&tables["environment"]).map(|(_service, variables)| variables);
        let of_kubelet = [&tables["kubelet"]["environment"], &tables["cluster"]["exec"]["env"]];
        for (name, value) in of_services.chain(of_kubelet).flat_map(entries) {
            secrets.add_variable(name, value.as_str().unwrap_or_default());
        }
        secrets.add_from_json(&tables["kubelet"]["config"]);
        secrets.add_from_json(&tables["containerd"]["config"]);
        // These are command lines, in which a flag such as `--creds` tells that the next word is a secret.
        secrets.add_from_json(&tables["kubelet"]["image"]);
        secrets
    }
}

/// The keys and values of a table; none for anything else.
fn entries(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table.as_object().into_iter().flatten()
}
