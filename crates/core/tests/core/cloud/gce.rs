//! Compute Engine's metadata keys and notices.

use crate::apply::seeded;
use nodestrap_core::cloud::gce::{keys::Values, notices};
use nodestrap_core::model::notice::Impact;
use proptest::prelude::*;

const UPCOMING: &str = r#"{"windowStartTime": "2030-01-02T03:04:05Z", "windowEndTime": "2030-01-02T07:04:05+00:00"}"#;
const SHUTDOWN: &str =
    r#"{"stopState": "PENDING_STOP", "maxDuration": "600", "requestTimestamp": "2030-01-02T03:04:05Z"}"#;
const REQUIRED: [(&str, &str); 7] = [
    ("instance/id", "12345678901234567891"),
    ("instance/name", "web-1"),
    ("instance/machine-type", "projects/123/machineTypes/e2-medium"),
    ("instance/zone", "projects/123/zones/us-central1-a"),
    ("project/project-id", "my-proj"),
    ("instance/network-interfaces/0/ip", "10.0.0.4"),
    ("instance/scheduling/preemptible", "FALSE"),
];

fn values(changes: &[(&'static str, &str)]) -> Values {
    Values(REQUIRED.iter().chain(changes).map(|(key, value)| (*key, value.to_string())).collect())
}

#[test]
fn a_key_that_is_missing_empty_or_garbled_is_no_answer() {
    assert_eq!(values(&[]).instance().unwrap().lifecycle, "on-demand");
    for (key, _) in REQUIRED {
        let mut without = values(&[]);
        without.0.remove(key);
        for wrong in [without, values(&[(key, "")]), values(&[(key, "<html>an/error</html>")])] {
            assert!(wrong.instance().is_err(), "{key}");
        }
    }
}

#[test]
fn either_key_makes_a_spot_instance() {
    for change in [("instance/scheduling/preemptible", "TRUE"), ("instance/scheduling/provisioning-model", "SPOT")] {
        assert_eq!(values(&[change]).instance().unwrap().lifecycle, "spot");
    }
}

#[test]
fn an_instance_may_have_only_an_ipv6_address() {
    let changes =
        [("instance/network-interfaces/0/ip", ""), ("instance/network-interfaces/0/ipv6s", "fd20:1::/96\nfd20:2::\n")];
    let instance = values(&changes).instance().unwrap();
    assert_eq!((instance.ipv4, instance.ipv6), (None, "fd20:1::".parse().ok()));
}

#[test]
fn upcoming_maintenance_stops_only_a_vm_that_does_not_migrate() {
    let notice = notices::upcoming_maintenance(UPCOMING).unwrap().remove(0);
    assert_eq!(notice.until.unwrap().to_string(), "2030-01-02T07:04:05Z");
    let impact = |policy| notices::under_policy(notice.clone(), policy).map(|notice| notice.impact);
    assert_eq!(["TERMINATE", "MIGRATE", ""].map(impact), [Some(Impact::Stops), Some(Impact::RunsOn), None]);
    assert_eq!(notices::upcoming_maintenance("NONE"), Some(Vec::new()));
}

#[test]
fn only_one_503_means_that_no_maintenance_is_due() {
    assert!(notices::tells_of_no_maintenance(r#"{"error": "No notifications have been received yet"}"#));
    assert!(!notices::tells_of_no_maintenance(r#"{"error": "overloaded"}"#));
}

#[test]
fn a_graceful_shutdown_ends_at_its_limit() {
    assert_eq!(
        notices::graceful_shutdown(SHUTDOWN).unwrap()[0].to_string(),
        "auto-scaling notice: stop at 2030-01-02T03:14:05Z"
    );
    assert_eq!(notices::graceful_shutdown(r#"{"stopState": "UNSPECIFIED"}"#), Some(Vec::new()));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_cut_reply_is_never_an_answer(cut: prop::sample::Index) {
        let start = |text: &'static str| &text[..cut.index(text.len())];
        prop_assert_eq!(notices::preemption(start("FALSE")), None);
        prop_assert_eq!(notices::maintenance_event(start("TERMINATE_ON_HOST_MAINTENANCE")), None);
        prop_assert_eq!(notices::upcoming_maintenance(start(UPCOMING)), None);
        prop_assert_eq!(notices::graceful_shutdown(start(SHUTDOWN)), None);
    }
}
