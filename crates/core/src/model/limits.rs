//! The bounds on every input. The manual prints this list.

use super::error::bad;
use std::io::Read;

/// The greatest size of one kind of input.
pub struct Limit {
    /// The kind of input, in words that follow "the limit for".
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
pub const COMPONENT: Limit = Limit { what: "a component or an image's layer, packed or unpacked", bytes: 1024 * MIB };
pub const CHECKSUMS: Limit = Limit { what: "a checksum file", bytes: MIB };

/// Every bound on a size, for the manual.
pub const SIZES: [&Limit; 11] = [
    &CONFIG,
    &HOST_FILE,
    &MANIFEST,
    &STATE,
    &LOG,
    &METADATA_REPLY,
    &REGISTRY_REPLY,
    &API_REPLY,
    &HEALTH_REPLY,
    &COMPONENT,
    &CHECKSUMS,
];

// `COUNTS` says what each of these counts.
pub const NESTING: usize = 64;
pub const WRAPPING: usize = 12;
pub const PARTS: usize = 1024;
pub const CONFIG_VALUES: usize = 50_000;
pub const KEY_BYTES: usize = 1024;
pub const MANIFEST_NODES: usize = 8_000_000;
pub const YAML_NODES: usize = 250_000;
pub const EXPRESSION_BYTES: usize = 500;
pub const ARCHIVE_MEMBERS: usize = 1000;

/// Every bound on a count, with what it counts, for the manual.
pub const COUNTS: [(usize, &str); 9] = [
    (NESTING, "Levels of tables, maps and lists in TOML and YAML, and multipart sections in MIME."),
    (WRAPPING, "Layers of base64, gzip and MIME around a config."),
    (PARTS, "MIME parts, or YAML documents, in one config source."),
    (CONFIG_VALUES, "Values in one config source."),
    (KEY_BYTES, "Bytes in a config key, with the tables above it."),
    (MANIFEST_NODES, "Values in one document of a manifest. Its aliases are never expanded."),
    (YAML_NODES, "Values in any other YAML input, with its aliases expanded; their text may take 64 MiB."),
    (
        EXPRESSION_BYTES,
        "Bytes in kubelet.max-pods-expression, which may hold 24 brackets, 3 of them for lists or maps.",
    ),
    (ARCHIVE_MEMBERS, "Entries in a component's archive."),
];

impl Limit {
    /// The size in words, such as "4 MiB".
    pub fn size(&self) -> String {
        if self.bytes >= MIB { format!("{} MiB", self.bytes / MIB) } else { format!("{} KiB", self.bytes / KIB) }
    }

    /// What to say of an input that is too large.
    pub fn message(&self) -> String {
        format!("larger than {}, the limit for {}", self.size(), self.what)
    }

    /// Reads to the end, or refuses as soon as the limit is passed.
    pub fn read(&self, reader: impl Read) -> anyhow::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        // One byte more than the limit tells an input that is too large from one that just fits.
        reader.take(self.bytes as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > self.bytes {
            return Err(bad!("{}", self.message()));
        }
        Ok(bytes)
    }
}
