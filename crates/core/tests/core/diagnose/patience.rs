use nodestrap_core::diagnose::patience::{Patience, was_held_up};

#[test]
fn the_deadlines_grow_with_the_load_on_each_core_up_to_a_limit() {
    let seconds = |load_average: &str| Patience::under_load(load_average, 2).check.as_secs();
    assert_eq!(seconds("0.10 9.00 9.00 1/200 999"), 8);
    assert_eq!(seconds("6.00 0.00 0.00 1/200 999"), 24);
    assert_eq!(seconds("0.10 0.00 0.00 9/200 999"), 32);
    assert_eq!(seconds("500.00 0.00 0.00 1/200 999"), 64);
    assert_eq!(seconds(""), 8);
    assert_eq!(Patience::default().answer().as_secs(), 3);
}

#[test]
fn working_and_waiting_for_a_core_both_hold_a_thread_up() {
    assert!(!was_held_up("400000000 600000000 9000000000"));
    assert!(was_held_up("400000000 600000001 9"));
    assert!(!was_held_up(""));
}
