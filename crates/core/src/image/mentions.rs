//! Finds text that may name an image outside the places where Kubernetes wants one: in the fields of custom resources,
//! in arguments and variables, and in files that a ConfigMap holds.

use super::{Reference, Resolver};
use crate::model::yaml_tree::{Kind, Node};
use std::collections::BTreeSet;
use std::ops::Range;

/// Keys whose values nothing pulls: the documentation in a schema, and kubectl's copy of an earlier object.
const IDLE_KEYS: [&str; 2] = ["description", "kubectl.kubernetes.io/last-applied-configuration"];

/// What some tools want before an image's name.
const SCHEMES: [&str; 2] = ["docker://", "oci://"];

/// A taint such as `example.com/gpu:NoSchedule` has the form of an image, with one of these for a tag.
const TAINT_EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

/// A word that may be an image.
pub struct Mention<'a> {
    pub text: &'a str,
    /// Where the word starts in the manifest.
    pub offset: usize,
    pub line: usize,
    /// The key, flag or variable whose value the word is, without dashes before it.
    pub name: &'a str,
    /// Whether that name stands in the same string as the word, as in a file that a ConfigMap holds.
    is_named_in_text: bool,
    /// Whether the word is the whole value of that name. It is not in a script, or if a template goes on after it.
    pub is_whole: bool,
}

impl Mention<'_> {
    /// Whether the word, which parses as `reference`, is likely to be meant as an image. Any short word parses as one.
    pub fn is_likely_image(&self, reference: &Reference, resolver: &Resolver) -> bool {
        let has_tag = reference.tag.as_deref().is_some_and(|tag| !TAINT_EFFECTS.contains(&tag));
        let has_version = has_tag || reference.digest.is_some();
        let has_registry = self.text.split_once('/').is_some_and(|(first, _)| first.contains(['.', ':']));
        if has_registry {
            return has_version || is_name_for_images(self.name) || resolver.names_registry_of(reference);
        }
        // A lone word under `image` is a container's image in a Pod, but a disk image in a resource for a machine.
        let is_in_embedded_pod = self.is_named_in_text && self.name == "image";
        let is_path_or_tagged = has_version || self.text.contains('/');
        is_in_embedded_pod || (is_path_or_tagged && is_name_for_images(self.name))
    }

    /// Whether the word is a registry's host alone, to which a chart or an operator adds the rest of the name.
    pub fn is_likely_registry(&self) -> bool {
        let is_host = self.text.contains('.') && !self.text.contains('/');
        is_host && ends_with_any(self.name, &["registry", "repository"])
    }
}

/// The words in a document that are worth a closer look. `images` are the nodes that are known to be images already.
pub fn find<'a>(nodes: &'a [Node], manifest: &'a str, images: &BTreeSet<usize>) -> Vec<Mention<'a>> {
    let mut mentions = Vec::new();
    for (index, name) in names_of_values(nodes).into_iter().enumerate() {
        let node = &nodes[index];
        if let Some(name) = name
            && matches!(node.kind, Kind::Scalar { .. })
            && !IDLE_KEYS.contains(&name)
            && !images.contains(&index)
        {
            find_in_string(node, name, manifest, &mut mentions);
        }
    }
    mentions
}

/// For each node, the key, flag or variable whose value it is. None for a key itself, and for the root.
fn names_of_values<'a>(nodes: &'a [Node]) -> Vec<Option<&'a str>> {
    let text_of = |index: usize| match &nodes[index].kind {
        Kind::Scalar { value, .. } => Some(&**value),
        _ => None,
    };
    let mut names = vec![None; nodes.len()];
    // A node comes before those inside it, so its own name is known by the time that they need it.
    for (index, node) in nodes.iter().enumerate() {
        match &node.kind {
            Kind::Map(children) => {
                let (entries, _) = children.as_chunks::<2>();
                let variable = entries.iter().find(|[key, _]| text_of(*key) == Some("name"));
                let variable = variable.and_then(|[_, value]| text_of(*value));
                for &[key, value] in entries {
                    let key = text_of(key);
                    names[value] = if key == Some("value") { variable.or(key) } else { key };
                }
            }
            Kind::List(items) => {
                let mut flag_before = None;
                for &item in items {
                    names[item] = flag_before.or(names[index]);
                    flag_before = text_of(item).and_then(flag_without_value);
                }
            }
            Kind::Scalar { .. } | Kind::Alias(_) => {}
        }
    }
    names
}

