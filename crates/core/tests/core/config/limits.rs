//! Both sides of each limit on a config source.

use super::{accepted, assert_refused, gzip, mime};
use nodestrap_core::config::layer::{Layer, check_size};
use nodestrap_core::config::user_data::TOML_TYPE;
use nodestrap_core::model::text::base64;
use serde_json::{Value, json};

fn reads(toml: &str) -> bool {
    Layer::from_toml("a", toml).is_ok()
}

#[test]
fn toml_nests_64_levels() {
    // `kubelet.config.a` takes three of the levels.
    let nested = |lists: usize| format!("kubelet.config.a = {}1{}", "[".repeat(lists), "]".repeat(lists));
    assert!(reads(&nested(61)));
    assert_refused(nested(62), "nested deeper than the limit of 64 levels");
    assert_refused(nested(1000), "(the limit is 64 levels)");
}

#[test]
fn toml_holds_50_000_values_with_keys_of_1024_bytes() {
    // The two tables and the list are values too.
    let list = |items: usize| format!("kubelet.config.a = [{}]", "1,".repeat(items));
    assert!(reads(&list(49_997)));
    assert!(!reads(&list(49_998)));

    let key = |bytes: usize| format!("kubelet.config.{} = 1", "k".repeat(bytes - "kubelet.config.".len()));
    assert!(reads(&key(1024)));
    assert!(!reads(&key(1025)));
}

#[test]
fn separators_are_counted_before_parsing_except_in_comments() {
    // The key's dot and the `=` are two more.
    let name = |dots: usize| format!("# ...\nnode.name = '{}'", ".".repeat(dots));
    assert!(reads(&name(399_998)));
    assert!(!reads(&name(399_999)));
}

#[test]
fn the_layers_of_one_source_share_the_limit_on_values() {
    let list = |items: usize| Value::from(vec![1; items]);
    assert!(check_size("a", [&list(24_999), &list(24_999)]).is_ok());
    assert!(check_size("a", [&list(24_999), &list(25_000)]).is_err());

    // Each name counts with the dot before it.
    let keyed = |bytes: usize| {
        let name = "k".repeat(bytes);
        json!({"a": [{name: 1}]})
    };
    assert!(check_size("a", [&keyed(1021)]).is_ok());
    assert!(check_size("a", [&keyed(1022)]).is_err());
}

#[test]
fn a_config_may_be_wrapped_12_times() {
    let wrapped = |times: usize| (0..times).fold(b"#".to_vec(), |inner, _| gzip(inner));
    accepted(wrapped(12));
    assert_refused(wrapped(13), "the limit of 12 layers");
}

#[test]
fn gzip_unpacks_to_4_mib_in_one_stream_and_8_mib_in_all() {
    // The members of a stream are unpacked one after another, so 64 of 64 KiB make 4 MiB.
    let full = gzip("#!".repeat(32 * 1024)).repeat(64);
    assert_refused([full.clone(), gzip("#")].concat(), "larger than 4 MiB");

    let full = base64(&full);
    let one_byte = base64(&gzip("#"));
    let parts = [(TOML_TYPE, full.as_str()), (TOML_TYPE, full.as_str()), (TOML_TYPE, one_byte.as_str())];
    assert_refused(mime(&parts), "config (part 3): larger than 4 MiB");
}

#[test]
fn a_message_has_a_limit_on_parts_sections_and_boundary_lines() {
    // The allowance is 1024 parts and 12 wrappings, of which the message itself takes one.
    let parts = |count: usize| mime(&vec![(TOML_TYPE, "#"); count]);
    accepted(parts(1035));
    assert_refused(parts(1036), "the limit of 1024 parts");

    // The message's own header names one section, and its one part has two boundary lines.
    let script = |line: &str, count: usize| mime(&[("text/x-shellscript", &line.repeat(count))]);
    accepted(script("Multipart/\n", 63));
    assert_refused(script("Multipart/\n", 64), "the limit of 64 multipart sections");
    accepted(script("--x\n", 4094));
    assert_refused(script("--x\n", 4095), "the limit of 1024 parts");
}
