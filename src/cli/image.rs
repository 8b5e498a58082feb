//! The `image` commands: their arguments, the image policy that they share, `resolve` and `list`.

use super::image_rewrite::Action;
use super::{Context, Exit, image_check, image_rewrite, output};
use crate::facts::host;
use crate::sources::Scope;
use crate::state;
use anyhow::Result;
use nodestrap_core::config::Config;
use nodestrap_core::facts::Facts;
use nodestrap_core::image::{Reference, Resolver};
use nodestrap_core::model::error::bad;
use nodestrap_core::plan;
use nodestrap_core::state::State;
use serde_json::json;
use std::collections::BTreeSet;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print each image name as the config's pins, architecture rules and rewrites change it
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
    /// Ask the mirrors and registries whether the images that `image list` shows exist for this architecture
    Check(Manifests),
    /// Have containerd pull the images that `image list` shows
    Pull(Manifests),
}

#[derive(clap::Args)]
pub struct Manifests {
    /// Manifests, or directories of them
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
}

/// The config, and the resolver that its image rules give for the node's architecture.
pub struct Policy {
    pub config: Config,
    pub resolver: Resolver,
}

impl Policy {
    pub async fn load(context: &Context) -> Result<Self> {
        let config = context.loader()?.load(Scope::WholeConfig).await?;
        let arch = node_architecture(context, &config).await?;
        let resolver = config.resolver(&arch)?;
        Ok(Self { config, resolver })
    }
}

/// This machine's architecture, unless recorded or simulated facts describe another machine. A real metadata service
/// is not asked, as it could only repeat what the kernel says.
async fn node_architecture(context: &Context, config: &Config) -> Result<String> {
    let gatherer = context.gatherer()?;
    let facts = if gatherer.has_recorded_facts() {
        gatherer.local_facts(config, &State::default()).await?
    } else if context.clouds()?.is_simulated() {
        Facts { instance: gatherer.instance(config).await?, ..Facts::default() }
    } else {
        Facts::default()
    };
    Ok(if facts.arch().is_empty() { host::arch() } else { facts.arch().to_owned() })
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let policy = Policy::load(context).await?;
        match self {
            Self::Resolve { references, explain } => resolve(context, &policy.resolver, &references, explain),
            Self::Rewrite { mut paths, in_place, check } => {
                if paths.is_empty() {
                    let standard_input = "-";
                    paths.push(standard_input.into());
                }
                let action = if in_place {
                    Action::Replace
                } else if check {
                    Action::Check
                } else {
                    Action::Print
                };
                image_rewrite::run(context, &policy, &paths, action).await
            }
            Self::List(manifests) => {
                let images = manifests.needed_images(context, &policy).await?;
                let names: Vec<String> = images.iter().map(Reference::to_string).collect();
                context.print(Exit::Done, json!({"images": names}), || output::lines(&names))
            }
            Self::Check(manifests) => {
                let images = manifests.needed_images(context, &policy).await?;
                image_check::check(context, &policy, images).await
            }
            Self::Pull(manifests) => {
                let images = manifests.needed_images(context, &policy).await?;
                image_check::pull(context, &policy.config, images).await
            }
        }
    }
}

/// Prints what each reference resolves to. The JSON always names the rules that applied; the text only with `explain`.
fn resolve(context: &Context, resolver: &Resolver, references: &[String], explain: bool) -> Result<Exit> {
    let mut results = Vec::new();
    let mut lines = Vec::new();
    for input in references {
        let resolved = resolver.explain(input).map_err(|why| bad!("{why}"))?;
        let image = resolved.reference.to_string();
        results.push(json!({"input": input, "image": image, "rules": resolved.steps}));
        let line = if !explain {
            image
        } else if resolved.steps.is_empty() {
            format!("{image}  # no rule applies")
        } else {
            format!("{image}  # {}", resolved.steps.join("; "))
        };
        lines.push(line);
    }
    context.print(Exit::Done, json!({"images": results}), || output::lines(&lines))
}

impl Manifests {
    /// The resolved images that the node itself needs, together with those in these manifests.
    async fn needed_images(&self, context: &Context, policy: &Policy) -> Result<BTreeSet<Reference>> {
        let Policy { config, resolver } = policy;
        let gatherer = context.gatherer()?;
        // As for a plan, the node's files count as they were before nodestrap wrote them.
        let state = state::peek(&context.root)?.unwrap_or_default();
        let mut facts = gatherer.local_facts(config, &state).await?;
        facts.host.arch = resolver.arch().into();
        if kubelet_image_needs_instance(config) {
            facts.instance = gatherer.instance(config).await?;
        }
        let mut images = plan::images::needed(config, &facts, resolver)?;
        for manifest in image_rewrite::read(&image_rewrite::files_at(&self.paths)?, policy)? {
            images.extend(manifest.rewritten.images);
        }
        Ok(images)
    }
}

/// Whether the name of kubelet's image holds a placeholder other than `{arch}`, which the cloud may have to fill.
fn kubelet_image_needs_instance(config: &Config) -> bool {
    config.kubelet.launcher.image().is_some_and(|image| image.url.replace("{arch}", "").contains('{'))
}
