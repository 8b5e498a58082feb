//! Which kubelets a cluster's API servers take, by Kubernetes' version skew policy.

use super::seeded;
use nodestrap_core::apply::skew::{Server, check, endpoints, offered_version};
use nodestrap_core::model::version::Version;
use proptest::prelude::*;
use serde_json::json;

fn refusal(kubelet: u32, servers: &[u32]) -> Option<String> {
    let server = |&minor: &u32| Server { address: format!("server-{minor}"), version: Version::new(1, minor, 0) };
    let servers: Vec<Server> = servers.iter().map(server).collect();
    check(Version::new(1, kubelet, 9), &servers).map(|finding| finding.summary)
}

#[test]
fn the_oldest_server_limits_how_new_kubelet_may_be_and_the_newest_how_old() {
    assert!(refusal(31, &[31, 30, 31]).unwrap().contains("newer than the API server at server-30"));
    assert!(refusal(30, &[33, 34]).unwrap().contains("too far behind the API server at server-34"));
    assert_eq!(refusal(30, &[30, 31, 33]), None);
    assert_eq!(refusal(34, &[]), None);
}

#[test]
fn a_server_that_emulates_an_older_version_counts_as_that() {
    let offered = |minor: &str| offered_version(&json!({"gitVersion": "v1.34.3-eks-1", "emulationMinor": minor}));
    assert_eq!(offered("33"), Some(Version::new(1, 33, 0)));
    assert_eq!(offered("34"), Some(Version::new(1, 34, 3)));
    assert_eq!(offered_version(&json!({"kind": "Status"})), None);
}

#[test]
fn endpoints_that_are_no_addresses_are_passed_over() {
    let addresses = json!([{"ip": "192.0.2.1"}, {"ip": "2001:db8::1"}, {"ip": "a name"}, {}]);
    let subsets = [6443, 70000].map(|port| json!({"addresses": addresses, "ports": [{"port": port}]}));
    let found: Vec<String> = endpoints(&json!({"subsets": subsets})).iter().map(ToString::to_string).collect();
    assert_eq!(found, ["192.0.2.1:6443", "[2001:db8::1]:6443"]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_kubelet_is_taken_only_if_every_server_takes_it(
        kubelet in 25..40u32,
        servers in proptest::collection::vec(25..40u32, 0..5),
    ) {
        let fits_all = servers.iter().all(|server| (kubelet..=kubelet + 3).contains(server));
        prop_assert_eq!(refusal(kubelet, &servers).is_none(), fits_all);
    }
}
