//! Components: their tables, their files and how long they are kept. This file holds what the tests share.

mod checksums;
mod config;
mod fitness;
mod members;
mod retention;

use nodestrap_core::components::{Build, Component};

const HASH: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

pub fn build(component: Component, version: &str) -> Build {
    Build { component, version: version.into(), hash: HASH.into() }
}

/// A component's table, pinned by a hash.
pub fn table(name: &str, version: &str) -> String {
    format!("components.{name} = {{ version = '{version}', sha256 = '{HASH}' }}\n")
}
