//! `[cluster]`: where the API server is, why the node trusts it, and how the node signs in.

use super::values::{AsWritten, api_server_url, check_path};
use crate::cloud::ManagedCluster;
use crate::config::{Origins, keys, nodeconfig};
use crate::image::reference;
use crate::model::{cert::Cert, fault::Faults, secret::Secret};
use anyhow::Result;
use ipnet::IpNet;
use url::Url;

/// What a message says of a text that is not a bootstrap token.
pub const TOKEN_FORM: &str = "a bootstrap token is 6 lower-case letters or digits, a dot, and 16 more";
const TOKEN_ID_LENGTH: usize = 6;
const TOKEN_SECRET_LENGTH: usize = 16;

/// The length of `sha256:` and 64 hex digits.
const CA_HASH_LENGTH: usize = 71;

/// The cluster's DNS is the tenth address of the service range, so the range needs at least 2^4 addresses.
const FEWEST_HOST_BITS: u8 = 4;

/// The cluster that the node joins.
#[derive(Clone, Debug)]
pub struct Cluster {
    pub access: Access,
    /// The first range of `service-cidr`, with its host bits cleared.
    pub service_range: Option<IpNet>,
    /// Whether any range of `service-cidr` is IPv6.
    pub has_ipv6_services: bool,
}

/// Where kubelet's kubeconfig comes from.
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "a process holds one config, so its size does not matter")]
pub enum Access {
    /// nodestrap writes the kubeconfig from these parts.
    Server { url: AsWritten<Url>, trust: Trust, login: Login },
    /// The user supplies a kubeconfig, and may name the API server and the CA as well.
    Kubeconfig { path: String, url: Option<AsWritten<Url>>, trust: Option<Trust> },
}

/// How the node knows the cluster's CA.
#[derive(Clone, Debug)]
pub enum Trust {
    /// The path of a PEM file.
    File(String),
    Certificates(Vec<Cert>),
    /// One or more hashes, of which the CA's public key must have one. Each is `sha256:` and hex digits in lower case.
    /// The CA itself is fetched from cluster-info.
    Hash(Vec<String>),
}

/// How kubelet signs in to the API server.
#[derive(Clone, Debug)]
pub enum Login {
    /// A bootstrap token, without surrounding whitespace.
    Token(Secret),
    /// The path of a file that holds a bootstrap token.
    TokenFile(String),
    /// A credential plugin.
    Exec(keys::Exec),
    /// The machine's identity in the cloud that runs the cluster.
    Managed(ManagedCluster),
}

impl Cluster {
    /// The API server's URL, as the user wrote it.
    pub fn server(&self) -> Option<&str> {
        match &self.access {
            Access::Server { url, .. } => Some(&url.text),
            Access::Kubeconfig { url, .. } => url.as_ref().map(|url| url.text.as_str()),
        }
    }

    /// None only where the user's kubeconfig is left to name the CA.
    pub fn trust(&self) -> Option<&Trust> {
        match &self.access {
            Access::Server { trust, .. } => Some(trust),
            Access::Kubeconfig { trust, .. } => trust.as_ref(),
        }
    }

    /// None where the user's kubeconfig holds the login.
    pub fn login(&self) -> Option<&Login> {
        match &self.access {
            Access::Server { login, .. } => Some(login),
            Access::Kubeconfig { .. } => None,
        }
    }

    /// The path of the kubeconfig that the user supplies.
    pub fn kubeconfig(&self) -> Option<&str> {
        match &self.access {
            Access::Server { .. } => None,
            Access::Kubeconfig { path, .. } => Some(path),
        }
    }

