//! Release numbers of kubelet, containerd and the API server.

use serde::{Deserialize, Serialize};

// Versions order by their numbers. This is no doc comment, because that would go into the config's JSON Schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline, with = "String")]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
}

impl Version {
    pub const fn new(major: u32, minor: u32, patch: u32) -> Self {
        Self { major, minor, patch }
    }

    /// Reads `1.34`, `v1.9.8_coreos.0`, `1.6.20~ds1` and the like.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim().trim_start_matches(['v', 'V']);
        let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        let (dotted, suffix) = text.split_at(end);
        if !suffix.is_empty() && !suffix.starts_with(['-', '+', '_', '~']) {
            return None;
        }
        let mut numbers = dotted.split('.');
        let major = numbers.next()?.parse().ok()?;
        let minor = numbers.next()?.parse().ok()?;
        let patch = numbers.next().unwrap_or("0").parse().ok()?;
        Some(Self { major, minor, patch })
    }

    /// The first version in a program's `--version` output.
    pub fn find(text: &str) -> Option<Self> {
        text.split_whitespace().find_map(Self::parse)
    }
}

impl TryFrom<String> for Version {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or_else(|| format!("{text:?} is not a version; write one such as \"1.34.3\""))
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

impl std::fmt::Display for Version {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

#[test]
fn versions_are_found_in_tags_and_program_output() {
    assert_eq!(Version::parse("v1.9.8_coreos.0"), Some(Version::new(1, 9, 8)));
    assert_eq!(Version::parse("1.30"), Some(Version::new(1, 30, 0)));
    assert_eq!(Version::find("containerd example.test/containerd 1.6.20~ds1 x"), Some(Version::new(1, 6, 20)));
    for text in ["latest", "1", "1.x", "1.2.", ""] {
        assert_eq!(Version::parse(text), None, "{text}");
    }
}
