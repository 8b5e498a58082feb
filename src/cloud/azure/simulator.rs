//! How the simulator answers as Azure's metadata service. A scenario's paths are `compute/FIELD`, `ipv4`, `ipv6`, and
//! `events` for the JSON list of scheduled events.

use super::imds::{DOCUMENT_PATH, EVENTS_PATH};
use crate::cloud::simulator::{BuiltIn, Simulator, header, query_value};
use crate::net::serve::{Reply, reply};
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::{Method, Request, StatusCode, body::Incoming};
use nodestrap_core::model::json;
use serde_json::json;

pub const SCENARIOS: BuiltIn = BuiltIn {
    text: include_str!("scenarios.toml"),
    names: &["azure-spot", "azure-on-demand", "azure-preempt", "azure-reboot", "azure-freeze", "azure-terminate"],
};

pub fn answer(simulator: &Simulator, request: &Request<Incoming>) -> Reply {
    let is_direct = header(request, "metadata") == Some("true") && header(request, "x-forwarded-for").is_none();
    if !is_direct || query_value(request, "api-version").is_none() {
        return reply(StatusCode::BAD_REQUEST, "");
    }
    match (request.uri().path(), request.method()) {
        (DOCUMENT_PATH, &Method::GET) => reply(StatusCode::OK, document(simulator)),
        (EVENTS_PATH, &Method::GET) => {
            let events = simulator.items().remove("events").unwrap_or("[]".into());
            reply(StatusCode::OK, format!(r#"{{"DocumentIncarnation": 1, "Events": {events}}}"#))
        }
        // An approval is taken, but the scenario keeps to its times.
        (EVENTS_PATH, &Method::POST) => reply(StatusCode::OK, ""),
        _ => reply(StatusCode::NOT_FOUND, ""),
    }
}

fn document(simulator: &Simulator) -> String {
    let items = simulator.items();
    let addresses = |family: &str| {
        let list = Vec::from_iter(items.get(family).map(|address| json!({"privateIpAddress": address})));
        json!({"ipAddress": list})
    };
    let mut document = json!({
        "compute": {"userData": BASE64_STANDARD.encode(simulator.user_data.as_deref().unwrap_or_default())},
        "network": {"interface": [{"ipv4": addresses("ipv4"), "ipv6": addresses("ipv6")}]},
    });
    for (path, value) in items.iter().filter(|(path, _)| path.starts_with("compute/")) {
        json::set(&mut document, &path.split('/').collect::<Vec<_>>(), value.as_str());
    }
    document.to_string()
}
