//! What kubelet has kept from an earlier join. kubelet would go on using these credentials, even if they are for
//! another cluster or node name.

use crate::model::cert::{self, Cert};
use crate::model::{kubeconfig::Kubeconfig, paths};
use serde::{Deserialize, Serialize};
use url::Url;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Credentials {
    /// The server in kubelet's kubeconfig.
    pub server: Option<String>,
    /// Whether that kubeconfig is there at all.
    pub kubeconfig: bool,
    /// kubelet's client certificate, without its key.
    pub certificate: Option<String>,
}

impl Credentials {
    /// Reads kubelet's kubeconfig and its current client certificate through `contents_of`, which gives a path's text.
    /// A file that cannot be parsed counts as absent.
    pub fn read(contents_of: impl Fn(&str) -> Option<String>, kubeconfig_path: Option<&str>, cert_dir: &str) -> Self {
        let kubeconfig = kubeconfig_path.and_then(|path| Kubeconfig::parse(&contents_of(path)?, path).ok());
        let certificate_path = paths::current_certificate(cert_dir, "client");
        let chain = contents_of(&certificate_path).and_then(|pem| Cert::bundle(&pem).ok());
        Self {
            kubeconfig: kubeconfig.is_some(),
            server: kubeconfig.map(|kubeconfig| kubeconfig.server),
            certificate: chain.map(|chain| cert::to_pem(&chain)),
        }
    }

    /// Why these credentials are not those of the node `node_name` in the cluster at `server` with the CA `ca`.
    /// None if nothing in them says otherwise.
    pub fn foreign(&self, server: Option<&str>, ca: Option<&[Cert]>, node_name: &str) -> Option<String> {
        // Comparing parsed URLs keeps a trailing slash or a default port from counting as another address.
        let parse = |text: &str| text.parse::<Url>().ok();
        if let Some(kept_server) = &self.server
            && parse(kept_server) != server.and_then(parse)
        {
            return Some(format!("kubelet's credentials belong to another cluster or address, {kept_server}"));
        }

        let chain = Cert::bundle(self.certificate.as_deref()?).ok()?;
        let client_certificate = chain.first()?;
        if let Some(ca) = ca
            && !may_chain_to(&chain, ca)
        {
            return Some("kubelet's credentials belong to another cluster, with another CA".into());
        }

        let user = format!("system:node:{node_name}");
        if client_certificate.common_name != user {
            return Some(format!("kubelet's certificate is for {}, not {user}", client_certificate.common_name));
        }
        None
    }

    pub fn has_certificate_for(&self, node_name: &str) -> bool {
        let certificate = self.certificate.as_deref().and_then(|pem| Cert::first(pem).ok());
        certificate.is_some_and(|certificate| certificate.common_name.strip_prefix("system:node:") == Some(node_name))
    }
}

/// Whether any of the `authorities` may have signed any certificate of the chain.
fn may_chain_to(chain: &[Cert], authorities: &[Cert]) -> bool {
    chain.iter().any(|cert| authorities.iter().any(|authority| cert.may_be_signed_by(authority)))
}
