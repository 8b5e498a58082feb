//! YAML documents as trees that remember where each value stands in the text.

use crate::model::limits;
use granit_parser::{Event, Parser, ScalarStyle};
use std::{borrow::Cow, collections::HashMap, ops::Range};

pub enum Kind<'a> {
    Scalar {
        value: Cow<'a, str>,
        style: ScalarStyle,
    },
    /// Keys and values in turn.
    Map(Vec<usize>),
    List(Vec<usize>),
    /// Never expanded, so aliases cannot multiply the input.
    Alias(usize),
}

pub struct Node<'a> {
    pub kind: Kind<'a>,
    pub bytes: Range<usize>,
    pub line: usize,
}

/// A line, and what is wrong on it.
pub type Fault = (usize, String);

/// Calls `visit` with the nodes of each document in turn; the first is the root.
pub fn each_document<'a>(text: &'a str, mut visit: impl FnMut(&[Node<'a>]) -> Result<(), Fault>) -> Result<(), Fault> {
    let (mut start, mut lines) = (0, 0);
    for end in json_breaks(text).into_iter().chain([text.len()]) {
        parse(&text[start..end], start, lines, &mut visit)?;
        (start, lines) = (end, lines + text[start..end].matches('\n').count());
    }
    Ok(())
}

/// The offsets between JSON objects that follow each other with no `---`, as jq prints them and kubectl accepts them.
fn json_breaks(text: &str) -> Vec<usize> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    let (is_json, mut breaks) = (text.trim_start().starts_with('{'), Vec::new());
    while is_json && matches!(values.next(), Some(Ok(_))) {
        let rest = text[values.byte_offset()..].trim_start();
        if !rest.starts_with('{') {
            break;
        }
        breaks.push(text.len() - rest.len());
    }
    breaks
}

/// `text` begins `offset` bytes and `lines` line ends into its file.
fn parse<'a>(
    text: &'a str,
    offset: usize,
    lines: usize,
    visit: &mut impl FnMut(&[Node<'a>]) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let (mut nodes, mut open, mut anchors) = (Vec::<Node>::new(), Vec::<usize>::new(), HashMap::new());
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| {
            let cause = error.info();
            let hint = if cause.contains("recursion") {
                format!(" (the limit is {} levels)", limits::NESTING)
            } else {
                String::new()
            };
            (lines + error.marker().line(), format!("not valid YAML or JSON: {cause}{hint}"))
        })?;
        let line = lines + span.start.line();
        let (kind, anchor) = match event {
            Event::Scalar { value, style, anchor_id, .. } => (Kind::Scalar { value, style }, anchor_id),
            Event::MappingStart { anchor_id, .. } => (Kind::Map(Vec::new()), anchor_id),
            Event::SequenceStart { anchor_id, .. } => (Kind::List(Vec::new()), anchor_id),
            Event::Alias { anchor_id, .. } => {
                let target =
                    anchors.get(&anchor_id).ok_or((line, "an alias has no anchor in its document".to_owned()))?;
                (Kind::Alias(*target), 0)
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                open.pop();
                continue;
            }
            Event::DocumentEnd { .. } => {
                visit(&nodes)?;
                nodes.clear();
                anchors.clear();
                continue;
            }
            _ => continue,
        };
        let index = nodes.len();
        if let Some(Kind::Map(children) | Kind::List(children)) = open.last().map(|&parent| &mut nodes[parent].kind) {
            children.push(index);
        }
        if anchor != 0 {
            anchors.insert(anchor, index);
        }
        if matches!(kind, Kind::Map(_) | Kind::List(_)) {
            open.push(index);
        }
        if open.len() > limits::NESTING || index >= limits::MANIFEST_NODES {
            let (depth, count) = (limits::NESTING, limits::MANIFEST_NODES);
            return Err((line, format!("past the limit of {depth} levels or {count} values in one document")));
        }
        let bytes = span.byte_range().unwrap_or_default();
        nodes.push(Node { kind, bytes: offset + bytes.start..offset + bytes.end, line });
    }
    Ok(())
}
