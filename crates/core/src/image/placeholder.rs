//! Tells the text that another tool is to replace with an image from an image, and from a misspelt one.

use super::Reference;

/// The schemes that people write before an image by mistake. Any other, such as ko's `ko://`, is a build tool's.
const MISTAKEN_SCHEMES: [&str; 3] = ["docker", "http", "https"];

/// The fewest capitals in a word such as `TAG` or `PROJECT_ID`, which asks to be filled in.
const FEWEST_CAPITALS: usize = 3;

/// Whether some other tool is to put an image here.
pub fn is_placeholder(text: &str) -> bool {
    let text = text.trim();
    // Istio's injector replaces `auto`.
    if text == "auto" || text.contains(['<', '{', '$', '%', '(', '*', '#']) {
        return true;
    }
    if let Some((scheme, _)) = text.split_once("://") {
        return !MISTAKEN_SCHEMES.contains(&scheme);
    }
    // `REGISTRY/app` is a valid name, but no host is called that.
    let lacks_registry =
        text.split_once('/').is_some_and(|(first, _)| !first.contains(['.', ':']) && is_capitals(first));
    let has_marks = text.starts_with(['@', '_', '/', ':', '.']) || text.contains("[[");
    let is_left_open = has_marks || text.split(['/', ':', '@', '.', '-', ' ']).any(is_capitals);
    lacks_registry || (is_left_open && text.parse::<Reference>().is_err())
}

fn is_capitals(word: &str) -> bool {
    let capitals = word.chars().filter(char::is_ascii_uppercase).count();
    capitals >= FEWEST_CAPITALS && !word.contains(|c: char| c.is_ascii_lowercase())
}
