//! The patterns with which kubelet's credential providers name images.

use super::{Reference, reference::usual_name};

/// Whether `host[:port][/path]` covers an image. A `*` stays within one label of the host, the ports must be equal,
/// and the path is a plain prefix.
pub fn covers(pattern: &str, image: &Reference) -> bool {
    let pattern = pattern.split_once("://").map_or(pattern, |(_, rest)| rest);
    let (registry, path) = pattern.split_once('/').unwrap_or((pattern, ""));
    // Docker's old login keys end in the version of the API.
    let path = path.strip_prefix("v1/").or(path.strip_prefix("v2/")).unwrap_or(path);
    let ((wanted, wanted_port), (actual, port)) = (labels(usual_name(registry)), labels(&image.registry));
    wanted_port == port
        && wanted.len() == actual.len()
        && wanted.iter().zip(actual).all(|(wanted, actual)| fits(wanted, actual))
        && image.path.starts_with(path)
}

fn labels(registry: &str) -> (Vec<&str>, &str) {
    let (host, port) = registry.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).unwrap_or((registry, ""));
    (host.split('.').collect(), port)
}

fn fits(pattern: &str, label: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == label };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = label.strip_prefix(start).and_then(|label| label.strip_suffix(end));
    inner.and_then(|inner| middle.split('*').try_fold(inner, |left, part| Some(left.split_once(part)?.1))).is_some()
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
            assert_eq!(fits(&pattern, &label), regex.is_match(&label));
        }
    }
}
