//! Stands in for the API client in a build without the `ec2-api` feature, so that its callers need no `cfg`.

use super::{DescribedInstance, LifecycleHook, Reply};
use crate::cloud::aws::sdk::Sdk;
use nodestrap_core::cloud::aws::EniLimits;

/// No value of this type exists: `new` always fails, so the other methods can never be called.
pub enum Ec2 {}

impl Ec2 {
    pub async fn new(_sdk: &Sdk, _region: &str) -> anyhow::Result<Self> {
        anyhow::bail!("this needs the EC2 API, and this nodestrap was built without the `ec2-api` feature")
    }

    pub async fn instance(&self, _id: &str) -> Reply<Option<DescribedInstance>> {
        match *self {}
    }

    pub async fn instances(&self, _ids: &[String]) -> Reply<Vec<DescribedInstance>> {
        match *self {}
    }

    pub async fn eni_limits(&self, _instance_type: &str) -> Reply<Option<EniLimits>> {
        match *self {}
    }

    pub async fn termination_hooks(&self, _instance_id: &str) -> Reply<Vec<LifecycleHook>> {
        match *self {}
    }

    pub async fn heartbeat(&self, _hook: &LifecycleHook, _instance_id: &str) -> Reply<()> {
        match *self {}
    }

    pub async fn complete(&self, _hook: &LifecycleHook, _instance_id: &str) -> Reply<()> {
        match *self {}
    }
}
