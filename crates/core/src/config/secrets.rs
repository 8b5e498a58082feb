//! Finds the secrets in a config, so that output can be masked wherever it quotes one.

use super::keys;
use super::layer::Layer;
use crate::model::secret::Secrets;
use serde_json::Value;

impl keys::Config {
    /// The secrets in the layers that were merged into these tables.
    pub fn secrets(&self) -> Secrets {
        self.origins.secrets.clone()
    }
}

/// The secrets in `merged`, which is the result of merging `layers`.
pub(super) fn collect(merged: &keys::Config, layers: &[&Layer]) -> Secrets {
    let mut secrets = Secrets::new();

    // A bootstrap token that a later layer replaces may still be valid, so each layer's token counts.
    for layer in layers {
        if let Some(token) = layer.value["cluster"]["bootstrap-token"].as_str() {
            secrets.add(token);
        }
    }
    for login in &merged.images.auth {
        secrets.add(login.password.expose());
    }
    for hook in &merged.agent.hook {
        if let Some(url) = &hook.url {
            secrets.add(url.expose());
        }
    }

    // Variables and free-form tables have no type that marks a secret, so their names must tell.
    for (_, variables) in super::parsed::environment::raw_tables(merged) {
        for (name, value) in variables {
            secrets.add_variable(name, value);
        }
    }
    for table in [&merged.kubelet.config, &merged.containerd.config] {
        secrets.add_from_json(&Value::Object(table.clone()));
    }
    secrets
}
