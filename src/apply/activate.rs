//! Makes the running machine take up changed files. Apply, rollback, reset and recovery all come through `activate`,
//! so the same change restarts the same units whichever of them made it.

use super::health::{self, UnitFailure, UnitWatch};
use super::{follow::Follower, pods, progress::Progress};
use crate::fetch::pull;
use crate::host::files::Root;
use crate::host::systemd::{self, Job, Systemd};
use crate::report;
use crate::service::supervisor;
use crate::state::tree;
use anyhow::Result;
use jiff::Timestamp;
use nodestrap_core::apply::reload::Reload;
use nodestrap_core::apply::units::{self, Notification};
use nodestrap_core::apply::upgrade::{self, Upgrade};
use nodestrap_core::apply::verdict::Step;
use nodestrap_core::config::{Apply, Config};
use nodestrap_core::model::{finding::Code, paths};
use nodestrap_core::plan::{Plan, Runtime};
use nodestrap_core::state::Entry;
use std::{collections::BTreeSet, time::Duration};

/// A kubelet that has run for this long is past its start, whether or not its Node is Ready.
const LONGEST_KUBELET_START: Duration = Duration::from_secs(60);
/// How long to wait for the unit that loads kernel modules, the only notified unit that is waited for.
const MODULES_TIMEOUT: Duration = Duration::from_secs(60);
/// kubelet can do much without the sandbox image, so a run waits no longer than this for that pull.
const SANDBOX_PULL_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Activation<'a> {
    /// The units whose files have changed.
    pub restarts: &'a BTreeSet<String>,
    pub reload: Reload,
    /// How to start containerd and kubelet. With none, they are restarted only if they run, and nothing waits for them.
    pub startup: Option<Startup<'a>>,
}

pub struct Startup<'a> {
    pub runtime: &'a Runtime,
    /// The config's `[apply]` table, for its timeouts and its health checks.
    pub limits: &'a Apply,
    pub progress: &'a Progress,
    /// False where kubelet is not meant to run yet.
    pub starts_kubelet: bool,
    /// Whether to wait until containerd and kubelet are healthy.
    pub waits: bool,
    /// The config and plan whose images are pulled. A rollback has none: its images were there when it last ran.
    pub images: Option<(&'a Config, &'a Plan)>,
    /// Says whether kubelet or containerd is another program now, and which checkpoint files may be removed if kubelet
    /// exits on one. The pending change has saved those files.
    pub upgrade: &'a Upgrade,
}

impl<'a> Activation<'a> {
    /// For files that were put back, where nothing should start that was not running.
    pub fn refresh(restarts: &'a BTreeSet<String>) -> Self {
        Self { restarts, reload: Reload::BeforeStart, startup: None }
    }
}

/// The running machine's systemd, or none under `--root`.
pub async fn systemd_of(root: &Root) -> Result<Option<Systemd>> {
    if !root.is_live() {
        return Ok(None);
    }
    Systemd::connect().await.map(Some)
}

/// Returns the units that it started and that had not been running, which `reset` will stop again.
pub async fn activate(systemd: &Systemd, activation: &Activation<'_>) -> Result<Vec<&'static str>> {
    let nothing_to_prove = async { Ok(()) };
    activate_and_prove(systemd, activation, nothing_to_prove).await
}

/// As `activate`, and awaits `runtime_proof` once containerd is up, during the time that kubelet takes to start.
pub async fn activate_and_prove(
    systemd: &Systemd,
    activation: &Activation<'_>,
    runtime_proof: impl Future<Output = Result<()>>,
) -> Result<Vec<&'static str>> {
    let Activation { restarts, reload, startup } = activation;
    let reloads_later = match reload {
        Reload::AfterStartOf(new_units) => is_systemd_up_to_date(systemd, new_units).await?,
        Reload::BeforeStart | Reload::Unneeded => false,
    };
    if *reload != Reload::Unneeded && !reloads_later {
        systemd.reload().await?;
    }
    let activated = match startup {
        Some(startup) => start(systemd, restarts, startup, runtime_proof).await,
        None => refresh(systemd, restarts).await.map(|()| Vec::new()),
    };
    // The files may stay in place after a failed start too. Nothing that runs depends on this reload, and a boot reads
    // every unit anyway, so its failure is no reason to undo a change.
    if reloads_later && let Err(error) = systemd.reload().await {
        tracing::warn!("{}", report::describe(&error));
    }
    activated
}

