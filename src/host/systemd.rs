//! systemd over D-Bus.

use super::files::Root;
use crate::net::within;
use crate::report::describe;
use anyhow::{Context, Result, bail};
use futures_util::StreamExt;
use nodestrap_core::model::finding::Code;
use std::time::{Duration, SystemTime};
use std::{collections::HashMap, fs};
use zbus::{OwnedObjectPath, OwnedVariant};

pub use nodestrap_core::apply::units::{Job, UnitState};

const CALL_TIMEOUT: Duration = Duration::from_secs(25);
/// A reload runs every generator again, which on a busy machine takes long.
const RELOAD_TIMEOUT: Duration = Duration::from_secs(180);
const SYSTEMD: &str = "org.freedesktop.systemd1";
const LOGIND: &str = "org.freedesktop.login1";
const LOGIND_PATH: &str = "/org/freedesktop/login1";
/// systemd's own settings, such as `DefaultEnvironment=`, and the directories of their drop-ins.
const SETTINGS: [&str; 3] = ["/etc/systemd/system.conf", "/etc/systemd/system.conf.d", "/run/systemd/system.conf.d"];

#[zbus::proxy(
    interface = "org.freedesktop.systemd1.Manager",
    default_service = "org.freedesktop.systemd1",
    default_path = "/org/freedesktop/systemd1"
)]
trait Manager {
    fn subscribe(&self) -> zbus::Result<()>;
    fn reload(&self) -> zbus::Result<()>;
    fn load_unit(&self, name: &str) -> zbus::Result<OwnedObjectPath>;
    fn list_jobs(&self) -> zbus::Result<Vec<ListedJob>>;
    fn reset_failed_unit(&self, name: &str) -> zbus::Result<()>;
    fn kill_unit(&self, name: &str, whom: &str, signal: i32) -> zbus::Result<()>;
    #[zbus(signal)]
    fn job_removed(&self, id: u32, job: OwnedObjectPath, unit: String, result: String) -> zbus::Result<()>;
}

/// A job's number, its unit's name, its type, its state, its own path and its unit's path.
type ListedJob = (u32, String, String, String, OwnedObjectPath, OwnedObjectPath);

/// The properties of a D-Bus object. One that is missing, or is of another type, reads as empty.
struct Properties(HashMap<String, OwnedVariant>);

impl Properties {
    fn text(&self, name: &str) -> String {
        self.0.get(name).and_then(|value| <&str>::try_from(value).ok()).unwrap_or_default().to_owned()
    }

    fn number(&self, name: &str) -> u32 {
        self.0.get(name).and_then(|value| u32::try_from(value).ok()).unwrap_or_default()
    }

    fn is_true(&self, name: &str) -> bool {
        self.0.get(name).and_then(|value| bool::try_from(value).ok()).unwrap_or_default()
    }

    /// The number of a unit's job, which is 0 if it has none.
    fn job_number(&mut self) -> u32 {
        let job = self.0.remove("Job").and_then(|value| <(u32, OwnedObjectPath)>::try_from(value).ok());
        job.map_or(0, |(number, _path)| number)
    }

    /// A time or a duration, which systemd gives in microseconds.
    fn microseconds(&self, name: &str) -> Option<u64> {
        self.0.get(name).and_then(|value| u64::try_from(value).ok())
    }
}

/// A connection to the system bus.
#[derive(Clone)]
pub struct Systemd {
    connection: zbus::Connection,
    manager: ManagerProxy<'static>,
}

/// Makes one call with the usual timeout. `what` completes the message "cannot ..." if it fails.
async fn call<T>(what: &str, work: impl Future<Output = zbus::Result<T>>) -> Result<T> {
    call_within(CALL_TIMEOUT, what, work).await
}

async fn call_within<T>(limit: Duration, what: &str, work: impl Future<Output = zbus::Result<T>>) -> Result<T> {
    let result = within(limit, async { Ok(work.await?) }).await;
    result.map_err(|error| {
        let summary = format!("cannot {what} through systemd's D-Bus API: {}", describe(&error));
        Code::SystemdUnreachable.found(summary).into()
    })
}

/// How systemd's methods name a job: `StartUnit`, `StopUnit` and so on.
fn verb_of(job: Job) -> &'static str {
    match job {
        Job::Start => "Start",
        Job::Stop => "Stop",
        Job::Restart => "Restart",
        Job::TryRestart => "TryRestart",
    }
}

/// Whether a file of systemd's own settings has been written or removed in this boot, so that systemd may not know of it.
pub fn may_have_new_settings() -> bool {
    let Ok(system) = nix::sys::sysinfo::sysinfo() else { return true };
    let booted_at = SystemTime::now() - system.uptime();
    let is_new = |path: &str| fs::metadata(path).and_then(|file| file.modified()).is_ok_and(|time| time >= booted_at);
    let drop_ins = SETTINGS.into_iter().flat_map(|path| Root::default().list(path).unwrap_or_default());
    SETTINGS.into_iter().map(String::from).chain(drop_ins).any(|path| is_new(&path))
}

