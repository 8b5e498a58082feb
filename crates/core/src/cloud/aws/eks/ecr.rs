//! kubelet's logins for ECR, which it gets by running a credential provider.

use crate::cloud::registry_logins::Provider;

/// Where the EKS machine image has the provider.
pub const PROVIDER_PROGRAM: &str = "/etc/eks/image-credential-provider/ecr-credential-provider";
pub const PROVIDER_CONFIG: &str = "/etc/eks/image-credential-provider/config.json";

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

/// The minor version of kubelet from which nodeadm lists that host.
const DUAL_STACK_PUBLIC_REGISTRY_SINCE: u32 = 32;

pub(in crate::cloud) fn provider(minor: u32) -> Provider {
    let mut registries = Vec::from(REGISTRIES.map(String::from));
    if minor >= DUAL_STACK_PUBLIC_REGISTRY_SINCE {
        registries.push(DUAL_STACK_PUBLIC_REGISTRY.into());
    }
    Provider { registries, cache: "12h", args: &[] }
}
