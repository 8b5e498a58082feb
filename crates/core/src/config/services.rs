//! The keys of the long-running services, as users write them.
//!
//! Doc comments here are published in the JSON Schema and the manual. The rules that go beyond a key's type are in
//! `parsed::services`.

use super::table::table;
use crate::model::{duration::Span, secret::Secret};
use std::time::Duration;

table! {
    Proxy {
        /// The address to serve probes on, unless systemd passes a socket.
        listen: String = "127.0.0.1:3990".into(),
        /// The API server.
        upstream: String = "https://127.0.0.1:6443".into(),
        /// The name expected in the API server's certificate. Default: the upstream's host.
        server_name: Option<String>,
        /// The file with the API server's CA.
        ca_cert: String = "/etc/nodestrap/proxy/ca.crt".into(),
        /// The file with the proxy's client certificate.
        client_cert: String = "/etc/nodestrap/proxy/client.crt".into(),
        /// The file with its key.
        client_key: String = "/etc/nodestrap/proxy/client.key".into(),
        /// How long the API server may take. Keep it above the 2 s of its own etcd check. Unless it is set, a sidecar
        /// waits as long as the probes of its pod do.
        timeout: Span = Span::secs(5),
        /// Pass the `verbose` parameter on.
        allow_verbose: bool,
        /// Pass on single checks, such as /readyz/etcd.
        allow_single_checks: bool,
        /// A certificate's file; with it the listener speaks TLS.
        tls_cert: Option<String>,
        /// The file with that certificate's key.
        tls_key: Option<String>,
        /// An address to serve Prometheus metrics on.
        metrics_listen: Option<String>,
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Ignore,
    Report,
    Cordon,
    Drain,
}

table! {
    Agent {
        /// The kubeconfig with which the agent signs in. Default: kubelet's own.
        kubeconfig: Option<String>,
        /// What to do when the cloud takes a spot instance back.
        spot: Action = Action::Drain,
        /// What to do on a rebalance recommendation.
        rebalance: Action = Action::Report,
        /// What to do before scheduled maintenance. A pause or a live migration is at most reported.
        maintenance: Action = Action::Drain,
        /// What to do when Auto Scaling terminates the instance or returns it to a warm pool, when an Azure scale set
        /// deletes it, and when Compute Engine shuts it down gracefully.
        auto_scaling: Action = Action::Drain,
        /// The time from a spot notice until the machine goes, where the notice names none, as on Compute Engine.
        spot_lead: Span = Span::secs(30),
        /// How long a cordon for a rebalance recommendation lasts if nothing follows.
        rebalance_hold: Span = Span::secs(1200),
        /// How long before maintenance starts the action is taken.
        maintenance_lead: Span = Span::secs(900),
        /// How long a drain may take when the cloud sets no deadline.
        drain_timeout: Span = Span::secs(600),
        /// Close to a hard deadline, delete the pods whose eviction is still refused, as by a PodDisruptionBudget.
        delete_at_deadline: bool = true,
        /// Label a draining node so that external load balancers drop it.
        exclude_from_load_balancers: bool = true,
        /// The lifecycle hook to complete. Default: the group's only termination hook.
        lifecycle_hook: Option<String>,
        /// The time between polls for the spot notice. On AWS the other notices are asked for at every tenth poll.
        poll_interval: Span = Span::from(Duration::from_millis(700)),
        /// How long metadata may fail before that is reported.
        blind_after: Span = Span::secs(30),
        /// Keep the Node's condition NodestrapProblem, and the annotations that `nodestrap nodes` shows.
        diagnose: bool = true,
        /// The longest time between two rounds of checks for that condition.
        diagnose_interval: Span = Span::secs(180),
        /// An address to serve Prometheus metrics on.
        metrics_listen: Option<String>,
        /// Commands and webhooks that run once for each interruption notice. They never delay the drain.
        hook: Vec<Hook>,
    }
}

table! {
    Hook {
        /// A program and its arguments. The notice is in NODESTRAP_NOTICE, as JSON.
        command: Vec<String>,
        /// A URL to POST the notice to. It is treated as a secret.
        url: Option<Secret>,
        /// How long the hook may take.
        timeout: Span = Span::secs(30),
    }
}

table! {
    Labeler {
        /// The kubeconfig with which the labeler signs in. Default: the pod's service account, else /etc/nodestrap/labeler.kubeconfig.
        kubeconfig: Option<String>,
        /// The region to ask. Default: AWS_REGION, else the one of each Node's zone.
        region: Option<String>,
        /// Also label Nodes on Azure and Compute Engine, by their label node.kubernetes.io/lifecycle. A node sets that
        /// label itself, so it can lie.
        trust_lifecycle_label: bool,
    }
}
