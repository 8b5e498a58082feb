//! Takes kubelet's steps to the API server with kubelet's own credentials, since kubelet can be silent about which of
//! them fails.

use crate::facts::host::dmi_uuid;
use crate::host::files::Root;
use crate::kube::{self, Kube, Source, connection_failure};
use crate::net::{NoAnswer, http::ReplyTooLarge, within};
use crate::report;
use anyhow::{Context, Result};
use jiff::Timestamp;
use nodestrap_core::apply::login::Login;
use nodestrap_core::diagnose::api as rules;
use nodestrap_core::diagnose::registration::{self, NodeIdentity};
use nodestrap_core::kube::{CsrList, Node};
use nodestrap_core::model::finding::{Code, Finding, rank};
use nodestrap_core::model::kubeconfig::{Kubeconfig, Pem};
use nodestrap_core::model::{cert::Cert, proxy_env, version::Version};
use nodestrap_core::plan::Runtime;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use std::time::Duration;

/// A change is made or refused by the trial of a login, so that waits longer for a busy machine than a diagnosis does.
const TRIAL_REQUEST_LIMIT: Duration = Duration::from_secs(10);
const VERSION_PATH: &str = "/version";
const KUBELET_CSRS_PATH: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests\
    ?fieldSelector=spec.signerName%3Dkubernetes.io/kube-apiserver-client-kubelet";

/// How long a credential plugin, and then each request, may take.
#[derive(Clone, Copy)]
pub struct Limits {
    pub plugin: Duration,
    pub request: Duration,
}

/// The client certificate of a kubeconfig, if it has one that can be read.
pub fn client_certificate(root: &Root, kubeconfig: &Kubeconfig) -> Option<Cert> {
    let pem = kube::pem(root, kubeconfig.cert.as_ref()).ok().flatten()?;
    Cert::first(&pem).ok()
}

/// What stands between kubelet and a Ready Node, root cause first. `plugin_limit` is how long a credential plugin may
/// take.
pub async fn check(root: &Root, runtime: &Runtime, plugin_limit: Duration) -> Vec<Finding> {
    let limits = Limits { plugin: plugin_limit, request: super::patience_for(root).answer() };
    let (findings, _node) = check_and_get_node(root, runtime, limits).await;
    findings
}

/// As `check`, with the Node if the API server has shown it.
pub async fn check_and_get_node(root: &Root, runtime: &Runtime, limits: Limits) -> (Vec<Finding>, Option<Node>) {
    let Some(path) = &runtime.kubeconfig else { return (Vec::new(), None) };
    let own_kubeconfig = kube::load(root, path);
    let certificate = own_kubeconfig.as_ref().ok().and_then(|kubeconfig| client_certificate(root, kubeconfig));

    // Until kubelet has been issued credentials of its own, it uses the bootstrap kubeconfig.
    let has_own_credentials = own_kubeconfig.as_ref().is_ok_and(|kubeconfig| !awaits_certificate(root, kubeconfig));
    let is_bootstrapping = !has_own_credentials && runtime.bootstrap_kubeconfig.is_some();
    let path_in_use = match &runtime.bootstrap_kubeconfig {
        Some(bootstrap_path) if is_bootstrapping => bootstrap_path,
        _ => path,
    };
    let kubeconfig = match load_as_kubelet(root, path_in_use) {
        Ok(kubeconfig) => kubeconfig,
        Err(error) => return (vec![Code::CredentialsFile.found(report::describe(&error))], None),
    };

    let mut findings = Vec::new();
    // A kubeconfig that names a proxy of its own is not subject to the environment's.
    if kubeconfig.proxy_url.is_none() {
        findings.extend(proxy_env::warning(&runtime.proxies, &kubeconfig.server));
    }
    let probe = ApiProbe::new(root, runtime, kubeconfig, is_bootstrapping, limits.request);
    let node = match probe.run(limits.plugin, &mut findings).await {
        Ok(node) => node,
        Err(blocker) => {
            findings.push(blocker);
            None
        }
    };
    if let Some(certificate) = &certificate {
        findings.extend(rules::certificate_validity(certificate, Timestamp::now()));
    }
    let mut findings = super::mask_all(findings);
    rank(&mut findings);
    (findings, node)
}

