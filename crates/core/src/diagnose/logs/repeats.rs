//! Counts the errors that no rule knows, so that those which keep coming can be shown.

use std::collections::HashMap;

/// The most kinds of error that are counted at a time.
const MOST_KINDS: usize = 512;
/// So many letters at the start of a message tell its kind. Names and numbers mostly come later.
const KIND_LETTERS: usize = 32;

pub struct Repeat {
    pub count: u32,
    /// When it was last logged, on the log's own clock.
    pub last_seen: i64,
    pub message: String,
}

#[derive(Default)]
pub struct Repeats(HashMap<[u8; KIND_LETTERS], Repeat>);

impl Repeats {
    pub fn count(&mut self, message: &str, now: i64) {
        let mut kind = [0; KIND_LETTERS];
        for (place, letter) in kind.iter_mut().zip(message.bytes().filter(u8::is_ascii_alphabetic)) {
            *place = letter;
        }
        if self.0.len() >= MOST_KINDS && !self.0.contains_key(&kind) {
            self.drop_the_rarer_half();
        }
        let repeat = self.0.entry(kind).or_insert_with(|| Repeat { count: 0, last_seen: now, message: String::new() });
        repeat.count += 1;
        repeat.last_seen = now;
        message.clone_into(&mut repeat.message);
    }

    fn drop_the_rarer_half(&mut self) {
        let mut counts: Vec<u32> = self.0.values().map(|repeat| repeat.count).collect();
        let (_, &mut median, _) = counts.select_nth_unstable(MOST_KINDS / 2);
        self.0.retain(|_, repeat| repeat.count > median);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// The most frequent first.
    pub fn ranked(&self) -> Vec<&Repeat> {
        let mut repeats: Vec<&Repeat> = self.0.values().collect();
        repeats.sort_by_key(|repeat| (std::cmp::Reverse(repeat.count), &repeat.message));
        repeats
    }
}
