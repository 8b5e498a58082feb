//! Takes kubelet's steps to the API server with kubelet's own credentials, since kubelet can be silent about which of
//! them fails.

use crate::facts::host::dmi_uuid;
use crate::host::files::Root;
use crate::kube::{self, Kube, Source, connection_failure};
use crate::net::{NoAnswer, http::ReplyTooLarge, within};
use crate::report;
use jiff::Timestamp;
use nodestrap_core::diagnose::api as rules;
use nodestrap_core::diagnose::registration::{self, NodeIdentity};
use nodestrap_core::kube::{CsrList, Node};
use nodestrap_core::model::finding::{Code, Finding, rank};
use nodestrap_core::model::kubeconfig::{Kubeconfig, Pem};
use nodestrap_core::model::{cert::Cert, proxy_env, version::Version};
use nodestrap_core::plan::Runtime;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::time::Duration;

const REQUEST_LIMIT: Duration = Duration::from_secs(3);
const VERSION_PATH: &str = "/version";
const KUBELET_CSRS_PATH: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests\
    ?fieldSelector=spec.signerName%3Dkubernetes.io/kube-apiserver-client-kubelet";

/// The client certificate of a kubeconfig, if it has one that can be read.
pub fn client_certificate(root: &Root, kubeconfig: &Kubeconfig) -> Option<Cert> {
    let pem = kube::pem(root, kubeconfig.cert.as_ref()).ok().flatten()?;
    Cert::first(&pem).ok()
}

/// What stands between kubelet and a Ready Node, root cause first. `plugin_limit` is how long a credential plugin may
/// take.
pub async fn check(root: &Root, runtime: &Runtime, plugin_limit: Duration) -> Vec<Finding> {
    let Some(path) = &runtime.kubeconfig else { return Vec::new() };
    let own_kubeconfig = kube::load(root, path);
    let certificate = own_kubeconfig.as_ref().ok().and_then(|kubeconfig| client_certificate(root, kubeconfig));

    // Until kubelet has been issued credentials of its own, it uses the bootstrap kubeconfig.
    let has_own_credentials = own_kubeconfig.as_ref().is_ok_and(|kubeconfig| !awaits_certificate(root, kubeconfig));
    let is_bootstrapping = !has_own_credentials && runtime.bootstrap_kubeconfig.is_some();
    let kubeconfig_in_use = match &runtime.bootstrap_kubeconfig {
        Some(bootstrap_path) if is_bootstrapping => kube::load(root, bootstrap_path),
        _ => own_kubeconfig,
    };
    let kubeconfig = match kubeconfig_in_use {
        Ok(kubeconfig) => kubeconfig,
        Err(error) => return vec![Code::CredentialsFile.found(report::describe(&error))],
    };

    let mut findings = Vec::new();
    let proxy_in_the_way = proxy_env::warning(&runtime.proxies, &kubeconfig.server);
    findings.extend(proxy_in_the_way);
    let client = Kube::new(Source::Fixed(Box::new(kubeconfig.clone())), root, &runtime.proxies);
    let probe = ApiProbe { root, runtime, kubeconfig, client, is_bootstrapping };
    let outcome = probe.run(plugin_limit, &mut findings).await;
    if let Err(blocker) = outcome {
        findings.push(blocker);
    }
    if let Some(certificate) = &certificate {
        findings.extend(rules::certificate_validity(certificate, Timestamp::now()));
    }
    let mut findings = super::mask_all(findings);
    rank(&mut findings);
    findings
}

/// Whether a kubeconfig names a certificate file that does not exist yet.
fn awaits_certificate(root: &Root, kubeconfig: &Kubeconfig) -> bool {
    matches!(&kubeconfig.cert, Some(Pem::File(path)) if !root.exists(path))
}

/// Asks the API server as kubelet. The error of each method is the finding that makes further questions pointless.
struct ApiProbe<'a> {
    root: &'a Root,
    runtime: &'a Runtime,
    kubeconfig: Kubeconfig,
    client: Kube,
    /// Whether `kubeconfig` is the bootstrap one.
    is_bootstrapping: bool,
}