/// Whether the API server takes this login. If so, and it is kubelet's own, gives its Node if that exists.
pub async fn try_login(root: &Root, login: &Login, plugin_limit: Duration) -> Result<Option<Node>, Finding> {
    let kubeconfig = login.kubeconfig.clone();
    let client = Kube::as_kubelet(Source::Fixed(Box::new(kubeconfig.clone())), root, &login.environment);
    let is_bootstrapping = login.is_bootstrap;
    let request_limit = TRIAL_REQUEST_LIMIT;
    let probe = ApiProbe { root, runtime: &login.runtime, kubeconfig, client, is_bootstrapping, request_limit };
    let trial = async {
        probe.run_credential_plugin(plugin_limit).await?;
        probe.server_version().await?;
        if !login.is_bootstrap {
            return probe.node().await;
        }
        probe.get::<IgnoredAny>(&format!("{KUBELET_CSRS_PATH}&limit=1"), Code::CsrForbidden).await?;
        Ok(None)
    };
    trial.await.map_err(report::masked)
}

/// Loads a kubeconfig, unless kubelet would refuse it, its CA or its certificate. The error names the file at fault.
fn load_as_kubelet(root: &Root, path: &str) -> Result<Kubeconfig> {
    let kubeconfig = kube::load(root, path)?;
    Kubeconfig::check(&root.required(path)?).with_context(|| path.to_owned())?;
    for pem in [&kubeconfig.ca, &kubeconfig.cert] {
        if let Some(Pem::File(path)) = pem {
            Cert::bundle(&root.required(path)?).with_context(|| path.clone())?;
        }
    }
    Ok(kubeconfig)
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
    request_limit: Duration,
}

impl<'a> ApiProbe<'a> {
    fn new(
        root: &'a Root,
        runtime: &'a Runtime,
        kubeconfig: Kubeconfig,
        is_bootstrapping: bool,
        request_limit: Duration,
    ) -> Self {
        let client = Kube::as_kubelet(Source::Fixed(Box::new(kubeconfig.clone())), root, &runtime.proxies);
        Self { root, runtime, kubeconfig, client, is_bootstrapping, request_limit }
    }

    /// Signs in, compares versions, and looks how far kubelet has come in joining. Adds what it finds to `findings`,
    /// and returns the Node if there is one.
    async fn run(&self, plugin_limit: Duration, findings: &mut Vec<Finding>) -> Result<Option<Node>, Finding> {
        self.run_credential_plugin(plugin_limit).await?;
        let server_version = self.server_version().await?;
        if let Some(server) = server_version
            && let Some(kubelet) = self.runtime.kubelet_version
        {
            findings.extend(rules::version_skew(kubelet, server));
        }
        if self.is_bootstrapping {
            findings.push(self.explain_missing_certificate().await?);
            return Ok(None);
        }
        let node = self.node().await?;
        findings.extend(self.node_problem(node.as_ref()));
        Ok(node)
    }

    /// Runs the credential plugin, if any, before any request, so that its delay is not blamed on the server.
    async fn run_credential_plugin(&self, limit: Duration) -> Result<(), Finding> {
        let Some(plugin) = self.kubeconfig.plugin_in_use() else { return Ok(()) };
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

    async fn node(&self) -> Result<Option<Node>, Finding> {
        self.get(&format!("/api/v1/nodes/{}", self.runtime.name), Code::ApiForbidden).await
    }

    /// Whether this machine's Node exists and is Ready.
    fn node_problem(&self, node: Option<&Node>) -> Option<Finding> {
        let name = &self.runtime.name;
        let system_uuid = dmi_uuid(self.root);
        let provider_id = self.runtime.provider_id.as_deref();
        let identity = NodeIdentity { name, provider_id, system_uuid: system_uuid.as_deref() };
        registration::node_problem(node, identity)
    }

    /// The object at `path`, or none for a 404. `if_forbidden` is what a 403 means for this path.
    async fn get<T: DeserializeOwned>(&self, path: &str, if_forbidden: Code) -> Result<Option<T>, Finding> {
        let error = match within(self.request_limit, self.client.get::<T>(path)).await {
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
