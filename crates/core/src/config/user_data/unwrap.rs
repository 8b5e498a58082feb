//! Finds the configs in a source, through any nesting of gzip, base64, MIME and cloud-config archives.

use super::{CONFIG_TYPES, TOML_TYPE, Untyped, mime_lines, unread};
use crate::config::{layer::Layer, nodeconfig};
use crate::model::error::{bad, describe};
use crate::model::fault::{Fault, Faults, Place};
use crate::model::{json, limits, text, yaml_tree};
use anyhow::{Context, Result};
use flate2::read::MultiGzDecoder;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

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
            Err(error) => {
                let bad_byte = std::str::from_utf8(bytes).err().map(|error| error.valid_up_to());
                let line = bad_byte.map(|offset| text::line_of(bytes, offset));
                return Err(with_place(error.context(source.to_owned()), source, line));
            }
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
        let found = layers_in_text(source, &text, untyped);
        self.layers.extend(found.unwrap_or_else(|error| {
            // A piece of MIME in a config is a syntax error, but that would not tell its author what to mend.
            let error = unread::lost_part(source, &text).map_or(error, |why| with_place(bad!("{why}"), source, None));
            vec![Layer::unreadable(error)]
        }));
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
        let blank_lines = text::line_of(bytes, bytes.len() - bytes.trim_ascii_start().len()) - 1;
        let bytes = bytes.trim_ascii_start();
        check_mime_size(source, bytes)?;
        let mended = mime_lines::mend(bytes);
        for line in mended.lines_after_headers.iter().map(|line| blank_lines + line) {
            self.layers.push(Layer::warning(format!(
                "{source}:{line}: a blank line must end the MIME headers before this line; nodestrap reads the message \
                 as if there were one, but other programs may lose the part"
            )));
        }
        self.layers.extend(unread::layers(source, &mended.outside_parts, "it stands outside the MIME parts"));
        let message =
            mailparse::parse_mail(&mended.bytes).map_err(|error| bad!("{source}: not valid MIME: {error}"))?;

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
                    self.layers.push(Layer::unreadable(bad!("{part_source}: cannot decode it: {error}")));
                }
                // A damaged part for another program is no reason to keep the node from joining.
                Err(error) => self.layers.push(Layer::warning(format!("{part_source} is passed over: {error}"))),
            }
        }
        Ok(())
    }

    /// Reads cloud-init's YAML form of a multipart message: a list of entries with a `type` and a `content`. An entry
    /// may also be the content alone.
    fn read_archive(&mut self, source: &str, text: &str, depth: usize) -> Result<()> {
        let entries = json::yaml(text).with_context(|| source.to_owned())?;
        for (index, entry) in json::items(&entries).iter().enumerate() {
            let part_source = format!("{source} (part {})", index + 1);
            let content_type = mailparse::parse_content_type(entry["type"].as_str().unwrap_or("text/plain")).mimetype;
            let content = entry["content"].as_str().or(entry.as_str()).unwrap_or_default();
            self.read_part(&part_source, &content_type, content.as_bytes(), depth)?;
        }
        Ok(())
    }

    /// Reads one part of a message or an archive, unless its type says that it is for another program.
    fn read_part(&mut self, source: &str, content_type: &str, body: &[u8], depth: usize) -> Result<()> {
        if CONFIG_TYPES.contains(&content_type) {
            return self.read(source, body, Untyped::IsConfig, depth + 1);
        }
        if !content_type.contains("gzip") && !GENERIC_TYPES.contains(&content_type) {
            self.layers.extend(layers_of_foreign_part(source, content_type, body));
            return Ok(());
        }
        let first_new = self.layers.len();
        self.read(source, body, Untyped::MayBeOther, depth + 1)?;
        if let Some(layer) = self.layers[first_new..].iter_mut().find(|layer| layer.is_nodeconfig) {
            layer.warnings.push(format!(
                "{source} has the type {content_type}, so nodeadm would skip the NodeConfig in it, which nodestrap uses; \
                 give it the type {}, or remove it",
                nodeconfig::MIME_TYPE
            ));
        }
        Ok(())
    }
}

/// The warnings about a part whose type says that it is for another program.
fn layers_of_foreign_part(source: &str, content_type: &str, body: &[u8]) -> Vec<Layer> {
    let text = String::from_utf8_lossy(body);
    let payload = base64_payload(&text);
    let text = payload.as_deref().map_or(text, String::from_utf8_lossy);
    if is_mime(&text)
        && let Some(warning) = unread::lost_message(source, &text, content_type)
    {
        return vec![Layer::warning(warning)];
    }
    unread::layers(source, &text, &format!("its part has the type {content_type}"))
}

/// The layers in a text that has no wrapping left.
fn layers_in_text(source: &str, text: &str, untyped: Untyped) -> Result<Vec<Layer>> {
    // A script or cloud-config that writes a NodeConfig somewhere is not one itself.
    let is_script = text.trim_start().starts_with("#!") || text.starts_with("#cloud-boothook");
    // With `kind:` at the top level, the text may be a NodeConfig whose first comment only looks like cloud-init's.
    let has_top_level_kind = text.contains("\nkind:");
    let is_cloud_config = text.trim_start().starts_with("#cloud-") && !has_top_level_kind;
    if is_script || is_cloud_config {
        return Ok(unread::layers(source, text, "it stands inside a script or a cloud-config"));
    }

    let must_be_config = untyped == Untyped::IsConfig;
    if nodeconfig::looks_like_yaml(text) && (must_be_config || nodeconfig::names_api_group(text)) {
        return nodeconfig::layers(source, text).map_err(|error| {
            let syntax_fault = yaml_tree::each_document(text, |_| Ok(())).err();
            with_place(error, source, syntax_fault.map(|fault| fault.line))
        });
    }
    if must_be_config {
        return Ok(vec![Layer::from_toml_past_faults(source, text)?]);
    }
    // Untyped TOML may be another program's, so it is never read.
    Ok(unread::layers(source, text, "other text comes before it"))
}

/// Gives an error that names its place only in words that place as data too, for `--output json`.
fn with_place(error: anyhow::Error, source: &str, line: Option<usize>) -> anyhow::Error {
    if Faults::within(&error).is_some() {
        return error;
    }
    let place = Some(Place { source: source.to_owned(), line });
    Fault { message: describe(&error), place, key: None }.into_error()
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
