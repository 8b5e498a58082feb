//! Reads lists of any length: page by page, and each page item by item as it arrives.

use super::{Kube, REQUEST_LIMIT};
use crate::net::{NoAnswer, within};
use anyhow::{Context, Result};
use nodestrap_core::agent::list::{ListMetadata, ListReader};
use reqwest::Method;
use serde::de::DeserializeOwned;
use std::time::Duration;
use url::form_urlencoded::Serializer;

const PAGE_SIZE: &str = "500";
/// The API server itself ends a request after a minute. Until then, a page may take as long as its bytes keep coming.
const PAGE_LIMIT: Duration = Duration::from_secs(70);

impl Kube {
    /// Hands each object at `path` to `on_item`, and returns the list's resource version. `query` is not yet encoded.
    pub async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
        mut on_item: impl FnMut(T),
    ) -> Result<String> {
        let mut next_page = String::new();
        loop {
            let page = self.read_page(&page_path(path, query, &next_page), &mut on_item).await;
            if page.as_ref().is_err_and(|error| error.is::<NoAnswer>()) {
                // The connection may be dead, so the next request makes a new one.
                self.sessions.discard().await;
            }
            let metadata = page?;
            if metadata.next_page.is_empty() {
                return Ok(metadata.resource_version);
            }
            next_page = metadata.next_page;
        }
    }

    async fn read_page<T: DeserializeOwned>(&self, path: &str, on_item: &mut impl FnMut(T)) -> Result<ListMetadata> {
        const GARBLED: &str = "the API server's list is garbled";
        // A slow credential plugin has a limit of its own, and must not count as a silent server.
        self.sign_in().await?;
        let mut response = within(REQUEST_LIMIT, self.request(Method::GET, path, None, PAGE_LIMIT)).await?;
        let mut reader = ListReader::default();
        while let Some(piece) = within(REQUEST_LIMIT, async { Ok(response.chunk().await?) }).await? {
            let parse = |item: &[u8]| -> Result<()> {
                on_item(serde_json::from_slice(item)?);
                Ok(())
            };
            reader.feed(&piece, parse).context(GARBLED)?;
        }
        reader.finish().context(GARBLED)
    }
}

fn page_path(path: &str, query: &[(&str, &str)], next_page: &str) -> String {
    let mut encoded = Serializer::new(String::new());
    encoded.append_pair("limit", PAGE_SIZE);
    for (name, value) in query {
        // The token of a later page holds the first one's version, and the API server refuses to be given both.
        if next_page.is_empty() || *name != "resourceVersion" {
            encoded.append_pair(name, value);
        }
    }
    if !next_page.is_empty() {
        encoded.append_pair("continue", next_page);
    }
    format!("{path}?{}", encoded.finish())
}
