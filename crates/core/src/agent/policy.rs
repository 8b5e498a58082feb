//! What to do about notices: the notices and the time go in, and what the node should be comes out.

use crate::config::{Action, Agent as Settings};
use crate::model::notice::{Notice, Source, WARM_POOL_EVENT};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// A notice that comes back up to this long after a sighting is the same one, and is not reported again. A machine
/// cannot be stopped, started and given the next notice so soon.
const SAME_NOTICE_WITHIN: Duration = Duration::from_secs(120);

/// The last good answer of each source. A source that has never answered is missing, which is not the same as empty.
pub type Observed = BTreeMap<Source, Vec<Notice>>;

/// What must outlast a restart of the agent, so that no notice is reported twice and no timer starts again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Memory {
    /// When each notice was first seen, by `SOURCE/ID`.
    pub first_seen: BTreeMap<String, Timestamp>,
    /// Until when each notice counts as reported even if it is withdrawn and comes back, by `SOURCE/ID`.
    pub reported_until: BTreeMap<String, Timestamp>,
    /// The ID of the instance, once its scaling group has had it in service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_service_as: Option<String>,
}

/// The state that the node should be in.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Want {
    /// Every notice that is not ignored.
    pub notices: Vec<Notice>,
    /// The sources that call for a cordon.
    pub cordon: BTreeSet<Source>,
    /// By when the node should be drained, if it should be.
    pub drain: Option<Deadline>,
    /// The notices that call for that drain.
    pub drain_for: Vec<Notice>,
    /// The sources that have answered or are ignored. A cordon is lifted only once all of its reasons are known to be
    /// gone.
    pub known: BTreeSet<Source>,
    /// Whether a cordon is wanted for made-up notices alone.
    pub is_rehearsal: bool,
}

/// When a drain should be over.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Deadline {
    pub at: Timestamp,
    /// The machine goes then, whatever still runs on it.
    pub is_hard: bool,
}

/// The result of [`decide`].
#[derive(Debug)]
pub struct Decision {
    pub want: Want,
    /// The notices that had not been seen before, and so have yet to be reported.
    pub new_notices: Vec<Notice>,
}

/// Works out what the node should be at `now`. It adds new notices to `memory`, and removes the withdrawn ones.
pub fn decide(settings: &Settings, observed: &Observed, memory: &mut Memory, now: Timestamp) -> Decision {
    let is_ignored = |source: Source| settings.action(source) == Action::Ignore;
    let known = Source::ALL.into_iter().filter(|source| observed.contains_key(source) || is_ignored(*source));
    let is_launch_into_warm_pool =
        |notice: &Notice| notice.event == WARM_POOL_EVENT && memory.in_service_as.is_none() && !notice.is_rehearsal();
    let notices =
        observed.values().flatten().filter(|notice| !is_ignored(notice.source) && !is_launch_into_warm_pool(notice));
    let mut want = Want { known: known.collect(), notices: notices.cloned().collect(), ..Want::default() };
    forget_withdrawn_notices(memory, &want);
    memory.reported_until.retain(|_, until| now < *until);

    let mut new_notices = Vec::new();
    let mut deadlines = Vec::new();
    let mut has_real_reason = false;
    for notice in &want.notices {
        let key = memory_key(notice);
        if !memory.first_seen.contains_key(&key) && !memory.reported_until.contains_key(&key) {
            new_notices.push(notice.clone());
        }
        remember_as_reported(memory, notice, now);
        let first_seen = *memory.first_seen.entry(key).or_insert(now);
        if !is_action_due(settings, notice, first_seen, now) {
            continue;
        }
        let action = settings.action_on(notice);
        if matches!(action, Action::Cordon | Action::Drain) {
            want.cordon.insert(notice.source);
            has_real_reason |= !notice.is_rehearsal();
        }
        if action == Action::Drain {
            deadlines.push(drain_deadline(settings, notice, first_seen));
            want.drain_for.push(notice.clone());
        }
    }
    want.is_rehearsal = !want.cordon.is_empty() && !has_real_reason;
    // A hard deadline comes before any soft one. Among those of one kind, the earliest rules.
    want.drain = deadlines.into_iter().min_by_key(|deadline| (!deadline.is_hard, deadline.at));
    Decision { want, new_notices }
}

