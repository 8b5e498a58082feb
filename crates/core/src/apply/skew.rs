//! Whether a kubelet that is about to be installed fits the cluster's API servers.

use crate::diagnose::api::version_skew;
use crate::model::finding::{Code, Finding};
use crate::model::{json, version::Version};
use serde_json::Value;
use std::net::{IpAddr, SocketAddr};

/// One answer to `/version`.
#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    /// The URL that was asked.
    pub address: String,
    pub version: Version,
}

/// The version whose API a server offers, from its answer to `/version`. It may emulate an older one than it is.
pub fn offered_version(reply: &Value) -> Option<Version> {
    let built = Version::parse(reply["gitVersion"].as_str()?)?;
    let emulated_minor = reply["emulationMinor"].as_str().and_then(|minor| minor.parse().ok());
    Some(match emulated_minor {
        Some(minor) if minor < built.minor => Version::new(built.major, minor, 0),
        _ => built,
    })
}

/// The API servers' own addresses, from the Endpoints object `default/kubernetes`.
pub fn endpoints(object: &Value) -> Vec<SocketAddr> {
    let mut found = Vec::new();
    for subset in json::items(&object["subsets"]) {
        let Some(port) = subset["ports"][0]["port"].as_u64().and_then(|port| u16::try_from(port).ok()) else {
            continue;
        };
        let addresses = json::items(&subset["addresses"]).iter().filter_map(|address| address["ip"].as_str());
        found.extend(addresses.filter_map(|ip| ip.parse::<IpAddr>().ok()).map(|ip| SocketAddr::new(ip, port)));
    }
    found
}

/// Refuses a kubelet that is newer than the oldest of the `servers`, or too far behind the newest.
pub fn check(kubelet: Version, servers: &[Server]) -> Option<Finding> {
    let oldest = servers.iter().min_by_key(|server| server.version)?;
    let newest = servers.iter().max_by_key(|server| server.version)?;
    let (server, relation, remedy) = if kubelet.minor > oldest.version.minor {
        (oldest, "newer than", "Upgrade every API server first.")
    } else {
        version_skew(kubelet, newest.version)?;
        (newest, "too far behind", "Choose a kubelet that is at most three minor releases older, or two before 1.25.")
    };
    let Server { address, version } = server;
    let summary = format!("kubelet {kubelet} would be {relation} the API server at {address}, which is {version}");
    Some(Code::VersionSkew.found(summary).remedy(remedy))
}
