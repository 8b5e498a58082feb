//! What to do about notices. Pure: notices and the time go in, and what the node should be comes out.

use crate::config::{Action, Agent as Settings};
use crate::model::notice::{Notice, Source};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// The last good answer of each source. One that has never answered is missing, which is not the same as empty.
pub type Observed = BTreeMap<Source, Vec<Notice>>;

/// What must outlast a restart: when each notice was first seen. The key is its source and ID.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Memory {
    pub first_seen: BTreeMap<String, Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Want {
    /// Every notice that is not ignored.
    pub notices: Vec<Notice>,
    /// The sources that call for a cordon.
    pub cordon: BTreeSet<Source>,
    pub drain: Option<Deadline>,
    /// The sources that have answered. A cordon is lifted only once all of its reasons are known to be gone.
    pub known: BTreeSet<Source>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Deadline {
    pub at: Timestamp,
    /// The machine goes then, whatever still runs on it.
    pub is_hard: bool,
}

fn key(notice: &Notice) -> String {
    format!("{}/{}", notice.source.name(), notice.id)
}

/// Returns what is wanted now, and the notices that have not been seen before.
pub fn decide(settings: &Settings, observed: &Observed, memory: &mut Memory, now: Timestamp) -> (Want, Vec<Notice>) {
    let ignored = Source::ALL.into_iter().filter(|source| settings.action(*source) == Action::Ignore);
    let mut want = Want { known: observed.keys().copied().chain(ignored).collect(), ..Want::default() };
    want.notices = observed
        .values()
        .flatten()
        .filter(|notice| settings.action(notice.source) != Action::Ignore)
        .cloned()
        .collect();
    let is_unknown = |key: &str| !want.known.iter().any(|source| key.starts_with(source.name()));
    memory.first_seen.retain(|seen, _| is_unknown(seen) || want.notices.iter().any(|notice| key(notice) == *seen));

    let mut new = Vec::new();
    let later = |time: Timestamp, span: std::time::Duration| time.checked_add(span).unwrap_or(Timestamp::MAX);
    for notice in &want.notices {
        let seen = *memory.first_seen.entry(key(notice)).or_insert_with(|| {
            new.push(notice.clone());
            now
        });
        let is_due = match notice.source {
            Source::Rebalance => now < later(seen, settings.rebalance_hold.0),
            Source::Maintenance => {
                notice.time.is_none_or(|start| later(now, settings.maintenance_lead.0) >= start)
                    && notice.until.is_none_or(|end| now < end)
            }
            Source::Spot | Source::AutoScaling => true,
        };
        let action = if is_due { settings.action(notice.source) } else { Action::Report };
        if action >= Action::Cordon {
            want.cordon.insert(notice.source);
        }
        if action == Action::Drain {
            // Auto Scaling goes on when we say so, so the end of our own wait is as hard as the cloud's word.
            let deadline = Deadline {
                at: notice.time.unwrap_or(later(seen, settings.drain_timeout.0)),
                is_hard: notice.source != Source::Rebalance,
            };
            want.drain =
                want.drain.into_iter().chain([deadline]).min_by_key(|deadline| (!deadline.is_hard, deadline.at));
        }
    }
    (want, new)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: i64) -> Timestamp {
        Timestamp::from_second(seconds).unwrap()
    }

    fn observed(source: Source, time: Option<i64>, until: Option<i64>) -> Observed {
        [(source, vec![Notice { source, id: "1".into(), event: "e".into(), time: time.map(at), until: until.map(at) }])]
            .into()
    }

    #[test]
    fn a_rebalance_cordon_ends_and_its_notice_is_new_only_once() {
        let (settings, mut memory) = (Settings { rebalance: Action::Cordon, ..Settings::default() }, Memory::default());
        let mut step = |observed: &Observed, now| {
            let (want, new) = decide(&settings, observed, &mut memory, at(now));
            (want.cordon.len(), new.len())
        };
        let notice = observed(Source::Rebalance, None, None);
        // The empty step is a restart, before metadata has answered.
        assert_eq!(
            [step(&notice, 0), step(&Observed::new(), 5), step(&notice, 1199), step(&notice, 1200)],
            [(1, 1), (0, 0), (1, 0), (0, 0)]
        );
    }

    #[test]
    fn maintenance_drains_only_close_to_its_window() {
        let notice = observed(Source::Maintenance, Some(10_000), Some(20_000));
        let drains = |now| decide(&Settings::default(), &notice, &mut Memory::default(), at(now)).0.drain.is_some();
        assert_eq!([9_099, 9_100, 19_999, 20_000].map(drains), [false, true, true, false]);
    }

    #[test]
    fn the_earliest_hard_deadline_rules() {
        let mut notices = observed(Source::Spot, Some(120), None);
        notices.extend(observed(Source::AutoScaling, None, None));
        assert_eq!(
            decide(&Settings::default(), &notices, &mut Memory::default(), at(0)).0.drain,
            Some(Deadline { at: at(120), is_hard: true })
        );
    }
}
