//! `rehearse`.

use super::output::{self, GREEN, RED};
use super::{Context, Exit};
use crate::agent::rehearsal::Connection;
use crate::cloud::{Cloud, Clouds};
use anyhow::{Result, bail};
use futures_util::future::try_join_all;
use nodestrap_core::agent::feeds::{Feed, Pace};
use nodestrap_core::agent::rehearsal::{Reply, Request, Step};
use nodestrap_core::config::Provider;
use nodestrap_core::model::notice::Notice;
use nodestrap_core::model::{duration::Span, error::bad};
use serde_json::json;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

/// How long a scenario may take to give its first notice.
const NOTICE_LIMIT: Span = Span::secs(15);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const LONG_POLL_WAIT: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Rehearse {
    /// The interruption to try, such as spot-interruption, maintenance, azure-preempt or gce-preempt, or a file of steps
    #[arg(default_value = "spot-interruption")]
    scenario: String,
    /// How long the hooks and the drain may take
    #[arg(long, default_value = "2m", value_name = "DURATION")]
    timeout: Span,
}

impl Rehearse {
    /// Hands the scenario's first notices to the running agent, and prints how each part of its work went.
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let simulation = Clouds::new(&context.root, Some(&self.scenario))?;
        let notices = self.first_notices(&simulation).await?;
        let agent = Connection::open(&context.root).await?;
        for notice in &notices {
            tracing::info!("rehearsing this {notice}");
        }
        let steps = match agent.rehearse(&Request { notices, timeout: self.timeout }).await? {
            Reply::Finished(steps) => steps,
            Reply::Refused(why) => bail!("cannot rehearse: {why}"),
        };
        let passed = steps.iter().all(|step| step.passed);
        let exit = if passed { Exit::Done } else { Exit::Failed };
        context.print(exit, json!({"passed": passed, "steps": steps}), || render(&steps))
    }

    async fn first_notices(&self, simulation: &Clouds) -> Result<Vec<Notice>> {
        let cloud = simulation.assumed(Provider::Auto);
        let deadline = Instant::now() + NOTICE_LIMIT.duration;
        while Instant::now() < deadline {
            let answers = try_join_all(cloud.feeds().iter().map(|feed| notices_by_now(cloud, feed))).await?;
            let notices = answers.concat();
            if !notices.is_empty() {
                return Ok(notices);
            }
            sleep(POLL_INTERVAL).await;
        }
        Err(bad!("{} gives no notice within {NOTICE_LIMIT}; name a scenario such as spot-interruption", self.scenario))
    }
}

/// A long poll that is not answered at once has no news.
async fn notices_by_now(cloud: &dyn Cloud, feed: &Feed) -> Result<Vec<Notice>> {
    match feed.pace {
        Pace::LongPoll => timeout(LONG_POLL_WAIT, cloud.notices(feed)).await.unwrap_or(Ok(Vec::new())),
        Pace::Urgent | Pace::Slow => cloud.notices(feed).await,
    }
}

fn render(steps: &[Step]) -> String {
    let row = |step: &Step| {
        let verdict = if step.passed { format!("{GREEN}ok{GREEN:#}    ") } else { format!("{RED}FAILED{RED:#}") };
        format!("{verdict}  {}", step.detail)
    };
    let rows: Vec<(&str, String)> = steps.iter().map(|step| (step.name.as_str(), row(step))).collect();
    output::table(&rows)
}
