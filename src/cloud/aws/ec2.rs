//! The few calls that we make to the EC2 and Auto Scaling APIs. Retrying is left to the caller's deadline.

use super::Attempt;
pub use api::Ec2;
use serde::{Deserialize, Serialize};

/// The most values that one filter takes.
pub const BATCH: usize = 200;

pub struct Described {
    pub id: String,
    pub lifecycle: String,
    pub private_dns_name: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct EniLimits {
    /// On the default network card.
    pub interfaces: u32,
    pub addresses_per_interface: u32,
}

#[cfg_attr(not(feature = "ec2-api"), allow(dead_code))]
pub struct LifecycleHook {
    pub group: String,
    pub name: String,
    pub heartbeat_seconds: u64,
}

type Reply<T> = Result<T, Attempt>;

#[cfg(feature = "ec2-api")]
mod api {
    use super::*;
    use crate::clients::aws::Aws;
    use nodestrap_core::model::{error::describe, finding::Code};
    use aws_config::{BehaviorVersion, Region, retry::RetryConfig};
    use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
    use aws_sdk_ec2::types::{Filter, InstanceType};
    use aws_smithy_runtime_api::client::orchestrator::HttpResponse;

    pub struct Ec2 {
        settings: aws_config::SdkConfig,
        client: aws_sdk_ec2::Client,
    }

