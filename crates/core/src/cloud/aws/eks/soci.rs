//! The SOCI snapshotter, which downloads and unpacks an image's layers in parallel. NodeConfig calls it `FastImagePull`.
//!
//! kubelet's pulls pass through the snapshotter, which is how that learns the logins for a registry.

use crate::cloud::MachinePlan;
use crate::config::Config;
use crate::facts::Facts;
use crate::model::finding::Code;
use crate::model::paths::{self, SOCI as UNIT};
use crate::unit::{service::Service, words};
use anyhow::Result;
use serde_json::{Value, json};

const KEY: &str = "containerd.soci";
pub const DECOMPRESSOR: &str = "/usr/bin/unpigz";
/// The EKS image keeps its sandbox image here too.
pub const SANDBOX_ARCHIVE: &str = "/etc/eks/pause.tar";
/// nodeadm uses the same path, so that its drop-in is replaced on a node where it has run.
pub const CONTAINERD_DROP_IN: &str = "/etc/systemd/system/containerd.service.d/10-soci-snapshotter.conf";
const CONFIG_FILE: &str = "/etc/soci-snapshotter-grpc/config.toml";
const SOCKET: &str = "/run/soci-snapshotter-grpc/soci-snapshotter-grpc.sock";

/// On a smaller machine nodeadm leaves SOCI off, since parallel pulls would starve the pods.
const FEWEST_CPUS: u32 = 4;
const LEAST_MEMORY_GIB: u64 = 7;

/// Whether the config asks for SOCI.
pub fn is_wanted(config: &Config) -> bool {
    config.containerd.soci == Some(true)
}

/// Whether the config asks for SOCI and the machine is large enough.
pub fn is_used(config: &Config, facts: &Facts) -> bool {
    // Facts that were recorded without the memory are judged by the cores: EC2 has no less than 7 GiB for 4 of them.
    let has_memory = facts.managed.memory_bytes.is_none_or(|bytes| bytes >= LEAST_MEMORY_GIB << 30);
    is_wanted(config) && facts.host.cpus >= FEWEST_CPUS && has_memory
}

/// Refuses SOCI where nodestrap would set up only a part of it.
pub fn check(config: &Config) -> Result<()> {
    if !is_wanted(config) {
        return Ok(());
    }
    if config.managed_cluster().is_none() {
        return Err(config.wrong(KEY, "it is for nodes of an EKS cluster; set cluster.eks-name, or remove it"));
    }
    if !config.manages_containerd() {
        return Err(config.wrong(KEY, "it changes containerd's config, so it cannot go with containerd.manage = false"));
    }
    Ok(())
}

pub fn kubelet_fields() -> Value {
    json!({"imageServiceEndpoint": format!("unix://{SOCKET}")})
}

/// The keys of containerd's config, in schema 3.
pub fn containerd_keys() -> Value {
    json!({
        "plugins": {"io.containerd.cri.v1.images": {"snapshotter": "soci", "disable_snapshot_annotations": false}},
        "proxy_plugins": {"soci": {"type": "snapshot", "address": SOCKET, "exports": {"root": paths::SOCI_DATA}}},
    })
}

/// Adds the snapshotter's own config, and the drop-in that ties containerd to it.
pub fn plan(plan: &mut MachinePlan, config: &Config, facts: &Facts, containerd_socket: &str) -> Result<()> {
    if !is_used(config, facts) {
        if is_wanted(config) {
            plan.notes.push(Code::PlanNote.found(format!(
                "{} is ignored, as by nodeadm: SOCI needs {FEWEST_CPUS} CPUs and {LEAST_MEMORY_GIB} GiB of memory",
                config.at(KEY)
            )));
        }
        return Ok(());
    }
    let remedy = "Start from an EKS image that has the SOCI snapshotter, or turn FastImagePull off.";
    if !Service::merge(UNIT, &facts.files).exists {
        plan.notes.push(Code::UnitMissing.found(format!("{UNIT} does not exist")).remedy(remedy));
    }
    if !facts.programs.contains(DECOMPRESSOR) {
        plan.notes.push(Code::ProgramMissing.found(format!("{DECOMPRESSOR} is not installed")).remedy(remedy));
    }

    let mut drop_in = format!("[Unit]\nRequires={UNIT}\nAfter={UNIT}\n");
    if facts.managed.has_sandbox_archive {
        drop_in += &format!("\n[Service]\nExecStartPost={}\n", import_command(containerd_socket));
    } else {
        let summary = format!("{SANDBOX_ARCHIVE} does not exist, so the sandbox image is not unpacked for SOCI");
        plan.notes.push(Code::PlanNote.found(summary));
    }
    plan.add_file_with_header(CONTAINERD_DROP_IN, &drop_in, &[paths::CONTAINERD]);
    let settings = toml::to_string(&snapshotter_settings(containerd_socket))?;
    plan.add_file_with_header(CONFIG_FILE, &settings, &[UNIT, paths::CONTAINERD]);
    Ok(())
}

/// The image's sandbox image is unpacked for overlayfs only, and no registry serves it, so no pod starts until it has
/// been imported for SOCI too. As a part of containerd's start, the import ends before kubelet starts.
fn import_command(containerd_socket: &str) -> String {
    let expands_variables = true;
    let address = words::argument(&format!("--address={containerd_socket}"), expands_variables);
    format!(
        "ctr {address} --namespace k8s.io images import --snapshotter soci --local --discard-unpacked-layers=false \
         {SANDBOX_ARCHIVE}"
    )
}

fn snapshotter_settings(containerd_socket: &str) -> Value {
    const UNLIMITED: i64 = -1;
    json!({
        "content_store": {"type": "containerd"},
        "cri_keychain": {"enable_keychain": true, "image_service_path": containerd_socket},
        "pull_modes": {"parallel_pull_unpack": {
            "enable": true,
            "discard_unpacked_layers": true,
            "concurrent_download_chunk_size": "16mb",
            "max_concurrent_downloads": UNLIMITED,
            "max_concurrent_downloads_per_image": 20,
            "max_concurrent_unpacks": UNLIMITED,
            "max_concurrent_unpacks_per_image": 12,
            "decompress_streams": {"gzip": {"path": DECOMPRESSOR, "args": ["-d", "-c"]}},
        }},
    })
}
