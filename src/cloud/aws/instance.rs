//! Gathers the facts about an EC2 instance: from its metadata, and from the EC2 API where nothing else can tell.

use super::auto_scaling::LIFECYCLE_STATE_ITEM;
use super::ec2::{DescribedInstance, Ec2};
use super::pacer::{Failure, Pacer};
use super::{eni_limits, imds::Imds, sdk::Sdk};
use crate::report;
use anyhow::{Result, anyhow};
use nodestrap_core::cloud::aws::backoff::Setback;
use nodestrap_core::cloud::{Details, Instance, aws, is_label_value};
use nodestrap_core::config::Config;
use nodestrap_core::image;
use nodestrap_core::model::finding::Code;
use serde_json::Value;
use std::{str::FromStr, time::Duration};
use tokio::time::Instant;

/// Reads every item at once. The lifecycle is empty where metadata has none, until `complete` has asked EC2.
pub async fn from_metadata(imds: &Imds, deadline: Instant) -> Result<Instance> {
    let items = ItemReader { imds, deadline };
    let (id, machine_type, lifecycle, region, zone, zone_id, hostname, ipv4, mut ipv6, lifecycle_state, identity) = tokio::try_join!(
        items.required_word("instance-id"),
        items.required_word("instance-type"),
        items.word("instance-life-cycle"),
        items.required_word("placement/region"),
        items.required_word("placement/availability-zone"),
        items.word("placement/availability-zone-id"),
        items.first_value("local-hostname"),
        items.first_value("local-ipv4"),
        items.first_value("ipv6"),
        items.first_value(LIFECYCLE_STATE_ITEM),
        imds.get("dynamic/instance-identity/document", deadline),
    )?;
    // This costs two more requests, so here it is done only for an instance that would have no address otherwise.
    if ipv4.is_none() && ipv6.is_none() {
        ipv6 = items.interface_ipv6().await?;
    }
    let identity = items.parse_identity_document(identity)?;
    Ok(Instance {
        id,
        machine_type,
        lifecycle: lifecycle.unwrap_or_default(),
        region,
        zone,
        arch: identity["architecture"].as_str().and_then(image::architecture).map(Into::into),
        hostname,
        ipv4: items.parse_address(ipv4)?,
        ipv6: items.parse_address(ipv6)?,
        details: Details::Aws(aws::Details {
            zone_id,
            ami_id: identity["imageId"].as_str().map(Into::into),
            private_dns_name: None,
            target_lifecycle_state: lifecycle_state,
            eni_limits: None,
        }),
    })
}

/// Adds what only this config needs. The EC2 API is asked only for what nothing else can tell.
pub async fn complete(instance: &mut Instance, config: &Config, imds: &Imds, sdk: &Sdk, pacer: &Pacer) -> Result<()> {
    let limit = config.cloud.api_timeout.duration;

    let has_ipv6_services = config.cluster.as_ref().is_some_and(|cluster| cluster.has_ipv6_services);
    // `uses` tells whether the config holds a placeholder, here `{ipv6}`.
    let needs_ipv6 = has_ipv6_services || config.uses("ipv6");
    if instance.ipv6.is_none() && needs_ipv6 {
        let items = ItemReader { imds, deadline: Instant::now() + limit };
        let address = items.interface_ipv6().await?;
        instance.ipv6 = items.parse_address(address)?;
    }

    let needs_dns_name = config.uses("private-dns-name");
    let metadata_lacks_lifecycle = instance.lifecycle.is_empty();
    if metadata_lacks_lifecycle || needs_dns_name {
        let described = describe_instance(sdk, pacer, instance, needs_dns_name, limit).await?;
        if metadata_lacks_lifecycle {
            instance.lifecycle = described.lifecycle;
        }
        if let Details::Aws(details) = &mut instance.details {
            details.private_dns_name = described.private_dns_name;
        }
    }

    if aws::eks::wants_eni_limits(config) {
        let limits = eni_limits::find(sdk, pacer, instance, limit).await?;
        if let Details::Aws(details) = &mut instance.details {
            details.eni_limits = limits;
        }
    }
    Ok(())
}

