//! Cuts a stream of bytes into lines of text, of which only one is held at a time.

use crate::model::error::bad;
use crate::model::{limits, text};
use anyhow::Result;
use encoding_rs::UTF_8;
use std::io::Read;

const CHUNK_BYTES: usize = 64 * 1024;
/// journald itself cuts a line at 48 KiB, and its JSON adds fields. What a line has beyond this is dropped.
const LONGEST_LINE: usize = 64 * 1024;

/// The first bytes of journald's own files.
const JOURNAL_MAGIC: &[u8] = b"LPKSHHRH";
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

/// Calls `take` with each line that is not empty. Bytes that are not text are replaced, since programs log any bytes
/// and a few of those must not keep the rest from being judged.
pub fn for_each(mut log: impl Read, mut take: impl FnMut(&str)) -> Result<()> {
    // A byte order mark overrides the encoding that is asked for.
    let mut decoder = UTF_8.new_decoder();
    let mut bytes = Vec::with_capacity(CHUNK_BYTES);
    // No byte becomes more than three in UTF-8, and the rest is room for a character that the last chunk began.
    let mut decoded = String::with_capacity(4 * CHUNK_BYTES);
    let mut line = String::new();
    let mut bytes_so_far = 0;
    loop {
        bytes.clear();
        log.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut bytes)?;
        if bytes_so_far == 0 {
            require_text(&bytes)?;
        }
        bytes_so_far += bytes.len();
        if bytes_so_far > limits::LOG.bytes {
            return Err(bad!("{}", limits::LOG.message()));
        }

        let is_last = bytes.len() < CHUNK_BYTES;
        decoded.clear();
        let _progress = decoder.decode_to_string(&bytes, &mut decoded, is_last);
        if is_last {
            decoded.push('\n');
        }
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', decoded.as_bytes()) {
            append_up_to(&mut line, &decoded[start..end], LONGEST_LINE);
            if !line.is_empty() {
                take(&line);
                line.clear();
            }
            start = end + 1;
        }
        append_up_to(&mut line, &decoded[start..], LONGEST_LINE);
        if is_last {
            return Ok(());
        }
    }
}

/// Refuses what people send in place of a log's text, by its first bytes.
fn require_text(start: &[u8]) -> Result<()> {
    if start.starts_with(JOURNAL_MAGIC) || start.starts_with(GZIP_MAGIC) {
        return Err(bad!(
            "it is a binary journal or is compressed; give the text that `journalctl -u kubelet -u containerd` prints"
        ));
    }
    let has_byte_order_mark = encoding_rs::Encoding::for_bom(start).is_some();
    if text::is_utf16(start) && !has_byte_order_mark {
        return Err(bad!("it is UTF-16 without a byte order mark; save the file as UTF-8"));
    }
    Ok(())
}

/// Appends as much of `more` as keeps `text` within `limit` bytes.
pub fn append_up_to(text: &mut String, more: &str, limit: usize) {
    let room = limit.saturating_sub(text.len());
    text.push_str(&more[..more.floor_char_boundary(room)]);
}