    /// Checks which keys are set, and the value of each. The error holds every fault.
    pub(super) fn parse(raw: &keys::Cluster, origins: &Origins) -> Result<Self> {
        let mut faults = Faults::default();
        faults.check(check_combination(raw, origins));
        let url = raw
            .api_server
            .as_deref()
            .and_then(|text| faults.check(api_server_url("cluster.api-server", text, origins)));
        let trust = faults.check(parse_trust(raw, origins)).flatten();
        let token = raw.bootstrap_token.as_ref().and_then(|token| faults.check(parse_token(token, origins)));
        let service_ranges = raw
            .service_cidr
            .as_ref()
            .and_then(|text| faults.check(parse_service_ranges(text, origins)))
            .unwrap_or_default();
        let other_login = faults.check(parse_other_login(raw, origins)).flatten();
        faults.check(check_path("cluster.ca-file", raw.ca_file.as_deref(), origins));
        faults.check(check_path("cluster.bootstrap-token-file", raw.bootstrap_token_file.as_deref(), origins));
        faults.check(check_path("cluster.kubeconfig", raw.kubeconfig.as_deref(), origins));
        faults.into_result()?;

        let login = token.map(Login::Token).or(other_login);
        let access = match (raw.kubeconfig.clone(), url, trust, login) {
            (Some(path), url, trust, _) => Access::Kubeconfig { path, url, trust },
            (None, Some(url), Some(trust), Some(login)) => Access::Server { url, trust, login },
            _ => unreachable!("check_combination refuses a table that lacks a server, a CA or a login"),
        };
        Ok(Self {
            access,
            service_range: service_ranges.first().map(IpNet::trunc),
            has_ipv6_services: service_ranges.iter().any(|range| range.addr().is_ipv6()),
        })
    }
}

/// Whether a text has the form that [`TOKEN_FORM`] describes.
pub fn is_bootstrap_token(text: &str) -> bool {
    let is_part = |part: &str, length: usize| {
        part.len() == length && part.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
    };
    text.split_once('.')
        .is_some_and(|(id, secret)| is_part(id, TOKEN_ID_LENGTH) && is_part(secret, TOKEN_SECRET_LENGTH))
}

/// Refuses keys that exclude each other, and a table that lacks a server, a CA or a login.
fn check_combination(raw: &keys::Cluster, origins: &Origins) -> Result<()> {
    let trust_key = at_most_one_of(&["ca-file", "ca-data", "ca-hash"], origins)?;
    if origins.is_from_nodeconfig("cluster") {
        nodeconfig::check_required_cluster_fields(raw, origins)?;
    }
    if raw.eks_name.is_some() && raw.service_cidr.is_none() {
        return Err(origins.wrong("cluster", "add service-cidr; on EKS it has no default"));
    }

    let login_keys = ["bootstrap-token", "bootstrap-token-file", "eks-name", "kubeconfig", "exec"];
    if at_most_one_of(&login_keys, origins)?.is_none() {
        let why = "add one of bootstrap-token, bootstrap-token-file, eks-name, kubeconfig and exec";
        return Err(origins.wrong("cluster", why));
    }
    // A kubeconfig can name the server and the CA itself.
    if raw.kubeconfig.is_some() {
        return Ok(());
    }
    if raw.api_server.is_none() {
        return Err(origins.wrong("cluster", "add api-server"));
    }
    if trust_key.is_none() {
        return Err(origins.wrong("cluster", "add one of ca-file, ca-data and ca-hash"));
    }
    Ok(())
}