/// Asks the EC2 API about the instance. EC2 may not know a new instance, or its private DNS name, for a while, so a
/// reply without what is needed is retried like a failure.
async fn describe_instance(
    sdk: &Sdk,
    pacer: &Pacer,
    instance: &Instance,
    needs_dns_name: bool,
    limit: Duration,
) -> Result<DescribedInstance> {
    let ec2 = Ec2::new(sdk, &instance.region).await?;
    let id = &instance.id;
    let describe = || async {
        match ec2.instance(id).await? {
            Some(described) if !needs_dns_name || described.private_dns_name.is_some() => Ok(described),
            _ => {
                let summary = format!("DescribeInstances does not know {id}, or its private DNS name, yet");
                Err(Failure { error: Code::Ec2ApiFailed.found(summary).into(), setback: Some(Setback::Other) })
            }
        }
    };
    let outcome = pacer.retry(limit, describe).await;
    outcome.map_err(|error| {
        let error = error.context("asking the EC2 API about this instance");
        report::finding_in(&error, Code::Ec2ApiFailed).into()
    })
}

/// Reads metadata items under one deadline, and refuses those that do not have the expected form.
struct ItemReader<'a> {
    imds: &'a Imds,
    deadline: Instant,
}

impl ItemReader<'_> {
    /// An item that may end up in a label or an argument, and so must be a valid label value.
    async fn word(&self, name: &str) -> Result<Option<String>> {
        let Some(text) = self.imds.item(name, self.deadline).await? else { return Ok(None) };
        if !is_label_value(&text) {
            return Err(self.imds.garbled(name, &text));
        }
        Ok(Some(text))
    }

    async fn required_word(&self, name: &str) -> Result<String> {
        self.word(name).await?.ok_or_else(|| self.imds.explain(anyhow!("{name} is missing")))
    }

    /// The first value of an item, without a host name's trailing dot. With several DHCP domains, or several addresses,
    /// an item holds more than one.
    async fn first_value(&self, name: &str) -> Result<Option<String>> {
        let Some(text) = self.imds.item(name, self.deadline).await? else { return Ok(None) };
        Ok(text.split_whitespace().next().map(|value| value.trim_end_matches('.').to_owned()))
    }

    /// The first IPv6 address of the primary network interface, which may have some although the item `ipv6` is absent.
    async fn interface_ipv6(&self) -> Result<Option<String>> {
        let Some(mac) = self.imds.item("mac", self.deadline).await? else { return Ok(None) };
        let addresses = self.imds.item(&format!("network/interfaces/macs/{mac}/ipv6s"), self.deadline).await?;
        Ok(addresses.and_then(|text| text.split_whitespace().next().map(Into::into)))
    }

    fn parse_address<Address: FromStr>(&self, text: Option<String>) -> Result<Option<Address>> {
        let Some(text) = text else { return Ok(None) };
        let address = text.parse().map_err(|_| self.imds.garbled("the instance's address", &text))?;
        Ok(Some(address))
    }

    /// JSON's null if the instance has no identity document.
    fn parse_identity_document(&self, bytes: Option<Vec<u8>>) -> Result<Value> {
        let Some(bytes) = bytes else { return Ok(Value::Null) };
        serde_json::from_slice(&bytes)
            .map_err(|_| self.imds.garbled("the identity document", &String::from_utf8_lossy(&bytes)))
    }
}

/// How long `readable_part` waits for the items that an instance may lack.
const OPTIONAL_ITEM_TIME: Duration = Duration::from_secs(1);

/// As `from_metadata`, but an item that an instance may lack is also left out if it cannot be read.
pub async fn readable_part(imds: &Imds, deadline: Instant) -> Result<Instance> {
    let required = ItemReader { imds, deadline };
    let (id, machine_type, region, zone) = tokio::try_join!(
        required.required_word("instance-id"),
        required.required_word("instance-type"),
        required.required_word("placement/region"),
        required.required_word("placement/availability-zone"),
    )?;
    let optional = ItemReader { imds, deadline: Instant::now() + OPTIONAL_ITEM_TIME };
    let (lifecycle, hostname, ipv4, ipv6, lifecycle_state) = tokio::join!(
        optional.word("instance-life-cycle"),
        optional.first_value("local-hostname"),
        optional.first_value("local-ipv4"),
        optional.first_value("ipv6"),
        optional.first_value(LIFECYCLE_STATE_ITEM),
    );
    let details = aws::Details { target_lifecycle_state: lifecycle_state.unwrap_or_default(), ..Default::default() };
    Ok(Instance {
        id,
        machine_type,
        lifecycle: lifecycle.unwrap_or_default().unwrap_or_default(),
        region,
        zone,
        arch: None,
        hostname: hostname.unwrap_or_default(),
        ipv4: ipv4.and_then(|text| optional.parse_address(text)).unwrap_or_default(),
        ipv6: ipv6.and_then(|text| optional.parse_address(text)).unwrap_or_default(),
        details: Details::Aws(details),
    })
}
