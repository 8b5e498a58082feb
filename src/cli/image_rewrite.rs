//! `image rewrite`, and the reading of manifests that the other `image` commands share.

use super::image::Policy;
use super::{Context, Exit, output, strict};
use crate::host::files::{Root, Staged, input_name, read_input, require_regular};
use crate::host::tree_lock::TreeLock;
use crate::report;
use anyhow::{Context as _, Result};
use nodestrap_core::image::manifest::{self, Rewritten};
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::model::{error::bad, limits};
use serde_json::json;
use std::collections::{BTreeMap, btree_map::Entry};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::{fs, io};

/// How the paths start that a shell gives for `<(command)`, and those of standard input.
const PIPES_OF_THE_SHELL: [&str; 3] = ["/dev/fd/", "/proc/self/fd/", "/dev/stdin"];

const BYTE_ORDER_MARK: char = '\u{feff}';
/// The part of a file's mode that chmod sets.
const PERMISSION_BITS: u32 = 0o7777;

/// A manifest's path, or `-`, and what the image rules make of it.
pub struct Manifest {
    path: String,
    pub rewritten: Rewritten,
}

/// What `image rewrite` does with its result.
#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Print,
    Check,
    Replace,
}

pub async fn run(context: &Context, policy: &Policy, paths: &[String], action: Action) -> Result<Exit> {
    let files = files_at(paths)?;
    // The lock comes before the reading, or a second run would write back what the first has replaced.
    let _lock = match action {
        Action::Replace => Some(TreeLock::take(&real_paths(&files)?, policy.config.apply.lock_timeout.duration).await?),
        Action::Print | Action::Check => None,
    };
    let manifests = read(&files, policy)?;
    let warnings: Vec<Finding> = manifests.iter().flat_map(Manifest::warnings).collect();
    if let Some(failure) = strict::failure(context, &policy.config, &warnings) {
        return Err(failure.into());
    }
    match action {
        Action::Print => print(&manifests),
        Action::Check => check(context, &manifests),
        Action::Replace => replace(context, &manifests),
    }
}

/// The manifests at or below the paths.
pub fn files_at(paths: &[String]) -> Result<Vec<String>> {
    let mut files = Vec::new();
    for path in paths {
        // A path on the command line is not below --root.
        files.extend(Root::default().manifests(path).map_err(|error| bad!("{error:#}"))?);
    }
    for path in &files {
        // Opening a named pipe waits for a writer that may never come. A shell's own pipe has its writer already.
        let may_be_pipe = path == "-" || PIPES_OF_THE_SHELL.iter().any(|start| path.starts_with(start));
        if !may_be_pipe && let Ok(metadata) = fs::metadata(path) {
            require_regular(metadata.file_type()).map_err(|error| bad!("cannot read {path}: {error}"))?;
        }
    }
    Ok(files)
}

/// Where the files that are to be replaced really are.
fn real_paths(files: &[String]) -> Result<Vec<PathBuf>> {
    let mut real_paths = Vec::new();
    for path in files {
        let real = fs::canonicalize(path).map_err(|error| bad!("cannot replace {}: {error}", input_name(path)))?;
        if !real.is_file() {
            return Err(bad!("cannot replace {path}: it is not a regular file; leave out --in-place"));
        }
        real_paths.push(real);
    }
    Ok(real_paths)
}

/// Reads the manifests, rewrites them in memory, and logs what was left as it is.
pub fn read(files: &[String], policy: &Policy) -> Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for path in files {
        let bytes = read_input(path, &limits::MANIFEST)?;
        let rewritten =
            manifest::rewrite(input_name(path), &bytes, &policy.resolver, &policy.config.images.manifest_keys)?;
        let manifest = Manifest { path: path.clone(), rewritten };
        for warning in manifest.warnings() {
            tracing::warn!("{}", warning.summary);
        }
        manifests.push(manifest);
    }
    Ok(manifests)
}

/// Prints the rewritten manifests as one YAML stream.
fn print(manifests: &[Manifest]) -> Result<Exit> {
    let mut previous: Option<&str> = None;
    for manifest in manifests {
        let mut text = manifest.rewritten.text.as_str();
        if let Some(previous) = previous {
            let separator = if previous.ends_with('\n') { "---\n" } else { "\n---\n" };
            output::raw(separator.as_bytes())?;
            // Parsers take a byte order mark only at the start of a stream.
            text = text.trim_start_matches(BYTE_ORDER_MARK);
        }
        output::raw(text.as_bytes())?;
        previous = Some(text);
    }
    Ok(Exit::Done)
}

/// `--check`: lists what would change.
fn check(context: &Context, manifests: &[Manifest]) -> Result<Exit> {
    let exit = if manifests.iter().any(Manifest::has_changes) { Exit::Differs } else { Exit::Done };
    print_changes(context, exit, manifests)
}

/// `--in-place`: replaces the files that change, and lists the changes. Every new file is on disk before the first is
/// renamed into place, so that a full disk changes none of them.
fn replace(context: &Context, manifests: &[Manifest]) -> Result<Exit> {
    let mut staged = BTreeMap::new();
    for manifest in manifests.iter().filter(|manifest| manifest.has_changes()) {
        manifest.stage(&mut staged).with_context(|| format!("cannot write {}", manifest.path))?;
    }
    for (target, file) in staged {
        file.commit().with_context(|| format!("cannot write {}", target.display()))?;
    }
    print_changes(context, Exit::Done, manifests)
}

impl Manifest {
    fn has_changes(&self) -> bool {
        !self.rewritten.changes.is_empty()
    }

    fn warnings(&self) -> Vec<Finding> {
        let warnings = self.rewritten.warnings(input_name(&self.path));
        warnings.into_iter().map(|warning| report::masked(Code::PlanNote.found(warning))).collect()
    }

    /// Writes the new text beside the file, with the same mode and owner, unless another name for the same file has
    /// been staged already. The key is the file's real path.
    fn stage(&self, staged: &mut BTreeMap<PathBuf, Staged>) -> io::Result<()> {
        // The target of a symbolic link is replaced, so that the link stays a link.
        let target = fs::canonicalize(&self.path)?;
        let old = fs::metadata(&self.path)?;
        if let Entry::Vacant(slot) = staged.entry(target) {
            let mode = old.mode() & PERMISSION_BITS;
            let owner = Some((old.uid(), old.gid()));
            let file = Staged::write_synced(slot.key(), self.rewritten.text.as_bytes(), mode, owner)?;
            slot.insert(file);
        }
        Ok(())
    }
}

fn print_changes(context: &Context, exit: Exit, manifests: &[Manifest]) -> Result<Exit> {
    let mut changes = Vec::new();
    let mut left = Vec::new();
    let mut text = String::new();
    for Manifest { path, rewritten } in manifests {
        for (line, old, new) in &rewritten.changes {
            changes.push(json!({"path": path, "line": line, "from": old, "to": new}));
            text += &format!("{path}:{line}: {old} -> {new}\n");
        }
        for image in &rewritten.left {
            left.push(json!({"path": path, "line": image.line, "from": image.from, "to": image.to, "key": image.key}));
        }
    }
    context.print(exit, json!({"changes": changes, "left": left}), || text)
}
