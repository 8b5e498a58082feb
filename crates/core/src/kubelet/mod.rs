//! A model of how kubelet loads its settings, and of the settings on which it exits.
//!
//! [`load`] follows kubelet's own order: the command line, the main file with its defaults, the drop-ins, the flags
//! over all of those, and then the rules on the result. CONTRIBUTING.md says where the tables come from.

mod checkpoint;
mod defaults;
pub mod fields;
mod files;
pub mod flags;
mod gates;
mod loader;
mod problem;
mod rules;
mod settings;
mod syntax;

use crate::model::args::Args;
use crate::unit::service::Files;
pub use checkpoint::{all_checkpoint_files, checkpoint_files, is_checkpoint};
pub use files::{drop_ins, written};
pub use flags::Word;
pub use gates::Gates;
use loader::Loader;
pub use problem::{Kind, Origin, Problem, Source};
use serde_json::Value;
use settings::Settings;
pub use syntax::duration;

/// The newest minor version of kubelet that the tables cover.
pub const NEWEST: u32 = 37;

/// What kubelet makes of a command line and the files that it names.
#[derive(Clone, Debug)]
pub struct Loaded {
    /// What the config files say together, without defaults and flags.
    pub written: Value,
    /// The settings in force, as kubelet's `/configz` shows them.
    pub config: Value,
    /// The paths of the config files that were read, in kubelet's order.
    pub files: Vec<String>,
    pub problems: Vec<Problem>,
    settings: Settings,
}

impl Loaded {
    /// What gave a field its value. Name it as `authorization.mode` or `evictionHard.memory.available`.
    pub fn origin(&self, field: &str) -> Origin {
        self.settings.origin(field)
    }

    /// The problems on which kubelet exits.
    pub fn fatal(&self) -> impl Iterator<Item = &Problem> {
        self.problems.iter().filter(|problem| problem.is_fatal())
    }
}

/// Loads settings as this minor version of kubelet does, and finds all that it would exit on.
///
/// `words` is the command line without the program. Beyond [`NEWEST`], a name that is not known is only a warning.
pub fn load(minor: u32, words: &[Word], files: &Files) -> Loaded {
    let args = Args::parse(words.iter().map(|word| word.text.clone()));
    let from_flags = flags::read(words, Some(minor));

    let mut loader = Loader::new(minor, files, from_flags.feature_gates());
    match args.last("config") {
        Some(path) => loader.start_from_file(path),
        None => loader.start_without_file(),
    }
    if let Some(directory) = args.last("config-dir") {
        loader.merge_drop_ins(directory);
    }
    let mut settings = loader.settings;
    from_flags.lay_over(&mut settings);

    // A value that could not be read has its default here, about which the rules would only mislead.
    let mut problems = [from_flags.problems.clone(), loader.problems].concat();
    let is_unread = |problem: &Problem| matches!(problem.kind, Kind::MissingFile | Kind::BadFile | Kind::BadFlag);
    if !problems.iter().any(is_unread) {
        for problem in
            [rules::check(&settings, &from_flags, minor), checkpoint::check(&settings, &args, files)].concat()
        {
            if !problems.contains(&problem) {
                problems.push(problem);
            }
        }
    }
    Loaded { written: written(&args, files), config: settings.value.clone(), files: loader.paths, problems, settings }
}

/// Finds the CPUs that the settings reserve and a machine with this many does not have. Zero means not known.
pub fn check_cpus(loaded: &Loaded, cpus: u32) -> Option<Problem> {
    rules::check_cpu_count(&loaded.settings, cpus)
}

/// The columns of each line of a table, comments and empty lines aside.
fn rows(table: &'static str) -> impl Iterator<Item = Vec<&'static str>> {
    let lines = table.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#'));
    lines.map(|line| line.split_whitespace().collect())
}
