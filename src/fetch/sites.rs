//! Download sites and their mirrors, reached with the config's proxy and CAs.

use super::places::Search;
use super::transfer::{Miss, Transfer, from_offset, miss_of};
use crate::host::files::{Root, open_regular};
use crate::net::{http, tls, within};
use anyhow::{Result, anyhow};
use nodestrap_core::components::locations;
use nodestrap_core::config::Config;
use nodestrap_core::model::{cert::Cert, limits::Limit};
use reqwest::{Client, Response};
use std::path::PathBuf;
use url::Url;

/// The service whose table of `[environment]` is laid over the default one for downloads.
const OWN_TABLES: [&str; 3] = ["default", "nodestrap", "nodestrap.service"];

pub struct Sites<'a> {
    root: &'a Root,
    config: &'a Config,
    client: Client,
}

/// A small file, with the URL that gave it after any redirects.
pub struct Document {
    pub url: Url,
    pub bytes: Vec<u8>,
}

impl<'a> Sites<'a> {
    pub fn new(root: &'a Root, config: &'a Config) -> Result<Self> {
        let mut environment = http::own_environment(None);
        for table in OWN_TABLES {
            environment.extend(config.environment.get(table).cloned().unwrap_or_default());
        }
        let mut cas = tls::system_cas(root, &environment);
        if let Some(path) = &config.components.ca_file {
            let bundle = root.required(path).and_then(|pem| Cert::bundle(&pem));
            let bundle = bundle.map_err(|error| config.wrong("components.ca-file", format!("{error:#}")))?;
            cas.extend(bundle.into_iter().map(|cert| cert.der));
        }

        // HTTP/1.1 gives each download a connection of its own, and sites limit the speed of each connection.
        let builder = http::builder(&environment).http1_only();
        // A machine without any CA can still use a mirror over plain HTTP.
        let builder = if cas.is_empty() {
            builder.tls_certs_only([])
        } else {
            builder.tls_backend_preconfigured(tls::client_trusting(cas, None, None)?)
        };
        Ok(Self { root, config, client: builder.build()? })
    }

    /// Fetches the file that is published at `url`, from the first mirror that has it with the right hash. `directory`
    /// is what messages call the place that it is written to.
    pub async fn download(&self, url: &Url, transfer: &Transfer<'_>, directory: &str) -> Result<()> {
        let search = Search { sha256: Some(transfer.sha256), directory };
        let ask = async |location: &Url| match self.local_path(location) {
            Some(path) => transfer.copy_of(path).await,
            None => transfer.over_http(async |offset| self.get(location, offset).await).await,
        };
        search.first(&locations(&self.config.components, url), ask).await
    }

    /// What `read` makes of the small file that is published at `url`, from the first mirror whose copy it accepts.
    pub async fn read<T>(&self, url: &Url, limit: &Limit, read: impl Fn(Document) -> Result<T>) -> Result<T> {
        let ask = async |location: &Url| read(self.document(location, limit).await?).map_err(Miss::Refused);
        Search { sha256: None, directory: "" }.first(&locations(&self.config.components, url), ask).await
    }

    async fn document(&self, location: &Url, limit: &Limit) -> Result<Document, Miss> {
        if let Some(path) = self.local_path(location) {
            let bytes = open_regular(&path).map_err(Into::into).and_then(|file| limit.read(file));
            return Ok(Document { url: location.clone(), bytes: bytes.map_err(Miss::Refused)? });
        }
        let stall_limit = self.config.components.stall_timeout.duration;
        let response = within(stall_limit, self.get(location, 0)).await.map_err(Miss::Passing)?;
        if !response.status().is_success() {
            return Err(miss_of(response.status()));
        }
        let url = response.url().clone();
        let bytes = within(stall_limit, http::body(response, limit)).await.map_err(Miss::Passing)?;
        Ok(Document { url, bytes })
    }

    async fn get(&self, location: &Url, offset: u64) -> Result<Response> {
        // The error's own URL is left out: after a redirect it may hold a signature.
        let sent = from_offset(self.client.get(location.clone()), offset).send().await;
        sent.map_err(|error| match (error.is_connect(), anyhow!(error.without_url())) {
            (true, error) => error.context("it is unreachable"),
            (false, error) => error,
        })
    }

    /// Where the file of a `file://` URL is on this machine. None for any other URL.
    fn local_path(&self, location: &Url) -> Option<PathBuf> {
        let path = (location.scheme() == "file").then(|| location.to_file_path().ok()).flatten()?;
        Some(self.root.follow(path))
    }
}
