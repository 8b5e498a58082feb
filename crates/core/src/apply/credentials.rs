//! What a change does with the credentials that kubelet has made for itself: it keeps them, points them at a new
//! address, sets them aside, or brings earlier ones back.

use super::changes::ReadEntry;
use super::login::Disk;
use crate::facts::Credentials;
use crate::model::finding::{Code, Finding};
use crate::model::{cert::Cert, kubeconfig::Kubeconfig, kubeconfig_text, paths};
use crate::plan::{Plan, Runtime};
use crate::state::{Contents, Entries, Entry, Machine, State};
use jiff::Timestamp;
use serde_json::json;

const ROOT_ONLY: u32 = 0o600;

/// The one-time changes to kubelet's credentials that go with a plan.
#[derive(Debug, Default)]
pub struct Handover {
    pub entries: Entries,
    /// Why credentials are set aside, if there turn out to be any.
    pub why_foreign: Option<String>,
    /// Tells that a certificate is kept for a new address, or comes back.
    pub note: Option<Finding>,
    /// kubelet's certificate is good and stays, so kubelet will not read its bootstrap kubeconfig.
    pub is_joined: bool,
}

impl Handover {
    pub fn plan(state: &State, plan: &Plan, here: &Machine, now: Timestamp, read: ReadEntry) -> Self {
        let all_removed: Entries = plan.runtime.identity().into_iter().map(|path| (path, Entry::Absent)).collect();
        if state.is_cloned_onto(here) {
            let why = "this disk comes from another machine, and kubelet's credentials with it";
            return Self { entries: all_removed, why_foreign: Some(why.into()), ..Self::default() };
        }

        let mut handover = Self { entries: all_removed.clone(), ..Self::default() };
        handover.why_foreign.clone_from(&plan.foreign_credentials);
        if handover.why_foreign.is_none() {
            // A kubeconfig that nodestrap wrote goes once kubelet is to make its own. Otherwise the original from
            // before nodestrap would come back in its place.
            let makes_its_own =
                plan.runtime.bootstrap_kubeconfig.as_ref().is_some_and(|at| plan.files.contains_key(at));
            handover.entries.retain(|path, _| makes_its_own && state.manages(path));
        }

        let no_writes = Entries::new();
        let disk = Disk { writes: &no_writes, read };
        let Some(cluster) = Cluster::joined_by(plan, disk) else { return handover };
        if cluster.takes_certificate_on(disk, now) {
            if handover.why_foreign.is_some() {
                // The certificate is for this CA and this name, so only the address differs.
                let summary =
                    format!("kubelet keeps its certificate for the cluster's new address, {}", cluster.server);
                let note = Some(Code::CredentialsKept.found(summary));
                return Self { entries: cluster.kubeconfig_entries(), note, ..Self::default() };
            }
            handover.is_joined = handover.entries.is_empty() && cluster.is_addressed_on(disk);
            return handover;
        }

        // Someone who removes the certificate under an unchanged config wants the node to join afresh.
        if handover.why_foreign.is_none() && !cluster.is_new_to(state, disk) {
            return handover;
        }
        for set_aside in state.set_aside_credentials(here) {
            // What the set lacks goes, so that no file of another cluster stays beside it.
            let mut restored = all_removed.clone();
            restored.extend(set_aside.clone());
            let afterwards = Disk { writes: &restored, read };
            if !cluster.takes_certificate_on(afterwards, now) {
                continue;
            }
            if !cluster.is_addressed_on(afterwards) {
                restored.extend(cluster.kubeconfig_entries());
            }
            let note = Code::CredentialsKept.found("kubelet gets back the certificate that it had in this cluster");
            return Self { entries: restored, note: Some(note), ..handover };
        }
        handover
    }
}

/// The cluster that a plan joins by a bootstrap kubeconfig.
struct Cluster<'a> {
    server: String,
    ca: Vec<Cert>,
    runtime: &'a Runtime,
    bootstrap_path: &'a str,
    kubeconfig_path: &'a str,
}

impl<'a> Cluster<'a> {
    /// None if kubelet is to log in some other way, or the CA is not at hand.
    fn joined_by(plan: &'a Plan, disk: Disk) -> Option<Self> {
        let runtime = &plan.runtime;
        let bootstrap_path = runtime.bootstrap_kubeconfig.as_deref()?;
        let bootstrap = Kubeconfig::parse(&plan.files.get(bootstrap_path)?.contents, bootstrap_path).ok()?;
        let ca_text = match plan.files.get(paths::CA) {
            Some(file) => file.contents.clone(),
            None => disk.text(paths::CA)?,
        };
        let ca = Cert::bundle(&ca_text).ok()?;
        let kubeconfig_path = runtime.kubeconfig.as_deref()?;
        Some(Self { server: bootstrap.server, ca, runtime, bootstrap_path, kubeconfig_path })
    }

    /// Whether the client certificate on `disk` is this node's in this cluster, and has not expired.
    fn takes_certificate_on(&self, disk: Disk, now: Timestamp) -> bool {
        // The kubeconfig is left out, since the address says nothing about the certificate.
        let kubeconfig_path = None;
        let credentials = Credentials::read(|path| disk.text(path), kubeconfig_path, self.runtime.cert_dir());
        let certificate = credentials.certificate.as_deref().and_then(|pem| Cert::first(pem).ok());
        let is_valid = certificate.is_some_and(|certificate| now < certificate.not_after);
        is_valid && credentials.foreign(None, Some(&self.ca), &self.runtime.name).is_none()
    }

    /// Whether kubelet's own kubeconfig on `disk` presents a certificate to this cluster's address.
    fn is_addressed_on(&self, disk: Disk) -> bool {
        let kubeconfig = read_kubeconfig(disk, self.kubeconfig_path);
        kubeconfig.is_some_and(|kubeconfig| kubeconfig.server == self.server && kubeconfig.cert.is_some())
    }

    /// Whether the files in place lead to another address or CA, or give the node another name.
    fn is_new_to(&self, state: &State, disk: Disk) -> bool {
        let server = read_kubeconfig(disk, self.bootstrap_path).map(|kubeconfig| kubeconfig.server);
        let ca = disk.text(paths::CA).and_then(|pem| Cert::bundle(&pem).ok());
        let name = state.current().map(|current| &current.runtime.name);
        server.as_ref() != Some(&self.server) || ca.as_ref() != Some(&self.ca) || name != Some(&self.runtime.name)
    }

    /// The kubeconfig that kubelet would write for itself after joining this cluster.
    fn kubeconfig_entries(&self) -> Entries {
        // kubelet keeps its certificate and its key in one file.
        let pair = paths::current_certificate(self.runtime.cert_dir(), "client");
        let user = json!({"client-certificate": pair, "client-key": pair});
        let contents = Contents::new(kubeconfig_text::for_kubelet(Some(&self.server), user));
        Entries::from([(self.kubeconfig_path.to_owned(), Entry::File { contents, mode: ROOT_ONLY, owner: None })])
    }
}

fn read_kubeconfig(disk: Disk, path: &str) -> Option<Kubeconfig> {
    Kubeconfig::parse(&disk.text(path)?, path).ok()
}
