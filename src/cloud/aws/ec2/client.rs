//! The client for the EC2 and Auto Scaling APIs, on AWS's SDK.

use super::{BATCH_SIZE, DescribedInstance, LifecycleHook, Reply};
use crate::cloud::aws::{pacer::Failure, sdk::Sdk, variables::Variables};
use crate::report;
use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_ec2::types::{Filter, Instance, InstanceType, InstanceTypeInfo};
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use nodestrap_core::cloud::aws::{EniLimits, backoff::Setback};
use nodestrap_core::model::finding::Code;

/// The largest page that DescribeInstances gives.
const PAGE_SIZE: i32 = 1000;
/// Enough for a batch that comes with one instance on each page, and an empty last page. Without a bound, a server that
/// always offers another page would keep the call from ending.
const MOST_PAGES: usize = BATCH_SIZE + 1;
const TERMINATING_TRANSITION: &str = "autoscaling:EC2_INSTANCE_TERMINATING";
/// Auto Scaling's own default, for a hook that names no timeout.
const DEFAULT_HEARTBEAT_TIMEOUT_SECONDS: i32 = 3600;

/// Codes by which AWS's services report throttling, beside those that have `Throttl` in them.
const THROTTLING_CODES: [&str; 2] = ["RequestLimitExceeded", "ResourceContention"];
/// EC2 answers so for a while after it has launched the instance.
const UNKNOWN_INSTANCE_CODE: &str = "InvalidInstanceID.NotFound";
const TOO_MANY_REQUESTS: u16 = 429;

/// Both APIs in one region.
pub struct Ec2 {
    settings: aws_config::SdkConfig,
    variables: Variables,
    client: aws_sdk_ec2::Client,
}

impl Ec2 {
    pub async fn new(sdk: &Sdk, region: &str) -> anyhow::Result<Self> {
        let settings = sdk.settings(region).await?;
        let variables = sdk.variables.clone();
        let mut client_settings = aws_sdk_ec2::config::Builder::from(&settings);
        if variables.decide_endpoint("EC2") {
            client_settings.set_endpoint_url(variables.endpoint("EC2"));
        }
        let client = aws_sdk_ec2::Client::from_conf(client_settings.build());
        Ok(Self { settings, variables, client })
    }

    /// Describes one instance. It is asked for by its ID, since a call with a filter depends on every zone of the
    /// region, and can fail while another zone is disrupted.
    pub async fn instance(&self, id: &str) -> Reply<Option<DescribedInstance>> {
        let request = self.client.describe_instances().instance_ids(id);
        let reply = request.send().await.map_err(|error| failure("DescribeInstances", error))?;
        let instances = reply.reservations().iter().flat_map(|reservation| reservation.instances());
        Ok(instances.map(described_instance).find(|described| described.id == id))
    }

    /// Describes up to `BATCH_SIZE` instances. An ID that EC2 does not know is left out of the result.
    pub async fn instances(&self, ids: &[String]) -> Reply<Vec<DescribedInstance>> {
        // A filter, unlike a list of IDs, does not fail the whole call on an unknown one.
        let filter = Filter::builder().name("instance-id").set_values(Some(ids.to_vec())).build();
        let mut found = Vec::new();
        let mut next_token = None;
        for _ in 0..MOST_PAGES {
            let request = self
                .client
                .describe_instances()
                .filters(filter.clone())
                .max_results(PAGE_SIZE)
                .set_next_token(next_token);
            let page = request.send().await.map_err(|error| failure("DescribeInstances", error))?;
            for reservation in page.reservations() {
                found.extend(reservation.instances().iter().map(described_instance));
            }
            next_token = page.next_token.filter(|token| !token.is_empty());
            if next_token.is_none() {
                break;
            }
        }
        Ok(found)
    }

    /// How many network interfaces and addresses an instance type may have. None if EC2 does not tell.
    pub async fn eni_limits(&self, instance_type: &str) -> Reply<Option<EniLimits>> {
        let request = self.client.describe_instance_types().instance_types(InstanceType::from(instance_type));
        let reply = request.send().await.map_err(|error| failure("DescribeInstanceTypes", error))?;
        Ok(reply.instance_types().first().and_then(limits_of_default_card))
    }

