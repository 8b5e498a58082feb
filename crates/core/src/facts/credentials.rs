//! What kubelet has kept from an earlier join. It would go on using that, whichever cluster or name it was for.

use crate::model::cert::{self, Cert};
use crate::model::{kubeconfig::Kubeconfig, paths};
use serde::{Deserialize, Serialize};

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
    /// `text` gives a path's contents.
    pub fn read(text: impl Fn(&str) -> Option<String>, kubeconfig: Option<&str>, cert_dir: &str) -> Self {
        let config = kubeconfig.and_then(|path| Kubeconfig::parse(&text(path)?, path).ok());
        let chain = text(&paths::current_certificate(cert_dir, "client")).and_then(|pem| Cert::bundle(&pem).ok());
        Self {
            kubeconfig: config.is_some(),
            server: config.map(|config| config.server),
            certificate: chain.map(|chain| cert::to_pem(&chain)),
        }
    }

    /// Why they are not those of the node `name` in this cluster, if they are not.
    pub fn foreign(&self, server: Option<&str>, ca: Option<&[Cert]>, name: &str) -> Option<String> {
        let chain = self.certificate.as_deref().and_then(|pem| Cert::bundle(pem).ok()).unwrap_or_default();
        let is_from_elsewhere =
            |ca: &[Cert]| !chain.is_empty() && !chain.iter().any(|cert| ca.iter().any(|ca| cert.may_be_signed_by(ca)));
        let address = |text: &str| text.parse::<url::Url>().ok();
        let other_server = self.server.as_deref().filter(|own| address(own) != server.and_then(address));
        let user = format!("system:node:{name}");
        match (other_server, chain.first()) {
            (Some(server), _) => Some(format!("kubelet's credentials belong to another cluster or address, {server}")),
            _ if ca.is_some_and(is_from_elsewhere) => {
                Some("kubelet's credentials belong to another cluster, with another CA".into())
            }
            (_, Some(cert)) if cert.common_name != user => {
                Some(format!("kubelet's certificate is for {}, not {user}", cert.common_name))
            }
            _ => None,
        }
    }
}
