//! Which HTTP proxy a Go program, such as kubelet, picks for a URL. Our own clients follow the same rule.

use std::{collections::BTreeMap, net::IpAddr};
use url::{Host, Url};

pub type Environment = BTreeMap<String, String>;

pub fn is_proxy_variable(name: &str) -> bool {
    name.to_lowercase().ends_with("_proxy")
}

fn variable<'a>(environment: &'a Environment, name: &str) -> Option<&'a str> {
    [name.to_uppercase(), name.to_lowercase()]
        .iter()
        .find_map(|name| environment.get(name).filter(|value| !value.is_empty()))
        .map(String::as_str)
}

pub fn is_local(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

pub fn proxy_for(environment: &Environment, url: &Url) -> Option<Url> {
    let proxy = variable(environment, &format!("{}_proxy", url.scheme()))?;
    let (name, address) = match url.host()? {
        Host::Domain(name) => (name.to_owned(), None),
        Host::Ipv4(address) => (address.to_string(), Some(IpAddr::from(address))),
        Host::Ipv6(address) => (format!("[{address}]"), Some(IpAddr::from(address))),
    };
    let port = format!(":{}", url.port_or_known_default()?);
    let exempts = |entry: &str| {
        let entry = entry.trim().to_lowercase();
        let host = entry.strip_suffix(&port).unwrap_or(&entry);
        match address {
            _ if entry == "*" || host == name => true,
            Some(address) => {
                host.parse() == Ok(address) || host.parse::<ipnet::IpNet>().is_ok_and(|range| range.contains(&address))
            }
            None => !host.is_empty() && name.ends_with(&format!(".{}", host.trim_start_matches(['*', '.']))),
        }
    };
    if is_local(url) || variable(environment, "no_proxy").unwrap_or("").split(',').any(exempts) {
        return None;
    }
    Url::parse(&if proxy.contains("://") { proxy.to_owned() } else { format!("http://{proxy}") }).ok()
}

/// Says so if kubelet will reach this server through a proxy.
pub fn warning(environment: &Environment, server: &str) -> Option<super::finding::Finding> {
    let url: Url = server.parse().ok()?;
    let (proxy, host) = (proxy_for(environment, &url)?, url.host_str()?);
    let finding =
        super::finding::Code::ProxyInTheWay.found(format!("kubelet will reach {server} through the proxy {proxy}"));
    Some(
        finding
            .remedy(format!("If that is not meant, add {host} to NO_PROXY; an address range does not match a name.")),
    )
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