/// Has systemd load these new units, and returns whether containerd and kubelet would start just as after a reload.
///
/// They would not if systemd was asked for a new unit while its files were being written, or is older than version 246 and
/// has missed the unit before. Nor would they if someone else, such as cloud-init, has added a drop-in or a setting of
/// systemd's own, and left the reload to nodestrap.
async fn is_systemd_up_to_date(systemd: &Systemd, new_units: &[&str]) -> Result<bool> {
    for unit in [paths::CONTAINERD, paths::KUBELET] {
        let state = systemd.state(unit).await?;
        let is_missed = new_units.contains(&unit) && !state.is_loaded();
        if is_missed || state.is_outdated {
            return Ok(false);
        }
    }
    Ok(!systemd::may_have_new_settings())
}

/// Has the kernel, and every unit but containerd and kubelet, take up the changed files.
async fn prepare_host(systemd: &Systemd, restarts: &BTreeSet<String>) -> Result<()> {
    for unit in restarts.iter().filter(|unit| units::is_notified(unit)) {
        notify(systemd, unit).await?;
    }
    set_sysctls();
    Ok(())
}

/// Tells a unit other than containerd and kubelet that its files have changed.
async fn notify(systemd: &Systemd, unit: &str) -> Result<()> {
    let state = systemd.state(unit).await?;
    match units::notification(unit, &state) {
        Some(Notification::RestartAndWait) => {
            let has_succeeded = systemd.run(Job::Restart, unit, MODULES_TIMEOUT).await?;
            if !has_succeeded {
                report::log(&Code::ModuleMissing.found(format!("{unit} failed")));
            }
        }
        Some(Notification::HangUp) => systemd.hang_up(unit).await?,
        Some(Notification::QueueRestart) => {
            systemd.queue(Job::TryRestart, unit).await?;
        }
        None => {}
    }
    Ok(())
}

/// Sets the keys of nodestrap's own sysctl file, and no others, which a network plugin may have changed since boot.
fn set_sysctls() {
    for (path, value) in crate::doctor::host::wrong_sysctls(&Root::default()) {
        if let Err(error) = std::fs::write(&path, &value) {
            report::log(&Code::SysctlWrong.found(format!("cannot set {path}: {error}")));
        }
    }
}

/// Has all that runs take up the changed files, and starts nothing.
async fn refresh(systemd: &Systemd, restarts: &BTreeSet<String>) -> Result<()> {
    prepare_host(systemd, restarts).await?;
    for unit in [paths::CONTAINERD, paths::KUBELET] {
        if !restarts.contains(unit) {
            continue;
        }
        let state = systemd.state(unit).await?;
        if let Some(job) = units::refresh_job(&state) {
            systemd.queue(job, unit).await?;
        }
    }
    Ok(())
}

/// Starts or restarts containerd and then kubelet. Returns those of the two that had not been running.
async fn start(
    systemd: &Systemd,
    restarts: &BTreeSet<String>,
    startup: &Startup<'_>,
    runtime_proof: impl Future<Output = Result<()>>,
) -> Result<Vec<&'static str>> {
    // Both are looked at first, because starting containerd, or declaring our own unit ready, may start kubelet.
    let containerd = systemd.state(paths::CONTAINERD).await?;
    let kubelet = systemd.state(paths::KUBELET).await?;
    if !kubelet.is_active() {
        startup.progress.kubelet_started_at.set(Some(Timestamp::now()));
    }

    let containerd_job = units::start_job(&containerd, restarts.contains(paths::CONTAINERD));
    let starting_containerd = async {
        // Both units are ordered after nodestrap.service, so their jobs do not run until it has said that it is ready.
        supervisor::ready();
        start_containerd(systemd, containerd_job, startup).await
    };
    // Only kubelet needs the host prepared. Where it waits for this run to start it, containerd need not wait too.
    if kubelet.is_at_rest() && startup.starts_kubelet {
        let (prepared, started) = tokio::join!(prepare_host(systemd, restarts), starting_containerd);
        prepared?;
        started?;
    } else {
        prepare_host(systemd, restarts).await?;
        starting_containerd.await?;
    }

    let pulls = startup.images.filter(|_| startup.waits);
    // A kubelet that is not running yet loses nothing by starting during the pull: containerd makes its first pod wait
    // for the same download. That fails only for an image that needs a login, which containerd does not have.
    let pulls_meanwhile = pulls.filter(|(config, _)| kubelet.is_inactive() && !pull::has_logins(config));
    if let Some((config, plan)) = pulls {
        if pulls_meanwhile.is_none() {
            pull_sandbox_image(config, plan).await;
        }
        if let Some(image) = &plan.kubelet_image {
            pull::kubelet_image(image, config.apply.pull_timeout.duration).await;
        }
    }
    let proving = async {
        if let Some((config, plan)) = pulls_meanwhile {
            pull_sandbox_image(config, plan).await;
        }
        runtime_proof.await
    };
    let kubelet_job = units::start_job(&kubelet, restarts.contains(paths::KUBELET));
    // Neither is cut short when the other fails, which would leave a sandbox behind.
    let (proven, started) = tokio::join!(proving, start_kubelet(systemd, kubelet_job, startup));
    proven?;
    started?;

    let mut newly_started = Vec::new();
    if containerd.is_inactive() && startup.runtime.socket.is_some() {
        newly_started.push(paths::CONTAINERD);
    }
    if kubelet.is_inactive() && startup.starts_kubelet {
        newly_started.push(paths::KUBELET);
    }
    Ok(newly_started)
}

