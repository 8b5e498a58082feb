//! From notices to what the node should be.

use super::{at, notice, notice_for};
use nodestrap_core::agent::feeds::{self, Feed, Pace};
use nodestrap_core::agent::policy::{Deadline, Memory, Observed, Want, decide};
use nodestrap_core::config::{Action, Agent};
use nodestrap_core::model::notice::{Impact, Notice, Source, WARM_POOL_EVENT};
use serde_json::json;
use std::collections::BTreeSet;

fn observed(notices: &[Notice]) -> Observed {
    let mut observed = Observed::new();
    for notice in notices {
        observed.entry(notice.source).or_default().push(notice.clone());
    }
    observed
}

/// What is wanted at second `now`, for notices that were first seen at second 0.
fn want(settings: &Agent, notices: &[Notice], now: i64) -> Want {
    let mut memory = Memory::default();
    decide(settings, &observed(notices), &mut memory, at(0));
    decide(settings, &observed(notices), &mut memory, at(now)).want
}

fn hard(second: i64) -> Option<Deadline> {
    Some(Deadline { at: at(second), is_hard: true })
}

#[test]
fn each_action_adds_to_the_one_before() {
    let notices = [notice_for(Source::Spot, 120)];
    let with = |spot| want(&Agent { spot, ..Agent::default() }, &notices, 0);
    let ignored = Want { known: [Source::Spot].into(), ..Want::default() };
    let reported = Want { notices: notices.to_vec(), ..ignored.clone() };
    let cordoned = Want { cordon: [Source::Spot].into(), ..reported.clone() };
    let drained = Want { drain: hard(120), drain_for: notices.to_vec(), ..cordoned.clone() };
    assert_eq!(with(Action::Ignore), ignored);
    assert_eq!(with(Action::Report), reported);
    assert_eq!(with(Action::Cordon), cordoned);
    assert_eq!(with(Action::Drain), drained);
}

#[test]
fn a_source_is_known_once_it_has_answered_or_if_it_is_ignored() {
    let settings = Agent { maintenance: Action::Ignore, ..Agent::default() };
    let answers = Observed::from([(Source::Spot, Vec::new())]);
    let decision = decide(&settings, &answers, &mut Memory::default(), at(0));
    assert_eq!(decision.want.known, BTreeSet::from([Source::Spot, Source::Maintenance]));
}

#[test]
fn a_notice_is_new_only_once_even_if_it_comes_and_goes() {
    let mut memory = Memory::default();
    let mut new_notices = |answers: &Observed| decide(&Agent::default(), answers, &mut memory, at(0)).new_notices;
    let first = [notice(Source::Spot)];
    assert_eq!(new_notices(&observed(&first)), first);
    assert!(new_notices(&observed(&first)).is_empty());

    // After a restart, another source may answer first.
    new_notices(&Observed::from([(Source::Rebalance, Vec::new())]));
    assert!(new_notices(&observed(&first)).is_empty());

    let second = [Notice { id: "2".into(), ..notice(Source::Spot) }];
    assert_eq!(new_notices(&observed(&second)), second);
    assert!(new_notices(&observed(&first)).is_empty());
}

#[test]
fn a_notice_is_new_again_once_it_has_been_gone_for_two_minutes_and_its_time_has_passed() {
    let is_new_at = |notice: Notice, last_seen: i64, back_at: i64| {
        let mut memory = Memory::default();
        let mut step = |notices: Vec<Notice>, now| {
            decide(&Agent::default(), &[(Source::Spot, notices)].into(), &mut memory, at(now)).new_notices.len() == 1
        };
        step(vec![notice.clone()], 0);
        step(vec![notice.clone()], last_seen);
        step(Vec::new(), last_seen + 1);
        step(vec![notice], back_at)
    };
    assert_eq!([119, 120].map(|back_at| is_new_at(notice(Source::Spot), 0, back_at)), [false, true]);
    assert_eq!([5_119, 5_120].map(|back_at| is_new_at(notice(Source::Spot), 5_000, back_at)), [false, true]);
    assert_eq!([899, 900].map(|back_at| is_new_at(notice_for(Source::Spot, 900), 0, back_at)), [false, true]);
}

#[test]
fn the_warm_pool_drains_only_an_instance_that_has_been_in_service() {
    let answers = observed(&[Notice { event: WARM_POOL_EVENT.into(), ..notice(Source::AutoScaling) }]);
    let launched = decide(&Agent::default(), &answers, &mut Memory::default(), at(0));
    assert_eq!(launched.want, Want { known: [Source::AutoScaling].into(), ..Want::default() });
    assert!(launched.new_notices.is_empty());

    let mut memory = Memory { in_service_as: Some("i-1".into()), ..Memory::default() };
    assert_eq!(decide(&Agent::default(), &answers, &mut memory, at(0)).want.drain, hard(600));
}

