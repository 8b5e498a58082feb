//! Makes the HTTP client for an API server: whom it trusts, which certificate it shows, and which proxy it takes.

use crate::host::files::Root;
use crate::net::{http, tls};
use anyhow::{Context, Result, ensure};
use nodestrap_core::model::{cert::Cert, proxy_env::Environment, sha256};
use serde_json::json;
use url::Url;

/// What an HTTP client is made from. The certificates and the key are PEM.
#[derive(Default)]
pub struct Transport {
    /// Without one, the system's CAs are trusted.
    pub ca: Option<String>,
    /// Whether any server is trusted. A CA overrules this.
    pub is_insecure: bool,
    pub cert: Option<String>,
    pub key: Option<String>,
    /// The name to expect in the server's certificate, if that is not the host of its URL.
    pub server_name: Option<String>,
    pub proxy: Option<Url>,
}

impl Transport {
    /// A hash that is equal for two transports if one's client, with its open connections, can serve for the other.
    pub fn fingerprint(&self) -> String {
        let all = json!([self.ca, self.is_insecure, self.cert, self.key, self.server_name, self.proxy]);
        sha256(all.to_string().as_bytes())
    }

    /// `environment` may say where the system's CAs are.
    pub fn client(&self, root: &Root, environment: &Environment) -> Result<reqwest::Client> {
        let mut tls_config = self.tls_config(root, environment)?;
        // HTTP/2 lets a whole node's evictions share one connection.
        tls_config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let mut builder = http::builder(&Environment::new()).no_proxy().redirect(reqwest::redirect::Policy::none());
        if let Some(proxy) = &self.proxy {
            // Go has a SOCKS proxy look the server's name up, which reqwest does for the scheme `socks5h`.
            let url = proxy.as_str().replacen("socks5://", "socks5h://", 1);
            builder = builder.proxy(reqwest::Proxy::all(url)?);
        }
        Ok(builder.tls_backend_preconfigured(tls_config).build()?)
    }

    fn tls_config(&self, root: &Root, environment: &Environment) -> Result<rustls::ClientConfig> {
        let identity = match (&self.cert, &self.key) {
            (Some(cert), Some(key)) => Some(tls::identity(cert, key).context("the client certificate")?),
            _ => None,
        };
        let name = self.server_name.as_deref();
        match &self.ca {
            Some(ca) => tls::client(&Cert::bundle(ca).context("the kubeconfig's CA")?, name, identity),
            None if self.is_insecure => tls::insecure_client(identity),
            None => {
                let cas = tls::system_cas(root, environment);
                ensure!(
                    !cas.is_empty(),
                    "the kubeconfig names no CA, and the system has none; install ca-certificates"
                );
                tls::client_trusting(cas, name, identity)
            }
        }
    }
}
