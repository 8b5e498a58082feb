//! The config: its keys, where it comes from, and how layers combine.
//!
//! A source's bytes become [`layer::Layer`]s, which [`merge`] combines into the raw tables of [`keys`] and
//! [`services`]. Those are parsed once into a [`Config`], whose values need no further check. The doc comments on the
//! raw keys are the manual.

pub mod applied;
pub mod components;
mod key_path;
pub mod keys;
pub mod layer;
pub mod merge;
mod named_files;
pub mod nodeconfig;
mod origins;
mod parsed;
pub mod search;
mod secrets;
pub mod services;
pub mod show;
mod table;
pub mod user_data;

pub use keys::{
    Addon, Apply, Bind, Cloud, Containerd, Drain, Exec, Images, Login as RegistryLogin, Marks, Mirror, Node, Provider,
    Storage, Strategy,
};
pub use origins::Origins;
pub use parsed::Config;
pub use parsed::cluster::{Access, Cluster, Login, TOKEN_FORM, Trust, is_bootstrap_token};
pub use parsed::components::{Choice, Components, Hashes, Supply};
pub use parsed::host::Dns;
pub use parsed::kubelet::{Engine, Kubelet, KubeletImage, Launcher};
pub use parsed::services::{Agent, Hook, HookTarget, KeyPair, Proxy};
pub use parsed::values::AsWritten;
pub use services::{Action, Labeler};

/// The JSON Schema of a config file.
pub fn schema() -> serde_json::Value {
    let mut schema = schemars::schema_for!(keys::Config).to_value();
    // An optional key has the default null, which TOML cannot express.
    crate::model::json::drop_nulls(&mut schema);
    schema
}
