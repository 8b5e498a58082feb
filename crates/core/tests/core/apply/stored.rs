//! The state file, as docs/state.md describes it.

use super::{OUTCOMES, elsewhere, file_with, finding_in, here, link, machine, seeded, state_of};
use nodestrap_core::model::finding::Code;
use nodestrap_core::state::{Contents, Entry, Outcome, State, names_only_other_machines};
use serde_json::{Value, json};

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

#[test]
fn the_stored_state_of_format_1_is_written_back_as_it_was_read() {
    let mut expected = format_1();
    // The sample is older than this optional field, which is written as null where it was missing.
    for generation in expected["generations"].as_array_mut().unwrap() {
        let runtime = generation["runtime"].as_object_mut().unwrap();
        runtime.entry("cert-dir").or_insert(Value::Null);
    }
    let state = State::parse(FORMAT_1.as_bytes()).unwrap();
    assert_eq!(json!(state), expected);
}

#[test]
fn an_empty_state_has_format_1_and_can_be_read() {
    let state = parsed(&json!(State::empty()));
    assert_eq!(state.format, 1);
    assert_eq!(state.current, None);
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
    assert_eq!(refusal(r#"{"format":2,"all":"different"}"#), Code::StateNewer);
    assert_eq!(refusal(&FORMAT_1.replacen(r#""format":1"#, r#""format":2"#, 1)), Code::StateNewer);
}

#[test]
fn entries_and_outcomes_have_their_documented_names() {
    let contents = json!({"base64": "YWJj", "sha256": ABC_HASH});
    let owned = file_with("abc", 0o644, Some((12, 34)));
    assert_eq!(json!(owned), json!({"kind": "file", "contents": contents, "mode": 420, "owner": [12, 34]}));
    assert_eq!(json!(Entry::Absent), json!({"kind": "absent"}));
    assert_eq!(json!(link("old.pem")), json!({"kind": "link", "target": "old.pem"}));
    assert_eq!(json!(OUTCOMES), json!(["written", "held", "good", "failed", "rolled-back", "undone", "withdrawn"]));
}

#[test]
fn contents_are_read_only_if_they_match_their_hash() {
    let read = |base64: &str| serde_json::from_value::<Contents>(json!({"base64": base64, "sha256": ABC_HASH}));
    assert_eq!(read("YWJj").unwrap(), Contents(b"abc".to_vec()));
    for spoilt in ["YWJk", "", "!!!!"] {
        assert_eq!(read(spoilt).unwrap_err().to_string(), "a saved file does not match its hash", "{spoilt}");
    }
}

proptest::proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_bytes_are_read_as_they_were_stored(bytes in proptest::collection::vec(0..=u8::MAX, 0..100)) {
        let contents = Contents(bytes);
        let read: Contents = serde_json::from_value(json!(contents)).unwrap();
        assert_eq!(read, contents);
    }
}

#[test]
fn a_damaged_state_tells_a_clone_if_none_of_its_machines_is_this_one() {
    let mut state = state_of(&[("one", Outcome::Good), ("two", Outcome::Good)]);
    state.generations[0].machine = elsewhere();
    let mut bytes = serde_json::to_vec(&state).unwrap();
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
