//! Takes one build from its origin into the store: download, verify, unpack, try, and only then name it.

use super::{registries, trial, unpack};
use crate::fetch::transfer::{Meter, Transfer};
use crate::fetch::{layers::ImageReader, sites::Sites};
use crate::host::component_store::{self, Condition, Manifest, Staging};
use crate::host::files::Root;
use crate::state::tree::write_failure;
use anyhow::Result;
use nodestrap_core::components::members::{InImage, require_programs};
use nodestrap_core::components::{Origin, Wanted};
use nodestrap_core::config::Config;
use nodestrap_core::model::{finding::Code, paths};
use std::io;
use tokio::task::spawn_blocking;
use unpack::{Packing, Programs};

pub async fn install(root: &Root, config: &Config, sites: &Sites<'_>, wanted: &Wanted, meter: &Meter) -> Result<()> {
    let build = &wanted.build;
    let staging = Staging::begin(root, build).map_err(store_failure)?;
    let programs = match &wanted.origin {
        Origin::File(url) => {
            let stall_limit = config.components.stall_timeout.duration;
            let transfer = Transfer { sha256: &build.hash, target: &staging.download(), stall_limit, meter };
            sites.download(url, &transfer, paths::STORE).await?;
            let build = build.clone();
            let download = staging.download();
            spawn_blocking(move || unpack::download(&build, &download)).await??
        }
        Origin::Image { image, path } => {
            let checker = registries(root, config, &wanted.arch)?;
            from_image(&ImageReader::new(&checker, image)?, wanted, path, &staging, meter).await?
        }
    };

    let manifest = Manifest { programs, has_run: trial::is_possible(wanted) };
    let syncing = {
        let directory = staging.directory.clone();
        let manifest = manifest.clone();
        spawn_blocking(move || Staging::sync_programs(&directory, &manifest))
    };
    let (tried, synced) = tokio::join!(trial::run(&staging.directory, wanted, &manifest), syncing);
    synced?.map_err(store_failure)?;
    tried?;
    staging.commit(&manifest).map_err(store_failure)?;

    // A file system that does not keep modes would otherwise have the build fetched again and again.
    match component_store::inspect(root, build) {
        Condition::Damaged(why) => Err(Code::WriteFailed.found(format!("the store does not keep it: {why}")).into()),
        _ => Ok(()),
    }
}

/// Fetches one layer after another, from the top, until no lower one can hold a program that is still wanted.
async fn from_image(
    reader: &ImageReader<'_>,
    wanted: &Wanted,
    path: &str,
    staging: &Staging,
    meter: &Meter,
) -> Result<Programs> {
    let component = wanted.build.component;
    let mut search = InImage::new(component, path);
    let mut programs = Programs::new();
    for layer in reader.layers(&wanted.arch).await? {
        let packing = Packing::of_layer(&layer.media_type)?;
        let download = staging.download();
        reader.download(&layer, &download, meter).await?;
        let found;
        (found, search) = spawn_blocking(move || {
            let found = unpack::members(&download, packing, |member| search.judge(member));
            (found, search)
        })
        .await?;
        programs.extend(found?);
        if !search.end_layer() {
            break;
        }
    }

    let refusal = |why: String| Code::ComponentUnusable.found(format!("{}: {why}", wanted.origin));
    if programs.is_empty() {
        return Err(refusal(format!("it has no program at {path}")).into());
    }
    require_programs(component, path, programs.keys()).map_err(|why| refusal(why.to_string()))?;
    Ok(programs)
}

pub fn store_failure(error: io::Error) -> anyhow::Error {
    write_failure(paths::STORE, error)
}
