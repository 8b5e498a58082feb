//! `proxy`, `proxy cert` and `proxy sidecar`.

use super::{Context, Exit, output};
use crate::clients::files::{Staged, read_input};
use crate::config::layer::Layer;
use crate::inputs::Reach;
use crate::model::cert::{self, Cert};
use crate::model::{duration::Span, error::bad, json, limits, text};
use crate::proxy::{self, mint, sidecar};
use anyhow::{Context as _, Result};
use serde_json::json;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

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
    Cert(Mint),
    /// Print kube-apiserver's static pod with the proxy added and its probes pointed at it
    Sidecar {
        /// The manifest, or -
        #[arg(default_value = "/etc/kubernetes/manifests/kube-apiserver.yaml")]
        manifest: String,
        /// The proxy's image, before the image rules
        #[arg(long, value_name = "REF", default_value = concat!("localhost/nodestrap:", env!("CARGO_PKG_VERSION")))]
        image: String,
    },
}

#[derive(clap::Args)]
struct Mint {
    /// The cluster's CA
    #[arg(long, value_name = "FILE", default_value = crate::model::paths::CA)]
    ca_cert: String,
    /// Its key
    #[arg(long, value_name = "FILE", default_value = "/etc/kubernetes/pki/ca.key")]
    ca_key: String,
    /// Where to write ca.crt, client.crt and client.key
    #[arg(long, value_name = "DIR", default_value = "/etc/nodestrap/proxy")]
    dir: PathBuf,
    /// A group for single checks: system:monitoring, or one bound to a narrower role
    #[arg(long)]
    group: Option<String>,
    /// How long it is valid
    #[arg(long, value_name = "DURATION", default_value = "365d")]
    lifetime: Span,
    /// Let the sidecar's user read the key, in place of nodestrap-proxy.service's
    #[arg(long)]
    for_sidecar: bool,
}

impl Proxy {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        match self.command {
            Some(Command::Cert(mint)) => return mint.run(context),
            Some(Command::Sidecar { manifest, image }) => return add_sidecar(context, &manifest, &image).await,
            None => {}
        }
        let mut value =
            json!({"proxy": {"listen": self.listen, "upstream": self.upstream, "server-name": self.server_name}});
        json::drop_nulls(&mut value);
        let options = Layer { source: "the command line".into(), value, ..Layer::default() };
        let mut settings = context.inputs.config_with(Reach::OwnFiles, &[options]).await?.proxy;
        // Paths in the config are below --root, and those on the command line are not.
        let below = |path: &mut String| *path = context.inputs.root.place(path).to_string_lossy().into_owned();
        for (path, given) in [
            (&mut settings.ca_cert, self.ca_cert),
            (&mut settings.client_cert, self.client_cert),
            (&mut settings.client_key, self.client_key),
        ] {
            match given {
                Some(given) => *path = given,
                None => below(path),
            }
        }
        settings.tls_cert.iter_mut().chain(&mut settings.tls_key).for_each(below);
        proxy::run(settings, &Default::default()).await.map(|()| Exit::Done)
    }
}

fn read(path: &str) -> Result<String> {
    text::decode(&read_input(path, &limits::HOST_FILE)?).with_context(|| path.to_owned())
}

impl Mint {
    fn run(self, context: &Context) -> Result<Exit> {
        let ca = read(&self.ca_cert)?;
        let (certificate, key) = mint::mint(&ca, &read(&self.ca_key)?, self.group.as_deref(), self.lifetime.0)?;
        let service_group = || Some(nix::unistd::Group::from_name(mint::USER).ok()??.gid.as_raw());
        let reader = if self.for_sidecar { Some(sidecar::USER_ID) } else { service_group() }
            .filter(|_| nix::unistd::geteuid().is_root());
        let key_mode = if reader.is_some() { 0o640 } else { 0o600 };
        let files = [
            ("ca.crt", cert::to_pem(&Cert::bundle(&ca)?), 0o644),
            ("client.key", key, key_mode),
            ("client.crt", certificate.clone(), 0o644),
        ];
        let write = || {
            std::fs::DirBuilder::new().recursive(true).mode(0o755).create(&self.dir)?;
            let staged = files.iter().map(|(name, text, mode)| {
                Staged::write(&self.dir.join(name), text.as_bytes(), *mode, reader.map(|group| (0, group)))
            });
            staged.collect::<Result<Vec<_>, _>>()?.into_iter().try_for_each(Staged::commit)
        };
        write().with_context(|| format!("cannot write to {}", self.dir.display()))?;
        let end = Cert::first(&certificate)?.not_after;
        context.print(Exit::Done, json!({"directory": self.dir, "expires": end}), || {
            format!("Wrote ca.crt, client.crt and client.key to {}; valid until {end}.\n", self.dir.display())
        })
    }
}

async fn add_sidecar(context: &Context, manifest: &str, image: &str) -> Result<Exit> {
    let (config, resolver) = super::image::policy(context).await?;
    let image = resolver.resolve(image).map_err(|why| bad!("--image: {why}"))?;
    let Ok([mut pod]) =
        <[_; 1]>::try_from(json::yaml_documents(&read(manifest)?).with_context(|| manifest.to_owned())?)
    else {
        return Err(bad!("{manifest} must hold exactly one Pod"));
    };
    sidecar::add(&mut pod, &image.to_string(), &config.proxy).with_context(|| manifest.to_owned())?;
    let text = if context.format == output::Format::Json { json::pretty(&pod) } else { serde_saphyr::to_string(&pod)? };
    output::raw(text.as_bytes()).map(|()| Exit::Done)
}
