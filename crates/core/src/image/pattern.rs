//! The patterns with which kubelet's credential providers name images.

use super::{Reference, reference::usual_name};

/// Whether `host[:port][/path]` covers an image. A `*` stays within one label of the host, the ports must be equal,
/// and the path is a plain prefix.
pub fn covers(pattern: &str, image: &Reference) -> bool {
    let pattern = pattern.split_once("://").map_or(pattern, |(_, rest)| rest);
    let (registry, path) = pattern.split_once('/').unwrap_or((pattern, ""));
    // Docker's old login keys, such as `https://index.docker.io/v1/`, hold an API version that is no part of the path.
    let path = path.strip_prefix("v1/").or(path.strip_prefix("v2/")).unwrap_or(path);
    let wanted = Registry::parse(usual_name(registry));
    let actual = Registry::parse(&image.registry);
    let host_matches = wanted.labels.len() == actual.labels.len()
        && wanted.labels.iter().zip(&actual.labels).all(|(pattern, label)| label_matches(pattern, label));
    host_matches && wanted.port == actual.port && image.path.starts_with(path)
}

/// A `host[:port]`, taken apart.
struct Registry<'a> {
    /// The parts of the host between its dots.
    labels: Vec<&'a str>,
    /// Empty if there is none.
    port: &'a str,
}

impl<'a> Registry<'a> {
    fn parse(registry: &'a str) -> Self {
        let (host, port) = match registry.rsplit_once(':') {
            // The last colon of `[::1]` is part of the address.
            Some((host, port)) if !port.ends_with(']') => (host, port),
            _ => (registry, ""),
        };
        Self { labels: host.split('.').collect(), port }
    }
}

/// Whether one label of a host matches a pattern in which each `*` stands for any text.
fn label_matches(pattern: &str, label: &str) -> bool {
    let Some((start, after_first_star)) = pattern.split_once('*') else { return pattern == label };
    let (middle, end) = after_first_star.rsplit_once('*').unwrap_or(("", after_first_star));
    let Some(after_start) = label.strip_prefix(start) else { return false };
    let Some(mut unmatched) = after_start.strip_suffix(end) else { return false };
    // The pieces between the stars must turn up in their order.
    for piece in middle.split('*') {
        let Some((_, after_piece)) = unmatched.split_once(piece) else { return false };
        unmatched = after_piece;
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_cover_what_they_do_for_kubelet() {
        for (pattern, image, expected) in [
            ("*.dkr.ecr.*.example.test", "111122223333.dkr.ecr.us-east-1.example.test/a", true),
            ("*.dkr.ecr.*.example.test", "1.dkr.ecr.r.example.test.other.test/a", false),
            ("*.test", "a.b.test/a", false),
            ("app*.test", "app.test/a", true),
            ("a*a.test", "a.test/a", false),
            ("a.test", "a.test:5000/a", false),
            ("a.test:*", "a.test:5000/a", false),
            ("a.*:5000/team", "a.test:5000/team/web:1", true),
            ("a.test/team", "a.test/other/team", false),
            ("a.test/*", "a.test/team", false),
            ("[::1]:5000", "[::1]:5000/a", true),
            ("https://index.docker.io/v1/", "nginx", true),
            ("", "nginx", false),
        ] {
            assert_eq!(covers(pattern, &image.parse().unwrap()), expected, "{pattern} and {image}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn a_star_is_any_text(pattern in "[ab*]{0,6}", label in "[ab]{0,6}") {
            let regex = regex_lite::Regex::new(&format!("^{}$", pattern.replace('*', ".*"))).unwrap();
            assert_eq!(label_matches(&pattern, &label), regex.is_match(&label));
        }
    }
}
