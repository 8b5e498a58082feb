//! `config check`, `show`, `schema` and `user-data`.

use super::{Context, Exit, output};
use crate::host::files::read_text;
use nodestrap_core::config::{Config, merge, show, user_data};
use crate::inputs::Reach;
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::model::{error::bad, json, limits};
use nodestrap_core::plan::check_without_facts;
use anyhow::Result;
use serde_json::json;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Validate the config, as far as that needs no facts
    Check(Sources),
    /// Print the merged config as TOML, with each value's source and without secrets
    Show(Sources),
    /// Print a JSON Schema of the config
    Schema,
    /// Check a config, and print it as user data for EC2
    UserData {
        /// The config; by default the files given with --config
        file: Option<String>,
        /// A cloud-config or script to send along; repeats
        #[arg(long, value_name = "FILE")]
        include: Vec<String>,
        /// Compress it
        #[arg(long)]
        gzip: bool,
    },
}

#[derive(clap::Args)]
pub struct Sources {
    /// As for --config, and read after those
    #[arg(value_name = "SOURCE")]
    pub sources: Vec<String>,
}

pub fn schema() -> serde_json::Value {
    let mut schema = schemars::schema_for!(Config).to_value();
    // TOML has no null, so none is a default.
    json::drop_nulls(&mut schema);
    schema
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Check(_) => {
                let config = context.inputs.config(Reach::UserData).await?;
                let (findings, sources) = (check_without_facts(&config, true)?, &config.origins.sources);
                findings.iter().for_each(Finding::log);
                context.print(Exit::Done, json!({"sources": sources, "findings": findings}), || {
                    match sources.is_empty() {
                        true => "There is no config.\n".into(),
                        false => format!("The config is valid: {}\n", sources.join(", ")),
                    }
                })
            }
            Self::Show(_) => {
                let config = context.inputs.config(Reach::UserData).await?;
                config.origins.warnings.iter().for_each(|warning| Code::PlanNote.found(warning).log());
                show::nulls(&config)
                    .iter()
                    .for_each(|key| tracing::warn!("{key} is null, which TOML cannot say, so it is left out"));
                context.print(Exit::Done, show::as_json(&config), || show::as_toml(&config))
            }
            Self::Schema => output::raw(json::pretty(&schema()).as_bytes()).map(|()| Exit::Done),
            Self::UserData { file, include, gzip } => {
                let files = file.map_or_else(|| context.inputs.sources().to_vec(), |file| vec![file]);
                output::raw(&user_data(&files, &include, gzip)?).map(|()| Exit::Done)
            }
        }
    }
}

fn user_data(configs: &[String], others: &[String], gzip: bool) -> Result<Vec<u8>> {
    if configs.is_empty() {
        return Err(bad!("name the config to turn into user data"));
    }
    let read = |path: &String| read_text(path, &limits::CONFIG);
    let (mut parts, mut layers) = (Vec::new(), Vec::new());
    for path in others {
        let text = read(path)?;
        let kinds = [
            ("#cloud-config", "text/cloud-config"),
            ("#cloud-boothook", "text/cloud-boothook"),
            ("#!", "text/x-shellscript"),
        ];
        let kind = kinds
            .iter()
            .find(|(start, _)| text.starts_with(start))
            .ok_or_else(|| bad!("{path} must start with #cloud-config, #cloud-boothook or #!"))?;
        parts.push((kind.1, text));
    }
    for path in configs {
        let text = read(path)?;
        layers.extend(user_data::layers(path, text.as_bytes(), user_data::Untyped::IsConfig)?);
        parts.push((user_data::TOML_TYPE, text));
    }
    check_without_facts(&merge::merge(&layers)?, true)?.iter().for_each(Finding::log);
    let message = user_data::wrap(&parts.iter().map(|(kind, text)| (*kind, text.as_str())).collect::<Vec<_>>());
    let bytes = if gzip { user_data::gzip(message.as_bytes())? } else { message.into_bytes() };
    if bytes.len() > user_data::EC2_LIMIT {
        let advice = if gzip { "move part of it into the image" } else { "try --gzip" };
        return Err(bad!(
            "the user data is {} bytes, and EC2's limit is 16 KB ({} bytes); {advice}",
            bytes.len(),
            user_data::EC2_LIMIT
        ));
    }
    Ok(bytes)
}
