//! Finds the images in Kubernetes manifests, and changes their text and nothing else.

use super::mentions::{self, Mention};
use super::placeholder::is_placeholder;
use super::places::image_nodes;
use super::reference::usual_name;
use super::{Reference, Resolver};
use crate::model::yaml_tree::{self, Fault, Kind, Node};
use crate::model::{error::bad, text};
use anyhow::{Context, Result};
use granit_parser::ScalarStyle;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

/// The most characters of a placeholder that are reported.
const LONGEST_PLACEHOLDER: usize = 80;

/// A manifest with its images resolved, and what was found in it.
#[derive(Default)]
pub struct Rewritten {
    pub text: String,
    /// Every image that the new text names, changed or not.
    pub images: BTreeSet<Reference>,
    /// Line, old text, new text.
    pub changes: Vec<(usize, String, String)>,
    /// Line and text of each template or placeholder that stands where an image should.
    pub placeholders: Vec<(usize, String)>,
    pub left: Vec<Left>,
}

/// Text that a rule matches, and that was left as it is because nothing says for certain that it is an image.
#[derive(Debug, PartialEq)]
pub struct Left {
    pub line: usize,
    pub from: String,
    /// What the rules would make of it.
    pub to: String,
    /// What to add to `images.manifest-keys` to have it rewritten. None if it is not the whole of a value.
    pub key: Option<String>,
}

impl Rewritten {
    /// A warning for each placeholder, and for each image that was left. `name` is what messages call the manifest.
    pub fn warnings(&self, name: &str) -> Vec<String> {
        let mut warnings = Vec::new();
        for (line, text) in &self.placeholders {
            warnings.push(format!("{name}:{line}: the placeholder {text} is left as it is"));
        }
        for Left { line, from, to, key } in &self.left {
            let remedy = match key {
                Some(key) => format!("add {key:?} to images.manifest-keys"),
                None => "edit the manifest".to_owned(),
            };
            warnings.push(format!(
                "{name}:{line}: {from} is left as it is, outside a container's image; to make it {to}, {remedy}"
            ));
        }
        warnings
    }
}

/// Resolves each image in a YAML or JSON file, and keeps every other byte.
///
/// `name` is for messages. `keys` are further keys, flags and variables that hold an image.
pub fn rewrite(name: &str, bytes: &[u8], resolver: &Resolver, keys: &[String]) -> Result<Rewritten> {
    if text::is_utf16(bytes) {
        return Err(bad!("{name} is UTF-16; save it as UTF-8"));
    }
    let whole = text::utf8(bytes).with_context(|| name.to_owned())?;
    let body = whole.trim_start_matches(text::BYTE_ORDER_MARK);
    let byte_order_mark = &whole[..whole.len() - body.len()];

    let mut scanned = Editor::new(body, resolver, keys).scan(body);
    // A Helm or Go template is seldom valid YAML as it stands.
    if scanned.is_err() && body.contains("{{") {
        scanned = Editor::new(body, resolver, keys).scan(&mask_templates(body));
    }
    let editor = scanned.map_err(|fault| bad!("{name}:{}: {}", fault.line, fault.cause))?;
    Ok(editor.finish(byte_order_mark))
}

/// Makes `{{ … }}` parse, without moving any byte: a line of nothing else becomes a comment, and any other template
/// becomes a run of `$`, which is plain text and counts as a placeholder.
fn mask_templates(text: &str) -> String {
    let mut masked = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let filler = if is_only_templates(line) { "#" } else { "$" };
        let mut rest = line;
        while let Some(template) = find_template(rest) {
            masked += &rest[..template.start];
            masked += &filler.repeat(template.len());
            rest = &rest[template.end..];
        }
        masked += rest;
    }
    masked
}

/// Whether a line is like `{{- if .On }}`. One like `{{ .Key }}: {{ .Value }}` is not, since it is an entry of a map.
fn is_only_templates(line: &str) -> bool {
    let inner = line.trim().strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
    inner.is_some_and(|inner| !inner.contains("}}:"))
}

/// The bytes of the first `{{ … }}`, with its braces.
fn find_template(text: &str) -> Option<Range<usize>> {
    let start = text.find("{{")?;
    let length = text[start..].find("}}")? + "}}".len();
    Some(start..start + length)
}

/// New text for the bytes from some start up to `end`.
struct Edit {
    end: usize,
    text: String,
}

/// Collects the edits for one file, and then makes them.
struct Editor<'a> {
    /// The text to edit, without its byte order mark.
    original: &'a str,
    resolver: &'a Resolver,
    extra_keys: &'a [String],
    /// By start offset.
    edits: BTreeMap<usize, Edit>,
    /// The new name for each text seen, if it has one. Large manifests name the same few images many times.
    new_names: HashMap<String, Option<String>>,
    result: Rewritten,
}

impl<'a> Editor<'a> {
    fn new(original: &'a str, resolver: &'a Resolver, extra_keys: &'a [String]) -> Self {
        Self {
            original,
            resolver,
            extra_keys,
            edits: BTreeMap::new(),
            new_names: HashMap::new(),
            result: Rewritten::default(),
        }
    }

