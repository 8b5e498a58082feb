//! How the simulator answers as EC2's metadata service, IMDSv2. A scenario's paths are below /latest/meta-data.

use super::imds::{LONGEST_TOKEN_TTL_SECONDS, TOKEN_HEADER, TOKEN_PATH, TOKEN_TTL_HEADER};
use crate::cloud::simulator::{BuiltIn, Items, Simulator, header, item_or_listing};
use crate::net::serve::{Reply, reply};
use hyper::{Method, Request, StatusCode, body::Incoming};
use nodestrap_core::model::json;

pub const SCENARIOS: BuiltIn = BuiltIn {
    text: include_str!("scenarios.toml"),
    names: &[
        "spot",
        "on-demand",
        "scheduled",
        "spot-arm64",
        "ipv6-only",
        "spot-interruption",
        "spot-stop",
        "spot-hibernate",
        "rebalance",
        "maintenance",
        "auto-scaling-termination",
        "warm-pool",
    ],
};

pub fn answer(simulator: &Simulator, request: &Request<Incoming>) -> Reply {
    let path = request.uri().path();
    if *request.method() == Method::PUT && path == TOKEN_PATH {
        return answer_token_request(simulator, request);
    }
    if header(request, TOKEN_HEADER) != Some(simulator.token.as_str()) {
        return reply(StatusCode::UNAUTHORIZED, "");
    }
    if !matches!(*request.method(), Method::GET | Method::HEAD) {
        return reply(StatusCode::METHOD_NOT_ALLOWED, "");
    }
    match contents(simulator, path) {
        Some(body) => reply(StatusCode::OK, body),
        None => reply(StatusCode::NOT_FOUND, "404 - Not Found"),
    }
}

fn answer_token_request(simulator: &Simulator, request: &Request<Incoming>) -> Reply {
    // The real service gives no token to a request that has come through a proxy.
    if header(request, "x-forwarded-for").is_some() {
        return reply(StatusCode::FORBIDDEN, "");
    }
    let ttl = header(request, TOKEN_TTL_HEADER).and_then(|ttl| ttl.parse::<u32>().ok());
    let Some(ttl @ 1..=LONGEST_TOKEN_TTL_SECONDS) = ttl else {
        return reply(StatusCode::BAD_REQUEST, "");
    };
    let mut response = reply(StatusCode::OK, simulator.token.clone());
    response.headers_mut().insert(TOKEN_TTL_HEADER, ttl.into());
    response
}

/// What the service holds at a URL's path by now.
fn contents(simulator: &Simulator, path: &str) -> Option<Vec<u8>> {
    let items = simulator.items();
    match path.strip_prefix("/latest/")? {
        "user-data" | "user-data/" => simulator.user_data.clone(),
        "dynamic/instance-identity/document" => Some(identity_document(&items).into_bytes()),
        other => item_or_listing(&items, other.strip_prefix("meta-data/")?).map(String::into_bytes),
    }
}

/// The instance identity document that agrees with these items.
fn identity_document(items: &Items) -> String {
    let is_arm = items.get("instance-type").is_some_and(|instance_type| is_graviton(instance_type));
    json::pretty(&serde_json::json!({
        "accountId": "123456789012",
        "architecture": if is_arm { "arm64" } else { "x86_64" },
        "availabilityZone": items.get("placement/availability-zone"),
        "imageId": items.get("ami-id"),
        "instanceId": items.get("instance-id"),
        "instanceType": items.get("instance-type"),
        "privateIp": items.get("local-ipv4"),
        "region": items.get("placement/region"),
        "version": "2017-09-30",
    }))
}

/// The families with AWS's ARM processors have a `g` right after their generation, as in `m7g.large`.
fn is_graviton(instance_type: &str) -> bool {
    let from_generation = instance_type.trim_start_matches(char::is_alphabetic);
    from_generation.trim_start_matches(char::is_numeric).starts_with('g')
}
