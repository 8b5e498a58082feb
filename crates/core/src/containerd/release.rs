//! The ways in which releases of containerd differ when they load a config.

use crate::model::version::Version;
use anyhow::Result;
use std::fmt;

/// The major and minor version of the newest release that the model knows.
pub const NEWEST: (u32, u32) = (2, 3);

/// One release for each way of merging files: plugin by plugin, key by key, and after migrating each file.
const STAND_INS: [Release; 3] =
    [Release(Version::new(1, 7, 27)), Release(Version::new(2, 1, 4)), Release(Version::new(2, 3, 0))];

/// A release of containerd. One older than 1.6 is taken for 1.6, and one newer than [`NEWEST`] for that.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Release(pub Version);

impl Release {
    /// The releases that a machine may have, oldest first: the known one, or else one of each kind that reads `schema`.
    pub fn possible(version: Option<Version>, schema: u64) -> Vec<Self> {
        if let Some(version) = version {
            return vec![Self(version)];
        }
        let [.., newest] = STAND_INS;
        STAND_INS.into_iter().filter(|release| release.newest_schema() >= schema || *release == newest).collect()
    }

    /// Tries `attempt` for each [possible](Self::possible) release. Returns the first success, or the first error.
    pub fn first_that_works<T>(
        version: Option<Version>,
        schema: u64,
        attempt: impl FnMut(Self) -> Result<T>,
    ) -> Result<T> {
        super::first_success(Self::possible(version, schema).into_iter().map(attempt))
    }

    /// The major and the minor version.
    pub fn series(self) -> (u32, u32) {
        (self.0.major, self.0.minor)
    }

    pub fn is_1x(self) -> bool {
        self.0.major < 2
    }

    pub fn is_newer_than_known(self) -> bool {
        self.series() > NEWEST
    }

    /// The highest value of `version` whose tables this release reads.
    pub fn newest_schema(self) -> u64 {
        match self.series() {
            (..=1, _) => 2,
            (2, ..=2) => 3,
            _ => 4,
        }
    }

    /// Whether the daemon exits on this value of `version`. Early releases of 1.x read any high value as 2.
    pub fn refuses_schema(self, schema: u64) -> bool {
        schema > self.newest_schema() && self.is_patched_to(32, 17) && !self.is_newer_than_known()
    }

    /// Whether each file is migrated alone. Earlier releases merge all files first, and migrate the result.
    pub fn migrates_each_file(self) -> bool {
        self.series() >= (2, 3)
    }

    /// Whether a relative pattern in `imports` starts at the importing file, and not at the working directory.
    pub fn resolves_relative_patterns(self) -> bool {
        self.is_patched_to(29, 14)
    }

    /// Whether `cni.bin_dirs` has taken the place of `cni.bin_dir`.
    pub fn has_cni_bin_dirs(self) -> bool {
        self.series() >= (2, 1)
    }

    /// Whether `registry.config_path` has its default even beside `registry.mirrors`, which it rules out.
    pub fn forces_config_path(self) -> bool {
        self.series() == (2, 2) && self.0.patch < 2
    }

    /// The sandbox (pause) image that is used if the config names none.
    pub fn sandbox_image(self) -> &'static str {
        match self.series() {
            (0, _) | (1, ..=6) => "registry.k8s.io/pause:3.6",
            (1, _) => "registry.k8s.io/pause:3.8",
            (2, ..=1) => "registry.k8s.io/pause:3.10",
            (2, 2) => "registry.k8s.io/pause:3.10.1",
            _ => "registry.k8s.io/pause:3.10.2",
        }
    }

    /// Whether this release has a change that is in all of 2.x, and reached 1.6 and 1.7 with these patches.
    fn is_patched_to(self, patch_of_1_6: u32, patch_of_1_7: u32) -> bool {
        match self.series() {
            (1, 6) => self.0.patch >= patch_of_1_6,
            (1, 7) => self.0.patch >= patch_of_1_7,
            series => series > (1, 7),
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "containerd {}.{}", self.0.major, self.0.minor)
    }
}

/// Whether the daemon of one release can talk to a shim of another. A daemon knows the protocols of older shims, and
/// the protocol changed with 2.0 and with 2.3.
pub fn speaks_to_shim(daemon: Version, shim: Version) -> bool {
    const NEW_PROTOCOLS: [Version; 2] = [Version::new(2, 0, 0), Version::new(2, 3, 0)];
    NEW_PROTOCOLS.into_iter().all(|since| daemon >= since || shim < since)
}
