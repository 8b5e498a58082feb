//! Finds the configs in a source, through any nesting of gzip, base64, MIME and cloud-config archives.

use super::{TOML_TYPE, Untyped};
use crate::config::{layer::Layer, nodeconfig};
use crate::model::{error::bad, json, limits, text};
use anyhow::{Context, Result};
use flate2::read::MultiGzDecoder;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// The content types that say that a part is a config.
const CONFIG_TYPES: [&str; 2] = [TOML_TYPE, nodeconfig::MIME_TYPE];

/// Content types that do not say which program a part is for, so that the part may hold a config. gzip is one too.
const GENERIC_TYPES: [&str; 2] = ["text/plain", "text/cloud-config-archive"];

/// The most bytes that all the gzip streams of one source may unpack to.
const MOST_UNPACKED_BYTES: usize = 2 * limits::CONFIG.bytes;

/// The most lines of a MIME message that may start like a boundary. The parts' own text may hold some too.
const MOST_BOUNDARY_LINES: usize = 4 * limits::PARTS;

/// A short word can be valid base64 by chance, so fewer decoded bytes than this are not taken for a payload.
const SHORTEST_BASE64_PAYLOAD: usize = 5;

/// The layers in a source, in the order in which they appear.
pub fn layers(source: &str, bytes: &[u8], untyped: Untyped) -> Result<Vec<Layer>> {
    let mut reader = Reader::default();
    reader.read(source, bytes, untyped, 0)?;
    Ok(reader.layers)
}

/// Collects the layers of one source. Its methods take the `depth` of wrappings that have been opened so far.
#[derive(Default)]
struct Reader {
    layers: Vec<Layer>,
    /// Counted over all parts, so that many small gzip streams cannot together pass the limit.
    unpacked_bytes: usize,
    /// How many parts and wrappings have been looked into.
    pieces_read: usize,
}

impl Reader {
    /// Tells from the content what these bytes are, and opens one wrapping or reads the config.
    fn read(&mut self, source: &str, bytes: &[u8], untyped: Untyped, depth: usize) -> Result<()> {
        self.pieces_read += 1;
        // The count includes the wrappings around the parts, so there is room for both.
        if self.pieces_read > limits::PARTS + limits::WRAPPING {
            return Err(too_many_parts(source));
        }
        if depth > limits::WRAPPING {
            return Err(bad!("{source}: wrapped more deeply than the limit of {} layers", limits::WRAPPING));
        }
        if bytes.starts_with(&GZIP_MAGIC) {
            let unpacked = self.gunzip(source, bytes)?;
            return self.read(source, &unpacked, untyped, depth + 1);
        }

        let text = match text::decode(bytes) {
            Ok(text) => text,
            // A MIME message may hold binary parts, and so not be text as a whole.
            Err(_) if is_mime(&String::from_utf8_lossy(bytes)) => return self.read_mime(source, bytes, depth),
            // Other bytes that are not text are taken for another program's data, where the source may hold such data.
            Err(_) if untyped == Untyped::MayBeOther && !is_config_in_utf16(bytes) => return Ok(()),
            Err(error) => return Err(error.context(source.to_owned())),
        };
        if let Some(payload) = base64_payload(&text) {
            return self.read(source, &payload, untyped, depth + 1);
        }
        if is_mime(&text) {
            return self.read_mime(source, text.as_bytes(), depth);
        }
        if text.trim_start().starts_with("#cloud-config-archive") {
            return self.read_archive(source, &text, depth);
        }
        self.layers.extend(layers_in_text(source, &text, untyped)?);
        Ok(())
    }

    /// Unpacks gzip, within the limit for one stream and the limit for the whole source.
    fn gunzip(&mut self, source: &str, packed: &[u8]) -> Result<Vec<u8>> {
        let unpacked = limits::CONFIG
            .read(MultiGzDecoder::new(packed))
            .map_err(|error| bad!("{source}: cannot unpack it: {error}"))?;
        self.unpacked_bytes += unpacked.len();
        if self.unpacked_bytes > MOST_UNPACKED_BYTES {
            return Err(bad!("{source}: {}", limits::CONFIG.message()));
        }
        Ok(unpacked)
    }

    /// Reads every part of a MIME message, those in nested multipart sections too.
    fn read_mime(&mut self, source: &str, bytes: &[u8], depth: usize) -> Result<()> {
        let bytes = bytes.trim_ascii_start();
        check_mime_size(source, bytes)?;
        let message = mailparse::parse_mail(bytes).map_err(|error| bad!("{source}: not valid MIME: {error}"))?;

        for (index, part) in message.parts().enumerate() {
            let content_type = part.ctype.mimetype.as_str();
            if content_type.starts_with("multipart/") {
                if part.subparts.is_empty() {
                    return Err(bad!(
                        "{source}: the MIME message has no parts; check that its boundary lines match its header"
                    ));
                }
                continue;
            }
            // Index 0 is the message itself, which counts as part 1 when it is not multipart.
            let part_source = format!("{source} (part {})", index.max(1));
            match part.get_body_raw() {
                Ok(body) => self.read_part(&part_source, content_type, &body, depth)?,
                Err(error) if CONFIG_TYPES.contains(&content_type) => {
                    return Err(bad!("{part_source}: cannot decode it: {error}"));
                }
                // A damaged part for another program is no reason to keep the node from joining.
                Err(_) => {}
            }
        }
        Ok(())
    }

