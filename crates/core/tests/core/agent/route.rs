//! The proxy's allow-list.

use nodestrap_core::config::Proxy;
use nodestrap_core::route::{Route, route};
use std::borrow::Cow;

const OWN: &str = "/.kube-apiserver-healthcheck/healthz";
const OTHER_PATHS: &str = r"
    / * /api /metrics /version /api/v1/secrets /api/healthz /healthzz /HEALTHZ /healthz/ //healthz
    /./healthz /%68ealthz /healthz%00 /healthz%20 /healthz%3fverbose /healthz;a /healthz. /healthz\..\api /héalthz
    /healthz/.. /healthz/../api /healthz/%2e%2e/api /healthz/.%2e/api /healthz%2f..%2fapi /healthz/%252e%252e/api
    /healthz/..;/api /healthz/%c0%ae%c0%ae/api /readyz/etcd/../../api /readyz/etcd%2f..%2f..%2fapi /readyz//etcd
    /readyz/etcd/ /readyz/./etcd /readyz/etcd\..\..\api /readyz/etcd%0d%0aA:b /readyz/etcd;a /readyzetcd
    /.kube-apiserver-healthcheck/../api /.kube-apiserver-healthcheck/readyz";

fn upstream(target: &'static str) -> Route {
    Route::Upstream(target.into())
}

#[test]
fn the_three_paths_go_up_without_an_allocation_and_the_proxy_s_own_does_not() {
    for method in ["GET", "HEAD"] {
        for path in ["/healthz", "/readyz", "/livez"] {
            let routed = route(method, path, None, &Proxy::default());
            assert_eq!(routed, upstream(path));
            assert!(matches!(routed, Route::Upstream(Cow::Borrowed(_))));
        }
        assert_eq!(route(method, OWN, None, &Proxy::default()), Route::Own);
    }
}

#[test]
fn no_other_path_goes_up_however_it_is_encoded() {
    let widened = Proxy { allow_single_checks: true, allow_verbose: true, ..Proxy::default() };
    for path in OTHER_PATHS.split_whitespace() {
        assert_eq!(route("GET", path, None, &Proxy::default()), Route::NotFound, "{path}");
        assert_eq!(route("GET", path, None, &widened), Route::NotFound, "{path}");
    }
}

#[test]
fn other_methods_are_refused_on_the_paths_that_exist() {
    for method in ["POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "CONNECT", "get"] {
        let routes = ["/readyz", OWN, "/api"].map(|path| route(method, path, None, &Proxy::default()));
        assert_eq!(routes, [Route::WrongMethod, Route::WrongMethod, Route::NotFound], "{method}");
    }
}

#[test]
fn of_the_query_only_exclude_goes_up() {
    let cases = [
        ("", "/readyz"),
        ("verbose&watch=1&timeout=1s&%76erbose=1", "/readyz"),
        ("Exclude=a&exclude[]=a&exclude%00=a&xexclude=a&a=1;exclude=b", "/readyz"),
        ("exclude=etcd&verbose=1&exclude=etcd-readiness", "/readyz?exclude=etcd&exclude=etcd-readiness"),
        ("%65xclude=poststarthook/a", "/readyz?exclude=poststarthook%2Fa"),
        ("exclude=a%26verbose%3d1", "/readyz?exclude=a%26verbose%3D1"),
        ("exclude=a;verbose", "/readyz?exclude=a%3Bverbose"),
        ("exclude=a%0d%0aB:%20c", "/readyz?exclude=a%0D%0AB%3A+c"),
    ];
    for (query, target) in cases {
        assert_eq!(route("GET", "/readyz", Some(query), &Proxy::default()), upstream(target), "{query}");
    }
}

#[test]
fn verbose_and_single_checks_each_need_their_setting() {
    let verbose = Proxy { allow_verbose: true, ..Proxy::default() };
    let single_checks = Proxy { allow_single_checks: true, ..Proxy::default() };
    assert_eq!(route("GET", "/livez", Some("verbose=1"), &verbose), upstream("/livez?verbose"));
    assert_eq!(route("GET", "/livez", Some("verbose=1"), &single_checks), upstream("/livez"));
    for check in ["/readyz/etcd", "/livez/poststarthook/rbac/bootstrap-roles", "/healthz/a_b.c"] {
        assert_eq!(route("GET", check, None, &single_checks), upstream(check));
        assert_eq!(route("GET", check, None, &verbose), Route::NotFound);
    }
}
