//! Finds a cluster's CA from its hash and a bootstrap token, as `kubeadm join` does: in the public `cluster-info`
//! ConfigMap, which the cluster signs with each token. The token itself is never sent.

use crate::net::{Attempt, http, tls};
use anyhow::{Context, Result, anyhow, bail};
use base64::Engine;
use nodestrap_core::model::cert::{self, Cert};
use nodestrap_core::model::kubeconfig::{Kubeconfig, Pem};
use nodestrap_core::model::{finding::Code, limits, proxy_env::Environment, text::base64url};
use ring::hmac;
use serde_json::Value;
use std::time::Duration;

const CLUSTER_INFO_PATH: &str = "/api/v1/namespaces/kube-public/configmaps/cluster-info";
const REQUEST_LIMIT: Duration = Duration::from_secs(10);

/// Makes one try, and returns the CA bundle as PEM. One of its certificates must have one of the `pins`.
pub async fn find_ca(server: &str, pins: &[String], token: &str, environment: &Environment) -> Result<String, Attempt> {
    // No CA is known yet to verify the server with. The token's signature and the hash vouch for the reply instead.
    let cluster_info = fetch_cluster_info(server, tls::unverified_client()?, environment).await?;
    let kubeconfig = signed_kubeconfig(&cluster_info, token, server)?;
    let offered = ca_bundle_in(kubeconfig).map_err(|error| anyhow!("cluster-info at {server}: {error}"))?;

    let pinned: Vec<Cert> = offered.iter().filter(|cert| pins.contains(&cert.pin)).cloned().collect();
    if pinned.is_empty() {
        let summary = format!("the CA at {server} has the hash {}, not cluster.ca-hash", offered[0].pin);
        return Err(Attempt::Final(Code::ApiWrongCa.found(summary).into()));
    }

    // The rest of the bundle is trusted only once a server that the pinned CA vouches for has repeated it.
    let trusting_pinned_ca = tls::client(&pinned, None, None)?;
    let verified = fetch_cluster_info(server, trusting_pinned_ca, environment).await?;
    if verified["kubeconfig"] != kubeconfig {
        return Err(Attempt::Again(anyhow!("cluster-info at {server} changed between two requests")));
    }
    Ok(cert::to_pem(&offered))
}

/// The `data` of the ConfigMap, asked for without credentials.
async fn fetch_cluster_info(
    server: &str,
    tls_config: rustls::ClientConfig,
    environment: &Environment,
) -> Result<Value, Attempt> {
    let url = format!("{}{CLUSTER_INFO_PATH}", server.trim_end_matches('/'));
    let response = send_get(&url, tls_config, environment).await?;
    let status = response.status();
    let body = http::body(response, &limits::API_REPLY).await?;
    match status.as_u16() {
        200 => {
            let config_map: Value = serde_json::from_slice(&body).context("cluster-info is garbled")?;
            Ok(config_map["data"].clone())
        }
        401 | 403 => {
            let finding = Code::DiscoveryRefused.found(format!("{server} refuses anonymous discovery ({status})"));
            // A new control plane refuses too, until the role that lets anyone read cluster-info has been made.
            Err(Attempt::Again(finding.into()))
        }
        404 => Err(Attempt::Again(Code::DiscoveryRefused.found(format!("{server} has no cluster-info")).into())),
        _ => Err(Attempt::Again(Code::ApiUnwell.found(format!("{server} answered {status}")).into())),
    }
}

async fn send_get(url: &str, tls_config: rustls::ClientConfig, environment: &Environment) -> Result<reqwest::Response> {
    let client = http::builder(environment).tls_backend_preconfigured(tls_config).build()?;
    Ok(client.get(url).timeout(REQUEST_LIMIT).send().await?)
}

/// The kubeconfig in cluster-info, provided that it is signed with this bootstrap token.
fn signed_kubeconfig<'a>(cluster_info: &'a Value, token: &str, server: &str) -> Result<&'a str, Attempt> {
    let (id, secret) = token.split_once('.').unwrap_or_default();
    let kubeconfig = cluster_info["kubeconfig"].as_str().context("cluster-info holds no kubeconfig")?;
    let Some(signature) = cluster_info[format!("jws-kubeconfig-{id}")].as_str() else {
        let summary = format!(
            "cluster-info at {server} has no signature for token {id}, \
             so the token is unknown, expired or not for signing"
        );
        // A new token's signature can take a moment to appear, so this is worth another try.
        return Err(Attempt::Again(Code::TokenRejected.found(summary).into()));
    };
    if !is_signed(kubeconfig, signature, secret) {
        let summary = format!("the signature on cluster-info at {server} does not match the secret of token {id}");
        return Err(Attempt::Final(Code::TokenRejected.found(summary).into()));
    }
    Ok(kubeconfig)
}

/// Checks a detached HS256 JSON web signature, which has the form `HEADER..TAG`.
fn is_signed(payload: &str, signature: &str, secret: &str) -> bool {
    let Some((header, encoded_tag)) = signature.split_once("..") else { return false };
    let Ok(tag) = base64::prelude::BASE64_URL_SAFE_NO_PAD.decode(encoded_tag) else { return false };
    let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
    let message = format!("{header}.{}", base64url(payload.as_bytes()));
    hmac::verify(&key, message.as_bytes(), &tag).is_ok()
}

/// The CA certificates that the text of a kubeconfig holds; at least one.
fn ca_bundle_in(kubeconfig: &str) -> Result<Vec<Cert>> {
    // The text comes from no file, so it has no path for relative paths to start from.
    let parsed = Kubeconfig::parse(kubeconfig, "")?;
    let Some(Pem::Inline(pem)) = parsed.ca else { bail!("it holds no CA") };
    Cert::bundle(&pem)
}
