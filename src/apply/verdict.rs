//! How far the node got, how long each step took, and what is in the way.

use crate::clients::{files::Root, supervisor};
use nodestrap_core::model::finding::Finding;
use nodestrap_core::model::{error::describe, json, limits, paths};
use serde::{Deserialize, Serialize};
use std::cell::{Cell, RefCell};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    Files,
    Containerd,
    Kubelet,
    Credentials,
    Registered,
    Ready,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Timed {
    pub step: Step,
    pub seconds: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Verdict {
    pub ok: bool,
    pub time: jiff::Timestamp,
    pub boot_id: String,
    pub generation: Option<u64>,
    pub reached: Option<Step>,
    pub steps: Vec<Timed>,
    pub changed: Vec<String>,
    /// The first thing in the way.
    pub finding: Option<Finding>,
}

impl Verdict {
    pub fn line(&self) -> String {
        let steps: Vec<String> =
            self.steps.iter().map(|timed| format!("{:?} {:.1}s", timed.step, timed.seconds).to_lowercase()).collect();
        let reached = match self.reached {
            Some(Step::Ready) => "The node is Ready",
            Some(Step::Registered) => "The node is registered",
            Some(Step::Credentials) => "kubelet has its credentials",
            Some(Step::Kubelet) => "kubelet is healthy",
            Some(Step::Containerd) => "containerd is up",
            Some(Step::Files) => "The files are in place",
            None => "Nothing was changed",
        };
        let progress =
            if steps.is_empty() { format!("{reached}.") } else { format!("{reached} ({}).", steps.join(", ")) };
        match &self.finding {
            Some(finding) if !self.ok => format!("{} {progress}", finding.line()),
            Some(finding) => format!("{progress} Next: {}", finding.line()),
            None => progress,
        }
    }

    /// To the journal, `systemctl status` and, for a failure, the console.
    pub fn announce(&self, root: &Root) {
        let line = self.line();
        supervisor::status(&line);
        let code = self
            .finding
            .as_ref()
            .filter(|_| !self.ok)
            .map_or(nodestrap_core::model::finding::Code::Applied, |finding| finding.code);
        let (message_id, nodestrap_code) = (code.message_id(), code.name());
        if self.ok {
            return tracing::info!(message_id, nodestrap_code, "{line}");
        }
        tracing::error!(message_id, nodestrap_code, "{line}");
        if root.is_live() {
            let flags = nix::libc::O_NOCTTY | nix::libc::O_NONBLOCK;
            let console = std::fs::OpenOptions::new().append(true).custom_flags(flags).open("/dev/console");
            let _ = console.and_then(|mut console| console.write_all(format!("nodestrap: {line}\r\n").as_bytes()));
        }
    }

    pub fn store(&self, root: &Root) {
        if let Err(error) = root.publish(paths::STATUS, json::pretty(&serde_json::json!(self)).as_bytes()) {
            tracing::warn!("{}", describe(&error));
        }
    }

    /// The last verdict, unless it is from an earlier boot.
    pub fn load(root: &Root) -> Option<Self> {
        let verdict: Self = serde_json::from_slice(&root.bytes(paths::STATUS, &limits::HOST_FILE).ok()??).ok()?;
        (verdict.boot_id == crate::facts::host::boot_id(root)).then_some(verdict)
    }
}

pub struct Progress {
    steps: RefCell<Vec<Timed>>,
    last: Cell<Instant>,
    /// Whether waits are logged and shown. A retry keeps quiet, so that the journal grows with changes only.
    loud: bool,
}

impl Progress {
    pub fn new(loud: bool) -> Self {
        Self { steps: RefCell::default(), last: Instant::now().into(), loud }
    }

    pub fn is_loud(&self) -> bool {
        self.loud
    }

    pub fn waiting(&self, what: &str) {
        if self.loud {
            tracing::info!("waiting {what}");
            supervisor::status(&format!("Waiting {what}"));
        }
    }

    /// Returns whether this is news.
    pub fn reached(&self, step: Step) -> bool {
        let is_new = self.furthest() < Some(step);
        if is_new {
            let seconds = self.last.replace(Instant::now()).elapsed().as_millis() as f64 / 1000.0;
            self.steps.borrow_mut().push(Timed { step, seconds });
        }
        is_new
    }

    pub fn furthest(&self) -> Option<Step> {
        self.steps.borrow().last().map(|timed| timed.step)
    }

    /// The steps so far, leaving none.
    pub fn take(&self) -> Vec<Timed> {
        self.steps.take()
    }
}
