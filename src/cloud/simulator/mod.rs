//! A scripted metadata service on loopback, for trying nodestrap and rehearsing interruptions. Each cloud's folder says
//! how it answers as that cloud.

mod scenario;

use super::{aws, azure, gce, metadata};
use crate::net::serve::{self, Reply};
use anyhow::Result;
use hyper::{Request, body::Incoming};
use jiff::Timestamp;
use nodestrap_core::config::Provider;
use nodestrap_core::model::error::bad;
use scenario::Scenario;
pub use scenario::{BuiltIn, Items, scenario_names};
use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};
use std::{collections::BTreeSet, rc::Rc};

const TOKEN_LENGTH: usize = 40;

pub struct Simulator {
    scenario: Scenario,
    pub user_data: Option<Vec<u8>>,
    /// The one session token, for a cloud that has those. Every client gets it, and it never expires.
    pub token: String,
    /// The start on the monotonic clock, which decides when each step is due.
    started: Instant,
    /// The start on the wall clock, from which the times in notices are counted.
    started_at: Timestamp,
}

/// Serves a built-in scenario, or a file of steps, in the background, with every reply held back by `delay`. Returns the
/// line of shell that points other programs at it.
pub fn start(scenario: &str, listen: SocketAddr, user_data: Option<Vec<u8>>, delay: Duration) -> Result<String> {
    let (cloud, address) = serve_scenario(scenario, listen, user_data, delay)?;
    Ok(match cloud {
        Provider::Azure => {
            tracing::info!("no variable chooses Azure, so give nodestrap `--set cloud.provider=azure` too");
            format!("export {}=http://{address}\n", metadata::ENDPOINT_VARIABLE)
        }
        Provider::Gce => format!("export {}={address}\n", gce::HOST_VARIABLE),
        _ => format!("export {}=http://{address}\n", aws::ENDPOINT_VARIABLE),
    })
}

/// Serves a scenario on a free port. Returns its cloud and its URL.
pub(super) fn start_for_this_process(scenario: &str) -> Result<(Provider, String)> {
    let any_free_port = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
    let user_data = None;
    let (cloud, address) = serve_scenario(scenario, any_free_port, user_data, Duration::ZERO)?;
    Ok((cloud, format!("http://{address}")))
}

fn serve_scenario(
    scenario: &str,
    address: SocketAddr,
    user_data: Option<Vec<u8>>,
    delay: Duration,
) -> Result<(Provider, SocketAddr)> {
    let scenario = Scenario::load(scenario)?;
    if !address.ip().is_loopback() {
        return Err(bad!("the simulator serves on loopback only; give an address such as 127.0.0.1:1338"));
    }
    let listener = serve::bind(address)?;
    let served = (scenario.cloud, listener.local_addr()?);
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
            simulator.answer(&request).await
        }
    });
    Ok(served)
}

impl Simulator {
    /// The metadata as it is by now.
    pub fn items(&self) -> Items {
        self.scenario.items(self.started.elapsed(), self.started_at)
    }

    async fn answer(&self, request: &Request<Incoming>) -> Reply {
        match self.scenario.cloud {
            Provider::Azure => azure::simulator::answer(self, request),
            Provider::Gce => gce::simulator::answer(self, request).await,
            _ => aws::simulator::answer(self, request),
        }
    }
}

pub fn header<'a>(request: &'a Request<Incoming>, name: &str) -> Option<&'a str> {
    request.headers().get(name)?.to_str().ok()
}

pub fn query_value(request: &Request<Incoming>, name: &str) -> Option<String> {
    let mut pairs = url::form_urlencoded::parse(request.uri().query()?.as_bytes());
    pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

/// The value of the item `name`, or, if that is a directory, its entries one to a line. A directory's entry ends in `/`.
pub fn item_or_listing(items: &Items, name: &str) -> Option<String> {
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
