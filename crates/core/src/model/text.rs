//! Text as people save it: with a byte order mark, CRLF, or in UTF-16.

use super::error::bad;
use anyhow::Result;

/// Decodes UTF-8 or UTF-16, drops a byte order mark, and turns CRLF into LF.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        [1..=255, 0, 1..=255, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0, 1..=255, 0, 1..=255, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => utf8(bytes)?.to_owned(),
    };
    let text = text.trim_start_matches('\u{feff}');
    Ok(if text.contains('\n') { text.replace("\r\n", "\n") } else { text.replace('\r', "\n") })
}

pub fn is_utf16(bytes: &[u8]) -> bool {
    matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [1..=255, 0, 1..=255, 0, ..] | [0, 1..=255, 0, 1..=255, ..])
}

pub fn utf8(bytes: &[u8]) -> Result<&str> {
    std::str::from_utf8(bytes)
        .map_err(|error| bad!("line {} is not UTF-8; save the file as UTF-8", line_of(bytes, error.valid_up_to())))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String> {
    let (pairs, rest) = bytes.as_chunks::<2>();
    let text: Option<String> = char::decode_utf16(pairs.iter().copied().map(unit)).map(Result::ok).collect();
    text.filter(|_| rest.is_empty()).ok_or_else(|| bad!("it starts as UTF-16 but is not; save the file as UTF-8"))
}

/// The line, from 1, on which a byte offset lies.
pub fn line_of(bytes: &[u8], offset: usize) -> usize {
    1 + bytes.iter().take(offset).filter(|&&byte| byte == b'\n').count()
}

/// One line of at most `most` characters, safe to print whatever it came from.
pub fn excerpt(text: &str, most: usize) -> String {
    let mut chars = text.trim().chars().map(|c| if c.is_control() { ' ' } else { c });
    let line: String = chars.by_ref().take(most).collect();
    if chars.next().is_some() { line + "…" } else { line }
}

/// Decodes base64 that may be wrapped over several lines.
pub fn unbase64(text: &[u8]) -> Option<Vec<u8>> {
    use base64::Engine;
    let packed: Vec<u8> = text.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    base64::prelude::BASE64_STANDARD.decode(packed).ok()
}

pub fn base64(bytes: &[u8]) -> String {
    base64::Engine::encode(&base64::prelude::BASE64_STANDARD, bytes)
}

pub fn base64url(bytes: &[u8]) -> String {
    base64::Engine::encode(&base64::prelude::BASE64_URL_SAFE_NO_PAD, bytes)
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
            for saved in [marked, wide("\u{feff}", u16::to_le_bytes), wide("\u{feff}", u16::to_be_bytes), wide("", u16::to_le_bytes)] {
                assert_eq!(decode(&saved).unwrap(), text);
            }
        }
    }

    #[test]
    fn another_encoding_is_named_with_its_line() {
        assert!(decode(b"a\ncaf\xe9").unwrap_err().to_string().starts_with("line 2 is not UTF-8"));
    }
}
