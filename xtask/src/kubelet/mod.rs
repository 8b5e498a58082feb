//! Makes the tables of kubelet's flags, feature gates and cipher suites from what `kubelet_survey.py` wrote down.

mod flags;
mod gates;

use crate::Generated;
use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;
use std::path::Path;

const MADE_BY: &str = "# Made by `cargo xtask kubelet-tables`; see CONTRIBUTING.md.";

/// One real kubelet's answers. Those that it did not give are empty.
struct Survey {
    minor: u32,
    help: String,
    metrics: String,
    locked: String,
    mentioned: String,
}

pub fn tables(directory: &Path) -> Result<Vec<Generated>> {
    let surveys = read_surveys(directory).with_context(|| format!("cannot read {}", directory.display()))?;
    Ok(vec![
        Generated { path: "crates/core/src/kubelet/tables/flags.txt", text: flags::render(&surveys) },
        Generated { path: "crates/core/src/kubelet/tables/gates.txt", text: gates::render(&surveys)? },
        Generated { path: "crates/core/src/kubelet/tables/cipher-suites.txt", text: cipher_suites(&surveys) },
    ])
}

/// The surveys, oldest kubelet first.
fn read_surveys(directory: &Path) -> Result<Vec<Survey>> {
    let mut surveys = Vec::new();
    for entry in std::fs::read_dir(directory)? {
        let entry = entry?;
        let optional = |name: &str| std::fs::read_to_string(entry.path().join(name)).unwrap_or_default();
        surveys.push(Survey {
            minor: entry.file_name().to_string_lossy().parse().context("a folder is not named for a minor version")?,
            help: std::fs::read_to_string(entry.path().join("help"))?,
            metrics: optional("metrics"),
            locked: optional("locked"),
            mentioned: optional("mentioned"),
        });
    }
    ensure!(!surveys.is_empty(), "it holds no survey");
    surveys.sort_by_key(|survey| survey.minor);
    Ok(surveys)
}

fn cipher_suites(surveys: &[Survey]) -> String {
    let words = surveys.iter().flat_map(|survey| survey.help.split(|c: char| !c.is_alphanumeric() && c != '_'));
    let suites: BTreeSet<&str> = words.filter(|word| word.starts_with("TLS_")).collect();
    let lines: Vec<&str> = suites.into_iter().collect();
    format!("{MADE_BY}\n# The values of tlsCipherSuites that any version has.\n{}\n", lines.join("\n"))
}
