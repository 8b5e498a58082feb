//! Both ends of a rehearsal. `nodestrap rehearse` hands made-up notices to the running agent, which treats them like
//! real ones: with its settings, its credentials and its unit's confinement. The real sources are polled throughout.

use super::Agent;
use crate::host::files::{Root, remove_if_present};
use crate::net::within;
use crate::report::describe;
use anyhow::{Context, Result, bail, ensure};
use nodestrap_core::agent::rehearsal::{Progress, Reply, Request, SOCKET, Step, obstacle};
use nodestrap_core::model::{limits, notice::Notice, paths};
use serde::{Serialize, de::DeserializeOwned};
use std::fs::{self, File, Permissions};
use std::os::{fd::AsRawFd, unix::fs::PermissionsExt};
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::{sleep, timeout};

const OWNER_ONLY: u32 = 0o600;
const MESSAGE_TIME: Duration = Duration::from_secs(5);
const CHECK_INTERVAL: Duration = Duration::from_millis(50);
/// How long the labels, the condition and the Events get once all else is done.
const REPORTING_TIME: Duration = Duration::from_secs(5);
const UNCORDON_TIME: Duration = Duration::from_secs(15);
/// How much longer than the request's timeout the command waits for the reply.
const REPLY_MARGIN: Duration = Duration::from_secs(40);

/// The command's connection to the running agent. Closing it ends the rehearsal.
pub struct Connection(UnixStream);

impl Connection {
    pub async fn open(root: &Root) -> Result<Self> {
        let connect = async { Ok(UnixStream::connect(&SocketAddress::below(root)?.path).await?) };
        let stream = within(MESSAGE_TIME, connect).await.with_context(|| {
            format!("cannot reach the agent at {SOCKET}; run this as root, with {} running", paths::AGENT)
        })?;
        Ok(Self(stream))
    }

    pub async fn rehearse(mut self, request: &Request) -> Result<Reply> {
        write_line(&mut self.0, request).await?;
        within(request.timeout.duration + REPLY_MARGIN, read_line(&mut self.0))
            .await
            .context("the agent gave no report")
    }
}

