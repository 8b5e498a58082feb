//! Reads a kubeconfig and the files that it points to.

use crate::host::files::Root;
use crate::report;
use anyhow::{Context, Result};
use nodestrap_core::model::kubeconfig::{Kubeconfig, Pem};

/// Where a client gets its kubeconfig.
pub enum Source {
    /// A path, which is read again as time goes by.
    File(String),
    Fixed(Box<Kubeconfig>),
}

impl Source {
    pub(super) fn read(&self, root: &Root) -> Result<Kubeconfig> {
        match self {
            Self::File(path) => load(root, path),
            Self::Fixed(kubeconfig) => {
                mask_secrets_in_later_output(kubeconfig);
                Ok(kubeconfig.as_ref().clone())
            }
        }
    }
}

/// Reads a kubeconfig file. From then on, its token and passwords are masked in all output.
pub fn load(root: &Root, path: &str) -> Result<Kubeconfig> {
    let text = root.required(path)?;
    let kubeconfig = Kubeconfig::parse(&text, path).with_context(|| path.to_owned())?;
    mask_secrets_in_later_output(&kubeconfig);
    Ok(kubeconfig)
}

fn mask_secrets_in_later_output(kubeconfig: &Kubeconfig) {
    if let Some(token) = &kubeconfig.token {
        report::remember(token.expose());
    }
    if let Some(login) = &kubeconfig.basic_auth {
        report::remember(login.password.expose());
    }
    if let Some(password) = kubeconfig.proxy_url.as_ref().and_then(|url| url.password()) {
        report::remember(password);
    }
}

/// The text of a certificate or key that a kubeconfig holds or points to; none if it names none.
pub fn pem(root: &Root, pem: Option<&Pem>) -> Result<Option<String>> {
    match pem {
        Some(Pem::File(path)) => root.required(path).map(Some),
        Some(Pem::Inline(text)) => Ok(Some(text.clone())),
        None => Ok(None),
    }
}
