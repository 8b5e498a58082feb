//! Finds the hosts that containerd will ask for a registry's images once the config is applied.

use crate::facts::containerd_files;
use crate::host::files::{Root, is_denied};
use crate::report::describe;
use anyhow::Result;
use nodestrap_core::config::Config;
use nodestrap_core::containerd;
use nodestrap_core::image::hosts::{self, DEFAULT_DIRECTORY, Host};
use nodestrap_core::model::paths;
use nodestrap_core::plan::images;
use std::collections::BTreeMap;

pub struct HostFinder<'a> {
    root: &'a Root,
    /// The hosts.toml that the config's mirrors make, by the name of its directory.
    planned: BTreeMap<String, String>,
    /// The directories of containerd's `config_path`, in which the machine keeps a directory for each registry.
    places: Vec<String>,
}

impl<'a> HostFinder<'a> {
    pub fn new(root: &'a Root, config: &Config) -> Result<Self> {
        let settings = containerd_files::current(root).and_then(|files| containerd::in_force(&files, None));
        let config_path = settings.map(|settings| settings.config_path).unwrap_or_else(|error| {
            tracing::warn!("containerd's own config is passed over: {}", describe(&error));
            String::new()
        });
        let mut places: Vec<String> = config_path.split_terminator(':').map(str::to_owned).collect();
        if places.is_empty() && config.manages_containerd() {
            places.push(paths::CONTAINERD_HOSTS.to_owned());
        }
        Ok(Self { root, planned: images::hosts_files(config)?, places })
    }

    /// The hosts for a registry, in the order in which containerd tries them. It uses the first directory that exists:
    /// the registry's own, or else the default one.
    pub fn of(&self, registry: &str) -> Result<Vec<Host>> {
        let mut names = hosts::directory_names(registry);
        names.push(DEFAULT_DIRECTORY.to_owned());
        for name in &names {
            if let Some(text) = self.planned.get(name) {
                return hosts::from_file(registry, paths::CONTAINERD_HOSTS, text);
            }
            for place in &self.places {
                match self.read_directory(registry, &format!("{place}/{name}")) {
                    Ok(None) => {}
                    Ok(Some(hosts)) => return Ok(hosts),
                    Err(error) if is_denied(&error) => return Err(error.context("run this as root")),
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(hosts::from_certificates(registry, &[]))
    }

    /// The hosts that one of the machine's directories gives. None if it does not exist, or will not after `apply`.
    fn read_directory(&self, registry: &str, directory: &str) -> Result<Option<Vec<Host>>> {
        if !self.root.exists(directory) {
            return Ok(None);
        }
        let path = format!("{directory}/hosts.toml");
        let text = self.root.text(&path)?.unwrap_or_default();
        // Our own file for a mirror that the config has lost is removed by the next `apply`.
        if text.starts_with(paths::HEADER) {
            return Ok(None);
        }
        if !text.is_empty() {
            match hosts::from_file(registry, directory, &text) {
                Ok(hosts) => return Ok(Some(hosts)),
                Err(error) => tracing::warn!("containerd passes over {path}, which is not valid: {}", describe(&error)),
            }
        }
        Ok(Some(hosts::from_certificates(registry, &self.root.list(directory)?)))
    }
}
