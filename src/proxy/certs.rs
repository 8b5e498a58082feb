//! The proxy's certificates, read again as they rotate. What cannot be used never replaces what can.

use crate::host::files::Root;
use crate::net::tls;
use crate::report::{self, describe};
use anyhow::{Context, Result, bail};
use jiff::{SignedDuration, Timestamp};
use nodestrap_core::config::Proxy as Settings;
use nodestrap_core::model::{cert::Cert, error::bad, finding::Code};
use rustls::{ClientConfig, ServerConfig, sign::CertifiedKey};
use std::{collections::BTreeMap, sync::Arc};

/// How long before a certificate's end the warnings start, at the most.
const WARN_AHEAD: SignedDuration = SignedDuration::from_hours(30 * 24);
const WARN_EVERY: SignedDuration = SignedDuration::from_hours(24);

/// A certificate with its private key.
#[derive(Clone)]
struct Identity {
    /// The first certificate of the chain.
    cert: Cert,
    chain_and_key: CertifiedKey,
}

/// Two identities are the same if their chains are, since a key that does not match its certificate is never loaded.
impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.chain_and_key.cert == other.chain_and_key.cert
    }
}

/// What the proxy's certificate files hold.
#[derive(PartialEq)]
struct Material {
    /// The CAs of the API server.
    cas: Vec<Cert>,
    /// What the proxy shows to the API server.
    client: Identity,
    /// What the proxy shows to callers, if its listener speaks TLS.
    listener: Option<Identity>,
}

/// The certificates in use, and the TLS settings made from them.
pub struct Certs {
    material: Material,
    client_config: Arc<ClientConfig>,
    server_config: Option<Arc<ServerConfig>>,
    /// The files' texts at the last look, so that unchanged ones are not parsed, or complained of, again.
    seen_texts: Vec<Option<String>>,
    /// When the expiry of each role's certificate was last warned of.
    last_warnings: BTreeMap<&'static str, Timestamp>,
    /// When a new client certificate that was not valid yet becomes valid, and the files must be read again.
    reread_at: Option<Timestamp>,
}

impl Certs {
    /// Reads the certificates at the proxy's start, when every one of them must be usable.
    pub fn load(settings: &Settings, root: &Root) -> Result<Self> {
        let texts = read_texts(settings, root);
        let loaded = read_material(settings, root).and_then(|material| Self::new(material, texts));
        let mut certs =
            loaded.map_err(|error| bad!("{}; `nodestrap proxy cert` makes the proxy's files", describe(&error)))?;
        certs.warn_of_expiry();
        Ok(certs)
    }

    fn new(material: Material, seen_texts: Vec<Option<String>>) -> Result<Self> {
        // With no name given here, the server is verified under the name that each connection asks for.
        let fixed_server_name = None;
        let identity = Some(material.client.chain_and_key.clone());
        let client_config = Arc::new(tls::client(&material.cas, fixed_server_name, identity)?);
        let server_config = match &material.listener {
            Some(listener) => Some(Arc::new(tls::server(listener.chain_and_key.clone())?)),
            None => None,
        };
        Ok(Self { material, client_config, server_config, seen_texts, last_warnings: BTreeMap::new(), reread_at: None })
    }

    /// Looks at the files again. Returns whether anything new came into use.
    pub fn refresh(&mut self, settings: &Settings, root: &Root) -> bool {
        self.warn_of_expiry();
        let texts = read_texts(settings, root);
        // A time that has come is taken away, so that it causes only one more read.
        let due_time = self.reread_at.take_if(|time| *time <= Timestamp::now());
        let is_reread_due = due_time.is_some();
        if texts == self.seen_texts && !is_reread_due {
            return false;
        }
        self.seen_texts.clone_from(&texts);

        let cas = or_last_good(read_cas(settings, root), &self.material.cas);
        let client = read_client(settings, root).and_then(|client| self.admit_client(client));
        let client = or_last_good(client, &self.material.client);
        let listener = or_last_good(read_listener(settings, root), &self.material.listener);
        let material = Material { cas, client, listener };
        if material == self.material {
            return false;
        }
        match Self::new(material, texts) {
            Ok(certs) => {
                *self = certs;
                tracing::info!("using the changed certificates");
                true
            }
            Err(error) => {
                tracing::warn!("keeping the last good certificates: {}", describe(&error));
                false
            }
        }
    }

