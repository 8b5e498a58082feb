//! The result of one `apply`: how far the node got, how long each step took, and what is in the way.

use crate::model::finding::{Code, Finding};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The steps from written files to a Ready Node, in order.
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

/// A step, and the time that it took after the one before.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TimedStep {
    pub step: Step,
    pub seconds: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Verdict {
    pub ok: bool,
    pub time: Timestamp,
    pub boot_id: String,
    pub generation: Option<u64>,
    pub reached: Option<Step>,
    pub steps: Vec<TimedStep>,
    /// The paths that the run changed.
    pub changed: Vec<String>,
    /// Why the run failed; or, if it is ok, what the node waits for next.
    pub finding: Option<Finding>,
    /// Those of containerd and kubelet that the run restarted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub restarted: Vec<String>,
    /// The run drained the node.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub drained: bool,
    /// The config asks for a change that was made and then taken back, by this run or by `rollback`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub taken_back: bool,
}

impl Verdict {
    /// The code of the finding that made the run fail, if it failed.
    pub fn failure_code(&self) -> Option<Code> {
        if self.ok {
            return None;
        }
        self.finding.as_ref().map(|finding| finding.code)
    }

    /// The verdict on one line, with a failure's cause first.
    pub fn line(&self) -> String {
        let progress = self.progress();
        match &self.finding {
            Some(finding) if self.ok => format!("{progress} Next: {}", finding.line()),
            Some(finding) => format!("{} {progress}", finding.line()),
            None => progress,
        }
    }

    /// A sentence such as "kubelet is healthy (files 0.1s, containerd 0.4s, kubelet 5.0s)."
    fn progress(&self) -> String {
        if self.taken_back {
            return self.retreat();
        }
        let reached = match self.reached {
            Some(Step::Ready) => "The node is Ready",
            Some(Step::Registered) => "The node is registered",
            Some(Step::Credentials) => "kubelet has its credentials",
            Some(Step::Kubelet) => "kubelet is healthy",
            Some(Step::Containerd) => "containerd is up",
            Some(Step::Files) => "The files are in place",
            None => "Nothing was changed",
        };
        if self.steps.is_empty() {
            return format!("{reached}.");
        }
        let describe = |timed: &TimedStep| format!("{:?} {:.1}s", timed.step, timed.seconds).to_lowercase();
        let times: Vec<String> = self.steps.iter().map(describe).collect();
        format!("{reached} ({}).", times.join(", "))
    }

    /// The restarted programs in words, such as "containerd and kubelet". None if there are none.
    pub fn restarted_programs(&self) -> Option<String> {
        let names: Vec<&str> = self.restarted.iter().map(|unit| unit.trim_end_matches(".service")).collect();
        if names.is_empty() { None } else { Some(names.join(" and ")) }
    }

    /// What happened to a change that was taken back.
    fn retreat(&self) -> String {
        // `status` shows this long afterwards, when the operator may have corrected the config.
        if let (true, Some(number)) = (self.ok, self.generation) {
            let reminder = "Take the change out of the config too, if you have not yet.";
            return format!("`nodestrap rollback` has put generation {number} in place. {reminder}");
        }
        let what = match self.restarted_programs() {
            Some(programs) => format!("The change was taken back after restarting {programs}"),
            None => "The change was taken back".to_owned(),
        };
        format!("{what}; the config on disk is not edited, and still holds the change.")
    }
}
