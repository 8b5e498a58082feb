//! What the node will be like once the planned files are in place.

use super::flags::{self, Word};
use super::node::Node;
use super::{Fragment, Inputs, Runtime, access, address, command_line, kubeadm, labels, runtime, shutdown, taints};
use crate::config::Cluster;
use crate::model::args::Args;
use crate::model::finding::Finding;
use crate::model::{paths, proxy_env};
use crate::unit::service::{Files, Service};
use serde_json::Value;

/// How kubelet will be started.
pub struct Outlook {
    /// The machine's files, with the planned ones laid over them.
    pub files: Files,
    /// kubelet's service, with nodestrap's drop-in.
    pub service: Service,
    /// kubelet's own arguments, without those of a container engine before them.
    pub words: Vec<Word>,
    /// The same, parsed.
    pub args: Args,
    /// Whether kubelet lacks a config or credentials that `kubeadm join` will bring.
    pub awaits_join: bool,
    /// Whether kubelet has neither a cluster nor static pods, in a unit of nodestrap's.
    pub has_no_work: bool,
}

impl Outlook {
    /// `settings` is the KubeletConfiguration that kubelet will end up with.
    pub fn new(inputs: &Inputs, planned: &Fragment, settings: &Value) -> Self {
        let Inputs { config, facts, .. } = *inputs;
        let files = planned.laid_over(&facts.files);
        let service = Service::merge_on_host(paths::KUBELET, &files, &facts.host.hostname);
        let words = kubelet_words(inputs, &service, &planned.kubelet.args);
        let args = Args::parse(words.iter().map(|word| word.text.clone()));
        let awaits_join = kubeadm::is_awaited(config, facts, &args, |path| files.contains_key(path));
        let has_no_work = !awaits_join && access::has_no_work(inputs, &args, settings);
        Self { files, service, words, args, awaits_join, has_no_work }
    }

    /// What is stored with the generation, for those who later start, watch and diagnose the node.
    pub fn runtime(&self, inputs: &Inputs, settings: &Value, node: &Node, node_name: String) -> Runtime {
        let Inputs { config, facts, .. } = *inputs;
        let mut runtime = Runtime::observe(&self.service, settings, &facts.files, inputs.minor);
        runtime.name = node_name;
        runtime.labels = node.labels.clone();
        let in_force = taints::in_force(&self.args, settings);
        // Unless nodestrap's flag overrules them, a later `kubeadm join` may bring taints of its own.
        let are_undecided = self.awaits_join && in_force.is_empty();
        runtime.taints = if are_undecided { None } else { Some(in_force) };
        runtime.kubelet_version = inputs.version;
        runtime.assumed_kubelet_minor = inputs.version.is_none().then_some(inputs.minor);
        runtime.containerd_version = inputs.containerd_version;
        runtime.prepares_join = inputs.prepares_join();
        runtime.lifecycle = facts.instance.as_ref().map(|instance| instance.lifecycle.clone());
        runtime.keeps_host_identity = facts.keeps_host_identity();
        if config.storage.strategy.is_some() {
            runtime.storage = Some(config.storage.clone());
        }
        // systemd gives `[environment.default]` to every service, but the service's own variables win.
        for (name, value) in config.environment.get("default").into_iter().flatten() {
            if proxy_env::is_proxy_variable(name) {
                runtime.proxies.entry(name.clone()).or_insert_with(|| value.clone());
            }
        }
        runtime
    }

    /// What about this machine will keep the planned kubelet from working as it is meant to.
    pub fn findings(&self, inputs: &Inputs, settings: &Value, node: &Node, planned: &Runtime) -> Vec<Finding> {
        let mut findings = address::check(inputs, node);
        findings.extend(proxy_warning(inputs, planned));
        if let Some(instance) = &inputs.facts.instance {
            findings.extend(labels::lifecycle_note(node, &instance.lifecycle));
            // Before a join, kubelet's settings are not final.
            findings.extend(shutdown::misfit(instance, settings).filter(|_| !self.awaits_join && !self.has_no_work));
        }
        if self.has_no_work {
            findings.push(access::no_work_warning());
        } else if self.awaits_join {
            // Before a join, kubelet's settings are not final, so what it would refuse cannot be told yet.
            findings.extend(taints::later_join_warning(&node.taints));
        } else {
            findings.extend(runtime::host_refusals(&inputs.facts.host, &self.args, settings, inputs.minor));
        }
        findings
    }
}

/// The arguments that kubelet will get from `service`, each with the file or config key that it comes from.
/// `planned_args` are those that nodestrap's drop-in adds to the unit's.
fn kubelet_words(inputs: &Inputs, service: &Service, planned_args: &[String]) -> Vec<Word> {
    let drop_in = paths::drop_in(paths::KUBELET);
    let is_replaced = service.command.as_ref().is_some_and(|command| command.file != drop_in);
    let mut unit_arguments = service.arguments();
    if is_replaced {
        return unit_arguments.iter().map(|argument| Word::new(&argument.value, &argument.file)).collect();
    }
    if inputs.runs_in_container() {
        unit_arguments = if inputs.unit_args_reach_kubelet() { inputs.unit.arguments() } else { Vec::new() };
    } else {
        unit_arguments.truncate(unit_arguments.len().saturating_sub(planned_args.len()));
    }

    let mut words = Vec::new();
    for argument in &unit_arguments {
        // The drop-in holds a copy of the unit's command, but the place to edit that is the unit.
        let origin = match &inputs.unit.command {
            Some(command) if argument.file == drop_in => &command.file,
            _ => &argument.file,
        };
        words.push(Word::new(&argument.value, origin));
    }
    let mut user_words = flags::user_words(inputs.config).into_iter().peekable();
    for text in planned_args {
        let user_word = user_words.next_if(|word| word.text == *text);
        words.push(user_word.unwrap_or_else(|| Word::new(text, command_line::OWN_ARGUMENTS)));
    }
    words
}

/// A warning if kubelet will reach its API server through an HTTP proxy.
fn proxy_warning(inputs: &Inputs, runtime: &Runtime) -> Option<Finding> {
    let configured = inputs.config.cluster.as_ref().and_then(Cluster::server);
    let server = configured.or(inputs.facts.credentials.server.as_deref())?;
    proxy_env::warning(&runtime.proxies, server)
}
