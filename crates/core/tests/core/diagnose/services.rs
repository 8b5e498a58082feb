use nodestrap_core::apply::units::UnitState;
use nodestrap_core::config::applied::Service;
use nodestrap_core::diagnose::services::service_problem;
use nodestrap_core::model::finding::Severity;
use nodestrap_core::state::Outcome;

/// The severity of what is found of a service on a node of this lifecycle, or on one that was never applied.
fn found(service: Service, active: &str, enabled: bool, lifecycle: Option<&str>) -> Option<Severity> {
    let unit = UnitState { load: "loaded".to_owned(), active: active.to_owned(), enabled, ..UnitState::default() };
    let current = lifecycle.map(|lifecycle| {
        let mut generation = crate::apply::generation(1, "text", Outcome::Good);
        generation.runtime.lifecycle = Some(lifecycle.to_owned());
        generation
    });
    service_problem(service, &unit, current.as_ref()).map(|finding| finding.severity)
}

#[test]
fn a_stopped_agent_is_an_error_only_on_a_spot_node() {
    assert_eq!(found(Service::Agent, "inactive", false, Some("spot")), Some(Severity::Error));
    assert_eq!(found(Service::Agent, "active", true, Some("spot")), None);
    assert_eq!(found(Service::Agent, "inactive", true, Some("on-demand")), Some(Severity::Warning));
    assert_eq!(found(Service::Agent, "inactive", false, Some("on-demand")), None);
    assert_eq!(found(Service::Agent, "inactive", true, None), None);
}

#[test]
fn the_other_services_count_only_once_they_have_failed() {
    for service in [Service::Proxy, Service::Labeler] {
        assert_eq!(found(service, "inactive", true, Some("spot")), None);
        assert_eq!(found(service, "failed", false, None), Some(Severity::Error));
    }
}
