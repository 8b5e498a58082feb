//! `doctor`, `status`, `explain` and `bundle`.

use super::output::{self, BOLD, CYAN, RED, YELLOW};
use super::{Context, Exit};
use crate::host::files::{Staged, read_input};
use nodestrap_core::model::error::{bad, nearest};
use nodestrap_core::model::finding::{Code, Finding, Severity};
use nodestrap_core::model::{limits, text};
use crate::{diagnose::logs, doctor};
use anyhow::{Context as _, Result};
use serde_json::json;

fn heading(severity: Severity, code: Code) -> String {
    let colour = [RED, YELLOW, CYAN][severity as usize];
    format!("{colour}{}{colour:#} {BOLD}{}{BOLD:#}", severity.name(), code.name())
}

pub async fn doctor(context: &Context, journal: Option<&str>) -> Result<Exit> {
    let findings = match journal {
        Some(path) => {
            let bytes = read_input(path, &limits::LOG)?;
            if bytes.starts_with(b"LPKSHHRH") || bytes.starts_with(&[0x1f, 0x8b]) {
                return Err(bad!(
                    "{path} is a binary journal or is compressed; give the text that `journalctl -u kubelet -u containerd` prints"
                ));
            }
            logs::judge(&text::decode(&bytes).or_else(|_| text::decode(String::from_utf8_lossy(&bytes).as_bytes()))?)
        }
        None => doctor::examine(&context.inputs).await,
    };
    let exit = if findings.iter().any(Finding::is_error) { Exit::Failed } else { Exit::Done };
    context.print(exit, json!({"findings": findings}), || {
        let show = |finding: &Finding| {
            let evidence = finding
                .evidence
                .iter()
                .filter(|line| !line.contains(finding.summary.rsplit(": ").next().unwrap_or_default()));
            let remedy = Some(format!("    Remedy: {}", finding.remedy)).filter(|_| !finding.remedy.is_empty());
            let details = output::lines(evidence.map(|line| format!("    Seen: {line}")).chain(remedy));
            format!("{}: {}\n{details}", heading(finding.severity, finding.code), finding.summary)
        };
        if findings.is_empty() { "Nothing is wrong.\n".into() } else { findings.iter().map(show).collect() }
    })
}

pub async fn status(context: &Context) -> Result<Exit> {
    let status = doctor::status::read(&context.inputs.root).await?;
    context.print(Exit::Done, json!(status), || {
        let list = |items: Vec<String>| if items.is_empty() { "none".into() } else { items.join("; ") };
        let generation = status
            .generation
            .zip(status.outcome)
            .map(|(number, outcome)| format!("{number} ({})", output::plain(&json!(outcome))));
        let needs_root = || "needs root".to_owned();
        let mut rows = vec![("node", status.node.clone())];
        rows.extend(
            [("instance", &status.instance_id), ("lifecycle", &status.lifecycle)]
                .into_iter()
                .filter_map(|(name, value)| Some((name, value.clone()?))),
        );
        rows.push((
            "generation",
            generation.unwrap_or_else(|| if status.drift.is_some() { "none".into() } else { needs_root() }),
        ));
        rows.push(("drift", status.drift.clone().map_or_else(needs_root, list)));
        rows.extend(status.units.iter().map(|(unit, state)| {
            (*unit, format!("{} ({})", state.active, if state.is_loaded() { &state.sub } else { &state.load }))
        }));
        rows.push((
            "verdict",
            status.verdict.as_ref().map_or_else(
                || "none in this boot".into(),
                |verdict| format!("{:.0} {}", verdict.time, verdict.line()),
            ),
        ));
        rows.push(("notices", list(status.notices.iter().map(ToString::to_string).collect())));
        rows.extend(status.certificate_expires.map(|end| ("certificate", format!("expires {end}"))));
        output::table(&rows)
    })
}

pub fn explain(context: &Context, name: Option<&str>) -> Result<Exit> {
    let data = |code: &Code| json!({"code": code, "severity": code.severity(), "summary": code.meaning(), "remedy": code.remedy(), "message-id": code.message_id()});
    let Some(name) = name.map(|name| name.to_lowercase().replace('_', "-")) else {
        let rows: Vec<_> = Code::ALL.iter().map(|code| (code.name(), code.meaning().to_owned())).collect();
        return context.print(Exit::Done, json!({"codes": Code::ALL.iter().map(data).collect::<Vec<_>>()}), || {
            output::table(&rows)
        });
    };
    let near = || nearest(&name, Code::ALL.iter().map(|code| code.name())).unwrap_or_default();
    let code = Code::ALL
        .iter()
        .find(|code| code.name() == name || code.message_id() == name)
        .ok_or_else(|| bad!("there is no finding {name:?}; the nearest is {}", near()))?;
    context.print(Exit::Done, data(code), || {
        let text = format!("{}\n{}", code.meaning(), code.remedy());
        format!(
            "{}\n{}\nIn the journal: journalctl MESSAGE_ID={}\n",
            heading(code.severity(), *code),
            text.trim_end(),
            code.message_id()
        )
    })
}

pub async fn bundle(context: &Context, file: &std::path::Path) -> Result<Exit> {
    let (names, bytes) = doctor::bundle::gather(&context.inputs).await?;
    // A device such as /dev/stdout is written to, never replaced.
    let written = match std::fs::metadata(file) {
        Ok(metadata) if !metadata.is_file() || file.is_symlink() => std::fs::write(file, &bytes),
        _ => Staged::write(file, &bytes, 0o600, None).and_then(Staged::rename),
    };
    written.with_context(|| format!("cannot write {}", file.display()))?;
    context.print(Exit::Done, json!({"file": file, "contents": names}), || {
        format!(
            "Wrote {}, with {} files. Known secrets are removed; look it over before you send it.\n",
            file.display(),
            names.len()
        )
    })
}
