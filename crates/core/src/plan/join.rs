//! The CA and the kubeconfig with which kubelet joins.

use super::{Planner, kubelet::Additions};
use crate::config::Cluster;
use crate::model::cert::{self, Cert};
use crate::model::kubeconfig::{Kubeconfig, Pem};
use crate::model::{json, paths, secret::MASK};
use anyhow::Result;
use serde_json::{Value, json};

impl Planner<'_> {
    fn ready_kubeconfig(&self, path: &str) -> Result<Option<Kubeconfig>> {
        let text = self.facts.input(self.config, "cluster.kubeconfig", path)?;
        text.map(|text| {
            Kubeconfig::parse(text, path)
                .map_err(|why| self.config.wrong("cluster.kubeconfig", format!("{path}: {why}")))
        })
        .transpose()
    }

    /// The cluster's CA: none if it cannot be read, or is a file that only a ready kubeconfig names.
    fn ca(&self, cluster: &Cluster) -> Result<Option<Vec<Cert>>> {
        let (key, data) = match (&cluster.ca_file, &cluster.ca_data, &cluster.kubeconfig) {
            (Some(path), ..) => {
                ("cluster.ca-file", self.facts.input(self.config, "cluster.ca-file", path)?.map(String::from))
            }
            (_, Some(data), _) => ("cluster.ca-data", Some(data.clone())),
            (_, _, Some(path)) => match self.ready_kubeconfig(path)?.and_then(|kubeconfig| kubeconfig.ca) {
                Some(Pem::Inline(pem)) => ("cluster.kubeconfig", Some(pem)),
                _ => return Ok(None),
            },
            _ => ("cluster.ca-hash", self.facts.discovered_ca.clone()),
        };
        data.map(|data| Cert::from_data(&data).map_err(|why| self.config.wrong(key, why))).transpose()
    }

    /// Plans the CA's file and returns its path.
    pub(super) fn trust(&mut self, cluster: &Cluster) -> Result<String> {
        match (self.ca(cluster)?, &cluster.kubeconfig) {
            (_, _) if cluster.ca_file.as_deref() == Some(paths::CA) => {}
            // A clean copy, so that kubelet never meets a byte order mark, and a change of the CA restarts it.
            (Some(certs), _) => self.add(paths::CA, cert::to_pem(&certs), 0o644, &[paths::KUBELET])?,
            (None, Some(path)) => match self.ready_kubeconfig(path)?.map(|kubeconfig| kubeconfig.ca) {
                Some(Some(Pem::File(file))) => return Ok(file),
                Some(_) => {
                    return Err(self
                        .config
                        .wrong("cluster.kubeconfig", format!("{path} names no CA; add cluster.ca-data or ca-file")));
                }
                None => self.plan.uncertain.extend([paths::CA.into(), paths::KUBELET_CONFIG.into()]),
            },
            (None, None) => drop(self.plan.uncertain.insert(paths::CA.into())),
        }
        Ok(paths::CA.into())
    }

    pub(super) fn join(&mut self, ours: &mut Additions) -> Result<()> {
        let Some(cluster) = &self.config.cluster else { return Ok(()) };
        if let Some(path) = &cluster.kubeconfig {
            self.ready_kubeconfig(path)?;
            ours.flag("kubeconfig", path);
        } else if let Some(token) = self.facts.bootstrap_token(self.config)? {
            if token.ends_with(MASK) {
                self.plan.uncertain.insert(paths::BOOTSTRAP_KUBECONFIG.into());
            }
            self.add(
                paths::BOOTSTRAP_KUBECONFIG,
                kubeconfig(cluster, json!({"token": token})),
                0o600,
                &[paths::KUBELET],
            )?;
            ours.flag("bootstrap-kubeconfig", paths::BOOTSTRAP_KUBECONFIG);
            ours.flag("kubeconfig", paths::KUBECONFIG);
            let (server, ca) = (cluster.api_server.as_deref(), self.ca(cluster)?);
            self.plan.foreign = self.facts.credentials.foreign(server, ca.as_deref(), &self.plan.runtime.name);
            return Ok(());
        } else {
            self.add(
                paths::KUBECONFIG,
                kubeconfig(cluster, json!({"exec": self.exec(cluster)?})),
                0o600,
                &[paths::KUBELET],
            )?;
            ours.flag("kubeconfig", paths::KUBECONFIG);
        }
        // kubeadm's drop-in names a bootstrap file that would never come.
        if self.theirs.last("bootstrap-kubeconfig").is_some() {
            ours.flag("bootstrap-kubeconfig", "");
        }
        Ok(())
    }

    fn exec(&self, cluster: &Cluster) -> Result<Value> {
        if let Some(exec) = &cluster.exec {
            let variables: Vec<Value> =
                exec.env.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
            return Ok(
                json!({"apiVersion": exec.api_version, "command": exec.command, "args": exec.args, "env": variables, "interactiveMode": "Never"}),
            );
        }
        let instance = self.facts.aws.as_ref().ok_or_else(|| {
            self.config.wrong("cluster.eks-name", "an EKS node must be an EC2 instance, and this machine is not on AWS")
        })?;
        Ok(json!({
            "apiVersion": "client.authentication.k8s.io/v1beta1",
            "command": self.facts.host.nodestrap.as_deref().unwrap_or("/usr/bin/nodestrap"),
            "args": ["token", "--cluster-name", cluster.eks_name, "--region", instance.region],
        }))
    }
}

fn kubeconfig(cluster: &Cluster, user: Value) -> String {
    json::pretty(&json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "kubernetes", "cluster": {"server": cluster.api_server, "certificate-authority": paths::CA}}],
        "users": [{"name": "kubelet", "user": user}],
        "contexts": [{"name": "kubelet", "context": {"cluster": "kubernetes", "user": "kubelet"}}],
        "current-context": "kubelet",
    }))
}
