//! Adds the proxy to kube-apiserver's static pod, and points the pod's probes at it. It does no I/O.

use anyhow::Result;
use nodestrap_core::config::{Config, Proxy as Settings};
use nodestrap_core::model::{args::Args, duration::Span, error::bad, json, paths};
use nodestrap_core::route::{OWN_PATH, PATHS};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

const CONTAINER_NAME: &str = "nodestrap-proxy";
/// The user that the image runs as, and that must be able to read the certificates.
pub const USER_ID: u32 = 65532;
/// kube-apiserver's default for `--secure-port`.
const DEFAULT_SECURE_PORT: u16 = 6443;
const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// Adds the proxy's container and volumes to the pod. Those of an earlier run are replaced, so it can be run again.
pub fn add(pod: &mut Value, image: &str, config: &Config) -> Result<()> {
    let mut settings = config.proxy.clone();
    let Some(position) = api_server_position(pod) else {
        return Err(bad!("it must be a Pod with hostNetwork and a container named kube-apiserver"));
    };
    if settings.tls.is_some() {
        return Err(bad!("the sidecar serves kubelet's probes over plain HTTP; leave out proxy.tls-cert"));
    }
    let api_server = &mut pod["spec"]["containers"][position];
    let longest_wait = redirect_probes(api_server, settings.listen);
    // If the proxy gave up before the probes do, kubelet would restart an API server that is only slow.
    if config.origins.of("proxy.timeout").is_none() && longest_wait.duration > settings.timeout.duration {
        settings.timeout = longest_wait;
    }
    let args = proxy_arguments(&settings, &command_line(api_server));
    let mounts = add_volumes(pod, &settings);
    let container = json!({
        "name": CONTAINER_NAME,
        "image": image,
        "args": args,
        "volumeMounts": mounts,
        "livenessProbe": {"httpGet": http_get(settings.listen, OWN_PATH), "timeoutSeconds": 5},
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}},
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": USER_ID,
            "runAsGroup": USER_ID,
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
    });
    put_by_name(&mut pod["spec"]["containers"], container);
    Ok(())
}

/// The place of kube-apiserver among the containers, if this is a Pod in the host's network.
fn api_server_position(pod: &Value) -> Option<usize> {
    if pod["kind"] != "Pod" || pod["spec"]["hostNetwork"] != true {
        return None;
    }
    json::items(&pod["spec"]["containers"]).iter().position(|container| container["name"] == "kube-apiserver")
}

/// Points at the proxy each of a container's probes that asks for a health endpoint. Returns the longest time for
/// which one of them waits.
fn redirect_probes(container: &mut Value, listen: SocketAddr) -> Span {
    let mut longest_seconds = 0;
    for probe in ["livenessProbe", "readinessProbe", "startupProbe"] {
        let Some(target) = container[probe]["httpGet"]["path"].as_str() else { continue };
        let path = target.split_once('?').map_or(target, |(path, _query)| path);
        if PATHS.contains(&path) {
            let action = http_get(listen, target);
            container[probe]["httpGet"] = action;
            longest_seconds = longest_seconds.max(container[probe]["timeoutSeconds"].as_u64().unwrap_or_default());
        }
    }
    Span::secs(longest_seconds)
}

/// The `httpGet` of a probe that asks the proxy for `path`.
fn http_get(listen: SocketAddr, path: &str) -> Value {
    let host = reachable_address(listen.ip());
    json!({"scheme": "HTTP", "host": host.to_string(), "port": listen.port(), "path": path})
}

/// The address at which this host reaches a server that is bound to `bound`.
fn reachable_address(bound: IpAddr) -> IpAddr {
    if bound.is_unspecified() { LOOPBACK } else { bound }
}

/// The flags in a container's `command` and `args`.
fn command_line(container: &Value) -> Args {
    let words = json::items(&container["command"]).iter().chain(json::items(&container["args"]));
    Args::parse(words.filter_map(Value::as_str).map(String::from))
}

/// The arguments of the proxy's container. It has no config file, so every setting goes along as an argument.
fn proxy_arguments(settings: &Settings, api_server_flags: &Args) -> Vec<String> {
    let defaults = Settings::default();
    let mut upstream = settings.upstream.text.clone();
    let mut server_name = settings.server_name.as_deref();
    // An upstream that was left at its default gives way to the address in kube-apiserver's own flags.
    if upstream == defaults.upstream.text {
        upstream = format!("https://{}", api_server_address(api_server_flags));
        // kubeadm's serving certificate does not cover 127.0.0.1, but it does cover the advertised address.
        server_name = server_name.or(api_server_flags.last("advertise-address"));
    }

    let mut args = vec![
        "proxy".to_owned(),
        format!("--listen={}", settings.listen),
        format!("--upstream={upstream}"),
        format!("--ca-cert={}", settings.ca_cert),
        format!("--client-cert={}", settings.client_cert),
        format!("--client-key={}", settings.client_key),
    ];
    if let Some(name) = server_name {
        args.push(format!("--server-name={name}"));
    }
    if settings.timeout != defaults.timeout {
        args.push(format!("--set=proxy.timeout={}", settings.timeout));
    }
    if settings.allow_verbose {
        args.push("--set=proxy.allow-verbose=true".to_owned());
    }
    if settings.allow_single_checks {
        args.push("--set=proxy.allow-single-checks=true".to_owned());
    }
    if let Some(address) = settings.metrics_listen {
        args.push(format!("--set=proxy.metrics-listen={address}"));
    }
    args
}

/// Where kube-apiserver's flags say that it can be reached from its own pod.
fn api_server_address(flags: &Args) -> SocketAddr {
    let bound = flags.last("bind-address").and_then(|text| text.parse::<IpAddr>().ok());
    let port = flags.last("secure-port").and_then(|text| text.parse::<u16>().ok());
    SocketAddr::new(bound.map_or(LOOPBACK, reachable_address), port.unwrap_or(DEFAULT_SECURE_PORT))
}

/// Adds a volume for each directory that holds one of the proxy's files, and returns the container's mounts.
/// Directories are mounted because a file that is mounted by itself stays the old one after a rotation.
fn add_volumes(pod: &mut Value, settings: &Settings) -> Vec<Value> {
    let files = [&settings.ca_cert, &settings.client_cert, &settings.client_key];
    let directories: BTreeSet<&str> = files.into_iter().map(|path| paths::parent(path)).collect();
    let mut mounts = Vec::new();
    for (index, directory) in directories.into_iter().enumerate() {
        let name = format!("{CONTAINER_NAME}-{index}");
        let volume = json!({"name": name, "hostPath": {"path": directory, "type": "Directory"}});
        put_by_name(&mut pod["spec"]["volumes"], volume);
        mounts.push(json!({"name": name, "mountPath": directory, "readOnly": true}));
    }
    mounts
}

/// Puts an item into a list, in place of any item of the same name.
fn put_by_name(list: &mut Value, item: Value) {
    let mut items = json::items(list).to_vec();
    match items.iter_mut().find(|old| old["name"] == item["name"]) {
        Some(old) => *old = item,
        None => items.push(item),
    }
    *list = items.into();
}
