//! Images from registries: whether they exist, the logins for them, and pulling them onto the node.

pub mod credential_providers;
pub mod hosts;
pub mod presence;
pub mod pull;
pub mod registry;
