//! What a proposal does with the credentials that kubelet has made, and how kubelet then logs in.

use super::{CLIENT_CERT, elsewhere, entries, entry_on, file, link, now};
use jiff::Timestamp;
use nodestrap_core::apply::login::{self, Disk, Login};
use nodestrap_core::apply::proposal::{Moment, Proposal};
use nodestrap_core::config::Config;
use nodestrap_core::facts::{Credentials, Facts};
use nodestrap_core::model::finding::Code;
use nodestrap_core::model::kubeconfig::Pem;
use nodestrap_core::model::paths::{BOOTSTRAP_KUBECONFIG, CA, KUBECONFIG, KUBELET, KUBELET_CERTS};
use nodestrap_core::model::{cert::Cert, kubeconfig_text};
use nodestrap_core::plan::{Plan, PlannedFile, Runtime};
use nodestrap_core::state::{Entries, Entry, State};
use serde_json::json;

const CLUSTER_CA: &str = include_str!("../../../src/facts/testdata/cluster-ca.pem");
const OTHER_CA: &str = include_str!("../../../src/facts/testdata/other-ca.pem");
/// For the node "worker", signed by `CLUSTER_CA`.
const WORKER: &str = include_str!("../../../src/facts/testdata/worker.pem");
const DATED_CERT: &str = "/var/lib/kubelet/pki/kubelet-client-1.pem";

#[derive(Clone, Copy)]
struct Cluster {
    server: &'static str,
    ca: &'static str,
    token: &'static str,
    node: &'static str,
}

const HOME: Cluster = Cluster { server: "https://home.example.test", ca: CLUSTER_CA, token: "first", node: "worker" };
const MOVED_HOME: Cluster = Cluster { server: "https://home.example.test:6444", ..HOME };
const AWAY: Cluster = Cluster { server: "https://away.example.test", ca: OTHER_CA, ..HOME };

fn own_kubeconfig(cluster: Cluster) -> Entry {
    let user = json!({"client-certificate": CLIENT_CERT, "client-key": CLIENT_CERT});
    file(&format!("# kubelet's own\n{}", kubeconfig_text::for_kubelet(Some(cluster.server), user)))
}

/// A node's state and disk, which go through one change after another.
struct Node {
    state: State,
    disk: Entries,
}

impl Node {
    fn joined() -> Self {
        let mut node = Self { state: State::empty(), disk: Entries::new() };
        node.apply(HOME);
        let pair = [(CLIENT_CERT, link("kubelet-client-1.pem")), (DATED_CERT, file(WORKER))];
        node.disk.extend(entries(pair));
        node.disk.insert(KUBECONFIG.into(), own_kubeconfig(HOME));
        node
    }

    fn look<T>(&self, writes: &Entries, look: impl FnOnce(Disk) -> T) -> T {
        let read = |path: &str| anyhow::Ok(Some(entry_on(&self.disk, path)));
        look(Disk { writes, read: &read })
    }

    fn plan(&self, cluster: Cluster) -> Plan {
        let planned = |contents: String| PlannedFile { contents, mode: 0o600, restarts: vec![KUBELET.into()] };
        let bootstrap = kubeconfig_text::for_kubelet(Some(cluster.server), json!({"token": cluster.token}));
        let files =
            [(BOOTSTRAP_KUBECONFIG.to_owned(), planned(bootstrap)), (CA.to_owned(), planned(cluster.ca.into()))];
        let runtime = Runtime {
            name: cluster.node.into(),
            kubeconfig: Some(KUBECONFIG.into()),
            bootstrap_kubeconfig: Some(BOOTSTRAP_KUBECONFIG.into()),
            ..Runtime::default()
        };
        let kept = self
            .look(&Entries::new(), |disk| Credentials::read(|path| disk.text(path), Some(KUBECONFIG), KUBELET_CERTS));
        let ca = Cert::bundle(cluster.ca).unwrap();
        let foreign_credentials = kept.foreign(Some(cluster.server), Some(&ca), cluster.node);
        Plan { files: files.into(), runtime, foreign_credentials, ..Plan::default() }
    }

