//! The WWW-Authenticate header.

use std::collections::BTreeMap;

/// The parameters of `Bearer a="b,c",d=e`.
pub fn bearer_challenge(header: &str) -> Option<BTreeMap<String, String>> {
    let (_, mut rest) = header.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))?;
    let mut parameters = BTreeMap::new();
    while let Some((name, after)) = rest.split_once('=') {
        let value;
        (value, rest) = match after.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => after.split_once(',').unwrap_or((after, "")),
        };
        parameters.insert(name.trim_matches([',', ' ']).to_lowercase(), value.to_owned());
    }
    Some(parameters)
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::model::seeded())]
    #[test]
    fn quoted_values_may_hold_commas(scope in "[a-z:,= ]{0,12}") {
        let found = bearer_challenge(&format!("Bearer Realm=r, scope=\"{scope}\",service=\"s\"")).unwrap();
        assert_eq!((&*found["realm"], &found["scope"], &*found["service"]), ("r", &scope, "s"));
    }
}
