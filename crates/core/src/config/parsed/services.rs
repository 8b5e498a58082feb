//! `[proxy]` and `[agent]`: the settings of the long-running services.

use super::values::{AsWritten, api_server_url, listen_address};
use crate::config::services::{self as service_keys, Action};
use crate::config::{Origins, keys};
use crate::model::{
    duration::Span,
    fault::Faults,
    notice::{Impact, Notice, Source},
    secret::Secret,
};
use anyhow::Result;
use std::net::SocketAddr;
use url::Url;

/// The health proxy's settings. Each key is described on `config::services::Proxy`.
#[derive(Clone, Debug)]
pub struct Proxy {
    pub listen: SocketAddr,
    pub upstream: AsWritten<Url>,
    pub server_name: Option<String>,
    pub ca_cert: String,
    pub client_cert: String,
    pub client_key: String,
    pub timeout: Span,
    pub allow_verbose: bool,
    pub allow_single_checks: bool,
    /// With a key pair, the listener speaks TLS.
    pub tls: Option<KeyPair>,
    pub metrics_listen: Option<SocketAddr>,
}

/// The paths of a certificate and of its private key.
#[derive(Clone, Debug)]
pub struct KeyPair {
    pub cert: String,
    pub key: String,
}

/// The interruption agent's settings. Each key is described on `config::services::Agent`.
#[derive(Clone, Debug)]
pub struct Agent {
    pub kubeconfig: Option<String>,
    pub spot: Action,
    pub rebalance: Action,
    pub maintenance: Action,
    pub auto_scaling: Action,
    pub spot_lead: Span,
    pub rebalance_hold: Span,
    pub maintenance_lead: Span,
    pub drain_timeout: Span,
    pub delete_at_deadline: bool,
    pub exclude_from_load_balancers: bool,
    pub lifecycle_hook: Option<String>,
    pub poll_interval: Span,
    pub blind_after: Span,
    pub diagnose: bool,
    pub diagnose_interval: Span,
    pub metrics_listen: Option<SocketAddr>,
    pub hook: Vec<Hook>,
}

/// Something of the user's that the agent tells of each notice.
#[derive(Clone, Debug)]
pub struct Hook {
    pub target: HookTarget,
    pub timeout: Span,
}

/// Who gets the notice.
#[derive(Clone, Debug)]
pub enum HookTarget {
    Command {
        program: String,
        arguments: Vec<String>,
    },
    /// A URL to POST to. It is a secret, since a webhook's URL is often its only credential.
    Url(Secret),
}

impl Agent {
    /// What the agent does on a notice from this source.
    pub fn action(&self, source: Source) -> Action {
        match source {
            Source::Spot => self.spot,
            Source::Rebalance => self.rebalance,
            Source::Maintenance => self.maintenance,
            Source::AutoScaling => self.auto_scaling,
        }
    }

    /// The same, but no more than this notice is worth.
    pub fn action_on(&self, notice: &Notice) -> Action {
        let most = match notice.impact {
            Impact::Stops => Action::Drain,
            Impact::MayBeOver => Action::Cordon,
            Impact::RunsOn => Action::Report,
        };
        self.action(notice.source).min(most)
    }
}

impl Default for Proxy {
    fn default() -> Self {
        Services::default().proxy
    }
}

impl Default for Agent {
    fn default() -> Self {
        Services::default().agent
    }
}

/// The two tables, which are parsed together because they share the rules for addresses and intervals.
pub(super) struct Services {
    pub proxy: Proxy,
    pub agent: Agent,
}

impl Default for Services {
    fn default() -> Self {
        Self::parse(&keys::Config::default()).expect("the defaults of the keys are valid")
    }
}