    fn propose_at(&self, cluster: Cluster, moment: Moment) -> Proposal {
        let mut facts = Facts::default();
        facts.host.dmi_uuid = Some("uuid-here".into());
        let read = |path: &str| anyhow::Ok(Some(entry_on(&self.disk, path)));
        let plan = self.plan(cluster);
        Proposal::new(&self.state, &Config::default(), &facts, &plan, moment, &read, &|path| path.into()).unwrap()
    }

    fn apply(&mut self, cluster: Cluster) -> Proposal {
        let proposal = self.propose_at(cluster, now());
        self.disk.extend(proposal.changes.writes());
        self.state = self.state.committed(proposal.generation.clone(), &proposal.changes.found);
        proposal
    }

    fn login_after(&self, cluster: Cluster) -> Option<Login> {
        let proposal = self.propose_at(cluster, now());
        self.look(&proposal.changes.writes(), |disk| Login::of(&proposal.generation.runtime, disk))
    }

    fn has_certificate(&self) -> bool {
        entry_on(&self.disk, CLIENT_CERT) != Entry::Absent
    }
}

fn codes(proposal: &Proposal) -> Vec<Code> {
    proposal.notes.iter().map(|note| note.code).collect()
}

#[test]
fn a_new_address_for_the_same_cluster_keeps_the_certificate() {
    let mut node = Node::joined();
    let login = node.login_after(MOVED_HOME).unwrap();
    assert_eq!(login.kubeconfig.server, MOVED_HOME.server);
    assert!(!login.is_bootstrap);
    assert!(matches!(login.kubeconfig.cert, Some(Pem::Inline(pem)) if pem == WORKER));

    let proposal = node.apply(MOVED_HOME);
    assert!(node.has_certificate());
    assert_eq!(codes(&proposal), [Code::CredentialsKept]);
    assert_eq!(proposal.generation.set_aside, entries([(KUBECONFIG, own_kubeconfig(HOME))]));
    assert!(proposal.changes.restarts.contains(KUBELET));
    assert!(node.apply(MOVED_HOME).changes.list.is_empty());
}

#[test]
fn another_ca_or_name_sets_the_certificate_aside_and_logs_in_by_token() {
    for cluster in [AWAY, Cluster { ca: OTHER_CA, ..HOME }, Cluster { node: "renamed", ..HOME }] {
        let mut node = Node::joined();
        assert!(node.login_after(cluster).unwrap().is_bootstrap);
        assert_eq!(codes(&node.apply(cluster)), [Code::CredentialsSetAside]);
        assert!(!node.has_certificate());
    }
}

#[test]
fn the_certificate_comes_back_with_its_cluster_however_many_generations_later() {
    let mut node = Node::joined();
    for token in ["1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "12"] {
        node.apply(Cluster { token, ..AWAY });
    }
    assert_eq!(codes(&node.apply(HOME)), [Code::CredentialsKept]);
    assert!(node.has_certificate());
    assert_eq!(node.disk[KUBECONFIG], own_kubeconfig(HOME));
}

#[test]
fn a_certificate_that_comes_back_is_pointed_at_its_clusters_new_address() {
    let mut node = Node::joined();
    node.apply(AWAY);
    node.disk.insert(KUBECONFIG.into(), own_kubeconfig(AWAY));
    let login = node.login_after(MOVED_HOME).unwrap();
    assert_eq!((login.kubeconfig.server.as_str(), login.is_bootstrap), (MOVED_HOME.server, false));
    assert_eq!(node.apply(MOVED_HOME).generation.set_aside[KUBECONFIG], own_kubeconfig(AWAY));
}

#[test]
fn a_certificate_that_someone_removed_stays_away_under_the_same_config() {
    let mut node = Node::joined();
    node.apply(AWAY);
    node.apply(HOME);
    node.disk.extend(entries([(CLIENT_CERT, Entry::Absent), (KUBECONFIG, Entry::Absent)]));
    assert!(node.apply(HOME).changes.list.is_empty());
}

