//! The programs that nodestrap installs: where each is published, what it holds, and where it lies on the node.

pub mod checksums;
pub mod fitness;
pub mod members;
pub mod retention;
mod switch;
mod wanted;

use crate::model::{paths, version::Version};
use crate::state::Entry;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
pub use switch::Switch;
pub use wanted::{Origin, Wanted, locations, mirror_path};

/// The architectures for which `components pin` looks up hashes.
pub const ARCHITECTURES: [&str; 2] = ["amd64", "arm64"];
/// The length of a SHA-256 in hexadecimal.
pub const HASH_DIGITS: usize = 64;

pub const SHIM: &str = "containerd-shim-runc-v2";
const ECR_PROVIDER: &str = "ecr-credential-provider";

/// The plugins in the publisher's archive. A plan shows these until the archive itself is in the store.
const USUAL_CNI_PLUGINS: &str = "bandwidth bridge dhcp dummy firewall host-device host-local ipvlan loopback macvlan \
    portmap ptp sbr static tap tuning vlan vrf";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Component {
    Kubelet,
    Containerd,
    Runc,
    CniPlugins,
    Crictl,
    /// The one for ECR.
    CredentialProvider,
    AcrCredentialProvider,
    GcpCredentialProvider,
}

impl Component {
    pub const ALL: [Self; 8] = [
        Self::Kubelet,
        Self::Containerd,
        Self::Runc,
        Self::CniPlugins,
        Self::Crictl,
        Self::CredentialProvider,
        Self::AcrCredentialProvider,
        Self::GcpCredentialProvider,
    ];

    /// The name of its table below `[components]`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Kubelet => "kubelet",
            Self::Containerd => "containerd",
            Self::Runc => "runc",
            Self::CniPlugins => "cni-plugins",
            Self::Crictl => "crictl",
            Self::CredentialProvider => "credential-provider",
            Self::AcrCredentialProvider => "acr-credential-provider",
            Self::GcpCredentialProvider => "gcp-credential-provider",
        }
    }

    /// The config key of one of its settings.
    pub fn key(self, setting: &str) -> String {
        format!("components.{self}.{setting}")
    }

    /// The publisher's URL, with the placeholders `{version}` and `{arch}`.
    pub fn default_url(self, is_static: bool) -> String {
        let on_github = |repository: &str, file: &str| {
            format!("https://github.com/{repository}/releases/download/v{{version}}/{file}")
        };
        match self {
            Self::Kubelet => "https://dl.k8s.io/release/v{version}/bin/linux/{arch}/kubelet".into(),
            Self::Containerd if is_static => {
                on_github("containerd/containerd", "containerd-static-{version}-linux-{arch}.tar.gz")
            }
            Self::Containerd => on_github("containerd/containerd", "containerd-{version}-linux-{arch}.tar.gz"),
            Self::Runc => on_github("opencontainers/runc", "runc.{arch}"),
            Self::CniPlugins => on_github("containernetworking/plugins", "cni-plugins-linux-{arch}-v{version}.tgz"),
            Self::Crictl => on_github("kubernetes-sigs/cri-tools", "crictl-v{version}-linux-{arch}.tar.gz"),
            Self::CredentialProvider => format!(
                "https://artifacts.k8s.io/binaries/cloud-provider-aws/v{{version}}/linux/{{arch}}/{ECR_PROVIDER}-linux-{{arch}}"
            ),
            Self::AcrCredentialProvider => {
                on_github("kubernetes-sigs/cloud-provider-azure", "azure-acr-credential-provider-linux-{arch}")
            }
            Self::GcpCredentialProvider => {
                "https://artifacts.k8s.io/binaries/cloud-provider-gcp/v{version}/auth-provider-gcp/linux/{arch}/auth-provider-gcp".into()
            }
        }
    }

    /// The directory of its archive that holds the programs. None if it is published as the bare program.
    pub fn directory_in_archive(self) -> Option<&'static str> {
        match self {
            Self::Containerd => Some("bin"),
            Self::CniPlugins | Self::Crictl => Some(""),
            _ => None,
        }
    }

    /// Whether it is several programs, so that its `path` in an image names a directory.
    pub fn has_several_programs(self) -> bool {
        matches!(self, Self::Containerd | Self::CniPlugins)
    }

    /// The programs without which it is of no use. There are none for the CNI plugins, of which any may be left out.
    pub fn required_programs(self) -> &'static [&'static str] {
        match self {
            Self::Kubelet => &["kubelet"],
            Self::Containerd => &["containerd", SHIM],
            Self::Runc => &["runc"],
            Self::CniPlugins => &[],
            Self::Crictl => &["crictl"],
            Self::CredentialProvider => &[ECR_PROVIDER],
            Self::AcrCredentialProvider => &["acr-credential-provider"],
            Self::GcpCredentialProvider => &["gcp-credential-provider"],
        }
    }

    /// The programs that its publisher ships.
    pub fn usual_programs(self) -> Vec<&'static str> {
        match self {
            Self::Containerd => vec!["containerd", SHIM, "ctr"],
            Self::CniPlugins => USUAL_CNI_PLUGINS.split_whitespace().collect(),
            _ => self.required_programs().to_vec(),
        }
    }

    /// The link by which one of its programs is run.
    pub fn link(self, program: &str) -> String {
        let directory = if self == Self::CniPlugins { paths::CNI_PLUGINS } else { paths::PROGRAMS };
        format!("{directory}/{program}")
    }
}

