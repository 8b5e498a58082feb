//! `proxy` and `proxy sidecar`.

use super::output::{self, Format};
use super::{Context, Exit, image, proxy_cert};
use crate::facts::host;
use crate::host::files::{Root, read_text};
use crate::net::within;
use crate::proxy::{self, sidecar};
use crate::report::describe;
use crate::service_config;
use crate::sources::Scope;
use anyhow::{Context as _, Result};
use nodestrap_core::config::{applied::Service, layer::Layer};
use nodestrap_core::model::{
    error::{bad, is_bad_input},
    json, limits,
};
use serde_json::json;
use std::time::Duration;

const API_SERVER_MANIFEST: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
/// How long `proxy sidecar` waits for the config in user data.
const USER_DATA_LIMIT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Proxy {
    #[command(subcommand)]
    command: Option<Command>,
    /// Overrides proxy.listen
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Overrides proxy.upstream
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
    /// Overrides proxy.server-name
    #[arg(long, value_name = "NAME")]
    server_name: Option<String>,
    /// Overrides proxy.ca-cert
    #[arg(long, value_name = "FILE")]
    ca_cert: Option<String>,
    /// Overrides proxy.client-cert
    #[arg(long, value_name = "FILE")]
    client_cert: Option<String>,
    /// Overrides proxy.client-key
    #[arg(long, value_name = "FILE")]
    client_key: Option<String>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Make the proxy's client certificate from the cluster's CA, or renew it
    Cert(proxy_cert::Mint),
    /// Print kube-apiserver's static pod with the proxy added and its probes pointed at it
    Sidecar {
        /// The manifest, or - [default: /etc/kubernetes/manifests/kube-apiserver.yaml]
        manifest: Option<String>,
        /// The proxy's image. The config's image rules apply to it
        #[arg(long, value_name = "REF", default_value = concat!("localhost/nodestrap:", env!("CARGO_PKG_VERSION")))]
        image: String,
    },
}

impl Proxy {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        match self.command {
            Some(Command::Cert(mint)) => mint.run(context),
            Some(Command::Sidecar { manifest, image }) => {
                let manifest = context.path_or_default(manifest, API_SERVER_MANIFEST);
                print_with_sidecar(context, &manifest, &image).await
            }
            None => self.serve(context).await,
        }
    }

    async fn serve(self, context: &Context) -> Result<Exit> {
        let scope = Scope::LocalTables(&["proxy"]);
        let config = service_config::load(context.loader()?, Service::Proxy, scope, &[self.overrides()]).await?;
        let mut settings = config.proxy;
        // Paths in the config are below --root, and those on the command line are not. All are resolved here, so the
        // proxy itself gets no root.
        settings.ca_cert = context.path_or_default(self.ca_cert, &settings.ca_cert);
        settings.client_cert = context.path_or_default(self.client_cert, &settings.client_cert);
        settings.client_key = context.path_or_default(self.client_key, &settings.client_key);
        if let Some(tls) = &mut settings.tls {
            tls.cert = context.below_root(&tls.cert);
            tls.key = context.below_root(&tls.key);
        }
        proxy::run(settings, &Root::default()).await?;
        Ok(Exit::Done)
    }

    /// The options that are not paths, as a last layer of config, so that they are checked as the keys are.
    fn overrides(&self) -> Layer {
        let mut value =
            json!({"proxy": {"listen": self.listen, "upstream": self.upstream, "server-name": self.server_name}});
        json::drop_nulls(&mut value);
        Layer { source: "the command line".into(), value, ..Layer::default() }
    }
}

/// Prints the Pod in the file `manifest`, with a container added that runs the proxy from `image`.
async fn print_with_sidecar(context: &Context, manifest: &str, image: &str) -> Result<Exit> {
    let policy = load_sidecar_policy(context).await?;
    let image = policy.resolver.resolve(image).map_err(|why| bad!("--image: {why}"))?;
    let text = read_text(manifest, &limits::HOST_FILE)?;
    let mut documents = json::yaml_documents(&text).with_context(|| manifest.to_owned())?;
    let [pod] = documents.as_mut_slice() else {
        return Err(bad!("{manifest} must hold exactly one Pod"));
    };
    sidecar::add(pod, &image.to_string(), &policy.config).with_context(|| manifest.to_owned())?;
    let changed = match context.format() {
        Format::Json => json::pretty(pod),
        Format::Text => serde_saphyr::to_string(&*pod)?,
    };
    output::raw(changed.as_bytes())?;
    Ok(Exit::Done)
}

/// The config and its image rules. A control plane may have to be mended while its cloud's metadata is down, so the
/// machine's own files then have to do.
async fn load_sidecar_policy(context: &Context) -> Result<image::Policy> {
    let loader = context.loader()?;
    let is_default_search = loader.sources().is_empty();
    let whole_policy = image::Policy::load(context);
    if !is_default_search {
        return whole_policy.await;
    }
    match within(USER_DATA_LIMIT, whole_policy).await {
        Err(error) if !is_bad_input(&error) => {
            tracing::warn!("any settings in user data are left out, as it cannot be read: {}", describe(&error));
            let config = loader.load(Scope::LocalTables(&["proxy", "images"])).await?;
            let resolver = config.resolver(&host::arch())?;
            Ok(image::Policy { config, resolver })
        }
        policy => policy,
    }
}
