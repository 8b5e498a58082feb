//! Image references, the rules that change them, and the manifests that hold them. Pure.

pub mod challenge;
pub mod hosts;
pub mod manifest;
mod mentions;
pub mod pattern;
mod placeholder;
mod places;
pub mod reference;
pub mod resolver;
mod rules;

pub use reference::Reference;
pub use resolver::Resolver;

/// Architectures as images name them.
pub const ARCHITECTURES: [&str; 7] = ["amd64", "arm64", "arm", "386", "ppc64le", "s390x", "riscv64"];

/// The image name of an architecture, from that name or from `uname -m`'s.
pub fn architecture(name: &str) -> Option<&'static str> {
    match name.to_lowercase().as_str() {
        "x86_64" => Some("amd64"),
        "aarch64" => Some("arm64"),
        "armv6l" | "armv7l" | "armv8l" | "armhf" => Some("arm"),
        "i386" | "i686" => Some("386"),
        name => ARCHITECTURES.into_iter().find(|known| *known == name),
    }
}
