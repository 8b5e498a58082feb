//! `nodes`.

use super::output::{self, RED};
use super::{Context, Exit};
use crate::host::{files::Root, variable};
use crate::kube::{self, Kube, Source};
use crate::net::http;
use crate::report::describe;
use anyhow::Result;
use nodestrap_core::fleet::{self, FleetNode, Group};
use nodestrap_core::kube::Node;
use nodestrap_core::model::{error::bad, kubeconfig::Kubeconfig};
use serde_json::json;

const HEADINGS: [&str; 11] = [
    "NODES",
    "STATUS",
    "LIFECYCLE",
    "KUBELET",
    "RUNTIME",
    "NODESTRAP",
    "GENERATION",
    "CONFIG",
    "DRIFT",
    "NOTICE",
    "PROBLEM",
];
/// A group of up to this many nodes is listed name by name.
const MOST_NAMES: usize = 3;

#[derive(clap::Args)]
pub struct Nodes {
    /// The kubeconfig; by default the one in KUBECONFIG, or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<String>,
    /// Only the Nodes with these labels, as in kubectl
    #[arg(long, short = 'l', value_name = "SELECTOR")]
    selector: Option<String>,
    /// Give each Node a line of its own, also where several are alike
    #[arg(long)]
    each: bool,
}

impl Nodes {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let source = Source::Fixed(self.load_kubeconfig()?.into());
        let kube = Kube::new(source, &Root::default(), &http::own_environment(None));
        let query = Vec::from_iter(self.selector.as_deref().map(|selector| ("labelSelector", selector)));
        let mut nodes = Vec::new();
        let listed = kube.list("/api/v1/nodes", &query, |node: Node| nodes.push(FleetNode::of(&node))).await;
        match listed {
            Err(error) if kube::status_of(&error) == Some(400) => return Err(bad!("--selector: {}", describe(&error))),
            listed => listed?,
        };

        let groups = fleet::group(nodes);
        let in_order: Vec<&FleetNode> = groups.iter().flatten().collect();
        context.print(Exit::Done, json!({"nodes": in_order}), || self.render(&groups))
    }

    /// The named kubeconfig, or else the first in kubectl's search path that is complete in itself.
    fn load_kubeconfig(&self) -> Result<Kubeconfig> {
        let in_home = || Some(format!("{}/.kube/config", variable("HOME")?));
        let search_path = variable("KUBECONFIG").or_else(in_home).unwrap_or_default();
        let paths: Vec<&str> = match &self.kubeconfig {
            Some(named) => vec![named],
            None => search_path.split(':').filter(|path| !path.is_empty()).collect(),
        };
        let mut failures = Vec::new();
        for path in paths {
            match kube::load(&Root::default(), path) {
                Ok(kubeconfig) => return Ok(kubeconfig),
                Err(error) => failures.push(describe(&error)),
            }
        }
        failures.push("name a kubeconfig with --kubeconfig".to_owned());
        Err(bad!("{}", failures.join("; ")))
    }

    fn render(&self, groups: &[Group]) -> String {
        if groups.is_empty() {
            return "There are no such Nodes.\n".to_owned();
        }
        let mut rows = vec![HEADINGS.map(str::to_owned)];
        for group in groups {
            let nodes_per_row = if self.each || group.len() <= MOST_NAMES { 1 } else { group.len() };
            rows.extend(group.chunks(nodes_per_row).map(row));
        }
        let mut text = output::columns(&rows);
        text += &progress("kubelet", &fleet::tally(groups, |traits| traits.kubelet.as_ref()));
        text += &progress("Runtime", &fleet::tally(groups, |traits| traits.runtime.as_ref()));
        for first in groups.iter().filter_map(|group| group.first()) {
            if let (Some(problem), Some(message)) = (&first.traits.problem, &first.message) {
                text += &format!("\n{RED}{problem}{RED:#} on {}: {message}\n", first.name);
            }
        }
        text
    }
}

/// The cells for nodes that are alike.
fn row(nodes: &[FleetNode]) -> [String; HEADINGS.len()] {
    let FleetNode { name, traits, .. } = &nodes[0];
    let cell = |value: &Option<String>| value.clone().unwrap_or_else(|| "-".to_owned());
    let generations = || nodes.iter().filter_map(|node| node.generation);
    let generation_range = generations()
        .min()
        .zip(generations().max())
        .map(|(lowest, highest)| if lowest == highest { lowest.to_string() } else { format!("{lowest}-{highest}") });
    let readiness = if traits.ready { "Ready" } else { "NotReady" };
    let cordon = if traits.upgrading { "upgrading" } else { "cordoned" };
    [
        if nodes.len() == 1 { name.clone() } else { format!("{name} and {} more", nodes.len() - 1) },
        if traits.cordoned { format!("{readiness},{cordon}") } else { readiness.to_owned() },
        cell(&traits.lifecycle),
        cell(&traits.kubelet),
        cell(&traits.runtime),
        traits.nodestrap.clone().unwrap_or_else(|| "no nodestrap".to_owned()),
        cell(&generation_range),
        cell(&traits.config_hash),
        cell(&traits.drift.map(|files| files.to_string())),
        cell(&traits.notice),
        cell(&traits.problem),
    ]
}

/// A line that shows how far an upgrade has come. It is empty where all nodes have one version.
fn progress(program: &str, tally: &[(&String, usize)]) -> String {
    if tally.is_empty() {
        return String::new();
    }
    let counts: Vec<String> = tally.iter().map(|(version, count)| format!("{count} on {version}")).collect();
    format!("\n{program}: {}.\n", counts.join(", "))
}
