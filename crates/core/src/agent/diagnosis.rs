//! The standing diagnosis: what the agent shows on its Node, and when that must be written again.

use crate::kube::{Condition, Node};
use crate::model::finding::{Code, Finding};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// The type of the Node condition that shows whether something is wrong.
pub const CONDITION: &str = "NodestrapProblem";
const NO_PROBLEM: &str = "NoProblem";

pub const VERSION_ANNOTATION: &str = "nodestrap/version";
pub const GENERATION_ANNOTATION: &str = "nodestrap/generation";
pub const CONFIG_HASH_ANNOTATION: &str = "nodestrap/config-hash";
pub const DRIFT_ANNOTATION: &str = "nodestrap/drift";

/// What one round of checks has found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Diagnosis {
    /// The first error.
    pub problem: Option<Finding>,
    pub nodestrap_version: String,
    pub generation: Option<u64>,
    /// The hash of the config that the generation was applied from.
    pub config_hash: Option<String>,
    /// How many of nodestrap's files were edited or removed.
    pub drift: usize,
}

impl Diagnosis {
    /// Whether the problem must be found a second time before it is shown. A node that boots or restarts a service has
    /// errors for some seconds, while a fault of the config does not pass by itself.
    pub fn needs_confirming(&self, earlier: Option<&Self>) -> bool {
        let Some(problem) = &self.problem else { return false };
        let is_of_config = matches!(problem.code, Code::ConfigInvalid | Code::GenerationRejected);
        let had_problem_already = earlier.is_some_and(|earlier| earlier.problem.is_some());
        !is_of_config && !had_problem_already
    }

    /// The patch to the Node's status that makes it show this diagnosis, unless it does so already.
    pub fn patch(&self, node: &Node, now: Timestamp) -> Option<Value> {
        let mut patch = Map::new();
        let annotations = self.changed_annotations(node);
        if !annotations.is_empty() {
            patch.insert("metadata".into(), json!({"annotations": annotations}));
        }
        let shown = node.condition(CONDITION);
        if !shown.is_some_and(|condition| self.is_shown_by(condition)) {
            patch.insert("status".into(), json!({"conditions": [self.condition(shown, now)]}));
        }
        (!patch.is_empty()).then_some(Value::Object(patch))
    }

    /// The annotations whose values differ from the Node's. `null` removes one.
    fn changed_annotations(&self, node: &Node) -> Map<String, Value> {
        let wanted = [
            (VERSION_ANNOTATION, Some(self.nodestrap_version.clone())),
            (GENERATION_ANNOTATION, self.generation.map(|number| number.to_string())),
            (CONFIG_HASH_ANNOTATION, self.config_hash.clone()),
            (DRIFT_ANNOTATION, Some(self.drift.to_string())),
        ];
        let changed = wanted.into_iter().filter(|(key, value)| node.metadata.annotations.get(*key) != value.as_ref());
        changed.map(|(key, value)| (key.to_owned(), json!(value))).collect()
    }

    /// A problem's words hold figures and quoted lines, which differ at each look though the problem is the same.
    fn is_shown_by(&self, condition: &Condition) -> bool {
        let Some(problem) = &self.problem else { return condition.status == "False" };
        let quotes_a_line = !problem.evidence.is_empty();
        let lasting_words = |message: &str| {
            let own_words = if quotes_a_line { message.split(": ").next().unwrap_or_default() } else { message };
            own_words.replace(|c: char| c.is_ascii_digit(), "")
        };
        let is_same_code = condition.status == "True" && condition.reason == problem.code.name();
        is_same_code && lasting_words(&condition.message) == lasting_words(&problem.line())
    }

    fn condition(&self, shown: Option<&Condition>, now: Timestamp) -> Value {
        let (status, reason, message) = match &self.problem {
            Some(problem) => ("True", problem.code.name(), problem.line()),
            None => ("False", NO_PROBLEM, "nodestrap's checks find no error".to_owned()),
        };
        let now = format!("{now:.0}");
        let mut condition = json!({"type": CONDITION, "status": status, "reason": reason, "message": message, "lastHeartbeatTime": now});
        // The patch is merged into the condition, so a time that is left out stays as it is.
        if shown.is_none_or(|shown| shown.status != status) {
            condition["lastTransitionTime"] = now.into();
        }
        condition
    }
}
