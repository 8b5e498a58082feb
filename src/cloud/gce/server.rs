//! A client for Compute Engine's metadata server. Keys are paths below /computeMetadata/v1.

use super::own_endpoint;
use crate::cloud::metadata::{self, disabled, unreadable_body};
use crate::facts::host;
use crate::net::{Attempt, http};
use anyhow::{Result, anyhow};
use nodestrap_core::model::limits;
use reqwest::{Client, StatusCode, Url, header::ETAG};
use std::cell::{OnceCell, RefCell};
use std::{collections::BTreeMap, time::Duration};
use tokio::time::Instant;

pub const ROOT_PATH: &str = "/computeMetadata/v1/";
pub const FLAVOR_HEADER: &str = "metadata-flavor";
pub const FLAVOR: &str = "Google";

const REQUEST_LIMIT: Duration = Duration::from_secs(3);
/// The server is asked to end a long poll after this long, and gets a margin beyond it.
const LONG_POLL_SECONDS: u64 = 60;
const LONG_POLL_LIMIT: Duration = Duration::from_secs(LONG_POLL_SECONDS + 10);

pub struct Server {
    client: Client,
    /// Unless it is given, it is chosen at the first request that succeeds, since it depends on the machine's addresses.
    endpoint: OnceCell<String>,
    /// The ETag of the last reply for each key that is long-polled.
    tags: RefCell<BTreeMap<&'static str, String>>,
}

pub struct Reply {
    pub status: StatusCode,
    pub body: Vec<u8>,
    tag: Option<String>,
}

impl Reply {
    /// The key's value, or none if the instance lacks the key.
    pub fn value(self, key: &str) -> Result<Option<Vec<u8>>, Attempt> {
        let unexpected = anyhow!("{key} got {}", self.status);
        match self.status {
            StatusCode::OK => Ok(Some(self.body)),
            StatusCode::NOT_FOUND => Ok(None),
            status if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                Err(Attempt::Again(unexpected))
            }
            _ => Err(Attempt::Final(unexpected)),
        }
    }
}

impl Server {
    pub fn new(given_endpoint: Option<String>) -> Result<Self> {
        let endpoint = given_endpoint.map(OnceCell::from).unwrap_or_default();
        Ok(Self { client: http::direct()?, endpoint, tags: RefCell::default() })
    }

    /// Reads a key, with retries until the deadline. None means only that the instance lacks it.
    pub async fn get(&self, key: &str, deadline: Instant) -> Result<Option<Vec<u8>>> {
        metadata::retry(deadline, || async { self.ask(key).await?.value(key) })
            .await
            .map_err(|error| self.explain(error))
    }

    /// One plain request. `key` may have a query.
    pub async fn ask(&self, key: &str) -> Result<Reply, Attempt> {
        self.request(key, &[], REQUEST_LIMIT).await
    }

    /// The key's value once it differs from that of the last call, or after a minute. The first call, and the one after a
    /// failure, read it at once: a long poll without a tag would miss a notice that is there already.
    pub async fn next_value(&self, key: &'static str) -> Result<Option<Vec<u8>>, Attempt> {
        let last_tag = self.tags.borrow_mut().remove(key);
        let mut reply = match last_tag {
            None => self.ask(key).await?,
            Some(tag) => {
                let seconds = LONG_POLL_SECONDS.to_string();
                let query = [("wait_for_change", "true"), ("last_etag", &tag), ("timeout_sec", &seconds)];
                self.request(key, &query, LONG_POLL_LIMIT).await?
            }
        };
        if let (StatusCode::OK, Some(tag)) = (reply.status, reply.tag.take()) {
            self.tags.borrow_mut().insert(key, tag);
        }
        reply.value(key)
    }

    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        metadata::explain(self.endpoint(), error)
    }

    fn endpoint(&self) -> &str {
        self.endpoint.get().map_or_else(|| own_endpoint(host::is_ipv6_only()), String::as_str)
    }

    async fn request(&self, key: &str, query: &[(&str, &str)], limit: Duration) -> Result<Reply, Attempt> {
        let endpoint = self.endpoint();
        let mut url = Url::parse(&format!("{endpoint}{ROOT_PATH}{key}")).map_err(|why| Attempt::Final(why.into()))?;
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let mut reply = send(&self.client, url.clone(), limit).await?;
        // The server also answers so on a connection that was closed underneath, as by a live migration.
        if reply.status == StatusCode::FORBIDDEN {
            reply = send(&http::direct()?, url, limit).await?;
        }
        if reply.status == StatusCode::FORBIDDEN {
            return Err(disabled(format!("{endpoint} refuses {key} (403)")));
        }
        self.endpoint.get_or_init(|| endpoint.to_owned());
        Ok(reply)
    }
}

async fn send(client: &Client, url: Url, limit: Duration) -> Result<Reply, Attempt> {
    let request = client.get(url).header(FLAVOR_HEADER, FLAVOR).timeout(limit);
    let response = request.send().await.map_err(anyhow::Error::from)?;
    let status = response.status();
    if status.is_success() && response.headers().get(FLAVOR_HEADER).is_none_or(|flavor| flavor != FLAVOR) {
        return Err(Attempt::Again(anyhow!("the reply is not from Compute Engine's metadata server")));
    }
    let tag = response.headers().get(ETAG).and_then(|tag| tag.to_str().ok()).map(String::from);
    let body = http::body(response, &limits::METADATA_REPLY).await.map_err(unreadable_body)?;
    Ok(Reply { status, body, tag })
}
