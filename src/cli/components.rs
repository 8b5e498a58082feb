//! `components pin`, `components fetch` and `components list`.

use super::{Context, Exit, output};
use crate::components::inventory::{self, Item};
use crate::components::{self, mirror, pin};
use crate::sources::Scope;
use crate::{facts, state};
use anyhow::{Context as _, Result};
use nodestrap_core::components::Wanted;
use nodestrap_core::config::Config;
use nodestrap_core::image;
use nodestrap_core::model::error::bad;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

/// The order in which `pin` prints a table's keys.
const KEY_ORDER: [&str; 6] = ["version", "static", "url", "sha256", "image", "path"];

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the [components.*] tables with their hashes, from the checksum files of the mirrors or the publishers
    Pin(Architecture),
    /// Download the components to /opt/nodestrap without putting them to use, as when baking an image
    Fetch {
        /// Fill DIR as a mirror instead, for every architecture that has a hash
        #[arg(long, value_name = "DIR")]
        to: Option<PathBuf>,
        #[command(flatten)]
        architecture: Architecture,
    },
    /// List the versions that the config names or that are downloaded, and why each is kept
    List(Architecture),
}

#[derive(clap::Args)]
pub struct Architecture {
    /// The node's architecture, if it is not this machine's
    #[arg(long, value_name = "ARCH")]
    arch: Option<String>,
}

impl Architecture {
    fn name(&self) -> Result<String> {
        let Some(given) = &self.arch else { return Ok(facts::host::arch()) };
        let known = image::architecture(given).map(String::from);
        known.ok_or_else(|| bad!("--arch {given:?} is not one of {}", image::ARCHITECTURES.join(", ")))
    }
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let config = context.loader()?.load(Scope::WholeConfig).await?;
        if config.components.choices.is_empty() && !matches!(self, Self::List(_)) {
            return Err(bad!(
                "the config names no component; add a table such as [components.kubelet] with its version"
            ));
        }
        match self {
            Self::Pin(architecture) => print_pinned(context, &config, &architecture.name()?).await,
            Self::Fetch { to: None, architecture } => fill_store(context, &config, &architecture.name()?).await,
            Self::Fetch { to: Some(directory), architecture } => {
                fill_mirror(context, &config, &directory, &architecture.name()?).await
            }
            Self::List(architecture) => list(context, &config, &architecture.name()?),
        }
    }
}

async fn print_pinned(context: &Context, config: &Config, arch: &str) -> Result<Exit> {
    let tables = pin::look_up(&context.root, config, arch).await?;
    context.print(Exit::Done, json!({"components": tables}), || {
        let mut texts = Vec::new();
        for (component, table) in &tables {
            let keys = KEY_ORDER.into_iter().filter_map(|key| Some(render_key(key, table.get(key)?)));
            texts.push(format!("[components.{component}]\n{}", keys.collect::<String>()));
        }
        texts.join("\n")
    })
}

/// A key as lines of TOML, in which a string or a boolean is written as in JSON.
fn render_key(key: &str, value: &Value) -> String {
    match value {
        Value::Object(table) => output::lines(table.iter().map(|(name, item)| format!("{key}.{name} = {item}"))),
        _ => format!("{key} = {value}\n"),
    }
}

async fn fill_store(context: &Context, config: &Config, arch: &str) -> Result<Exit> {
    let wanted = Wanted::all(config, arch)?;
    let fetched = components::fill_store(&context.root, config, &wanted).await?.builds;
    let describe = |Wanted { build, .. }: &Wanted| {
        json!({
            "name": build.component,
            "version": build.version,
            "directory": build.directory(),
            "fetched": fetched.contains(build),
        })
    };
    let described: Vec<Value> = wanted.iter().map(describe).collect();
    context.print(Exit::Done, json!({"components": described}), || {
        format!("Components in the store: {}. Downloaded now: {}.\n", wanted.len(), fetched.len())
    })
}

async fn fill_mirror(context: &Context, config: &Config, directory: &Path, arch: &str) -> Result<Exit> {
    let files = mirror::fill(&context.root, config, directory, arch).await?;
    context.print(Exit::Done, json!({"files": files}), || output::lines(files.iter().map(|file| file.path.display())))
}

fn list(context: &Context, config: &Config, arch: &str) -> Result<Exit> {
    let state = state::load(&context.root).context("reading the history")?;
    let items = inventory::read(&context.root, &state, &Wanted::all(config, arch)?)?;
    context.print(Exit::Done, json!({"components": items}), || {
        if items.is_empty() {
            return "No component is wanted or stored.\n".into();
        }
        let heading = ["COMPONENT", "VERSION", "WANTED", "STORED", "RUNNING", "KEPT FOR"].map(String::from);
        let rows: Vec<[String; 6]> = [heading].into_iter().chain(items.iter().map(row)).collect();
        output::columns(&rows)
    })
}

fn row(item: &Item) -> [String; 6] {
    const MIB: u64 = 1024 * 1024;
    let yes_or_no = |is_so: bool| if is_so { "yes" } else { "no" }.to_owned();
    let stored = match (item.stored, &item.damage) {
        (true, _) => format!("{} MiB", item.bytes.div_ceil(MIB)),
        (false, Some(_)) => "damaged".into(),
        (false, None) => "no".into(),
    };
    let reasons: Vec<&str> = item.kept_for.iter().map(|reason| reason.words()).collect();
    let kept_for = if reasons.is_empty() { "-".into() } else { reasons.join(", ") };
    [item.name.to_string(), item.version.clone(), yes_or_no(item.wanted), stored, yes_or_no(item.running), kept_for]
}
