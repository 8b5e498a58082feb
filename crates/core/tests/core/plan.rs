//! What is planned for a config and a machine. This file holds what the tests in `plan/` share.

mod access;
mod cases;
mod changes;
mod components;
mod containerd;
mod eks;
mod eks_image;
mod host;
mod images;
mod join;
mod kubelet;
mod launcher;
mod node;
mod node_config;
mod startup;
mod versions;

use anyhow::Result;
use nodestrap_core::config::user_data::{self, Untyped};
use nodestrap_core::config::{Config, merge::merge};
use nodestrap_core::facts::Facts;
use nodestrap_core::model::args::Args;
use nodestrap_core::model::error::{describe, is_bad_input};
use nodestrap_core::model::finding::Code;
use nodestrap_core::model::version::Version;
use nodestrap_core::plan::{NEWEST, Plan, plan};
use nodestrap_core::unit::service::{Files, Service};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/cases");
const CA: &str = include_str!("../../../../tests/cases/token-1.23-on-demand/root/opt/join/ca.pem");
const TOKEN: &str = "abcdef.t0ps3cr3tv4lu3xy";

const UNIT: &str = "/usr/lib/systemd/system/kubelet.service";
const CONTAINERD_UNIT: &str = "/usr/lib/systemd/system/containerd.service";
const DROP_INS: &str = "/etc/systemd/system/kubelet.service.d";
const DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/20-nodestrap.conf";
const KUBELET_CONFIG: &str = "/etc/kubernetes/kubelet/config.json";
const CONTAINERD_CONFIG: &str = "/etc/containerd/config.toml";

/// A config that joins a cluster with a bootstrap token, followed by more TOML.
fn cluster(more: &str) -> String {
    format!(
        "cluster.api-server = 'https://api.example.test'\ncluster.bootstrap-token = '{TOKEN}'\n\
         cluster.ca-data = '''\n{CA}'''\n{more}"
    )
}

/// A config that joins an EKS cluster, followed by more TOML.
fn eks_cluster(more: &str) -> String {
    format!(
        "cluster.api-server = 'https://demo.eks.example.test'\ncluster.eks-name = 'demo'\n\
         cluster.service-cidr = '10.100.0.0/16'\ncluster.ca-data = '''\n{CA}'''\n{more}"
    )
}

