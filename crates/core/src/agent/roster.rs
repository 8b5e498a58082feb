//! Which of the pods on a node a drain evicts and waits for. A pod that its controller puts back on the node each time
//! is left, since evicting it would never end.

use super::pods::Pod;
use std::collections::{BTreeMap, BTreeSet};

/// How often a workload's new pods are evicted though it has had pods on the node before. They may have been scheduled
/// just before the cordon took effect, and then the next ones go elsewhere.
const MOST_RETURNS: u32 = 2;

/// What one drain knows of the pods that it has seen.
#[derive(Debug, Default)]
pub struct Roster {
    /// The UIDs of the listed pods that the drain is removing.
    going: BTreeSet<String>,
    /// The UIDs of the listed pods that it leaves.
    staying: BTreeSet<String>,
    /// For each workload that has had pods on the node, how many later lists have shown new ones.
    returns: BTreeMap<String, u32>,
    was_cordoned: bool,
}

/// What follows from one list of the node's pods.
#[derive(Debug, Default)]
pub struct Turn {
    /// The pods whose eviction starts now.
    pub to_evict: Vec<Pod>,
    /// The pods, as `NAMESPACE/NAME`, that have just been found to keep coming back.
    pub given_up: Vec<String>,
    /// The pods, as `NAMESPACE/NAME`, that the drain waits for.
    pub remaining: Vec<String>,
}

impl Roster {
    /// Takes a new list of the pods that must go.
    pub fn update(&mut self, pods: Vec<Pod>, is_cordoned: bool) -> Turn {
        // Until the cordon holds, any pod may come back. That says nothing about whether it would do so again.
        if is_cordoned && !self.was_cordoned {
            self.staying.clear();
            self.returns.clear();
        }
        self.was_cordoned = is_cordoned;
        let listed: BTreeSet<&String> = pods.iter().map(|pod| &pod.metadata.uid).collect();
        self.going.retain(|uid| listed.contains(uid));
        self.staying.retain(|uid| listed.contains(uid));
        self.count_returns(&pods);

        let mut turn = Turn::default();
        for pod in pods {
            let uid = pod.metadata.uid.clone();
            if self.is_new(&pod) && self.keeps_coming_back(&pod) {
                turn.given_up.push(pod.full_name());
                self.staying.insert(uid);
            } else if !self.staying.contains(&uid) {
                turn.remaining.push(pod.full_name());
                if self.going.insert(uid) {
                    turn.to_evict.push(pod);
                }
            }
        }
        turn
    }

    /// Whether the pod with this UID was in the last list, and is being removed.
    pub fn is_going(&self, uid: &str) -> bool {
        self.going.contains(uid)
    }

    fn is_new(&self, pod: &Pod) -> bool {
        !self.going.contains(&pod.metadata.uid) && !self.staying.contains(&pod.metadata.uid)
    }

    fn count_returns(&mut self, pods: &[Pod]) {
        let with_new_pods: BTreeSet<String> = pods.iter().filter(|pod| self.is_new(pod)).map(Pod::workload).collect();
        for workload in with_new_pods {
            self.returns.entry(workload).and_modify(|count| *count += 1).or_insert(0);
        }
    }

    fn keeps_coming_back(&self, pod: &Pod) -> bool {
        let returns = self.returns.get(&pod.workload()).copied().unwrap_or(0);
        let allowed = if pod.tolerates_cordon() { 0 } else { MOST_RETURNS };
        returns > allowed
    }
}
