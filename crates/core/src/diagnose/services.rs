//! Whether nodestrap's own services run where the node needs them.

use crate::apply::units::UnitState;
use crate::config::applied::Service;
use crate::model::finding::{Code, Finding, Severity};
use crate::state::Generation;

/// Reports a service that has failed, and an agent that does not run on an applied node. `current` is its generation.
pub fn service_problem(service: Service, state: &UnitState, current: Option<&Generation>) -> Option<Finding> {
    let unit = service.unit();
    if state.has_crashed() {
        let finding = Code::ServiceDown.found(format!("{unit} has failed"));
        return Some(finding.remedy(format!("See `journalctl -b -u {unit}` for its reason, and restart it.")));
    }
    if service != Service::Agent || !state.is_loaded() || !state.is_inactive() {
        return None;
    }
    let remedy = format!("Run `systemctl enable --now {unit}`.");
    if current?.runtime.lifecycle.as_deref() == Some("spot") {
        let summary = format!("{unit} is not running, so this spot node will not be drained before it goes");
        return Some(Code::ServiceDown.found(summary).remedy(remedy));
    }
    // Elsewhere an operator may well do without the agent, and says so by disabling it.
    let summary = format!("{unit} is enabled but not running");
    state.enabled.then(|| Code::ServiceDown.found(summary).remedy(remedy).severity(Severity::Warning))
}
