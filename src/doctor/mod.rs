//! Looks at the node as it is, changes nothing, and puts the root cause first.

pub mod bundle;
mod logind;
pub mod status;
mod units;

use crate::apply::{changes, state, state::State};
use crate::clients::{files::Root, files::is_denied};
use crate::diagnose::{api, host};
use crate::facts::node_files::Reader;
use crate::facts::{self, Facts};
use crate::inputs::{Inputs, Reach};
use nodestrap_core::model::finding::{Code, Finding, Severity, rank};
use nodestrap_core::model::{args::Args, error::describe, paths};
use nodestrap_core::plan::{self, Runtime, runtime};
use anyhow::Result;
use serde_json::Value;
use std::time::Duration;

/// Each check is cut off after this, which leaves room for the rest within 10 s.
const LIMIT: Duration = Duration::from_secs(8);
/// For metadata and other waits that the config would allow longer. It is time enough to tell a hop limit.
pub const PATIENCE: Duration = Duration::from_secs(3);

/// kubelet as its files have it now, whoever wrote them.
pub struct View {
    pub facts: Facts,
    pub args: Args,
    pub settings: Value,
    pub runtime: Runtime,
}

impl View {
    pub fn read(root: &Root, state: &State) -> Result<Self> {
        let mut facts = Facts { host: facts::host::read(root), ..Facts::default() };
        let mut reader = Reader { root, originals: &Default::default(), facts: &mut facts };
        let service = reader.service(paths::KUBELET)?.on_host(&reader.facts.host.hostname);
        reader.service(paths::CONTAINERD)?;
        let args = service.args();
        reader.kubelet_config(&args)?;
        let settings = plan::effective_config(&args, &facts.files);
        let applied = state.current().map(|current| &current.runtime);
        let version = applied.and_then(|runtime| runtime.kubelet_version);
        let mut runtime =
            Runtime::observe(&service, &settings, &facts.files, version.map_or(plan::NEWEST, |version| version.minor));
        if runtime.name.is_empty() {
            runtime.name = facts.host.hostname.to_lowercase();
        }
        runtime.kubelet_version = version;
        // The manager's own variables reach kubelet too.
        let mut proxies = default_environment(root);
        proxies.append(&mut runtime.proxies);
        runtime.proxies = proxies;
        Ok(Self { facts, args, settings, runtime })
    }

    fn setting(&self, flag: &str, field: &str) -> Option<String> {
        plan::setting(&self.args, &self.settings, flag, field)
    }
}

fn default_environment(root: &Root) -> nodestrap_core::model::proxy_env::Environment {
    let files = ["/etc/systemd/system.conf".to_owned()]
        .into_iter()
        .chain(root.list("/etc/systemd/system.conf.d").unwrap_or_default());
    let lines = files
        .filter_map(|path| root.value(&path))
        .flat_map(|text| nodestrap_core::unit::assignments(&text, "Manager"))
        .filter(|(key, _)| key == "DefaultEnvironment");
    let words = lines.flat_map(|(_, line)| {
        nodestrap_core::unit::words::split(&line).into_iter().map(|word| word.text.replace("%%", "%")).collect::<Vec<_>>()
    });
    words
        .filter_map(|word| word.split_once('=').map(|(name, value)| (name.into(), value.into())))
        .filter(|(name, _): &(String, String)| nodestrap_core::model::proxy_env::is_proxy_variable(name))
        .collect()
}

fn incomplete(what: &str, cause: &str) -> Finding {
    Code::CheckIncomplete.found(format!("{what} could not be checked: {cause}"))
}

/// Runs one check to its end or its deadline. A node that could not be looked at is not called healthy.
async fn bounded(what: &str, check: impl Future<Output = Result<Vec<Finding>>>) -> Vec<Finding> {
    match tokio::time::timeout(LIMIT, check).await {
        Ok(Ok(findings)) => findings,
        Ok(Err(error)) if is_denied(&error) => vec![incomplete(what, &describe(&error))],
        Ok(Err(error)) => vec![Code::CheckIncomplete.or_within(&error)],
        Err(_) => vec![
            incomplete(what, &format!("no answer within {LIMIT:?}"))
                .severity(Severity::Error)
                .remedy("The machine may be overloaded; try again."),
        ],
    }
}

