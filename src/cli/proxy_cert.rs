//! `proxy cert`.

use super::{Context, Exit};
use crate::host::files::{Root, read_text};
use crate::net::tls;
use crate::proxy::{mint, sidecar};
use crate::report::describe;
use crate::state::tree;
use anyhow::Result;
use jiff::Timestamp;
use nodestrap_core::model::cert::{self, Cert};
use nodestrap_core::model::{duration::Span, error::bad, limits, paths};
use nodestrap_core::state::{Contents, Entries, Entry};
use serde_json::json;
use std::os::unix::fs::MetadataExt;

const CA_KEY: &str = "/etc/kubernetes/pki/ca.key";
const DIRECTORY: &str = "/etc/nodestrap/proxy";
const ROOT_USER: u32 = 0;
const GROUP_MAY_READ: u32 = 0o040;

#[derive(clap::Args)]
pub struct Mint {
    /// The cluster's CA [default: /etc/kubernetes/pki/ca.crt]
    #[arg(long, value_name = "FILE")]
    ca_cert: Option<String>,
    /// The CA's key [default: /etc/kubernetes/pki/ca.key]
    #[arg(long, value_name = "FILE")]
    ca_key: Option<String>,
    /// Where to write ca.crt, client.crt and client.key [default: /etc/nodestrap/proxy]
    #[arg(long, value_name = "DIR")]
    dir: Option<String>,
    /// A group that may ask for single checks such as /readyz/etcd: system:monitoring, or one bound to a narrower role
    #[arg(long)]
    group: Option<String>,
    /// How long the certificate is valid
    #[arg(long, value_name = "DURATION", default_value = "365d")]
    lifetime: Span,
    /// Let the sidecar's user read the key, in place of nodestrap-proxy.service's
    #[arg(long)]
    for_sidecar: bool,
    /// Keep a certificate that fits the CA and the group, unless it ends within this time
    #[arg(long, value_name = "DURATION")]
    renew_within: Option<Span>,
}

impl Mint {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let ca = read_ca_file(context, self.ca_cert, paths::CA)?;
        let ca_key = read_ca_file(context, self.ca_key, CA_KEY)?;
        let directory = std::path::absolute(context.path_or_default(self.dir, DIRECTORY))?;
        let directory = directory.to_string_lossy().into_owned();
        if let Some(margin) = self.renew_within
            && let Some(expires) = end_of_usable_certificate(&directory, &ca, self.group.as_deref())
            && Timestamp::now().checked_add(margin.duration).is_ok_and(|soon| soon < expires)
        {
            return context.print(
                Exit::Done,
                json!({"directory": directory, "expires": expires, "renewed": false}),
                || format!("The certificate in {directory} is kept; valid until {expires}.\n"),
            );
        }
        let (certificate, key) = mint::mint(&ca, &ca_key, self.group.as_deref(), self.lifetime.duration)?;

        let key_path = format!("{directory}/client.key");
        let key_group = if !nix::unistd::geteuid().is_root() {
            // Only root may give a file to any group.
            None
        } else if self.for_sidecar {
            // The sidecar runs with this number as its group too.
            Some(sidecar::USER_ID)
        } else {
            // A renewal keeps the key readable by whoever could read the old one.
            group_that_reads(&key_path).or_else(service_group)
        };
        if key_group.is_none() {
            tracing::warn!(
                "only this user can read the key; run as root where the group {} exists, or with --for-sidecar",
                mint::USER
            );
        }

        let owner = key_group.map(|group| (ROOT_USER, group));
        let key_mode = if key_group.is_some() { 0o640 } else { 0o600 };
        let file = |text: String, mode: u32| Entry::File { contents: Contents::new(text), mode, owner };
        let files = Entries::from([
            (format!("{directory}/ca.crt"), file(cert::to_pem(&Cert::bundle(&ca)?), 0o644)),
            (key_path, file(key, key_mode)),
            (format!("{directory}/client.crt"), file(certificate.clone(), 0o644)),
        ]);
        // `directory` is below --root already, if it should be.
        tree::write(&Root::default(), &files)?;

        let expires = Cert::first(&certificate)?.not_after;
        context.print(Exit::Done, json!({"directory": directory, "expires": expires, "renewed": true}), || {
            format!("Wrote ca.crt, client.crt and client.key to {directory}; valid until {expires}.\n")
        })
    }
}

/// When the certificate in `directory` ends. None unless its three files are whole, and as a new run would make them.
fn end_of_usable_certificate(directory: &str, ca: &str, group: Option<&str>) -> Option<Timestamp> {
    let read = |name: &str| read_text(&format!("{directory}/{name}"), &limits::HOST_FILE).ok();
    let cluster_cas = Cert::bundle(ca).ok()?;
    if Cert::bundle(&read("ca.crt")?).ok()? != cluster_cas {
        return None;
    }
    let pem = read("client.crt")?;
    tls::identity(&pem, &read("client.key")?).ok()?;
    let certificate = Cert::first(&pem).ok()?;
    let fits = certificate.may_be_signed_by(cluster_cas.first()?) && mint::group_of(&certificate).as_deref() == group;
    fits.then_some(certificate.not_after)
}

/// Reads the CA's certificate or key: from the path given, or else from where a control plane node keeps it.
fn read_ca_file(context: &Context, given: Option<String>, default: &str) -> Result<String> {
    let hint = if given.is_none() { "; run this on a control plane node, or give --ca-cert and --ca-key" } else { "" };
    let path = context.path_or_default(given, default);
    read_text(&path, &limits::HOST_FILE).map_err(|error| bad!("{}{hint}", describe(&error)))
}

/// The group of a file, if the file exists and that group may read it.
fn group_that_reads(path: &str) -> Option<u32> {
    let metadata = std::fs::metadata(path).ok()?;
    let is_readable = metadata.mode() & GROUP_MAY_READ != 0;
    is_readable.then_some(metadata.gid())
}

/// The group that nodestrap-proxy.service runs as, if this machine has it.
fn service_group() -> Option<u32> {
    let group = nix::unistd::Group::from_name(mint::USER).ok().flatten()?;
    Some(group.gid.as_raw())
}