    /// Refuses a new client certificate that is not valid now, as long as the one in use has not expired. For one that
    /// came early, it notes when to read the files again.
    fn admit_client(&mut self, new: Identity) -> Result<Identity> {
        let now = Timestamp::now();
        let Cert { not_before, not_after, .. } = new.cert;
        self.reread_at = None;
        let has_old_expired = self.material.client.cert.not_after <= now;
        if has_old_expired || (not_before..not_after).contains(&now) {
            return Ok(new);
        }
        if now < not_before {
            self.reread_at = Some(not_before);
        }
        bail!("the new one is expired or not yet valid: it lasts from {not_before} to {not_after}")
    }

    /// The TLS settings for connections to the API server.
    pub fn client_config(&self) -> Arc<ClientConfig> {
        self.client_config.clone()
    }

    /// The TLS settings for callers' connections. `None` if the listener speaks plain HTTP.
    pub fn server_config(&self) -> Option<Arc<ServerConfig>> {
        self.server_config.clone()
    }

    /// Each certificate under the name of its role. Of several CAs, the one that lasts longest counts.
    pub fn by_role(&self) -> Vec<(&'static str, &Cert)> {
        self.material.by_role()
    }

    /// Warns of each certificate that is close to its end, once a day.
    fn warn_of_expiry(&mut self) {
        let now = Timestamp::now();
        for (role, cert) in self.material.by_role() {
            let has_warned_lately =
                self.last_warnings.get(role).is_some_and(|last| now.duration_since(*last) < WARN_EVERY);
            if has_warned_lately || !is_close_to_expiry(cert, now) {
                continue;
            }
            self.last_warnings.insert(role, now);
            let end = cert.not_after;
            let verb = if end < now { "expired" } else { "expires" };
            report::log(&Code::CertExpiring.found(format!("the {role} certificate {verb} at {end}")));
        }
    }
}

impl Material {
    fn by_role(&self) -> Vec<(&'static str, &Cert)> {
        let mut certs = vec![("client", &self.client.cert)];
        if let Some(ca) = self.cas.iter().max_by_key(|ca| ca.not_after) {
            certs.push(("ca", ca));
        }
        if let Some(listener) = &self.listener {
            certs.push(("listener", &listener.cert));
        }
        certs
    }
}

/// Whether a certificate is within `WARN_AHEAD` of its end or, if it is short-lived, in the last third of its life.
fn is_close_to_expiry(cert: &Cert, now: Timestamp) -> bool {
    let lifetime = cert.not_after.duration_since(cert.not_before);
    let time_left = cert.not_after.duration_since(now);
    time_left < WARN_AHEAD.min(lifetime / 3)
}

/// What was just read or, with a warning if that failed, what is in use.
fn or_last_good<T: Clone>(new: Result<T>, last_good: &T) -> T {
    new.unwrap_or_else(|error| {
        tracing::warn!("keeping the last good certificate: {}", describe(&error));
        last_good.clone()
    })
}

/// The text of each certificate and key file, or `None` for one that cannot be read.
fn read_texts(settings: &Settings, root: &Root) -> Vec<Option<String>> {
    let mut paths = vec![&settings.ca_cert, &settings.client_cert, &settings.client_key];
    if let Some(listener) = &settings.tls {
        paths.extend([&listener.cert, &listener.key]);
    }
    paths.into_iter().map(|path| root.value(path)).collect()
}

fn read_material(settings: &Settings, root: &Root) -> Result<Material> {
    Ok(Material {
        cas: read_cas(settings, root)?,
        client: read_client(settings, root)?,
        listener: read_listener(settings, root)?,
    })
}

fn read_cas(settings: &Settings, root: &Root) -> Result<Vec<Cert>> {
    let pem = root.required(&settings.ca_cert)?;
    Cert::bundle(&pem).with_context(|| settings.ca_cert.clone())
}

fn read_client(settings: &Settings, root: &Root) -> Result<Identity> {
    read_identity(root, &settings.client_cert, &settings.client_key)
}

fn read_listener(settings: &Settings, root: &Root) -> Result<Option<Identity>> {
    settings.tls.as_ref().map(|files| read_identity(root, &files.cert, &files.key)).transpose()
}

fn read_identity(root: &Root, cert_path: &str, key_path: &str) -> Result<Identity> {
    let cert_pem = root.required(cert_path)?;
    let key_pem = root.required(key_path)?;
    let both_paths = || format!("{cert_path} and {key_path}");
    let cert = Cert::first(&cert_pem).with_context(both_paths)?;
    let chain_and_key = tls::identity(&cert_pem, &key_pem).with_context(both_paths)?;
    Ok(Identity { cert, chain_and_key })
}
