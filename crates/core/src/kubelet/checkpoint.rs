//! The files in which kubelet's managers keep their state. kubelet exits if it cannot read one, or if one was written
//! under another policy.

use super::problem::{Kind, Origin, Problem, Source};
use super::settings::Settings;
use crate::model::{args::Args, paths};
use crate::unit::service::Files;
use serde_json::Value;

const DEFAULT_ROOT: &str = "/var/lib/kubelet";
/// Each manager's file, and the field with its policy.
const MANAGERS: [(&str, &str); 2] =
    [("cpu_manager_state", "cpuManagerPolicy"), ("memory_manager_state", "memoryManagerPolicy")];
/// The files of the managers that have no policy. Their formats have changed between minor versions too.
const OTHER_FILES: [&str; 4] =
    ["dra_manager_state", "pod_status_manager_state", "allocated_pods_state", "actuated_pods_state"];

/// The paths of the CPU and memory managers' files, for a kubelet with these arguments.
pub fn checkpoint_files(args: &Args) -> [String; 2] {
    MANAGERS.map(|(name, _)| path_of(name, args))
}

/// The same for all managers.
pub fn all_checkpoint_files(args: &Args) -> Vec<String> {
    all_names().map(|name| path_of(name, args)).collect()
}

pub fn is_checkpoint(path: &str) -> bool {
    all_names().any(|name| name == paths::file_name(path))
}

fn all_names() -> impl Iterator<Item = &'static str> {
    MANAGERS.into_iter().map(|(name, _)| name).chain(OTHER_FILES)
}

fn path_of(name: &str, args: &Args) -> String {
    format!("{}/{name}", args.last("root-dir").unwrap_or(DEFAULT_ROOT).trim_end_matches('/'))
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
