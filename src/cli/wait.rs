//! `wait`.

use super::{Context, Exit};
use crate::host::files::read_text;
use crate::net::{http, tls};
use crate::report::describe;
use anyhow::{Result, bail};
use nodestrap_core::model::{cert::Cert, duration::Span, limits, streak::Streak};
use serde_json::json;
use std::time::Duration;

const CHECK_TIMEOUT: Duration = Duration::from_secs(10);
/// Keeps `--interval 0s` from becoming a busy loop.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(1);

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
    /// The client certificate's key
    #[arg(long, value_name = "FILE", requires = "client_cert")]
    client_key: Option<String>,
}

fn web_address(text: &str) -> Result<url::Url, &'static str> {
    match url::Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err("write a URL such as http://127.0.0.1:3990/readyz, with http:// or https://"),
    }
}

/// How far the checks have come. It outlives them, so that a timeout can be explained.
struct Progress {
    streak: Streak,
    last_failure: Option<String>,
}

impl Progress {
    /// Counts one check, and logs a failure unless its cause is that of the last one.
    fn record(&mut self, result: Result<()>) {
        self.streak.record(result.is_ok());
        let Err(error) = result else { return };
        let failure = describe(&error);
        if self.last_failure.as_ref() != Some(&failure) {
            tracing::info!("waiting: {failure}");
            self.last_failure = Some(failure);
        }
    }

    fn cause_of_timeout(&self) -> &str {
        match &self.last_failure {
            Some(failure) => failure,
            None if self.streak.has_begun() => "there was no time for more checks",
            None => "it gave no answer",
        }
    }
}

impl Wait {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let client = self.client()?;
        let mut progress = Progress { streak: Streak::new(self.count), last_failure: None };
        let checked = tokio::time::timeout(self.timeout.duration, self.check_until_met(&client, &mut progress)).await;
        if checked.is_err() {
            bail!(
                "timed out after {} with {} from {}; the last cause: {}",
                self.timeout,
                progress.streak,
                self.url,
                progress.cause_of_timeout()
            );
        }
        context.print(Exit::Done, json!({"ok": true, "count": self.count}), String::new)
    }

    async fn check_until_met(&self, client: &reqwest::Client, progress: &mut Progress) {
        while !progress.streak.is_met() {
            let result = http::probe(client, self.url.as_str(), CHECK_TIMEOUT).await;
            progress.record(result);
            if !progress.streak.is_met() {
                tokio::time::sleep(self.interval.duration.max(SHORTEST_INTERVAL)).await;
            }
        }
    }

    fn client(&self) -> Result<reqwest::Client> {
        let proxy_variables = http::own_environment(None);
        let mut builder = http::builder(&proxy_variables).redirect(reqwest::redirect::Policy::none());
        if self.url.scheme() == "http" {
            // Plain HTTP needs no CAs, so it works on a machine that has none.
            builder = builder.tls_certs_only([]);
        } else if let Some(ca_file) = &self.ca_cert {
            builder = builder.tls_backend_preconfigured(self.tls_settings(ca_file)?);
        }
        Ok(builder.build()?)
    }

    /// Trusts only the CAs in `ca_file`, and presents the client certificate if one was given.
    fn tls_settings(&self, ca_file: &str) -> Result<rustls::ClientConfig> {
        let read = |path: &str| read_text(path, &limits::HOST_FILE);
        let roots = Cert::bundle(&read(ca_file)?)?;
        let identity = match (&self.client_cert, &self.client_key) {
            (Some(cert), Some(key)) => Some(tls::identity(&read(cert)?, &read(key)?)?),
            _ => None,
        };
        // With no name given here, the server is verified under the URL's host.
        let fixed_server_name = None;
        tls::client(&roots, fixed_server_name, identity)
    }
}
