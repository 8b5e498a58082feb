//! Polls the cloud for notices, feeds them to the policy, and publishes its decision to the agent's other jobs.

use super::Agent;
use crate::cloud::Cloud;
use crate::host::files::Staged;
use crate::net::within;
use crate::report::{self, describe};
use crate::service::supervisor;
use anyhow::Result;
use futures_util::{StreamExt, stream::FuturesUnordered};
use jiff::Timestamp;
use nodestrap_core::agent::feeds::{self, Feed, Pace};
use nodestrap_core::agent::policy::{self, Decision, Memory, Observed};
use nodestrap_core::agent::report::Event;
use nodestrap_core::config::Action;
use nodestrap_core::model::notice::{Notice, Source};
use nodestrap_core::model::{finding::Code, limits, paths};
use std::{cell::RefCell, time::Duration};
use tokio::time::{Instant, MissedTickBehavior};

/// A slow feed is polled this many times less often than an urgent one.
const SLOW_POLL_FACTOR: u32 = 10;
/// Keeps a server that answers every long poll at once from causing a busy loop.
const SHORTEST_LONG_POLL: Duration = Duration::from_millis(100);
const MEMORY_FILE_MODE: u32 = 0o600;
const SERVICE_QUESTION_LIMIT: Duration = Duration::from_secs(1);

/// The policy's inputs, which the pollers of all feeds share.
struct Knowledge {
    /// The last good answer of each of the cloud's feeds, in their order.
    answers: Vec<Option<Vec<Notice>>>,
    /// What those say of each source.
    observed: Observed,
    /// The feeds that have failed for too long.
    blind: Vec<&'static Feed>,
    memory: Memory,
}

