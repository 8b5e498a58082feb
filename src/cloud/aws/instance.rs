//! Facts about an EC2 instance.

use super::Instance;
use crate::clients::ec2::{Ec2, EniLimits};
use crate::clients::{Attempt, aws::Aws, imds::Imds, notices, retry};
use nodestrap_core::config::Config;
use nodestrap_core::model::{finding::Code, label::check_label};
use anyhow::{Result, anyhow};
use tokio::time::Instant;

/// Reads every item at once. The lifecycle is empty where metadata has none, until `complete` has asked EC2.
pub async fn metadata(imds: &Imds, deadline: Instant) -> Result<Instance> {
    // Each value may end up in a label or an argument, so none may be more than a word.
    let word = async |name: &str| match imds.item(name, deadline).await? {
        Some(text) if text.is_empty() || check_label("a", &text).is_err() => Err(imds.garbled(name, &text)),
        text => Ok(text),
    };
    let required = async |name: &str| word(name).await?.ok_or_else(|| imds.explain(anyhow!("{name} is missing")));
    // With several DHCP domains, or several addresses, an item holds more than one.
    let first = async |name: &str| {
        let text = imds.item(name, deadline).await?;
        anyhow::Ok(text.and_then(|text| Some(text.split_whitespace().next()?.trim_end_matches('.').to_owned())))
    };
    let (instance_id, instance_type, lifecycle, region, zone, zone_id, local_hostname, ipv4, ipv6, state, identity) = tokio::try_join!(
        required("instance-id"),
        required("instance-type"),
        word("instance-life-cycle"),
        required("placement/region"),
        required("placement/availability-zone"),
        word("placement/availability-zone-id"),
        first("local-hostname"),
        first("local-ipv4"),
        first("ipv6"),
        first(notices::LIFECYCLE_STATE),
        imds.get("dynamic/instance-identity/document", deadline),
    )?;
    let ipv6 = match ipv6 {
        None if ipv4.is_none() => interface_ipv6(imds, deadline).await?,
        ipv6 => ipv6,
    };
    let identity: serde_json::Value = match identity {
        Some(bytes) => serde_json::from_slice(&bytes)
            .map_err(|_| imds.garbled("the identity document", &String::from_utf8_lossy(&bytes)))?,
        None => serde_json::Value::Null,
    };
    Ok(Instance {
        instance_id,
        instance_type,
        lifecycle: lifecycle.unwrap_or_default(),
        region,
        zone,
        zone_id,
        ami_id: identity["imageId"].as_str().map(Into::into),
        arch: identity["architecture"].as_str().and_then(nodestrap_core::image::architecture).map(Into::into),
        local_hostname,
        local_ipv4: address(imds, ipv4)?,
        ipv6: address(imds, ipv6)?,
        private_dns_name: None,
        target_lifecycle_state: state,
        eni_limits: None,
    })
}

fn address<T: std::str::FromStr>(imds: &Imds, text: Option<String>) -> Result<Option<T>> {
    text.map(|text| text.parse().map_err(|_| imds.garbled("the instance's address", &text))).transpose()
}

async fn interface_ipv6(imds: &Imds, deadline: Instant) -> Result<Option<String>> {
    let Some(mac) = imds.item("mac", deadline).await? else { return Ok(None) };
    let addresses = imds.item(&format!("network/interfaces/macs/{mac}/ipv6s"), deadline).await?;
    Ok(addresses.and_then(|text| text.split_whitespace().next().map(Into::into)))
}

/// Adds what only this config needs. The EC2 API is asked only for what nothing else can tell.
pub async fn complete(instance: &mut Instance, config: &Config, imds: &Imds, aws: &Aws) -> Result<()> {
    let deadline = Instant::now() + config.cloud.api_timeout.0;
    let range = config.cluster.as_ref().and_then(|cluster| cluster.service_cidr.as_deref());
    if instance.ipv6.is_none() && (range.is_some_and(|range| range.contains(':')) || config.uses("ipv6")) {
        instance.ipv6 = address(imds, interface_ipv6(imds, deadline).await?)?;
    }
    let needs_name = config.uses("private-dns-name");
    if instance.lifecycle.is_empty() || needs_name {
        let (ec2, id) = (Ec2::new(aws, &instance.region).await?, &instance.instance_id);
        let described = retry(deadline, || async {
            // EC2 may not know a new instance, or its name, for a while.
            let mut found = ec2.instances(std::slice::from_ref(id)).await?.into_iter();
            let found = found.find(|found| found.id == *id && (!needs_name || found.private_dns_name.is_some()));
            found.ok_or_else(|| {
                Attempt::Again(
                    Code::Ec2ApiFailed
                        .found(format!("DescribeInstances does not know {id}, or its private DNS name, yet"))
                        .into(),
                )
            })
        });
        let described = described
            .await
            .map_err(|error| Code::Ec2ApiFailed.or_within(&error.context("asking the EC2 API about this instance")))?;
        if instance.lifecycle.is_empty() {
            instance.lifecycle = described.lifecycle;
        }
        instance.private_dns_name = described.private_dns_name;
    }
    if config.wants_eni_limits() {
        instance.eni_limits = built_in_limits(&instance.instance_type);
        if instance.eni_limits.is_none() {
            let ec2 = Ec2::new(aws, &instance.region).await?;
            let asked = retry(deadline, || ec2.eni_limits(&instance.instance_type)).await;
            let remedy =
                "Allow ec2:DescribeInstanceTypes, or set kubelet.eni-max-pods = false and give kubelet.config.maxPods.";
            instance.eni_limits = asked.map_err(|error| Code::Ec2ApiFailed.or_within(&error).remedy(remedy))?;
        }
    }
    Ok(())
}

fn built_in_limits(instance_type: &str) -> Option<EniLimits> {
    let (family, size) = instance_type.split_once('.')?;
    let line = include_str!("eni-limits.txt").lines().find_map(|line| line.strip_prefix(family)?.strip_prefix(' '))?;
    let (interfaces, addresses) =
        line.split(' ').find_map(|entry| entry.strip_prefix(size)?.strip_prefix(':'))?.split_once(':')?;
    Some(EniLimits { interfaces: interfaces.parse().ok()?, addresses_per_interface: addresses.parse().ok()? })
}

#[test]
fn the_table_counts_the_default_network_card_only() {
    let limits = |name| built_in_limits(name).map(|limits| (limits.interfaces, limits.addresses_per_interface));
    assert_eq!([limits("t3.medium"), limits("p5.48xlarge"), limits("m5.lar")], [Some((3, 6)), Some((2, 50)), None]);
}
