//! The `image` commands.

use super::{Context, Exit, image_check, output};
use crate::apply::{pull, state};
use crate::host::files::{Root, Staged, read_input};
use nodestrap_core::config::Config;
use crate::facts::{Facts, host};
use nodestrap_core::image::manifest::{self, Rewritten};
use nodestrap_core::image::{Reference, Resolver};
use crate::inputs::Reach;
use nodestrap_core::model::error::{bad, describe};
use nodestrap_core::model::{limits, paths};
use anyhow::{Context as _, Result};
use serde_json::json;
use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print each reference as the rules resolve it
    Resolve {
        #[arg(required = true, value_name = "REF")]
        /// Image references
        references: Vec<String>,
        /// Also say which rules gave each result
        #[arg(long)]
        explain: bool,
    },
    /// Resolve the images in YAML and JSON manifests, changing nothing else
    Rewrite {
        /// Files and directories; by default standard input
        #[arg(value_name = "PATH")]
        paths: Vec<String>,
        /// Replace the files, and only if all of them parse
        #[arg(long, conflicts_with = "check", requires = "paths")]
        in_place: bool,
        /// Only list what would change, and exit 3 if anything would
        #[arg(long)]
        check: bool,
    },
    /// List the images that this node, and these manifests, need
    List(Manifests),
    /// Ask the registries, through the mirrors, whether those images exist for this platform
    Check(Manifests),
    /// Have containerd fetch those images
    Pull(Manifests),
}

#[derive(clap::Args)]
pub struct Manifests {
    /// Manifests, or directories of them
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
}

/// The config and its resolver. Metadata is asked for the architecture only when it is simulated, and so differs.
pub async fn policy(context: &Context) -> Result<(Config, Resolver)> {
    let inputs = &context.inputs;
    let config = inputs.config(Reach::UserData).await?;
    let facts = match () {
        () if inputs.has_recorded_facts() => inputs.local_facts(&config, &Default::default()).await?,
        () if inputs.is_simulated => Facts { aws: inputs.instance(&config).await?, ..Facts::default() },
        () => Facts::default(),
    };
    let resolver =
        config.resolver(&Some(facts.arch().to_owned()).filter(|arch| !arch.is_empty()).unwrap_or_else(host::arch))?;
    Ok((config, resolver))
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let (config, resolver) = policy(context).await?;
        match self {
            Self::Resolve { references, explain } => {
                let all = references
                    .iter()
                    .map(|text| resolver.explain(text).map_err(|why| bad!("{why}")))
                    .collect::<Result<Vec<_>>>()?;
                let json = references.iter().zip(&all).map(
                    |(input, one)| json!({"input": input, "image": one.reference.to_string(), "rules": one.steps}),
                );
                context.print(Exit::Done, json!({"images": json.collect::<Vec<_>>()}), || {
                    output::lines(all.iter().map(|one| match one.steps.join("; ") {
                        _ if !explain => one.reference.to_string(),
                        steps if steps.is_empty() => format!("{}  # no rule applies", one.reference),
                        steps => format!("{}  # {steps}", one.reference),
                    }))
                })
            }
            Self::Rewrite { paths, in_place, check } => {
                let files = read(&if paths.is_empty() { vec!["-".into()] } else { paths }, &config, &resolver)?;
                if in_place || check { report(context, &files, in_place) } else { print(&files) }
            }
            Self::List(manifests) => {
                let images: Vec<String> =
                    manifests.images(context, &config, &resolver).await?.iter().map(Reference::to_string).collect();
                context.print(Exit::Done, json!({"images": images}), || output::lines(&images))
            }
            Self::Check(manifests) => {
                image_check::run(
                    context,
                    &config,
                    resolver.arch(),
                    manifests.images(context, &config, &resolver).await?,
                )
                .await
            }
            Self::Pull(manifests) => pull(context, &config, manifests.images(context, &config, &resolver).await?).await,
        }
    }
}

impl Manifests {
    async fn images(&self, context: &Context, config: &Config, resolver: &Resolver) -> Result<BTreeSet<Reference>> {
        let originals = state::peek(&context.inputs.root)?.unwrap_or_default().originals();
        let mut facts = context.inputs.local_facts(config, &originals).await?;
        facts.host.arch = resolver.arch().into();
        if config.kubelet.image.url.as_ref().is_some_and(|url| url.replace("{arch}", "").contains('{')) {
            facts.aws = context.inputs.instance(config).await?;
        }
        let mut images = nodestrap_core::plan::images::needed(config, &facts, resolver)?;
        images.extend(read(&self.paths, config, resolver)?.into_iter().flat_map(|(_, file)| file.images));
        Ok(images)
    }
}

