//! The environment that chooses a client's proxy and system CAs, and that its credential plugin is given.

use crate::facts::node_files::current_kubelet_service;
use crate::host::files::Root;
use crate::report;
use anyhow::Result;
use nodestrap_core::model::proxy_env::Environment;
use nodestrap_core::unit::{manager, service::Files};

pub enum ClientEnvironment {
    Given(Environment),
    /// kubelet's, with these variables laid over it.
    KubeletAnd(Environment),
}

impl ClientEnvironment {
    /// The variables as they are now. kubelet's are read from its unit each time, so that a change is picked up. Files
    /// that cannot be read are left out, since most logins need nothing from them.
    pub fn read(&self, root: &Root) -> Environment {
        let overrides = match self {
            Self::Given(environment) => return environment.clone(),
            Self::KubeletAnd(overrides) => overrides,
        };
        let mut environment = default_environment(root).unwrap_or_default();
        if let Ok(kubelet) = current_kubelet_service(root) {
            environment.extend(kubelet.variables());
        }
        environment.extend(overrides.clone());
        for (name, value) in &environment {
            report::remember_variable(name, value);
        }
        environment
    }
}

/// What systemd's `DefaultEnvironment=` gives to every service.
fn default_environment(root: &Root) -> Result<Environment> {
    let mut paths = vec![manager::CONFIG.to_owned()];
    for directory in manager::DROP_IN_DIRECTORIES {
        paths.extend(root.list(directory)?);
    }
    let mut files = Files::new();
    for path in paths {
        if let Ok(Some(text)) = root.text(&path) {
            files.insert(path, text);
        }
    }
    Ok(manager::default_environment(&files).into_iter().map(|(name, setting)| (name, setting.value)).collect())
}
