//! The proxy's certificates, read again as they rotate. What cannot be used never replaces what can.

use crate::clients::{files::Root, tls};
use nodestrap_core::config::Proxy as Settings;
use nodestrap_core::model::error::{bad, describe};
use nodestrap_core::model::{cert::Cert, finding::Code};
use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use rustls::{ClientConfig, ServerConfig, sign::CertifiedKey};
use std::{collections::BTreeMap, sync::Arc};

const WARN_AHEAD: SignedDuration = SignedDuration::from_hours(30 * 24);
const WARN_EVERY: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone)]
struct Pair {
    cert: Cert,
    key: CertifiedKey,
}

pub struct Certs {
    roots: Vec<Cert>,
    own: Pair,
    listener: Option<Pair>,
    client: Arc<ClientConfig>,
    server: Option<Arc<ServerConfig>>,
    /// The files' texts at the last look, so that unchanged ones are not parsed, or complained of, again.
    seen: Vec<Option<String>>,
    warned: BTreeMap<&'static str, Timestamp>,
    /// When a client certificate that came early becomes valid.
    look_again: Option<Timestamp>,
}

fn roots(settings: &Settings, root: &Root) -> Result<Vec<Cert>> {
    Cert::bundle(&root.required(&settings.ca_cert)?).with_context(|| settings.ca_cert.clone())
}

fn pair(root: &Root, cert: &str, key: &str) -> Result<Pair> {
    let pem = root.required(cert)?;
    let read = |key_pem: String| anyhow::Ok(Pair { cert: Cert::first(&pem)?, key: tls::identity(&pem, &key_pem)? });
    read(root.required(key)?).with_context(|| format!("{cert} and {key}"))
}

fn listener(settings: &Settings, root: &Root) -> Result<Option<Pair>> {
    settings.tls_cert.as_ref().zip(settings.tls_key.as_ref()).map(|(cert, key)| pair(root, cert, key)).transpose()
}

fn texts(settings: &Settings, root: &Root) -> Vec<Option<String>> {
    let paths = [&settings.ca_cert, &settings.client_cert, &settings.client_key]
        .into_iter()
        .chain(&settings.tls_cert)
        .chain(&settings.tls_key);
    paths.map(|path| root.value(path)).collect()
}

impl Certs {
    pub fn load(settings: &Settings, root: &Root) -> Result<Self> {
        let seen = texts(settings, root);
        let read = || {
            Self::assemble(
                roots(settings, root)?,
                pair(root, &settings.client_cert, &settings.client_key)?,
                listener(settings, root)?,
                seen,
            )
        };
        let mut certs =
            read().map_err(|error| bad!("{}; `nodestrap proxy cert` makes the proxy's files", describe(&error)))?;
        certs.warn_of_expiry();
        Ok(certs)
    }

    fn assemble(roots: Vec<Cert>, own: Pair, listener: Option<Pair>, seen: Vec<Option<String>>) -> Result<Self> {
        let client = tls::client(&roots, None, Some(own.key.clone()))?.into();
        let server = listener.as_ref().map(|pair| tls::server(pair.key.clone()).map(Arc::new)).transpose()?;
        Ok(Self { roots, own, listener, client, server, seen, warned: BTreeMap::new(), look_again: None })
    }

    /// Returns whether anything new came into use.
    pub fn refresh(&mut self, settings: &Settings, root: &Root) -> bool {
        fn or_old<T: Clone>(new: Result<T>, old: &T) -> T {
            new.inspect_err(|error| tracing::warn!("keeping the last good certificate: {}", describe(error)))
                .unwrap_or_else(|_| old.clone())
        }
        self.warn_of_expiry();
        let now = texts(settings, root);
        let is_due = self.look_again.take_if(|start| *start <= Timestamp::now()).is_some();
        if now == std::mem::replace(&mut self.seen, now.clone()) && !is_due {
            return false;
        }
        let roots = or_old(roots(settings, root), &self.roots);
        let time = Timestamp::now();
        let own = pair(root, &settings.client_cert, &settings.client_key).and_then(|new| {
            let Cert { not_before, not_after, .. } = new.cert;
            let old_is_valid = time < self.own.cert.not_after;
            self.look_again = Some(not_before).filter(|start| old_is_valid && *start > time);
            anyhow::ensure!(
                !old_is_valid || (not_before..not_after).contains(&time),
                "the new one is expired or not yet valid: it lasts from {not_before} to {not_after}"
            );
            Ok(new)
        });
        let own = or_old(own, &self.own);
        let listener = or_old(listener(settings, root), &self.listener);
        let chain = |pair: &Pair| pair.key.cert.clone();
        if roots == self.roots
            && chain(&own) == chain(&self.own)
            && listener.as_ref().map(chain) == self.listener.as_ref().map(chain)
        {
            return false;
        }
        let new = Self::assemble(roots, own, listener, now)
            .inspect_err(|error| tracing::warn!("keeping the last good certificates: {}", describe(error)));
        new.map(|new| *self = new).inspect(|()| tracing::info!("using the changed certificates")).is_ok()
    }

    pub fn client(&self) -> Arc<ClientConfig> {
        self.client.clone()
    }

    pub fn server(&self) -> Option<Arc<ServerConfig>> {
        self.server.clone()
    }

    /// By role. Of several CAs, the one that lasts longest counts.
    fn all(&self) -> Vec<(&'static str, &Cert)> {
        let certs = [
            ("client", Some(&self.own.cert)),
            ("ca", self.roots.iter().max_by_key(|cert| cert.not_after)),
            ("listener", self.listener.as_ref().map(|pair| &pair.cert)),
        ];
        certs.into_iter().filter_map(|(role, cert)| Some((role, cert?))).collect()
    }

    pub fn ends(&self) -> Vec<(&'static str, Timestamp)> {
        self.all().into_iter().map(|(role, cert)| (role, cert.not_after)).collect()
    }

    /// From 30 days before the end, or for a short-lived certificate in its last third; once a day.
    fn warn_of_expiry(&mut self) {
        let now = Timestamp::now();
        let is_close = |cert: &Cert| {
            cert.not_after.duration_since(now) < WARN_AHEAD.min(cert.not_after.duration_since(cert.not_before) / 3)
        };
        let close: Vec<_> = self
            .all()
            .into_iter()
            .filter(|(_, cert)| is_close(cert))
            .map(|(role, cert)| (role, cert.not_after))
            .collect();
        for (role, end) in close {
            if self.warned.get(role).is_none_or(|last| now.duration_since(*last) >= WARN_EVERY) {
                self.warned.insert(role, now);
                Code::CertExpiring
                    .found(format!("the {role} certificate {} at {end}", if end < now { "expired" } else { "expires" }))
                    .log();
            }
        }
    }
}
