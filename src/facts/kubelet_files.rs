//! Reads the files that kubelet reads when it starts.

use super::node_files::Reader;
use crate::host::files::is_absent;
use anyhow::{Context, Result};
use nodestrap_core::kubelet;
use nodestrap_core::model::{args::Args, paths};
use std::fs;

impl Reader<'_> {
    /// Reads the config files that kubelet's arguments name.
    pub fn kubelet_config(&mut self, args: &Args) -> Result<()> {
        if let Some(path) = args.last("config") {
            self.read(path)?;
        }
        if let Some(directory) = args.last("config-dir") {
            if fs::metadata(self.root.follow(directory)).is_err_and(|error| is_absent(&error)) {
                self.facts.missing_directories.insert(directory.into());
            }
            self.kubelet_drop_ins(directory)?;
        }
        Ok(())
    }

    /// Reads what else bears on kubelet's settings: the checkpoints of its CPU and memory managers, and the drop-ins
    /// in the directory that nodestrap gives it if its arguments name none.
    pub(super) fn kubelet_surroundings(&mut self, args: &Args) -> Result<()> {
        for path in kubelet::checkpoint_files(args) {
            // A checkpoint that cannot be read is left to kubelet, so that a preview without root stays complete.
            // An empty one, as a power cut can leave it, makes kubelet exit.
            if let Ok(Some(text)) = self.root.text(&path) {
                self.facts.files.insert(path, text);
            }
        }
        if args.last("config-dir").is_none() {
            self.kubelet_drop_ins(paths::KUBELET_CONFIG_DIR)?;
        }
        Ok(())
    }

    /// Reads the `.conf` files at any depth below a directory. Like kubelet, it takes hidden files too, and follows no
    /// link to a subdirectory.
    fn kubelet_drop_ins(&mut self, directory: &str) -> Result<()> {
        let listed = match fs::read_dir(self.root.follow(directory)) {
            Err(error) if is_absent(&error) => return Ok(()),
            listed => listed.map(Some).with_context(|| format!("cannot list {directory}")),
        };
        let Some(entries) = self.unless_denied(directory, listed)? else { return Ok(()) };
        for entry in entries {
            let entry = entry.with_context(|| format!("cannot list {directory}"))?;
            let path = format!("{}/{}", directory.trim_end_matches('/'), entry.file_name().to_string_lossy());
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                self.kubelet_drop_ins(&path)?;
            } else if path.ends_with(".conf") {
                self.read(&path)?;
            }
        }
        Ok(())
    }
}