/// Which of these keys of `[cluster]` is set. Two of them are an error.
fn at_most_one_of(names: &[&'static str], origins: &Origins) -> Result<Option<&'static str>> {
    let table = &origins.merged["cluster"];
    let mut set_names = names.iter().copied().filter(|name| !table[*name].is_null());
    let Some(first) = set_names.next() else { return Ok(None) };
    if let Some(second) = set_names.next() {
        let first_place = origins.at(&format!("cluster.{first}"));
        return Err(origins.wrong(&format!("cluster.{second}"), format!("it cannot go with {first_place}; keep one")));
    }
    Ok(Some(first))
}

/// The trust that `ca-hash`, `ca-data` or `ca-file` gives, of which at most one is set.
fn parse_trust(raw: &keys::Cluster, origins: &Origins) -> Result<Option<Trust>> {
    if let Some(written) = &raw.ca_hash {
        let hashes = parse_ca_hashes(written, origins)?;
        if raw.bootstrap_token.is_none() && raw.bootstrap_token_file.is_none() {
            return Err(origins.wrong("cluster.ca-hash", "it needs a bootstrap token; without one, give ca-data"));
        }
        return Ok(Some(Trust::Hash(hashes)));
    }
    if let Some(data) = &raw.ca_data {
        let certificates = Cert::from_data(data).map_err(|why| origins.wrong("cluster.ca-data", why))?;
        return Ok(Some(Trust::Certificates(certificates)));
    }
    Ok(raw.ca_file.clone().map(Trust::File))
}

/// The hashes in `ca-hash`. As with kubeadm's flag, one text may hold several, with commas between them.
fn parse_ca_hashes(written: &keys::CaHashes, origins: &Origins) -> Result<Vec<String>> {
    let texts = match written {
        keys::CaHashes::Text(text) => std::slice::from_ref(text),
        keys::CaHashes::List(texts) => texts.as_slice(),
    };
    let hashes: Vec<String> =
        texts.iter().flat_map(|text| text.split(',')).map(|hash| hash.trim().to_lowercase()).collect();
    // A CA's hash has the form of an image's digest. The length rules out the digests other than SHA-256.
    let is_hash = |hash: &String| hash.len() == CA_HASH_LENGTH && reference::is_digest(hash);
    if hashes.is_empty() || !hashes.iter().all(is_hash) {
        return Err(origins.wrong("cluster.ca-hash", "write `sha256:` and 64 hex digits, as kubeadm prints it"));
    }
    Ok(hashes)
}

/// The bootstrap token without the whitespace that pasting adds.
fn parse_token(written: &Secret, origins: &Origins) -> Result<Secret> {
    let token = written.expose().trim();
    if !is_bootstrap_token(token) {
        return Err(origins.wrong("cluster.bootstrap-token", TOKEN_FORM));
    }
    Ok(Secret::from(token.to_owned()))
}

/// The ranges of `service-cidr`, which a dual-stack cluster separates by a comma.
fn parse_service_ranges(text: &str, origins: &Origins) -> Result<Vec<IpNet>> {
    let ranges: Option<Vec<IpNet>> = text.split(',').map(|range| range.trim().parse().ok()).collect();
    let is_large_enough = |range: &IpNet| range.max_prefix_len() - range.prefix_len() >= FEWEST_HOST_BITS;
    match ranges {
        Some(ranges) if ranges.first().is_some_and(is_large_enough) => Ok(ranges),
        _ => Err(origins.wrong("cluster.service-cidr", "write a range of at least 16 addresses, such as 10.96.0.0/12")),
    }
}

/// The login that `eks-name`, `exec` or `bootstrap-token-file` gives, of which at most one is set.
fn parse_other_login(raw: &keys::Cluster, origins: &Origins) -> Result<Option<Login>> {
    if let Some(name) = &raw.eks_name {
        return Ok(Some(Login::Managed(parse_eks_cluster(name, raw, origins)?)));
    }
    if raw.eks_outpost {
        return Err(origins.wrong("cluster.eks-outpost", "it needs eks-name"));
    }
    if let Some(exec) = &raw.exec {
        if exec.command.is_empty() {
            return Err(origins.wrong("cluster.exec", "add command"));
        }
        if !exec.api_version.starts_with("client.authentication.k8s.io/v1") {
            let why = "write client.authentication.k8s.io/v1 or its v1beta1";
            return Err(origins.wrong("cluster.exec.api-version", why));
        }
        return Ok(Some(Login::Exec(exec.clone())));
    }
    Ok(raw.bootstrap_token_file.clone().map(Login::TokenFile))
}

fn parse_eks_cluster(name: &str, raw: &keys::Cluster, origins: &Origins) -> Result<ManagedCluster> {
    // The name and the ID each go into an HTTP header, and onto a command line.
    let is_word = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(|c| c.is_ascii_graphic())
    };
    if !is_word(name) {
        return Err(origins.wrong("cluster.eks-name", "give the cluster's name"));
    }
    let outpost_id = match &raw.eks_id {
        _ if !raw.eks_outpost => None,
        Some(id) if is_word(id) => Some(id.clone()),
        Some(_) => return Err(origins.wrong("cluster.eks-id", "give the cluster's ID")),
        None => {
            let why = "it needs the cluster's ID; add cluster.eks-id, which is spec.cluster.id in a NodeConfig";
            return Err(origins.wrong("cluster.eks-outpost", why));
        }
    };
    Ok(ManagedCluster::Eks { name: name.to_owned(), outpost_id })
}
