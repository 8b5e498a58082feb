//! The places at which a cloud is asked for notices. One place may tell of several sources, and several of one.

use super::policy::Observed;
use crate::model::notice::{Notice, Source};

/// One request that is made again and again, and that fails by itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Feed {
    /// What messages call it, and what the cloud knows it by.
    pub name: &'static str,
    pub sources: &'static [Source],
    pub pace: Pace,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pace {
    /// At every `agent.poll-interval`.
    Urgent,
    /// Less often, since its notices come minutes ahead at least.
    Slow,
    /// The cloud holds each answer back until there is a change.
    LongPoll,
}

/// What is known of each source, from each feed's last good answer if it has had one.
///
/// A source without a notice is known only once all its feeds have answered. So one that the cloud lacks is known at once.
pub fn observed(feeds: &[Feed], answers: &[Option<Vec<Notice>>]) -> Observed {
    let mut observed = Observed::new();
    for source in Source::ALL {
        let of_source = || feeds.iter().zip(answers).filter(|(feed, _)| feed.sources.contains(&source));
        let given = of_source().flat_map(|(_, answer)| answer.iter().flatten());
        let notices: Vec<Notice> = given.filter(|notice| notice.source == source).cloned().collect();
        if !notices.is_empty() || of_source().all(|(_, answer)| answer.is_some()) {
            observed.insert(source, notices);
        }
    }
    observed
}
