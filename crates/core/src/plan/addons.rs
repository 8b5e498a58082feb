//! Add-ons: manifests that are installed with their images resolved.

use super::fragment::ROOT_ONLY;
use super::{Fragment, Inputs};
use crate::config::Config;
use crate::config::search::has_ending;
use crate::facts::Facts;
use crate::image::{Resolver, manifest};
use crate::model::paths;
use anyhow::Result;
use std::path::Path;

const MANIFEST_ENDINGS: [&str; 3] = [".yaml", ".yml", ".json"];

/// One file of an add-on.
pub struct AddonFile {
    /// The path that it is installed at.
    pub target: String,
    pub manifest: manifest::Rewritten,
}

/// Plans the add-ons' files. Only root may read them, since a manifest may hold secrets.
pub fn plan(inputs: &Inputs) -> Result<Fragment> {
    let mut fragment = Fragment::default();
    for AddonFile { target, manifest } in rewrite(inputs.config, inputs.facts, &inputs.resolver)? {
        for warning in manifest.warnings(&target) {
            fragment.add_note(warning);
        }
        fragment.add_file(&target, manifest.text, ROOT_ONLY, &[]);
    }
    Ok(fragment)
}

/// Every file of every add-on, with its images resolved.
pub fn rewrite(config: &Config, facts: &Facts, resolver: &Resolver) -> Result<Vec<AddonFile>> {
    let credentials = config.credential_files();
    let mut rewritten = Vec::new();
    for (index, addon) in config.addon.iter().enumerate() {
        let source = addon.source.trim_end_matches('/');
        // The facts also hold tokens, certificates and kubeconfigs, which may lie in the same directory.
        let is_manifest = |path: &str| {
            Path::new(path).starts_with(source) && has_ending(path, &MANIFEST_ENDINGS) && !credentials.contains(&path)
        };
        let files: Vec<_> = facts.files.iter().filter(|(path, _)| is_manifest(path)).collect();
        let is_unreadable = facts.unreadable.iter().any(|path| path.starts_with(source));
        // A source that this user may not read can still hold manifests, so it is not refused as empty.
        if files.is_empty() && !is_unreadable {
            let why = format!("there is no .yaml, .yml or .json file at {source}");
            return Err(config.wrong(&format!("addon[{index}]"), why));
        }
        for (path, text) in files {
            // The source is either this file, or a directory whose layout the target keeps.
            let name = if path == source { paths::file_name(path) } else { &path[source.len() + "/".len()..] };
            let target = format!("{}/{name}", addon.target.trim_end_matches('/'));
            let manifest = manifest::rewrite(path, text.as_bytes(), resolver, &config.images.manifest_keys)?;
            rewritten.push(AddonFile { target, manifest });
        }
    }
    Ok(rewritten)
}
