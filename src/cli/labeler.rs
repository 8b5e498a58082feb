//! `labeler`.

use super::{Context, Exit};
use crate::host::{files::Root, variable};
use crate::kube::{self, Kube, Source};
use crate::labeler;
use crate::net::http;
use crate::report::describe;
use crate::service_config;
use crate::sources::Scope;
use anyhow::Result;
use nodestrap_core::config::{Config, applied::Service};
use nodestrap_core::model::error::bad;
use nodestrap_core::model::kubeconfig::{Kubeconfig, Pem};
use std::net::SocketAddr;

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const DEFAULT_KUBECONFIG: &str = "/etc/nodestrap/labeler.kubeconfig";

#[derive(clap::Args)]
pub struct Labeler {
    /// Overrides labeler.kubeconfig
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<String>,
    /// Label the Nodes that there are now, and exit
    #[arg(long)]
    once: bool,
}

impl Labeler {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let scope = Scope::LocalTables(&["labeler", "environment"]);
        let config = service_config::load(context.loader()?, Service::Labeler, scope, &[]).await?;
        let kube = self.api_client(context, &config)?;
        let inventory = context.clouds()?.inventory(&config);
        let labeler = labeler::Labeler::new(kube, inventory, config.labeler.trust_lifecycle_label);
        if self.once {
            labeler.run_once().await?;
        } else {
            labeler.run().await?;
        }
        Ok(Exit::Done)
    }

    /// Signs in with the kubeconfig that is named; else as the pod's service account; else with the default file.
    fn api_client(&self, context: &Context, config: &Config) -> Result<Kube> {
        // Paths in the config are below --root, and those on the command line are not.
        let root = if self.kubeconfig.is_some() { Root::default() } else { context.root.clone() };
        let named = self.kubeconfig.as_deref().or(config.labeler.kubeconfig.as_deref());
        let source = if named.is_none()
            && let Some(account) = pod_service_account()
        {
            Source::Fixed(account.into())
        } else {
            let path = named.unwrap_or(DEFAULT_KUBECONFIG);
            // A kubeconfig that cannot be read is refused now, or the labeler would try it again for ever.
            kube::load(&root, path)
                .map_err(|error| bad!("{}; give the labeler a kubeconfig with --kubeconfig", describe(&error)))?;
            Source::File(path.to_owned())
        };
        let proxy_variables = http::own_environment(None);
        Ok(Kube::new(source, &root, &proxy_variables))
    }
}

/// The access to the API server that kubelet gives to a pod. None outside a pod.
fn pod_service_account() -> Option<Kubeconfig> {
    let host = variable("KUBERNETES_SERVICE_HOST")?.parse().ok()?;
    let port = variable("KUBERNETES_SERVICE_PORT")?.parse().ok()?;
    Some(Kubeconfig {
        server: format!("https://{}", SocketAddr::new(host, port)),
        ca: Some(Pem::File(format!("{SERVICE_ACCOUNT}/ca.crt"))),
        token_file: Some(format!("{SERVICE_ACCOUNT}/token")),
        ..Kubeconfig::default()
    })
}
