//! Coverage-guided fuzzing of every parser that nodestrap has of its own. `TARGET` chooses one; see `run`.

#![no_main]

use nodestrap_core::cloud::aws::notices;
use nodestrap_core::components::{Build, checksums};
use nodestrap_core::config::{self, layer, user_data};
use nodestrap_core::diagnose::logs;
use nodestrap_core::image::resolver::{ArchRule, Resolver, Rewrite, Style};
use nodestrap_core::image::{self, challenge};
use nodestrap_core::{model, route, unit};
use std::sync::LazyLock;

static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("TARGET").expect("TARGET is set"));
static RULES: LazyLock<Resolver> = LazyLock::new(|| {
    let rewrite = |from: &str, to: &str| Rewrite { from: from.into(), to: to.into() };
    let arch = |name: &str, style| ArchRule { name: name.into(), style };
    let arch_rules = [arch("a.io/x", Style::TagSuffix), arch("a.io/y", Style::NameSuffix)];
    Resolver::new("arm64", &[rewrite("*", "m.test"), rewrite("a.io", "[::1]:5/a")], &arch_rules, &[]).unwrap()
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = &*String::from_utf8_lossy(bytes);
    match TARGET.as_str() {
        "config" => config(bytes, text),
        "unit" => unit(text),
        "image" => image(bytes, text),
        "log" => drop((logs::judge(text.as_bytes()), model::secret::redact_file(text))),
        "reply" => reply(bytes, text),
        other => panic!("there is no target {other}"),
    }
});

/// User data, TOML, NodeConfig, `--set`, and the checks on the result.
fn config(bytes: &[u8], text: &str) {
    let _ = layer::Layer::from_setting(text);
    let layers = user_data::layers("input", bytes, user_data::Untyped::IsConfig);
    if let Ok(config) = layers.and_then(|layers| config::merge::merge(&layers)) {
        config::show::as_toml(&config);
    }
}

/// Unit files, environment files, quoting and kubelet's arguments.
fn unit(text: &str) {
    let files = [("/etc/systemd/system/k.service".into(), text.into()), ("/e".into(), text.into())].into();
    let arguments = unit::service::Service::merge("k.service", &files).arguments();
    model::args::Args::parse(arguments.into_iter().map(|argument| argument.value));
    assert_eq!(unit::env_file::parse(&unit::env_file::line("K", text)), [("K".to_owned(), text.to_owned())]);
    let quoted = unit::words::argument(text, false);
    assert_eq!(unit::words::split(&quoted)[0].text.replace("%%", "%"), text);
}

/// References and manifests. What was rewritten must parse, and be left alone the second time.
fn image(bytes: &[u8], text: &str) {
    image::pattern::covers(text, &"a.b.test:5000/team/web".parse().unwrap());
    if let Ok(once) = RULES.resolve(text) {
        assert_eq!(RULES.resolve(&once.to_string()), Ok(once));
    }
    if let Ok(once) = image::manifest::rewrite("m", bytes, &RULES, &["extra".into()]) {
        let twice = image::manifest::rewrite("m", once.text.as_bytes(), &RULES, &["extra".into()]).unwrap();
        assert_eq!(twice.text, once.text);
    }
}

/// The small formats that arrive from outside.
fn reply(bytes: &[u8], text: &str) {
    let _ = checksums::hash_in(bytes, "runc.amd64");
    let _ = Build::holding(text);
    let _ = (model::text::decode(bytes), text.parse::<model::label::Taint>(), model::version::Version::find(text));
    let _ = (model::kubeconfig::Kubeconfig::parse(text, "/k"), model::cert::Cert::from_data(text));
    challenge::bearer_challenge(text);
    for source in model::notice::Source::ALL {
        notices::parse(source, text);
    }
    let settings = config::Proxy { allow_single_checks: true, ..Default::default() };
    // The proxy's server has parsed the request's target with this same type.
    let Ok(uri) = text.parse::<http::Uri>() else { return };
    if let route::Route::Upstream(target) = route::route("GET", uri.path(), uri.query(), &settings) {
        let url = url::Url::parse(&format!("https://a.test{target}")).unwrap();
        assert!(route::PATHS.iter().any(|path| url.path().starts_with(path)));
        assert!(url.query_pairs().all(|(name, _)| name == "exclude"));
    }
}
