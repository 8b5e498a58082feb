//! The further files that a node of a managed cluster gets from its cloud.

use super::fragment::PUBLIC;
use super::{Fragment, Inputs, containerd};
use anyhow::Result;

pub fn plan(inputs: &Inputs) -> Result<Fragment> {
    let Inputs { config, facts, .. } = *inputs;
    let mut fragment = Fragment::default();
    let Some(managed) = config.managed_cluster() else { return Ok(fragment) };

    let endpoint = containerd::endpoint(inputs)?;
    let machine = managed.plan_machine(config, facts, endpoint.trim_start_matches("unix://"))?;
    fragment.notes = machine.notes;
    for file in machine.files {
        let restarts: Vec<&str> = file.restarts.iter().map(String::as_str).collect();
        fragment.add_file(&file.path, file.contents, PUBLIC, &restarts);
    }
    Ok(fragment)
}
