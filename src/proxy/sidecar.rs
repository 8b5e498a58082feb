//! Adds the proxy to kube-apiserver's static pod, and points the pod's probes at it. Pure.

use super::route::{OWN_PATH, PATHS};
use nodestrap_core::config::{Proxy as Settings, check::listen_address};
use nodestrap_core::model::{args::Args, error::bad, json, paths};
use anyhow::Result;
use serde_json::{Value, json};
use std::collections::BTreeSet;

const NAME: &str = "nodestrap-proxy";
/// The user that the image runs as, and that must be able to read the certificates.
pub const USER_ID: u32 = 65532;

/// Puts an item into a list, in place of any of the same name.
fn put(list: &mut Value, item: Value) {
    let mut items = json::items(list).to_vec();
    match items.iter_mut().find(|old| old["name"] == item["name"]) {
        Some(old) => *old = item,
        None => items.push(item),
    }
    *list = items.into();
}

pub fn add(pod: &mut Value, image: &str, settings: &Settings) -> Result<()> {
    let position =
        json::items(&pod["spec"]["containers"]).iter().position(|container| container["name"] == "kube-apiserver");
    let Some(position) = position.filter(|_| pod["kind"] == "Pod" && pod["spec"]["hostNetwork"] == true) else {
        return Err(bad!("it must be a Pod with hostNetwork and a container named kube-apiserver"));
    };
    let listen = listen_address(&settings.listen).ok_or_else(|| bad!("proxy.listen is not an address"))?;
    let host = if listen.ip().is_unspecified() { "127.0.0.1".to_owned() } else { listen.ip().to_string() };
    let probe = |path: &str| json!({"scheme": "HTTP", "host": host, "port": listen.port(), "path": path});
    let server = &mut pod["spec"]["containers"][position];
    for kind in ["livenessProbe", "readinessProbe", "startupProbe"] {
        let path = server[kind]["httpGet"]["path"]
            .as_str()
            .filter(|path| PATHS.iter().any(|known| path.split('?').next() == Some(known)));
        if let Some(new) = path.map(probe) {
            server[kind]["httpGet"] = new;
        }
    }

    let words = ["command", "args"]
        .iter()
        .flat_map(|list| json::items(&server[*list]))
        .filter_map(|word| word.as_str().map(String::from));
    let flags = Args::parse(words);
    let is_default = settings.upstream == Settings::default().upstream;
    let bound = flags
        .last("bind-address")
        .and_then(|text| text.parse::<std::net::IpAddr>().ok())
        .filter(|address| !address.is_unspecified());
    let port = flags.last("secure-port").and_then(|port| port.parse().ok()).unwrap_or(6443);
    let upstream = if is_default {
        format!("https://{}", std::net::SocketAddr::new(bound.unwrap_or([127, 0, 0, 1].into()), port))
    } else {
        settings.upstream.clone()
    };
    // kubeadm's serving certificate does not cover 127.0.0.1, but it does cover the advertised address.
    let name = settings.server_name.as_deref().or(flags.last("advertise-address").filter(|_| is_default));
    let files =
        [("ca-cert", &settings.ca_cert), ("client-cert", &settings.client_cert), ("client-key", &settings.client_key)];
    let mut args = vec!["proxy".to_owned(), format!("--listen={listen}"), format!("--upstream={upstream}")];
    args.extend(
        files
            .iter()
            .map(|(flag, path)| format!("--{flag}={path}"))
            .chain(name.map(|name| format!("--server-name={name}"))),
    );

    if settings.tls_cert.is_some() {
        return Err(bad!("the sidecar serves kubelet's probes over plain HTTP; leave out proxy.tls-cert"));
    }
    // The container has no config, so the other keys go along as arguments.
    let (own, default) = (json!(settings), json!(Settings::default()));
    let changed = ["timeout", "allow-verbose", "allow-single-checks", "metrics-listen"]
        .into_iter()
        .filter(|key| own[key] != default[key]);
    args.extend(changed.map(|key| {
        format!("--set=proxy.{key}={}", own[key].as_str().map_or_else(|| own[key].to_string(), Into::into))
    }));

    // Directories, not files: a file that is mounted by itself stays the old one after a rotation.
    let directories: BTreeSet<&str> = files.iter().map(|(_, path)| paths::parent(path)).collect();
    let mut mounts = Vec::new();
    for (index, directory) in directories.into_iter().enumerate() {
        let name = format!("{NAME}-{index}");
        put(&mut pod["spec"]["volumes"], json!({"name": name, "hostPath": {"path": directory, "type": "Directory"}}));
        mounts.push(json!({"name": name, "mountPath": directory, "readOnly": true}));
    }
    let container = json!({
        "name": NAME,
        "image": image,
        "args": args,
        "volumeMounts": mounts,
        "livenessProbe": {"httpGet": probe(OWN_PATH), "timeoutSeconds": 5},
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}},
        "securityContext": {
            "runAsNonRoot": true, "runAsUser": USER_ID, "runAsGroup": USER_ID,
            "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]},
        },
    });
    put(&mut pod["spec"]["containers"], container);
    Ok(())
}
