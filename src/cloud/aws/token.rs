//! `nodestrap token`, which kubelet runs as its exec credential plugin to log in to an EKS cluster.

use super::sdk::{Sdk, region_from_environment};
use crate::facts::FactGatherer;
use crate::host::variable;
use crate::net::within;
use crate::sources::{ConfigLoader, Scope};
use anyhow::{Context, Result};
use aws_credential_types::provider::ProvideCredentials;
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
        let region = match self.region.or_else(region_from_environment) {
            Some(region) => region,
            None => instance_region(gatherer, &config).await?,
        };
        check_names(&cluster, &region)?;

        let expires_at = jiff::Timestamp::now() + TOKEN_LIFETIME;
        let sdk = loader.clouds.aws.sdk(&config);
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
        Some(ManagedCluster::Eks { name }) => Ok(name.clone()),
        None => Err(bad!("give --cluster-name, or set cluster.eks-name")),
    }
}

async fn instance_region(gatherer: &FactGatherer, config: &Config) -> Result<String> {
    match gatherer.instance(config).await? {
        Some(instance) => Ok(instance.region),
        None => Err(bad!("this machine is not on AWS, so give --region")),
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
    let find_credentials = async { Ok(sdk.credentials(region).await?.provide_credentials().await?) };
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

    let domain = partition_domain(region);
    let mut url = format!("https://sts.{region}.{domain}/?Action=GetCallerIdentity&Version=2011-06-15");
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

/// The DNS suffix of a region's partition. GovCloud shares the usual one.
fn partition_domain(region: &str) -> &'static str {
    const DOMAINS_BY_PREFIX: [(&str, &str); 6] = [
        ("cn-", "amazonaws.com.cn"),
        ("eusc-", "amazonaws.eu"),
        ("us-iso-", "c2s.ic.gov"),
        ("us-isob-", "sc2s.sgov.gov"),
        ("us-isof-", "csp.hci.ic.gov"),
        ("eu-isoe-", "cloud.adc-e.uk"),
    ];
    let partition = DOMAINS_BY_PREFIX.iter().find(|(prefix, _)| region.starts_with(prefix));
    partition.map_or("amazonaws.com", |(_, domain)| domain)
}
