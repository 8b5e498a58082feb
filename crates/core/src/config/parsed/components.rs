//! `[components]`: the programs to install, and where they come from.

use super::values::{AsWritten, check_path, server_url};
use super::{Config, keys};
use crate::components::{self, Component};
use crate::config::{Origins, components as raw};
use crate::image::{self, Reference};
use crate::model::{duration::Span, fault::Faults, version::Version};
use anyhow::Result;
use std::collections::BTreeMap;
use url::Url;

/// Stands in for the machine's architecture, which is not known while the config is parsed.
const ANY_ARCH: &str = "amd64";
const URL_FORM: &str = "write an http://, https:// or file:/// URL, without a password or a query";

/// Each key is described on `config::components::Components`.
#[derive(Clone, Debug)]
pub struct Components {
    pub mirrors: Vec<Url>,
    pub upstream: bool,
    pub ca_file: Option<String>,
    pub stall_timeout: Span,
    pub choices: BTreeMap<Component, Choice>,
}

/// One component's table. It may still lack its hash, since `components pin` must be able to read it.
#[derive(Clone, Debug)]
pub struct Choice {
    pub component: Component,
    pub version: AsWritten<Version>,
    pub supply: Supply,
}

/// Where a component comes from. The URL and the image still have their placeholders.
#[derive(Clone, Debug)]
pub enum Supply {
    File { url: String, hashes: Hashes },
    Image { image: String, path: String },
}

/// Hashes in lower-case hexadecimal.
#[derive(Clone, Debug)]
pub enum Hashes {
    /// One hash, for whatever architecture the machine has.
    Single(String),
    ByArch(BTreeMap<&'static str, String>),
}

impl Hashes {
    pub fn for_arch(&self, arch: &str) -> Option<&str> {
        match self {
            Self::Single(hash) => Some(hash),
            Self::ByArch(hashes) => hashes.get(arch).map(String::as_str),
        }
    }
}

impl Default for Components {
    fn default() -> Self {
        Self::without_sources(&raw::Components::default())
    }
}

impl Components {
    pub fn has(&self, component: Component) -> bool {
        self.choices.contains_key(&component)
    }

    pub fn version_of(&self, component: Component) -> Option<Version> {
        self.choices.get(&component).map(|choice| choice.version.value)
    }

    /// Whether any of the programs that containerd's config or unit names is a component.
    pub fn has_runtime_program(&self) -> bool {
        [Component::Containerd, Component::Runc, Component::CniPlugins].into_iter().any(|component| self.has(component))
    }

    fn without_sources(raw: &raw::Components) -> Self {
        Self {
            mirrors: Vec::new(),
            upstream: raw.upstream,
            ca_file: raw.ca_file.clone(),
            stall_timeout: raw.stall_timeout,
            choices: BTreeMap::new(),
        }
    }

    /// What is wrong goes into `faults`, and the rest is returned all the same.
    pub(super) fn parse(config: &keys::Config, faults: &mut Faults) -> Self {
        let origins = &config.origins;
        let raw = &config.components;
        let mut parsed = Self::without_sources(raw);
        for (index, mirror) in raw.mirrors.iter().enumerate() {
            parsed.mirrors.extend(faults.check(parse_url(&format!("components.mirrors[{index}]"), mirror, origins)));
        }
        faults.check(check_path("components.ca-file", raw.ca_file.as_deref(), origins));
        if raw.stall_timeout.duration.is_zero() {
            faults.add(origins.wrong("components.stall-timeout", "it must be longer than 0s"));
        }

        let tables = [
            &raw.kubelet,
            &raw.containerd,
            &raw.runc,
            &raw.cni_plugins,
            &raw.crictl,
            &raw.credential_provider,
            &raw.acr_credential_provider,
            &raw.gcp_credential_provider,
        ];
        for (component, table) in Component::ALL.into_iter().zip(tables) {
            let Some(table) = table else { continue };
            if let Some(choice) = faults.check(Choice::parse(component, table, origins)) {
                parsed.choices.insert(component, choice);
            }
        }

        let needs_a_site =
            |choice: &Choice| matches!(&choice.supply, Supply::File { url, .. } if !url.starts_with("file:"));
        if !raw.upstream && raw.mirrors.is_empty() && parsed.choices.values().any(needs_a_site) {
            faults
                .add(origins.wrong("components.upstream", "there is nowhere to download from; add components.mirrors"));
        }
        faults.check(parsed.check_rival_keys(config));
        parsed
    }

    /// Refuses a key elsewhere that names another program, or another version, than a component.
    fn check_rival_keys(&self, config: &keys::Config) -> Result<()> {
        let kubelet = &config.kubelet;
        let differs = |component, version: Option<Version>| version.is_some() && version != self.version_of(component);
        let rivals = [
            (Component::Kubelet, "kubelet.version", differs(Component::Kubelet, kubelet.version)),
            (Component::Kubelet, "kubelet.path", kubelet.path.is_some()),
            (Component::Kubelet, "kubelet.launcher", kubelet.launcher != keys::Launcher::Binary),
            (Component::Containerd, "containerd.version", differs(Component::Containerd, config.containerd.version)),
            (
                Component::CredentialProvider,
                "kubelet.ecr-credential-provider",
                kubelet.ecr_credential_provider.is_some(),
            ),
            (
                Component::AcrCredentialProvider,
                "kubelet.acr-credential-provider",
                kubelet.acr_credential_provider.is_some(),
            ),
            (
                Component::GcpCredentialProvider,
                "kubelet.gcp-credential-provider",
                kubelet.gcp_credential_provider.is_some(),
            ),
        ];
        let mut faults = Faults::default();
        for (component, key, is_set_otherwise) in rivals {
            if is_set_otherwise && self.has(component) {
                faults.add(
                    config.origins.wrong(key, format!("[components.{component}] decides this; remove one of the two")),
                );
            }
        }
        faults.into_result()
    }
}

impl Choice {
    /// The URL that a template of this component stands for.
    pub fn url(&self, config: &Config, template: &str, arch: &str) -> Result<Url> {
        parse_url(&self.component.key("url"), &fill(template, &self.version.text, arch), &config.origins)
    }

