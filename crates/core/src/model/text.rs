//! Text as people save it: with a byte order mark, CRLF, or in UTF-16.

use super::error::bad;
use anyhow::Result;
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use encoding_rs::UTF_8;

pub const BYTE_ORDER_MARK: char = '\u{feff}';

/// What ends an [`excerpt`] that was cut short.
pub const ELLIPSIS: char = '…';

/// Decodes UTF-8, or UTF-16 that has a byte order mark. It drops the mark, and turns every line end into LF.
pub fn decode(bytes: &[u8]) -> Result<String> {
    // A byte order mark overrides the encoding that is asked for.
    let (text, encoding, is_malformed) = UTF_8.decode(bytes);
    if encoding == UTF_8 && is_utf16(bytes) {
        return Err(bad!("it is UTF-16 without a byte order mark; save the file as UTF-8"));
    }
    if is_malformed {
        if encoding == UTF_8 {
            // This fails, and is called for its error: unlike `UTF_8.decode`, it names the line of the fault.
            utf8(bytes)?;
        }
        return Err(bad!("it starts as UTF-16 but is not; save the file as UTF-8"));
    }
    // A file that was converted twice has a second mark.
    Ok(with_unix_line_ends(text.trim_start_matches(BYTE_ORDER_MARK)))
}

/// Turns CRLF into LF. A lone CR counts as a line end only in a text that has no LF at all.
fn with_unix_line_ends(text: &str) -> String {
    if text.contains('\n') { text.replace("\r\n", "\n") } else { text.replace('\r', "\n") }
}

/// Whether the bytes start as UTF-16 does: with its byte order mark, or with two characters that each have a zero byte.
pub fn is_utf16(bytes: &[u8]) -> bool {
    let has_mark = matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
    let has_alternating_zeros = matches!(bytes, [1..=255, 0, 1..=255, 0, ..] | [0, 1..=255, 0, 1..=255, ..]);
    has_mark || has_alternating_zeros
}

/// The bytes as UTF-8, unchanged, or an error that names the first line that is not.
pub fn utf8(bytes: &[u8]) -> Result<&str> {
    std::str::from_utf8(bytes).map_err(|error| {
        let line = line_of(bytes, error.valid_up_to());
        bad!("line {line} is not UTF-8; save the file as UTF-8")
    })
}

/// The line, from 1, on which a byte offset lies.
pub fn line_of(bytes: &[u8], offset: usize) -> usize {
    1 + bytes.iter().take(offset).filter(|&&byte| byte == b'\n').count()
}

/// One line of at most `most` characters, safe to print whatever it came from.
pub fn excerpt(text: &str, most: usize) -> String {
    let mut chars = text.trim().chars().map(|c| if c.is_control() { ' ' } else { c });
    let mut line: String = chars.by_ref().take(most).collect();
    if chars.next().is_some() {
        line.push(ELLIPSIS);
    }
    line
}

/// Decodes base64 that may be wrapped over several lines.
pub fn unbase64(text: &[u8]) -> Option<Vec<u8>> {
    let unwrapped: Vec<u8> = text.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    BASE64_STANDARD.decode(unwrapped).ok()
}

pub fn base64(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(bytes)
}

/// Base64 with the alphabet for URLs and without padding, as tokens use it.
pub fn base64url(bytes: &[u8]) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn every_encoding_reads_the_same(text in "[a-z]{2}[a-zé😀 \n]{0,40}\n") {
            let windows = text.replace('\n', "\r\n");
            let wide = |mark: &str, bytes: fn(u16) -> [u8; 2]| {
                format!("{mark}{windows}").encode_utf16().flat_map(bytes).collect::<Vec<_>>()
            };
            let marked = format!("\u{feff}{windows}").into_bytes();
            for saved in [marked, wide("\u{feff}", u16::to_le_bytes), wide("\u{feff}", u16::to_be_bytes)] {
                assert_eq!(decode(&saved).unwrap(), text);
            }
        }
    }

    #[test]
    fn another_encoding_is_named_with_its_line() {
        assert!(decode(b"a\ncaf\xe9").unwrap_err().to_string().starts_with("line 2 is not UTF-8"));
    }
}
