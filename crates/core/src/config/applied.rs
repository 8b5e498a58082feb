//! The settings that a generation gives to nodestrap's own services.
//!
//! A service's table is planned as a file of its own. So `plan` shows a change to it, `apply` and `rollback` restart the
//! service for it, and the service keeps running on it whatever becomes of the config.

use super::Config;
use crate::model::{json, paths};
use crate::state::State;
use anyhow::Result;
use serde_json::{Map, Value};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Service {
    Agent,
    Proxy,
    Labeler,
}

impl Service {
    pub const ALL: [Self; 3] = [Self::Agent, Self::Proxy, Self::Labeler];

    /// The name of the service's table in the config.
    pub fn table(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Proxy => "proxy",
            Self::Labeler => "labeler",
        }
    }

    pub fn unit(self) -> String {
        format!("nodestrap-{}.service", self.table())
    }

    /// The file with the settings that were applied last.
    pub fn path(self) -> String {
        format!("{}/{}.toml", paths::APPLIED_SETTINGS, self.table())
    }

    /// The service's settings as a config of their own, in TOML. None if the config sets nothing in its table.
    pub fn settings(self, config: &Config) -> Result<Option<String>> {
        let merged = &config.origins.merged;
        let table = &merged[self.table()];
        if table.as_object().is_none_or(Map::is_empty) {
            return Ok(None);
        }
        let mut settings = Value::Null;
        settings[self.table()] = table.clone();
        // Without these, an agent whose config has become unreadable might not reach its cloud or its hooks.
        if self == Self::Agent {
            settings["cloud"] = merged["cloud"].clone();
            if let Some(variables) = merged["environment"].get("default") {
                settings["environment"]["default"] = variables.clone();
            }
        }
        json::drop_nulls(&mut settings);
        Ok(Some(toml::to_string(&settings)?))
    }

    /// Replaces this service's settings in `config` by those in `applied`.
    pub fn take_settings(self, config: &mut Config, applied: Config) {
        match self {
            Self::Agent => {
                // A `[cloud]` from user data is missing in a config that had to be loaded without that.
                if config.origins.of("cloud").is_none() {
                    config.cloud = applied.cloud;
                }
                config.agent = applied.agent;
            }
            Self::Proxy => config.proxy = applied.proxy,
            Self::Labeler => config.labeler = applied.labeler,
        }
    }

    /// Whether the node has gone back from a generation with settings for this service to one that is known to have
    /// none. The config may still hold the settings that were left behind, so the service must not take them from there.
    pub fn is_back_on_defaults(self, state: &State) -> bool {
        let Some(current) = state.current() else { return false };
        let path = self.path();
        let was_set = state.generations.iter().any(|generation| generation.files.contains_key(&path));
        current.runtime.records_services && !current.files.contains_key(&path) && was_set
    }
}
