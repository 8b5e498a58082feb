//! The one document in which Azure's metadata service tells all about a VM.
//!
//! A field that does not apply is there and empty. While a backend is down, the service may answer with a part of the
//! document, so a field that is missing is an error. No error quotes the document, since it holds the user data.

use super::Details;
use crate::cloud::{self, Instance, label_value};
use crate::model::json;
use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use std::str::FromStr;

pub struct Document(Value);

impl Document {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        serde_json::from_slice(bytes).map(Self).ok().context("the instance's document is garbled")
    }

    /// The VM, if the document is whole.
    pub fn instance(&self) -> Result<Instance> {
        let instance = Instance { lifecycle: self.lifecycle()?.into(), ..self.readable_part()? };
        ensure!(instance.ipv4.is_some() || instance.ipv6.is_some(), "the instance's document has no address");
        Ok(instance)
    }

    /// The VM, without its lifecycle and addresses if those are missing.
    pub fn readable_part(&self) -> Result<Instance> {
        let region = self.word("location")?.to_lowercase();
        // Without a zone, the controller manager takes the fault domain for one.
        let zone = match self.field("zone")? {
            "" => self.word("platformFaultDomain")?,
            _ => format!("{region}-{}", self.word("zone")?),
        };
        let resource_id = self.field("resourceId")?;
        let is_resource_id = resource_id.starts_with("/subscriptions/") && !resource_id.contains(['{', '}']);
        ensure!(is_resource_id, "compute.resourceId is garbled");
        let flexible_set =
            self.0["compute"]["virtualMachineScaleSet"]["id"].as_str().and_then(|id| id.rsplit('/').next());
        let scale_set = filled(Some(self.field("vmScaleSetName")?)).or(filled(flexible_set));
        let name = filled(Some(self.field("name")?)).context("compute.name is empty")?;
        Ok(Instance {
            id: self.word("vmId")?,
            machine_type: self.word("vmSize")?,
            lifecycle: self.lifecycle().unwrap_or_default().into(),
            region,
            zone,
            arch: None,
            hostname: filled(self.0["compute"]["osProfile"]["computerName"].as_str()),
            ipv4: self.address("ipv4")?,
            ipv6: self.address("ipv6")?,
            details: cloud::Details::Azure(Details { name, resource_id: resource_id.into(), scale_set }),
        })
    }

    pub fn user_data(&self) -> Result<Option<Vec<u8>>> {
        let bytes = BASE64_STANDARD.decode(self.field("userData")?).ok().context("compute.userData is not base64")?;
        Ok(Some(bytes).filter(|bytes| !bytes.is_empty()))
    }

    fn lifecycle(&self) -> Result<&'static str> {
        match self.field("priority")?.to_lowercase().as_str() {
            "spot" | "low" => Ok("spot"),
            "regular" | "" => Ok("on-demand"),
            _ => bail!("compute.priority is neither Spot nor Regular"),
        }
    }

    fn field(&self, name: &str) -> Result<&str> {
        self.0["compute"][name].as_str().with_context(|| format!("the instance's document lacks compute.{name}"))
    }

    fn word(&self, name: &str) -> Result<String> {
        label_value(&format!("compute.{name}"), self.field(name)?)
    }

    /// The first address of the first interface, which is the one that the node manager expects.
    fn address<Address: FromStr>(&self, family: &str) -> Result<Option<Address>> {
        let addresses = json::items(&self.0["network"]["interface"][0][family]["ipAddress"]);
        let Some(text) = filled(addresses.first().and_then(|entry| entry["privateIpAddress"].as_str())) else {
            return Ok(None);
        };
        text.parse().map(Some).ok().with_context(|| format!("the instance's {family} address is garbled"))
    }
}

fn filled(text: Option<&str>) -> Option<String> {
    text.filter(|text| !text.is_empty()).map(String::from)
}
