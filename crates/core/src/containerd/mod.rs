//! A model of how containerd 1.6 to 2.3 loads its config: which settings are in force, and what it refuses.
//!
//! Whatever schema the files are written in, the model gives their settings in one *common form*, which is the layout
//! of schema 3. Settings from different schemas can so be compared and merged.

mod checks;
mod command_line;
mod disk;
pub mod imports;
pub mod key_path;
pub mod keys;
mod loader;
mod merge;
mod migration;
mod observed;
mod release;
pub mod schema;
mod settings;

use crate::model::error::bad;
use crate::model::paths;
use crate::model::version::Version;
use crate::unit::service::{Files, Service};
use anyhow::Result;
pub use checks::{Effect, Problem};
pub use command_line::arguments;
pub use disk::Disk;
pub use loader::{Loaded, load, parse};
pub use observed::Observed;
pub use release::{NEWEST, Release, speaks_to_shim};
pub use settings::{DEFAULT_CONFIG_PATH, Handler, RUNC, RUNC_TYPE, Settings, runtime_table, with_defaults};

/// The main config file that containerd reads when this unit starts it.
pub fn main_file(unit: &Service) -> String {
    let args = arguments(unit);
    let path = args.last("config").or(args.last("c")).unwrap_or(paths::CONTAINERD_CONFIG);
    imports::absolute("/", path)
}

/// The settings with which containerd runs on a machine that has these files, its unit among them. Where `version` is
/// not known, the oldest release that can load the files stands in. Fails if the daemon would exit.
pub fn in_force(files: &Files, version: Option<Version>) -> Result<Settings> {
    let unit = Service::merge(paths::CONTAINERD, files);
    let loaded = load_as(&Disk::whole(files), &main_file(&unit), version)?;
    Ok(loaded.settings().with_flags(&arguments(&unit)))
}

/// As [`load`], but it also fails on a setting that makes the daemon exit, and the version may be unknown.
pub fn load_as(disk: &Disk, main: &str, version: Option<Version>) -> Result<Loaded> {
    let main_keys = disk.text(main).and_then(|text| parse(main, text).ok()).unwrap_or_default();
    Release::first_that_works(version, schema::needed(&main_keys), |release| {
        let loaded = load(disk, main, release)?;
        match loaded.problems.iter().find(|problem| problem.effect == Effect::Exits) {
            Some(problem) => Err(bad!("{}", loaded.explain(problem))),
            None => Ok(loaded),
        }
    })
}

/// The first of some attempts that succeeds, or else the error of the first. Later attempts are not made.
pub fn first_success<T>(attempts: impl IntoIterator<Item = Result<T>>) -> Result<T> {
    let mut first_error = None;
    for attempt in attempts {
        match attempt {
            Ok(success) => return Ok(success),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    Err(first_error.unwrap_or_else(|| bad!("there is no way to write containerd's config")))
}
