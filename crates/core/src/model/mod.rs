//! Validated values and small pure helpers that every other layer shares.

pub mod args;
pub mod cert;
pub mod duration;
pub mod error;
pub mod fault;
pub mod finding;
pub mod json;
pub mod kubeconfig;
pub mod kubeconfig_text;
pub mod label;
pub mod limits;
pub mod notice;
pub mod paths;
pub mod proxy_env;
pub mod secret;
pub mod streak;
pub mod text;
pub mod version;
pub(crate) mod yaml_tree;

/// Hex SHA-256.
pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, bytes))
}

/// The same for bytes that come piece by piece.
pub struct Sha256(ring::digest::Context);

impl Default for Sha256 {
    fn default() -> Self {
        Self(ring::digest::Context::new(&ring::digest::SHA256))
    }
}

impl Sha256 {
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn finish(self) -> String {
        hex::encode(self.0.finish())
    }
}

impl std::io::Write for Sha256 {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// The settings of every property test: quick, and the same cases on every run.
#[cfg(test)]
pub fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases: 512, rng_seed, failure_persistence: None, ..Default::default() }
}
