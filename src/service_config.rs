//! Loads the config of the agent, the proxy or the labeler, in which the settings that were applied last win.

use crate::report::describe;
use crate::sources::{ConfigLoader, Scope};
use anyhow::Result;
use nodestrap_core::config::{Config, applied::Service, layer::Layer};
use nodestrap_core::model::error::is_bad_input;

/// The config, with the service's own table as it was applied. A service whose table was never applied reads it from the
/// config, and so does one that is given `--config`. `--set` and the command's `options` win in every case.
pub async fn load(loader: &ConfigLoader, service: Service, scope: Scope, options: &[Layer]) -> Result<Config> {
    let path = service.path();
    let applied_text = if loader.sources().is_empty() { loader.root.text(&path)? } else { None };
    match applied_text {
        Some(text) => load_over(loader, service, Layer::from_toml(&path, &text)?, scope, options).await,
        None => loader.load_with(scope, options).await,
    }
}

/// The config, with the service's table taken from `applied`. If the config is refused, `applied` stands alone: the node
/// goes on running its last generation, and so must the service.
pub async fn load_over(
    loader: &ConfigLoader,
    service: Service,
    applied: Layer,
    scope: Scope,
    options: &[Layer],
) -> Result<Config> {
    let table = service.table();
    let applied = loader.load_only(applied, options)?;
    let mut config = match loader.load_with(scope, options).await {
        Err(error) if is_bad_input(&error) => {
            tracing::warn!("going on with the settings that were applied last: {}", describe(&error));
            return Ok(applied);
        }
        loaded => loaded?,
    };
    // A config that has no such table may have it in a source which this service does not read, such as user data.
    let configured = &config.origins.merged[table];
    if !configured.is_null() && *configured != applied.origins.merged[table] {
        tracing::warn!("[{table}] in the config is not in force; `nodestrap apply` brings it into force");
    }
    service.take_settings(&mut config, applied);
    Ok(config)
}
