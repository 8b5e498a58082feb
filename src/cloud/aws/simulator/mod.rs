//! A scripted IMDSv2 on loopback, for trying nodestrap and rehearsing interruptions.

mod scenario;

use super::imds::{LONGEST_TOKEN_TTL_SECONDS, TOKEN_HEADER, TOKEN_PATH, TOKEN_TTL_HEADER};
use crate::net::serve::{self, Reply, reply};
use anyhow::Result;
use hyper::{Method, Request, StatusCode, body::Incoming};
use jiff::Timestamp;
use nodestrap_core::model::{error::bad, json};
pub use scenario::SCENARIO_NAMES;
use scenario::{Items, Scenario};
use std::time::{Duration, Instant};
use std::{collections::BTreeSet, net::SocketAddr, rc::Rc};

const TOKEN_LENGTH: usize = 40;

struct Simulator {
    scenario: Scenario,
    user_data: Option<Vec<u8>>,
    /// The one session token, which every client gets and which never expires.
    token: String,
    /// The start on the monotonic clock, which decides when each step is due.
    started: Instant,
    /// The start on the wall clock, from which the times in notices are counted.
    started_at: Timestamp,
}

/// Serves a built-in scenario, or a file of steps, in the background. Every reply is held back by `delay`. Returns the
/// endpoint's URL.
pub fn start(scenario: &str, address: SocketAddr, user_data: Option<Vec<u8>>, delay: Duration) -> Result<String> {
    let scenario = Scenario::load(scenario)?;
    if !address.ip().is_loopback() {
        return Err(bad!("the simulator serves on loopback only; give an address such as 127.0.0.1:1338"));
    }
    let listener = serve::bind(address)?;
    let url = format!("http://{}", listener.local_addr()?);
    let simulator = Rc::new(Simulator {
        scenario,
        user_data,
        token: std::iter::repeat_with(fastrand::alphanumeric).take(TOKEN_LENGTH).collect(),
        started: Instant::now(),
        started_at: Timestamp::now(),
    });
    serve::spawn(listener, move |request| {
        let simulator = simulator.clone();
        async move {
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            simulator.answer(&request)
        }
    });
    Ok(url)
}

impl Simulator {
    fn answer(&self, request: &Request<Incoming>) -> Reply {
        let path = request.uri().path();
        if *request.method() == Method::PUT && path == TOKEN_PATH {
            return self.answer_token_request(request);
        }
        if header(request, TOKEN_HEADER) != Some(self.token.as_str()) {
            return reply(StatusCode::UNAUTHORIZED, "");
        }
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            return reply(StatusCode::METHOD_NOT_ALLOWED, "");
        }
        match self.contents(path) {
            Some(body) => reply(StatusCode::OK, body),
            None => reply(StatusCode::NOT_FOUND, "404 - Not Found"),
        }
    }

    fn answer_token_request(&self, request: &Request<Incoming>) -> Reply {
        // The real service gives no token to a request that has come through a proxy.
        if header(request, "x-forwarded-for").is_some() {
            return reply(StatusCode::FORBIDDEN, "");
        }
        let ttl = header(request, TOKEN_TTL_HEADER).and_then(|ttl| ttl.parse::<u32>().ok());
        let Some(ttl @ 1..=LONGEST_TOKEN_TTL_SECONDS) = ttl else {
            return reply(StatusCode::BAD_REQUEST, "");
        };
        let mut response = reply(StatusCode::OK, self.token.clone());
        response.headers_mut().insert(TOKEN_TTL_HEADER, ttl.into());
        response
    }

    /// What the service holds at a URL's path by now.
    fn contents(&self, path: &str) -> Option<Vec<u8>> {
        let items = self.scenario.items(self.started.elapsed(), self.started_at);
        match path.strip_prefix("/latest/")? {
            "user-data" | "user-data/" => self.user_data.clone(),
            "dynamic/instance-identity/document" => Some(identity_document(&items).into_bytes()),
            other => item_or_listing(&items, other.strip_prefix("meta-data/")?).map(String::into_bytes),
        }
    }
}

fn header<'a>(request: &'a Request<Incoming>, name: &str) -> Option<&'a str> {
    request.headers().get(name)?.to_str().ok()
}

/// The value of the item `name`, or, if that is a directory, its entries one to a line. A directory's entry ends in `/`.
fn item_or_listing(items: &Items, name: &str) -> Option<String> {
    if let Some(value) = items.get(name) {
        return Some(value.clone());
    }
    let directory = if name.is_empty() || name.ends_with('/') { name.to_owned() } else { format!("{name}/") };
    let entries: BTreeSet<&str> =
        items.keys().filter_map(|path| path.strip_prefix(&directory)?.split_inclusive('/').next()).collect();
    if entries.is_empty() {
        return None;
    }
    Some(Vec::from_iter(entries).join("\n"))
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
