//! Sets up AWS's SDK to use nodestrap's own HTTP client and the process's one metadata endpoint.

use crate::host::variable;
use crate::net::http;
use anyhow::Result;
use aws_config::Region;
use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_config::provider_config::ProviderConfig;
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use nodestrap_core::model::{error::bad, limits, proxy_env::Environment};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);

/// Gives the SDK its credentials and carries its requests.
#[derive(Clone, Debug)]
pub struct Sdk {
    /// None when metadata is switched off.
    imds_endpoint: Option<String>,
    /// The variables that choose an HTTP proxy for everything but the metadata service.
    proxies: Environment,
    /// Made on first use: loading the system's CAs would double the time that `nodestrap token` takes.
    api_client: Arc<OnceLock<reqwest::Client>>,
}

impl Sdk {
    pub fn new(imds_endpoint: Option<&str>, proxies: Environment) -> Self {
        Self { imds_endpoint: imds_endpoint.map(Into::into), proxies, api_client: Arc::default() }
    }

    /// This value in the form in which the SDK takes an HTTP client.
    pub fn http_client(&self) -> SharedHttpClient {
        let connector = SharedHttpConnector::new(self.clone());
        http_client_fn(move |_, _| connector.clone())
    }

    /// The SDK's usual chain of places to find credentials in, which ends with the instance's role.
    pub async fn credentials(&self, region: &str) -> Result<DefaultCredentialsChain> {
        let region = Region::new(region.to_owned());
        let settings =
            ProviderConfig::without_region().with_region(Some(region.clone())).with_http_client(self.http_client());
        let mut chain = DefaultCredentialsChain::builder().configure(settings.clone()).region(region);
        if let Some(endpoint) = &self.imds_endpoint {
            let imds = aws_config::imds::Client::builder()
                .configure(&settings)
                .endpoint(endpoint)
                .map_err(|error| bad!("{endpoint}: {error}"))?;
            chain = chain.imds_client(imds.build());
        }
        Ok(chain.build().await)
    }

    /// Requests for metadata never go through a proxy. It would see this instance's credentials, or answer with those
    /// of the proxy's own machine.
    fn client_for(&self, uri: &str) -> Result<reqwest::Client> {
        if let Some(endpoint) = &self.imds_endpoint
            && uri.starts_with(&format!("{endpoint}/latest/"))
        {
            return http::direct();
        }
        if let Some(client) = self.api_client.get() {
            return Ok(client.clone());
        }
        let client = http::builder(&self.proxies).redirect(reqwest::redirect::Policy::none()).build()?;
        Ok(self.api_client.get_or_init(|| client).clone())
    }

    /// Sends one of the SDK's requests with reqwest, and turns the reply into the SDK's type.
    async fn send(self, request: HttpRequest) -> Result<HttpResponse> {
        let client = self.client_for(request.uri())?;
        let mut outgoing = client.request(request.method().parse()?, request.uri()).timeout(REQUEST_TIMEOUT);
        for (name, value) in request.headers() {
            outgoing = outgoing.header(name, value);
        }
        let request_body = request.body().bytes().unwrap_or_default().to_vec();
        let reply = outgoing.body(request_body).send().await?;

        let status = reply.status();
        let headers = reply.headers().clone();
        let body = http::body(reply, &limits::API_REPLY).await?;
        let mut response = HttpResponse::new(status.into(), SdkBody::from(body));
        *response.headers_mut() = headers.try_into()?;
        Ok(response)
    }
}

impl HttpConnector for Sdk {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let sending = self.clone().send(request);
        HttpConnectorFuture::new(async { sending.await.map_err(|error| ConnectorError::io(error.into())) })
    }
}

pub fn region_from_environment() -> Option<String> {
    variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION"))
}
