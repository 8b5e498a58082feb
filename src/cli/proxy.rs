//! `proxy`, `proxy cert` and `proxy sidecar`.

use super::{Context, Exit, output};
use crate::apply::tree::{self, Contents, Entry};
use crate::host::files::read_text;
use nodestrap_core::config::layer::Layer;
use crate::inputs::Reach;
use nodestrap_core::model::cert::{self, Cert};
use nodestrap_core::model::{duration::Span, error::bad, error::describe, json, limits};
use crate::proxy::{self, mint, sidecar};
use anyhow::{Context as _, Result};
use serde_json::json;
use std::os::unix::fs::MetadataExt;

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
        /// The manifest, or - [default: /etc/kubernetes/manifests/kube-apiserver.yaml]
        manifest: Option<String>,
        /// The proxy's image, before the image rules
        #[arg(long, value_name = "REF", default_value = concat!("localhost/nodestrap:", env!("CARGO_PKG_VERSION")))]
        image: String,
    },
}

#[derive(clap::Args)]
struct Mint {
    /// The cluster's CA [default: /etc/kubernetes/pki/ca.crt]
    #[arg(long, value_name = "FILE")]
    ca_cert: Option<String>,
    /// Its key [default: /etc/kubernetes/pki/ca.key]
    #[arg(long, value_name = "FILE")]
    ca_key: Option<String>,
    /// Where to write ca.crt, client.crt and client.key [default: /etc/nodestrap/proxy]
    #[arg(long, value_name = "DIR")]
    dir: Option<String>,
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
            Some(Command::Sidecar { manifest, image }) => {
                return add_sidecar(
                    context,
                    &given_or(context, manifest, "/etc/kubernetes/manifests/kube-apiserver.yaml"),
                    &image,
                )
                .await;
            }
            None => {}
        }
        let mut value =
            json!({"proxy": {"listen": self.listen, "upstream": self.upstream, "server-name": self.server_name}});
        json::drop_nulls(&mut value);
        let options = Layer { source: "the command line".into(), value, ..Layer::default() };
        let mut settings = context.inputs.config_with(Reach::Tables(&["proxy"]), &[options]).await?.proxy;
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
    read_text(path, &limits::HOST_FILE)
}

/// A path from the command line, or else a default one below `--root`.
fn given_or(context: &Context, given: Option<String>, default: &str) -> String {
    given.unwrap_or_else(|| context.inputs.root.place(default).to_string_lossy().into_owned())
}

impl Mint {
    fn run(self, context: &Context) -> Result<Exit> {
        let of_cluster = |given: Option<String>, default: &str| {
            let hint =
                if given.is_none() { "; run this on a control plane node, or give --ca-cert and --ca-key" } else { "" };
            read(&given_or(context, given, default)).map_err(|error| bad!("{}{hint}", describe(&error)))
        };
        let ca = of_cluster(self.ca_cert, nodestrap_core::model::paths::CA)?;
        let ca_key = of_cluster(self.ca_key, "/etc/kubernetes/pki/ca.key")?;
        let directory =
            std::path::absolute(given_or(context, self.dir, "/etc/nodestrap/proxy"))?.to_string_lossy().into_owned();
        let (certificate, key) = mint::mint(&ca, &ca_key, self.group.as_deref(), self.lifetime.0)?;
        // A renewal keeps the key readable by whoever could read the old one.
        let old_group = std::fs::metadata(format!("{directory}/client.key"))
            .ok()
            .filter(|old| old.mode() & 0o040 != 0)
            .map(|old| old.gid());
        let service_group = || Some(nix::unistd::Group::from_name(mint::USER).ok()??.gid.as_raw());
        let reader = self
            .for_sidecar
            .then_some(sidecar::USER_ID)
            .or(old_group)
            .or_else(service_group)
            .filter(|_| nix::unistd::geteuid().is_root());
        if reader.is_none() {
            tracing::warn!(
                "only this user can read the key; run as root where the group {} exists, or with --for-sidecar",
                mint::USER
            );
        }
        let files = [
            ("ca.crt", cert::to_pem(&Cert::bundle(&ca)?), 0o644),
            ("client.key", key, if reader.is_some() { 0o640 } else { 0o600 }),
            ("client.crt", certificate.clone(), 0o644),
        ];
        let owner = reader.map(|group| (0, group));
        let entries = files.map(|(name, text, mode)| {
            (format!("{directory}/{name}"), Entry::File { contents: Contents(text.into()), mode, owner })
        });
        tree::write(&Default::default(), &entries.into())?;
        let end = Cert::first(&certificate)?.not_after;
        context.print(Exit::Done, json!({"directory": directory, "expires": end}), || {
            format!("Wrote ca.crt, client.crt and client.key to {directory}; valid until {end}.\n")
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
