//! Walks kubelet's way to the API server with kubelet's own credentials, since kubelet can be silent about it.

use crate::kube::{self, Kube, Source};
use crate::clients::{files::Root, reach, within};
use nodestrap_core::model::finding::{Code, Finding, rank};
use nodestrap_core::model::kubeconfig::{Kubeconfig, Pem};
use nodestrap_core::model::{cert::Cert, error::describe, json, proxy_env, text, version::Version};
use nodestrap_core::plan::Runtime;
use jiff::Timestamp;
use serde_json::Value;
use std::time::Duration;

const STEP: Duration = Duration::from_secs(3);

/// kubelet's client certificate, if it has one.
pub fn client_certificate(root: &Root, config: &Kubeconfig) -> Option<Cert> {
    Cert::first(&kube::pem(root, config.cert.as_ref()).ok()??).ok()
}

/// `plugin_limit` is how long a credential plugin may take.
pub async fn check(root: &Root, runtime: &Runtime, plugin_limit: Duration) -> Vec<Finding> {
    let Some(path) = &runtime.kubeconfig else { return Vec::new() };
    let own = kube::load(root, path);
    let cert = own.as_ref().ok().and_then(|config| client_certificate(root, config));
    let awaits_cert =
        own.as_ref().map_or(true, |config| matches!(&config.cert, Some(Pem::File(file)) if !root.exists(file)));
    let bootstrap = runtime.bootstrap_kubeconfig.as_ref().filter(|_| awaits_cert);
    let config = match bootstrap.map_or(own, |path| kube::load(root, path)) {
        Ok(config) => config,
        Err(error) => return vec![Code::CredentialsFile.found(describe(&error))],
    };
    let mut findings: Vec<Finding> = proxy_env::warning(&runtime.proxies, &config.server).into_iter().collect();
    let way = Way {
        client: Kube::new(Source::Fixed(config.clone().into()), root, &runtime.proxies),
        root,
        runtime,
        config,
        cert,
    };
    let walk = async {
        if let Some(exec) = &way.config.exec {
            let hung = |_| {
                Code::ExecFailed
                    .found(format!("the credential plugin {} gave no answer within {plugin_limit:?}", exec.command))
            };
            tokio::time::timeout(plugin_limit, way.client.sign_in())
                .await
                .map_err(hung)?
                .map_err(|error| Code::CredentialsFile.or_within(&error))?;
        }
        findings.extend(way.version().await?);
        if bootstrap.is_some() { way.request().await } else { way.node().await }
    };
    let stop = walk.await.err();
    findings.extend(stop.into_iter().chain(way.certificate()));
    rank(&mut findings);
    findings
}

struct Way<'a> {
    root: &'a Root,
    runtime: &'a Runtime,
    config: Kubeconfig,
    cert: Option<Cert>,
    client: Kube,
}

