//! Unwraps base64, gzip and MIME around a config, and wraps a config for cloud-init.

use super::{layer::Layer, nodeconfig};
use crate::model::{error::bad, limits, sha256, text};
use anyhow::{Context, Result};

pub const TOML_TYPE: &str = "application/vnd.nodestrap+toml";
/// EC2's limit, before base64.
pub const EC2_LIMIT: usize = 16 * 1024;

/// What to make of text that no content type describes.
#[derive(Clone, Copy, PartialEq)]
pub enum Untyped {
    /// It was given as a config, so it must be one.
    IsConfig,
    /// It may be meant for another program, so only a NodeConfig counts.
    MayBeOther,
}

/// The layers in a config source, whatever its format and wrapping.
pub fn layers(source: &str, bytes: &[u8], untyped: Untyped) -> Result<Vec<Layer>> {
    let mut reader = Reader { layers: Vec::new(), unpacked: 0, parts: 0 };
    reader.read(source, bytes, untyped, 0)?;
    super::layer::check_size(source, reader.layers.iter().map(|layer| &layer.value))?;
    Ok(reader.layers)
}

struct Reader {
    layers: Vec<Layer>,
    /// Counted over all parts, so that many small bombs are no better than a large one.
    unpacked: usize,
    parts: usize,
}

fn too_many_parts(source: &str) -> anyhow::Error {
    bad!("{source}: more than the limit of {} parts", limits::PARTS)
}

fn is_mime(text: &str) -> bool {
    let is_header = |line: &&str| {
        line.starts_with([' ', '\t']) || line.split_once(':').is_some_and(|(name, _)| !name.contains([' ', '#', '=']))
    };
    let mut headers = text.trim_start().lines().take_while(is_header).map(str::to_lowercase);
    headers.any(|line| line.starts_with("mime-version:") || line.starts_with("content-type:"))
}

impl Reader {
    fn read(&mut self, source: &str, bytes: &[u8], untyped: Untyped, depth: usize) -> Result<()> {
        self.parts += 1;
        if self.parts > limits::PARTS + limits::WRAPPING {
            return Err(too_many_parts(source));
        }
        if depth > limits::WRAPPING {
            return Err(bad!("{source}: wrapped more deeply than the limit of {} layers", limits::WRAPPING));
        }
        if bytes.starts_with(&[0x1f, 0x8b]) {
            let inner = limits::CONFIG
                .read(flate2::read::MultiGzDecoder::new(bytes))
                .map_err(|error| bad!("{source}: cannot unpack it: {error}"))?;
            self.unpacked += inner.len();
            if self.unpacked > 2 * limits::CONFIG.bytes {
                return Err(bad!("{source}: {}", limits::CONFIG.message()));
            }
            return self.read(source, &inner, untyped, depth + 1);
        }
        let decoded = text::decode(bytes);
        let is_payload =
            |inner: &Vec<u8>| inner.len() > 4 && (inner.starts_with(&[0x1f, 0x8b]) || text::decode(inner).is_ok());
        if let Some(inner) = decoded.as_ref().ok().and_then(|text| text::unbase64(text.as_bytes())).filter(is_payload) {
            return self.read(source, &inner, untyped, depth + 1);
        }
        // A message may hold binary parts, and so not be text as a whole.
        if is_mime(&decoded.as_deref().map_or_else(|_| String::from_utf8_lossy(bytes), Into::into)) {
            let message = decoded.as_ref().map_or(bytes, |text| text.as_bytes()).trim_ascii_start();
            if message.windows(10).filter(|window| window.eq_ignore_ascii_case(b"multipart/")).count() > limits::NESTING
            {
                return Err(bad!("{source}: more than the limit of {} multipart sections", limits::NESTING));
            }
            if message.windows(3).filter(|window| window == b"\n--").count() > 4 * limits::PARTS {
                return Err(too_many_parts(source));
            }
            let message = mailparse::parse_mail(message).map_err(|error| bad!("{source}: not valid MIME: {error}"))?;
            return self.message(source, &message, depth);
        }
        match decoded {
            Err(_) if untyped == Untyped::MayBeOther => {}
            Err(error) => return Err(error.context(source.to_owned())),
            Ok(text) if text.trim_start().starts_with("#cloud-config-archive") => self.archive(source, &text, depth)?,
            // A script or cloud-config that writes a NodeConfig somewhere is not one itself.
            Ok(text) if text.starts_with("#!") || (text.starts_with("#cloud-") && !text.contains("\nkind:")) => {}
            Ok(text) if nodeconfig::looks_like(&text, untyped == Untyped::IsConfig) => {
                self.layers.extend(nodeconfig::layers(source, &text)?)
            }
            Ok(text) if untyped == Untyped::IsConfig => self.layers.push(Layer::from_toml(source, &text)?),
            Ok(text) if Layer::from_toml(source, &text).is_ok_and(|layer| !layer.lines.is_empty()) => {
                let warning = format!(
                    "{source} looks like a config, but counts only as a part of type {TOML_TYPE}; `nodestrap config user-data` wraps it"
                );
                self.layers.push(Layer { source: source.into(), warnings: vec![warning], ..Layer::default() });
            }
            Ok(_) => {}
        }
        Ok(())
    }