impl Agent<'_> {
    /// Polls every source that is not ignored, for ever. Outside a cloud, it decides once and ends.
    pub(super) async fn watch_notices(&self) {
        let knowledge = RefCell::new(Knowledge {
            answers: Vec::new(),
            observed: Observed::new(),
            blind: Vec::new(),
            memory: self.load_memory(),
        });
        // The recorded notices are cleared, since an earlier run of the agent may have left some that no longer stand.
        self.record(&[], None);
        self.decide(&mut knowledge.borrow_mut());

        let Some(instance) = &self.instance else { return };
        let cloud = self.clouds.of(instance);
        knowledge.borrow_mut().answers = vec![None; cloud.feeds().len()];
        // Each feed has a poller of its own, so that one that hangs does not delay the spot notice.
        let mut pollers = FuturesUnordered::new();
        for (index, feed) in cloud.feeds().iter().enumerate() {
            if feed.sources.iter().any(|source| self.config.agent.action(*source) != Action::Ignore) {
                pollers.push(self.poll_feed(cloud, index, &knowledge));
            }
        }
        let poll_all = async { while pollers.next().await.is_some() {} };
        tokio::join!(poll_all, self.follow_rehearsals(&knowledge));
    }

    /// Decides anew whenever a rehearsal adds notices or withdraws them.
    async fn follow_rehearsals(&self, knowledge: &RefCell<Knowledge>) {
        let mut rehearsed = self.rehearsed_notices.subscribe();
        while rehearsed.changed().await.is_ok() {
            self.decide(&mut knowledge.borrow_mut());
        }
    }

    /// What an earlier run of the agent remembered. A file that is missing or cannot be read counts as empty.
    fn load_memory(&self) -> Memory {
        let mut memory: Memory = match self.root.bytes(paths::AGENT_MEMORY, &limits::HOST_FILE) {
            Ok(Some(bytes)) => serde_json::from_slice(&bytes).unwrap_or_default(),
            Ok(None) | Err(_) => Memory::default(),
        };
        // The disk may be a copy of that of another instance.
        if memory.in_service_as != self.instance_id() && !self.clouds.is_simulated() {
            memory.in_service_as = None;
        }
        memory
    }

    fn instance_id(&self) -> Option<String> {
        self.instance.as_ref().map(|instance| instance.id.clone())
    }

    /// Remembers, once, that the instance has been in service. Only that tells its return to a warm pool from its
    /// launch into one.
    async fn note_service(&self, cloud: &dyn Cloud, knowledge: &RefCell<Knowledge>) {
        if knowledge.borrow().memory.in_service_as.is_some() || self.clouds.is_simulated() {
            return;
        }
        // If this fails, it is asked again after the next poll.
        if within(SERVICE_QUESTION_LIMIT, cloud.is_in_service()).await.unwrap_or(false) {
            let mut knowledge = knowledge.borrow_mut();
            knowledge.memory.in_service_as = self.instance_id();
            self.record(&self.want.borrow().notices, Some(&knowledge.memory));
        }
    }

    /// Asks the cloud's feed of this `index` again and again, and decides anew after each poll. A feed that has failed
    /// for `agent.blind-after` is reported as blind, once.
    async fn poll_feed(&self, cloud: &dyn Cloud, index: usize, knowledge: &RefCell<Knowledge>) {
        let feed = &cloud.feeds()[index];
        let mut ticks = tokio::time::interval(self.poll_interval(feed.pace));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let mut last_contact = Instant::now();
        let mut was_answered = false;
        loop {
            ticks.tick().await;
            feed.sources.iter().for_each(|source| self.metrics.count_poll(*source));
            let answer = cloud.notices(feed).await;
            // A long poll that fails may have been open, and so in contact, until this moment.
            if answer.is_ok() || (was_answered && feed.pace == Pace::LongPoll) {
                last_contact = Instant::now();
            }
            was_answered = answer.is_ok();
            self.note_blindness(feed, answer.as_ref().err(), last_contact, &mut knowledge.borrow_mut());
            // A failure does not show that a notice was withdrawn, so the feed's last answer stands.
            if let Ok(notices) = answer {
                let mut knowledge = knowledge.borrow_mut();
                knowledge.answers[index] = Some(notices);
                knowledge.observed = feeds::observed(cloud.feeds(), &knowledge.answers);
            }
            self.decide(&mut knowledge.borrow_mut());

            let has_no_notice = knowledge.borrow().observed.get(&Source::AutoScaling).is_some_and(Vec::is_empty);
            if feed.sources.contains(&Source::AutoScaling) && has_no_notice {
                self.note_service(cloud, knowledge).await;
            }
            if !was_answered && feed.pace == Pace::LongPoll {
                tokio::time::sleep(self.poll_interval(Pace::Urgent)).await;
            }
        }
    }

    /// Counts the `failure` of a poll, if it failed, and reports when the feed goes blind and when it recovers.
    fn note_blindness(
        &self,
        feed: &'static Feed,
        failure: Option<&anyhow::Error>,
        last_contact: Instant,
        knowledge: &mut Knowledge,
    ) {
        let (name, blind_after) = (feed.name, self.config.agent.blind_after);
        let was_blind = knowledge.blind.contains(&feed);
        match failure {
            None if was_blind => {
                tracing::info!("{name} notices can be read again");
                knowledge.blind.retain(|other| *other != feed);
            }
            Some(error) if !was_blind && last_contact.elapsed() >= blind_after.duration => {
                let message = format!("blind to {name} notices for {blind_after}: {}", describe(error));
                report::log(&Code::NoticesBlind.found(message));
                knowledge.blind.push(feed);
            }
            _ => {}
        }
        for source in feed.sources {
            if failure.is_some() {
                self.metrics.count_poll_error(*source);
            }
            self.metrics.set_blind(*source, knowledge.blind.iter().any(|blind| blind.sources.contains(source)));
        }
    }

    fn poll_interval(&self, pace: Pace) -> Duration {
        let interval = self.config.agent.poll_interval.duration;
        match pace {
            Pace::Urgent => interval,
            Pace::Slow => interval * SLOW_POLL_FACTOR,
            Pace::LongPoll => SHORTEST_LONG_POLL,
        }
    }

    /// Runs the policy, announces new notices, and wakes the other jobs if what is wanted has changed.
    fn decide(&self, knowledge: &mut Knowledge) {
        let old_memory = knowledge.memory.clone();
        let mut observed = knowledge.observed.clone();
        for notice in self.rehearsed_notices.borrow().iter() {
            observed.entry(notice.source).or_default().push(notice.clone());
        }
        let Decision { want, new_notices } =
            policy::decide(&self.config.agent, &observed, &mut knowledge.memory, Timestamp::now());
        for notice in &new_notices {
            self.log_notice(notice);
            self.start_hooks(notice);
            self.queue_event(Event::for_notice(notice));
            self.metrics.count_notice(notice.source);
        }

        if knowledge.memory != old_memory {
            self.record(&want.notices, Some(&knowledge.memory));
        } else if want.notices != self.want.borrow().notices {
            self.record(&want.notices, None);
        }
        let has_changed = want != *self.want.borrow();
        if has_changed {
            self.want.send_replace(want);
        }
    }

    /// Writes a notice to the journal, with fields that an alert can match.
    fn log_notice(&self, notice: &Notice) {
        let action = format!("{:?}", self.config.agent.action_on(notice)).to_lowercase();
        tracing::warn!(
            message_id = Code::Notice.message_id(),
            nodestrap_code = "notice",
            nodestrap_source = notice.source.name(),
            nodestrap_event = notice.event.as_str(),
            nodestrap_node = self.runtime.name.as_str(),
            nodestrap_action = action.as_str(),
            "{notice}; the action is {action}"
        );
    }

    /// Shows the notices to `systemctl status` and `nodestrap status`, and stores the memory if it has changed.
    fn record(&self, notices: &[Notice], changed_memory: Option<&Memory>) {
        match notices.first() {
            Some(notice) => supervisor::status(&notice.to_string()),
            None => supervisor::status("No notice"),
        }
        if let Err(error) = self.write_files(notices, changed_memory) {
            tracing::warn!("cannot record the notices: {}", describe(&error));
        }
    }

    /// Neither file is synced: a slow disk must not delay a drain, and losing a file only repeats a report.
    fn write_files(&self, notices: &[Notice], changed_memory: Option<&Memory>) -> Result<()> {
        if let Some(memory) = changed_memory {
            // Opening the state directory creates it, on a node where `apply` has never run.
            crate::state::open_directory(self.root)?;
            let path = self.root.place(paths::AGENT_MEMORY);
            let staged = Staged::write(&path, &serde_json::to_vec(memory)?, MEMORY_FILE_MODE, None)?;
            staged.rename()?;
        }
        self.root.publish(paths::NOTICES, &serde_json::to_vec(notices)?)
    }
}
