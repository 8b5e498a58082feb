//! The difference between bad input (exit 2) and a failure (exit 1), and how both are put into words.

use super::secret::redact;

/// The user's input is at fault, so trying again cannot help.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

/// Builds an error that ends in exit status 2.
macro_rules! bad {
    ($($text:tt)*) => { anyhow::Error::new($crate::model::error::BadInput(format!($($text)*))) };
}
pub(crate) use bad;

pub fn is_bad_input(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| cause.is::<BadInput>())
}

/// The whole chain of causes on one line, without repeats or secrets.
pub fn describe(error: &anyhow::Error) -> String {
    let mut line = String::new();
    for cause in error.chain().map(ToString::to_string) {
        // hyper's "client error (Connect)" only stands between the request and its real cause.
        if !line.contains(&cause) && !cause.starts_with("client error (") {
            line += if line.is_empty() { "" } else { ": " };
            line += &cause;
        }
    }
    redact(&line)
}

/// The known word that is closest to `word`.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |text: &str| text.to_lowercase().replace(['-', '_'], "");
    let word = plain(word);
    known.into_iter().min_by_key(|candidate| {
        let candidate = plain(candidate);
        let related = word.len() > 2 && (candidate.contains(&word) || word.contains(&candidate));
        let distance = strsim::damerau_levenshtein(&word, &candidate);
        (if related { distance.min(2) } else { distance }, distance)
    })
}