    /// Reads cloud-init's YAML form of a multipart message: a list of entries with a `type` and a `content`.
    fn read_archive(&mut self, source: &str, text: &str, depth: usize) -> Result<()> {
        let entries = json::yaml(text).with_context(|| source.to_owned())?;
        for (index, entry) in json::items(&entries).iter().enumerate() {
            let part_source = format!("{source} (part {})", index + 1);
            let content_type = entry["type"].as_str().unwrap_or("text/plain");
            let content = entry["content"].as_str().unwrap_or_default();
            self.read_part(&part_source, content_type, content.as_bytes(), depth)?;
        }
        Ok(())
    }

    /// Reads one part of a message or an archive, unless its type says that it is for another program.
    fn read_part(&mut self, source: &str, content_type: &str, body: &[u8], depth: usize) -> Result<()> {
        if CONFIG_TYPES.contains(&content_type) {
            self.read(source, body, Untyped::IsConfig, depth + 1)
        } else if content_type.contains("gzip") || GENERIC_TYPES.contains(&content_type) {
            self.read(source, body, Untyped::MayBeOther, depth + 1)
        } else {
            Ok(())
        }
    }
}

/// The layers in a text that has no wrapping left.
fn layers_in_text(source: &str, text: &str, untyped: Untyped) -> Result<Vec<Layer>> {
    // A script or cloud-config that writes a NodeConfig somewhere is not one itself.
    let is_script = text.starts_with("#!");
    // With `kind:` at the top level, the text may be a NodeConfig whose first comment only looks like cloud-init's.
    let has_top_level_kind = text.contains("\nkind:");
    let is_cloud_config = text.starts_with("#cloud-") && !has_top_level_kind;
    if is_script || is_cloud_config {
        return Ok(Vec::new());
    }

    let must_be_config = untyped == Untyped::IsConfig;
    if nodeconfig::looks_like_yaml(text) && (must_be_config || nodeconfig::names_api_group(text)) {
        return nodeconfig::layers(source, text);
    }
    let as_toml = Layer::from_toml(source, text);
    if must_be_config {
        return Ok(vec![as_toml?]);
    }
    // Untyped TOML may be another program's. If it sets only nodestrap's keys, its author probably forgot the type.
    let sets_only_known_keys = as_toml.is_ok_and(|layer| !layer.lines.is_empty());
    if sets_only_known_keys {
        let warning = format!(
            "{source} looks like a config, but counts only as a part of type {TOML_TYPE}; `nodestrap config user-data` wraps it"
        );
        return Ok(vec![Layer { source: source.into(), warnings: vec![warning], ..Layer::default() }]);
    }
    Ok(Vec::new())
}

/// Whether bytes that do not decode are a config in UTF-16, which must not be passed over as another program's data.
fn is_config_in_utf16(bytes: &[u8]) -> bool {
    if !text::is_utf16(bytes) {
        return false;
    }
    // In UTF-16 each ASCII character is its own byte beside a zero byte.
    let ascii = String::from_utf8_lossy(bytes).replace('\0', "");
    nodeconfig::names_api_group(&ascii) || ascii.contains(TOML_TYPE)
}

/// What a text decodes to, if it is the base64 of gzip or of another text.
fn base64_payload(encoded: &str) -> Option<Vec<u8>> {
    let payload = text::unbase64(encoded.as_bytes())?;
    if payload.len() < SHORTEST_BASE64_PAYLOAD {
        return None;
    }
    let is_readable = payload.starts_with(&GZIP_MAGIC) || text::decode(&payload).is_ok();
    is_readable.then_some(payload)
}

/// Whether a text starts with a block of headers, of which one is MIME's.
fn is_mime(text: &str) -> bool {
    let mut headers = text.trim_start().lines().take_while(|line| is_header_line(line)).map(str::to_lowercase);
    headers.any(|line| line.starts_with("mime-version:") || line.starts_with("content-type:"))
}

/// Whether a line is `Name: value`, or the indented rest of such a line. A comment or a TOML assignment is neither.
fn is_header_line(line: &str) -> bool {
    let is_continuation = line.starts_with([' ', '\t']);
    is_continuation || line.split_once(':').is_some_and(|(name, _)| !name.contains([' ', '#', '=']))
}

/// Bounds a message before it is parsed, since the parser recurses into each section and keeps every part.
fn check_mime_size(source: &str, message: &[u8]) -> Result<()> {
    if count_ignoring_case(message, b"multipart/") > limits::NESTING {
        return Err(bad!("{source}: more than the limit of {} multipart sections", limits::NESTING));
    }
    if count_ignoring_case(message, b"\n--") > MOST_BOUNDARY_LINES {
        return Err(too_many_parts(source));
    }
    Ok(())
}

fn count_ignoring_case(bytes: &[u8], pattern: &[u8]) -> usize {
    bytes.windows(pattern.len()).filter(|window| window.eq_ignore_ascii_case(pattern)).count()
}

fn too_many_parts(source: &str) -> anyhow::Error {
    bad!("{source}: more than the limit of {} parts", limits::PARTS)
}
