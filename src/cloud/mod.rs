//! The one seam between nodestrap and the clouds. Each cloud has a folder here that implements [`Cloud`], and the rest
//! of the program reaches it only through this module.

mod aws;
mod azure;
mod gce;
mod metadata;
mod simulator;

use crate::facts::node_files::Reader;
use crate::host::files::Root;
use anyhow::Result;
use async_trait::async_trait;
pub use aws::token::Token;
use nodestrap_core::agent::feeds::Feed;
use nodestrap_core::cloud::{Details, Instance, ManagedCluster};
use nodestrap_core::config::{Config, Provider};
use nodestrap_core::facts::Facts;
use nodestrap_core::model::notice::Notice;
use nodestrap_core::model::{finding::Finding, version::Version};
pub use simulator::{scenario_names, start as start_simulator};
use std::collections::BTreeMap;
use std::{cell::RefCell, rc::Rc};
use tokio::time::Instant;

/// What nodestrap asks of a cloud, from a machine in it.
#[async_trait(?Send)]
pub trait Cloud {
    /// Whether a variable of this cloud's own names its metadata service, which counts for more than the firmware.
    fn is_chosen_by_variable(&self) -> bool {
        false
    }

    /// Whether the firmware says that this machine is one of this cloud's. It never uses the network.
    fn has_firmware(&self, root: &Root) -> bool;

    /// False if the environment switches the metadata service off.
    fn is_metadata_enabled(&self) -> bool {
        true
    }

    /// The instance's user data, if it has any.
    async fn user_data(&self, deadline: Instant) -> Result<Option<Vec<u8>>>;

    /// What the metadata service alone says about the instance.
    async fn instance(&self, deadline: Instant) -> Result<Instance>;

    /// As `instance`, but without the optional facts that cannot be read. It is for the agent, which must watch for
    /// notices whatever else fails. Nothing may be planned from it.
    async fn readable_part_of_instance(&self, deadline: Instant) -> Result<Instance>;

    /// Adds the facts that cost further requests, as far as this config needs them.
    async fn complete(&self, _instance: &mut Instance, _config: &Config) -> Result<()> {
        Ok(())
    }

    fn feeds(&self) -> &'static [Feed];

    /// Asks one of the `feeds` once. A garbled reply is an error: it is neither a notice nor proof that there is none.
    async fn notices(&self, feed: &Feed) -> Result<Vec<Notice>>;

    /// Holds back the termination that `notice` announces while `is_draining()`, and then lets it go on. It does nothing
    /// on a cloud whose events cannot be held back.
    async fn acknowledge(
        &self,
        _instance: &Instance,
        _config: &Config,
        _notice: &Notice,
        _is_draining: &dyn Fn() -> bool,
    ) -> Result<()> {
        Ok(())
    }

    /// Lets the event of `notice` start before its time, now that the node is drained, if the cloud allows that.
    async fn approve(&self, _notice: &Notice) -> Result<()> {
        Ok(())
    }

    /// Whether the instance's scaling group wants it to take work, as opposed to waiting in a warm pool or leaving. It is
    /// false on a cloud that has no warm pools.
    async fn is_in_service(&self) -> Result<bool> {
        Ok(false)
    }
}

/// A cloud's own record of its instances, which the labeler trusts in place of what a Node says about itself.
#[async_trait(?Send)]
pub trait Inventory {
    /// What messages call the service that is asked, such as "EC2".
    fn name(&self) -> &'static str;

    /// The most IDs that one call of `lifecycles` takes.
    fn batch_size(&self) -> usize;

    /// The instance that a Node's provider ID names. None if the ID is not this cloud's.
    fn locate(&self, provider_id: &str) -> Option<Location>;

    /// Lifecycles by instance ID, of those among `ids` that the cloud knows. It retries for a while before it fails.
    async fn lifecycles(&self, region: &str, ids: &[String]) -> Result<BTreeMap<String, String>>;
}

/// Where to ask about an instance.
#[derive(Clone, Debug, PartialEq)]
pub struct Location {
    pub instance_id: String,
    /// `labeler.region`, else the environment's region, else that of the zone in the provider ID.
    pub region: Option<String>,
}

/// Every cloud that nodestrap knows, and the choice among them. A process has one of these, so that all its requests
/// share a metadata session.
pub struct Clouds {
    root: Root,
    aws: aws::Aws,
    azure: azure::Azure,
    gce: gce::Gce,
    /// The cloud that the built-in simulator stands for, if it runs.
    simulated: Option<Provider>,
    /// The outcome of `prefetch_instance`, until `instance` takes it.
    prefetched: RefCell<Option<Result<Instance>>>,
}

impl Clouds {
    /// With a scenario, this starts a simulator in the background, which takes the place of every metadata service.
    pub fn new(root: &Root, simulated_scenario: Option<&str>) -> Result<Rc<Self>> {
        let simulation = simulated_scenario.map(simulator::start_for_this_process).transpose()?;
        let (aws, azure, gce) = match &simulation {
            Some((_, url)) => {
                (aws::Aws::simulated(url.clone())?, azure::Azure::at(url.clone())?, gce::Gce::at(url.clone())?)
            }
            None => (aws::Aws::from_environment()?, azure::Azure::from_environment()?, gce::Gce::from_environment()?),
        };
        let simulated = simulation.map(|(provider, _)| provider);
        Ok(Rc::new(Self { root: root.clone(), aws, azure, gce, simulated, prefetched: RefCell::default() }))
    }

