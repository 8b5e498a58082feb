//! Where EC2's metadata service is, by the environment variables that the AWS SDKs follow.

use crate::cloud::metadata;
use anyhow::Result;
use nodestrap_core::model::error::bad;

pub const ENDPOINT_VARIABLE: &str = "AWS_EC2_METADATA_SERVICE_ENDPOINT";
const MODE_VARIABLE: &str = "AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE";
pub const DISABLED_VARIABLE: &str = "AWS_EC2_METADATA_DISABLED";

const IPV6_ENDPOINT: &str = "http://[fd00:ec2::254]";

/// The service's URL without a trailing slash, or none if metadata is switched off. `variable` gives the value of an
/// environment variable.
pub fn choose(variable: impl Fn(&str) -> Option<String>) -> Result<Option<String>> {
    if variable(DISABLED_VARIABLE).is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Ok(None);
    }
    for name in [ENDPOINT_VARIABLE, metadata::ENDPOINT_VARIABLE] {
        if let Some(url) = variable(name) {
            return metadata::parse_endpoint(name, &url).map(Some);
        }
    }
    let mode = variable(MODE_VARIABLE).map(|mode| mode.to_lowercase());
    match mode.as_deref() {
        None | Some("ipv4") => Ok(Some(metadata::LINK_LOCAL_ENDPOINT.into())),
        Some("ipv6") => Ok(Some(IPV6_ENDPOINT.into())),
        Some(other) => Err(bad!("{MODE_VARIABLE} is {other:?}; set it to IPv4 or IPv6")),
    }
}

#[test]
fn the_endpoint_follows_the_sdk_s_variables() {
    let with = |pairs: &[(&str, &str)]| {
        choose(|name| pairs.iter().find(|(ending, _)| name.ends_with(ending)).map(|(_, value)| value.to_string()))
    };
    assert_eq!(with(&[]).unwrap().unwrap(), "http://169.254.169.254");
    assert_eq!(with(&[("_MODE", "IPv6")]).unwrap().unwrap(), "http://[fd00:ec2::254]");
    assert_eq!(with(&[("_MODE", "IPv6"), ("_ENDPOINT", "http://[::1]:9/")]).unwrap().unwrap(), "http://[::1]:9");
    let of_any_cloud = ("NODESTRAP_METADATA_ENDPOINT", "http://[::1]:8");
    assert_eq!(with(&[of_any_cloud, ("_MODE", "IPv6")]).unwrap().unwrap(), "http://[::1]:8");
    assert_eq!(with(&[of_any_cloud, ("SERVICE_ENDPOINT", "http://[::1]:9")]).unwrap().unwrap(), "http://[::1]:9");
    assert_eq!(with(&[("_DISABLED", "TRUE")]).unwrap(), None);
    assert!(with(&[("_MODE", "v5")]).is_err());
    assert!(with(&[("_ENDPOINT", "localhost:1")]).is_err());
}
