//! Finds the cluster's CA where the config gives only its hash, in `cluster.ca-hash`.

use crate::host::files::Root;
use crate::kube::{connection_failure, discovery};
use crate::net::{http, retry};
use crate::report;
use anyhow::Result;
use nodestrap_core::config::{Config, Trust};
use nodestrap_core::facts::Facts;
use nodestrap_core::model::{cert::Cert, error::bad, paths, secret::MASK};
use nodestrap_core::plan;
use tokio::time::Instant;

/// The CA as PEM, or none if the config does not name it by its hash.
pub async fn discover(root: &Root, facts: &Facts, config: &Config) -> Result<Option<String>> {
    let Some(cluster) = &config.cluster else { return Ok(None) };
    let Some(server) = cluster.server() else { return Ok(None) };
    let Some(Trust::Hash(hashes)) = cluster.trust() else { return Ok(None) };
    if let Some(ca) = known_copy(root, facts, hashes) {
        return Ok(Some(ca));
    }

    let token = readable_token(facts, config)?;
    // The API server is reached through the HTTP proxy that kubelet is to use.
    let environment = http::own_environment(Some(&plan::environment::of_kubelet(config, facts)));
    let deadline = Instant::now() + config.apply.discovery_timeout.duration;
    let outcome = retry(deadline, || discovery::find_ca(server, hashes, &token, &environment)).await;
    let ca = outcome.map_err(|error| connection_failure::explain(&error, server, &environment))?;
    Ok(Some(ca))
}

/// The CA from recorded facts or from an earlier run, if it has this hash. Using the copy keeps a reboot independent
/// of the API server, and of a token that has expired.
fn known_copy(root: &Root, facts: &Facts, hashes: &[String]) -> Option<String> {
    let has_hash =
        |pem: &String| Cert::bundle(pem).is_ok_and(|certs| certs.iter().any(|cert| hashes.contains(&cert.pin)));
    let recorded = facts.discovered_ca.clone().filter(has_hash);
    recorded.or_else(|| root.text(paths::CA).ok().flatten().filter(has_hash))
}

/// The real bootstrap token, which is masked in all later output. If this user may not read the token's file, the facts
/// give `MASK` in its place, and that is an error here.
fn readable_token(facts: &Facts, config: &Config) -> Result<String> {
    match facts.bootstrap_token(config)? {
        Some(token) if !token.ends_with(MASK) => {
            report::remember(&token);
            Ok(token)
        }
        _ => Err(bad!("finding the CA by its hash needs the bootstrap token, which cannot be read; run this as root")),
    }
}
