//! `token`.

use super::{Context, Exit, output};
use crate::clients::{aws, imds};
use nodestrap_core::config::Config;
use crate::inputs::Reach;
use nodestrap_core::model::error::bad;
use anyhow::Result;
use serde_json::{Value, json};
use std::time::Duration;

/// The cluster honours a token for 15 minutes; one is kept in hand for clocks that differ.
const LIFETIME: Duration = Duration::from_secs(14 * 60);

#[derive(clap::Args)]
pub struct Token {
    /// The cluster [default: cluster.eks-name]
    #[arg(long, value_name = "NAME")]
    cluster_name: Option<String>,
    /// Its region [default: AWS_REGION, else this instance's]
    #[arg(long)]
    region: Option<String>,
}

impl Token {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let inputs = &context.inputs;
        // kubelet names the cluster, so that its login never depends on the config being right at that moment.
        let config =
            if self.cluster_name.is_some() { Config::default() } else { inputs.config(Reach::UserData).await? };
        let name = self
            .cluster_name
            .or_else(|| config.cluster.as_ref()?.eks_name.clone())
            .ok_or_else(|| bad!("give --cluster-name, or set cluster.eks-name"))?;
        let region = match self.region.or_else(aws::region_from_environment) {
            None => {
                inputs
                    .instance(&config)
                    .await?
                    .ok_or_else(|| bad!("this machine is not on AWS, so give --region"))?
                    .region
            }
            Some(region) => region,
        };
        if region.is_empty()
            || !region.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
            || !name.chars().all(|c| c.is_ascii_graphic())
        {
            return Err(bad!("{name:?} in {region:?} is not a cluster's name and a region such as us-east-1"));
        }
        let now = jiff::Timestamp::now();
        let token = inputs.aws(&config).eks_token(&name, &region, std::time::SystemTime::now()).await?;
        let asked: Value = imds::variable("KUBERNETES_EXEC_INFO")
            .and_then(|info| serde_json::from_str(&info).ok())
            .unwrap_or_default();
        let credential = json!({
            "kind": "ExecCredential",
            "apiVersion": asked["apiVersion"].as_str().unwrap_or("client.authentication.k8s.io/v1beta1"),
            "spec": {},
            "status": {"token": token, "expirationTimestamp": format!("{:.0}", now + LIFETIME)},
        });
        output::raw(format!("{credential}\n").as_bytes()).map(|()| Exit::Done)
    }
}
