//! Many nodes boot at once and ask EC2 for their names, under EC2's quota of calls. The time is simulated.
//!
//! `cargo test -p nodestrap-core --test core herd -- --nocapture` prints the figures.

use nodestrap_core::cloud::aws::backoff::{Setback, pause};
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

const NODES: u32 = 1000;
/// How long nodeadm waits for the name.
const PATIENCE: Duration = Duration::from_secs(600);

/// EC2's quota for one action: a bucket of tokens, of which each call that is answered takes one.
#[derive(Clone, Copy, Debug)]
struct Quota {
    size: f64,
    refill_per_second: f64,
}

/// From "Request throttling" in the EC2 Developer Guide: for `Describe` calls, and for those without a filter or pages.
const QUOTAS: [Quota; 2] =
    [Quota { size: 100.0, refill_per_second: 20.0 }, Quota { size: 50.0, refill_per_second: 10.0 }];

struct Outcome {
    calls: u32,
    named_nodes: u32,
    last_answer: Duration,
}

fn nodestrap_pause(earlier_failures: u32, chance: f64) -> Duration {
    pause(earlier_failures, Setback::Throttled, chance)
}

/// aws-sdk-go-v2 pauses for a random time of up to 2, 4, 8 and 16 s, and from then on for 20 s.
fn go_sdk_pause(earlier_failures: u32, chance: f64) -> Duration {
    match earlier_failures {
        0..4 => Duration::from_secs(2 << earlier_failures).mul_f64(chance),
        _ => Duration::from_secs(20),
    }
}

/// The nodes make their first calls at random times within `spread`, and each calls until it is answered.
fn simulate(quota: Quota, spread: Duration, seed: u8, pause: fn(u32, f64) -> Duration) -> Outcome {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    // The time of each node's next call, and how often it has failed. The earliest call is on top.
    let mut calls: BinaryHeap<_> = (0..NODES).map(|_| Reverse((spread.mul_f64(random.random()), 0))).collect();
    let mut tokens = quota.size;
    let mut clock = Duration::ZERO;
    let mut outcome = Outcome { calls: 0, named_nodes: 0, last_answer: Duration::ZERO };
    while let Some(Reverse((time, failures))) = calls.pop()
        && time < PATIENCE
    {
        tokens = quota.size.min(tokens + (time - clock).as_secs_f64() * quota.refill_per_second);
        clock = time;
        outcome.calls += 1;
        if tokens >= 1.0 {
            tokens -= 1.0;
            outcome.named_nodes += 1;
            outcome.last_answer = time;
        } else {
            calls.push(Reverse((time + pause(failures, random.random()), failures + 1)));
        }
    }
    outcome
}

#[test]
fn a_thousand_nodes_learn_their_names_with_no_more_calls_than_by_the_go_sdk() {
    for quota in QUOTAS {
        for spread in [0, 10, 30].map(Duration::from_secs) {
            for seed in 0..5 {
                let ours = simulate(quota, spread, seed, nodestrap_pause);
                let theirs = simulate(quota, spread, seed, go_sdk_pause);
                let figures = format!(
                    "{quota:?}, booting within {spread:?}, seed {seed}: {} calls in {:.0?}; Go SDK: {} calls in {:.0?}",
                    ours.calls, ours.last_answer, theirs.calls, theirs.last_answer
                );
                println!("{figures}");
                assert_eq!(ours.named_nodes, NODES, "{figures}");
                assert!(ours.calls <= theirs.calls, "{figures}");
                // Long pauses would save calls too, at the cost of a slow scale-out.
                assert!(ours.last_answer <= theirs.last_answer.mul_f64(1.5), "{figures}");
            }
        }
    }
}

#[test]
fn even_the_shortest_pauses_leave_few_calls_in_twenty_seconds() {
    for (setback, most_calls) in [(Setback::Throttled, 5), (Setback::Other, 6)] {
        let mut time = Duration::ZERO;
        let mut calls = 0;
        while time <= Duration::from_secs(20) {
            time += pause(calls, setback, 0.0);
            calls += 1;
        }
        assert_eq!(calls, most_calls, "{setback:?}");
    }
}

#[test]
fn the_pause_stops_growing() {
    assert_eq!(pause(u32::MAX, Setback::Other, 1.0), Duration::from_secs(25));
}
