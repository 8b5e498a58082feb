//! Azure's instance document and scheduled events.

use crate::apply::seeded;
use nodestrap_core::cloud::azure::{document::Document, events};
use nodestrap_core::model::notice::{Impact, Source};
use proptest::prelude::*;
use serde_json::{Value, json};

fn document() -> Value {
    json!({
        "compute": {
            "vmId": "0f1e2d3c", "name": "pool_11", "vmSize": "Standard_D4s_v5", "location": "WestEurope", "zone": "2",
            "priority": "Spot", "vmScaleSetName": "pool", "userData": "aGk=",
            "resourceId": "/subscriptions/AB/resourcegroups/My-RG/providers/Microsoft.Compute/virtualMachines/Pool_11",
        },
        "network": {"interface": [{"ipv4": {"ipAddress": [{"privateIpAddress": "10.0.0.4"}]}}]},
    })
}

fn parsed(document: &Value) -> Document {
    Document::parse(document.to_string().as_bytes()).unwrap()
}

fn event(kind: &str, resources: &[&str]) -> Value {
    json!({
        "EventId": "e1", "EventType": kind, "EventStatus": "Scheduled", "Resources": resources,
        "NotBefore": "Wed, 02 Jan 2030 03:04:05 GMT",
    })
}

fn reply(events: &[Value]) -> Vec<u8> {
    json!({"DocumentIncarnation": 7, "Events": events}).to_string().into_bytes()
}

#[test]
fn only_the_subscription_and_the_group_are_lower_cased_in_the_provider_id() {
    assert_eq!(
        parsed(&document()).instance().unwrap().provider_id_template(),
        "azure:///subscriptions/ab/resourceGroups/my-rg/providers/Microsoft.Compute/virtualMachines/Pool_11"
    );
}

#[test]
fn only_a_known_priority_gives_a_lifecycle() {
    let lifecycle = |priority: Value| {
        let mut document = document();
        document["compute"]["priority"] = priority;
        parsed(&document).instance().ok().map(|instance| instance.lifecycle)
    };
    let lifecycles =
        [json!("Spot"), json!("Low"), json!("Regular"), json!(""), json!("Other"), json!(null)].map(lifecycle);
    assert_eq!(json!(lifecycles), json!(["spot", "spot", "on-demand", "on-demand", null, null]));
}

#[test]
fn a_document_that_lacks_any_field_is_no_answer() {
    for field in document()["compute"].as_object().unwrap().keys() {
        let mut partial = document();
        partial["compute"].as_object_mut().unwrap().remove(field);
        let partial = parsed(&partial);
        assert!(partial.instance().is_err() || partial.user_data().is_err(), "{field}");
    }
    let without_network = parsed(&json!({"compute": document()["compute"]}));
    assert!(without_network.instance().is_err() && without_network.readable_part().is_ok());
}

#[test]
fn each_kind_of_event_has_its_source_and_impact() {
    for (kind, source, impact) in [
        ("Preempt", Source::Spot, Impact::Stops),
        ("Terminate", Source::AutoScaling, Impact::Stops),
        ("Reboot", Source::Maintenance, Impact::Stops),
        ("Redeploy", Source::Maintenance, Impact::Stops),
        ("Freeze", Source::Maintenance, Impact::RunsOn),
    ] {
        let notice = events::parse(&reply(&[event(kind, &["vm"])]), "vm").unwrap().remove(0);
        assert_eq!((notice.source, notice.impact), (source, impact), "{kind}");
        assert_eq!(notice.time.unwrap().to_string(), "2030-01-02T03:04:05Z");
    }
}

#[test]
fn an_eviction_counts_without_its_time_but_a_restart_does_not() {
    let without_time = |kind| {
        let mut event = event(kind, &["vm"]);
        event["NotBefore"] = json!("");
        events::parse(&reply(&[event]), "vm")
    };
    assert_eq!(without_time("Preempt").unwrap()[0].to_string(), "spot notice: preempt");
    assert_eq!(without_time("Reboot"), None);
}

#[test]
fn a_garbled_event_hides_no_other_and_is_no_all_clear() {
    let count = |events: &[Value]| events::parse(&reply(events), "vm").map(|notices| notices.len());
    assert_eq!(count(&[json!({"EventType": "Preempt"}), event("Reboot", &["vm"])]), Some(1));
    assert_eq!(count(&[json!({"EventType": "Preempt"})]), None);
    assert_eq!(count(&[json!({"Resources": ["other"]})]), Some(0));
}

#[test]
fn only_an_event_that_waits_for_this_vm_alone_may_be_approved() {
    let own = event("Reboot", &["VM"]);
    let notice = events::parse(&reply(std::slice::from_ref(&own)), "vm").unwrap().remove(0);
    let may_approve = |event: Value| events::waits_only_for(&reply(&[event]), &notice, "vm").unwrap();
    assert!(may_approve(own.clone()));
    assert!(!may_approve(event("Reboot", &["vm", "other"])));
    for (field, value) in [("EventStatus", "Started"), ("EventId", "e2")] {
        let mut changed = own.clone();
        changed[field] = json!(value);
        assert!(!may_approve(changed), "{field}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_cut_reply_is_never_an_answer(cut: prop::sample::Index) {
        let (events, document) = (reply(&[event("Preempt", &["vm"])]), document().to_string());
        prop_assert_eq!(events::parse(&events[..cut.index(events.len())], "vm"), None);
        prop_assert!(Document::parse(&document.as_bytes()[..cut.index(document.len())]).is_err());
    }
}
