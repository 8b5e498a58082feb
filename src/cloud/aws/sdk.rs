//! AWS credentials and signing, on our own HTTP client and the process's one metadata endpoint.

use super::http;
use nodestrap_core::model::{error::bad, limits, proxy_env::Environment, text};
use anyhow::{Context, Result};
use aws_config::Region;
use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_config::provider_config::ProviderConfig;
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign};
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

#[derive(Clone, Debug)]
pub struct Aws {
    imds_endpoint: Option<String>,
    proxies: Environment,
    /// Made on first use: loading the system's CAs would double the time that `token` takes.
    remote: Arc<OnceLock<reqwest::Client>>,
}

impl Aws {
    pub fn new(imds_endpoint: Option<&str>, proxies: Environment) -> Self {
        Self { imds_endpoint: imds_endpoint.map(Into::into), proxies, remote: Arc::default() }
    }

    pub fn http_client(&self) -> SharedHttpClient {
        let connector = SharedHttpConnector::new(self.clone());
        http_client_fn(move |_, _| connector.clone())
    }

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

    /// The EKS bearer token: a presigned STS request, which the cluster sends and we do not.
    pub async fn eks_token(&self, cluster: &str, region: &str, now: SystemTime) -> Result<String> {
        let find = async { Ok(self.credentials(region).await?.provide_credentials().await?) };
        let identity = super::within(Duration::from_secs(20), find)
            .await
            .context("no AWS credentials; give the instance a role")?
            .into();
        let mut settings = SigningSettings::default();
        settings.signature_location = SignatureLocation::QueryParams;
        settings.expires_in = Some(Duration::from_secs(60));
        let params = aws_sigv4::sign::v4::SigningParams::builder()
            .identity(&identity)
            .region(region)
            .name("sts")
            .time(now)
            .settings(settings)
            .build()?;
        let mut url = format!("https://sts.{region}.{}/?Action=GetCallerIdentity&Version=2011-06-15", domain(region));
        let request =
            SignableRequest::new("GET", &url, [("x-k8s-aws-id", cluster)].into_iter(), SignableBody::Bytes(&[]))?;
        for (name, value) in sign(request, &params.into())?.output().params() {
            url += &format!("&{name}={}", url::form_urlencoded::byte_serialize(value.as_bytes()).collect::<String>());
        }
        Ok(format!("k8s-aws-v1.{}", text::base64url(url.as_bytes())))
    }

    async fn send(self, request: HttpRequest) -> Result<HttpResponse> {
        let uri = request.uri();
        let is_metadata =
            self.imds_endpoint.as_ref().is_some_and(|endpoint| uri.starts_with(&format!("{endpoint}/latest/")));
        let client = match self.remote.get() {
            _ if is_metadata => http::direct()?,
            Some(client) => client.clone(),
            None => {
                let client = http::builder(&self.proxies).redirect(reqwest::redirect::Policy::none()).build()?;
                self.remote.get_or_init(|| client).clone()
            }
        };
        let mut outgoing = client.request(request.method().parse()?, uri).timeout(Duration::from_secs(20));
        for (name, value) in request.headers() {
            outgoing = outgoing.header(name, value);
        }
        let reply = outgoing.body(request.body().bytes().unwrap_or_default().to_vec()).send().await?;
        let (status, headers) = (reply.status(), reply.headers().clone());
        let body = aws_smithy_types::body::SdkBody::from(http::body(reply, &limits::API_REPLY).await?);
        let mut response = HttpResponse::new(status.into(), body);
        *response.headers_mut() = headers.try_into()?;
        Ok(response)
    }
}

impl HttpConnector for Aws {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let sending = self.clone().send(request);
        HttpConnectorFuture::new(async { sending.await.map_err(|error| ConnectorError::io(error.into())) })
    }
}

/// The DNS suffix of a region's partition. GovCloud shares the usual one.
fn domain(region: &str) -> &'static str {
    const PARTITIONS: [(&str, &str); 6] = [
        ("cn-", "amazonaws.com.cn"),
        ("eusc-", "amazonaws.eu"),
        ("us-iso-", "c2s.ic.gov"),
        ("us-isob-", "sc2s.sgov.gov"),
        ("us-isof-", "csp.hci.ic.gov"),
        ("eu-isoe-", "cloud.adc-e.uk"),
    ];
    PARTITIONS.iter().find(|(prefix, _)| region.starts_with(prefix)).map_or("amazonaws.com", |(_, domain)| domain)
}

pub fn region_from_environment() -> Option<String> {
    super::imds::variable("AWS_REGION").or_else(|| super::imds::variable("AWS_DEFAULT_REGION"))
}
