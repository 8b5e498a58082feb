//! The WWW-Authenticate header, with which a registry says where to get a token.

use std::collections::BTreeMap;

/// The parameters of `Bearer a="b,c",d=e` by their lower-case names. None for another scheme or an unclosed quote.
pub fn bearer_challenge(header: &str) -> Option<BTreeMap<String, String>> {
    let (scheme, mut rest) = header.split_once(' ')?;
    if !scheme.eq_ignore_ascii_case("bearer") {
        return None;
    }
    let mut parameters = BTreeMap::new();
    while let Some((name, after_equals)) = rest.split_once('=') {
        let (value, after_value) = match after_equals.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => after_equals.split_once(',').unwrap_or((after_equals, "")),
        };
        // The comma after a quoted value is still in front of the next name.
        let name = name.trim_matches([',', ' ']).to_lowercase();
        parameters.insert(name, value.to_owned());
        rest = after_value;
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
