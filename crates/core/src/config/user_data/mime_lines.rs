//! Goes through a MIME message line by line, for what a parser would lose without a word.
//!
//! A parser takes every line up to the first blank one for a header, and it drops the text before the first boundary
//! and after the last. User data is written by hand, so a config can end up in any of those places.

/// The top-level fields of a NodeConfig, which look like headers but start a part's body.
const NODECONFIG_FIELDS: [&str; 4] = ["apiVersion", "kind", "metadata", "spec"];

/// A message that is ready for the parser, and what was found on the way.
#[derive(Default)]
pub struct Mended {
    /// The message with a blank line after each block of headers.
    pub bytes: Vec<u8>,
    /// The number of each line before which a blank one was missing.
    pub lines_after_headers: Vec<usize>,
    /// The text that belongs to no part.
    pub outside_parts: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Section {
    /// `opens_multipart` says whether one of the headers so far has declared a boundary.
    Headers {
        opens_multipart: bool,
    },
    Body,
    OutsideParts,
}

pub fn mend(message: &[u8]) -> Mended {
    let mut mended = Mended::default();
    let mut boundaries: Vec<String> = Vec::new();
    let mut section = Section::Headers { opens_multipart: false };
    for (index, bytes) in message.split_inclusive(|&byte| byte == b'\n').enumerate() {
        let text = String::from_utf8_lossy(bytes);
        let line = text.trim_end_matches(['\r', '\n']);
        let after_boundary = after_boundary(line, &boundaries);

        if let Section::Headers { opens_multipart } = section {
            if after_boundary.is_none() && is_header(line) {
                if !opens_multipart && let Some(boundary) = declared_boundary(line) {
                    boundaries.push(boundary);
                    section = Section::Headers { opens_multipart: true };
                }
                mended.bytes.extend_from_slice(bytes);
                continue;
            }
            // A part with no body needs no blank line before the next boundary.
            let is_empty_part = after_boundary.is_some() && !opens_multipart;
            if !line.is_empty() && !is_empty_part {
                mended.bytes.push(b'\n');
                mended.lines_after_headers.push(index + 1);
            }
            section = if opens_multipart { Section::OutsideParts } else { Section::Body };
        }
        match after_boundary {
            Some((position, rest)) if rest.starts_with("--") => {
                // The parser reads no further part with this boundary, so from here on it is plain text.
                boundaries.truncate(position);
                section = Section::OutsideParts;
            }
            Some(_) => section = Section::Headers { opens_multipart: false },
            None if section == Section::OutsideParts => mended.outside_parts += &text,
            None => {}
        }
        mended.bytes.extend_from_slice(bytes);
    }
    mended
}

/// If a line is one of these boundaries: the position of that boundary, and the rest of the line.
fn after_boundary<'a>(line: &'a str, boundaries: &[String]) -> Option<(usize, &'a str)> {
    let marked = line.strip_prefix("--")?;
    let mut numbered = boundaries.iter().enumerate();
    numbered.find_map(|(position, boundary)| Some((position, marked.strip_prefix(boundary.as_str())?)))
}

/// Whether a line among headers is `Name: value`, or the indented rest of such a line.
fn is_header(line: &str) -> bool {
    let name = line.trim_start().split_once(':').map(|(name, _)| name);
    let starts_config =
        line.trim_start().starts_with("---") || name.is_some_and(|name| NODECONFIG_FIELDS.contains(&name));
    let is_continuation = line.starts_with([' ', '\t']) && !line.trim().is_empty();
    let has_plain_name = name.is_some_and(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)));
    !starts_config && (is_continuation || has_plain_name)
}

/// The value of the `boundary` parameter, if this line of a header has one.
fn declared_boundary(line: &str) -> Option<String> {
    // The parser wants a type before the parameters, which a header's second line lacks.
    let mut content_type = mailparse::parse_content_type(&format!("multipart/mixed;{line}"));
    content_type.params.remove("boundary")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::user_data::wrap;

    proptest::proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn a_well_formed_message_is_left_as_it_is(bodies in proptest::collection::vec("(kind: a\n|--x\n|\n| é)*", 1..4)) {
            let parts: Vec<(&str, &str)> = bodies.iter().map(|body| ("text/plain", body.as_str())).collect();
            let message = wrap(&parts);
            let mended = mend(message.as_bytes());
            assert_eq!(mended.bytes, message.as_bytes());
            assert_eq!(mended.outside_parts.trim(), "");
        }
    }
}
