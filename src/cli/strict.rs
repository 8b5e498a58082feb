//! `--strict`, under which a warning is a failure, and so is having no config.

use super::arguments::Command;
use super::output::RED;
use super::{Context, config, image, plan};
use crate::preview::Preview;
use crate::sources::Scope;
use anyhow::Result;
use nodestrap_core::config::Config;
use nodestrap_core::model::finding::{Code, Finding, Severity};

/// Whether a command takes `--strict`.
pub fn is_for(command: &Command) -> bool {
    matches!(
        command,
        Command::Plan(_)
            | Command::Apply(_)
            | Command::Config(config::Command::Check(_))
            | Command::Image(image::Command::Rewrite { .. })
    )
}

/// Why a command that found these things fails, if `--strict` is given and it does.
pub fn failure(context: &Context, config: &Config, findings: &[Finding]) -> Option<Finding> {
    if !context.is_strict() {
        return None;
    }
    let warnings = findings.iter().filter(|finding| finding.severity != Severity::Info).count();
    let summary = match warnings {
        _ if config.origins.sources.is_empty() => "there is no config, which --strict does not allow".to_owned(),
        0 => return None,
        1 => "there is a warning, which --strict does not allow".to_owned(),
        _ => format!("there are {warnings} warnings, which --strict does not allow"),
    };
    Some(Code::StrictFailed.found(summary))
}

/// The last line of a result that fails under `--strict`.
pub fn render(failure: &Finding) -> String {
    format!("{RED}Failed:{RED:#} {}.\n", failure.summary)
}

/// Under `--strict`, plans as `plan` does and fails on what that finds, so that `apply` has changed nothing by then.
pub async fn check_before_apply(context: &Context) -> Result<()> {
    if !context.is_strict() {
        return Ok(());
    }
    let config = context.loader()?.load(Scope::WholeConfigWithFacts).await?;
    let preview = Preview::make(context.gatherer()?, &config).await?;
    let Some(failure) = failure(context, &config, &preview.findings) else { return Ok(()) };
    plan::log_findings(context, &preview.findings);
    Err(failure.into())
}
