//! Brings components into the store, and takes them out again. The links that make one run are a generation's files.

mod install;
pub mod inventory;
pub mod mirror;
pub mod pin;
mod progress;
pub mod prune;
mod trial;
mod unpack;

use crate::fetch::credential_providers::Providers;
use crate::fetch::{hosts::HostFinder, presence::Checker, sites::Sites};
use crate::host::component_store::{self, Condition};
use crate::host::{files::Root, tree_lock::TreeLock};
use crate::report;
use crate::state::tree;
use anyhow::{Context, Result};
use futures_util::future::join_all;
use nodestrap_core::apply::boot::is_worth_retrying;
use nodestrap_core::components::{Build, Wanted};
use nodestrap_core::config::Config;
use nodestrap_core::model::{finding::Code, paths};
use progress::Progress;
use std::collections::BTreeSet;

/// What filling the store did.
#[derive(Default)]
pub struct Fetched {
    /// The builds that were not whole in the store before.
    pub builds: Vec<Build>,
    /// The directories that were made for the store.
    pub directories: BTreeSet<String>,
}

/// Makes sure that each of the `wanted` builds is whole in the store and fits this machine. It switches nothing.
///
/// All are fetched at once. Those that succeed stay even if another fails, so that the next try has less to do.
pub async fn fill_store(root: &Root, config: &Config, wanted: &[Wanted]) -> Result<Fetched> {
    let mut missing = Vec::new();
    for one in wanted {
        match component_store::inspect(root, &one.build) {
            Condition::Whole(manifest) => {
                component_store::restamp(root, &one.build, &manifest);
                trial::of_stored(root, one, &manifest).await?;
            }
            Condition::Damaged(why) => {
                report::log(&Code::Drift.found(why).remedy("It is fetched again."));
                missing.push(one);
            }
            Condition::Absent => missing.push(one),
        }
    }
    if missing.is_empty() {
        return Ok(Fetched::default());
    }

    let directories = tree::missing_directories(root, [missing[0].build.directory().as_str()]);
    let fetched = fetch_missing(root, config, &missing, &directories).await;
    if fetched.is_err() {
        tree::remove_empty(root, &directories);
    }
    Ok(Fetched { builds: fetched?, directories })
}

async fn fetch_missing(
    root: &Root,
    config: &Config,
    missing: &[&Wanted],
    new_directories: &BTreeSet<String>,
) -> Result<Vec<Build>> {
    let names: Vec<String> = missing.iter().map(|wanted| wanted.build.to_string()).collect();
    tree::make_synced(root, new_directories).with_context(|| format!("cannot install {}", names.join(", ")))?;
    let _lock = TreeLock::on_directory(&root.follow(paths::STORE), config.apply.lock_timeout.duration).await?;
    component_store::sweep(root);
    // Another run may have stored some while this one waited for the lock.
    let is_missing = |wanted: &&Wanted| !matches!(component_store::inspect(root, &wanted.build), Condition::Whole(_));
    let still_missing: Vec<&Wanted> = missing.iter().copied().filter(is_missing).collect();

    let sites = Sites::new(root, config)?;
    let progress = Progress::of(still_missing.iter().map(|wanted| wanted.build.to_string()));
    let installs = still_missing.iter().zip(&progress.meters).map(async |(wanted, (name, meter))| {
        let installed = install::install(root, config, &sites, wanted, meter).await;
        if installed.is_ok() {
            progress.say(&format!("stored {name}"));
        }
        installed.with_context(|| format!("cannot install {name}"))
    });
    first_failure(progress.show_during(join_all(installs)).await)?;
    Ok(missing.iter().map(|wanted| wanted.build.clone()).collect())
}

/// The failure that most needs a person, of several things that ran side by side. The others are logged.
fn first_failure(results: Vec<Result<()>>) -> Result<()> {
    let mut errors: Vec<anyhow::Error> = results.into_iter().filter_map(Result::err).collect();
    errors.sort_by_key(|error| is_worth_retrying(report::finding_in(error, Code::ApplyFailed).code));
    let mut errors = errors.into_iter();
    let Some(first) = errors.next() else { return Ok(()) };
    for other in errors {
        report::log(&report::finding_in(&other, Code::ApplyFailed));
    }
    Err(first)
}

/// Asks registries as containerd would once the config is applied.
fn registries<'a>(root: &'a Root, config: &'a Config, arch: &'a str) -> Result<Checker<'a>> {
    Ok(Checker { root, config, hosts: HostFinder::new(root, config)?, providers: Providers::of_kubelet(root), arch })
}
