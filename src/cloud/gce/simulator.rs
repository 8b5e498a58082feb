//! How the simulator answers as Compute Engine's metadata server. A scenario's paths are below /computeMetadata/v1.

use super::server::{FLAVOR, FLAVOR_HEADER, ROOT_PATH};
use crate::cloud::simulator::{BuiltIn, Simulator, header, item_or_listing, query_value};
use crate::net::serve::{Reply, reply};
use hyper::header::{ETAG, HeaderValue};
use hyper::{Request, StatusCode, body::Incoming};
use nodestrap_core::cloud::gce::keys;
use nodestrap_core::model::sha256;
use std::time::Duration;
use tokio::time::{sleep, timeout};

pub const SCENARIOS: BuiltIn = BuiltIn {
    text: include_str!("scenarios.toml"),
    names: &["gce-spot", "gce-on-demand", "gce-preempt", "gce-migrate", "gce-maintenance"],
};

const CHANGE_CHECK_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_LONG_POLL: Duration = Duration::from_secs(60);

pub async fn answer(simulator: &Simulator, request: &Request<Incoming>) -> Reply {
    if header(request, FLAVOR_HEADER) != Some(FLAVOR) || header(request, "x-forwarded-for").is_some() {
        return reply(StatusCode::FORBIDDEN, "");
    }
    let value = || match request.uri().path().strip_prefix(ROOT_PATH)? {
        keys::USER_DATA => simulator.user_data.clone(),
        key => item_or_listing(&simulator.items(), key.trim_end_matches('/')).map(String::into_bytes),
    };
    let tag = || value().map(|value| sha256(&value));
    if query_value(request, "wait_for_change").as_deref() == Some("true") {
        let last_tag = query_value(request, "last_etag").or_else(tag);
        let change = async {
            while tag() == last_tag {
                sleep(CHANGE_CHECK_PAUSE).await;
            }
        };
        let seconds = query_value(request, "timeout_sec").and_then(|seconds| seconds.parse().ok());
        let _ = timeout(seconds.map_or(LONGEST_LONG_POLL, Duration::from_secs).min(LONGEST_LONG_POLL), change).await;
    }

    let Some(value) = value() else { return reply(StatusCode::NOT_FOUND, "") };
    let tag = HeaderValue::try_from(sha256(&value)).ok();
    let mut response = reply(StatusCode::OK, value);
    response.headers_mut().insert(FLAVOR_HEADER, HeaderValue::from_static(FLAVOR));
    response.headers_mut().extend(tag.map(|tag| (ETAG, tag)));
    response
}