impl fmt::Display for Component {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// One version of a component with exact contents. Its directory in the store is named `COMPONENT-VERSION-HASH`.
///
/// The version is part of the name, so that a config whose version was raised without its hash cannot pass the old
/// program off as the new one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Build {
    pub component: Component,
    /// As the publisher writes it, without a leading `v`.
    pub version: String,
    /// The SHA-256 of the download; or for a program out of an image, of the image's digest, the path and the
    /// architecture.
    pub hash: String,
}

impl Build {
    /// The build that has this directory name in the store, if any does.
    pub fn parse(name: &str) -> Option<Self> {
        let (start, hash) = name.rsplit_once('-')?;
        let after_name = |component: Component| Some((component, start.strip_prefix(&format!("{component}-"))?));
        let (component, version) = Component::ALL.into_iter().find_map(after_name)?;
        let is_valid = is_hash(hash) && parse_version(version).is_some();
        is_valid.then(|| Self { component, version: version.to_owned(), hash: hash.to_owned() })
    }

    /// The build whose directory holds this path, if any does.
    pub fn holding(path: &str) -> Option<Self> {
        let below_store = path.strip_prefix(paths::STORE)?.strip_prefix('/')?;
        Self::parse(below_store.split('/').next()?)
    }

    fn directory_name(&self) -> String {
        format!("{}-{}-{}", self.component, self.version, self.hash)
    }

    pub fn directory(&self) -> String {
        format!("{}/{}", paths::STORE, self.directory_name())
    }

    pub fn path_of(&self, program: &str) -> String {
        format!("{}/{program}", self.directory())
    }

    pub fn release(&self) -> Option<Version> {
        Version::parse(&self.version)
    }
}

impl fmt::Display for Build {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.component, self.version)
    }
}

impl TryFrom<String> for Build {
    type Error = String;
    fn try_from(name: String) -> Result<Self, String> {
        Self::parse(&name).ok_or_else(|| format!("{name:?} names no stored component"))
    }
}

impl From<Build> for String {
    fn from(build: Build) -> Self {
        build.directory_name()
    }
}

/// What the machine has of components. It is part of the facts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Observed {
    /// The builds that are whole in the store, each with the names of its programs.
    pub stored: BTreeMap<Build, BTreeSet<String>>,
    /// The names in the CNI directory that are someone else's.
    pub foreign_plugins: BTreeSet<String>,
    /// Those of [`HOST_TOOLS`] that are not installed.
    pub missing_tools: BTreeSet<String>,
}

impl Observed {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// A program that a node needs from its distribution.
pub struct HostTool {
    pub program: &'static str,
    pub needed_by: &'static str,
    pub deb: &'static str,
    pub rpm: &'static str,
}

pub const HOST_TOOLS: [HostTool; 3] = [
    HostTool { program: "iptables", needed_by: "kubelet and the CNI plugins", deb: "iptables", rpm: "iptables-nft" },
    HostTool { program: "conntrack", needed_by: "kube-proxy before 1.32", deb: "conntrack", rpm: "conntrack-tools" },
    HostTool { program: "mount", needed_by: "kubelet, for pods' volumes", deb: "mount", rpm: "util-linux" },
];

/// Whether a text is a SHA-256 in lower-case hexadecimal.
pub fn is_hash(text: &str) -> bool {
    text.len() == HASH_DIGITS && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Reads a whole version such as `1.34.3` or `2.2.0-rc.1`, if it can stand in a URL, a path and a unit as it is.
pub fn parse_version(text: &str) -> Option<Version> {
    const LONGEST: usize = 64;
    let is_plain = text.len() <= LONGEST && text.chars().all(|c| c.is_ascii_alphanumeric() || ".+_~-".contains(c));
    let version = Version::parse(text)?;
    (is_plain && text.starts_with(&version.to_string())).then_some(version)
}

/// Whether `found` at `path` is a CNI plugin that someone else has installed. Network add-ons put their own builds in
/// the place of ours, and rely on them, so such a plugin is neither replaced nor removed.
pub fn is_foreign_plugin(path: &str, found: &Entry) -> bool {
    if paths::parent(path) != paths::CNI_PLUGINS {
        return false;
    }
    match found {
        Entry::Absent => false,
        Entry::File { .. } => true,
        Entry::Link { target } => Build::holding(target).is_none(),
    }
}
