//! What the clouds' metadata services have in common.

use crate::net::{Attempt, retry_backing_off_if};
use crate::report;
use anyhow::Result;
use nodestrap_core::model::error::bad;
use nodestrap_core::model::finding::{Code, Finding};
use std::io;
use tokio::time::Instant;

/// The address at which every cloud serves its metadata over IPv4.
pub const LINK_LOCAL_ENDPOINT: &str = "http://169.254.169.254";
/// How much of a garbled reply a message quotes.
pub const QUOTED_LENGTH: usize = 80;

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

/// The URL in [`ENDPOINT_VARIABLE`], if that is set. `variable` gives the value of an environment variable.
pub fn endpoint_of_any_cloud(variable: impl Fn(&str) -> Option<String>) -> Result<Option<String>> {
    variable(ENDPOINT_VARIABLE).map(|url| parse_endpoint(ENDPOINT_VARIABLE, &url)).transpose()
}

/// Tries a request until the deadline. Early in a boot the machine may have no route yet. Such a try troubles no server,
/// and a long pause after it would only hold the node up once the route is there.
pub async fn retry<T, F: Future<Output = Result<T, Attempt>>>(
    deadline: Instant,
    attempt: impl FnMut() -> F,
) -> Result<T> {
    retry_backing_off_if(has_route, deadline, attempt).await
}

fn has_route(error: &anyhow::Error) -> bool {
    let mut system_errors = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    !system_errors.any(|error| error.kind() == io::ErrorKind::NetworkUnreachable)
}

/// Makes an error a finding that names the endpoint, unless it is already a more exact finding.
pub fn explain(endpoint: &str, error: anyhow::Error) -> anyhow::Error {
    if error.is::<Finding>() {
        return error;
    }
    let cause = report::describe(&error);
    Code::MetadataUnreachable.found(format!("cannot read instance metadata at {endpoint}: {cause}")).into()
}

/// Someone has switched metadata off, so trying again cannot help.
pub fn disabled(summary: String) -> Attempt {
    Attempt::Final(Code::MetadataDisabled.found(summary).into())
}

/// A reply that was cut off may come whole next time; one past the size limit will not.
pub fn unreadable_body(error: anyhow::Error) -> Attempt {
    if error.is::<reqwest::Error>() { Attempt::Again(error) } else { Attempt::Final(error) }
}

#[test]
fn only_an_unreachable_network_counts_as_having_no_route() {
    let failure = |kind: io::ErrorKind| anyhow::Error::new(io::Error::from(kind)).context("asking");
    assert!(!has_route(&failure(io::ErrorKind::NetworkUnreachable)));
    assert!(has_route(&failure(io::ErrorKind::ConnectionRefused)));
}
