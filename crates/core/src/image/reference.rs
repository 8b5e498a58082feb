//! `[host[:port]/]path[:tag][@digest]`, normalised as the container tools do.

use crate::model::text::excerpt;

const DOCKER_HUB: &str = "docker.io";
const DOCKER_HUB_SERVER: &str = "registry-1.docker.io";

const IMAGE_ID_DIGITS: usize = 64;
const LONGEST_PATH: usize = 255;
const LONGEST_TAG: usize = 128;

/// The most characters of a bad reference that a message quotes.
const LONGEST_QUOTE: usize = 400;

/// A registry by its usual name: Docker Hub has a second one.
pub fn usual_name(registry: &str) -> &str {
    if registry == "index.docker.io" { DOCKER_HUB } else { registry }
}

/// The host that answers for a registry.
pub fn server_of(registry: &str) -> &str {
    if usual_name(registry) == DOCKER_HUB { DOCKER_HUB_SERVER } else { registry }
}

/// An image's name in full: `nginx` has the registry `docker.io` and the path `library/nginx`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    pub registry: String,
    pub path: String,
    pub tag: Option<String>,
    pub digest: Option<String>,
}

impl Reference {
    /// The registry and the path.
    pub fn name(&self) -> String {
        format!("{}/{}", self.registry, self.path)
    }

    /// What a registry is asked for.
    pub fn version(&self) -> &str {
        self.digest.as_deref().or(self.tag.as_deref()).unwrap_or("latest")
    }
}

impl std::str::FromStr for Reference {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        parse(text).map_err(|cause| format!("{:?} is not an image reference: {cause}", excerpt(text, LONGEST_QUOTE)))
    }
}

/// Splits and checks a reference. The error says which rule it breaks.
fn parse(text: &str) -> Result<Reference, &'static str> {
    if text.contains("://") {
        return Err("leave out the scheme");
    }
    if text.len() == IMAGE_ID_DIGITS && is_lower_hex(text) {
        return Err("64 hex digits are an image's ID, not its name");
    }
    let (rest, digest) = match text.split_once('@') {
        Some((rest, digest)) => (rest, Some(digest)),
        None => (text, None),
    };
    let (name, tag) = match rest.rsplit_once(':') {
        // A colon before a slash belongs to the registry's port.
        Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
        _ => (rest, None),
    };
    let (registry, path) = match name.split_once('/') {
        Some((host, path)) if looks_like_host(host) => (usual_name(host), path),
        _ => (DOCKER_HUB, name),
    };
    // Docker Hub keeps its official images, which are named without an owner, below library/.
    let library = if registry == DOCKER_HUB && !path.contains('/') { "library/" } else { "" };
    // Container tools also accept a registry such as `a_b.io`, which is no host name but is a valid path component.
    if !is_host(registry) && !is_component(registry) {
        return Err("the registry must be a host name or address, with an optional port");
    }
    if !path.split('/').all(is_component) {
        return Err("the path takes lower-case letters and digits, joined by `/`, `.`, `_` or `-`");
    }
    if library.len() + path.len() > LONGEST_PATH {
        return Err("the path is longer than 255 characters");
    }
    if !tag.is_none_or(is_tag) {
        return Err("a tag takes up to 128 letters, digits, `_`, `.` and `-`, and does not start with `.` or `-`");
    }
    if !digest.is_none_or(is_digest) {
        return Err("a digest is `sha256:` and 64 lower-case hex digits");
    }
    Ok(Reference {
        registry: registry.into(),
        path: format!("{library}{path}"),
        tag: tag.map(str::to_owned),
        digest: digest.map(str::to_owned),
    })
}

/// Whether the first part of a name is meant as a registry, as in `quay.io/a`, and not as an owner on Docker Hub, as in
/// `calico/node`.
pub fn looks_like_host(text: &str) -> bool {
    // A capital marks a host too, because a path may hold none.
    text == "localhost" || text.contains(|c: char| c == '.' || c == ':' || c.is_ascii_uppercase())
}

/// Whether the text is a valid host name or an IPv6 address in brackets, with an optional port.
pub fn is_host(text: &str) -> bool {
    let host = match text.rsplit_once(':') {
        Some((host, port)) if !port.is_empty() && port.bytes().all(|byte| byte.is_ascii_digit()) => host,
        _ => text,
    };
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    match host.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')) {
        Some(address) => !address.is_empty() && address.chars().all(|c| c.is_ascii_hexdigit() || c == ':'),
        None => host.split('.').all(is_label),
    }
}

/// Whether the text can stand between two slashes of a path: lower-case letters and digits, joined by `.`, `_`, `__`
/// or any number of `-`.
pub fn is_component(text: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator = |between: &str| matches!(between, "." | "_" | "__") || between.bytes().all(|byte| byte == b'-');
    text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text.split(is_alphanumeric).all(is_separator)
}

pub fn is_tag(text: &str) -> bool {
    (1..=LONGEST_TAG).contains(&text.len())
        && !text.starts_with(['.', '-'])
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

/// Whether the text is `algorithm:hex`, with as many digits as that algorithm gives.
pub fn is_digest(text: &str) -> bool {
    text.split_once(':').is_some_and(|(algorithm, hex)| {
        is_lower_hex(hex) && matches!((algorithm, hex.len()), ("sha256", 64) | ("sha384", 96) | ("sha512", 128))
    })
}

fn is_lower_hex(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

impl std::fmt::Display for Reference {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}/{}", self.registry, self.path)?;
        if let Some(tag) = &self.tag {
            write!(formatter, ":{tag}")?;
        }
        if let Some(digest) = &self.digest {
            write!(formatter, "@{digest}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_are_normalised_or_refused() {
        for (text, normal) in [
            ("index.docker.io/nginx", "docker.io/library/nginx"),
            ("calico/node:v3", "docker.io/calico/node:v3"),
            ("localhost:5000", "docker.io/library/localhost:5000"),
            ("Reg/a", "Reg/a"),
            ("[::1]:5000/a__b--c:V_1", "[::1]:5000/a__b--c:V_1"),
        ] {
            assert_eq!(text.parse::<Reference>().unwrap().to_string(), normal);
        }
        for text in ["", "quay.io/A/b", "a:v1+x", "a___b", "a@sha256:00", "docker://a", "a b", &"f".repeat(64)] {
            assert!(text.parse::<Reference>().is_err(), "{text}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn a_normal_form_is_its_own(text in "[abA1._:/-]{1,9}") {
            if let Ok(reference) = text.parse::<Reference>() {
                assert_eq!(reference.to_string().parse(), Ok(reference));
            }
        }
    }
}
