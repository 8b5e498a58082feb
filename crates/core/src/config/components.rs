//! The keys of `[components]`, as users write them. Doc comments here are published in the JSON Schema and the manual.

use super::table::table;
use crate::model::duration::Span;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

table! {
    Components {
        /// http://, https:// or file:// URLs to try in order. A file lies at MIRROR/HOST/PATH of its own URL. A later
        /// file replaces this list.
        mirrors: Vec<String>,
        /// Whether a file's own URL is tried after the mirrors.
        upstream: bool = true,
        /// A file with CAs to trust for downloads, beside the system's.
        ca_file: Option<String>,
        /// How long a download may receive nothing. A slow download has no limit while it makes progress.
        stall_timeout: Span = Span::secs(20),
        /// kubelet.
        kubelet: Option<Component>,
        /// containerd, with its shim and ctr. It gets a unit where the machine has none.
        containerd: Option<Component>,
        /// runc.
        runc: Option<Component>,
        /// The reference CNI plugins, which appear in /opt/cni/bin.
        cni_plugins: Option<Component>,
        /// crictl.
        crictl: Option<Component>,
        /// The image credential provider for Amazon ECR.
        credential_provider: Option<Component>,
        /// The image credential provider for Azure Container Registry.
        acr_credential_provider: Option<Component>,
        /// The image credential provider for Google's registries.
        gcp_credential_provider: Option<Component>,
    }
}

table! {
    Component {
        /// The whole version, such as "1.34.3". Required.
        version: Option<String>,
        /// The download's SHA-256, or a table of them such as { amd64 = "…", arm64 = "…" }. Required unless `image` is
        /// given; `nodestrap components pin` prints it.
        sha256: Option<Hashes>,
        /// The download's URL, which takes {version} and {arch}. Default: the publisher's.
        url: Option<String>,
        /// For containerd only: take the static build, which needs no particular glibc and has a hash of its own.
        #[serde(rename = "static")]
        is_static: bool,
        /// In place of url and sha256: an image with a digest, which takes {version} and {arch} and goes through
        /// [images].
        image: Option<String>,
        /// The program's path in the image; for containerd and cni-plugins, the directory of their programs.
        path: Option<String>,
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a hash, or a table of hashes by architecture")]
pub enum Hashes {
    Text(String),
    ByArch(BTreeMap<String, String>),
}
