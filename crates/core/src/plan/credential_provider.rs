//! The program that gives kubelet its registry logins.

use super::fragment::{PUBLIC, with_header};
use super::inputs::replaced_environment_file;
use super::{Fragment, Inputs};
use crate::cloud;
use crate::model::paths;

/// Plans the image credential provider, and the environment file without which a cloud's stock unit does not start.
pub fn plan(inputs: &Inputs) -> Fragment {
    let mut fragment = Fragment::default();
    if let Some(file) = replaced_environment_file(inputs.config, &inputs.unit) {
        fragment.add_file(file.path, with_header(&file.contents), PUBLIC, &[paths::KUBELET]);
    }
    if let Some(program) = inputs.config.credential_provider() {
        let file = cloud::credential_provider_config(program, inputs.minor);
        fragment.notes.extend(inputs.missing_program(program));
        fragment.add_flag("image-credential-provider-bin-dir", paths::parent(program));
        fragment.add_flag("image-credential-provider-config", file.path);
        fragment.add_file(file.path, file.contents, PUBLIC, &[paths::KUBELET]);
    }
    fragment
}
