//! `[kubelet]`: what starts kubelet, and with which arguments.

use super::values::{check_path, check_unit_text};
use crate::config::{Origins, keys};
use crate::model::{fault::Faults, proxy_env::Environment, version::Version};
use anyhow::Result;
use serde_json::{Map, Value};

/// How kubelet is started. Each key is described on `keys::Kubelet`.
#[derive(Clone, Debug, Default)]
pub struct Kubelet {
    pub version: Option<Version>,
    pub launcher: Launcher,
    pub path: Option<String>,
    pub args: Vec<String>,
    pub environment: Environment,
    pub config: Map<String, Value>,
    pub eni_max_pods: Option<bool>,
    pub max_pods_expression: Option<String>,
    pub ecr_credential_provider: Option<String>,
    pub acr_credential_provider: Option<String>,
    pub gcp_credential_provider: Option<String>,
}

/// What kubelet's unit runs.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Launcher {
    /// kubelet itself, installed on the machine.
    #[default]
    Binary,
    /// Container Linux's kubelet-wrapper, which runs the image with rkt.
    Wrapper(KubeletImage),
    /// A container engine, which runs the image.
    Container(Engine, KubeletImage),
}

/// A container engine that can run kubelet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Docker,
    Podman,
}

/// The image that holds kubelet, and the options to run it with.
#[derive(Clone, Debug, PartialEq)]
pub struct KubeletImage {
    /// The image's name, with its placeholders still in it.
    pub url: String,
    pub tag: Option<String>,
    /// The launcher's options before `run`.
    pub runtime_args: Vec<String>,
    /// The launcher's options after `run`.
    pub run_args: Vec<String>,
}

impl Launcher {
    /// kubelet's image, unless kubelet is installed on the machine.
    pub fn image(&self) -> Option<&KubeletImage> {
        match self {
            Self::Binary => None,
            Self::Wrapper(image) | Self::Container(_, image) => Some(image),
        }
    }

    pub fn is_binary(&self) -> bool {
        matches!(self, Self::Binary)
    }

    /// Joins `kubelet.launcher` and `kubelet.image`. Every launcher but "binary" needs an image; "binary" takes none.
    fn parse(raw: &keys::Kubelet, origins: &Origins) -> Result<Self> {
        let image = raw.image.url.as_ref().map(|url| KubeletImage {
            url: url.clone(),
            tag: raw.image.tag.clone(),
            runtime_args: raw.image.runtime_args.clone(),
            run_args: raw.image.run_args.clone(),
        });
        match (raw.launcher, image) {
            (keys::Launcher::Binary, None) => Ok(Self::Binary),
            (keys::Launcher::Wrapper, Some(image)) => Ok(Self::Wrapper(image)),
            (keys::Launcher::Docker, Some(image)) => Ok(Self::Container(Engine::Docker, image)),
            (keys::Launcher::Podman, Some(image)) => Ok(Self::Container(Engine::Podman, image)),
            (keys::Launcher::Binary, Some(_)) => {
                let why = "set kubelet.launcher to wrapper, docker or podman to use an image";
                Err(origins.wrong("kubelet.image.url", why))
            }
            (_, None) => Err(origins.wrong("kubelet.launcher", "this launcher needs kubelet.image.url")),
        }
    }
}

impl Engine {
    /// The name of the engine's program.
    pub fn name(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Podman => "podman",
        }
    }
}

impl Kubelet {
    /// Parses the launcher, and checks the arguments and the paths of programs. What is wrong goes into `faults`, and
    /// the rest is returned all the same, since kubelet's flags and fields are checked later.
    pub(super) fn parse(raw: &keys::Kubelet, origins: &Origins, faults: &mut Faults) -> Self {
        faults.check(check_arguments(raw, origins));
        let launcher = faults.check(Launcher::parse(raw, origins)).unwrap_or_default();
        faults.check(check_path("kubelet.path", raw.path.as_deref(), origins));
        for (key, path) in [
            ("kubelet.ecr-credential-provider", &raw.ecr_credential_provider),
            ("kubelet.acr-credential-provider", &raw.acr_credential_provider),
            ("kubelet.gcp-credential-provider", &raw.gcp_credential_provider),
        ] {
            // An empty path is how a config turns a credential provider off.
            faults.check(check_path(key, path.as_deref().filter(|path| !path.is_empty()), origins));
        }

        Self {
            version: raw.version,
            launcher,
            path: raw.path.clone(),
            args: raw.args.clone(),
            environment: raw.environment.clone(),
            config: raw.config.clone(),
            eni_max_pods: raw.eni_max_pods,
            max_pods_expression: raw.max_pods_expression.clone(),
            ecr_credential_provider: raw.ecr_credential_provider.clone(),
            acr_credential_provider: raw.acr_credential_provider.clone(),
            gcp_credential_provider: raw.gcp_credential_provider.clone(),
        }
    }
}

/// Refuses an argument that would not reach kubelet or its launcher as it was written.
fn check_arguments(raw: &keys::Kubelet, origins: &Origins) -> Result<()> {
    let mut faults = Faults::default();
    for (index, argument) in raw.args.iter().enumerate() {
        faults.check(check_unit_text(&format!("kubelet.args[{index}]"), argument, origins));
    }
    for (name, options) in [("runtime-args", &raw.image.runtime_args), ("run-args", &raw.image.run_args)] {
        for (index, option) in options.iter().enumerate() {
            let key = format!("kubelet.image.{name}[{index}]");
            faults.check(check_unit_text(&key, option, origins));
            if raw.launcher == keys::Launcher::Wrapper && option.contains(['\n', '"', '\'']) {
                let why = "kubelet-wrapper splits this on spaces and knows no quotes; remove them";
                faults.add(origins.wrong(&key, why));
            }
        }
    }
    faults.into_result()
}
