//! Polls for notices and feeds them to the policy.

use super::Agent;
use super::policy::{self, Memory, Observed};
use crate::clients::{files::Staged, notices, supervisor};
use nodestrap_core::config::Action;
use nodestrap_core::model::notice::{Notice, Source};
use nodestrap_core::model::{error::describe, finding::Code, limits, paths};
use futures_util::{StreamExt, stream::FuturesUnordered};
use std::cell::RefCell;
use tokio::time::{Instant, MissedTickBehavior};

/// Only the spot notice is urgent; the others are asked for at every so many polls.
const SLOW: u32 = 10;

impl Agent<'_> {
    pub(super) async fn watch_notices(&self) {
        let root = &self.inputs.root;
        let stored = root
            .bytes(paths::AGENT_MEMORY, &limits::HOST_FILE)
            .ok()
            .flatten()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let known = RefCell::new((Observed::new(), stored.unwrap_or_default()));
        self.remember(&[], None);
        self.decide(&known);
        let sources = Source::ALL
            .into_iter()
            .filter(|source| self.instance.is_some() && self.config.agent.action(*source) != Action::Ignore);
        // Each by itself, so that one that hangs does not delay the spot notice.
        sources.map(|source| self.poll(source, &known)).collect::<FuturesUnordered<_>>().count().await;
    }

    async fn poll(&self, source: Source, known: &RefCell<(Observed, Memory)>) {
        let settings = &self.config.agent;
        let mut ticks = tokio::time::interval(settings.poll_interval.0 * if source == Source::Spot { 1 } else { SLOW });
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let (name, mut last_answer, mut is_blind) = (Some(source.name()), Instant::now(), false);
        loop {
            ticks.tick().await;
            self.counts.change("agent_polls_total", name, |count| count + 1);
            match notices::read(&self.inputs.imds, source).await {
                Ok(found) => {
                    if std::mem::take(&mut is_blind) {
                        tracing::info!("{} notices can be read again", source.name());
                    }
                    last_answer = Instant::now();
                    known.borrow_mut().0.insert(source, found);
                }
                // What was last known stands.
                Err(error) => {
                    self.counts.change("agent_poll_errors_total", name, |count| count + 1);
                    if last_answer.elapsed() >= settings.blind_after.0 && !std::mem::replace(&mut is_blind, true) {
                        Code::NoticesBlind
                            .found(format!(
                                "blind to {} notices for {}: {}",
                                source.name(),
                                settings.blind_after,
                                describe(&error)
                            ))
                            .log();
                    }
                }
            }
            self.counts.change("agent_blind", name, |_| is_blind.into());
            self.decide(known);
        }
    }

    fn decide(&self, known: &RefCell<(Observed, Memory)>) {
        let (observed, memory) = &mut *known.borrow_mut();
        let remembered = memory.clone();
        let (want, new) = policy::decide(&self.config.agent, observed, memory, jiff::Timestamp::now());
        for notice in &new {
            let (message_id, action) =
                (Code::Notice.message_id(), format!("{:?}", self.config.agent.action(notice.source)).to_lowercase());
            let (nodestrap_source, nodestrap_event, nodestrap_node) =
                (notice.source.name(), &notice.event, &self.runtime.name);
            tracing::warn!(
                message_id,
                nodestrap_code = "notice",
                nodestrap_source,
                nodestrap_event,
                nodestrap_node,
                nodestrap_action = action,
                "{notice}; the action is {action}"
            );
            self.start_hooks(notice);
            self.counts.change("agent_notices_total", Some(nodestrap_source), |count| count + 1);
        }
        self.fresh.borrow_mut().extend(new);
        if want.notices != self.want.borrow().notices || *memory != remembered {
            self.remember(&want.notices, (*memory != remembered).then_some(memory));
        }
        self.want.send_if_modified(|old| std::mem::replace(old, want) != *old);
    }

    /// Neither file is synced: a slow disk must not delay a drain, and losing one only repeats a report.
    fn remember(&self, notices: &[Notice], memory: Option<&Memory>) {
        let root = &self.inputs.root;
        supervisor::status(&notices.first().map_or_else(|| "No notice".into(), Notice::to_string));
        let write = || {
            if let Some(memory) = memory {
                crate::apply::state::open_directory(root)?;
                Staged::write(&root.place(paths::AGENT_MEMORY), &serde_json::to_vec(memory)?, 0o600, None)?.rename()?;
            }
            root.publish(paths::NOTICES, &serde_json::to_vec(notices)?)
        };
        write().unwrap_or_else(|error| tracing::warn!("cannot record the notices: {}", describe(&error)));
    }
}
