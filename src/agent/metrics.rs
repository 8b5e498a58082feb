//! The agent's Prometheus metrics. Each sample appears only once it has been counted or set.

use crate::service::metrics::Labelled;
use nodestrap_core::agent::diagnosis::Diagnosis;
use nodestrap_core::model::notice::Source;
use prometheus_client::metrics::{counter::Counter, family::Family, gauge::Gauge};
use prometheus_client::registry::Registry;

/// A metric without labels. Unlike a bare `Gauge`, it does not show 0 for a value that is not known yet.
type Unlabelled<Metric> = Family<[(&'static str, &'static str); 0], Metric>;

/// Clones share their values.
#[derive(Clone, Default)]
pub struct Metrics {
    polls: Labelled<&'static str, Counter>,
    poll_errors: Labelled<&'static str, Counter>,
    blind: Labelled<&'static str, Gauge>,
    notices: Labelled<&'static str, Counter>,
    cordoned: Unlabelled<Gauge>,
    pods_remaining: Unlabelled<Gauge>,
    evictions: Unlabelled<Counter>,
    deletions: Unlabelled<Counter>,
    problem: Labelled<&'static str, Gauge>,
    drifted_files: Unlabelled<Gauge>,
}

impl Metrics {
    /// The metrics under their names. The encoder adds `_total` to a counter's name, and a full stop to the help.
    pub fn registry(&self) -> Registry {
        let mut registry = Registry::with_prefix("nodestrap_agent");
        registry.register("polls", "Requests for notices", self.polls.clone());
        registry.register("poll_errors", "Those that gave no usable answer", self.poll_errors.clone());
        registry.register(
            "blind",
            "Whether a source has been failing for longer than agent.blind-after",
            self.blind.clone(),
        );
        registry.register("notices", "Notices seen", self.notices.clone());
        registry.register("cordoned", "Whether the node is cordoned", self.cordoned.clone());
        registry.register("pods_remaining", "Pods that the drain still waits for", self.pods_remaining.clone());
        registry.register("evictions", "Pods evicted", self.evictions.clone());
        registry.register("deletions", "Pods deleted in spite of a disruption budget", self.deletions.clone());
        registry.register("problem", "The first error of the standing diagnosis", self.problem.clone());
        registry.register(
            "drifted_files",
            "Files of nodestrap's that were edited or removed",
            self.drifted_files.clone(),
        );
        registry
    }

    pub fn set_diagnosis(&self, diagnosis: &Diagnosis) {
        self.problem.clear();
        if let Some(problem) = &diagnosis.problem {
            self.problem.get_or_create(&[("code", problem.code.name())]).set(1);
        }
        self.drifted_files.get_or_create(&[]).set(i64::try_from(diagnosis.drift).unwrap_or(i64::MAX));
    }

    pub fn count_poll(&self, source: Source) {
        self.polls.get_or_create(&label(source)).inc();
    }

    pub fn count_poll_error(&self, source: Source) {
        self.poll_errors.get_or_create(&label(source)).inc();
    }

    pub fn set_blind(&self, source: Source, is_blind: bool) {
        self.blind.get_or_create(&label(source)).set(i64::from(is_blind));
    }

    pub fn count_notice(&self, source: Source) {
        self.notices.get_or_create(&label(source)).inc();
    }

    pub fn set_cordoned(&self, is_cordoned: bool) {
        self.cordoned.get_or_create(&[]).set(i64::from(is_cordoned));
    }

    pub fn set_pods_remaining(&self, count: usize) {
        self.pods_remaining.get_or_create(&[]).set(i64::try_from(count).unwrap_or(i64::MAX));
    }

    pub fn count_eviction(&self) {
        self.evictions.get_or_create(&[]).inc();
    }

    pub fn count_deletion(&self) {
        self.deletions.get_or_create(&[]).inc();
    }
}

fn label(source: Source) -> [(&'static str, &'static str); 1] {
    [("source", source.name())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_counted_has_a_sample() {
        let metrics = Metrics::default();
        metrics.count_poll(Source::Spot);
        metrics.count_eviction();
        let mut text = String::new();
        prometheus_client::encoding::prometheus_text::encode(&mut text, &metrics.registry()).unwrap();
        let samples: Vec<&str> = text.lines().filter(|line| !line.starts_with('#')).collect();
        assert_eq!(samples, ["nodestrap_agent_polls_total{source=\"spot\"} 1", "nodestrap_agent_evictions_total 1"]);
    }
}
