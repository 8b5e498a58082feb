//! Compute Engine behind the [`Cloud`] trait.

mod notices;
mod server;
pub mod simulator;

use super::{Cloud, metadata};
use crate::host::{files::Root, variable};
use crate::net::Attempt;
use anyhow::Result;
use async_trait::async_trait;
use futures_util::future::{join_all, try_join_all};
use nodestrap_core::agent::feeds::Feed;
use nodestrap_core::cloud::Instance;
use nodestrap_core::cloud::gce::keys::{self, Values};
use nodestrap_core::model::{error::bad, notice::Notice};
use server::Server;
use std::time::Duration;
use tokio::time::Instant;

/// Google's clients take the metadata service's host and port from this.
pub const HOST_VARIABLE: &str = "GCE_METADATA_HOST";
/// How long `readable_part_of_instance` waits for the keys that it can do without.
const OPTIONAL_KEY_TIME: Duration = Duration::from_secs(1);

pub struct Gce {
    server: Server,
}

impl Gce {
    pub fn from_environment() -> Result<Self> {
        Ok(Self { server: Server::new(given_endpoint(variable)?)? })
    }

    pub fn at(endpoint: String) -> Result<Self> {
        Ok(Self { server: Server::new(Some(endpoint))? })
    }

    /// The key with its text, if the instance has it.
    async fn entry(&self, key: &'static str, deadline: Instant) -> Result<Option<(&'static str, String)>> {
        let value = self.server.get(key, deadline).await?;
        Ok(value.map(|bytes| (key, String::from_utf8_lossy(&bytes).into_owned())))
    }
}

/// The URL that the environment puts in the place of the metadata service's own.
fn given_endpoint(variable: impl Fn(&str) -> Option<String>) -> Result<Option<String>> {
    let Some(host) = variable(HOST_VARIABLE) else { return metadata::endpoint_of_any_cloud(variable) };
    let url = metadata::parse_endpoint(HOST_VARIABLE, &format!("http://{host}")).ok().filter(|_| !host.contains('/'));
    url.map(Some).ok_or_else(|| bad!("{HOST_VARIABLE} is {host:?}; set it to HOST or HOST:PORT, without a scheme"))
}

/// The service is reached by its address, since its name may not resolve early in a boot.
fn own_endpoint(is_ipv6_only: bool) -> &'static str {
    if is_ipv6_only { "http://[fd20:ce::254]" } else { metadata::LINK_LOCAL_ENDPOINT }
}

#[async_trait(?Send)]
impl Cloud for Gce {
    fn is_chosen_by_variable(&self) -> bool {
        variable(HOST_VARIABLE).is_some()
    }

    fn has_firmware(&self, root: &Root) -> bool {
        let product = root.value("/sys/class/dmi/id/product_name");
        let has_serial =
            || root.value("/sys/class/dmi/id/product_serial").is_some_and(|serial| serial.starts_with("GoogleCloud-"));
        matches!(product.as_deref(), Some("Google Compute Engine" | "Google")) || has_serial()
    }

    async fn user_data(&self, deadline: Instant) -> Result<Option<Vec<u8>>> {
        let (value, encoding) = tokio::try_join!(
            self.server.get(keys::USER_DATA, deadline),
            self.server.get(keys::USER_DATA_ENCODING, deadline)
        )?;
        let Some(value) = value.filter(|value| !value.is_empty()) else { return Ok(None) };
        keys::decode_user_data(value, encoding.as_deref()).map(Some).map_err(|why| bad!("the user data: {why}"))
    }

    async fn instance(&self, deadline: Instant) -> Result<Instance> {
        // Early in a boot a key may be missing or empty.
        let attempt = || async {
            let requests = keys::IDENTITY.into_iter().chain(keys::FURTHER).map(|key| self.entry(key, deadline));
            let entries = try_join_all(requests).await.map_err(Attempt::Final)?;
            Ok(Values(entries.into_iter().flatten().collect()).instance()?)
        };
        metadata::retry(deadline, attempt).await.map_err(|error| self.server.explain(error))
    }

    async fn readable_part_of_instance(&self, deadline: Instant) -> Result<Instance> {
        let mut entries = try_join_all(keys::IDENTITY.map(|key| self.entry(key, deadline))).await?;
        let soon = Instant::now() + OPTIONAL_KEY_TIME;
        entries.extend(join_all(keys::FURTHER.map(|key| self.entry(key, soon))).await.into_iter().flatten());
        Values(entries.into_iter().flatten().collect()).readable_part().map_err(|error| self.server.explain(error))
    }

    fn feeds(&self) -> &'static [Feed] {
        &notices::FEEDS
    }

    async fn notices(&self, feed: &Feed) -> Result<Vec<Notice>> {
        notices::read(&self.server, feed).await.map_err(|error| self.server.explain(error))
    }
}

#[test]
fn the_endpoint_is_an_address_unless_it_is_moved() {
    let with = |pairs: &[(&str, &str)]| {
        given_endpoint(|name| pairs.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string()))
    };
    let of_any_cloud = (metadata::ENDPOINT_VARIABLE, "http://[::1]:8");
    assert_eq!(with(&[]).unwrap(), None);
    assert_eq!([false, true].map(own_endpoint), ["http://169.254.169.254", "http://[fd20:ce::254]"]);
    assert_eq!(with(&[of_any_cloud]).unwrap().unwrap(), "http://[::1]:8");
    assert_eq!(with(&[of_any_cloud, (HOST_VARIABLE, "[::1]:9")]).unwrap().unwrap(), "http://[::1]:9");
    assert!(with(&[(HOST_VARIABLE, "http://[::1]:9")]).is_err());
}
