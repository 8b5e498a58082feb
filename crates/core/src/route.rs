//! The allow-list. What goes upstream is built here from fixed text, never copied from the request.

use crate::config::Proxy as Settings;
use hyper::{Method, Uri};
use std::borrow::Cow;
use url::form_urlencoded;

pub const OWN_PATH: &str = "/.kube-apiserver-healthcheck/healthz";
pub const PATHS: [&str; 3] = ["/healthz", "/readyz", "/livez"];

#[derive(Debug, PartialEq)]
pub enum Route {
    Own,
    /// A path and query. It is borrowed only for one of the three plain paths.
    Upstream(Cow<'static, str>),
    NotFound,
    WrongMethod,
}

/// Nothing that a server could decode, clean or redirect into another path.
fn is_check_name(name: &str) -> bool {
    let is_word = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    name.split('/').all(is_word)
}

pub fn route(method: &Method, uri: &Uri, settings: &Settings) -> Route {
    let path = uri.path();
    let known = PATHS.iter().find_map(|base| match path.strip_prefix(base)? {
        "" => Some(Cow::Borrowed(*base)),
        rest => {
            (settings.allow_single_checks && is_check_name(rest.strip_prefix('/')?)).then(|| path.to_owned().into())
        }
    });
    let mut target = match known {
        None if path != OWN_PATH => return Route::NotFound,
        _ if !matches!(*method, Method::GET | Method::HEAD) => return Route::WrongMethod,
        None => return Route::Own,
        Some(target) => target,
    };
    let mut separator = '?';
    for (name, value) in form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()) {
        let parameter = match &*name {
            "exclude" => format!("exclude={}", form_urlencoded::byte_serialize(value.as_bytes()).collect::<String>()),
            "verbose" if settings.allow_verbose => "verbose".into(),
            _ => continue,
        };
        *target.to_mut() += &format!("{}{parameter}", std::mem::replace(&mut separator, '&'));
    }
    Route::Upstream(target)
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::model::seeded())]
    #[test]
    fn nothing_but_health_goes_up(text in r"/(readyz|api)(/|\.\.|%2f|%2e|etcd|;){0,4}(\?(exclude=|verbose|a|&|;|%26|%3d|%0a){0,6})?", single: bool) {
        let settings = Settings { allow_single_checks: single, ..Settings::default() };
        if let Route::Upstream(target) = route(&Method::GET, &text.parse().unwrap(), &settings) {
            let url = url::Url::parse(&format!("https://a.test{target}")).unwrap();
            assert!(url.path() == "/readyz" || (single && url.path().starts_with("/readyz/etcd") && !url.path().contains(['%', ';'])), "{target}");
            assert!(url.query_pairs().all(|(name, _)| name == "exclude") && !target.contains(';'), "{target}");
        }
    }
}