    /// The image that a template of this component stands for, after the rules of `[images]`.
    pub fn image(&self, config: &Config, template: &str, arch: &str) -> Result<Reference> {
        let name = fill(template, &self.version.text, arch);
        config.resolver(arch)?.resolve(&name).map_err(|why| config.wrong(&self.component.key("image"), why))
    }

    fn parse(component: Component, raw: &raw::Component, origins: &Origins) -> Result<Self> {
        let Some(written) = &raw.version else {
            return Err(origins.wrong(&format!("components.{component}"), "it needs a version"));
        };
        let text = written.trim().trim_start_matches(['v', 'V']);
        let Some(value) = components::parse_version(text) else {
            let why = format!("{written:?} is not a whole version; write all three numbers, as in \"1.34.3\"");
            return Err(origins.wrong(&component.key("version"), why));
        };
        if raw.is_static && component != Component::Containerd {
            return Err(origins.wrong(&component.key("static"), "only containerd has a static build to choose"));
        }
        let supply = match &raw.image {
            Some(image) => parse_image(component, raw, image, text, origins)?,
            None => parse_file(component, raw, text, origins)?,
        };
        Ok(Self { component, version: AsWritten { value, text: text.to_owned() }, supply })
    }
}

fn parse_file(component: Component, raw: &raw::Component, version: &str, origins: &Origins) -> Result<Supply> {
    if raw.path.is_some() {
        return Err(origins.wrong(&component.key("path"), "it is a path in an image, so give `image` too"));
    }
    let url = raw.url.clone().unwrap_or_else(|| component.default_url(raw.is_static));
    let key = component.key("url");
    let filled = fill(&url, version, ANY_ARCH);
    if filled.contains(['{', '}']) {
        return Err(origins.wrong(&key, "its only placeholders are {version} and {arch}"));
    }
    parse_url(&key, &filled, origins)?;

    let key = component.key("sha256");
    let hashes = match &raw.sha256 {
        None => Hashes::ByArch(BTreeMap::new()),
        Some(raw::Hashes::Text(text)) => Hashes::Single(parse_hash(&key, text, origins)?),
        Some(raw::Hashes::ByArch(table)) => {
            let mut hashes = BTreeMap::new();
            for (name, text) in table {
                let key = format!("{key}.{name}");
                let unknown = || origins.wrong(&key, "name an architecture, such as amd64 or arm64");
                hashes.insert(image::architecture(name).ok_or_else(unknown)?, parse_hash(&key, text, origins)?);
            }
            Hashes::ByArch(hashes)
        }
    };
    Ok(Supply::File { url, hashes })
}

fn parse_image(
    component: Component,
    raw: &raw::Component,
    image: &str,
    version: &str,
    origins: &Origins,
) -> Result<Supply> {
    let key = component.key("image");
    if raw.url.is_some() || raw.sha256.is_some() || raw.is_static {
        return Err(origins.wrong(&key, "it takes the place of url, sha256 and static; remove those"));
    }
    let reference: Reference = fill(image, version, ANY_ARCH).parse().map_err(|why| origins.wrong(&key, why))?;
    if reference.digest.is_some_and(|digest| !digest.starts_with("sha256:")) {
        return Err(origins.wrong(&key, "its digest must be a sha256"));
    }
    let Some(path) = &raw.path else {
        return Err(origins.wrong(&key, "give `path` too, which says where the program lies in the image"));
    };
    check_path(&component.key("path"), Some(path), origins)?;
    Ok(Supply::Image { image: image.to_owned(), path: path.clone() })
}

fn fill(template: &str, version: &str, arch: &str) -> String {
    template.replace("{version}", version).replace("{arch}", arch)
}

fn parse_hash(key: &str, text: &str, origins: &Origins) -> Result<String> {
    let lower_case = text.trim().to_lowercase();
    let hash = lower_case.trim_start_matches("sha256:");
    if !components::is_hash(hash) {
        return Err(origins.wrong(key, "write 64 hexadecimal digits, as `sha256sum` prints them"));
    }
    Ok(hash.to_owned())
}

fn parse_url(key: &str, text: &str, origins: &Origins) -> Result<Url> {
    let url = if text.starts_with("file:///") { Url::parse(text).ok() } else { server_url(text, &["http", "https"]) };
    let is_plain = |url: &Url| url.username().is_empty() && url.query().is_none() && url.fragment().is_none();
    url.filter(is_plain).ok_or_else(|| origins.wrong(key, URL_FORM))
}
