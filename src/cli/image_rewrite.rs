//! `image rewrite`, and the reading of manifests that the other `image` commands share.

use super::image::Policy;
use super::{Context, Exit, output};
use crate::host::files::{Root, Staged, input_name, read_input};
use anyhow::{Context as _, Result};
use nodestrap_core::image::manifest::{self, Rewritten};
use nodestrap_core::model::limits;
use serde_json::json;
use std::collections::{BTreeMap, btree_map::Entry};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

const BYTE_ORDER_MARK: char = '\u{feff}';
/// The part of a file's mode that chmod sets.
const PERMISSION_BITS: u32 = 0o7777;

/// A manifest's path, or `-`, and what the image rules make of it.
pub struct Manifest {
    path: String,
    pub rewritten: Rewritten,
}

/// Reads the manifests at or below the paths, and rewrites them in memory.
pub fn read(paths: &[String], policy: &Policy) -> Result<Vec<Manifest>> {
    let mut files = Vec::new();
    for path in paths {
        // A path on the command line is not below --root.
        files.extend(Root::default().manifests(path)?);
    }
    let mut manifests = Vec::new();
    for path in files {
        let name = input_name(&path);
        let bytes = read_input(&path, &limits::MANIFEST)?;
        let rewritten = manifest::rewrite(name, &bytes, &policy.resolver, &policy.config.images.manifest_keys)?;
        for (line, text) in &rewritten.placeholders {
            tracing::warn!("{name}:{line}: the placeholder {text} is left as it is");
        }
        manifests.push(Manifest { path, rewritten });
    }
    Ok(manifests)
}

/// Prints the rewritten manifests as one YAML stream.
pub fn print(manifests: &[Manifest]) -> Result<Exit> {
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
pub fn check(context: &Context, manifests: &[Manifest]) -> Result<Exit> {
    let exit = if manifests.iter().any(Manifest::has_changes) { Exit::Differs } else { Exit::Done };
    print_changes(context, exit, manifests)
}

/// `--in-place`: replaces the files that change, and lists the changes. Every new file is on disk before the first is
/// renamed into place, so that a full disk changes none of them.
pub fn replace(context: &Context, manifests: &[Manifest]) -> Result<Exit> {
    let mut staged = BTreeMap::new();
    for manifest in manifests.iter().filter(|manifest| manifest.has_changes()) {
        manifest.stage(&mut staged).with_context(|| format!("cannot write {}", manifest.path))?;
    }
    let cannot_write = |target: &Path| format!("cannot write {}", target.display());
    for (target, file) in &staged {
        file.sync().with_context(|| cannot_write(target))?;
    }
    for (target, file) in staged {
        file.commit().with_context(|| cannot_write(&target))?;
    }
    print_changes(context, Exit::Done, manifests)
}

impl Manifest {
    fn has_changes(&self) -> bool {
        !self.rewritten.changes.is_empty()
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
            let file = Staged::write(slot.key(), self.rewritten.text.as_bytes(), mode, owner)?;
            slot.insert(file);
        }
        Ok(())
    }
}

fn print_changes(context: &Context, exit: Exit, manifests: &[Manifest]) -> Result<Exit> {
    let mut changes = Vec::new();
    let mut text = String::new();
    for Manifest { path, rewritten } in manifests {
        for (line, old, new) in &rewritten.changes {
            changes.push(json!({"path": path, "line": line, "from": old, "to": new}));
            text += &format!("{path}:{line}: {old} -> {new}\n");
        }
    }
    context.print(exit, json!({"changes": changes}), || text)
}
