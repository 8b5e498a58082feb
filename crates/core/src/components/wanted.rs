//! The builds that a config asks for on a machine of one architecture, and the places to get them from.

use super::{Build, Component};
use crate::config::{Choice, Components, Config, Supply};
use crate::image::Reference;
use crate::model::fault::Faults;
use crate::model::sha256;
use anyhow::Result;
use url::Url;

const PIN_REMEDY: &str = "`nodestrap components pin` prints it";

#[derive(Clone, Debug, PartialEq)]
pub struct Wanted {
    pub build: Build,
    pub origin: Origin,
    pub arch: String,
}

/// Where a build is published.
#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    /// A file whose SHA-256 is the build's hash.
    File(Url),
    /// A path in an image, which has a digest and has been through the rules of `[images]`.
    Image { image: Reference, path: String },
}

impl std::fmt::Display for Origin {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::File(url) => url.fmt(formatter),
            Self::Image { image, .. } => image.fmt(formatter),
        }
    }
}

impl Wanted {
    /// Every build that the config asks for. The error names each component that is not pinned for `arch`.
    pub fn all(config: &Config, arch: &str) -> Result<Vec<Self>> {
        let mut faults = Faults::default();
        let mut wanted = Vec::new();
        for choice in config.components.choices.values() {
            wanted.extend(faults.check(Self::of(config, choice, arch)));
        }
        faults.into_result()?;
        Ok(wanted)
    }

    pub fn of(config: &Config, choice: &Choice, arch: &str) -> Result<Self> {
        let component = choice.component;
        let (origin, hash) = match &choice.supply {
            Supply::File { url, hashes } => {
                let hash = hashes.for_arch(arch).ok_or_else(|| missing_hash(config, component, arch))?;
                (Origin::File(choice.url(config, url, arch)?), hash.to_owned())
            }
            Supply::Image { image, path } => {
                let image = choice.image(config, image, arch)?;
                let Some(digest) = &image.digest else {
                    let why = format!("the image needs a digest, as in NAME:TAG@sha256:…; {PIN_REMEDY}");
                    return Err(config.wrong(&component.key("image"), why));
                };
                let hash = sha256(format!("{digest} {path} {arch}").as_bytes());
                (Origin::Image { image, path: path.clone() }, hash)
            }
        };
        let build = Build { component, version: choice.version.text.clone(), hash };
        Ok(Self { build, origin, arch: arch.to_owned() })
    }
}

fn missing_hash(config: &Config, component: Component, arch: &str) -> anyhow::Error {
    let why = format!("sha256 has no hash for {arch}, and nothing is installed without one; {PIN_REMEDY}");
    config.wrong(&format!("components.{component}"), why)
}

/// Where a file lies in a mirror: `HOST/PATH` of its URL. None for a `file://` URL, which has no host.
pub fn mirror_path(url: &Url) -> Option<String> {
    let host = url.host_str()?;
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    Some(format!("{host}{port}{}", url.path()))
}

/// The URLs to try for a file, in order: each mirror's, and then its own unless `components.upstream` is false.
pub fn locations(components: &Components, url: &Url) -> Vec<Url> {
    let Some(path) = mirror_path(url) else { return vec![url.clone()] };
    let mut locations = Vec::new();
    for mirror in &components.mirrors {
        let mut location = mirror.clone();
        location.set_path(&format!("{}/{path}", mirror.path().trim_end_matches('/')));
        locations.push(location);
    }
    if components.upstream {
        locations.push(url.clone());
    }
    locations
}