impl Agent<'_> {
    /// Runs the rehearsals that are asked for, one at a time. A failure here must not stand in the way of a drain.
    pub(super) async fn serve_rehearsals(&self) {
        let listener = match listen(self.root) {
            Ok(listener) => listener,
            Err(error) => return tracing::warn!("going on without rehearsals: {}", describe(&error)),
        };
        loop {
            let result = match listener.accept().await {
                Ok((stream, _)) => self.serve_rehearsal(stream).await,
                Err(error) => Err(error.into()),
            };
            self.withdraw_rehearsed_notices();
            if let Err(error) = result {
                tracing::info!("a rehearsal was broken off: {}", describe(&error));
                sleep(CHECK_INTERVAL).await;
            }
        }
    }

    async fn serve_rehearsal(&self, mut stream: UnixStream) -> Result<()> {
        // The socket's mode says the same, but only from just after it was made.
        let caller = stream.peer_cred()?.uid();
        ensure!(caller == 0 || caller == nix::unistd::geteuid().as_raw(), "user {caller} may not ask for one");
        let request: Request = within(MESSAGE_TIME, read_line(&mut stream)).await?;
        let reply = tokio::select! {
            reply = self.rehearse(request) => reply,
            _ = stream.read_u8() => bail!("its command has ended"),
        };
        write_line(&mut stream, &reply).await
    }

    async fn rehearse(&self, request: Request) -> Reply {
        if self.instance.is_none() {
            return Reply::Refused("this machine is on no cloud, so the agent gets no notices".to_owned());
        }
        let run = fastrand::u32(..);
        let notices: Vec<Notice> = request.notices.into_iter().map(|notice| notice.rehearsed(run)).collect();
        // An agent that has just started has yet to hear from its sources.
        let find_obstacle = || obstacle(&self.config.agent, &self.want.borrow(), &notices);
        wait_until(MESSAGE_TIME, || find_obstacle().is_none() || self.has_real_cordon_reason()).await;
        if let Some(why) = find_obstacle() {
            return Reply::Refused(why);
        }

        let was_cordoned = *self.is_cordoned.borrow();
        self.rehearsed_hooks.take();
        self.rehearsed_notices.send_replace(notices.clone());
        wait_until(MESSAGE_TIME, || self.want.borrow().notices.iter().any(|known| notices.contains(known))).await;
        let is_over = || self.progress().is_main_work_over(&self.want.borrow());
        wait_until(request.timeout.duration, || is_over() || self.has_real_cordon_reason()).await;
        wait_until(REPORTING_TIME, || self.progress().is_reported() || self.has_real_cordon_reason()).await;
        if self.has_real_cordon_reason() {
            return Reply::Refused("a real notice has come, and the agent is acting on it".to_owned());
        }

        let mut steps = self.progress().steps(&self.want.borrow());
        self.withdraw_rehearsed_notices();
        let has_cordoned = *self.is_cordoned.borrow() && !was_cordoned;
        if has_cordoned {
            let is_lifted = wait_until(UNCORDON_TIME, || !*self.is_cordoned.borrow()).await;
            steps.push(Step::new("uncordon", is_lifted, "the cordon was lifted"));
        }
        Reply::Finished(steps)
    }

    fn has_real_cordon_reason(&self) -> bool {
        let want = self.want.borrow();
        !want.cordon.is_empty() && !want.is_rehearsal
    }

    fn withdraw_rehearsed_notices(&self) {
        self.rehearsed_notices.send_replace(Vec::new());
    }

    fn progress(&self) -> Progress {
        let want = Some(self.want.borrow().clone());
        Progress {
            hooks: self.rehearsed_hooks.borrow().iter().map(|run| run.borrow().clone()).collect(),
            is_cordoned: *self.is_cordoned.borrow(),
            are_labels_set: *self.labels_set_for.borrow() == want,
            remaining_pods: self.remaining_pods.borrow().clone(),
            is_condition_set: *self.condition_set_for.borrow() == want,
            are_events_sent: self.unsent_events.borrow().is_empty(),
        }
    }
}

/// Returns whether the condition came true within `limit`.
async fn wait_until(limit: Duration, condition: impl Fn() -> bool) -> bool {
    let wait = async {
        while !condition() {
            sleep(CHECK_INTERVAL).await;
        }
    };
    timeout(limit, wait).await.is_ok()
}

fn listen(root: &Root) -> Result<UnixListener> {
    fs::create_dir_all(root.follow(paths::parent(SOCKET)))?;
    let address = SocketAddress::below(root)?;
    ensure!(std::os::unix::net::UnixStream::connect(&address.path).is_err(), "another agent listens at {SOCKET}");
    remove_if_present(address.path.as_ref())?;
    let listener = UnixListener::bind(&address.path).with_context(|| format!("cannot listen at {SOCKET}"))?;
    fs::set_permissions(&address.path, Permissions::from_mode(OWNER_ONLY))?;
    Ok(listener)
}

/// A short name for the socket. An address holds about 100 bytes, which a path below `--root` may exceed.
struct SocketAddress {
    path: String,
    /// `path` leads through this, and is good only while it is open.
    _directory: File,
}

impl SocketAddress {
    fn below(root: &Root) -> Result<Self> {
        let directory = File::open(root.follow(paths::parent(SOCKET)))?;
        let path = format!("/proc/self/fd/{}/{}", directory.as_raw_fd(), paths::file_name(SOCKET));
        Ok(Self { path, _directory: directory })
    }
}

async fn write_line(stream: &mut UnixStream, message: &impl Serialize) -> Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    within(MESSAGE_TIME, async { Ok(stream.write_all(&line).await?) }).await
}

async fn read_line<T: DeserializeOwned>(stream: &mut UnixStream) -> Result<T> {
    let mut line = String::new();
    BufReader::new(stream.take(limits::METADATA_REPLY.bytes as u64)).read_line(&mut line).await?;
    ensure!(!line.is_empty(), "the connection was closed");
    Ok(serde_json::from_str(&line)?)
}
