//! The CA and the kubeconfig with which kubelet joins.

use super::fragment::{PUBLIC, ROOT_ONLY};
use super::{Fragment, Inputs};
use crate::config::{Access, Cluster, Exec, Login, Trust};
use crate::model::cert::{self, Cert};
use crate::model::kubeconfig::{Kubeconfig, Pem};
use crate::model::secret::{MASK, Secrets};
use crate::model::{kubeconfig_text, paths};
use anyhow::Result;
use serde_json::{Value, json};

const KUBECONFIG_KEY: &str = "cluster.kubeconfig";

/// How kubelet signs in to its cluster.
#[derive(Default)]
pub struct Join {
    pub fragment: Fragment,
    /// Why the credentials that kubelet has kept are not for this cluster or name, if they are not.
    pub foreign_credentials: Option<String>,
    /// The tokens that were read on the way.
    pub secrets: Secrets,
}

/// Where kubelet finds the cluster's CA, and what puts it there.
pub struct CaFile {
    pub path: String,
    pub fragment: Fragment,
}

/// Plans kubelet's kubeconfig. Without `[cluster]` there is nothing to plan, as something else joins the node.
pub fn plan(inputs: &Inputs, node_name: &str) -> Result<Join> {
    let Some(cluster) = &inputs.config.cluster else { return Ok(Join::default()) };
    let mut join = match &cluster.access {
        Access::Kubeconfig { path, .. } => with_ready_kubeconfig(inputs, path)?,
        Access::Server { login: Login::Exec(exec), .. } => with_plugin(cluster, exec_section(exec)),
        Access::Server { login: Login::Managed(managed), .. } => {
            let exec_section = managed.exec_section(inputs.config, inputs.facts)?;
            if let Some(path) = managed.bootstrap_kubeconfig() {
                return with_bootstrap_login(inputs, cluster, node_name, path, json!({"exec": exec_section}));
            }
            with_plugin(cluster, exec_section)
        }
        Access::Server { login: Login::Token(_) | Login::TokenFile(_), .. } => {
            return with_bootstrap_token(inputs, cluster, node_name);
        }
    };
    // kubeadm's drop-in names a bootstrap kubeconfig, which nothing writes without a token. An empty flag unsets it.
    if inputs.unit_args.last("bootstrap-kubeconfig").is_some() {
        join.fragment.add_flag("bootstrap-kubeconfig", "");
    }
    Ok(join)
}

/// kubelet uses the user's kubeconfig as it is.
fn with_ready_kubeconfig(inputs: &Inputs, path: &str) -> Result<Join> {
    let mut join = Join::default();
    // The file is read only to learn its token, so that output can mask it.
    let kubeconfig = read_kubeconfig(inputs, path)?;
    if let Some(kubeconfig) = kubeconfig
        && let Some(token) = &kubeconfig.token
    {
        join.secrets.add(token.expose());
    }
    join.fragment.add_flag("kubeconfig", path);
    Ok(join)
}

/// kubelet gets its credentials by running the program that a kubeconfig's `exec` section names.
fn with_plugin(cluster: &Cluster, exec_section: Value) -> Join {
    let text = kubeconfig_text::for_kubelet(cluster.server(), json!({"exec": exec_section}));
    let mut fragment = Fragment::default();
    fragment.add_file(paths::KUBECONFIG, text, ROOT_ONLY, &[paths::KUBELET]);
    fragment.add_flag("kubeconfig", paths::KUBECONFIG);
    Join { fragment, ..Join::default() }
}

/// kubelet trades a bootstrap token for a client certificate.
fn with_bootstrap_token(inputs: &Inputs, cluster: &Cluster, node_name: &str) -> Result<Join> {
    let Some(token) = inputs.facts.bootstrap_token(inputs.config)? else { return Ok(Join::default()) };
    let user = json!({"token": token});
    let mut join = with_bootstrap_login(inputs, cluster, node_name, paths::BOOTSTRAP_KUBECONFIG, user)?;
    join.secrets.add(&token);
    // The mask stands in for a token that this user may not read.
    if token.ends_with(MASK) {
        join.fragment.uncertain.push(paths::BOOTSTRAP_KUBECONFIG.into());
    }
    Ok(join)
}

