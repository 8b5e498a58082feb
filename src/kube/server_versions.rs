//! Finds the versions of a cluster's API servers, which differ while its control plane is being upgraded.

use super::{Kube, Source};
use crate::host::files::Root;
use crate::net::within;
use anyhow::{Context, Result};
use futures_util::future::join_all;
use nodestrap_core::apply::login::Login;
use nodestrap_core::apply::skew::{self, Server};
use nodestrap_core::model::kubeconfig::Kubeconfig;
use serde_json::Value;
use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;
use url::Url;

const ENDPOINTS_PATH: &str = "/api/v1/namespaces/default/endpoints/kubernetes";
/// The limit for the first answer, which includes signing in.
const FIRST_LIMIT: Duration = Duration::from_secs(15);
/// The limit for each further answer. A firewall may well keep a node from the servers' own addresses.
const FURTHER_LIMIT: Duration = Duration::from_secs(4);
/// How many further connections are made to the kubeconfig's address, which a load balancer spreads over its servers.
const BALANCED_TRIES: usize = 8;
const MOST_ADDRESSES: usize = 16;

/// The version of the one API server that answers at the login's address.
pub async fn of_one(root: &Root, login: &Login) -> Result<Vec<Server>> {
    Ok(vec![within(FURTHER_LIMIT, ask(root, login, login.kubeconfig.clone())).await?])
}

/// The version of every API server that can be found: through the login's address, at each address that its name has,
/// and at each that the cluster lists. It fails only if the first of these gives no answer.
pub async fn of_all(root: &Root, login: &Login) -> Result<Vec<Server>> {
    let first = within(FIRST_LIMIT, ask(root, login, login.kubeconfig.clone())).await?;
    let url = Url::parse(&login.kubeconfig.base_url())?;

    let mut kubeconfigs = vec![login.kubeconfig.clone(); BALANCED_TRIES];
    for address in addresses(root, login, &url).await.into_iter().take(MOST_ADDRESSES) {
        // Each server must show a certificate for the name that kubelet uses, as it does behind a load balancer.
        let server_name = login.kubeconfig.server_name.clone().or(url.host_str().map(String::from));
        let server = format!("{}://{address}", url.scheme());
        kubeconfigs.push(Kubeconfig { server, server_name, ..login.kubeconfig.clone() });
    }
    let answers = join_all(kubeconfigs.into_iter().map(|each| within(FURTHER_LIMIT, ask(root, login, each)))).await;
    Ok([first].into_iter().chain(answers.into_iter().flatten()).collect())
}

/// Asks on a connection of its own.
async fn ask(root: &Root, login: &Login, kubeconfig: Kubeconfig) -> Result<Server> {
    let address = kubeconfig.base_url();
    let reply: Value = client(root, login, kubeconfig).get("/version").await?;
    Ok(Server { version: skew::offered_version(&reply).context("the API server tells no version")?, address })
}

async fn addresses(root: &Root, login: &Login, url: &Url) -> BTreeSet<SocketAddr> {
    let listed = async {
        let object = client(root, login, login.kubeconfig.clone()).get(ENDPOINTS_PATH).await?;
        Ok(skew::endpoints(&object))
    };
    let resolved = async {
        let (Some(name), Some(port)) = (url.domain(), url.port_or_known_default()) else { return Ok(Vec::new()) };
        Ok(tokio::net::lookup_host((name, port)).await?.collect())
    };
    let (listed, resolved) = tokio::join!(within(FURTHER_LIMIT, listed), within(FURTHER_LIMIT, resolved));
    [listed, resolved].into_iter().flatten().flatten().collect()
}

fn client(root: &Root, login: &Login, kubeconfig: Kubeconfig) -> Kube {
    Kube::as_kubelet(Source::Fixed(Box::new(kubeconfig)), root, &login.environment)
}
