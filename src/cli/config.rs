//! `config check`, `show`, `schema` and `user-data`.

use super::{Context, Exit, failure::Failure, output, strict};
use crate::host::files::read_text;
use crate::report;
use crate::sources::Scope;
use anyhow::Result;
use nodestrap_core::config::{Config, Origins, merge, schema, show, user_data};
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::model::{error::bad, json, limits};
use nodestrap_core::plan::{VersionChecks, check_without_facts};
use serde_json::json;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Report every error in the config, with its file and line. It needs no node; `plan` also checks what depends on one
    Check(Sources),
    /// Print the merged config as TOML, with each value's source and without secrets
    Show(Sources),
    /// Print a JSON Schema of the config
    Schema,
    /// Check a config, and print it as user data for a cloud
    UserData {
        /// The config's file. By default, the files given with --config
        file: Option<String>,
        /// A cloud-config or script to put into the same user data. You can give several
        #[arg(long, value_name = "FILE")]
        include: Vec<String>,
        /// Compress the user data
        #[arg(long)]
        gzip: bool,
    },
}

#[derive(clap::Args)]
pub struct Sources {
    /// The files or directories to read. By default, the config that apply would read
    #[arg(value_name = "SOURCE")]
    sources: Vec<String>,
}

impl Command {
    /// The sources that are given as plain arguments, and count as further `--config` options.
    pub fn named_sources(&self) -> &[String] {
        match self {
            Self::Check(named) | Self::Show(named) => &named.sources,
            Self::Schema | Self::UserData { .. } => &[],
        }
    }

    pub async fn run(self, context: &Context) -> Result<Exit> {
        match self {
            // The sources are in `context` already: parsing adds `named_sources` to those of `--config`.
            Self::Check(_) => check(context).await,
            Self::Show(_) => show_merged(context).await,
            Self::Schema => {
                output::raw(json::pretty(&schema()).as_bytes())?;
                Ok(Exit::Done)
            }
            Self::UserData { file, include, gzip } => {
                let configs = match file {
                    Some(file) => vec![file],
                    None => context.config_sources().to_vec(),
                };
                let message = user_data_message(&configs, &include)?;
                let bytes = fit_into_user_data(message, gzip)?;
                output::raw(&bytes)?;
                Ok(Exit::Done)
            }
        }
    }
}

async fn check(context: &Context) -> Result<Exit> {
    let (config, mut faults) = context.loader()?.load_past_faults(Scope::WholeConfig, &[]).await?;
    faults.check(config.origins.check_nodeconfig_has_cluster());
    let warnings = faults.check(validate_and_log(&config)).unwrap_or_else(|| log_loading_warnings(&config));
    config.origins.locate(&mut faults);
    let Origins { sources, replacement, .. } = &config.origins;
    let replacement = replacement.as_deref().map(report::redact_file);
    let mut text = replacement
        .as_ref()
        .map_or(String::new(), |yaml| format!("This NodeConfig would replace bootstrap.sh:\n\n{yaml}\n"));

    let (exit, mut json) = match faults.into_result() {
        Err(error) => {
            let failure = Failure::of(&error);
            failure.log();
            (failure.exit, failure.json(&warnings))
        }
        Ok(()) => {
            let failure = strict::failure(context, &config, &warnings);
            text += &match &failure {
                Some(failure) => strict::render(failure),
                None if sources.is_empty() => "There is no config.\n".to_owned(),
                None => format!("The config is valid: {}\n", sources.join(", ")),
            };
            let exit = if failure.is_some() { Exit::Failed } else { Exit::Done };
            (exit, json!({"ok": failure.is_none(), "finding": failure, "findings": warnings}))
        }
    };
    json["sources"] = json!(sources);
    if let Some(yaml) = replacement {
        json["node-config"] = json!(yaml);
    }
    context.print(exit, json, || text)
}

/// Logs and returns the warnings that came up while the sources were read.
fn log_loading_warnings(config: &Config) -> Vec<Finding> {
    // `PlanNote` is the code for any warning about the config, whether or not a plan is made.
    let found = config.origins.warnings.iter().map(|warning| report::masked(Code::PlanNote.found(warning)));
    found.inspect(report::log).collect()
}

/// Refuses a config that is wrong on any machine. Logs and returns the warnings about one that is not.
fn validate_and_log(config: &Config) -> Result<Vec<Finding>> {
    // `plan` and `apply` can leave kubelet's flags and labels until they know the installed version. These commands
    // never learn it, so they check now.
    let warnings = check_without_facts(config, VersionChecks::Now)?;
    let without_secrets: Vec<Finding> = warnings.into_iter().map(report::masked).collect();
    for finding in &without_secrets {
        report::log(finding);
    }
    Ok(without_secrets)
}

async fn show_merged(context: &Context) -> Result<Exit> {
    let config = context.loader()?.load(Scope::WholeConfig).await?;
    log_loading_warnings(&config);
    for key in show::nulls(&config) {
        tracing::warn!("{key} is null, which TOML cannot say, so it is left out");
    }
    context.print(Exit::Done, show::as_json(&config), || show::as_toml(&config))
}

/// Checks the config files, and wraps them in one MIME message, after the files to include for cloud-init.
fn user_data_message(configs: &[String], includes: &[String]) -> Result<String> {
    if configs.is_empty() {
        return Err(bad!("name the config to turn into user data"));
    }
    let mut parts = Vec::new();
    for path in includes {
        let text = read_text(path, &limits::CONFIG)?;
        let Some(content_type) = cloud_init_type(&text) else {
            return Err(bad!("{path} must start with #cloud-config, #cloud-boothook or #!"));
        };
        parts.push((content_type, text));
    }
    let mut layers = Vec::new();
    for path in configs {
        let text = read_text(path, &limits::CONFIG)?;
        // The file was named as a config, so text with no MIME type must parse as one, and is not passed over.
        layers.extend(user_data::layers(path, text.as_bytes(), user_data::Untyped::IsConfig)?);
        parts.push((user_data::TOML_TYPE, text));
    }
    let config = merge::merge(&layers)?;
    // Keeps the config's secrets out of the warnings and errors that follow.
    report::remember_all(&config.secrets());
    validate_and_log(&config)?;
    let borrowed: Vec<(&str, &str)> = parts.iter().map(|(content_type, text)| (*content_type, text.as_str())).collect();
    Ok(user_data::wrap(&borrowed))
}

/// The MIME type under which cloud-init takes a file, told by how the file starts.
fn cloud_init_type(text: &str) -> Option<&'static str> {
    if text.starts_with("#cloud-config") {
        Some("text/cloud-config")
    } else if text.starts_with("#cloud-boothook") {
        Some("text/cloud-boothook")
    } else if text.starts_with("#!") {
        Some("text/x-shellscript")
    } else {
        None
    }
}

/// Compresses the message if asked to, and refuses a result that the cloud would not accept for its size.
fn fit_into_user_data(message: String, gzip: bool) -> Result<Vec<u8>> {
    let bytes = if gzip { user_data::gzip(message.as_bytes())? } else { message.into_bytes() };
    if bytes.len() > user_data::SIZE_LIMIT {
        let advice = if gzip { "move part of it into the image" } else { "try --gzip" };
        return Err(bad!(
            "the user data is {} bytes, and EC2's limit is 16 KB ({} bytes); {advice}",
            bytes.len(),
            user_data::SIZE_LIMIT
        ));
    }
    Ok(bytes)
}
