//! The global options, and the things that a command can build from them.

use super::arguments::Globals;
use super::output::Format;
use crate::cloud::Clouds;
use crate::facts::FactGatherer;
use crate::host::files::Root;
use crate::sources::ConfigLoader;
use anyhow::Result;
use nodestrap_core::model::error::bad;
use std::cell::OnceCell;
use std::rc::Rc;
use std::time::Duration;

/// What every command is given. The clouds, the loader and the gatherer are built when first asked for, and only
/// once: under `--simulate` building the clouds starts a simulated metadata service, and under `--config -` building
/// the loader uses up standard input.
pub struct Context {
    pub root: Root,
    options: Globals,
    /// A cap on a loaded config's timeouts for gathering facts. `doctor` and `bundle` set one, since they must answer
    /// soon even if the cloud does not.
    time_limit: Option<Duration>,
    clouds: OnceCell<Rc<Clouds>>,
    loader: OnceCell<ConfigLoader>,
    gatherer: OnceCell<FactGatherer>,
}

impl Context {
    pub fn new(options: Globals, time_limit: Option<Duration>) -> Result<Self> {
        let context = Self {
            root: Root(options.root.clone()),
            options,
            time_limit,
            clouds: OnceCell::new(),
            loader: OnceCell::new(),
            gatherer: OnceCell::new(),
        };
        context.check_given_options()?;
        Ok(context)
    }

    /// Refuses a wrong value of a global option before any work starts, even if the command has no use for it.
    fn check_given_options(&self) -> Result<()> {
        let options = &self.options;
        // A root that does not exist yet is accepted: it reads as empty, and `apply` makes it.
        if let Some(root) = &options.root
            && root.exists()
            && !root.is_dir()
        {
            return Err(bad!("--root {} is not a directory", root.display()));
        }
        // Building each of these checks the options that it is made from. The values are kept for later.
        if options.simulate.is_some() {
            self.clouds()?;
        }
        if !options.config.is_empty() || !options.set.is_empty() {
            self.loader()?;
        }
        if options.facts.is_some() {
            self.gatherer()?;
        }
        Ok(())
    }

    pub fn format(&self) -> Format {
        self.options.output
    }

    pub fn is_strict(&self) -> bool {
        self.options.strict
    }

    /// The values of `--config`, in order.
    pub fn config_sources(&self) -> &[String] {
        &self.options.config
    }

    pub fn clouds(&self) -> Result<&Rc<Clouds>> {
        get_or_build(&self.clouds, || Clouds::new(&self.root, self.options.simulate.as_deref()))
    }

    pub fn loader(&self) -> Result<&ConfigLoader> {
        get_or_build(&self.loader, || {
            let clouds = Rc::clone(self.clouds()?);
            let sources = self.options.config.clone();
            // Recorded facts describe another machine, so the loader must not search this one's user data.
            let has_recorded_facts = self.options.facts.is_some();
            let mut loader =
                ConfigLoader::new(self.root.clone(), clouds, sources, &self.options.set, has_recorded_facts)?;
            loader.time_limit = self.time_limit;
            Ok(loader)
        })
    }

    pub fn gatherer(&self) -> Result<&FactGatherer> {
        get_or_build(&self.gatherer, || {
            let clouds = Rc::clone(self.clouds()?);
            FactGatherer::new(self.root.clone(), clouds, self.options.facts.as_deref())
        })
    }

    /// Where one of the node's paths is on this machine, which differs under `--root`.
    pub fn below_root(&self, path: &str) -> String {
        self.root.place(path).to_string_lossy().into_owned()
    }

    /// A path from the command line as it was given, or else the default one below `--root`.
    pub fn path_or_default(&self, given: Option<String>, default: &str) -> String {
        given.unwrap_or_else(|| self.below_root(default))
    }
}

/// As `OnceCell::get_or_init`, for a value whose building can fail.
fn get_or_build<T>(cell: &OnceCell<T>, build: impl FnOnce() -> Result<T>) -> Result<&T> {
    if let Some(value) = cell.get() {
        return Ok(value);
    }
    let value = build()?;
    Ok(cell.get_or_init(|| value))
}