/// The name in `--name`, or in `-name` as Go's own flags are written.
fn flag_without_value(word: &str) -> Option<&str> {
    let name = word.strip_prefix('-')?.trim_start_matches('-');
    (!name.is_empty() && !name.contains('=')).then_some(name)
}

/// Adds the words of one string that hold a `/` or a `:`, or have a name for images. `own_name` is the string's name.
fn find_in_string<'a>(node: &Node, own_name: &'a str, manifest: &'a str, mentions: &mut Vec<Mention<'a>>) {
    let written = manifest.get(node.bytes.clone()).unwrap_or_default();
    if !written.contains(['/', ':']) && !is_name_for_images(own_name) {
        return;
    }
    let mut line = node.line;
    let mut previous = 0..0;
    for word in words(written) {
        let before = &written[previous.clone()];
        let gap = &written[previous.end..word.start];
        let line_ends = gap.matches('\n').count();
        line += line_ends;
        let is_named_in_text =
            !before.is_empty() && line_ends == 0 && (gap.contains([':', '=']) || flag_without_value(before).is_some());
        let name = if is_named_in_text { before.trim_start_matches('-') } else { own_name };

        let with_scheme = &written[word.clone()];
        let text = SCHEMES.iter().find_map(|scheme| with_scheme.strip_prefix(scheme)).unwrap_or(with_scheme);
        let is_variable = gap.ends_with('$');
        if !is_variable && (text.contains(['/', ':']) || is_name_for_images(name)) {
            let goes_on = written[word.end..].starts_with([':', '$', '{', '<', '%']);
            let is_whole_string = matches!(&node.kind, Kind::Scalar { value, .. } if value.trim() == text);
            let is_whole = is_whole_string || (is_named_in_text && !goes_on);
            let offset = node.bytes.start + word.end - text.len();
            mentions.push(Mention { text, offset, line, name, is_named_in_text, is_whole });
        }
        previous = word;
    }
}

/// Where each run of the characters of an image's name lies, without the punctuation at its end.
fn words(written: &str) -> Vec<Range<usize>> {
    let is_in_name = |byte: u8| byte.is_ascii_alphanumeric() || b"._-/:@".contains(&byte);
    let bytes = written.as_bytes();
    let mut words = Vec::new();
    let mut start = 0;
    while start < bytes.len() {
        let length = bytes[start..].iter().take_while(|byte| is_in_name(**byte)).count();
        if length == 0 {
            // The letter of an escape such as `\n` is no part of the next word.
            start += if bytes[start] == b'\\' { 2 } else { 1 };
            continue;
        }
        let word = written[start..start + length].trim_end_matches([':', '.']);
        if !word.is_empty() {
            words.push(start..start + word.len());
        }
        start += length;
    }
    words
}

/// Whether a name is like `image`, `sidecarImage`, `--pause-image`, `repository` or `RELATED_IMAGE_AGENT`.
fn is_name_for_images(name: &str) -> bool {
    ends_with_any(name, &["image", "images", "imagename", "repository", "registry"])
        || name.starts_with("RELATED_IMAGE")
}

/// Whether a name has one of these endings, in any letter case.
fn ends_with_any(name: &str, endings: &[&str]) -> bool {
    endings.iter().any(|ending| {
        let start = name.len().saturating_sub(ending.len());
        name.as_bytes()[start..].eq_ignore_ascii_case(ending.as_bytes())
    })
}
