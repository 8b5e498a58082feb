//! Azure behind the [`Cloud`] trait: the instance's document, and its scheduled events.

mod imds;
pub mod simulator;

use super::{Cloud, metadata};
use crate::host::{files::Root, variable};
use crate::net::Attempt;
use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use imds::Imds;
use nodestrap_core::agent::feeds::{Feed, Pace};
use nodestrap_core::cloud::azure::{document::Document, events};
use nodestrap_core::cloud::{Details, Instance};
use nodestrap_core::model::notice::{Notice, Source};
use std::{cell::OnceCell, time::Duration};
use tokio::{sync::Mutex, time::Instant};

/// Every Azure VM has this as its chassis asset tag. The vendor's name would also match Hyper-V elsewhere.
const ASSET_TAG: &str = "7783-7084-3265-9085-8269-3286-77";
/// For this long one document answers for both the user data and the facts.
const DOCUMENT_LIFE: Duration = Duration::from_secs(2);
const NAME_LIMIT: Duration = Duration::from_secs(5);
const GARBLED_EVENTS: &str = "the scheduled events are garbled";

pub struct Azure {
    imds: Imds,
    /// The last document that was usable, and when it came.
    recent: Mutex<Option<(Instant, Document)>>,
    /// The name by which scheduled events know this VM.
    name: OnceCell<String>,
}

impl Azure {
    pub fn from_environment() -> Result<Self> {
        Self::at(endpoint(variable)?)
    }

    pub fn at(endpoint: String) -> Result<Self> {
        Ok(Self { imds: Imds::new(endpoint)?, recent: Mutex::default(), name: OnceCell::new() })
    }

    /// Takes something out of the instance's document, and fetches that again and again while it lacks the thing.
    async fn read<T>(&self, deadline: Instant, take: impl Fn(&Document) -> Result<T>) -> Result<T> {
        let attempt = || async {
            // A caller that comes during another's request waits here, and then uses that one's document.
            let mut recent = self.recent.lock().await;
            let still_good = recent.as_ref().filter(|(time, _)| time.elapsed() < DOCUMENT_LIFE);
            if let Some(Ok(value)) = still_good.map(|(_, document)| take(document)) {
                return Ok::<T, Attempt>(value);
            }
            let document = Document::parse(&self.imds.document().await?)?;
            let value = take(&document)?;
            *recent = Some((Instant::now(), document));
            Ok(value)
        };
        metadata::retry(deadline, attempt).await.map_err(|error| self.imds.explain(error))
    }

    fn remember_name(&self, instance: Instance) -> Instance {
        if let Details::Azure(details) = &instance.details {
            self.name.get_or_init(|| details.name.clone());
        }
        instance
    }

    async fn name(&self) -> Result<&str> {
        if self.name.get().is_none() {
            self.readable_part_of_instance(Instant::now() + NAME_LIMIT).await?;
        }
        let Some(name) = self.name.get() else { bail!("this VM's name is not known") };
        Ok(name)
    }
}

fn endpoint(variable: impl Fn(&str) -> Option<String>) -> Result<String> {
    Ok(metadata::endpoint_of_any_cloud(variable)?.unwrap_or(metadata::LINK_LOCAL_ENDPOINT.into()))
}

#[async_trait(?Send)]
impl Cloud for Azure {
    fn has_firmware(&self, root: &Root) -> bool {
        root.value("/sys/class/dmi/id/chassis_asset_tag").as_deref() == Some(ASSET_TAG)
    }

    async fn user_data(&self, deadline: Instant) -> Result<Option<Vec<u8>>> {
        let user_data = |document: &Document| match document.user_data()? {
            // Only a whole document shows that there is none.
            None => document.instance().map(|_| None),
            found => Ok(found),
        };
        self.read(deadline, user_data).await
    }

    async fn instance(&self, deadline: Instant) -> Result<Instance> {
        Ok(self.remember_name(self.read(deadline, Document::instance).await?))
    }

    async fn readable_part_of_instance(&self, deadline: Instant) -> Result<Instance> {
        Ok(self.remember_name(self.read(deadline, Document::readable_part).await?))
    }

    fn feeds(&self) -> &'static [Feed] {
        &[Feed { name: "scheduled-event", sources: &Source::ALL, pace: Pace::Urgent }]
    }

    async fn notices(&self, _: &Feed) -> Result<Vec<Notice>> {
        let name = self.name().await?;
        events::parse(&self.imds.events().await?, name)
            .context(GARBLED_EVENTS)
            .map_err(|error| self.imds.explain(error))
    }

    async fn approve(&self, notice: &Notice) -> Result<()> {
        // Nobody waits for an eviction, and the seconds that are left belong to DaemonSets and hooks.
        if matches!(notice.source, Source::Spot | Source::Rebalance) {
            return Ok(());
        }
        let name = self.name().await?;
        if events::waits_only_for(&self.imds.events().await?, notice, name).context(GARBLED_EVENTS)? {
            self.imds.approve(&notice.id).await?;
            tracing::info!("approved the {notice}");
        }
        Ok(())
    }
}

#[test]
fn the_endpoint_is_the_link_local_address_unless_it_is_moved() {
    assert_eq!(endpoint(|_| None).unwrap(), "http://169.254.169.254");
    assert_eq!(endpoint(|_| Some("http://127.0.0.1:9/".into())).unwrap(), "http://127.0.0.1:9");
    assert!(endpoint(|_| Some("127.0.0.1:9".into())).is_err());
}
