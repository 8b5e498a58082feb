//! The bounds on every input. The manual prints this list.

use super::error::bad;

pub struct Limit {
    pub what: &'static str,
    pub bytes: usize,
}

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

pub const CONFIG: Limit = Limit { what: "a config source or user data, packed or unpacked", bytes: 4 * MIB };
pub const HOST_FILE: Limit = Limit { what: "a unit, certificate, facts or other host file", bytes: 32 * MIB };
pub const MANIFEST: Limit = Limit { what: "a manifest file", bytes: 256 * MIB };
pub const STATE: Limit = Limit { what: "the state file", bytes: 512 * MIB };
pub const LOG: Limit = Limit { what: "a log", bytes: 256 * MIB };
pub const METADATA_REPLY: Limit = Limit { what: "a metadata reply", bytes: MIB };
pub const REGISTRY_REPLY: Limit = Limit { what: "a registry or container runtime reply", bytes: 4 * MIB };
pub const API_REPLY: Limit = Limit { what: "a Kubernetes or AWS API reply", bytes: 32 * MIB };
pub const HEALTH_REPLY: Limit = Limit { what: "a health reply", bytes: 64 * KIB };

pub const SIZES: [&Limit; 9] =
    [&CONFIG, &HOST_FILE, &MANIFEST, &STATE, &LOG, &METADATA_REPLY, &REGISTRY_REPLY, &API_REPLY, &HEALTH_REPLY];

/// Levels of tables, maps and lists in TOML and YAML.
pub const NESTING: usize = 64;
/// Layers of base64, gzip and MIME around a config.
pub const WRAPPING: usize = 12;
/// Values in one YAML document of a manifest.
pub const MANIFEST_NODES: usize = 8_000_000;
/// Values in any other YAML input, after its aliases are expanded.
pub const YAML_NODES: usize = 250_000;

impl Limit {
    pub fn size(&self) -> String {
        if self.bytes >= MIB { format!("{} MiB", self.bytes / MIB) } else { format!("{} KiB", self.bytes / KIB) }
    }

    pub fn message(&self) -> String {
        format!("larger than {}, the limit for {}", self.size(), self.what)
    }

    /// Reads to the end, or refuses as soon as the limit is passed.
    pub fn read(&self, reader: impl std::io::Read) -> anyhow::Result<Vec<u8>> {
        use std::io::Read;
        let mut bytes = Vec::new();
        reader.take(self.bytes as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > self.bytes {
            return Err(bad!("{}", self.message()));
        }
        Ok(bytes)
    }
}
