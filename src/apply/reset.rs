//! Takes the machine back to before nodestrap, and on request out of service.

use super::activate::{Activation, activate, systemd_of};
use super::recovery;
use crate::components::prune;
use crate::host::files::{Root, remove_if_present};
use crate::host::systemd::{Job, Systemd};
use crate::kube::{Kube, Source, drain};
use crate::report;
use crate::sources::SEARCH;
use crate::state::{changes::read_as_recovered, edited, holds, store::Store, tree};
use anyhow::{Context, Result, bail};
use nodestrap_core::apply::changes::Changes;
use nodestrap_core::apply::reset::{self, Credentials, Leftover, LeftoverKind, Report};
use nodestrap_core::components::Build;
use nodestrap_core::config::Apply;
use nodestrap_core::model::{duration::Span, error::bad, paths};
use nodestrap_core::plan::Runtime;
use nodestrap_core::state::{FILE as STATE_FILE, State, hold::Holds};
use std::time::Duration;

pub struct Options {
    pub credentials: Credentials,
    /// How long the drain may take, or none to leave the pods alone.
    pub drain: Option<Span>,
}

/// The changes of a reset, and what to say of it.
#[derive(Default)]
struct Reset {
    changes: Changes,
    report: Report,
    /// The builds that leave the store.
    builds: Vec<Build>,
}

/// What a reset would do to a node with this state. It writes nothing, and leaves the report's units empty.
fn work_out(root: &Root, state: &State, options: &Options) -> Result<Reset> {
    let mut reset = work_out_files(root, state, options)?;
    let (unused, in_use) = prune::for_reset(root)?;
    reset.report.add_components(&unused, &in_use);
    Ok(Reset { builds: unused, ..reset })
}

fn work_out_files(root: &Root, state: &State, options: &Options) -> Result<Reset> {
    let Some(current) = state.current() else {
        if options.credentials == Credentials::Keep {
            return Ok(Reset::default());
        }
        return Err(bad!(
            "no generation is in place, so the node's name and credentials are not known; run `kubectl drain`, and \
             delete kubelet's kubeconfig and its keys, which are usually in {}",
            paths::KUBELET_CERTS
        ));
    };
    let runtime = &current.runtime;
    let credential_paths = reset::credential_paths(runtime, &root.list(runtime.cert_dir())?);
    let read = |path: &str| read_as_recovered(root, state, path);
    let changes = reset::changes(state, &credential_paths, options.credentials, &read)?;

    let mut left = reset::credentials_left(&credential_paths, &changes, &read)?;
    left.extend(other_leftovers(root, runtime, &changes));
    let mut report = Report::new(&changes, left);
    report.node = Some(runtime.name.clone());
    report.drained = options.drain.is_some() && kubeconfig_for_drain(root, runtime).is_some();
    Ok(Reset { changes, report, builds: Vec::new() })
}

/// The config, the copies of edited files and the mounted disks, as far as the node has them.
fn other_leftovers(root: &Root, runtime: &Runtime, changes: &Changes) -> Vec<Leftover> {
    let mut left = Vec::new();
    let mut add = |path: &str, kind| left.push(Leftover { path: path.into(), kind });
    for place in SEARCH {
        let holds_config = root.follow(place).is_file() || root.list(place).is_ok_and(|files| !files.is_empty());
        if holds_config {
            add(place, LeftoverKind::Config);
        }
    }
    let keeps_an_edit = changes.list.iter().any(|change| change.drifted && change.before.contents().is_some());
    if keeps_an_edit || root.exists(edited::DIRECTORY) {
        add(edited::DIRECTORY, LeftoverKind::EditedCopies);
    }
    if let Some(storage) = &runtime.storage
        && root.exists(&storage.mount_path)
    {
        add(&storage.mount_path, LeftoverKind::Disks);
    }
    left
}

/// The kubeconfig to drain with. There is none below `--root`, or for a kubelet that has never joined.
fn kubeconfig_for_drain<'a>(root: &Root, runtime: &'a Runtime) -> Option<&'a str> {
    runtime.kubeconfig.as_deref().filter(|kubeconfig| root.is_live() && root.exists(kubeconfig))
}

/// `reset --dry-run`. It takes no lock and writes nothing.
pub async fn preview(root: &Root, state: &State, options: &Options) -> Result<Report> {
    let mut report = work_out(root, state, options)?.report;
    if root.exists(STATE_FILE)
        && let Some(systemd) = systemd_of(root).await?
    {
        report.stopped = running_units_to_stop(&systemd, state, options).await?;
    }
    Ok(report)
}

