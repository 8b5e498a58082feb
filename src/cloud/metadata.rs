//! What the clouds' metadata services have in common.

use anyhow::Result;
use nodestrap_core::model::error::bad;

/// Replaces the metadata address of whichever cloud is in use. It chooses no cloud.
pub const ENDPOINT_VARIABLE: &str = "NODESTRAP_METADATA_ENDPOINT";

/// The URL in the variable `name`, without a trailing slash.
pub fn parse_endpoint(name: &str, url: &str) -> Result<String> {
    let is_http = url::Url::parse(url).is_ok_and(|url| url.scheme() == "http");
    if !is_http {
        return Err(bad!("{name} is {url:?}; set it to an http:// URL"));
    }
    Ok(url.trim_end_matches('/').into())
}