    fn message(&mut self, source: &str, message: &mailparse::ParsedMail, depth: usize) -> Result<()> {
        for (index, part) in message.parts().enumerate() {
            let kind = part.ctype.mimetype.as_str();
            if kind.starts_with("multipart/") {
                if part.subparts.is_empty() {
                    return Err(bad!(
                        "{source}: the MIME message has no parts; check that its boundary lines match its header"
                    ));
                }
                continue;
            }
            let source = format!("{source} (part {})", index.max(1));
            match part.get_body_raw() {
                Ok(body) => self.part(&source, kind, &body, depth)?,
                Err(error) if [TOML_TYPE, nodeconfig::MIME_TYPE].contains(&kind) => {
                    return Err(bad!("{source}: cannot decode it: {error}"));
                }
                Err(_) => {}
            }
        }
        Ok(())
    }

    fn part(&mut self, source: &str, kind: &str, body: &[u8], depth: usize) -> Result<()> {
        match kind {
            TOML_TYPE | nodeconfig::MIME_TYPE => self.read(source, body, Untyped::IsConfig, depth + 1),
            _ if kind.contains("gzip") || ["text/plain", "text/cloud-config-archive"].contains(&kind) => {
                self.read(source, body, Untyped::MayBeOther, depth + 1)
            }
            _ => Ok(()),
        }
    }

    fn archive(&mut self, source: &str, text: &str, depth: usize) -> Result<()> {
        let entries = crate::model::json::yaml(text).with_context(|| source.to_owned())?;
        for (entry, number) in crate::model::json::items(&entries).iter().zip(1..) {
            let (kind, content) =
                (entry["type"].as_str().unwrap_or("text/plain"), entry["content"].as_str().unwrap_or_default());
            self.part(&format!("{source} (part {number})"), kind, content.as_bytes(), depth)?;
        }
        Ok(())
    }
}

/// A MIME message of these typed texts.
pub fn wrap(parts: &[(&str, &str)]) -> String {
    // A text cannot hold its own hash, so no part can end the message early.
    let boundary = &sha256(parts.iter().map(|(_, text)| *text).collect::<String>().as_bytes())[..24];
    let mut message = format!("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"{boundary}\"\n");
    for (kind, text) in parts {
        // Older cloud-init mangles parts that are not ASCII, unless they are encoded.
        let (encoding, body) = match text.is_ascii() {
            true => ("7bit", text.to_string()),
            false => ("base64", text.as_bytes().chunks(57).map(|line| text::base64(line) + "\n").collect()),
        };
        message += &format!(
            "\n--{boundary}\nContent-Type: {kind}; charset=\"utf-8\"\nContent-Transfer-Encoding: {encoding}\n\n{body}"
        );
    }
    message + &format!("\n--{boundary}--\n")
}

pub fn gzip(bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    std::io::Write::write_all(&mut encoder, bytes)?;
    encoder.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn any_wrapping_gives_the_same_layer(name in "[a-zé]{1,9}", wrappings in proptest::collection::vec(0..2, 0..4)) {
            let config = format!("# MIME-Version: 1.0\nnode.name = '{name}'\n");
            let mut bytes = wrap(&[("text/x-shellscript", "#!/bin/sh\n"), (TOML_TYPE, &config)]).into_bytes();
            for wrapping in wrappings {
                bytes = if wrapping == 0 { gzip(&bytes).unwrap() } else { text::base64(&bytes).into_bytes() };
            }
            let found = layers("data", &bytes, Untyped::MayBeOther).unwrap();
            assert_eq!((found.len(), &found[0].value["node"]["name"]), (1, &name.into()));
        }
    }

    #[test]
    fn user_data_for_other_programs_holds_no_layer() {
        let script = b"#!/bin/sh\ncat <<E\napiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nE\n";
        for bytes in [
            &script[..],
            b"#cloud-config\nruncmd: []\n",
            b"\xff\x00binary",
            b"{\"ignition\": {}}",
            b"[settings]\na = 1",
        ] {
            assert!(layers("data", bytes, Untyped::MayBeOther).unwrap().is_empty());
        }
    }
}
