//! How kubelet logs in to its cluster, before a change and after it.

use super::changes::ReadEntry;
use super::failure::is_outage;
use crate::config::Config;
use crate::facts::Facts;
use crate::model::finding::{Code, Finding};
use crate::model::kubeconfig::{Kubeconfig, Pem};
use crate::model::{paths, proxy_env::Environment, text};
use crate::plan::{Plan, Runtime};
use crate::state::{Entries, Entry};
use crate::unit::service::Service;

/// More links in a row than this are taken for a loop.
const MOST_LINKS: usize = 8;

/// The node's files as they will be once `writes` have been made.
#[derive(Clone, Copy)]
pub struct Disk<'a> {
    pub writes: &'a Entries,
    pub read: ReadEntry<'a>,
}

impl Disk<'_> {
    /// The text at a path, following links. None if there is none to be read.
    pub fn text(&self, path: &str) -> Option<String> {
        let mut path = path.to_owned();
        for _ in 0..MOST_LINKS {
            let entry = match self.writes.get(&path) {
                Some(entry) => entry.clone(),
                None => (self.read)(&path).ok()??,
            };
            path = match entry {
                Entry::Link { target } if target.starts_with('/') => target,
                Entry::Link { target } => format!("{}/{target}", paths::parent(&path)),
                entry => return text::decode(entry.contents()?).ok(),
            };
        }
        None
    }
}

/// The address, CA and credentials that kubelet uses. It holds the contents of their files, so it can be tried before
/// those are written, and after they have been replaced.
#[derive(Clone)]
pub struct Login {
    pub kubeconfig: Kubeconfig,
    /// Whether this is the bootstrap kubeconfig, with which kubelet can only ask for a certificate.
    pub is_bootstrap: bool,
    pub runtime: Runtime,
    /// The variables that a credential plugin gets beyond those in kubelet's files on disk. They choose the proxy too.
    pub environment: Environment,
    /// The texts of the kubeconfig and of the certificates and keys that it names.
    texts: Vec<String>,
}

impl Login {
    /// The login of a kubelet that runs as `runtime` says. None if it has no kubeconfig whose files are all there.
    pub fn of(runtime: &Runtime, disk: Disk) -> Option<Self> {
        let own = Self::read(runtime.kubeconfig.as_deref()?, runtime, disk);
        own.or_else(|| {
            let bootstrap = Self::read(runtime.bootstrap_kubeconfig.as_deref()?, runtime, disk)?;
            Some(Self { is_bootstrap: true, ..bootstrap })
        })
    }

    fn read(path: &str, runtime: &Runtime, disk: Disk) -> Option<Self> {
        let text = disk.text(path)?;
        let mut kubeconfig = Kubeconfig::parse(&text, path).ok()?;
        let mut texts = vec![text];
        for pem in [&mut kubeconfig.ca, &mut kubeconfig.cert, &mut kubeconfig.key].into_iter().flatten() {
            if let Pem::File(file) = pem {
                let contents = disk.text(file)?;
                texts.push(contents.clone());
                *pem = Pem::Inline(contents);
            }
        }
        Some(Self {
            kubeconfig,
            is_bootstrap: false,
            runtime: runtime.clone(),
            environment: runtime.proxies.clone(),
            texts,
        })
    }

    /// Whether whatever accepts one of the two logins accepts the other.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.texts == other.texts
            && self.runtime.proxies == other.runtime.proxies
            && self.runtime.name == other.runtime.name
    }
}

/// The variables that kubelet will have once `plan` is applied.
pub fn planned_environment(config: &Config, facts: &Facts, plan: &Plan) -> Environment {
    let files = plan.laid_over(&facts.files);
    // systemd gives `[environment.default]` to every service, but the service's own variables win.
    let mut environment = config.environment.get("default").cloned().unwrap_or_default();
    environment.extend(Service::merge(paths::KUBELET, &files).variables());
    environment.extend(plan.runtime.proxies.clone());
    environment
}

/// Why a login that does not exist cannot be used.
pub fn missing() -> Finding {
    Code::CredentialsFile
        .found("kubelet would have no kubeconfig that it can use")
        .remedy("Add a [cluster] table, or put the kubeconfig and the files that it names in place.")
}

/// Refuses to give up kubelet's login for one that failed its trial, if the old one may still be good.
///
/// Each argument is why that login failed, if it did. An old login that got no answer may be good, as the machine or the
/// API server may only be busy; but if the new one got none either, the trial has told nothing.
pub fn judge_trial(old_failure: Option<&Finding>, new_failure: Option<&Finding>) -> Result<(), Finding> {
    let Some(cause) = new_failure else { return Ok(()) };
    // A credential plugin needs the network too, so its failure may be part of the same outage.
    let may_share_outage = is_outage(cause) || cause.code == Code::ExecFailed;
    let is_worse = old_failure.is_none_or(|old| is_outage(old) && !may_share_outage);
    if !is_worse {
        return Ok(());
    }
    let summary = format!("this change would take the node out of its cluster: {}", cause.summary);
    let remedy = format!("{} To make the change all the same, run `nodestrap apply --force`.", cause.remedy);
    Err(Finding { evidence: cause.evidence.clone(), ..cause.code.found(summary).remedy(remedy) })
}
