//! Looks up other nodes' instances in EC2, for the labeler.

use super::ec2::{BATCH_SIZE, Ec2};
use super::{pacer::Pacer, sdk::Sdk};
use crate::cloud::{Inventory, Location};
use anyhow::Result;
use async_trait::async_trait;
use std::{cell::RefCell, collections::BTreeMap, rc::Rc, time::Duration};

/// The most characters that may follow `i-`. Today's instance IDs have 17.
const LONGEST_ID: usize = 32;

pub struct Ec2Inventory {
    sdk: Sdk,
    pacer: Pacer,
    /// How long one look-up may take, with its retries.
    limit: Duration,
    /// The region to ask about every instance, in place of the one that its zone suggests.
    fixed_region: Option<String>,
    /// By region. A client is kept because it caches its credentials.
    clients: RefCell<BTreeMap<String, Rc<Ec2>>>,
}

impl Ec2Inventory {
    pub fn new(sdk: Sdk, limit: Duration, fixed_region: Option<String>) -> Self {
        Self { sdk, pacer: Pacer::default(), limit, fixed_region, clients: RefCell::default() }
    }

    async fn client(&self, region: &str) -> Result<Rc<Ec2>> {
        let kept = self.clients.borrow().get(region).cloned();
        if let Some(client) = kept {
            return Ok(client);
        }
        let client = Ec2::new(&self.sdk, region).await.map(Rc::new)?;
        self.clients.borrow_mut().insert(region.into(), client.clone());
        Ok(client)
    }
}

#[async_trait(?Send)]
impl Inventory for Ec2Inventory {
    fn name(&self) -> &'static str {
        "EC2"
    }

    fn batch_size(&self) -> usize {
        BATCH_SIZE
    }

    /// Reads what AWS's cloud controller does: `aws:///ZONE/INSTANCE-ID`, in which the zone may be missing, or the bare ID.
    fn locate(&self, provider_id: &str) -> Option<Location> {
        let path = if is_instance_id(provider_id) { provider_id } else { provider_id.strip_prefix("aws://")? };
        let mut parts_from_end = path.rsplit('/');
        let instance_id = parts_from_end.next().filter(|part| is_instance_id(part))?;
        let zone = parts_from_end.next();
        let region = self.fixed_region.clone().or_else(|| region_of(zone?));
        Some(Location { instance_id: instance_id.into(), region })
    }

    async fn lifecycles(&self, region: &str, ids: &[String]) -> Result<BTreeMap<String, String>> {
        let ec2 = self.client(region).await?;
        let instances = self.pacer.retry(self.limit, || ec2.instances(ids)).await?;
        Ok(instances.into_iter().map(|instance| (instance.id, instance.lifecycle)).collect())
    }
}

/// A node chooses its own provider ID, and EC2's filters take wildcards, so only a plain ID is passed on.
fn is_instance_id(text: &str) -> bool {
    let Some(digits) = text.strip_prefix("i-") else { return false };
    (1..=LONGEST_ID).contains(&digits.len()) && digits.chars().all(|c| c.is_ascii_alphanumeric())
}

/// A zone's name up to the end of its first number, which also holds for Local Zones such as us-west-2-lax-1a.
fn region_of(zone: &str) -> Option<String> {
    let number_start = zone.find(|c: char| c.is_ascii_digit())?;
    let number_length = zone[number_start..].bytes().take_while(u8::is_ascii_digit).count();
    let region = &zone[..number_start + number_length];
    // The region becomes part of the API's host name.
    let fits_in_host_name = region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    fits_in_host_name.then(|| region.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn locate(fixed_region: Option<&str>, provider_id: &str) -> Option<Location> {
        Ec2Inventory::new(Sdk::new(None, BTreeMap::new()), Duration::ZERO, fixed_region.map(Into::into))
            .locate(provider_id)
    }

    #[test]
    fn a_zone_tells_its_region() {
        let regions = ["us-east-1a", "us-west-2-lax-1a", "cn-northwest-1b", "", "a/b.1"]
            .map(|zone| region_of(zone).unwrap_or_default());
        assert_eq!(regions, ["us-east-1", "us-west-2", "cn-northwest-1", "", ""]);
    }

    #[test]
    fn a_fixed_region_wins_over_the_zone() {
        let at = |region: Option<&str>| Some(Location { instance_id: "i-0a".into(), region: region.map(Into::into) });
        assert_eq!(locate(None, "aws:///us-east-1a/i-0a"), at(Some("us-east-1")));
        assert_eq!(locate(Some("eu-west-1"), "aws:///us-east-1a/i-0a"), at(Some("eu-west-1")));
        for without_zone in ["aws:///i-0a", "aws:////i-0a", "i-0a"] {
            assert_eq!(locate(None, without_zone), at(None));
            assert_eq!(locate(Some("eu-west-1"), without_zone), at(Some("eu-west-1")));
        }
    }

    #[test]
    fn only_a_plain_instance_id_on_aws_is_located() {
        for provider_id in ["", "gce://project/zone/i-0a", "aws:///us-east-1a/i-*", "aws:///us-east-1a/i-"] {
            assert_eq!(locate(None, provider_id), None, "{provider_id}");
        }
        assert!(is_instance_id(&format!("i-{}", "a".repeat(32))));
        assert!(!is_instance_id(&format!("i-{}", "a".repeat(33))));
    }
}