/// kubelet logs in as `user`, by the kubeconfig at `path`, only to get a client certificate. It then writes its own
/// kubeconfig.
fn with_bootstrap_login(inputs: &Inputs, cluster: &Cluster, node_name: &str, path: &str, user: Value) -> Result<Join> {
    let mut join = Join::default();
    let text = kubeconfig_text::for_kubelet(cluster.server(), user);
    join.fragment.add_file(path, text, ROOT_ONLY, &[paths::KUBELET]);
    join.fragment.add_flag("bootstrap-kubeconfig", path);
    join.fragment.add_flag("kubeconfig", paths::KUBECONFIG);

    let ca = read_ca(inputs, cluster)?;
    join.foreign_credentials = inputs.facts.credentials.foreign(cluster.server(), ca.as_deref(), node_name);
    Ok(join)
}

/// The `exec` section of a kubeconfig for the user's credential plugin.
fn exec_section(exec: &Exec) -> Value {
    let variables: Vec<Value> = exec.env.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    json!({
        "apiVersion": exec.api_version,
        "command": exec.command,
        "args": exec.args,
        "env": variables,
        "interactiveMode": "Never",
    })
}

/// Plans the file that holds the cluster's CA.
pub fn plan_ca_file(inputs: &Inputs, cluster: &Cluster) -> Result<CaFile> {
    let certificates = read_ca(inputs, cluster)?;
    let mut ca = CaFile { path: paths::CA.into(), fragment: Fragment::default() };
    let user_file_is_at_ca_path = matches!(cluster.trust(), Some(Trust::File(path)) if path == paths::CA);
    if user_file_is_at_ca_path {
        return Ok(ca);
    }
    if let Some(certificates) = certificates {
        // A clean copy, so that kubelet never meets a byte order mark, and a change of the CA restarts it.
        ca.fragment.add_file(paths::CA, cert::to_pem(&certificates), PUBLIC, &[paths::KUBELET]);
        return Ok(ca);
    }
    let Some(kubeconfig_path) = cluster.kubeconfig() else {
        // The config names a CA that is not at hand: its file is unreadable, or it is yet to be fetched by its hash.
        ca.fragment.uncertain.push(paths::CA.into());
        return Ok(ca);
    };
    match read_kubeconfig(inputs, kubeconfig_path)? {
        Some(Kubeconfig { ca: Some(Pem::File(path)), .. }) => ca.path = path,
        Some(_) => {
            let why = format!("{kubeconfig_path} names no CA; add cluster.ca-data or ca-file");
            return Err(inputs.config.wrong(KUBECONFIG_KEY, why));
        }
        // The unreadable kubeconfig may hold the CA, or may name a file, whose path would go into kubelet's config.
        None => ca.fragment.uncertain = vec![paths::CA.into(), paths::KUBELET_CONFIG.into()],
    }
    Ok(ca)
}

/// The cluster's CA. None if it cannot be read, or is a file that only a ready kubeconfig names.
fn read_ca(inputs: &Inputs, cluster: &Cluster) -> Result<Option<Vec<Cert>>> {
    let Inputs { config, facts, .. } = *inputs;
    let parse = |key: &str, data: Option<&str>| -> Result<Option<Vec<Cert>>> {
        data.map(Cert::from_data).transpose().map_err(|why| config.wrong(key, why))
    };
    match cluster.trust() {
        Some(Trust::File(path)) => parse("cluster.ca-file", facts.input(config, "cluster.ca-file", path)?),
        Some(Trust::Certificates(certificates)) => Ok(Some(certificates.clone())),
        Some(Trust::Hash(_)) => parse("cluster.ca-hash", facts.discovered_ca.as_deref()),
        None => {
            let Some(path) = cluster.kubeconfig() else { return Ok(None) };
            match read_kubeconfig(inputs, path)?.and_then(|kubeconfig| kubeconfig.ca) {
                Some(Pem::Inline(pem)) => parse(KUBECONFIG_KEY, Some(&pem)),
                Some(Pem::File(_)) | None => Ok(None),
            }
        }
    }
}

/// The kubeconfig that `cluster.kubeconfig` names. None if this user may not read it.
fn read_kubeconfig(inputs: &Inputs, path: &str) -> Result<Option<Kubeconfig>> {
    let Some(text) = inputs.facts.input(inputs.config, KUBECONFIG_KEY, path)? else { return Ok(None) };
    let refusal = |why: anyhow::Error| inputs.config.wrong(KUBECONFIG_KEY, format!("{path}: {why}"));
    let kubeconfig = Kubeconfig::parse(text, path).map_err(refusal)?;
    Kubeconfig::check(text).map_err(refusal)?;
    Ok(Some(kubeconfig))
}
