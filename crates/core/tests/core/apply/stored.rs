//! The state file, as docs/state.md describes it.

use super::{
    DROP_IN, OUTCOMES, elsewhere, entries, file, file_with, finding_in, generation, here, link, machine, pending,
    seeded, state_of,
};
use nodestrap_core::model::finding::Code;
use nodestrap_core::state::known_versions::ProgramFile;
use nodestrap_core::state::{
    Contents, Entries, Entry, OlderCredentials, Outcome, Pending, State, names_only_other_machines,
};
use serde_json::{Value, json};
use std::collections::BTreeMap;

const FORMAT_1: &str = include_str!("../../../../../tests/state/format-1/root/var/lib/nodestrap/state.json");
/// The SHA-256 of "abc", from FIPS 180.
const ABC_HASH: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

fn format_1() -> Value {
    serde_json::from_str(FORMAT_1).unwrap()
}

#[track_caller]
fn parsed(stored: &Value) -> State {
    State::parse(stored.to_string().as_bytes()).unwrap()
}

#[track_caller]
fn refusal(text: &str) -> Code {
    finding_in(State::parse(text.as_bytes()).unwrap_err()).code
}

#[track_caller]
fn stored(state: &State) -> Value {
    serde_json::from_slice(&state.to_bytes().unwrap()).unwrap()
}

/// Moves the bytes of every file below `value` into `found`, by hash.
fn take_contents(value: &mut Value, found: &mut BTreeMap<String, Value>) {
    if let Some(hash) = value["sha256"].as_str().map(String::from) {
        found.insert(hash, value.clone());
        value.as_object_mut().unwrap().remove("base64");
    }
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|field| take_contents(field, found)),
        Value::Array(items) => items.iter_mut().for_each(|item| take_contents(item, found)),
        _ => {}
    }
}