fn read(paths: &[String], config: &Config, resolver: &Resolver) -> Result<Vec<(String, Rewritten)>> {
    let mut files = Vec::new();
    for path in paths.iter().map(|path| Root::default().manifests(path)).collect::<Result<Vec<_>>>()?.concat() {
        let name = if path == "-" { "standard input" } else { &path };
        let file =
            manifest::rewrite(name, &read_input(&path, &limits::MANIFEST)?, resolver, &config.images.manifest_keys)?;
        file.placeholders
            .iter()
            .for_each(|(line, text)| tracing::warn!("{name}:{line}: the placeholder {text} is left as it is"));
        files.push((path, file));
    }
    Ok(files)
}

fn print(files: &[(String, Rewritten)]) -> Result<Exit> {
    let mut separator = "";
    for (_, file) in files {
        output::raw(separator.as_bytes())?;
        output::raw(
            if separator.is_empty() { &file.text } else { file.text.trim_start_matches('\u{feff}') }.as_bytes(),
        )?;
        separator = if file.text.ends_with('\n') { "---\n" } else { "\n---\n" };
    }
    Ok(Exit::Done)
}

fn report(context: &Context, files: &[(String, Rewritten)], in_place: bool) -> Result<Exit> {
    if in_place {
        let mut staged = std::collections::BTreeMap::new();
        for (path, file) in files.iter().filter(|(_, file)| !file.changes.is_empty()) {
            let mut stage = || {
                // Through a link, so that it stays a link.
                let (target, old) = (std::fs::canonicalize(path)?, std::fs::metadata(path)?);
                if let std::collections::btree_map::Entry::Vacant(slot) = staged.entry(target.clone()) {
                    let new = Staged::write(
                        &target,
                        file.text.as_bytes(),
                        old.mode() & 0o7777,
                        Some((old.uid(), old.gid())),
                    )?;
                    slot.insert(new);
                }
                std::io::Result::Ok(())
            };
            stage().with_context(|| format!("cannot write {path}"))?;
        }
        staged
            .iter()
            .try_for_each(|(target, file)| file.sync().with_context(|| format!("cannot write {}", target.display())))?;
        staged.into_iter().try_for_each(|(target, file)| {
            file.commit().with_context(|| format!("cannot write {}", target.display()))
        })?;
    }
    let changes: Vec<_> = files
        .iter()
        .flat_map(|(path, file)| file.changes.iter().map(move |(line, old, new)| (path, line, old, new)))
        .collect();
    let json: Vec<_> = changes
        .iter()
        .map(|(path, line, old, new)| json!({"path": path, "line": line, "from": old, "to": new}))
        .collect();
    let exit = if in_place || changes.is_empty() { Exit::Done } else { Exit::Differs };
    context.print(exit, json!({"changes": json}), || {
        output::lines(changes.iter().map(|(path, line, old, new)| format!("{path}:{line}: {old} -> {new}")))
    })
}

async fn pull(context: &Context, config: &Config, images: BTreeSet<Reference>) -> Result<Exit> {
    let root = &context.inputs.root;
    if !root.is_live() {
        return Err(bad!(
            "--root leaves containerd alone, so nothing can be pulled; use `image list` or `image check`"
        ));
    }
    let socket = state::peek(root)?.and_then(|state| state.current()?.runtime.socket.clone());
    let cri = crate::host::cri::Cri(socket.as_deref().unwrap_or(paths::CONTAINERD_SOCKET).into());
    let images: Vec<String> = images.iter().map(Reference::to_string).collect();
    let results = pull::all(&cri, config, &images, config.apply.pull_timeout.0).await;
    let exit = if results.iter().all(|(_, result)| result.is_ok()) { Exit::Done } else { Exit::Failed };
    let rows = results.into_iter().map(|(image, result)| match result {
        Ok(fetched) => (image.clone(), if fetched { "pulled" } else { "present" }, String::new()),
        Err(error) => (image.clone(), "failed", describe(&error)),
    });
    image_check::print(context, exit, rows.collect())
}
