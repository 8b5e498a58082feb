//! systemd over D-Bus.

use super::within;
use nodestrap_core::model::{error::describe, finding::Code};
use anyhow::{Context, Result, bail};
use futures_util::StreamExt;
use serde::Serialize;
use std::{collections::HashMap, time::Duration};
use zbus::{OwnedObjectPath, OwnedVariant};

const CALL_TIMEOUT: Duration = Duration::from_secs(25);
const SYSTEMD: &str = "org.freedesktop.systemd1";

#[zbus::proxy(
    interface = "org.freedesktop.systemd1.Manager",
    default_service = "org.freedesktop.systemd1",
    default_path = "/org/freedesktop/systemd1"
)]
trait Manager {
    fn subscribe(&self) -> zbus::Result<()>;
    fn reload(&self) -> zbus::Result<()>;
    fn load_unit(&self, name: &str) -> zbus::Result<OwnedObjectPath>;
    fn reset_failed_unit(&self, name: &str) -> zbus::Result<()>;
    fn kill_unit(&self, name: &str, whom: &str, signal: i32) -> zbus::Result<()>;
    #[zbus(signal)]
    fn job_removed(&self, id: u32, job: OwnedObjectPath, unit: String, result: String) -> zbus::Result<()>;
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct UnitState {
    pub load: String,
    pub active: String,
    pub sub: String,
    pub enabled: bool,
    pub pid: u32,
    /// Automatic restarts since it was last started on purpose.
    pub restarts: u32,
    /// When its main process last started, in microseconds since 1970.
    #[serde(skip)]
    pub started: u64,
}

impl UnitState {
    pub fn is_active(&self) -> bool {
        self.active == "active"
    }

    pub fn is_loaded(&self) -> bool {
        self.load == "loaded"
    }

    /// Its process has been up for long enough to be past a failing start.
    pub fn is_settled(&self) -> bool {
        jiff::Timestamp::now().as_microsecond().saturating_sub_unsigned(self.started) > 30_000_000
    }

    /// It exited by itself, and systemd has given up or waits to start it again.
    pub fn has_crashed(&self) -> bool {
        self.active == "failed" || self.sub.starts_with("auto-restart")
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Job {
    Start,
    Stop,
    Restart,
    TryRestart,
}

#[derive(Clone)]
pub struct Systemd {
    connection: zbus::Connection,
    manager: ManagerProxy<'static>,
}

/// Bounds one call, and says which it was.
async fn call<T>(what: &str, work: impl Future<Output = zbus::Result<T>>) -> Result<T> {
    call_within(CALL_TIMEOUT, what, work).await
}

async fn call_within<T>(limit: Duration, what: &str, work: impl Future<Output = zbus::Result<T>>) -> Result<T> {
    let result = within(limit, async { Ok(work.await?) }).await;
    result.map_err(|error| {
        Code::SystemdUnreachable
            .found(format!("cannot {what} through systemd's D-Bus API: {}", describe(&error)))
            .into()
    })
}

impl Systemd {
    pub async fn connect() -> Result<Self> {
        call("connect", async {
            let connection = zbus::Connection::system().await?;
            let manager = ManagerProxy::new(&connection).await?;
            manager.subscribe().await?;
            Ok(Self { connection, manager })
        })
        .await
    }

    pub async fn reload(&self) -> Result<()> {
        // It runs every generator again, which on a busy machine takes long.
        call_within(Duration::from_secs(180), "reload units", self.manager.reload()).await
    }

    async fn properties(&self, service: &str, path: &str) -> zbus::Result<HashMap<String, OwnedVariant>> {
        let interface = Some("org.freedesktop.DBus.Properties");
        self.connection.call_method(Some(service), path, interface, "GetAll", &("",)).await?.body().deserialize()
    }

    pub async fn state(&self, unit: &str) -> Result<UnitState> {
        let read = async { self.properties(SYSTEMD, self.manager.load_unit(unit).await?.as_str()).await };
        let properties = call(&format!("look at {unit}"), read).await?;
        let text = |name: &str| {
            properties.get(name).and_then(|value| <&str>::try_from(value).ok()).unwrap_or_default().to_owned()
        };
        let number = |name: &str| properties.get(name).and_then(|value| u32::try_from(value).ok()).unwrap_or_default();
        Ok(UnitState {
            load: text("LoadState"),
            active: text("ActiveState"),
            sub: text("SubState"),
            enabled: text("UnitFileState").starts_with("enabled"),
            pid: number("MainPID"),
            restarts: number("NRestarts"),
            started: properties
                .get("ExecMainStartTimestamp")
                .and_then(|value| u64::try_from(value).ok())
                .unwrap_or_default(),
        })
    }

    /// Queues a job without waiting for it.
    pub async fn queue(&self, job: Job, unit: &str) -> Result<OwnedObjectPath> {
        if matches!(job, Job::Start | Job::Restart) {
            // It lifts the start limit; that it fails for a unit that is not loaded does not matter.
            let _ = call("reset", self.manager.reset_failed_unit(unit)).await;
        }
        let what = format!("{job:?} {unit}").to_lowercase();
        call(&what, self.manager.inner().call(format!("{job:?}Unit").as_str(), &(unit, "replace"))).await
    }

    /// Runs a job to its end. Returns whether systemd calls it done, which is not yet health.
    pub async fn run(&self, job: Job, unit: &str, limit: Duration) -> Result<bool> {
        // Listening starts first, because the signal can come before the reply.
        let mut ended = call("watch jobs", self.manager.receive_job_removed()).await?;
        let path = self.queue(job, unit).await?;
        let wait = async {
            while let Some(signal) = ended.next().await {
                let signal = signal.args().context("systemd's signal is garbled")?;
                if signal.job == path {
                    return Ok(signal.result == "done");
                }
            }
            bail!(Code::SystemdUnreachable.found(format!("the D-Bus connection was lost while waiting for {unit}")))
        };
        tokio::time::timeout(limit, wait).await.unwrap_or(Ok(false))
    }

    pub async fn hang_up(&self, unit: &str) -> Result<()> {
        call(&format!("signal {unit}"), self.manager.kill_unit(unit, "main", nix::libc::SIGHUP)).await
    }

    /// How long logind lets a program delay a shutdown.
    pub async fn shutdown_delay(&self) -> Result<Duration> {
        let properties =
            call("ask logind", self.properties("org.freedesktop.login1", "/org/freedesktop/login1")).await?;
        let micros = properties.get("InhibitDelayMaxUSec").and_then(|value| u64::try_from(value).ok());
        micros.map(Duration::from_micros).context("logind does not tell its delay")
    }
}
