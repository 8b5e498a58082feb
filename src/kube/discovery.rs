//! Finds a cluster's CA from its hash and a bootstrap token. The token itself is never sent.

use super::{Attempt, http, tls};
use nodestrap_core::model::cert::{self, Cert};
use nodestrap_core::model::kubeconfig::Kubeconfig;
use nodestrap_core::model::{finding::Code, limits, proxy_env::Environment, text::base64url};
use anyhow::{Context, Result, anyhow};
use base64::Engine;
use ring::hmac;
use serde_json::Value;

const PATH: &str = "/api/v1/namespaces/kube-public/configmaps/cluster-info";

/// One try. Returns the CA as PEM.
pub async fn find_ca(server: &str, pin: &str, token: &str, environment: &Environment) -> Result<String, Attempt> {
    let (id, secret) = token.split_once('.').unwrap_or_default();
    let data = cluster_info(server, tls::unverified_client()?, environment).await?;
    let kubeconfig = data["kubeconfig"].as_str().context("cluster-info holds no kubeconfig")?;
    // A new token's signature can take a moment to appear.
    let unsigned = || {
        Code::TokenRejected.found(format!("cluster-info at {server} has no signature for token {id}, so the token is unknown, expired or not for signing"))
    };
    let signature = data[format!("jws-kubeconfig-{id}")].as_str().ok_or_else(|| Attempt::Again(unsigned().into()))?;
    if !is_signed(kubeconfig, signature, secret) {
        let finding = Code::TokenRejected
            .found(format!("the signature on cluster-info at {server} does not match the secret of token {id}"));
        return Err(Attempt::Final(finding.into()));
    }
    let offered = Kubeconfig::parse(kubeconfig, "").and_then(|config| {
        let Some(nodestrap_core::model::kubeconfig::Pem::Inline(pem)) = config.ca else { return Err(anyhow!("it holds no CA")) };
        Cert::bundle(&pem)
    });
    let offered = offered.map_err(|error| anyhow!("cluster-info at {server}: {error}"))?;
    let pinned: Vec<Cert> = offered.iter().filter(|cert| cert.pin == pin).cloned().collect();
    if pinned.is_empty() {
        let finding =
            Code::ApiWrongCa.found(format!("the CA at {server} has the hash {}, not cluster.ca-hash", offered[0].pin));
        return Err(Attempt::Final(finding.into()));
    }
    // The rest of the bundle is trusted only once a server that the pinned CA vouches for has repeated it.
    if cluster_info(server, tls::client(&pinned, None, None)?, environment).await?["kubeconfig"] != kubeconfig {
        return Err(anyhow!("cluster-info at {server} changed between two requests").into());
    }
    Ok(cert::to_pem(&offered))
}

async fn cluster_info(
    server: &str,
    settings: rustls::ClientConfig,
    environment: &Environment,
) -> Result<Value, Attempt> {
    let fetch = async {
        let client = http::builder(environment).tls_backend_preconfigured(settings).build()?;
        let response = client
            .get(format!("{}{PATH}", server.trim_end_matches('/')))
            .timeout(std::time::Duration::from_secs(10))
            .send()
            .await?;
        anyhow::Ok((response.status(), http::body(response, &limits::API_REPLY).await?))
    };
    let (status, body) = fetch.await?;
    match status.as_u16() {
        200 => Ok(serde_json::from_slice::<Value>(&body).context("cluster-info is garbled")?["data"].clone()),
        401 | 403 => Err(Attempt::Final(
            Code::DiscoveryRefused.found(format!("{server} refuses anonymous discovery ({status})")).into(),
        )),
        404 => Err(Attempt::Again(Code::DiscoveryRefused.found(format!("{server} has no cluster-info")).into())),
        _ => Err(Attempt::Again(Code::ApiUnwell.found(format!("{server} answered {status}")).into())),
    }
}

/// Checks a detached HS256 JSON web signature.
fn is_signed(payload: &str, signature: &str, secret: &str) -> bool {
    signature.split_once("..").is_some_and(|(header, tag)| {
        let (key, message) = (
            hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()),
            format!("{header}.{}", base64url(payload.as_bytes())),
        );
        base64::prelude::BASE64_URL_SAFE_NO_PAD
            .decode(tag)
            .is_ok_and(|tag| hmac::verify(&key, message.as_bytes(), &tag).is_ok())
    })
}
