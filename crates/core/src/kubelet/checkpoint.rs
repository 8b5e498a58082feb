//! The files in which kubelet's CPU and memory managers keep their state. kubelet exits if one was written under
//! another policy.

use super::problem::{Kind, Origin, Problem, Source};
use super::settings::Settings;
use crate::model::args::Args;
use crate::unit::service::Files;
use serde_json::Value;

const DEFAULT_ROOT: &str = "/var/lib/kubelet";
/// Each manager's file, and the field with its policy.
const MANAGERS: [(&str, &str); 2] =
    [("cpu_manager_state", "cpuManagerPolicy"), ("memory_manager_state", "memoryManagerPolicy")];

/// The paths of the managers' files, for a kubelet with these arguments.
pub fn checkpoint_files(args: &Args) -> [String; 2] {
    let root = args.last("root-dir").unwrap_or(DEFAULT_ROOT).trim_end_matches('/');
    MANAGERS.map(|(name, _)| format!("{root}/{name}"))
}

pub fn check(settings: &Settings, args: &Args, files: &Files) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (path, (_, field)) in checkpoint_files(args).into_iter().zip(MANAGERS) {
        let (Some(text), Some(policy)) = (files.get(&path), settings.get(field).as_str()) else { continue };
        let remedy = format!("drain the node and delete {path}");
        let Ok(checkpoint) = serde_json::from_str::<Value>(text) else {
            let reason = format!("kubelet exits on this file, which is not valid JSON; {remedy}");
            problems.push(Problem::of(Origin::File(path), Kind::Checkpoint, reason));
            continue;
        };
        if let Some(earlier) = checkpoint["policyName"].as_str()
            && earlier != policy
        {
            let reason =
                format!("kubelet exits with the policy {policy:?}, because it has run with {earlier:?}; {remedy}");
            let source = Source { field: field.to_owned(), origin: settings.origin(field) };
            problems.push(Problem { kind: Kind::Checkpoint, reason, sources: vec![source] });
        }
    }
    problems
}