async fn start_containerd(systemd: &Systemd, job: Job, startup: &Startup<'_>) -> Result<()> {
    if job == Job::Restart {
        startup.progress.restarted.borrow_mut().push(paths::CONTAINERD.into());
    }
    let Some(socket) = &startup.runtime.socket else {
        // kubelet uses another runtime, so containerd is not started; but one that runs must read its changed files.
        if job == Job::Restart {
            UnitWatch::start(systemd, paths::CONTAINERD, job, startup.limits).await?;
        }
        return Ok(());
    };
    startup.progress.waiting_for("containerd");
    let watch = UnitWatch::start(systemd, paths::CONTAINERD, job, startup.limits).await?;
    // Images are pulled through containerd, so it must answer even in a run that waits for nothing else.
    let has_pulls = startup.images.is_some_and(|(_, plan)| !plan.pulls.is_empty());
    if startup.waits || has_pulls {
        health::await_containerd(&watch, socket).await?;
    }
    startup.progress.reach(Step::Containerd);
    Ok(())
}

async fn pull_sandbox_image(config: &Config, plan: &Plan) {
    let limit = config.apply.pull_timeout.duration.min(SANDBOX_PULL_TIMEOUT);
    pull::or_warn(plan.runtime.socket.as_ref(), config, plan.sandbox.as_slice(), limit).await;
}

async fn start_kubelet(systemd: &Systemd, job: Job, startup: &Startup<'_>) -> Result<()> {
    if !startup.starts_kubelet {
        // A kubelet that runs all the same must not go on with the old files.
        if job == Job::Restart {
            systemd.queue(Job::TryRestart, paths::KUBELET).await?;
        }
        return Ok(());
    }
    if job == Job::Restart {
        startup.progress.restarted.borrow_mut().push(paths::KUBELET.into());
        startup.progress.kubelet_started_at.set(Some(Timestamp::now()));
    }
    startup.progress.waiting_for("kubelet to be healthy");
    let Err(error) = run_kubelet(systemd, job, startup).await else { return Ok(()) };
    let is_about_checkpoint =
        error.downcast_ref().is_some_and(|UnitFailure(cause)| upgrade::is_about_checkpoint(cause));
    if !is_about_checkpoint || startup.upgrade.expendable_checkpoints().is_empty() {
        return Err(error);
    }

    tracing::warn!("kubelet's checkpoint files are set aside, since it exits on one: {}", report::describe(&error));
    pods::stop_kubelet(systemd).await?;
    let removals = startup.upgrade.expendable_checkpoints().iter().map(|path| (path.clone(), Entry::Absent));
    tree::write(&Root::default(), &removals.collect())?;
    run_kubelet(systemd, Job::Start, startup).await
}

async fn run_kubelet(systemd: &Systemd, job: Job, startup: &Startup<'_>) -> Result<()> {
    let watch = UnitWatch::start(systemd, paths::KUBELET, job, startup.limits).await?;
    // `apply.count = 0` turns the health check off.
    if startup.waits && startup.limits.count > 0 {
        health::await_kubelet(&watch, startup.runtime.healthz.as_deref()).await?;
        if startup.upgrade.switches_program || !startup.upgrade.checkpoints.is_empty() {
            outlast_start(&watch, startup).await?;
        }
        startup.progress.reach(Step::Kubelet);
    }
    Ok(())
}

/// Watches a new kubelet until its Node is Ready, and fails only if it exits meanwhile. kubelet answers health checks
/// before it has read its checkpoints, and a node that was not Ready before the change, as at boot, has no other proof.
async fn outlast_start(watch: &UnitWatch<'_>, startup: &Startup<'_>) -> Result<()> {
    let root = Root::default();
    // The run's own progress must not pass the later steps before kubelet's start has been judged.
    let own_progress = Progress::logged();
    own_progress.kubelet_started_at.set(startup.progress.kubelet_started_at.get());
    let Some(follower) = Follower::new(&root, startup.runtime, &own_progress) else { return Ok(()) };
    let limit = startup.limits.health_timeout.duration.min(LONGEST_KUBELET_START);
    tokio::select! {
        () = follower.linger_until_ready(limit) => Ok(()),
        cause = watch.until_exit() => Err(UnitFailure(cause).into()),
    }
}