    /// Collects the edits for every document of `parsable`, which is the original, or the same with templates masked.
    fn scan(mut self, parsable: &str) -> Result<Self, Fault> {
        yaml_tree::each_document(parsable, |nodes| self.scan_document(nodes))?;
        Ok(self)
    }

    fn scan_document(&mut self, nodes: &[Node]) -> Result<(), Fault> {
        let images = image_nodes(nodes, self.extra_keys);
        for &index in &images {
            let node = &nodes[index];
            match node.kind {
                // The anchored node is an image too, so it is rewritten and the alias follows.
                Kind::Alias(target) if images.contains(&target) => {}
                Kind::Alias(target) => self.scan_image(node, &nodes[target])?,
                _ => self.scan_image(node, node)?,
            }
        }
        if !self.resolver.is_empty() {
            for mention in mentions::find(nodes, self.original, &images) {
                self.scan_mention(&mention);
            }
        }
        Ok(())
    }

    /// Handles a word that may be an image. If a rule matches it, it is rewritten where the user has named its key, and
    /// else reported. It is never a fault, since it may be no image at all.
    fn scan_mention(&mut self, mention: &Mention) {
        let Mention { line, text: from, .. } = *mention;
        if mention.is_likely_registry() {
            if let Some(to) = self.new_registry(from) {
                self.result.left.push(Left { line, from: from.into(), to, key: None });
            }
            return;
        }
        let Ok(reference) = from.parse::<Reference>() else { return };
        if !mention.is_likely_image(&reference, self.resolver) {
            return;
        }
        let Ok(resolved) = self.resolver.resolve(from) else { return };
        let to = resolved.to_string();
        // The bracket of an IPv6 registry would need quotes, which cannot be added in the middle of a string.
        let can_replace = mention.is_whole && !to.starts_with('[');
        let is_changed = resolved != reference;
        if can_replace && self.extra_keys.iter().any(|key| key == mention.name) {
            self.result.images.insert(resolved);
            if is_changed {
                self.edits.insert(mention.offset, Edit { end: mention.offset + from.len(), text: to.clone() });
                self.result.changes.push((line, from.into(), to));
            }
        } else if is_changed {
            let key = can_replace.then(|| mention.name.to_owned());
            self.result.left.push(Left { line, from: from.into(), to, key });
        }
    }

    /// What takes the place of a registry's host in the names of its images, if a rewrite moves them all.
    fn new_registry(&self, host: &str) -> Option<String> {
        const ANY_PATH: &str = "/any/image";
        let resolved = self.resolver.resolve(&format!("{host}{ANY_PATH}")).ok()?.to_string();
        let new = resolved.strip_suffix(ANY_PATH)?;
        (new != usual_name(host)).then(|| new.to_owned())
    }

    /// Handles a `node` that stands where an image should. Its value is that of `source`, which is the node itself
    /// unless that is an alias.
    fn scan_image(&mut self, node: &Node, source: &Node) -> Result<(), Fault> {
        let (old, style) = match &source.kind {
            Kind::Scalar { value, style } if !is_placeholder(value) => (value.trim(), *style),
            // An unquoted `{{ .Image }}` parses as a map, so whatever is not text counts as a placeholder too.
            _ => {
                self.report_placeholder(node.line, source);
                return Ok(());
            }
        };
        let is_null = matches!(style, ScalarStyle::Plain { .. }) && matches!(old, "~" | "null");
        if old.is_empty() || is_null {
            return Ok(());
        }
        let new_name = self.resolve_and_record(old).map_err(|cause| Fault { line: node.line, cause })?;
        if let Some(new) = new_name {
            self.replace(node, old, &new);
            self.result.changes.push((node.line, old.into(), new));
        }
        Ok(())
    }

    /// Quotes the placeholder from the original, since the parsed text may have it masked.
    fn report_placeholder(&mut self, line: usize, placeholder: &Node) {
        let from_placeholder = self.original.get(placeholder.bytes.start..).unwrap_or_default();
        let rest_of_line = from_placeholder.split('\n').next().unwrap_or_default();
        self.result.placeholders.push((line, text::excerpt(rest_of_line, LONGEST_PLACEHOLDER)));
    }

    /// What the rules make of `old`, or none if it stays. Either way the image is added to the result's list.
    fn resolve_and_record(&mut self, old: &str) -> Result<Option<String>, String> {
        if let Some(known) = self.new_names.get(old) {
            return Ok(known.clone());
        }
        let resolved = self.resolver.resolve(old)?;
        // Normalising alone is no reason to touch a file.
        let normalised: Reference = old.parse()?;
        let new = if resolved == normalised { None } else { Some(resolved.to_string()) };
        self.result.images.insert(resolved);
        self.new_names.insert(old.into(), new.clone());
        Ok(new)
    }

