//! Registries and download sites: whether images exist, the logins for them, and bringing images and files to the node.

pub mod credential_providers;
pub mod hosts;
pub mod layers;
mod places;
pub mod presence;
pub mod pull;
pub mod registry;
pub mod sites;
pub mod transfer;
