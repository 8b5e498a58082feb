//! Finds how many network interfaces and addresses an instance type may have, which bounds its pods on EKS.

use super::{ec2::Ec2, pacer::Pacer, sdk::Sdk};
use crate::report;
use anyhow::Result;
use nodestrap_core::cloud::{Instance, aws::EniLimits};
use nodestrap_core::model::finding::Code;
use std::time::Duration;

/// Made by packaging/eni-limits.py. Each line is a family, then `size:interfaces:addresses` for each of its types.
const TABLE: &str = include_str!("eni-limits.txt");

const REMEDY: &str =
    "Allow ec2:DescribeInstanceTypes, or set kubelet.eni-max-pods = false and give kubelet.config.maxPods.";

/// The limits from the built-in table, or from the EC2 API for a type that the table lacks.
pub async fn find(sdk: &Sdk, pacer: &Pacer, instance: &Instance, limit: Duration) -> Result<Option<EniLimits>> {
    if let Some(limits) = built_in(&instance.machine_type) {
        return Ok(Some(limits));
    }
    let ec2 = Ec2::new(sdk, &instance.region).await?;
    let outcome = pacer.retry(limit, || ec2.eni_limits(&instance.machine_type)).await;
    outcome.map_err(|error| report::finding_in(&error, Code::Ec2ApiFailed).remedy(REMEDY).into())
}

fn built_in(instance_type: &str) -> Option<EniLimits> {
    let (family, size) = instance_type.split_once('.')?;
    let entries = TABLE.lines().find_map(|line| line.strip_prefix(family)?.strip_prefix(' '))?;
    let figures = entries.split(' ').find_map(|entry| entry.strip_prefix(size)?.strip_prefix(':'))?;
    let (interfaces, addresses) = figures.split_once(':')?;
    Some(EniLimits { interfaces: interfaces.parse().ok()?, addresses_per_interface: addresses.parse().ok()? })
}

#[test]
fn the_table_counts_the_default_network_card_only() {
    assert_eq!(built_in("t3.medium"), Some(EniLimits { interfaces: 3, addresses_per_interface: 6 }));
    assert_eq!(built_in("p5.48xlarge"), Some(EniLimits { interfaces: 2, addresses_per_interface: 50 }));
    assert_eq!(built_in("m5.lar"), None);
}

#[test]
fn the_table_has_the_types_that_aws_has_stopped_listing() {
    let max_pods = |name| built_in(name).map(|limits| limits.interfaces * (limits.addresses_per_interface - 1) + 2);
    let types = ["g4ad.xlarge", "a1.large", "dl1.24xlarge", "u-6tb1.metal", "hs1.8xlarge"];
    assert_eq!(types.map(max_pods), [8, 29, 737, 147, 234].map(Some));
}