/// Asserts that `actual` has all that `expected` has. It may have more fields.
#[track_caller]
fn assert_includes(actual: &Value, expected: &Value, at: &str) {
    match expected {
        Value::Object(fields) => {
            for (name, field) in fields {
                assert_includes(&actual[name], field, &format!("{at}.{name}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(actual.as_array().map(Vec::len), Some(items.len()), "{at}");
            for (index, item) in items.iter().enumerate() {
                assert_includes(&actual[index], item, &format!("{at}[{index}]"));
            }
        }
        _ => assert_eq!(actual, expected, "{at}"),
    }
}

#[test]
fn the_stored_state_of_format_1_is_written_back_whole_with_its_contents_in_one_table() {
    let mut expected = format_1();
    let mut contents = BTreeMap::new();
    take_contents(&mut expected, &mut contents);
    expected["format"] = json!(2);
    expected["contents"] = contents.into_values().collect();

    let written = stored(&State::parse(FORMAT_1.as_bytes()).unwrap());
    assert_includes(&written, &expected, "");
    assert_eq!(written.to_string().matches("base64").count(), expected["contents"].as_array().unwrap().len());
}

#[test]
fn an_empty_state_has_format_2_and_can_be_read() {
    let state = parsed(&stored(&State::empty()));
    assert_eq!(state.format, 2);
    assert_eq!(state.current, None);
}

#[test]
fn equal_contents_are_stored_once_and_share_their_memory_when_read() {
    let mut state = state_of(&[("abc", Outcome::Good); 10]);
    state.originals = entries([(DROP_IN, file("abc"))]);
    let written = stored(&state);
    assert_eq!(written["contents"], json!([{"base64": "YWJj", "sha256": ABC_HASH}]));

    let read = parsed(&written);
    let original = read.original(DROP_IN).contents().unwrap();
    assert_eq!(original, b"abc");
    for generation in &read.generations {
        assert!(std::ptr::eq(generation.files[DROP_IN].entry.contents().unwrap(), original));
    }
}

#[test]
fn contents_go_with_the_last_generation_that_has_them() {
    let mut state = state_of(&[("abc", Outcome::Written)]);
    for number in 2..=11 {
        assert!(stored(&state).to_string().contains(ABC_HASH), "before {number}");
        state = state.committed(generation(number, "later", Outcome::Written), &Entries::new());
    }
    assert!(!stored(&state).to_string().contains(ABC_HASH));
}

#[test]
fn every_part_of_the_state_keeps_its_bytes() {
    let holding = |text: &str| entries([(DROP_IN, file(text))]);
    let mut state = state_of(&[("managed", Outcome::Good)]);
    state.originals = holding("original");
    state.generations[0].set_aside = holding("set aside");
    state.older_credentials.push(OlderCredentials { machine: here(), files: holding("older") });
    let written = Some(holding("written"));
    state.pending = Some(Pending { written, ..pending(holding("before"), false).unwrap() });

    // The debug form shows each file's bytes, whereas equality goes by their hash.
    let read = format!("{:?}", parsed(&stored(&state)));
    assert_eq!(read, format!("{state:?}"));
    assert!(read.contains("contents: \"set aside\""), "{read}");
}

#[test]
fn a_state_whose_table_lacks_or_alters_a_file_is_damaged() {
    let written = stored(&state_of(&[("abc", Outcome::Good)]));
    let altered = json!([{"base64": "YWJk", "sha256": ABC_HASH}]);
    for table in [json!([]), json!([{"sha256": ABC_HASH}]), altered] {
        let mut spoilt = written.clone();
        spoilt["contents"] = table;
        assert_eq!(refusal(&spoilt.to_string()), Code::StateDamaged, "{spoilt}");
    }
}

#[test]
fn unknown_fields_are_passed_over_and_optional_ones_may_be_missing() {
    let mut stored = format_1();
    stored["of-tomorrow"] = json!(1);
    stored["generations"][0]["of-tomorrow"] = json!(1);
    stored["generations"][0]["runtime"] = json!({"of-tomorrow": 1});
    stored["pending"] = json!({"before": {}, "restarts": []});
    let state = parsed(&stored);
    assert_eq!(state.generations[0].runtime.cert_dir(), "/var/lib/kubelet/pki");
    assert!(!state.pending.unwrap().held);
}

#[test]
fn a_state_that_is_cut_altered_or_without_its_current_generation_is_damaged() {
    let flipped = FORMAT_1.replacen(r#""base64":"I"#, r#""base64":"J"#, 1);
    let dangling = FORMAT_1.replacen(r#""current":4"#, r#""current":7"#, 1);
    assert_eq!(refusal(""), Code::StateDamaged);
    assert_eq!(refusal("{}"), Code::StateDamaged);
    assert_eq!(refusal(r#"{"format":1}"#), Code::StateDamaged);
    assert_eq!(refusal(&FORMAT_1[..FORMAT_1.len() / 2]), Code::StateDamaged);
    assert_eq!(refusal(&flipped), Code::StateDamaged);
    assert_eq!(refusal(&dangling), Code::StateDamaged);
}

#[test]
fn a_higher_format_is_newer_whether_or_not_it_would_parse() {
    assert_eq!(refusal(r#"{"format":3,"all":"different"}"#), Code::StateNewer);
    assert_eq!(refusal(&FORMAT_1.replacen(r#""format":1"#, r#""format":3"#, 1)), Code::StateNewer);
}

#[test]
fn entries_and_outcomes_have_their_documented_names() {
    let contents = json!({"sha256": ABC_HASH});
    let owned = file_with("abc", 0o644, Some((12, 34)));
    assert_eq!(json!(owned), json!({"kind": "file", "contents": contents, "mode": 420, "owner": [12, 34]}));
    assert_eq!(json!(Entry::Absent), json!({"kind": "absent"}));
    assert_eq!(json!(link("old.pem")), json!({"kind": "link", "target": "old.pem"}));
    assert_eq!(json!(OUTCOMES), json!(["written", "held", "good", "failed", "rolled-back", "undone", "withdrawn"]));
}

#[test]
fn contents_are_read_only_if_they_match_their_hash() {
    let read = |base64: &str| serde_json::from_value::<Contents>(json!({"base64": base64, "sha256": ABC_HASH}));
    assert_eq!(read("YWJj").unwrap().bytes(), b"abc");
    for spoilt in ["YWJk", "", "!!!!"] {
        assert_eq!(read(spoilt).unwrap_err().to_string(), "a saved file does not match its hash", "{spoilt}");
    }
}

proptest::proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_bytes_are_read_as_they_were_stored(bytes in proptest::collection::vec(0..=u8::MAX, 0..100)) {
        let entry = Entry::File { contents: Contents::new(bytes.clone()), mode: 0o600, owner: None };
        let state = State { originals: entries([(DROP_IN, entry)]), ..State::empty() };
        let read = parsed(&stored(&state));
        assert_eq!(read.original(DROP_IN).contents(), Some(bytes.as_slice()));
    }
}

#[test]
fn a_damaged_state_tells_a_clone_if_none_of_its_machines_is_this_one() {
    let mut state = state_of(&[("one", Outcome::Good), ("two", Outcome::Good)]);
    state.generations[0].machine = elsewhere();
    let mut bytes = state.to_bytes().unwrap();
    bytes.truncate(bytes.len() - 20);
    bytes.push(0xff);

    assert!(names_only_other_machines(&bytes, &machine(None, Some("uuid-third"))));
    assert!(!names_only_other_machines(&bytes, &here()));
    assert!(!names_only_other_machines(&bytes, &elsewhere()));
}

#[test]
fn a_damaged_state_that_names_no_machine_tells_no_clone() {
    for text in ["", r#"{"machine":{"instance-id":"i-else"#] {
        assert!(!names_only_other_machines(text.as_bytes(), &here()), "{text}");
    }
}

#[test]
fn only_the_program_itself_with_a_real_time_is_known_by_its_file() {
    let changed_nanos = 1_798_000_000_000_000_000;
    let kubelet = ProgramFile { path: "/opt/bin/kubelet-1.34.3".into(), size: 60 << 20, inode: 7, changed_nanos };
    assert!(kubelet.keeps_its_answer("kubelet"));

    let script = ProgramFile { size: 300, ..kubelet.clone() };
    let launcher = ProgramFile { path: "/usr/bin/snap".into(), ..kubelet.clone() };
    let in_reproducible_image = ProgramFile { changed_nanos: 1_000_000_000, ..kubelet };
    for file in [script, launcher, in_reproducible_image] {
        assert!(!file.keeps_its_answer("kubelet"), "{file:?}");
    }
}
