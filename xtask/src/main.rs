//! `cargo xtask generate` writes the manual, the journal catalog and the shell completions from the program itself.
//! The files are kept in the repository, and a test here fails when they are stale.
//!
//! `cargo xtask kubelet-tables` writes the tables of the kubelet model from a survey of real kubelets.

mod catalog;
mod config_page;
mod kubelet;
mod program_page;
mod roff;

use anyhow::{Context, Result};
use clap::Parser;
use clap_complete::Shell;
use std::path::{Path, PathBuf};

/// The comment at the top of the manual's pages and of the catalog.
const MADE_BY: &str = "Made by `cargo xtask generate`.";

/// Chores in nodestrap's repository
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Write the manual, the journal catalog and the shell completions
    Generate,
    /// Write the tables of kubelet's flags, feature gates and cipher suites
    KubeletTables {
        /// The folder that xtask/kubelet_survey.py has filled
        survey: PathBuf,
    },
}

struct Generated {
    /// Relative to the top of the repository.
    path: &'static str,
    text: String,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Generate => write(generated_files()),
        Task::KubeletTables { survey } => write(kubelet::tables(&survey)?),
    }
}

fn write(files: Vec<Generated>) -> Result<()> {
    for Generated { path, text } in files {
        std::fs::write(repository().join(path), text).with_context(|| format!("cannot write {path}"))?;
    }
    Ok(())
}

fn generated_files() -> Vec<Generated> {
    vec![
        Generated { path: "man/nodestrap.8", text: program_page::render() },
        Generated { path: "man/nodestrap.toml.5", text: config_page::render() },
        Generated { path: "packaging/nodestrap.catalog", text: catalog::render() },
        Generated { path: "packaging/completions/nodestrap.bash", text: completions(Shell::Bash) },
        Generated { path: "packaging/completions/_nodestrap", text: completions(Shell::Zsh) },
        Generated { path: "packaging/completions/nodestrap.fish", text: completions(Shell::Fish) },
    ]
}

fn completions(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut nodestrap::cli::command(), "nodestrap", &mut script);
    String::from_utf8(script).expect("a completion script is text")
}

/// The top of the repository, whatever the working directory is.
fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies inside the repository")
}

#[test]
fn generated_files_are_current() {
    let mut stale = Vec::new();
    for Generated { path, text } in generated_files() {
        let in_repository = std::fs::read_to_string(repository().join(path)).unwrap_or_default();
        if in_repository != text {
            stale.push(path);
        }
    }
    assert!(stale.is_empty(), "{} must be written anew; run `cargo xtask generate`", stale.join(", "));
}