#[test]
fn an_expired_certificate_is_neither_kept_for_a_new_address_nor_brought_back() {
    let far_future = Moment { time: Timestamp::MAX, ..now() };
    let mut node = Node::joined();
    assert_eq!(node.propose_at(MOVED_HOME, far_future.clone()).changes.writes()[CLIENT_CERT], Entry::Absent);
    node.apply(AWAY);
    assert!(!node.propose_at(HOME, far_future).changes.writes().contains_key(CLIENT_CERT));
}

#[test]
fn a_clone_gets_back_no_certificate_of_the_machine_that_it_came_from() {
    let mut node = Node::joined();
    node.apply(AWAY);
    for generation in &mut node.state.generations {
        generation.machine = elsewhere();
    }
    node.apply(AWAY);
    node.apply(HOME);
    assert!(!node.has_certificate());
}

#[test]
fn a_new_token_restarts_only_a_kubelet_that_has_yet_to_join() {
    let renewed = Cluster { token: "second", ..HOME };
    let mut node = Node::joined();
    assert!(node.login_after(renewed).unwrap().is_same_as(&node.login_after(HOME).unwrap()));
    let proposal = node.apply(renewed);
    assert_eq!(proposal.changes.paths(), [BOOTSTRAP_KUBECONFIG]);
    assert!(proposal.changes.restarts.is_empty());

    node.disk.insert(CLIENT_CERT.into(), Entry::Absent);
    assert!(node.apply(HOME).changes.restarts.contains(KUBELET));
}

#[test]
fn a_login_differs_by_its_address_its_ca_its_proxy_and_its_name() {
    let node = Node::joined();
    let home = node.login_after(HOME).unwrap();
    let mut through_proxy = home.clone();
    through_proxy.runtime.proxies.insert("HTTPS_PROXY".into(), "http://proxy.example.test".into());
    let mut renamed = home.clone();
    renamed.runtime.name = "renamed".into();
    let both_cas = entries([(CA, file(&format!("{CLUSTER_CA}{OTHER_CA}")))]);
    let with_both_cas = node.look(&both_cas, |disk| Login::of(&home.runtime, disk)).unwrap();
    for other in [node.login_after(MOVED_HOME).unwrap(), with_both_cas, through_proxy, renamed] {
        assert!(!other.is_same_as(&home));
    }
}

#[test]
fn there_is_no_login_without_a_kubeconfig_or_through_a_loop_of_links() {
    let node = Node::joined();
    let runtime = node.plan(HOME).runtime;
    let standalone = Runtime { kubeconfig: None, ..runtime.clone() };
    assert!(node.look(&Entries::new(), |disk| Login::of(&standalone, disk)).is_none());
    assert!(node.look(&entries([(CA, link("ca.crt"))]), |disk| Login::of(&runtime, disk)).is_none());
}

#[test]
fn a_refusal_keeps_its_cause_and_names_the_way_to_force_it() {
    let cause = Code::ApiUnreachable.found("cannot connect").evidence("refused");
    let refusal = login::judge_trial(None, Some(&cause)).unwrap_err();
    assert_eq!((refusal.code, refusal.evidence), (Code::ApiUnreachable, vec!["refused".to_owned()]));
    assert!(refusal.summary.ends_with(": cannot connect"));
    assert!(refusal.remedy.starts_with("Check cluster.api-server") && refusal.remedy.contains("apply --force"));
}

#[test]
fn a_login_that_fails_is_refused_unless_the_old_one_is_no_better() {
    let silence = Code::ApiUnreachable.found("no answer");
    let rejection = Code::TokenRejected.found("401");
    let no_token = Code::ExecFailed.found("the plugin failed");
    let cases = [
        (None, Some(&no_token), false),
        (Some(&silence), Some(&no_token), true),
        (None, None, true),
        (Some(&silence), None, true),
        (None, Some(&silence), false),
        (None, Some(&rejection), false),
        (Some(&silence), Some(&rejection), false),
        (Some(&silence), Some(&silence), true),
        (Some(&rejection), Some(&silence), true),
        (Some(&rejection), Some(&rejection), true),
    ];
    for (old, new, is_allowed) in cases {
        assert_eq!(login::judge_trial(old, new).is_ok(), is_allowed, "{old:?} {new:?}");
    }
}
