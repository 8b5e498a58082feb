//! What one step of the planner returns.

use super::PlannedFile;
use crate::model::finding::{Code, Finding};
use crate::model::paths;
use crate::model::proxy_env::Environment;
use crate::unit::service::Files;
use std::fmt::Display;

/// The mode of a file that anyone may read.
pub const PUBLIC: u32 = 0o644;
/// The mode of a file that may hold a secret.
pub const ROOT_ONLY: u32 = 0o600;

/// What nodestrap adds to kubelet's command and environment.
#[derive(Default)]
pub struct KubeletAdditions {
    pub args: Vec<String>,
    pub environment: Environment,
}

/// One step's share of a plan.
#[derive(Default)]
pub struct Fragment {
    /// Files with their paths. It is a list, so that a path that is planned twice can be reported.
    pub files: Vec<(String, PlannedFile)>,
    pub notes: Vec<Finding>,
    /// The paths of planned files that rest on something this user may not read.
    pub uncertain: Vec<String>,
    pub kubelet: KubeletAdditions,
}

impl Fragment {
    /// Adds a file. `restarts` names the units that must take note when it changes.
    pub fn add_file(&mut self, path: &str, contents: String, mode: u32, restarts: &[&str]) {
        let restarts = restarts.iter().map(|unit| unit.to_string()).collect();
        self.files.push((path.to_owned(), PlannedFile { contents, mode, restarts }));
    }

    /// Adds `--name=value` to kubelet's command.
    pub fn add_flag(&mut self, name: &str, value: impl Display) {
        self.kubelet.args.push(format!("--{name}={value}"));
    }

    /// Adds a warning that has no code of its own.
    pub fn add_note(&mut self, text: impl AsRef<str>) {
        self.notes.push(Code::PlanNote.found(text));
    }

    /// The machine's `files` as they will be once this fragment's are written.
    pub fn laid_over(&self, files: &Files) -> Files {
        let mut files = files.clone();
        files.extend(self.files.iter().map(|(path, file)| (path.clone(), file.contents.clone())));
        files
    }

    /// Puts all that `later` holds after what this fragment holds.
    pub fn append(&mut self, later: Fragment) {
        self.files.extend(later.files);
        self.notes.extend(later.notes);
        self.uncertain.extend(later.uncertain);
        self.kubelet.args.extend(later.kubelet.args);
        self.kubelet.environment.extend(later.kubelet.environment);
    }
}

/// A file's text below the comment which says that nodestrap wrote it.
pub fn with_header(body: &str) -> String {
    format!("{}{body}", paths::HEADER)
}