impl Systemd {
    pub async fn connect() -> Result<Self> {
        call("connect", async {
            let connection = zbus::Connection::system().await?;
            let manager = ManagerProxy::new(&connection).await?;
            // systemd announces the end of a job only while some client has subscribed.
            manager.subscribe().await?;
            Ok(Self { connection, manager })
        })
        .await
    }

    /// Does what `systemctl daemon-reload` does.
    pub async fn reload(&self) -> Result<()> {
        call_within(RELOAD_TIMEOUT, "reload units", self.manager.reload()).await
    }

    /// The properties of all of an object's interfaces, in one call.
    async fn properties(&self, service: &str, path: &str) -> zbus::Result<Properties> {
        let interface = Some("org.freedesktop.DBus.Properties");
        let of_every_interface = ("",);
        let reply = self.connection.call_method(Some(service), path, interface, "GetAll", &of_every_interface).await?;
        let properties = reply.body().deserialize()?;
        Ok(Properties(properties))
    }

    /// A unit that does not exist is no error: its `load` is "not-found".
    pub async fn state(&self, unit: &str) -> Result<UnitState> {
        let read = async {
            let path = self.manager.load_unit(unit).await?;
            self.properties(SYSTEMD, path.as_str()).await
        };
        let mut properties = call(&format!("look at {unit}"), read).await?;
        Ok(UnitState {
            load: properties.text("LoadState"),
            active: properties.text("ActiveState"),
            sub: properties.text("SubState"),
            enabled: properties.text("UnitFileState").starts_with("enabled"),
            pid: properties.number("MainPID"),
            restarts: properties.number("NRestarts"),
            started: properties.microseconds("ExecMainStartTimestamp").unwrap_or_default(),
            has_job: properties.job_number() != 0,
            is_outdated: properties.is_true("NeedDaemonReload"),
        })
    }

    /// Whether a job for this unit is running, or waits for its turn.
    pub async fn has_job(&self, unit: &str) -> Result<bool> {
        let jobs = call("list jobs", self.manager.list_jobs()).await?;
        Ok(jobs.iter().any(|(_, job_unit, ..)| job_unit == unit))
    }

    /// The loaded units whose start pulls this one in.
    pub async fn dependents(&self, unit: &str) -> Result<Vec<String>> {
        let read = async {
            let path = self.manager.load_unit(unit).await?;
            self.properties(SYSTEMD, path.as_str()).await
        };
        let Properties(mut properties) = call(&format!("look at {unit}"), read).await?;
        let lists = ["WantedBy", "RequiredBy", "BoundBy"].into_iter().filter_map(|name| properties.remove(name));
        Ok(lists.flat_map(|list| Vec::<String>::try_from(list).unwrap_or_default()).collect())
    }

    /// Queues a job without waiting for it, and returns the job's path on the bus.
    pub async fn queue(&self, job: Job, unit: &str) -> Result<OwnedObjectPath> {
        if matches!(job, Job::Start | Job::Restart) {
            // Resetting the unit lifts its start limit. That fails for a unit that is not loaded, which has no limit.
            let _ = call("reset", self.manager.reset_failed_unit(unit)).await;
        }
        let verb = verb_of(job);
        let what = format!("{verb} {unit}").to_lowercase();
        let method = format!("{verb}Unit");
        // The new job replaces any queued job that conflicts with it, as with systemctl.
        let job_mode = "replace";
        call(&what, self.manager.inner().call(method.as_str(), &(unit, job_mode))).await
    }

    /// Runs a job, and returns whether systemd reported it done within `limit`. A unit whose start is done may
    /// still be unhealthy.
    pub async fn run(&self, job: Job, unit: &str, limit: Duration) -> Result<bool> {
        // Listening starts first, because the signal that the job has ended can come before the reply that names it.
        let mut ended_jobs = call("watch jobs", self.manager.receive_job_removed()).await?;
        let path = self.queue(job, unit).await?;
        let wait = async {
            while let Some(signal) = ended_jobs.next().await {
                let signal = signal.args().context("systemd's signal is garbled")?;
                if signal.job == path {
                    return Ok(signal.result == "done");
                }
            }
            bail!(Code::SystemdUnreachable.found(format!("the D-Bus connection was lost while waiting for {unit}")))
        };
        tokio::time::timeout(limit, wait).await.unwrap_or(Ok(false))
    }

    /// Sends SIGHUP to a unit's main process.
    pub async fn hang_up(&self, unit: &str) -> Result<()> {
        call(&format!("signal {unit}"), self.manager.kill_unit(unit, "main", nix::libc::SIGHUP)).await
    }

    /// How long logind lets a program delay a shutdown.
    pub async fn shutdown_delay(&self) -> Result<Duration> {
        let properties = call("ask logind", self.properties(LOGIND, LOGIND_PATH)).await?;
        let micros = properties.microseconds("InhibitDelayMaxUSec").context("logind does not tell its delay")?;
        Ok(Duration::from_micros(micros))
    }
}