impl Services {
    pub fn parse(raw: &keys::Config) -> Result<Self> {
        let keys::Config { proxy, agent, origins, .. } = raw;
        let mut faults = Faults::default();
        let mut metrics_address = |key, text| faults.check(optional_address(key, text, origins)).flatten();
        let proxy_metrics = metrics_address("proxy.metrics-listen", proxy.metrics_listen.as_deref());
        let agent_metrics = metrics_address("agent.metrics-listen", agent.metrics_listen.as_deref());
        let listen = faults.check(listen_address("proxy.listen", &proxy.listen, origins));
        let upstream = faults.check(api_server_url("proxy.upstream", &proxy.upstream, origins));
        let tls = faults.check(parse_key_pair(proxy, origins)).flatten();
        faults.check(check_intervals(raw));
        let hooks = faults.check(parse_hooks(&agent.hook, origins)).unwrap_or_default();
        let (Some(listen), Some(upstream)) = (listen, upstream) else { return Err(faults.into()) };
        faults.into_result()?;

        let proxy = Proxy {
            listen,
            upstream,
            server_name: proxy.server_name.clone(),
            ca_cert: proxy.ca_cert.clone(),
            client_cert: proxy.client_cert.clone(),
            client_key: proxy.client_key.clone(),
            timeout: proxy.timeout,
            allow_verbose: proxy.allow_verbose,
            allow_single_checks: proxy.allow_single_checks,
            tls,
            metrics_listen: proxy_metrics,
        };
        let agent = Agent {
            kubeconfig: agent.kubeconfig.clone(),
            spot: agent.spot,
            rebalance: agent.rebalance,
            maintenance: agent.maintenance,
            auto_scaling: agent.auto_scaling,
            spot_lead: agent.spot_lead,
            rebalance_hold: agent.rebalance_hold,
            maintenance_lead: agent.maintenance_lead,
            drain_timeout: agent.drain_timeout,
            delete_at_deadline: agent.delete_at_deadline,
            exclude_from_load_balancers: agent.exclude_from_load_balancers,
            lifecycle_hook: agent.lifecycle_hook.clone(),
            poll_interval: agent.poll_interval,
            blind_after: agent.blind_after,
            diagnose: agent.diagnose,
            diagnose_interval: agent.diagnose_interval,
            metrics_listen: agent_metrics,
            hook: hooks,
        };
        Ok(Self { proxy, agent })
    }
}

/// Parses the value of `key` as an address to listen on, if the key is set.
fn optional_address(key: &str, text: Option<&str>, origins: &Origins) -> Result<Option<SocketAddr>> {
    text.map(|text| listen_address(key, text, origins)).transpose()
}

fn parse_key_pair(proxy: &service_keys::Proxy, origins: &Origins) -> Result<Option<KeyPair>> {
    match (&proxy.tls_cert, &proxy.tls_key) {
        (Some(cert), Some(key)) => Ok(Some(KeyPair { cert: cert.clone(), key: key.clone() })),
        (None, None) => Ok(None),
        _ => Err(origins.wrong("proxy", "give tls-cert and tls-key together")),
    }
}

/// Refuses zero where it would make every request time out, or a loop run without a pause.
fn check_intervals(raw: &keys::Config) -> Result<()> {
    let spans = [
        ("proxy.timeout", raw.proxy.timeout),
        ("agent.poll-interval", raw.agent.poll_interval),
        ("agent.diagnose-interval", raw.agent.diagnose_interval),
        ("apply.interval", raw.apply.interval),
    ];
    let mut faults = Faults::default();
    for (key, span) in spans {
        if span.duration.is_zero() {
            faults.add(raw.origins.wrong(key, "it must be more than zero"));
        }
    }
    faults.into_result()
}

fn parse_hooks(raw_hooks: &[service_keys::Hook], origins: &Origins) -> Result<Vec<Hook>> {
    let mut faults = Faults::default();
    let mut hooks = Vec::new();
    for (index, raw) in raw_hooks.iter().enumerate() {
        let target = match (raw.command.split_first(), &raw.url) {
            (Some((program, arguments)), None) => {
                HookTarget::Command { program: program.clone(), arguments: arguments.to_vec() }
            }
            (None, Some(url)) if is_http_url(url.expose()) => HookTarget::Url(url.clone()),
            _ => {
                faults.add(origins.wrong(&format!("agent.hook[{index}]"), "give either `command` or an http(s) `url`"));
                continue;
            }
        };
        hooks.push(Hook { target, timeout: raw.timeout });
    }
    faults.into_result()?;
    Ok(hooks)
}

fn is_http_url(text: &str) -> bool {
    Url::parse(text).is_ok_and(|url| url.scheme().starts_with("http"))
}