    fn failed<E>(call: &'static str) -> impl Fn(SdkError<E, HttpResponse>) -> Attempt
    where
        E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static,
    {
        move |error| {
            let code = error.code().unwrap_or_default();
            let is_passing = code.contains("Throttl") || matches!(code, "RequestLimitExceeded" | "ResourceContention");
            let is_final =
                !is_passing && error.raw_response().is_some_and(|response| response.status().is_client_error());
            let cause = match error.message() {
                Some(message) => format!("{code}: {message}"),
                None => describe(&error.into()),
            };
            let error = Code::Ec2ApiFailed.found(format!("{call} failed: {cause}")).into();
            if is_final { Attempt::Final(error) } else { Attempt::Again(error) }
        }
    }

    impl Ec2 {
        pub async fn new(aws: &Aws, region: &str) -> anyhow::Result<Self> {
            let loader = aws_config::defaults(BehaviorVersion::latest())
                .region(Region::new(region.to_owned()))
                .http_client(aws.http_client())
                .retry_config(RetryConfig::disabled())
                .credentials_provider(aws.credentials(region).await?);
            let settings = loader.load().await;
            Ok(Self { client: aws_sdk_ec2::Client::new(&settings), settings })
        }

        /// Those of up to `BATCH` instances that EC2 knows. A filter, unlike a list of IDs, does not fail on an unknown one.
        pub async fn instances(&self, ids: &[String]) -> Reply<Vec<Described>> {
            let filter = Filter::builder().name("instance-id").set_values(Some(ids.to_vec())).build();
            let (mut found, mut next) = (Vec::new(), None);
            for _ in 0..=BATCH {
                let request =
                    self.client.describe_instances().filters(filter.clone()).max_results(1000).set_next_token(next);
                let page = request.send().await.map_err(failed("DescribeInstances"))?;
                found.extend(page.reservations().iter().flat_map(|reservation| reservation.instances()).map(
                    |instance| Described {
                        id: instance.instance_id().unwrap_or_default().into(),
                        // EC2 leaves the field out for on-demand instances.
                        lifecycle:
                            instance.instance_lifecycle().map_or("on-demand", |lifecycle| lifecycle.as_str()).into(),
                        private_dns_name: instance.private_dns_name().filter(|name| !name.is_empty()).map(Into::into),
                    },
                ));
                next = page.next_token.filter(|token| !token.is_empty());
                if next.is_none() {
                    break;
                }
            }
            Ok(found)
        }

        pub async fn eni_limits(&self, instance_type: &str) -> Reply<Option<EniLimits>> {
            let request = self.client.describe_instance_types().instance_types(InstanceType::from(instance_type));
            let reply = request.send().await.map_err(failed("DescribeInstanceTypes"))?;
            Ok(reply.instance_types().first().and_then(|info| {
                let network = info.network_info()?;
                let card = network
                    .network_cards()
                    .iter()
                    .find(|card| card.network_card_index() == network.default_network_card_index());
                let interfaces =
                    card.map_or(network.maximum_network_interfaces(), |card| card.maximum_network_interfaces())?;
                let addresses = network.ipv4_addresses_per_interface()?;
                Some(EniLimits {
                    interfaces: interfaces.try_into().ok()?,
                    addresses_per_interface: addresses.try_into().ok()?,
                })
            }))
        }

        /// The termination hooks of the instance's group.
        pub async fn termination_hooks(&self, instance: &str) -> Reply<Vec<LifecycleHook>> {
            let client = aws_sdk_autoscaling::Client::new(&self.settings);
            let members = client
                .describe_auto_scaling_instances()
                .instance_ids(instance)
                .send()
                .await
                .map_err(failed("DescribeAutoScalingInstances"))?;
            let Some(group) =
                members.auto_scaling_instances().first().and_then(|member| member.auto_scaling_group_name())
            else {
                return Ok(Vec::new());
            };
            let reply = client
                .describe_lifecycle_hooks()
                .auto_scaling_group_name(group)
                .send()
                .await
                .map_err(failed("DescribeLifecycleHooks"))?;
            let hooks = reply
                .lifecycle_hooks()
                .iter()
                .filter(|hook| hook.lifecycle_transition() == Some("autoscaling:EC2_INSTANCE_TERMINATING"));
            Ok(hooks
                .map(|hook| LifecycleHook {
                    group: group.into(),
                    name: hook.lifecycle_hook_name().unwrap_or_default().into(),
                    heartbeat_seconds: hook.heartbeat_timeout().unwrap_or(3600).unsigned_abs().into(),
                })
                .collect())
        }

        pub async fn heartbeat(&self, hook: &LifecycleHook, instance: &str) -> Reply<()> {
            let request = aws_sdk_autoscaling::Client::new(&self.settings).record_lifecycle_action_heartbeat();
            let request =
                request.auto_scaling_group_name(&hook.group).lifecycle_hook_name(&hook.name).instance_id(instance);
            request.send().await.map(drop).map_err(failed("RecordLifecycleActionHeartbeat"))
        }

        pub async fn complete(&self, hook: &LifecycleHook, instance: &str) -> Reply<()> {
            let request = aws_sdk_autoscaling::Client::new(&self.settings)
                .complete_lifecycle_action()
                .lifecycle_action_result("CONTINUE");
            let request =
                request.auto_scaling_group_name(&hook.group).lifecycle_hook_name(&hook.name).instance_id(instance);
            request.send().await.map(drop).map_err(failed("CompleteLifecycleAction"))
        }
    }
}

#[cfg(not(feature = "ec2-api"))]
mod api {
    use super::*;

    /// No value of this exists in a build without the API.
    pub enum Ec2 {}

    impl Ec2 {
        pub async fn new(_: &crate::clients::aws::Aws, _: &str) -> anyhow::Result<Self> {
            anyhow::bail!("this needs the EC2 API, and this nodestrap was built without the `ec2-api` feature")
        }
        pub async fn instances(&self, _: &[String]) -> Reply<Vec<Described>> {
            match *self {}
        }
        pub async fn eni_limits(&self, _: &str) -> Reply<Option<EniLimits>> {
            match *self {}
        }
        pub async fn termination_hooks(&self, _: &str) -> Reply<Vec<LifecycleHook>> {
            match *self {}
        }
        pub async fn heartbeat(&self, _: &LifecycleHook, _: &str) -> Reply<()> {
            match *self {}
        }
        pub async fn complete(&self, _: &LifecycleHook, _: &str) -> Reply<()> {
            match *self {}
        }
    }
}
