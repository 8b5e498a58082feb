//! `doctor` and `explain`.

use super::output::{self, BOLD, CYAN, RED, YELLOW};
use super::{Context, Exit};
use crate::doctor::{self, Depth};
use crate::host::files::{input_name, open_input};
use crate::report;
use anyhow::Result;
use nodestrap_core::diagnose::{logs, patience::Patience};
use nodestrap_core::model::error::{bad, nearest};
use nodestrap_core::model::finding::{Code, Finding, Severity};
use serde_json::{Value, json};

/// Examines this node, or only the log in the file `journal`.
pub async fn doctor(context: &Context, journal: Option<&str>, patience: Patience) -> Result<Exit> {
    let findings = match journal {
        Some(path) => judge_log(path)?,
        None => doctor::examine(context.loader()?, context.gatherer()?, Depth::Full, patience).await,
    };
    // A finding may quote a log or a file, so secrets are removed before it is printed.
    let findings: Vec<Finding> = findings.into_iter().map(report::masked).collect();
    let exit = if findings.iter().any(Finding::is_error) { Exit::Failed } else { Exit::Done };
    context.print(exit, json!({"findings": findings}), || {
        if findings.is_empty() { "Nothing is wrong.\n".into() } else { findings.iter().map(render).collect() }
    })
}

/// Prints one round of the standing diagnosis, for the agent that has started this process.
pub async fn diagnose_for_agent(context: &Context, patience: Patience) -> Result<Exit> {
    let diagnosis = doctor::diagnose(context.loader()?, context.gatherer()?, patience).await;
    output::raw(&serde_json::to_vec(&diagnosis)?)?;
    Ok(Exit::Done)
}

fn judge_log(path: &str) -> Result<Vec<Finding>> {
    let findings = open_input(path).map_err(Into::into).and_then(logs::judge);
    findings.map_err(|error| bad!("cannot read {}: {error}", input_name(path)))
}

fn render(finding: &Finding) -> String {
    let mut text = format!("{}: {}\n", heading(finding.severity, finding.code), finding.summary);
    // A summary often ends with a quotation from the evidence, and that line need not be shown twice.
    let quotation = finding.summary.rsplit(": ").next().unwrap_or_default();
    for line in &finding.evidence {
        if !line.contains(quotation) {
            text += &format!("    Seen: {line}\n");
        }
    }
    if !finding.remedy.is_empty() {
        text += &format!("    Remedy: {}\n", finding.remedy);
    }
    text
}

fn heading(severity: Severity, code: Code) -> String {
    let colour = match severity {
        Severity::Error => RED,
        Severity::Warning => YELLOW,
        Severity::Info => CYAN,
    };
    format!("{colour}{}{colour:#} {BOLD}{}{BOLD:#}", severity.name(), code.name())
}

/// Explains the code with this name or MESSAGE_ID, or lists all codes.
pub fn explain(context: &Context, name: Option<&str>) -> Result<Exit> {
    let Some(name) = name else { return list_codes(context) };
    let code = find_code(name)?;
    context.print(Exit::Done, code_json(code), || {
        let explanation = format!("{}\n{}", code.meaning(), code.remedy());
        format!(
            "{}\n{}\nIn the journal: journalctl MESSAGE_ID={}\n",
            heading(code.severity(), code),
            explanation.trim_end(),
            code.message_id()
        )
    })
}

fn list_codes(context: &Context) -> Result<Exit> {
    let codes: Vec<Value> = Code::ALL.iter().copied().map(code_json).collect();
    context.print(Exit::Done, json!({"codes": codes}), || {
        let rows: Vec<_> = Code::ALL.iter().map(|code| (code.name(), code.meaning().to_owned())).collect();
        output::table(&rows)
    })
}

/// Looks a code up by its name or MESSAGE_ID, in any case, and with `_` for `-`.
fn find_code(given: &str) -> Result<Code> {
    let name = given.to_lowercase().replace('_', "-");
    if let Some(code) = Code::ALL.iter().find(|code| code.name() == name || code.message_id() == name) {
        return Ok(*code);
    }
    let suggestion = nearest(&name, Code::ALL.iter().map(|code| code.name())).unwrap_or_default();
    Err(bad!("there is no finding {name:?}; the nearest is {suggestion}"))
}

fn code_json(code: Code) -> Value {
    json!({
        "code": code,
        "severity": code.severity(),
        "summary": code.meaning(),
        "remedy": code.remedy(),
        "message-id": code.message_id(),
    })
}