    /// Records the edit that gives `node` the value `new`. Where it can, the edit keeps the node's quotes and style;
    /// otherwise the whole node becomes a string in double quotes.
    fn replace(&mut self, node: &Node, old: &str, new: &str) {
        if let Some(start) = self.start_of_replaceable_text(node, old, new) {
            self.edits.insert(start, Edit { end: start + old.len(), text: new.into() });
        } else {
            self.edits.insert(node.bytes.start, Edit { end: node.bytes.end, text: format!("\"{new}\"") });
        }
    }

    /// The offset at which `old` is spelt out in `node`, if `new` can simply take its place. There is none in an alias,
    /// or in a string that is written with escapes.
    fn start_of_replaceable_text(&self, node: &Node, old: &str, new: &str) -> Option<usize> {
        let Kind::Scalar { style, .. } = &node.kind else { return None };
        // Without quotes, an IPv6 registry's bracket would open a list.
        if matches!(style, ScalarStyle::Plain { .. }) && new.starts_with('[') {
            return None;
        }
        let as_written = self.original.get(node.bytes.clone())?;
        Some(node.bytes.start + as_written.find(old)?)
    }

    /// Makes the edits. The new text starts with the original's byte order mark, if it had one.
    fn finish(self, byte_order_mark: &str) -> Rewritten {
        // New names tend to be longer, and room for an eighth more spares a large text from being copied to grow.
        let length = byte_order_mark.len() + self.original.len();
        let mut text = String::with_capacity(length + length / 8);
        text += byte_order_mark;
        let mut copied_up_to = 0;
        for (start, edit) in self.edits {
            text += &self.original[copied_up_to..start];
            text += &edit.text;
            copied_up_to = edit.end;
        }
        text += &self.original[copied_up_to..];
        Rewritten { text, ..self.result }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::resolver::tests::resolver;

    fn rewritten(text: &str) -> Result<Rewritten> {
        rewrite("m.yaml", text.as_bytes(), &resolver("amd64", &[("a.io", "b.io")], &[]), &["extra".into()])
    }

    /// `@` marks each registry that must change.
    #[test]
    fn only_images_change() {
        for template in [
            "\u{feff}# é a.io/x\r\nspec:\r\n  containers:\r\n  - image:   '@/x:1'  # a.io/x\r\n    args: [a.io/x]\r\n",
            "items:\n- spec: {jobTemplate: {spec: {initContainers: [{image: @/x}], ephemeralContainers: [{image: \"@/y\"}]}}}",
            "{\n\t\"containers\": [{\"image\":\"@/x\", \"env\": [{\"image\": \"a.io/x\"}]}]\n}",
            "{\"containers\":[{\"image\":\"@/x\"}]}{}\r\n{\n \"é\": 1, \"containers\": [{\"image\": \"@/y\"}]\n}\n",
            "data: {extra: @/x, image: a.io/x}\n---\n---\nvolumes:\n- image: {reference: @/x}\n",
            "containers:\n- image: &i @/x\n- image: *i\n- image: >-\n    @/y\n- image: nginx\n- image:\n",
            "base: &b {image: @/x}\ncontainers:\n- <<: *b\n- *b\n",
            "{{- if .On }}\ncontainers:\n- image: {{ .Repo }}:{{ .Tag }}\n- image: @/x\n{{- end }}\n",
        ] {
            assert_eq!(rewritten(&template.replace('@', "a.io")).unwrap().text, template.replace('@', "b.io"));
        }
    }

    #[test]
    fn escapes_and_aliases_of_other_values_become_literals() {
        let result = rewritten("note: &n a.io/x\ncontainers: [{image: *n}, {image: \"a.io\\/y\"}]").unwrap();
        assert_eq!(result.text, "note: &n a.io/x\ncontainers: [{image: \"b.io/x\"}, {image: \"b.io/y\"}]");
    }

    #[test]
    fn placeholders_are_reported_and_faults_are_placed() {
        let result = rewritten("containers:\n- image: <img>\n- image: {{ .Image }}\n").unwrap();
        assert_eq!(result.placeholders, [(2, "<img>".to_owned()), (3, "{{ .Image }}".to_owned())]);
        let fault = |text| rewritten(text).err().unwrap().to_string();
        assert!(fault("containers:\n- image: a.io/X\n").starts_with("m.yaml:2: \"a.io/X\" is not an image"));
        assert!(fault("{}\n{\n}\n{\"extra\": \"a.io/X\"}").starts_with("m.yaml:4: "));
        assert!(fault("a: b\n c: d\n").starts_with("m.yaml:2: not valid YAML"));
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn without_a_matching_rule_no_byte_changes(
            text in "(# [a-zé ]{0,9}\r?\n|---\n|k[a-z]{6}: [a-z]{1,4} ?\n|containers:\n(- image: +('x:1'|\"c[.]io/y\"|z/z)( # c)?\r?\n){1,3}---\n){0,6}"
        ) {
            assert_eq!(rewritten(&text).unwrap().text, text);
        }
    }
}
