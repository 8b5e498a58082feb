//! Reads the files that say how kubelet runs now.

use crate::facts::{self, node_files::Reader};
use crate::host::files::Root;
use anyhow::Result;
use nodestrap_core::diagnose::{KubeletSetup, default_proxies};
use nodestrap_core::facts::{Facts, Originals};
use nodestrap_core::model::paths;
use nodestrap_core::state::State;

const MANAGER_CONFIG: &str = "/etc/systemd/system.conf";
const MANAGER_DROP_INS: &str = "/etc/systemd/system.conf.d";

pub fn read(root: &Root, state: &State) -> Result<KubeletSetup> {
    let mut facts = Facts { host: facts::host::read(root), ..Facts::default() };
    // Given no originals, the reader takes each file as it is on disk, with nodestrap's changes.
    let originals = Originals::default();
    let mut reader = Reader { root, originals: &originals, facts: &mut facts };
    let service = reader.service(paths::KUBELET)?;
    // These two calls are made for the files that they add to `facts`.
    reader.service(paths::CONTAINERD)?;
    reader.kubelet_config(&service.args())?;

    let applied_version = state.current().and_then(|generation| generation.runtime.kubelet_version);
    let proxies = default_proxies(&manager_configs(root));
    Ok(KubeletSetup::new(facts, &service, applied_version, proxies))
}

/// The texts of systemd's own config files, whose variables reach kubelet too.
fn manager_configs(root: &Root) -> Vec<String> {
    let mut paths = vec![MANAGER_CONFIG.to_owned()];
    paths.extend(root.list(MANAGER_DROP_INS).unwrap_or_default());
    paths.iter().filter_map(|path| root.value(path)).collect()
}