    /// Whether the facts and notices come from the built-in simulator.
    pub fn is_simulated(&self) -> bool {
        self.simulated.is_some()
    }

    /// The cloud that an instance is on.
    pub fn of(&self, instance: &Instance) -> &dyn Cloud {
        match instance.details {
            Details::Aws(_) => &self.aws,
            Details::Azure(_) => &self.azure,
            Details::Gce(_) => &self.gce,
        }
    }

    /// The simulated cloud, or the one that `cloud.provider` names, or with "auto" the one that is detected. None off any
    /// cloud.
    pub fn chosen(&self, provider: Provider) -> Option<&dyn Cloud> {
        let simulated = self.simulated.filter(|_| provider != Provider::None);
        match simulated.unwrap_or(provider) {
            Provider::Auto => self.detected(),
            Provider::Aws => Some(&self.aws),
            Provider::Azure => Some(&self.azure),
            Provider::Gce => Some(&self.gce),
            Provider::None => None,
        }
    }

    fn detected(&self) -> Option<&dyn Cloud> {
        let all: [&dyn Cloud; 3] = [&self.aws, &self.azure, &self.gce];
        let by_variable = all.into_iter().find(|cloud| cloud.is_chosen_by_variable());
        by_variable.or_else(|| all.into_iter().find(|cloud| cloud.has_firmware(&self.root)))
    }

    /// The chosen cloud, else the detected one, else AWS. This is for work that needs a cloud even where none is chosen.
    pub fn assumed(&self, provider: Provider) -> &dyn Cloud {
        self.chosen(provider).or_else(|| self.chosen(Provider::Auto)).unwrap_or(&self.aws)
    }

    /// The means to look up instances. Only AWS's API is asked, wherever this machine itself is.
    pub fn inventory(&self, config: &Config) -> Box<dyn Inventory> {
        self.aws.inventory(config)
    }

    /// Reads the instance's metadata ahead of the next call of `instance`, which also reports any failure.
    pub async fn prefetch_instance(&self, provider: Provider, deadline: Instant) {
        let outcome = self.assumed(provider).instance(deadline).await;
        *self.prefetched.borrow_mut() = Some(outcome);
    }

    /// What the metadata service alone says about this machine. None off any cloud.
    pub async fn instance(&self, provider: Provider, deadline: Instant) -> Result<Option<Instance>> {
        let prefetched = self.prefetched.take();
        let Some(cloud) = self.chosen(provider) else { return Ok(None) };
        let instance = match prefetched {
            Some(outcome) => outcome?,
            None => cloud.instance(deadline).await?,
        };
        Ok(Some(instance))
    }
}

/// The directory in which a cloud's own bootstrapper looks for config, which nodestrap reads in its place.
pub const BOOTSTRAPPER_CONFIG_DIRECTORY: &str = aws::machine::NODEADM_DIRECTORY;

/// The instance ID as the firmware tells it, where it does. This needs no metadata service.
pub fn firmware_instance_id(root: &Root) -> Option<String> {
    aws::machine::firmware_instance_id(root)
}

/// Whether a link in /dev/disk/by-id leads to a cloud's instance storage, or to a partition of it.
pub fn is_instance_store_link(link: &str) -> bool {
    aws::machine::is_instance_store_link(link)
}

/// A finding if a cloud's own bootstrapper would run at boot and overwrite nodestrap's files.
pub fn rival_bootstrapper(root: &Root) -> Option<Finding> {
    aws::machine::enabled_nodeadm(root)
}

/// The version of the program `name`, if a cloud's machine image has it on record.
pub fn version_in_image(root: &Root, name: &str) -> Option<Version> {
    aws::machine::version_in_eks_image(root, name)
}

/// Adds the facts about the machine that only a node of a managed cluster needs. It uses no network.
pub fn read_image(reader: &mut Reader, config: &Config) -> Result<()> {
    match config.managed_cluster() {
        Some(ManagedCluster::Eks { .. }) => aws::eks_facts::read_image(reader, config),
        None => Ok(()),
    }
}

/// Adds the API server's addresses to the facts, if a managed cluster wants them written down on the node.
pub async fn look_up_api_server(root: &Root, config: &Config, facts: &mut Facts) -> Result<()> {
    aws::eks_facts::look_up_api_server(root, config, facts).await
}

/// The units that must have ended before the node starts at boot, if this is a cloud's machine image that promises so.
pub fn units_before_node(root: &Root) -> &'static [&'static str] {
    if aws::machine::is_eks_image(root) { &aws::machine::UNITS_BEFORE_NODE } else { &[] }
}

/// Does what a cloud's machine image expects of its bootstrapper just before kubelet starts.
pub fn before_kubelet_starts(root: &Root, config: Option<&Config>) -> Result<()> {
    let joins_eks = matches!(config.and_then(Config::managed_cluster), Some(ManagedCluster::Eks { .. }));
    if joins_eks || aws::machine::is_eks_image(root) {
        aws::machine::hand_over_interfaces(root)?;
    }
    Ok(())
}
