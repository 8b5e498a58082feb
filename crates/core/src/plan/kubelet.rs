//! kubelet's command line: what nodestrap adds, and what the result means for the node.

use super::{Planner, Runtime, flags, node};
use crate::config::Launcher;
use crate::model::args;
use crate::model::{json, label::Taint, paths, proxy_env};
use crate::unit::service::Service;
use anyhow::Result;
use serde_json::Value;

/// What we add to kubelet's command and environment.
#[derive(Default)]
pub struct Additions {
    pub args: Vec<String>,
    pub environment: proxy_env::Environment,
}

impl Additions {
    pub fn flag(&mut self, name: &str, value: impl std::fmt::Display) {
        self.args.push(format!("--{name}={value}"));
    }
}

impl Planner<'_> {
    pub(super) fn kubelet(&mut self) -> Result<()> {
        let (config, facts) = (self.config, self.facts);
        let mut node = node::describe(config, facts, Some(self.minor))?;
        self.plan.runtime.name = node::name_in_force(&node, &self.extra, &self.theirs, facts);
        if config.is_eks() && self.minor >= 35 && facts.host.nvidia_gpu {
            node.labels.insert("nvidia.com/gpu.present".into(), "true".into());
        }

        let mut ours = Additions { environment: config.kubelet.environment.clone(), ..Additions::default() };
        let settings = self.kubelet_config(&mut ours)?;
        self.join(&mut ours)?;
        self.containerd(&settings, &mut ours)?;
        self.ecr_provider(&mut ours)?;
        self.kernel(&settings)?;
        for (flag, value) in
            [("hostname-override", &node.name), ("node-ip", &node.ip), ("provider-id", &node.provider_id)]
        {
            value.iter().for_each(|value| ours.flag(flag, value));
        }
        if !node.labels.is_empty() {
            ours.flag(
                "node-labels",
                node.labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(","),
            );
        }
        let taints = self.taints(&node.taints, &settings)?;

        let own = ours.args.iter().map(|word| (word.clone(), "nodestrap's own arguments".to_owned()));
        let users = config
            .kubelet
            .args
            .iter()
            .zip(0..)
            .map(|(word, n)| (word.clone(), config.at(&format!("kubelet.args[{n}]"))));
        let theirs = self.unit.arguments().into_iter().map(|argument| (argument.value, argument.file));
        let theirs: Vec<_> = theirs.filter(|_| self.keeps_arguments()).collect();
        // A file that is made at boot, or a specifier, may yet supply what seems to be wrong with their words.
        let is_uncertain = theirs.iter().any(|(word, _)| word.contains('%'))
            || self.unit.environment_files.iter().any(|path| !path.starts_with('-') && !facts.files.contains_key(path));
        match flags::check(&theirs, Some(self.minor)) {
            Err(error) if is_uncertain && !error.to_string().contains("was removed") => self.note(error.to_string()),
            notes => self.plan.notes.extend(notes?),
        }
        // Each group is checked alone, so that its first word cannot pass as the value of the flag before it.
        for words in [own.collect::<Vec<_>>(), users.collect()] {
            self.plan.notes.extend(flags::check(&words, Some(self.minor))?);
        }
        if let Some(flag) = self.extra.flags.iter().find(|flag| flag.name == "config" && config.cluster.is_some()) {
            let why = "with [cluster], kubelet's config file is nodestrap's; put the fields in kubelet.config";
            return Err(config.wrong(&format!("kubelet.args[{}]", flag.index), why));
        }
        if config.node.labels.contains_key(crate::model::label::LIFECYCLE) && facts.aws.is_some() {
            self.note(format!(
                "the label {} in node.labels has no effect: on AWS it says what EC2 says",
                crate::model::label::LIFECYCLE
            ));
        }

        ours.args.extend(config.kubelet.args.iter().cloned());
        // Last, because kubelet keeps only the last of these flags.
        taints.iter().for_each(|taints| ours.flag("register-with-taints", taints));
        let merged = self.drop_in(&ours)?;
        self.plan.runtime.labels = node.labels;
        self.describe_runtime(&merged, &settings, !node.taints.is_empty());
        Ok(())
    }

    /// Whether the unit's arguments are kubelet's. Those of another launcher's command are not.
    pub(super) fn keeps_arguments(&self) -> bool {
        !self
            .unit
            .program()
            .is_some_and(|program| ["docker", "podman", "sh", "bash"].contains(&paths::file_name(&program)))
    }

    /// Our taints together with everyone else's, as the value of one flag.
    fn taints(&self, ours: &[Taint], settings: &Value) -> Result<Option<String>> {
        const FLAG: &str = "register-with-taints";
        let from_file = json::items(&settings["registerWithTaints"])
            .iter()
            .filter_map(|taint| serde::Deserialize::deserialize(taint).ok());
        let from_flag = |value: &str| args::items(value).filter_map(|taint| taint.parse().ok()).collect::<Vec<Taint>>();
        let mut groups: Vec<Vec<Taint>> = vec![from_file.collect()];
        groups.extend(self.theirs.last(FLAG).into_iter().chain(self.extra.all(FLAG)).map(from_flag));
        groups.retain(|group| !group.is_empty());
        if ours.is_empty() && groups.len() < 2 {
            return Ok(None);
        }
        let mut all = Vec::new();
        groups.into_iter().flatten().chain(ours.iter().cloned()).for_each(|taint| node::add_taint(&mut all, taint));
        Ok(Some(all.iter().map(Taint::to_string).collect::<Vec<_>>().join(",")))
    }

    fn describe_runtime(&mut self, merged: &Service, settings: &Value, has_taints: bool) {
        let (config, facts) = (self.config, self.facts);
        let args = merged.args();
        let mut runtime = Runtime::observe(merged, settings, &facts.files, self.minor);
        for (name, value) in config
            .environment
            .get("default")
            .into_iter()
            .flatten()
            .filter(|(name, _)| proxy_env::is_proxy_variable(name))
        {
            runtime.proxies.entry(name.clone()).or_insert_with(|| value.clone());
        }
        runtime.name = std::mem::take(&mut self.plan.runtime.name);
        runtime.labels = std::mem::take(&mut self.plan.runtime.labels);
        runtime.kubelet_version = self.plan.runtime.kubelet_version;
        runtime.lifecycle = facts.aws.as_ref().map(|instance| instance.lifecycle.clone());
        runtime.storage = config.storage.strategy.map(|_| config.storage.clone());
        self.plan.runtime = runtime;
        let runtime = &self.plan.runtime;
        let server = config
            .cluster
            .as_ref()
            .and_then(|cluster| cluster.api_server.as_deref())
            .or(facts.credentials.server.as_deref());
        self.plan.notes.extend(server.and_then(|server| proxy_env::warning(&runtime.proxies, server)));

        let is_there = |path: &str| {
            facts.files.contains_key(path) || facts.unreadable.contains(path) || self.plan.files.contains_key(path)
        };
        let lacks_config = args.last("config").is_some_and(|path| !is_there(path));
        let lacks_login = args.last("bootstrap-kubeconfig").is_some() && !facts.credentials.kubeconfig;
        self.plan.awaiting_join =
            config.cluster.is_none() && config.kubelet.launcher == Launcher::Binary && (lacks_config || lacks_login);
        if self.plan.awaiting_join && has_taints {
            self.note("taints given to a later `kubeadm join` lose to nodestrap's; put them in node.taints too");
        }
        if !self.plan.awaiting_join {
            self.plan.notes.extend(super::runtime::host_refusals(&facts.host, &args, settings, self.minor));
        }
    }
}