fn memory_key(notice: &Notice) -> String {
    format!("{}/{}", notice.source.name(), notice.id)
}

/// Has a notice count as reported until its own time, and for a while after this sighting. The memory is written to
/// disk whenever it changes, so the while is renewed only when half of it has passed.
fn remember_as_reported(memory: &mut Memory, notice: &Notice, now: Timestamp) {
    let until = memory.reported_until.entry(memory_key(notice)).or_insert(now);
    if *until < saturating_add(now, SAME_NOTICE_WITHIN / 2) {
        *until = saturating_add(now, SAME_NOTICE_WITHIN).max(notice.time.unwrap_or(now));
    }
}

/// Forgets the notices that their source no longer gives. The notices of a source that has not answered since
/// the agent started are kept, as they may still stand.
fn forget_withdrawn_notices(memory: &mut Memory, want: &Want) {
    memory.first_seen.retain(|key, _| {
        let is_source_known = want.known.iter().any(|source| key.starts_with(source.name()));
        let is_still_given = want.notices.iter().any(|notice| memory_key(notice) == *key);
        !is_source_known || is_still_given
    });
}

/// Whether the action configured for a notice applies at `now`. At other times the notice is only reported.
fn is_action_due(settings: &Settings, notice: &Notice, first_seen: Timestamp, now: Timestamp) -> bool {
    match notice.source {
        // A recommendation only warns of a risk, and the machine may run on, so its action ends after the hold.
        Source::Rebalance => now < saturating_add(first_seen, settings.rebalance_hold.duration),
        Source::Maintenance => {
            let horizon = saturating_add(now, settings.maintenance_lead.duration);
            let starts_soon = notice.time.is_none_or(|start| start <= horizon);
            let is_over = notice.until.is_some_and(|end| end <= now);
            starts_soon && !is_over
        }
        Source::Spot | Source::AutoScaling => true,
    }
}

/// The time that the cloud names, or else one that is counted from when the notice was first seen.
fn drain_deadline(settings: &Settings, notice: &Notice, first_seen: Timestamp) -> Deadline {
    let lead = match notice.lead_seconds {
        Some(seconds) => Duration::from_secs(seconds.into()),
        None if notice.source == Source::Spot => settings.spot_lead.duration,
        None => settings.drain_timeout.duration,
    };
    let at = notice.time.unwrap_or(saturating_add(first_seen, lead));
    // Only a rebalance recommendation leaves the machine running. A scaling group terminates it as soon as the agent
    // stops waiting, so there the agent's own timeout is as hard as a time that the cloud names.
    Deadline { at, is_hard: notice.source != Source::Rebalance }
}

fn saturating_add(time: Timestamp, span: Duration) -> Timestamp {
    time.checked_add(span).unwrap_or(Timestamp::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: i64) -> Timestamp {
        Timestamp::from_second(seconds).unwrap()
    }

    fn observed(source: Source, time: Option<i64>, until: Option<i64>) -> Observed {
        [(source, vec![Notice { time: time.map(at), until: until.map(at), ..Notice::new(source, "1", "e") }])].into()
    }

    #[test]
    fn a_rebalance_cordon_ends_and_its_notice_is_new_only_once() {
        let settings = Settings { rebalance: Action::Cordon, ..Settings::default() };
        let mut memory = Memory::default();
        let mut step = |observed: &Observed, now| {
            let Decision { want, new_notices } = decide(&settings, observed, &mut memory, at(now));
            (want.cordon.len(), new_notices.len())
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
        let drains = |now| decide(&Settings::default(), &notice, &mut Memory::default(), at(now)).want.drain.is_some();
        assert_eq!([9_099, 9_100, 19_999, 20_000].map(drains), [false, true, true, false]);
    }

    #[test]
    fn the_earliest_hard_deadline_rules() {
        let mut notices = observed(Source::Spot, Some(120), None);
        notices.extend(observed(Source::AutoScaling, None, None));
        assert_eq!(
            decide(&Settings::default(), &notices, &mut Memory::default(), at(0)).want.drain,
            Some(Deadline { at: at(120), is_hard: true })
        );
    }
}
