//! YAML documents as trees that remember where each value stands in the text.

use crate::model::limits;
use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError};
use std::{borrow::Cow, collections::HashMap, ops::Range};

/// The parser's anchor ID for a value that has no anchor.
const NO_ANCHOR: usize = 0;

/// What a node is. Each number is the index of another node of the same document.
pub enum Kind<'a> {
    Scalar {
        value: Cow<'a, str>,
        style: ScalarStyle,
    },
    /// Keys and values in turn.
    Map(Vec<usize>),
    List(Vec<usize>),
    /// Points to the anchored node. It is never expanded, so aliases cannot multiply the input.
    Alias(usize),
}

/// One value of a document.
pub struct Node<'a> {
    pub kind: Kind<'a>,
    /// Where the value stands in the whole text.
    pub bytes: Range<usize>,
    pub line: usize,
}

/// What is wrong with a text, and on which line.
pub struct Fault {
    pub line: usize,
    pub cause: String,
}

/// A part of a text that the YAML parser can take in one go.
struct Chunk<'a> {
    text: &'a str,
    bytes_before: usize,
    lines_before: usize,
}

/// Calls `visit` with the nodes of each document in turn; the first is the root.
pub fn each_document<'a>(text: &'a str, mut visit: impl FnMut(&[Node<'a>]) -> Result<(), Fault>) -> Result<(), Fault> {
    let mut start = 0;
    let mut lines_before = 0;
    for end in json_breaks(text).into_iter().chain([text.len()]) {
        let chunk = Chunk { text: &text[start..end], bytes_before: start, lines_before };
        parse(&chunk, &mut visit)?;
        lines_before += chunk.text.matches('\n').count();
        start = end;
    }
    Ok(())
}

/// The offsets between JSON objects that follow each other with no `---`, as jq prints them and kubectl accepts them.
/// That is not valid YAML, so the text is cut there.
fn json_breaks(text: &str) -> Vec<usize> {
    let mut breaks = Vec::new();
    if !text.trim_start().starts_with('{') {
        return breaks;
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    while let Some(Ok(_)) = values.next() {
        let rest = text[values.byte_offset()..].trim_start();
        if !rest.starts_with('{') {
            break;
        }
        breaks.push(text.len() - rest.len());
    }
    breaks
}

/// Builds each document of a chunk from the parser's events, and hands it to `visit`.
fn parse<'a>(chunk: &Chunk<'a>, visit: &mut impl FnMut(&[Node<'a>]) -> Result<(), Fault>) -> Result<(), Fault> {
    let mut document = Document::default();
    for event in Parser::new_from_str(chunk.text) {
        let (event, span) = event.map_err(|error| syntax_fault(&error, chunk))?;
        let line = chunk.lines_before + span.start.line();
        let (kind, anchor) = match event {
            Event::Scalar { value, style, anchor_id, .. } => (Kind::Scalar { value, style }, anchor_id),
            Event::MappingStart { anchor_id, .. } => (Kind::Map(Vec::new()), anchor_id),
            Event::SequenceStart { anchor_id, .. } => (Kind::List(Vec::new()), anchor_id),
            Event::Alias { anchor_id, .. } => {
                let Some(&target) = document.anchors.get(&anchor_id) else {
                    return Err(Fault { line, cause: "an alias has no anchor in its document".to_owned() });
                };
                (Kind::Alias(target), NO_ANCHOR)
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                document.open_collections.pop();
                continue;
            }
            Event::DocumentEnd { .. } => {
                visit(&document.nodes)?;
                document.nodes.clear();
                document.anchors.clear();
                continue;
            }
            _ => continue,
        };
        let in_chunk = span.byte_range().unwrap_or_default();
        let bytes = chunk.bytes_before + in_chunk.start..chunk.bytes_before + in_chunk.end;
        document.add(Node { kind, bytes, line }, anchor)?;
    }
    Ok(())
}

fn syntax_fault(error: &ScanError, chunk: &Chunk) -> Fault {
    let mut cause = format!("not valid YAML or JSON: {}", error.info());
    // The parser's own bound on nesting may be met before ours, and its message names no number.
    if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) {
        cause += &format!(" (the limit is {} levels)", limits::NESTING);
    }
    Fault { line: chunk.lines_before + error.marker().line(), cause }
}

/// A document while it is being read.
#[derive(Default)]
struct Document<'a> {
    nodes: Vec<Node<'a>>,
    /// The indices of the maps and lists that have begun and not ended, the innermost last.
    open_collections: Vec<usize>,
    /// The index of each anchored node, by the parser's ID for its anchor.
    anchors: HashMap<usize, usize>,
}

impl<'a> Document<'a> {
    /// Adds a node to the innermost open map or list, unless that makes the document too deep or too large.
    #[inline]
    fn add(&mut self, node: Node<'a>, anchor: usize) -> Result<(), Fault> {
        let index = self.nodes.len();
        if let Some(&parent) = self.open_collections.last()
            && let Kind::Map(children) | Kind::List(children) = &mut self.nodes[parent].kind
        {
            children.push(index);
        }
        if anchor != NO_ANCHOR {
            self.anchors.insert(anchor, index);
        }
        if matches!(node.kind, Kind::Map(_) | Kind::List(_)) {
            self.open_collections.push(index);
        }
        if self.open_collections.len() > limits::NESTING || index >= limits::MANIFEST_NODES {
            let cause = format!(
                "past the limit of {} levels or {} values in one document",
                limits::NESTING,
                limits::MANIFEST_NODES
            );
            return Err(Fault { line: node.line, cause });
        }
        self.nodes.push(node);
        Ok(())
    }
}
