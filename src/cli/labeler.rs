//! `labeler`.

use super::{Context, Exit};
use crate::host::files::Root;
use crate::kube::{self, Kube, Source};
use crate::clients::{aws, http, imds::variable};
use crate::inputs::Reach;
use nodestrap_core::model::error::{bad, describe};
use nodestrap_core::model::kubeconfig::{Kubeconfig, Pem};
use anyhow::Result;

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

#[derive(clap::Args)]
pub struct Labeler {
    /// Overrides labeler.kubeconfig
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<String>,
    /// Label the Nodes that there are now, and exit
    #[arg(long)]
    once: bool,
}

fn in_cluster() -> Option<Kubeconfig> {
    let (host, port) =
        (variable("KUBERNETES_SERVICE_HOST")?.parse().ok()?, variable("KUBERNETES_SERVICE_PORT")?.parse().ok()?);
    Some(Kubeconfig {
        server: format!("https://{}", std::net::SocketAddr::new(host, port)),
        ca: Some(Pem::File(format!("{SERVICE_ACCOUNT}/ca.crt"))),
        token_file: Some(format!("{SERVICE_ACCOUNT}/token")),
        ..Kubeconfig::default()
    })
}

impl Labeler {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let config = context.inputs.config(Reach::Tables(&["labeler", "environment"])).await?;
        let root = if self.kubeconfig.is_some() { Root::default() } else { context.inputs.root.clone() };
        let source = match (self.kubeconfig.or(config.labeler.kubeconfig.clone()), in_cluster()) {
            (None, Some(account)) => Source::Fixed(account.into()),
            (path, _) => {
                let path = path.unwrap_or_else(|| "/etc/nodestrap/labeler.kubeconfig".into());
                kube::load(&root, &path)
                    .map_err(|error| bad!("{}; give the labeler a kubeconfig with --kubeconfig", describe(&error)))?;
                Source::File(path)
            }
        };
        let region = config.labeler.region.clone().or_else(aws::region_from_environment);
        let kube = Kube::new(source, &root, &http::own_environment(None));
        crate::labeler::Labeler::new(kube, context.inputs.aws(&config), region)
            .run(self.once)
            .await
            .map(|()| Exit::Done)
    }
}