/// Reads a config in any format that `--config` reads.
fn load(source: impl AsRef<[u8]>) -> Result<Config> {
    merge(&user_data::layers("config", source.as_ref(), Untyped::IsConfig)?)
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// The files below a directory, by their paths from it. Links are followed.
fn read_tree(root: &Path) -> Files {
    let mut files = Files::new();
    let mut pending = vec![root.to_owned()];
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(std::fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.is_file() {
            let name = format!("/{}", path.strip_prefix(root).unwrap().display());
            files.insert(name, std::fs::read_to_string(&path).unwrap());
        }
    }
    files
}

/// The machine that a test plans for.
struct Machine {
    facts: Facts,
}

impl Machine {
    /// A spot m5.large that has this minor version of kubelet, containerd 2.1, their units, and no more.
    fn new(minor: u32) -> Self {
        let facts = json!({
            "host": {
                "hostname": "node1",
                "arch": "amd64",
                "cpus": 2,
                "kubelet-version": format!("1.{minor}.0"),
                "containerd-version": "2.1.4",
            },
            "aws": {
                "instance-id": "i-0123",
                "instance-type": "m5.large",
                "lifecycle": "spot",
                "region": "us-east-1",
                "zone": "us-east-1a",
                "local-ipv4": "10.0.2.15",
                "ipv6": "2001:db8::15",
                "private-dns-name": "ip-10-0-2-15.ec2.internal",
                "eni-limits": {"interfaces": 3, "addresses-per-interface": 10},
            },
            "programs": ["/usr/bin/kubelet", "/etc/eks/image-credential-provider/ecr-credential-provider"],
        });
        Self { facts: serde_json::from_value(facts).unwrap() }
            .file(UNIT, "[Service]\nExecStart=/usr/bin/kubelet\n")
            .file(CONTAINERD_UNIT, "[Service]\nExecStart=/usr/bin/containerd\n")
    }

    /// A machine that kubeadm has joined.
    fn kubeadm(minor: u32) -> Self {
        Self::new(minor).with(|facts| {
            facts.files.extend(read_tree(&PathBuf::from(CASES).join("kubeadm-1.34-spot/root")));
            facts.credentials.kubeconfig = true;
        })
    }

    fn with(mut self, change: impl FnOnce(&mut Facts)) -> Self {
        change(&mut self.facts);
        self
    }

    fn file(mut self, path: &str, text: &str) -> Self {
        self.facts.files.insert(path.into(), text.into());
        self
    }

    /// Adds a KubeletConfiguration with these fields, in YAML.
    fn kubelet_file(self, path: &str, fields: &str) -> Self {
        self.file(path, &format!("apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n{fields}\n"))
    }

    /// The machine once this config is its current generation.
    #[track_caller]
    fn after(self, config: &str) -> Self {
        let applied = self.plan(config).plan;
        self.with(|facts| {
            facts.applied = Some(applied.runtime.as_applied());
            if applied.files.contains_key(CONTAINERD_CONFIG) {
                facts.containerd.applied_systemd_cgroup = applied.containerd.map(|settings| settings.systemd_cgroup);
            }
        })
    }

    fn without(mut self, path: &str) -> Self {
        self.facts.files.remove(path);
        self
    }

    fn unreadable(mut self, path: &str) -> Self {
        self.facts.unreadable.insert(path.into());
        self.without(path)
    }

    fn program(mut self, path: &str) -> Self {
        self.facts.programs.insert(path.into());
        self
    }

    /// Replaces the command in kubelet's unit.
    fn command(self, command: &str) -> Self {
        self.file(UNIT, &format!("[Service]\nExecStart={command}\n"))
    }

    /// Adds a drop-in for kubelet with these lines of `[Service]`.
    fn drop_in(self, name: &str, lines: &str) -> Self {
        self.file(&format!("{DROP_INS}/{name}"), &format!("[Service]\n{lines}\n"))
    }

    fn containerd(self, version: &str) -> Self {
        self.with(|facts| facts.host.containerd_version = Version::parse(version))
    }

    fn lifecycle(self, lifecycle: &str) -> Self {
        self.with(|facts| facts.instance.as_mut().unwrap().lifecycle = lifecycle.into())
    }

    fn off_cloud(self) -> Self {
        self.with(|facts| facts.instance = None)
    }

    #[track_caller]
    fn plan(&self, config: &str) -> Planned {
        let plan = plan(&load(config).unwrap(), &self.facts).unwrap();
        let mut files = self.facts.files.clone();
        files.extend(plan.files.iter().map(|(path, file)| (path.clone(), file.contents.clone())));
        Planned { plan, service: Service::merge("kubelet.service", &files) }
    }

    /// The message with which a config is refused as bad input, when it is read or when it is planned.
    #[track_caller]
    fn refusal(&self, config: &str) -> String {
        let error = load(config).and_then(|config| plan(&config, &self.facts)).unwrap_err();
        assert!(is_bad_input(&error), "{error:#}");
        describe(&error)
    }
}

/// A plan, and kubelet's service once it is applied.
struct Planned {
    plan: Plan,
    service: Service,
}

impl Planned {
    fn has(&self, path: &str) -> bool {
        self.plan.files.contains_key(path)
    }

    #[track_caller]
    fn text(&self, path: &str) -> &str {
        assert!(self.has(path), "{path} is not planned");
        &self.plan.files[path].contents
    }

    #[track_caller]
    fn json(&self, path: &str) -> Value {
        serde_json::from_str(self.text(path)).unwrap()
    }

    #[track_caller]
    fn kubelet_config(&self) -> Value {
        self.json(KUBELET_CONFIG)
    }

    #[track_caller]
    fn containerd_config(&self) -> Value {
        toml::from_str(self.text(CONTAINERD_CONFIG)).unwrap()
    }

    /// The arguments that kubelet will receive.
    fn arguments(&self) -> Vec<String> {
        self.service.arguments().into_iter().map(|argument| argument.value).collect()
    }

    /// The last value that kubelet will receive for a flag.
    fn flag(&self, name: &str) -> Option<String> {
        Args::parse(self.arguments()).all(name).last().map(String::from)
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.service.environment.get(name).map(|setting| setting.value.as_str())
    }

    /// The notes, one to a line.
    fn notes(&self) -> String {
        self.plan.notes.iter().map(|note| note.line() + "\n").collect()
    }

    fn codes(&self) -> Vec<Code> {
        self.plan.notes.iter().map(|note| note.code).collect()
    }
}
