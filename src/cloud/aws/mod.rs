//! AWS behind the [`Cloud`] trait: EC2's metadata service, the EC2 and Auto Scaling APIs, and EKS's login.

mod auto_scaling;
mod ec2;
pub mod eks_facts;
mod endpoint;
mod eni_limits;
mod imds;
mod instance;
mod inventory;
pub mod machine;
mod notices;
mod pacer;
mod sdk;
pub mod simulator;
pub mod token;
mod variables;

use super::{Cloud, Inventory};
use crate::host::{files::Root, variable};
use anyhow::Result;
use async_trait::async_trait;
pub use endpoint::ENDPOINT_VARIABLE;
use imds::Imds;
use inventory::Ec2Inventory;
use nodestrap_core::agent::feeds::Feed;
use nodestrap_core::cloud::Instance;
use nodestrap_core::config::Config;
use nodestrap_core::model::notice::Notice;
use pacer::Pacer;
use sdk::Sdk;
use tokio::time::Instant;

pub struct Aws {
    imds: Imds,
    /// Whether `imds` talks to the built-in simulator.
    is_simulated: bool,
    /// Paces the questions to EC2 about this instance, across all the tries of one process.
    pacer: Pacer,
}

impl Aws {
    /// Uses the metadata service that the AWS SDKs' environment variables choose.
    pub fn from_environment() -> Result<Self> {
        let endpoint = endpoint::choose(variable)?;
        Ok(Self { imds: Imds::new(endpoint)?, is_simulated: false, pacer: Pacer::default() })
    }

    /// Uses the built-in simulator at `endpoint` as the metadata service.
    pub fn simulated(endpoint: String) -> Result<Self> {
        Ok(Self { imds: Imds::new(Some(endpoint))?, is_simulated: true, pacer: Pacer::default() })
    }

    /// The means to look up other EC2 instances.
    pub fn inventory(&self, config: &Config) -> Box<dyn Inventory> {
        let sdk = self.sdk(config);
        let region = config.labeler.region.clone().or_else(|| sdk.variables.region());
        Box::new(Ec2Inventory::new(sdk, config.cloud.api_timeout.duration, region))
    }

    /// Access to AWS's APIs, by the variables of this process and of the config's `[environment.default]`.
    fn sdk(&self, config: &Config) -> Sdk {
        Sdk::new(self.imds.endpoint(), config.environment.get("default").cloned().unwrap_or_default())
    }
}

#[async_trait(?Send)]
impl Cloud for Aws {
    fn is_chosen_by_variable(&self) -> bool {
        variable(ENDPOINT_VARIABLE).is_some()
    }

    fn has_firmware(&self, root: &Root) -> bool {
        machine::has_ec2_firmware(root)
    }

    fn is_metadata_enabled(&self) -> bool {
        self.imds.endpoint().is_some()
    }

    async fn user_data(&self, deadline: Instant) -> Result<Option<Vec<u8>>> {
        self.imds.get("user-data", deadline).await
    }

    async fn instance(&self, deadline: Instant) -> Result<Instance> {
        instance::from_metadata(&self.imds, deadline).await
    }

    async fn complete(&self, instance: &mut Instance, config: &Config) -> Result<()> {
        instance::complete(instance, config, &self.imds, &self.sdk(config), &self.pacer).await
    }

    async fn readable_part_of_instance(&self, deadline: Instant) -> Result<Instance> {
        instance::readable_part(&self.imds, deadline).await
    }

    fn feeds(&self) -> &'static [Feed] {
        &notices::FEEDS
    }

    async fn notices(&self, feed: &Feed) -> Result<Vec<Notice>> {
        notices::read(&self.imds, feed).await
    }

    async fn acknowledge(
        &self,
        instance: &Instance,
        config: &Config,
        notice: &Notice,
        is_draining: &dyn Fn() -> bool,
    ) -> Result<()> {
        // A simulated instance has no Auto Scaling group to tell.
        if self.is_simulated {
            return Ok(());
        }
        auto_scaling::hold_then_complete(&self.sdk(config), instance, config, notice, is_draining).await
    }

    async fn is_in_service(&self) -> Result<bool> {
        auto_scaling::is_in_service(&self.imds).await
    }
}