#[test]
fn the_stored_memory_keeps_its_form() {
    let mut memory = Memory::default();
    decide(&Agent::default(), &observed(&[notice(Source::AutoScaling)]), &mut memory, at(5));
    let first_seen = json!({"auto-scaling/1": "1970-01-01T00:00:05Z"});
    let reported_until = json!({"auto-scaling/1": "1970-01-01T00:02:05Z"});
    assert_eq!(json!(memory), json!({"first-seen": first_seen, "reported-until": reported_until}));

    let mut of_first_release: Memory = serde_json::from_value(json!({"first-seen": first_seen})).unwrap();
    let decision = decide(&Agent::default(), &observed(&[notice(Source::AutoScaling)]), &mut of_first_release, at(9));
    assert!(decision.new_notices.is_empty());
}

#[test]
fn without_a_time_the_drain_timeout_counts_from_the_first_sighting() {
    assert_eq!(want(&Agent::default(), &[notice(Source::AutoScaling)], 100).drain, hard(600));
}

#[test]
fn a_rebalance_drain_is_soft_and_ends_with_the_hold() {
    let settings = Agent { rebalance: Action::Drain, ..Agent::default() };
    let notices = [notice(Source::Rebalance)];
    assert_eq!(want(&settings, &notices, 1199).drain, Some(Deadline { at: at(600), is_hard: false }));
    let afterwards = want(&settings, &notices, 1200);
    assert_eq!(afterwards.drain, None);
    assert!(afterwards.cordon.is_empty());
    assert_eq!(afterwards.notices, notices);
}

#[test]
fn maintenance_drains_from_the_lead_to_the_end_of_its_window() {
    let notices = [Notice { until: Some(at(20_000)), ..notice_for(Source::Maintenance, 10_000) }];
    let drain = |now| want(&Agent::default(), &notices, now).drain;
    assert_eq!([9_099, 9_100, 19_999, 20_000].map(drain), [None, hard(10_000), hard(10_000), None]);
}

#[test]
fn maintenance_without_a_window_drains_at_once() {
    assert_eq!(want(&Agent::default(), &[notice(Source::Maintenance)], 0).drain, hard(600));
}

#[test]
fn the_earliest_hard_deadline_rules_even_over_an_earlier_soft_one() {
    let settings = Agent { rebalance: Action::Drain, ..Agent::default() };
    let notices = [notice_for(Source::Spot, 800), notice(Source::Rebalance), notice_for(Source::Maintenance, 700)];
    assert_eq!(want(&settings, &notices, 0).drain, hard(700));
}

#[test]
fn a_notice_is_acted_on_no_further_than_its_impact() {
    let acts = |impact| {
        let want = want(&Agent::default(), &[Notice { impact, ..notice(Source::Maintenance) }], 0);
        (want.notices.len(), want.cordon.len(), want.drain_for.len())
    };
    assert_eq!([Impact::RunsOn, Impact::MayBeOver, Impact::Stops].map(acts), [(1, 0, 0), (1, 1, 0), (1, 1, 1)]);
}

#[test]
fn a_notice_without_a_time_counts_its_lead_from_the_first_sighting() {
    assert_eq!(want(&Agent::default(), &[notice(Source::Spot)], 7).drain, hard(30));
    let within_an_hour = Notice { lead_seconds: Some(3600), ..notice(Source::Maintenance) };
    assert_eq!(want(&Agent::default(), &[within_an_hour], 7).drain, hard(3600));
}

#[test]
fn a_source_is_clear_only_once_all_its_feeds_have_answered() {
    let feeds = [Feed { name: "either", sources: &[Source::Maintenance], pace: Pace::Slow }; 2];
    let count =
        |answers: &[Option<Vec<Notice>>]| feeds::observed(&feeds, answers).get(&Source::Maintenance).map(Vec::len);
    assert_eq!(count(&[Some(Vec::new()), None]), None);
    assert_eq!(count(&[Some(vec![notice(Source::Maintenance)]), None]), Some(1));
    assert_eq!(count(&[Some(Vec::new()), Some(Vec::new())]), Some(0));
    assert!(feeds::observed(&feeds, &[None, None]).contains_key(&Source::Rebalance));
}
