//! The proxy's allow-list. What goes to the API server is built here from fixed text and checked parts; it is never a
//! copy of the request.

use crate::config::Proxy as Settings;
use std::borrow::Cow;
use url::form_urlencoded;

/// The proxy's own health check, which does not involve the API server.
pub const OWN_PATH: &str = "/.kube-apiserver-healthcheck/healthz";
/// The API server's health endpoints.
pub const PATHS: [&str; 3] = ["/healthz", "/readyz", "/livez"];

/// What the proxy does with a request.
#[derive(Debug, PartialEq)]
pub enum Route {
    /// Say that the proxy itself is alive.
    Own,
    /// Ask the API server for this path and query. One of the plain `PATHS` is borrowed, so the usual probe allocates
    /// nothing.
    Upstream(Cow<'static, str>),
    NotFound,
    WrongMethod,
}

/// Routes a request. `path` and `query` are as the caller sent them, not decoded.
pub fn route(method: &str, path: &str, query: Option<&str>, settings: &Settings) -> Route {
    let upstream_path = allowed_path(path, settings);
    if upstream_path.is_none() && path != OWN_PATH {
        return Route::NotFound;
    }
    if !matches!(method, "GET" | "HEAD") {
        return Route::WrongMethod;
    }
    let Some(mut target) = upstream_path else { return Route::Own };
    if let Some(query) = query {
        append_allowed_parameters(&mut target, query, settings);
    }
    Route::Upstream(target)
}

/// The path to ask for, if it is a health endpoint or, where those are allowed, a single check below one.
fn allowed_path(path: &str, settings: &Settings) -> Option<Cow<'static, str>> {
    for endpoint in PATHS {
        let Some(rest) = path.strip_prefix(endpoint) else { continue };
        if rest.is_empty() {
            return Some(Cow::Borrowed(endpoint));
        }
        if settings.allow_single_checks && rest.strip_prefix('/').is_some_and(is_check_name) {
            return Some(Cow::Owned(path.to_owned()));
        }
    }
    None
}

/// Whether a name holds nothing that a server could decode, clean or redirect into another path.
fn is_check_name(name: &str) -> bool {
    name.split('/').all(|segment| {
        let starts_plainly = segment.starts_with(|c: char| c.is_ascii_alphanumeric());
        starts_plainly && segment.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    })
}

/// Adds the query's `exclude` parameters, encoded afresh, and `verbose` where it is allowed. Others are left out.
fn append_allowed_parameters(target: &mut Cow<'static, str>, query: &str, settings: &Settings) {
    let mut separator = '?';
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        let parameter = match &*name {
            "exclude" => {
                let encoded: String = form_urlencoded::byte_serialize(value.as_bytes()).collect();
                format!("exclude={encoded}")
            }
            "verbose" if settings.allow_verbose => "verbose".to_owned(),
            _ => continue,
        };
        let text = target.to_mut();
        text.push(separator);
        text.push_str(&parameter);
        separator = '&';
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::model::seeded())]
    #[test]
    fn nothing_but_health_goes_up(
        path in r"/(readyz|api)(/|\.\.|%2f|%2e|etcd|;){0,4}",
        query in r"(exclude=|verbose|a|&|;|%26|%3d|%0a){0,6}",
        allow_single_checks: bool,
    ) {
        let settings = Settings { allow_single_checks, ..Settings::default() };
        if let Route::Upstream(target) = route("GET", &path, Some(query.as_str()), &settings) {
            let url = url::Url::parse(&format!("https://a.test{target}")).unwrap();
            let is_single_check = url.path().starts_with("/readyz/etcd") && !url.path().contains(['%', ';']);
            assert!(url.path() == "/readyz" || (allow_single_checks && is_single_check), "{target}");
            assert!(url.query_pairs().all(|(name, _)| name == "exclude"), "{target}");
            assert!(!target.contains(';'), "{target}");
        }
    }
}
