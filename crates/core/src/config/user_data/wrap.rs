//! Wraps configs as user data that cloud-init accepts.

use crate::model::{sha256, text};
use flate2::{Compression, write::GzEncoder};
use std::io::Write;

/// How many hex digits of the parts' hash make the boundary.
const BOUNDARY_LENGTH: usize = 24;

/// MIME allows 76 characters of base64 on a line, which hold this many bytes.
const BYTES_PER_BASE64_LINE: usize = 57;

/// A multipart MIME message. Each part is given as its content type and its text.
pub fn wrap(parts: &[(&str, &str)]) -> String {
    // A text cannot hold its own hash, so no part can end the message early.
    let all_text: String = parts.iter().map(|(_, body)| *body).collect();
    let hash = sha256(all_text.as_bytes());
    let boundary = &hash[..BOUNDARY_LENGTH];

    let mut message = format!("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"{boundary}\"\n");
    for (content_type, body) in parts {
        message += &format!("\n--{boundary}\nContent-Type: {content_type}; charset=\"utf-8\"\n");
        if body.is_ascii() {
            message += "Content-Transfer-Encoding: 7bit\n\n";
            message += body;
        } else {
            // Older cloud-init mangles parts that are not ASCII, unless they are encoded.
            message += "Content-Transfer-Encoding: base64\n\n";
            for line in body.as_bytes().chunks(BYTES_PER_BASE64_LINE) {
                message += &text::base64(line);
                message += "\n";
            }
        }
    }
    message += &format!("\n--{boundary}--\n");
    message
}

/// Compresses as tightly as gzip can, since user data has a small limit.
pub fn gzip(bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(bytes)?;
    encoder.finish()
}
