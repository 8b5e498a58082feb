//! Which HTTP proxy a Go program, such as kubelet, picks for a URL. Our own clients follow the same rule.

use super::finding::{Code, Finding};
use ipnet::IpNet;
use std::{collections::BTreeMap, net::IpAddr};
use url::{Host, Url};

/// Environment variables by name.
pub type Environment = BTreeMap<String, String>;

/// Whether this is `HTTPS_PROXY`, `no_proxy` or the like.
pub fn is_proxy_variable(name: &str) -> bool {
    name.to_lowercase().ends_with("_proxy")
}

/// The value of a variable in either spelling. Upper case wins, and an empty value counts as none.
fn variable<'a>(environment: &'a Environment, name: &str) -> Option<&'a str> {
    let value_of = |spelling: String| environment.get(&spelling).filter(|value| !value.is_empty());
    let value = value_of(name.to_uppercase()).or_else(|| value_of(name.to_lowercase()))?;
    Some(value.as_str())
}

/// Whether the URL names this machine's loopback, which is never reached through a proxy.
pub fn is_local(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// The proxy through which a program with this environment reaches `url`, or none if it connects directly.
pub fn proxy_for(environment: &Environment, url: &Url) -> Option<Url> {
    let proxy = variable(environment, &format!("{}_proxy", url.scheme()))?;
    let destination = Destination::of(url)?;
    let no_proxy = variable(environment, "no_proxy").unwrap_or_default();
    let is_exempt = no_proxy.split(',').any(|entry| destination.is_exempted_by(entry));
    if is_exempt || is_local(url) {
        return None;
    }
    let with_scheme = if proxy.contains("://") { proxy.to_owned() } else { format!("http://{proxy}") };
    Url::parse(&with_scheme).ok()
}

/// The parts of a URL that `NO_PROXY` is compared with.
struct Destination {
    /// As in a URL, so an IPv6 address has its brackets.
    host: String,
    /// Set if the host is an address and not a name.
    address: Option<IpAddr>,
    port: u16,
}

impl Destination {
    fn of(url: &Url) -> Option<Self> {
        let port = url.port_or_known_default()?;
        Some(match url.host()? {
            Host::Domain(name) => Self { host: name.to_owned(), address: None, port },
            Host::Ipv4(address) => Self { host: address.to_string(), address: Some(address.into()), port },
            Host::Ipv6(address) => Self { host: format!("[{address}]"), address: Some(address.into()), port },
        })
    }

    /// Whether one entry of `NO_PROXY` covers this destination. It may be `*`, an address, an address range or a
    /// domain, with or without a port. Names are never resolved, so a range covers no name.
    fn is_exempted_by(&self, entry: &str) -> bool {
        let entry = entry.trim().to_lowercase();
        // Only this destination's port is taken off. An entry for another port thus fails every comparison below.
        let own_port = format!(":{}", self.port);
        let pattern = entry.strip_suffix(&own_port).unwrap_or(&entry);
        if entry == "*" || pattern == self.host {
            return true;
        }
        if let Some(address) = self.address {
            let is_in_range = pattern.parse::<IpNet>().is_ok_and(|range| range.contains(&address));
            return is_in_range || pattern.parse() == Ok(address);
        }
        // `example.test`, `.example.test` and `*.example.test` all cover the names below that domain.
        let domain = pattern.trim_start_matches(['*', '.']);
        !pattern.is_empty() && self.host.ends_with(&format!(".{domain}"))
    }
}

/// A finding if kubelet, with this environment, will reach its API server through a proxy.
pub fn warning(environment: &Environment, server: &str) -> Option<Finding> {
    let url: Url = server.parse().ok()?;
    let proxy = proxy_for(environment, &url)?;
    let host = url.host_str()?;
    let summary = format!("kubelet will reach {server} through the proxy {proxy}");
    let remedy = format!("If that is not meant, add {host} to NO_PROXY; an address range does not match a name.");
    Some(Code::ProxyInTheWay.found(summary).remedy(remedy))
}

#[test]
fn a_range_exempts_addresses_but_not_names() {
    let proxied = |no_proxy: &str, url: &str| {
        let environment =
            [("HTTPS_PROXY".into(), "proxy.test:3128".into()), ("no_proxy".into(), no_proxy.into())].into();
        proxy_for(&environment, &url.parse().unwrap()).is_some()
    };
    assert!(proxied("10.0.0.0/8", "https://api.example.test"));
    assert!(!proxied("10.0.0.0/8", "https://10.0.0.5:6443"));
    assert!(!proxied("x, Example.test", "https://api.example.test"));
    assert!(!proxied("api.example.test:443", "https://api.example.test"));
    assert!(proxied("api.example.test:80,ample.test", "https://api.example.test"));
    assert!(proxied(".example.test", "https://example.test"));
    assert!(!proxied("", "https://127.0.0.1") && !proxied("", "http://a.test"));
}