/// The `reset` command. After an error the files are as they were.
pub async fn reset(root: &Root, options: &Options, limits: &Apply) -> Result<Report> {
    if !root.exists(STATE_FILE) {
        let Reset { report, builds, .. } = work_out(root, &State::empty(), options)?;
        prune::remove(root, &builds, limits.lock_timeout.duration).await?;
        return Ok(report);
    }
    let systemd = systemd_of(root).await?;
    let mut store = recovery::open_and_recover(root, limits.lock_timeout.duration).await?;
    if let (Some(limit), Some(current)) = (options.drain, store.state.current()) {
        drain_node(root, &current.runtime, limit).await?;
    }
    // A machine can be reset when its cluster is gone, so the cordon of an upgrade that was cut short may have to stay.
    if let Err(error) = super::drain::uncordon(root).await {
        tracing::warn!("{}", report::describe(&error));
    }

    let Reset { changes, mut report, builds } = work_out(root, &store.state, options)?;
    // The files come before the units, so that the node is left running if they cannot be written.
    store.begin(&changes)?;
    match end(&store, systemd.as_ref(), options, limits.health_timeout.duration).await {
        Ok(stopped) => report.stopped = stopped,
        Err(error) => return Err(recovery::undo_after(&mut store, error).await),
    }
    // The reset is done whatever comes of this, so a failure must not make the exit status say otherwise.
    let removals = [prune::remove(root, &builds, limits.lock_timeout.duration).await, remove_own_files(&store)];
    for error in removals.into_iter().filter_map(Result::err) {
        tracing::warn!("{}", report::describe(&error));
    }
    Ok(report)
}

/// Cordons the Node and evicts its pods. It fails if any remains, as one that a PodDisruptionBudget protects does.
async fn drain_node(root: &Root, runtime: &Runtime, limit: Span) -> Result<()> {
    let Some(kubeconfig) = kubeconfig_for_drain(root, runtime) else { return Ok(()) };
    let name = &runtime.name;
    tracing::info!("draining the Node {name}, for up to {limit}");
    let kube = Kube::as_kubelet(Source::File(kubeconfig.into()), root, &runtime.proxies);
    let remaining = drain::empty_node(&kube, name, limit.duration).await.with_context(|| {
        format!("nothing was reset, since the Node {name} cannot be drained (--no-drain retires it without a drain)")
    })?;
    if !remaining.is_empty() {
        let remaining: Vec<String> = remaining.into_iter().map(|pod| pod.name).collect();
        bail!(
            "nothing was reset, since these pods are still on the Node after {limit}: {}. Check their \
             PodDisruptionBudgets, or raise --drain-timeout. The Node stays cordoned until `kubectl uncordon {name}`",
            remaining.join(", ")
        );
    }
    Ok(())
}

/// Has the units follow the written files, and ends the change by removing the state. Returns the stopped units.
async fn end(
    store: &Store,
    systemd: Option<&Systemd>,
    options: &Options,
    stop_timeout: Duration,
) -> Result<Vec<&'static str>> {
    let mut stopped = Vec::new();
    if let Some(systemd) = systemd {
        // A reload would make systemd forget the `KillMode=` of a unit whose file is gone, and it would end the shims.
        if !store.state.manages(paths::CONTAINERD_UNIT) {
            systemd.reload().await?;
        }
        stopped = running_units_to_stop(systemd, &store.state, options).await?;
        for unit in &stopped {
            systemd.run(Job::Stop, unit, stop_timeout).await?;
        }
        let not_to_run = reset::units_to_stop(&store.state, options.credentials);
        let restarts = reset::units_to_refresh(&store.state, &not_to_run);
        activate(systemd, &Activation::refresh(&restarts)).await?;
    }
    recovery::notice_signals().await;
    store.remove()?;
    Ok(stopped)
}

async fn running_units_to_stop(systemd: &Systemd, state: &State, options: &Options) -> Result<Vec<&'static str>> {
    let mut running = Vec::new();
    for unit in reset::units_to_stop(state, options.credentials) {
        if !systemd.state(unit).await?.is_inactive() {
            running.push(unit);
        }
    }
    Ok(running)
}

/// Removes the hold, what the services have published, and the directories that nodestrap made.
fn remove_own_files(store: &Store) -> Result<()> {
    let root = &store.root;
    holds::update(root, |_| Holds::new())?;
    for path in [paths::STATUS, paths::NOTICES, paths::AGENT_MEMORY, paths::CORDONED] {
        remove_if_present(&root.place(path)).with_context(|| format!("cannot remove {path}"))?;
    }
    let mut directories = store.state.directories.clone();
    directories.insert(paths::STATE_DIR.into());
    directories.insert(paths::parent(paths::STATUS).into());
    tree::remove_empty(root, &directories);
    Ok(())
}