    /// The termination hooks of the instance's Auto Scaling group. Empty if it is in no group.
    pub async fn termination_hooks(&self, instance_id: &str) -> Reply<Vec<LifecycleHook>> {
        let client = self.auto_scaling();
        let request = client.describe_auto_scaling_instances().instance_ids(instance_id);
        let members = request.send().await.map_err(|error| failure("DescribeAutoScalingInstances", error))?;
        let member = members.auto_scaling_instances().first();
        let Some(group) = member.and_then(|member| member.auto_scaling_group_name()) else {
            return Ok(Vec::new());
        };

        let request = client.describe_lifecycle_hooks().auto_scaling_group_name(group);
        let reply = request.send().await.map_err(|error| failure("DescribeLifecycleHooks", error))?;
        let mut hooks = Vec::new();
        for hook in reply.lifecycle_hooks() {
            if hook.lifecycle_transition() == Some(TERMINATING_TRANSITION) {
                let timeout = hook.heartbeat_timeout().unwrap_or(DEFAULT_HEARTBEAT_TIMEOUT_SECONDS);
                hooks.push(LifecycleHook {
                    group: group.into(),
                    name: hook.lifecycle_hook_name().unwrap_or_default().into(),
                    heartbeat_timeout_seconds: timeout.unsigned_abs().into(),
                });
            }
        }
        Ok(hooks)
    }

    /// Restarts the hook's timeout for this instance.
    pub async fn heartbeat(&self, hook: &LifecycleHook, instance_id: &str) -> Reply<()> {
        let request = self
            .auto_scaling()
            .record_lifecycle_action_heartbeat()
            .auto_scaling_group_name(&hook.group)
            .lifecycle_hook_name(&hook.name)
            .instance_id(instance_id);
        request.send().await.map_err(|error| failure("RecordLifecycleActionHeartbeat", error))?;
        Ok(())
    }

    /// Tells the group that this hook no longer holds back the instance's termination.
    pub async fn complete(&self, hook: &LifecycleHook, instance_id: &str) -> Reply<()> {
        let request = self
            .auto_scaling()
            .complete_lifecycle_action()
            .lifecycle_action_result("CONTINUE")
            .auto_scaling_group_name(&hook.group)
            .lifecycle_hook_name(&hook.name)
            .instance_id(instance_id);
        request.send().await.map_err(|error| failure("CompleteLifecycleAction", error))?;
        Ok(())
    }

    fn auto_scaling(&self) -> aws_sdk_autoscaling::Client {
        let mut client_settings = aws_sdk_autoscaling::config::Builder::from(&self.settings);
        if self.variables.decide_endpoint("AUTO_SCALING") {
            client_settings.set_endpoint_url(self.variables.endpoint("AUTO_SCALING"));
        }
        aws_sdk_autoscaling::Client::from_conf(client_settings.build())
    }
}

fn described_instance(instance: &Instance) -> DescribedInstance {
    // EC2 leaves the lifecycle out for on-demand instances.
    let lifecycle = instance.instance_lifecycle().map_or("on-demand", |lifecycle| lifecycle.as_str());
    DescribedInstance {
        id: instance.instance_id().unwrap_or_default().into(),
        lifecycle: lifecycle.into(),
        private_dns_name: instance.private_dns_name().filter(|name| !name.is_empty()).map(Into::into),
    }
}

/// The VPC CNI uses only the default network card, so the interfaces of a type's other cards do not count.
fn limits_of_default_card(info: &InstanceTypeInfo) -> Option<EniLimits> {
    let network = info.network_info()?;
    let default_index = network.default_network_card_index();
    let interfaces = match network.network_cards().iter().find(|card| card.network_card_index() == default_index) {
        Some(card) => card.maximum_network_interfaces()?,
        None => network.maximum_network_interfaces()?,
    };
    let addresses = network.ipv4_addresses_per_interface()?;
    Some(EniLimits { interfaces: interfaces.try_into().ok()?, addresses_per_interface: addresses.try_into().ok()? })
}

/// Turns the SDK's error from the API call named `call` into a finding, and decides whether to try again.
fn failure<E>(call: &str, error: SdkError<E, HttpResponse>) -> Failure
where
    E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static,
{
    let code = error.code().unwrap_or_default();
    let status = error.raw_response().map(HttpResponse::status);
    let is_throttled = code.contains("Throttl")
        || THROTTLING_CODES.contains(&code)
        || status.is_some_and(|status| status.as_u16() == TOO_MANY_REQUESTS);
    let is_client_error = status.is_some_and(|status| status.is_client_error());
    let setback = if is_throttled {
        Some(Setback::Throttled)
    } else if is_client_error && code != UNKNOWN_INSTANCE_CODE {
        None
    } else {
        Some(Setback::Other)
    };
    let cause = match error.message() {
        Some(message) => format!("{code}: {message}"),
        None => report::describe(&error.into()),
    };
    let finding = Code::Ec2ApiFailed.found(format!("{call} failed: {cause}"));
    Failure { error: finding.into(), setback }
}
