//! `nodestrap token`, which kubelet runs as its exec credential plugin to log in to an EKS cluster.

use super::{sdk::Sdk, variables::Variables};
use crate::facts::FactGatherer;
use crate::host::variable;
use crate::net::within;
use crate::sources::{ConfigLoader, Scope};
use anyhow::{Context, Result};
use aws_config::SdkConfig;
use aws_credential_types::provider::ProvideCredentials;
use aws_sdk_sts::config::endpoint::{DefaultResolver, Params, ResolveEndpoint};
use aws_sigv4::http_request::{SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign};
use nodestrap_core::cloud::ManagedCluster;
use nodestrap_core::config::Config;
use nodestrap_core::model::{error::bad, text};
use serde_json::{Value, json};
use std::time::{Duration, SystemTime};

/// The cluster honours a token for 15 minutes; kubelet is told a minute less, in case their clocks differ.
const TOKEN_LIFETIME: Duration = Duration::from_secs(14 * 60);
/// The expiry that the signed URL states. EKS wants one, but goes by its own 15 minutes.
const SIGNATURE_EXPIRY: Duration = Duration::from_secs(60);
const CREDENTIALS_TIMEOUT: Duration = Duration::from_secs(20);
const DEFAULT_API_VERSION: &str = "client.authentication.k8s.io/v1beta1";

#[derive(clap::Args)]
pub struct Token {
    /// The cluster [default: cluster.eks-name]
    #[arg(long, value_name = "NAME")]
    cluster_name: Option<String>,
    /// Its region [default: AWS_REGION, else this instance's]
    #[arg(long)]
    region: Option<String>,
}

impl Token {
    /// The ExecCredential object to print, with a fresh token in it.
    pub async fn credential(self, loader: &ConfigLoader, gatherer: &FactGatherer) -> Result<Value> {
        // kubelet passes --cluster-name. The config is then not read, so a broken config cannot stop kubelet's login.
        let config =
            if self.cluster_name.is_some() { Config::default() } else { loader.load(Scope::WholeConfig).await? };
        let cluster = match self.cluster_name {
            Some(name) => name,
            None => configured_cluster(&config)?,
        };
        let sdk = loader.clouds.aws.sdk(&config);
        let region = match self.region.or_else(|| sdk.variables.region()) {
            Some(region) => region,
            None => instance_region(gatherer, &config).await?,
        };
        check_names(&cluster, &region)?;

        let expires_at = jiff::Timestamp::now() + TOKEN_LIFETIME;
        let token = bearer_token(&sdk, &cluster, &region, SystemTime::now()).await?;
        Ok(json!({
            "kind": "ExecCredential",
            "apiVersion": requested_api_version().as_deref().unwrap_or(DEFAULT_API_VERSION),
            "spec": {},
            "status": {"token": token, "expirationTimestamp": format!("{expires_at:.0}")},
        }))
    }
}

fn configured_cluster(config: &Config) -> Result<String> {
    match config.managed_cluster() {
        Some(cluster @ ManagedCluster::Eks { .. }) => Ok(cluster.login_name().to_owned()),
        None => Err(bad!("give --cluster-name, or set cluster.eks-name")),
    }
}

async fn instance_region(gatherer: &FactGatherer, config: &Config) -> Result<String> {
    match gatherer.instance(config).await? {
        Some(instance) if instance.details.aws().is_some() => Ok(instance.region),
        _ => Err(bad!("this machine is not on AWS, so give --region")),
    }
}

/// The cluster's name goes into an HTTP header and the region into a host name, so each must fit there.
fn check_names(cluster: &str, region: &str) -> Result<()> {
    let is_region = !region.is_empty() && region.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    let is_cluster = cluster.chars().all(|c| c.is_ascii_graphic());
    if !is_region || !is_cluster {
        return Err(bad!("{cluster:?} in {region:?} is not a cluster's name and a region such as us-east-1"));
    }
    Ok(())
}

/// The version of ExecCredential that the calling Kubernetes client asks for, if it does.
fn requested_api_version() -> Option<String> {
    let request: Value = serde_json::from_str(&variable("KUBERNETES_EXEC_INFO")?).ok()?;
    request["apiVersion"].as_str().map(Into::into)
}

/// The EKS bearer token: a presigned request to STS, which the cluster sends to learn who signed it. nodestrap itself
/// never contacts STS for it.
async fn bearer_token(sdk: &Sdk, cluster: &str, region: &str, now: SystemTime) -> Result<String> {
    let sdk_settings = sdk.settings(region).await?;
    let provider = sdk_settings.credentials_provider().context("the SDK has no source of credentials")?;
    let find_credentials = async { Ok(provider.provide_credentials().await?) };
    let credentials =
        within(CREDENTIALS_TIMEOUT, find_credentials).await.context("no AWS credentials; give the instance a role")?;
    let identity = credentials.into();

    let mut settings = SigningSettings::default();
    settings.signature_location = SignatureLocation::QueryParams;
    settings.expires_in = Some(SIGNATURE_EXPIRY);
    let params = aws_sigv4::sign::v4::SigningParams::builder()
        .identity(&identity)
        .region(region)
        .name("sts")
        .time(now)
        .settings(settings)
        .build()?;

    let endpoint = sts_endpoint(&sdk_settings, &sdk.variables, region).await?;
    let mut url = format!("{endpoint}/?Action=GetCallerIdentity&Version=2011-06-15");
    // Signing the cluster's name keeps one cluster from using the token to log in to another.
    let headers = [("x-k8s-aws-id", cluster)];
    let request = SignableRequest::new("GET", &url, headers.into_iter(), SignableBody::Bytes(&[]))?;
    let signed = sign(request, &params.into())?;
    for (name, value) in signed.output().params() {
        let encoded: String = url::form_urlencoded::byte_serialize(value.as_bytes()).collect();
        url += &format!("&{name}={encoded}");
    }
    Ok(format!("k8s-aws-v1.{}", text::base64url(url.as_bytes())))
}

/// The URL of STS that the AWS CLI would sign for, without a trailing slash.
async fn sts_endpoint(settings: &SdkConfig, variables: &Variables, region: &str) -> Result<String> {
    // A cluster takes only tokens for one of STS's public names, so a token for any other endpoint would be useless.
    if let Some(url) = variables.endpoint("STS")
        && (url.starts_with("https://sts.") || url.starts_with("https://sts-fips."))
    {
        return Ok(url.trim_end_matches('/').to_owned());
    }
    let params = Params::builder()
        .region(region)
        .use_fips(settings.use_fips().unwrap_or_default())
        .use_dual_stack(settings.use_dual_stack().unwrap_or_default())
        .build()?;
    let resolver = DefaultResolver::new();
    let endpoint = ResolveEndpoint::resolve_endpoint(&resolver, &params).await;
    Ok(endpoint.map_err(|why| bad!("STS has no endpoint for these settings in {region}: {why}"))?.url().to_owned())
}
