//! Fills a directory with the components' files, laid out as a mirror.

use super::progress::Progress;
use crate::fetch::sites::Sites;
use crate::fetch::transfer::{Meter, Transfer};
use crate::host::files::{Root, Staged, open_regular, remove_if_present, staging_path};
use crate::state::tree::write_failure;
use anyhow::{Context, Result};
use futures_util::future::join_all;
use nodestrap_core::components::{Origin, Wanted, checksums, mirror_path};
use nodestrap_core::config::{Config, Hashes, Supply};
use nodestrap_core::model::{Sha256, paths};
use serde::Serialize;
use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use url::Url;

/// One file of the mirror.
#[derive(Serialize)]
pub struct Mirrored {
    pub path: PathBuf,
    pub sha256: String,
    /// False if the mirror had it already.
    pub fetched: bool,
    #[serde(skip)]
    wanted: Wanted,
    #[serde(skip)]
    url: Url,
}

/// Mirrors each component for every architecture that the config pins it for. A single hash counts for `arch`.
pub async fn fill(root: &Root, config: &Config, directory: &Path, arch: &str) -> Result<Vec<Mirrored>> {
    let mut files = Vec::new();
    let mut paths = BTreeSet::new();
    for wanted in for_every_architecture(config, arch)? {
        let place = match &wanted.origin {
            Origin::File(url) => place_in(directory, url).map(|path| (url.clone(), path)),
            Origin::Image { .. } => None,
        };
        let Some((url, path)) = place else {
            tracing::warn!("{} comes from {}, which a file mirror cannot stand in for", wanted.build, wanted.origin);
            continue;
        };
        if paths.insert(path.clone()) {
            let sha256 = wanted.build.hash.clone();
            files.push(Mirrored { fetched: !has_hash(&path, &sha256), path, sha256, wanted, url });
        }
    }

    let sites = Sites::new(root, config)?;
    let missing: Vec<&Mirrored> = files.iter().filter(|file| file.fetched).collect();
    let progress = Progress::of(missing.iter().map(|file| format!("{} for {}", file.wanted.build, file.wanted.arch)));
    let downloads = missing.iter().zip(&progress.meters).map(async |(file, (name, meter))| {
        download(&sites, config, file, meter).await.with_context(|| format!("cannot fetch {name}"))
    });
    super::first_failure(progress.show_during(join_all(downloads)).await)?;
    for file in &files {
        add_checksum(directory, file).map_err(|error| write_failure(&directory.to_string_lossy(), error))?;
    }
    Ok(files)
}

fn for_every_architecture(config: &Config, arch: &str) -> Result<Vec<Wanted>> {
    let mut wanted = Vec::new();
    for choice in config.components.choices.values() {
        let architectures = match &choice.supply {
            Supply::File { hashes: Hashes::ByArch(hashes), .. } if !hashes.is_empty() => {
                hashes.keys().copied().collect()
            }
            _ => vec![arch],
        };
        for arch in architectures {
            wanted.push(Wanted::of(config, choice, arch)?);
        }
    }
    Ok(wanted)
}

/// Where a `file://` mirror, or a web server, at `directory` looks for the file of `url`. None if it has no such place.
fn place_in(directory: &Path, url: &Url) -> Option<PathBuf> {
    // Going through a URL decodes what is percent-encoded in the path.
    let absolute = Url::parse(&format!("file:///{}", mirror_path(url)?)).ok()?.to_file_path().ok()?;
    let relative = absolute.strip_prefix("/").ok()?;
    let stays_inside = relative.components().all(|part| matches!(part, std::path::Component::Normal(_)));
    stays_inside.then(|| directory.join(relative))
}

fn has_hash(path: &Path, sha256: &str) -> bool {
    let mut hash = Sha256::default();
    open_regular(path).and_then(|mut file| io::copy(&mut file, &mut hash)).is_ok() && hash.finish() == sha256
}

async fn download(sites: &Sites<'_>, config: &Config, file: &Mirrored, meter: &Meter) -> Result<()> {
    let shown = file.path.to_string_lossy();
    let hidden = staging_path(&file.path);
    fs::create_dir_all(file.path.parent().unwrap_or(&file.path)).map_err(|error| write_failure(&shown, error))?;
    let stall_limit = config.components.stall_timeout.duration;
    let transfer = Transfer { sha256: &file.sha256, target: &hidden, stall_limit, meter };
    let name_it = || {
        let verified = File::open(&hidden)?;
        verified.set_permissions(Permissions::from_mode(0o644))?;
        verified.sync_all()?;
        fs::rename(&hidden, &file.path)
    };

    let downloaded = sites.download(&file.url, &transfer, &shown).await;
    let outcome = downloaded.and_then(|()| name_it().map_err(|error| write_failure(&shown, error)));
    if outcome.is_err() {
        // The first failure is the one to report.
        let _ = remove_if_present(&hidden);
    }
    outcome
}

/// Lists the file's hash where its publisher would, so that `components pin` works from the mirror too.
fn add_checksum(directory: &Path, file: &Mirrored) -> io::Result<()> {
    let url = checksums::url_for(file.wanted.build.component, &file.url);
    let Some(path) = place_in(directory, &url) else { return Ok(()) };
    let ending = format!("  {}", paths::file_name(file.url.path()));
    // runc's file lists all architectures, so the lines for other files stay.
    let earlier = fs::read_to_string(&path).unwrap_or_default();
    let mut text: String = earlier
        .lines()
        .filter(|line| line.contains("  ") && !line.ends_with(&ending))
        .map(|line| format!("{line}\n"))
        .collect();
    text += &format!("{}{ending}\n", file.sha256);
    let owner = None;
    Staged::write(&path, text.as_bytes(), 0o644, owner)?.commit()
}
