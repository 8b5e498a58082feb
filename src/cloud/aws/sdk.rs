//! Sets up AWS's SDK to use nodestrap's own HTTP client and the process's one metadata endpoint.

use super::variables::Variables;
use crate::host::files::read_input;
use crate::net::http;
use anyhow::{Context, Result};
use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_config::meta::credentials::CredentialsProviderChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::stalled_stream_protection::StalledStreamProtectionConfig;
use aws_config::web_identity_token::WebIdentityTokenCredentialsProvider;
use aws_config::{BehaviorVersion, Region, SdkConfig, retry::RetryConfig};
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_runtime::static_stability::StaticStabilityCache;
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use nodestrap_core::model::proxy_env::{Environment, is_proxy_variable};
use nodestrap_core::model::{error::bad, limits};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// This covers the TLS handshake too. A reply has no limit but the caller's deadline.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// The SDK allows some 6 s for finding credentials. This leaves the limit to the caller's deadline.
const CREDENTIALS_TIMEOUT: Duration = Duration::from_secs(3600);

/// Gives the SDK its settings and carries its requests.
#[derive(Clone, Debug)]
pub struct Sdk {
    /// None when metadata is switched off.
    imds_endpoint: Option<String>,
    pub variables: Variables,
    /// The variables that choose an HTTP proxy for everything but the metadata service.
    proxies: Environment,
    /// Made on first use: loading the system's CAs would double the time that `nodestrap token` takes.
    api_client: Arc<OnceLock<reqwest::Client>>,
}

impl Sdk {
    /// `from_config` holds the variables that count in place of the process's own.
    pub fn new(imds_endpoint: Option<&str>, from_config: Environment) -> Self {
        let mut proxies_in_config = from_config.clone();
        proxies_in_config.retain(|name, _| is_proxy_variable(name));
        Self {
            imds_endpoint: imds_endpoint.map(Into::into),
            proxies: http::own_environment(Some(&proxies_in_config)),
            variables: Variables::new(from_config),
            api_client: Arc::default(),
        }
    }

    /// What the clients of all services in a region share.
    pub async fn settings(&self, region: &str) -> Result<SdkConfig> {
        let mut loader = aws_config::defaults(BehaviorVersion::latest())
            .region(Region::new(region.to_owned()))
            .http_client(self.http_client())
            .profile_files(self.variables.profile_files())
            .credentials_provider(self.credentials(region).await?)
            .identity_cache(StaticStabilityCache::builder().load_timeout(CREDENTIALS_TIMEOUT).build())
            // The callers retry, each until its own deadline.
            .retry_config(RetryConfig::disabled())
            // `send` copies a request's body and does not stream it, which the SDK would take for a stalled upload.
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled());
        if let Some(profile) = self.variables.get("AWS_PROFILE") {
            loader = loader.profile_name(profile);
        }
        if let Some(uses_fips) = self.variables.switch("AWS_USE_FIPS_ENDPOINT") {
            loader = loader.use_fips(uses_fips);
        }
        if let Some(uses_dual_stack) = self.variables.switch("AWS_USE_DUALSTACK_ENDPOINT") {
            loader = loader.use_dual_stack(uses_dual_stack);
        }
        Ok(loader.load().await)
    }

    /// This value in the form in which the SDK takes an HTTP client.
    fn http_client(&self) -> SharedHttpClient {
        let connector = SharedHttpConnector::new(self.clone());
        http_client_fn(move |_, _| connector.clone())
    }

    /// The places to find credentials in, in the SDKs' order: an access key, a profile, a web identity, a container's
    /// endpoint and the instance's role.
    async fn credentials(&self, region: &str) -> Result<SharedCredentialsProvider> {
        if let Some(access_key) = self.variables.access_key_in_config() {
            return Ok(SharedCredentialsProvider::new(access_key));
        }
        let region = Region::new(region.to_owned());
        let settings = ProviderConfig::without_region()
            .with_region(Some(region.clone()))
            .with_use_fips(self.variables.switch("AWS_USE_FIPS_ENDPOINT"))
            .with_use_dual_stack(self.variables.switch("AWS_USE_DUALSTACK_ENDPOINT"))
            .with_http_client(self.http_client());

        let mut of_process = DefaultCredentialsChain::builder().configure(settings.clone()).region(region);
        if let Some(endpoint) = &self.imds_endpoint {
            let imds = aws_config::imds::Client::builder()
                .configure(&settings)
                .endpoint(endpoint)
                .map_err(|error| bad!("{endpoint}: {error}"))?;
            of_process = of_process.imds_client(imds.build());
        }
        let of_process = of_process.build().await;

        let mut chain = None;
        if self.variables.config_chooses_profile() {
            let profile = ProfileFileCredentialsProvider::builder()
                .configure(&settings)
                .profile_files(self.variables.profile_files())
                .profile_name(self.variables.get("AWS_PROFILE").unwrap_or_else(|| "default".into()));
            chain = Some(CredentialsProviderChain::first_try("profile", profile.build()));
        }
        if let Some(identity) = self.variables.web_identity_in_config() {
            let provider = WebIdentityTokenCredentialsProvider::builder()
                .configure(&settings)
                .static_configuration(identity)
                .build();
            chain = Some(match chain {
                Some(chain) => chain.or_else("web identity", provider),
                None => CredentialsProviderChain::first_try("web identity", provider),
            });
        }
        Ok(match chain {
            Some(chain) => SharedCredentialsProvider::new(chain.or_else("this process", of_process)),
            None => SharedCredentialsProvider::new(of_process),
        })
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
        let mut builder =
            http::builder(&self.proxies).connect_timeout(CONNECT_TIMEOUT).redirect(reqwest::redirect::Policy::none());
        if let Some(path) = self.variables.get("AWS_CA_BUNDLE") {
            let pem = read_input(&path, &limits::HOST_FILE).context("AWS_CA_BUNDLE")?;
            builder = builder.tls_certs_only(reqwest::Certificate::from_pem_bundle(&pem).context("AWS_CA_BUNDLE")?);
        }
        let client = builder.build()?;
        Ok(self.api_client.get_or_init(|| client).clone())
    }

    /// Sends one of the SDK's requests with reqwest, and turns the reply into the SDK's type.
    async fn send(self, request: HttpRequest) -> Result<HttpResponse> {
        let client = self.client_for(request.uri())?;
        let mut outgoing = client.request(request.method().parse()?, request.uri());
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
