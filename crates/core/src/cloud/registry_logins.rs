//! The config that has kubelet run the clouds' image credential providers.

use super::{CloudFile, aws::eks::ecr, azure, gce};
use crate::model::{json, paths};
use serde_json::json;

const CONFIG: &str = "/etc/kubernetes/image-credential-providers.json";
/// The first kubelet that has version 1 of the providers' API, as nodeadm counts.
const V1_API_SINCE: u32 = 27;

/// A cloud's service for images.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Registry {
    Ecr,
    Acr,
    Google,
}

/// How kubelet is to run one provider.
pub(super) struct Provider {
    pub registries: Vec<String>,
    pub cache: &'static str,
    pub args: &'static [&'static str],
}

/// The CredentialProviderConfig that makes this minor version of kubelet run each of the `programs` for its registry.
pub fn credential_provider_config(programs: &[(Registry, &str)], minor: u32) -> CloudFile {
    let api_version = if minor >= V1_API_SINCE { "v1" } else { "v1alpha1" };
    let mut entries = Vec::new();
    for (registry, program) in programs {
        let provider = match registry {
            Registry::Ecr => ecr::provider(minor),
            Registry::Acr => azure::registry_provider(),
            Registry::Google => gce::registry_provider(),
        };
        let mut entry = json!({
            "name": paths::file_name(program),
            "apiVersion": format!("credentialprovider.kubelet.k8s.io/{api_version}"),
            "defaultCacheDuration": provider.cache,
            "matchImages": provider.registries,
        });
        if !provider.args.is_empty() {
            entry["args"] = json!(provider.args);
        }
        entries.push(entry);
    }
    let document = json!({
        "apiVersion": format!("kubelet.config.k8s.io/{api_version}"),
        "kind": "CredentialProviderConfig",
        "providers": entries,
    });
    // Scripts on the EKS image expect the file where nodeadm has it.
    let path = if matches!(programs, [(Registry::Ecr, _)]) { ecr::PROVIDER_CONFIG } else { CONFIG };
    CloudFile { path, contents: json::pretty(&document) }
}