impl ApiProbe<'_> {
    /// Signs in, compares versions, and looks how far kubelet has come in joining. Adds what it finds to `findings`.
    async fn run(&self, plugin_limit: Duration, findings: &mut Vec<Finding>) -> Result<(), Finding> {
        self.run_credential_plugin(plugin_limit).await?;
        let server_version = self.server_version().await?;
        if let Some(server) = server_version
            && let Some(kubelet) = self.runtime.kubelet_version
        {
            findings.extend(rules::version_skew(kubelet, server));
        }
        if self.is_bootstrapping {
            findings.push(self.explain_missing_certificate().await?);
        } else {
            findings.extend(self.check_node().await?);
        }
        Ok(())
    }

    /// Runs the credential plugin, if any, before any request, so that its delay is not blamed on the server.
    async fn run_credential_plugin(&self, limit: Duration) -> Result<(), Finding> {
        let Some(plugin) = &self.kubeconfig.exec else { return Ok(()) };
        match tokio::time::timeout(limit, self.client.sign_in()).await {
            Ok(Ok(())) => Ok(()),
            Ok(Err(error)) => Err(report::finding_in(&error, Code::CredentialsFile)),
            Err(_) => {
                let summary = format!("the credential plugin {} gave no answer within {limit:?}", plugin.command);
                Err(Code::ExecFailed.found(summary))
            }
        }
    }

    async fn server_version(&self) -> Result<Option<Version>, Finding> {
        let reply: Value = self.get(VERSION_PATH, Code::ApiForbidden).await?.unwrap_or_default();
        Ok(reply["gitVersion"].as_str().and_then(Version::parse))
    }

    /// What became of kubelet's request for a certificate.
    async fn explain_missing_certificate(&self) -> Result<Finding, Finding> {
        let requests: CsrList = self.get(KUBELET_CSRS_PATH, Code::CsrForbidden).await?.unwrap_or_default();
        Ok(registration::missing_certificate(&requests.items, &self.runtime.name))
    }

    /// Whether this machine's Node exists and is Ready.
    async fn check_node(&self) -> Result<Option<Finding>, Finding> {
        let name = &self.runtime.name;
        let node: Option<Node> = self.get(&format!("/api/v1/nodes/{name}"), Code::ApiForbidden).await?;
        let system_uuid = dmi_uuid(self.root);
        let provider_id = self.runtime.provider_id.as_deref();
        let identity = NodeIdentity { name, provider_id, system_uuid: system_uuid.as_deref() };
        Ok(registration::node_problem(node.as_ref(), identity))
    }

    /// The object at `path`, or none for a 404. `if_forbidden` is what a 403 means for this path.
    async fn get<T: DeserializeOwned>(&self, path: &str, if_forbidden: Code) -> Result<Option<T>, Finding> {
        let error = match within(REQUEST_LIMIT, self.client.get::<T>(path)).await {
            Ok(object) => return Ok(Some(object)),
            Err(error) => error,
        };
        match kube::status_of(&error) {
            Some(404) => Ok(None),
            Some(401) => Err(rules::unauthorized(&self.kubeconfig)),
            Some(403) => Err(if_forbidden.found(report::describe(&error))),
            Some(_) => Err(Code::ApiUnwell.found(report::describe(&error))),
            None => Err(self.explain_no_answer(path, &error)),
        }
    }

    /// Why a request brought no HTTP status.
    fn explain_no_answer(&self, path: &str, error: &anyhow::Error) -> Finding {
        let server = &self.kubeconfig.server;
        // The version is asked first, and the server needs no etcd to tell it. So a server that hangs on any other path
        // has answered once, and is reachable but unwell.
        let has_answered_before = path != VERSION_PATH;
        let is_unusable_answer = error.is::<NoAnswer>() || error.is::<ReplyTooLarge>();
        if is_unusable_answer && has_answered_before {
            return Code::ApiUnwell.found(format!("{server} is up, but gave {error} for {path}"));
        }
        connection_failure::explain(error, server, &self.runtime.proxies)
    }
}
