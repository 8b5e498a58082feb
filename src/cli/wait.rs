//! `wait`.

use super::{Context, Exit};
use crate::clients::{files::read_text, http, tls};
use nodestrap_core::model::error::describe;
use nodestrap_core::model::{cert::Cert, duration::Span, limits, streak::Streak};
use anyhow::{Result, anyhow};
use serde_json::json;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Wait {
    /// An http:// or https:// URL; any 2xx status is a success
    #[arg(value_parser = web_address)]
    url: url::Url,
    /// How many successes in a row are needed; 0 turns the check off
    #[arg(long, default_value = "1", value_name = "N")]
    count: u32,
    /// The time between checks
    #[arg(long, default_value = "1s", value_name = "DURATION")]
    interval: Span,
    /// When to give up
    #[arg(long, default_value = "5m", value_name = "DURATION")]
    timeout: Span,
    /// Trust this CA in place of the system's
    #[arg(long, value_name = "FILE")]
    ca_cert: Option<String>,
    /// A client certificate
    #[arg(long, value_name = "FILE", requires_all = ["client_key", "ca_cert"])]
    client_cert: Option<String>,
    /// Its key
    #[arg(long, value_name = "FILE", requires = "client_cert")]
    client_key: Option<String>,
}

fn web_address(text: &str) -> Result<url::Url, &'static str> {
    let url = text.parse().ok().filter(|url: &url::Url| ["http", "https"].contains(&url.scheme()));
    url.ok_or("write a URL such as http://127.0.0.1:3990/readyz, with http:// or https://")
}

impl Wait {
    fn client(&self) -> Result<reqwest::Client> {
        let read = |path: &String| read_text(path, &limits::HOST_FILE);
        let mut builder = http::builder(&http::own_environment(None)).redirect(reqwest::redirect::Policy::none());
        match (self.url.scheme(), &self.ca_cert) {
            ("http", _) => builder = builder.tls_certs_only([]),
            (_, Some(ca)) => {
                let identity = self
                    .client_cert
                    .as_ref()
                    .zip(self.client_key.as_ref())
                    .map(|(cert, key)| tls::identity(&read(cert)?, &read(key)?));
                builder = builder.tls_backend_preconfigured(tls::client(
                    &Cert::bundle(&read(ca)?)?,
                    None,
                    identity.transpose()?,
                )?);
            }
            (_, None) => {}
        }
        Ok(builder.build()?)
    }

    pub async fn run(self, context: &Context) -> Result<Exit> {
        let (client, mut streak, mut cause) = (self.client()?, Streak::new(self.count), None);
        let checks = async {
            while !streak.is_met() {
                let result = http::probe(&client, self.url.as_str(), Duration::from_secs(10)).await;
                streak.record(result.is_ok());
                if let Some(failure) =
                    result.err().map(|error| describe(&error)).filter(|failure| cause.as_ref() != Some(failure))
                {
                    tracing::info!("waiting: {failure}");
                    cause = Some(failure);
                }
                if !streak.is_met() {
                    tokio::time::sleep(self.interval.0.max(Duration::from_millis(1))).await;
                }
            }
        };
        if tokio::time::timeout(self.timeout.0, checks).await.is_err() {
            let cause = cause.unwrap_or_else(|| {
                if streak.has_begun() { "there was no time for more checks" } else { "it gave no answer" }.into()
            });
            return Err(anyhow!(
                "timed out after {} with {streak} from {}; the last cause: {cause}",
                self.timeout,
                self.url
            ));
        }
        context.print(Exit::Done, json!({"ok": true, "count": self.count}), String::new)
    }
}
