//! Notes the steps that the node reaches during one try at `apply`, with the time that each took.

use crate::service::supervisor;
use jiff::Timestamp;
use nodestrap_core::apply::verdict::{Step, TimedStep};
use std::cell::{Cell, RefCell};
use std::time::Instant;

pub struct Progress {
    steps: RefCell<Vec<TimedStep>>,
    last_step_at: Cell<Instant>,
    logs_waits: bool,
    /// Those of containerd and kubelet that were running, and were restarted.
    pub restarted: RefCell<Vec<String>>,
    /// When kubelet was started or restarted. What its Node showed before then is another process's report.
    pub kubelet_started_at: Cell<Option<Timestamp>>,
    pub has_drained: Cell<bool>,
    is_taken_back: Cell<bool>,
}

impl Progress {
    /// Progress whose waits are logged and shown in `systemctl status`.
    pub fn logged() -> Self {
        Self {
            steps: RefCell::default(),
            last_step_at: Instant::now().into(),
            logs_waits: true,
            restarted: RefCell::default(),
            kubelet_started_at: Cell::default(),
            has_drained: Cell::default(),
            is_taken_back: Cell::default(),
        }
    }

    /// Progress for a retry, which logs no waits so that the journal grows only when something changes.
    pub fn silent() -> Self {
        Self { logs_waits: false, ..Self::logged() }
    }

    pub fn logs_waits(&self) -> bool {
        self.logs_waits
    }

    /// Says what the run is about to wait for.
    pub fn waiting_for(&self, what: &str) {
        if self.logs_waits {
            tracing::info!("waiting for {what}");
            supervisor::status(&format!("Waiting for {what}"));
        }
    }

    /// Notes a step, unless the node has already got that far.
    pub fn reach(&self, step: Step) {
        if self.has_reached(step) {
            return;
        }
        let previous_step_at = self.last_step_at.replace(Instant::now());
        let seconds = previous_step_at.elapsed().as_millis() as f64 / 1000.0;
        self.steps.borrow_mut().push(TimedStep { step, seconds });
    }

    pub fn has_reached(&self, step: Step) -> bool {
        self.furthest() >= Some(step)
    }

    pub fn furthest(&self) -> Option<Step> {
        self.steps.borrow().last().map(|timed| timed.step)
    }

    pub fn steps(&self) -> Vec<TimedStep> {
        self.steps.borrow().clone()
    }

    /// Forgets the steps, for when the change that made them has been undone.
    pub fn take_back(&self) {
        self.steps.borrow_mut().clear();
        self.is_taken_back.set(true);
    }

    pub fn is_taken_back(&self) -> bool {
        self.is_taken_back.get()
    }
}
