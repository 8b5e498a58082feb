//! The steps by which kubelet comes to its settings: the main file, the defaults, the drop-ins, and the defaults again.

use super::files::{self, Document};
use super::gates::Gates;
use super::problem::{Kind, Origin, Problem};
use super::settings::Settings;
use super::{defaults, fields};
use crate::model::{json, paths};
use crate::unit::service::Files;
use serde_json::Value;

/// The first kubelet that exits on a bad feature gate in the main file, though a drop-in or a flag would mend it.
const GATES_CHECKED_PER_FILE_SINCE: u32 = 32;
/// The fields of the main file in which a relative path starts at that file's directory.
const PATH_FIELDS: [&str; 7] = [
    "authentication.x509.clientCAFile",
    "podLogsDir",
    "resolvConf",
    "staticPodPath",
    "tlsCertFile",
    "tlsPrivateKeyFile",
    "volumePluginDir",
];

pub struct Loader<'a> {
    minor: u32,
    files: &'a Files,
    /// The value of `--feature-gates`, which kubelet applies before it reads any file.
    flag_gates: Value,
    pub settings: Settings,
    /// The paths of the files that were read.
    pub paths: Vec<String>,
    pub problems: Vec<Problem>,
}

impl<'a> Loader<'a> {
    pub fn new(minor: u32, files: &'a Files, flag_gates: Value) -> Self {
        Self { minor, files, flag_gates, settings: Settings::new(), paths: Vec::new(), problems: Vec::new() }
    }

    /// Starts as a kubelet without `--config` does.
    pub fn start_without_file(&mut self) {
        self.settings.patch(&defaults::without_config_file(), &Origin::Default);
        self.fill_defaults();
    }

    /// Starts from the file of `--config`.
    pub fn start_from_file(&mut self, path: &str) {
        if let Some(document) = self.read(path) {
            let origin = Origin::File(path.to_owned());
            if let Some(words) = &document.repeated_key {
                let reason = format!("kubelet takes the later value of a key that stands twice: {words}");
                self.problems.push(Problem::of(origin.clone(), Kind::Warning, reason));
            }
            let mut value = Value::Object(document.fields);
            if !document.is_json {
                files::make_numbers_whole(&mut value);
            }
            self.settings.patch(&value, &origin);
            self.decode(&value, Some(&origin));
        }
        if self.minor >= GATES_CHECKED_PER_FILE_SINCE {
            let gates = Gates::new(self.minor, self.settings.get("featureGates"));
            self.problems.extend(gates.check_names(&self.settings));
        }
        self.fill_defaults();
        defaults::fill_eviction(&mut self.settings, self.minor);
        self.resolve_paths(paths::parent(path));
    }

    /// Lays the files of `--config-dir` over the settings.
    pub fn merge_drop_ins(&mut self, directory: &str) {
        // kubelet merges into the JSON form of its settings, in which an empty list is left out. So it gets its default.
        if let Some(table) = self.settings.value.as_object_mut() {
            table.retain(|_, value| !value.as_array().is_some_and(Vec::is_empty));
        }
        for path in files::drop_ins(directory, self.files) {
            let Some(document) = self.read(path) else { continue };
            let origin = Origin::File(path.to_owned());
            if let Some(words) = &document.repeated_key {
                let reason = format!("kubelet exits on a key that stands twice in a drop-in: {words}");
                self.problems.push(Problem::of(origin.clone(), Kind::BadFile, reason));
            }
            let mut patch = Value::Object(document.fields);
            files::make_numbers_whole(&mut patch);
            self.settings.patch(&patch, &origin);
        }
        // Types count only in the merged result, so a later drop-in can mend an earlier one.
        let merged = self.settings.value.clone();
        self.decode(&merged, None);
        self.fill_defaults();
    }

    /// A file's document. If kubelet would exit on the file, that is noted and there is none.
    fn read(&mut self, path: &str) -> Option<Document> {
        let origin = Origin::File(path.to_owned());
        let Some(text) = self.files.get(path) else {
            let reason = "kubelet exits, because --config names this file and it does not exist";
            self.problems.push(Problem::of(origin, Kind::MissingFile, reason));
            return None;
        };
        self.paths.push(path.to_owned());
        let document = Document::parse(text).and_then(|document| document.check_kind().map(|()| document));
        document.map_err(|reason| self.problems.push(Problem::of(origin, Kind::BadFile, reason))).ok()
    }

    /// Makes a document the settings' value, and notes what does not fit. `file` is given if all is from one file.
    fn decode(&mut self, document: &Value, file: Option<&Origin>) {
        let Some(document) = document.as_object() else { return };
        let decoded = fields::decode(document, self.minor);
        for misfit in decoded.misfits {
            let kind = if misfit.is_fatal { Kind::BadFile } else { Kind::Warning };
            let mut problem = self.settings.problem(kind, &[&misfit.keys.join(".")], misfit.reason);
            // The settings keep no origin for a null.
            if let (Some(file), Some(source)) = (file, problem.sources.first_mut()) {
                source.origin = file.clone();
            }
            self.problems.push(problem);
        }
        self.settings.value = decoded.value;
    }

    fn fill_defaults(&mut self) {
        let mut given = self.flag_gates.clone();
        let in_files = self.settings.get("featureGates");
        if in_files.is_object() {
            json::merge(&mut given, in_files);
        }
        defaults::fill(&mut self.settings, self.minor, &Gates::new(self.minor, &given));
    }

    fn resolve_paths(&mut self, directory: &str) {
        for field in PATH_FIELDS {
            let path = self.settings.get(field).as_str().unwrap_or_default();
            if path.is_empty() || path.starts_with('/') {
                continue;
            }
            let resolved = clean_path(&format!("{directory}/{path}"));
            self.settings.set(field, resolved.into(), &self.settings.origin(field));
        }
    }
}

/// The shortest absolute path that means the same, going by the text alone.
pub fn clean_path(path: &str) -> String {
    let mut steps = Vec::new();
    for step in path.split('/') {
        match step {
            "" | "." => {}
            ".." => steps.truncate(steps.len().saturating_sub(1)),
            name => steps.push(name),
        }
    }
    format!("/{}", steps.join("/"))
}
