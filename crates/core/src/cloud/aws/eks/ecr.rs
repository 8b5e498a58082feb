//! kubelet's logins for ECR, which it gets by running a credential provider.

use crate::cloud::CloudFile;
use crate::model::{json, paths};
use serde_json::json;

/// Where the EKS machine image has the provider.
pub const PROVIDER_PROGRAM: &str = "/etc/eks/image-credential-provider/ecr-credential-provider";
const PROVIDER_CONFIG: &str = "/etc/eks/image-credential-provider/config.json";

/// ECR's hosts in every partition of AWS.
const REGISTRIES: [&str; 12] = [
    "*.dkr.ecr.*.amazonaws.com",
    "*.dkr-ecr.*.on.aws",
    "*.dkr.ecr.*.amazonaws.com.cn",
    "*.dkr-ecr.*.on.amazonwebservices.com.cn",
    "*.dkr.ecr-fips.*.amazonaws.com",
    "*.dkr-ecr-fips.*.on.aws",
    "*.dkr.ecr.*.c2s.ic.gov",
    "*.dkr.ecr.*.sc2s.sgov.gov",
    "*.dkr.ecr.*.cloud.adc-e.uk",
    "*.dkr.ecr.*.csp.hci.ic.gov",
    "*.dkr.ecr.*.amazonaws.eu",
    "public.ecr.aws",
];
const DUAL_STACK_PUBLIC_REGISTRY: &str = "ecr-public.aws.com";

/// The minor versions of kubelet at which nodeadm changes what it writes.
const V1_API_SINCE: u32 = 27;
const DUAL_STACK_PUBLIC_REGISTRY_SINCE: u32 = 32;

/// The CredentialProviderConfig that makes this minor version of kubelet run `program` for images in ECR.
pub fn provider_config(program: &str, minor: u32) -> CloudFile {
    let mut registries = REGISTRIES.to_vec();
    if minor >= DUAL_STACK_PUBLIC_REGISTRY_SINCE {
        registries.push(DUAL_STACK_PUBLIC_REGISTRY);
    }
    let api_version = if minor >= V1_API_SINCE { "v1" } else { "v1alpha1" };
    let document = json!({
        "apiVersion": format!("kubelet.config.k8s.io/{api_version}"),
        "kind": "CredentialProviderConfig",
        "providers": [{
            "name": paths::file_name(program),
            "apiVersion": format!("credentialprovider.kubelet.k8s.io/{api_version}"),
            "defaultCacheDuration": "12h",
            "matchImages": registries,
        }],
    });
    CloudFile { path: PROVIDER_CONFIG, contents: json::pretty(&document) }
}
