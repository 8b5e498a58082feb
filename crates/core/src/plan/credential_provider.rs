//! The programs that give kubelet its registry logins.

use super::fragment::{PUBLIC, with_header};
use super::inputs::replaced_environment_file;
use super::{Fragment, Inputs};
use crate::cloud;
use crate::model::paths;

/// Plans the image credential providers, and the environment file without which a cloud's stock unit does not start.
pub fn plan(inputs: &Inputs) -> Fragment {
    let mut fragment = Fragment::default();
    if let Some(file) = replaced_environment_file(inputs.config, &inputs.unit) {
        fragment.add_file(file.path, with_header(&file.contents), PUBLIC, &[paths::KUBELET]);
    }
    let programs = inputs.config.credential_providers();
    if let Some((_, first)) = programs.first() {
        let file = cloud::credential_provider_config(&programs, inputs.minor);
        fragment.notes.extend(programs.iter().filter_map(|(_, program)| inputs.missing_program(program)));
        fragment.add_flag("image-credential-provider-bin-dir", paths::parent(first));
        fragment.add_flag("image-credential-provider-config", file.path);
        fragment.add_file(file.path, file.contents, PUBLIC, &[paths::KUBELET]);
    }
    fragment
}