pub async fn examine(inputs: &Inputs) -> Vec<Finding> {
    let (root, mut findings) = (&inputs.root, Vec::new());
    let state = State::load(root).unwrap_or_else(|error| {
        findings.push(Code::CheckIncomplete.or_within(&error));
        State::default()
    });
    findings.extend(changes::drift(root, &state));
    let view = match View::read(root, &state) {
        Ok(view) => view,
        Err(error) => {
            findings.push(Code::CheckIncomplete.or_within(&error));
            rank(&mut findings);
            return findings;
        }
    };
    let running = async { if root.is_live() { units::check(root, &view).await } else { Vec::new() } };
    let way = async {
        // Credentials that this user may not read are not damaged ones.
        view.runtime
            .kubeconfig
            .iter()
            .chain(&view.runtime.bootstrap_kubeconfig)
            .try_for_each(|path| root.text(path).map(drop))?;
        let mut runtime = view.runtime.clone();
        let program = nodestrap_core::unit::service::Service::merge(paths::KUBELET, &view.facts.files)
            .program()
            .filter(|path| paths::file_name(path) == "kubelet");
        let asked =
            tokio::time::timeout(Duration::from_secs(2), facts::host::version(root, "kubelet", program.as_ref())).await;
        runtime.kubelet_version = asked.ok().flatten().or(runtime.kubelet_version);
        Ok(api::check(root, &runtime, PATIENCE).await)
    };
    let (config, running, way, logind) = tokio::join!(
        bounded("the config", check_config(inputs, &state)),
        running,
        bounded("the API server", way),
        logind::check(root, &view)
    );
    let stalled = running.iter().find(|finding| finding.code == Code::CheckIncomplete && finding.is_error()).cloned();
    findings.extend([config, running, way, check_host(root, &view)].concat());
    findings.extend(logind);

    // A node that waits on purpose lacks what a running one needs.
    let is_waiting = findings.iter().any(|finding| matches!(finding.code, Code::AwaitingJoin | Code::WarmPool));
    let is_expected = |code| {
        use Code::*;
        matches!(
            code,
            KubeletHeld
                | KubeletStopped
                | KubeletConfigFile
                | CredentialsFile
                | UnitCrashLoop
                | NodeNotRegistered
                | CniMissing
        )
    };
    findings.retain(|finding| !(is_waiting && is_expected(finding.code)));
    rank(&mut findings);
    if let Some(stalled) = stalled {
        put_before_silences(&mut findings, &stalled);
    }
    findings
}

/// On a machine too slow to answer about its own units, the silence of others may be a symptom of that.
fn put_before_silences(findings: &mut [Finding], stalled: &Finding) {
    use Code::*;
    let may_be_silence = |finding: &Finding| {
        matches!(
            finding.code,
            MetadataHopLimit | MetadataUnreachable | ApiDns | ApiUnreachable | ApiUnwell | ExecFailed
        )
    };
    let place = findings.iter().position(|finding| finding.summary == stalled.summary).unwrap_or_default();
    if let Some(first) = findings[..place].iter().position(may_be_silence) {
        findings[first..=place].rotate_right(1);
    }
}

fn check_host(root: &Root, view: &View) -> Vec<Finding> {
    let minor = view.runtime.kubelet_version.map_or(0, |version| version.minor);
    let mut findings = runtime::host_refusals(&view.facts.host, &view.args, &view.settings, minor);
    if root.exists(paths::HOLD) {
        findings.push(Code::KubeletHeld.found(format!("kubelet is held back by {}", paths::HOLD)));
    }
    if root.is_live() {
        let port =
            |flag, field, default| view.setting(flag, field).and_then(|port| port.parse().ok()).unwrap_or(default);
        findings.extend(host::disks(root, view.args.last("root-dir").unwrap_or(paths::KUBELET_DATA)));
        findings.extend(host::kernel(root));
        findings.extend(host::ports(root, &[port("port", "port", 10250), port("healthz-port", "healthzPort", 10248)]));
    }
    findings
}

/// Whether the config can be read and planned, which takes metadata too, and what the plan has to say.
async fn check_config(inputs: &Inputs, state: &State) -> Result<Vec<Finding>> {
    let mut config = inputs.config(Reach::UserDataAndFacts).await?;
    // Starting kubelet only to ask its version would take seconds from a machine that is already struggling.
    config.kubelet.version = config.kubelet_version().or_else(|| state.current()?.runtime.kubelet_version);
    if config.origins.sources.is_empty() {
        return inputs.instance(&config).await.map(|_| Vec::new());
    }
    let (facts, plan) = inputs.plan(&config, &state.originals()).await?;
    let proposal = changes::Proposal::new(&inputs.root, state, &config, &facts, &plan)?;
    let least = if inputs.root.is_live() { Severity::Error } else { Severity::Warning };
    let mut findings: Vec<Finding> =
        proposal.notes.iter().map(|note| note.clone().severity(note.severity.max(least))).collect();
    let rejected = state
        .generations
        .iter()
        .rfind(|old| old.files == proposal.generation.files)
        .filter(|old| old.outcome == state::Outcome::RolledBack);
    findings.extend(rejected.map(|old| {
        Code::GenerationRejected.found(format!(
            "the node does not run its config, which was rolled back: {}",
            old.reason.as_deref().unwrap_or_default()
        ))
    }));
    let waits = [(plan.awaiting_join, Code::AwaitingJoin), (facts.is_warming(), Code::WarmPool)];
    findings.extend(waits.iter().filter(|(holds, _)| *holds).map(|(_, code)| code.found(code.meaning())));
    Ok(findings)
}
