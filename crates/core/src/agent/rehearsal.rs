//! A rehearsal: the running agent acts on made-up notices, and reports which parts of its work have succeeded.

use super::policy::Want;
use crate::config::{Action, Agent as Settings};
use crate::model::duration::Span;
use crate::model::notice::Notice;
use serde::{Deserialize, Serialize};

/// The agent listens here for `nodestrap rehearse`. Each side sends one line of JSON: a [`Request`], then a [`Reply`].
pub const SOCKET: &str = "/run/nodestrap/agent.sock";
/// How many of the pods that remain a report names.
const MOST_NAMED_PODS: usize = 10;
const SEE_JOURNAL: &str = "`journalctl -u nodestrap-agent` has the cause";

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Request {
    pub notices: Vec<Notice>,
    /// How long the hooks and the drain may take.
    pub timeout: Span,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reply {
    /// Why there was no rehearsal, or why it was broken off.
    Refused(String),
    Finished(Vec<Step>),
}

/// How one part of the agent's work went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub name: String,
    pub passed: bool,
    pub detail: String,
}

impl Step {
    /// A step whose failure has no more detail than the agent's log gives.
    pub fn new(name: &str, passed: bool, success: &str) -> Self {
        let detail = if passed { success.to_owned() } else { format!("it was not done in time; {SEE_JOURNAL}") };
        Self { name: name.to_owned(), passed, detail }
    }
}

/// One run of one of the user's hooks.
#[derive(Clone, Debug)]
pub struct HookRun {
    /// Its place among `agent.hook`.
    pub index: usize,
    /// None while it runs; else nothing, or why it failed.
    pub outcome: Option<Result<(), String>>,
}

/// How far the agent has come with the notices of a rehearsal.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub hooks: Vec<HookRun>,
    pub is_cordoned: bool,
    pub are_labels_set: bool,
    /// The pods that the drain waits for. None until they have been listed.
    pub remaining_pods: Option<Vec<String>>,
    pub is_condition_set: bool,
    pub are_events_sent: bool,
}

/// Says why these notices cannot be rehearsed while the agent wants `want`, if they cannot.
pub fn obstacle(settings: &Settings, want: &Want, notices: &[Notice]) -> Option<String> {
    if !want.cordon.is_empty() {
        return Some("the agent is acting on a real notice; `nodestrap status` shows it".to_owned());
    }
    for notice in notices {
        let name = notice.source.name();
        if settings.action(notice.source) == Action::Ignore {
            return Some(format!("agent.{name} is \"ignore\", so the agent would do nothing"));
        }
        if !want.known.contains(&notice.source) {
            return Some(format!("the agent cannot read {name} notices, and would miss a real one; {SEE_JOURNAL}"));
        }
    }
    None
}

impl Progress {
    /// Whether the hooks have ended, and the cordon and the drain that `want` calls for are done.
    pub fn is_main_work_over(&self, want: &Want) -> bool {
        let have_hooks_ended = self.hooks.iter().all(|hook| hook.outcome.is_some());
        let is_cordon_done = want.cordon.is_empty() || self.is_cordoned;
        let is_drain_done = want.drain.is_none() || self.remaining_pods.as_ref().is_some_and(Vec::is_empty);
        have_hooks_ended && is_cordon_done && is_drain_done
    }

    /// Whether the labels, the condition and the Events are in the cluster.
    pub fn is_reported(&self) -> bool {
        self.are_labels_set && self.is_condition_set && self.are_events_sent
    }

    /// A step for each thing that `want` calls for.
    pub fn steps(&self, want: &Want) -> Vec<Step> {
        let mut steps: Vec<Step> = self.hooks.iter().map(hook_step).collect();
        if !want.cordon.is_empty() {
            steps.push(Step::new("cordon", self.is_cordoned, "the Node was cordoned"));
        }
        if want.drain.is_some() {
            steps.push(self.drain_step());
        }
        steps.push(Step::new("labels", self.are_labels_set, "the Node has its labels"));
        steps.push(Step::new("condition", self.is_condition_set, "the Node's condition showed the notice"));
        steps.push(Step::new("events", self.are_events_sent, "the Events were sent"));
        steps
    }

    fn drain_step(&self) -> Step {
        let Some(pods) = self.remaining_pods.as_ref().filter(|pods| !pods.is_empty()) else {
            return Step::new("drain", self.remaining_pods.is_some(), "no pod is left");
        };
        let mut names = pods[..pods.len().min(MOST_NAMED_PODS)].join(", ");
        if pods.len() > MOST_NAMED_PODS {
            names += &format!(" and {} more", pods.len() - MOST_NAMED_PODS);
        }
        Step { name: "drain".into(), passed: false, detail: format!("still on the node: {names}; {SEE_JOURNAL}") }
    }
}

fn hook_step(hook: &HookRun) -> Step {
    let (passed, detail) = match &hook.outcome {
        Some(Ok(())) => (true, "it succeeded".to_owned()),
        Some(Err(cause)) => (false, cause.clone()),
        None => (false, "it was still running".to_owned()),
    };
    Step { name: format!("agent.hook[{}]", hook.index), passed, detail }
}
