//! The proxy's Prometheus metrics. They are built at each scrape from the proxy's plain counters, so that a probe pays
//! for no lock and no hash of a label.

use super::Proxy;
use crate::service::metrics::Labelled;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

/// The metrics as they are now. The encoder adds `_total` to a counter's name, and a full stop to the help.
pub(super) fn collect(proxy: &Proxy) -> Registry {
    let mut registry = Registry::with_prefix("nodestrap_proxy");

    let requests = Labelled::<String, Counter>::default();
    for (status, count) in proxy.replies_by_status.borrow().iter() {
        requests.get_or_create(&[("code", status.to_string())]).inc_by(*count);
    }
    registry.register("requests", "Probes answered", requests);

    let upstream_requests = ConstCounter::new(proxy.upstream.requests_sent());
    registry.register("upstream_requests", "Requests sent to the API server", upstream_requests);

    let healthy = Labelled::<&'static str, Gauge>::default();
    for (path, is_healthy) in proxy.upstream.health_by_path() {
        healthy.get_or_create(&[("path", path)]).set(i64::from(is_healthy));
    }
    registry.register("upstream_healthy", "Whether the last answer was a success", healthy);

    let expiry = Labelled::<&'static str, Gauge>::default();
    for (role, cert) in proxy.certs.borrow().by_role() {
        expiry.get_or_create(&[("role", role)]).set(cert.not_after.as_second());
    }
    registry.register("certificate_expiry_seconds", "When each certificate ends, since 1970", expiry);

    registry
}