impl Way<'_> {
    /// None for 404. `forbidden` is what a 403 means here.
    async fn get(&self, path: &str, forbidden: Code) -> Result<Option<Value>, Finding> {
        let error = match within(STEP, self.client.get(path)).await {
            Ok(value) => return Ok(Some(value)),
            Err(error) => error,
        };
        let server = &self.config.server;
        let is_eks = self
            .config
            .exec
            .as_ref()
            .is_some_and(|exec| exec.args.iter().flatten().any(|word| word.starts_with("--cluster-name")));
        Err(match kube::status_of(&error) {
            Some(404) => return Ok(None),
            Some(401) if is_eks => {
                Code::EksRoleNotAdmitted.found(format!("{server} does not accept this instance's role (401)"))
            }
            Some(401) if self.config.token.is_some() => {
                Code::TokenRejected.found(format!("{server} does not accept kubelet's token (401)"))
            }
            Some(401) => {
                Code::ClientCertRejected.found(format!("{server} does not accept kubelet's credentials (401)"))
            }
            Some(403) => forbidden.found(describe(&error)),
            Some(_) => Code::ApiUnwell.found(describe(&error)),
            // It has just told its version, which takes no etcd.
            None if path != "/version" && error.chain().count() == 1 => {
                Code::ApiUnwell.found(format!("{server} is up, but gave {error} for {path}"))
            }
            None => reach::explain(&error, server, &self.runtime.proxies),
        })
    }

    fn certificate(&self) -> Option<Finding> {
        let (cert, now) = (self.cert.as_ref()?, Timestamp::now());
        if now < cert.not_before {
            return Some(Code::ClockWrong.found(format!(
                "this machine's clock says {now:.0}, but kubelet's certificate is valid only from {}",
                cert.not_before
            )));
        }
        if now > cert.not_after {
            return Some(Code::ClientCertExpired.found(format!(
                "kubelet's client certificate ended at {}, and the clock says {now:.0}",
                cert.not_after
            )));
        }
        // kubelet renews with at least a tenth of the lifetime left.
        let is_late = cert.not_after.duration_since(now) < cert.not_after.duration_since(cert.not_before) / 20;
        is_late.then(|| Code::CertExpiring.found(format!("kubelet's client certificate ends at {}", cert.not_after)))
    }

    async fn version(&self) -> Result<Option<Finding>, Finding> {
        let reply = self.get("/version", Code::ApiForbidden).await?.unwrap_or_default();
        let versions = reply["gitVersion"].as_str().and_then(Version::parse).zip(self.runtime.kubelet_version);
        let is_skewed = |(server, kubelet): &(Version, Version)| {
            kubelet.minor > server.minor || server.minor - kubelet.minor > if kubelet.minor < 25 { 2 } else { 3 }
        };
        Ok(versions.filter(is_skewed).map(|(server, kubelet)| {
            Code::VersionSkew.found(format!("kubelet is {kubelet} and the API server is {server}"))
        }))
    }

    /// What became of kubelet's request for a certificate.
    async fn request(&self) -> Result<(), Finding> {
        let list = self.get("/apis/certificates.k8s.io/v1/certificatesigningrequests?fieldSelector=spec.signerName%3Dkubernetes.io/kube-apiserver-client-kubelet", Code::CsrForbidden).await?;
        let (list, user) = (list.unwrap_or_default(), format!("system:node:{}", self.runtime.name));
        let ours = json::items(&list["items"]).iter().filter(|request| requested_name(request).as_ref() == Some(&user));
        let Some(request) = ours.max_by_key(|request| request["metadata"]["creationTimestamp"].as_str()) else {
            return Err(Code::NodeNotRegistered
                .found(format!("the token works, but kubelet has not asked for a certificate for {user}")));
        };
        let name = request["metadata"]["name"].as_str().unwrap_or_default();
        let has = |kind| !kube::condition(request, kind).is_null();
        Err(match () {
            () if has("Denied") || has("Failed") => {
                Code::CsrDenied.found(format!("the certificate request {name} was denied or could not be signed"))
            }
            () if !has("Approved") => {
                Code::CsrPending.found(format!("the certificate request {name} has not been approved"))
            }
            () if request["status"]["certificate"].is_null() => Code::CsrPending
                .found(format!("the certificate request {name} is approved but not signed"))
                .remedy("Check the controller manager and its --cluster-signing-* flags."),
            () => Code::NodeNotRegistered
                .found(format!("the certificate request {name} is signed, but kubelet has not fetched it")),
        })
    }

    async fn node(&self) -> Result<(), Finding> {
        let name = &self.runtime.name;
        let node = self.get(&format!("/api/v1/nodes/{name}"), Code::ApiForbidden).await?;
        let node = node.ok_or_else(|| {
            Code::NodeNotRegistered.found(format!("kubelet's credentials work, but there is no Node {name}"))
        })?;
        let differs = |theirs: &Value, ours: Option<&String>| {
            Some(
                theirs
                    .as_str()
                    .filter(|theirs| !theirs.is_empty() && ours.is_some_and(|ours| !ours.eq_ignore_ascii_case(theirs)))?
                    .to_owned(),
            )
        };
        let uuid = crate::facts::host::dmi_uuid(self.root);
        if let Some(other) = differs(&node["spec"]["providerID"], self.runtime.provider_id.as_ref())
            .or(differs(&node["status"]["nodeInfo"]["systemUUID"], uuid.as_ref()))
        {
            return Err(Code::NameTaken.found(format!("the Node {name} belongs to another machine, {other}")));
        }
        let ready = kube::condition(&node, "Ready");
        let message = ready["message"].as_str().unwrap_or("kubelet has not reported its state");
        let code = if message.contains("NetworkPluginNotReady") { Code::CniMissing } else { Code::NodeNotReady };
        if ready["status"] == "True" {
            Ok(())
        } else {
            Err(code.found(format!("the Node {name} is not Ready: {message}")))
        }
    }
}

fn requested_name(request: &Value) -> Option<String> {
    use x509_parser::prelude::{FromDer, X509CertificationRequest, parse_x509_pem};
    let (_, pem) = parse_x509_pem(&text::unbase64(request["spec"]["request"].as_str()?.as_bytes())?).ok()?;
    let (_, parsed) = X509CertificationRequest::from_der(&pem.contents).ok()?;
    parsed.certification_request_info.subject.iter_common_name().find_map(|name| name.as_str().ok().map(Into::into))
}
