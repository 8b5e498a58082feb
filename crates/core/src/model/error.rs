//! The difference between bad input (exit 2) and a failure (exit 1), and how both are put into words.

use super::fault::Faults;
use super::secret::Secrets;

/// The user's input is at fault, so trying again cannot help.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

/// Builds an error that ends in exit status 2. It takes the arguments of `format!`.
#[macro_export]
macro_rules! bad {
    ($($text:tt)*) => { anyhow::Error::new($crate::model::error::BadInput(format!($($text)*))) };
}
pub use bad;

/// Whether the error, or any of its causes, is a [`BadInput`] or a list of [`Faults`].
pub fn is_bad_input(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| cause.is::<BadInput>() || cause.is::<Faults>())
}

/// As [`describe_masked`], where no secret's value is known: it masks by shape alone.
pub fn describe(error: &anyhow::Error) -> String {
    describe_masked(error, &Secrets::new())
}

/// The whole chain of causes on one line, without repeats or secrets.
pub fn describe_masked(error: &anyhow::Error, secrets: &Secrets) -> String {
    let mut line = String::new();
    for cause in error.chain() {
        let cause = cause.to_string();
        // hyper's "client error (Connect)" only stands between the request and its real cause.
        let says_nothing = cause.starts_with("client error (");
        if says_nothing || line.contains(&cause) {
            continue;
        }
        if !line.is_empty() {
            line += ": ";
        }
        line += &cause;
    }
    secrets.redact(&line)
}

/// The known word that is closest to `word`, for "did you mean". Case, `-` and `_` make no difference.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    /// A word that is part of another, as `token` is of `bootstrap-token`, counts as at most this many edits from it.
    const PART_DISTANCE: usize = 2;
    /// A shorter word is part of too many others for that to mean anything.
    const SHORTEST_PART: usize = 3;

    let normalise = |text: &str| text.to_lowercase().replace(['-', '_'], "");
    let word = normalise(word);
    known.into_iter().min_by_key(|candidate| {
        let candidate = normalise(candidate);
        let edits = strsim::damerau_levenshtein(&word, &candidate);
        let is_part = word.len() >= SHORTEST_PART && (candidate.contains(&word) || word.contains(&candidate));
        let distance = if is_part { edits.min(PART_DISTANCE) } else { edits };
        // Between equal distances, the real number of edits decides.
        (distance, edits)
    })
}
