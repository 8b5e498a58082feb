//! Finds the images in Kubernetes manifests, and changes their text and nothing else.

use super::yaml_tree::{self, Fault, Kind, Node};
use super::{Reference, Resolver};
use crate::model::{error::bad, text};
use anyhow::{Context, Result};
use granit_parser::ScalarStyle;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

#[derive(Default)]
pub struct Rewritten {
    pub text: String,
    pub images: BTreeSet<Reference>,
    /// Line, old text, new text.
    pub changes: Vec<(usize, String, String)>,
    /// Line and text of each template or placeholder that stands where an image should.
    pub placeholders: Vec<(usize, String)>,
}

/// `name` is for messages. `keys` are further keys that hold an image.
pub fn rewrite(name: &str, bytes: &[u8], resolver: &Resolver, keys: &[String]) -> Result<Rewritten> {
    if text::is_utf16(bytes) {
        return Err(bad!("{name} is UTF-16; save it as UTF-8"));
    }
    let whole = text::utf8(bytes).with_context(|| name.to_owned())?;
    let body = whole.trim_start_matches('\u{feff}');
    let attempt = |parsed: &str| {
        let mut editor = Editor {
            original: body,
            resolver,
            edits: BTreeMap::new(),
            cache: HashMap::new(),
            result: Rewritten::default(),
        };
        yaml_tree::each_document(parsed, |nodes| editor.document(nodes, keys)).map(|()| editor)
    };
    let editor = attempt(body)
        .or_else(|fault| if body.contains("{{") { attempt(&mask_templates(body)) } else { Err(fault) })
        .map_err(|(line, cause)| bad!("{name}:{line}: {cause}"))?;

    let (mut result, mut done) = (editor.result, 0);
    result.text.reserve(whole.len() + whole.len() / 8);
    result.text += &whole[..whole.len() - body.len()];
    for (start, (end, new)) in editor.edits {
        result.text += &body[done..start];
        result.text += &new;
        done = end;
    }
    result.text += &body[done..];
    Ok(result)
}

/// Makes `{{ … }}` parse, without moving any byte: a line of nothing else becomes a comment, the rest plain text.
fn mask_templates(text: &str) -> String {
    let mut masked = String::with_capacity(text.len());
    for mut line in text.split_inclusive('\n') {
        let alone = line
            .trim()
            .strip_prefix("{{")
            .and_then(|rest| rest.strip_suffix("}}"))
            .is_some_and(|inner| !inner.contains("}}:"));
        while let Some((start, length)) = line.find("{{").and_then(|start| Some((start, line[start..].find("}}")? + 2)))
        {
            masked += &line[..start];
            masked += &(if alone { "#" } else { "$" }).repeat(length);
            line = &line[start + length..];
        }
        masked += line;
    }
    masked
}

/// `auto` is Istio's, which its injector replaces.
fn is_placeholder(text: &str) -> bool {
    text.contains(['<', '{', '$', '%']) || text == "auto"
}

/// What a value is, told from the way that leads to it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Other,
    Containers,
    Container,
    Volumes,
    Volume,
    ImageVolume,
    Image,
}

impl Place {
    fn under(self, key: &str, keys: &[String], is_scalar: bool) -> Self {
        match (self, key) {
            (_, "<<") => self,
            (Self::Container, "image") | (Self::ImageVolume, "reference") => Self::Image,
            (Self::Volume, "image") => Self::ImageVolume,
            (_, "containers" | "initContainers" | "ephemeralContainers") => Self::Containers,
            (_, "volumes") => Self::Volumes,
            _ if is_scalar && keys.iter().any(|known| known == key) => Self::Image,
            _ => Self::Other,
        }
    }
}

/// The nodes that stand where an image should, in the order of the text.
fn image_nodes(nodes: &[Node], keys: &[String]) -> BTreeSet<usize> {
    let (mut found, mut followed, mut todo) = (BTreeSet::new(), HashSet::new(), vec![(0, Place::Other)]);
    while let Some((node, index, place)) = todo.pop().and_then(|(index, place)| Some((nodes.get(index)?, index, place)))
    {
        match &node.kind {
            _ if place == Place::Image => drop(found.insert(index)),
            Kind::Alias(target) if place != Place::Other && followed.insert((*target, place)) => {
                todo.push((*target, place))
            }
            Kind::List(items) => {
                let inner = match place {
                    Place::Containers => Place::Container,
                    Place::Volumes => Place::Volume,
                    _ => place,
                };
                todo.extend(items.iter().map(|&item| (item, inner)));
            }
            Kind::Map(children) => {
                for &[key, value] in children.as_chunks().0 {
                    if let Kind::Scalar { value: key, .. } = &nodes[key].kind {
                        let is_scalar = matches!(nodes[value].kind, Kind::Scalar { .. } | Kind::Alias(_));
                        todo.push((value, place.under(key, keys, is_scalar)));
                    }
                }
            }
            _ => {}
        }
    }
    found
}

struct Editor<'a> {
    original: &'a str,
    resolver: &'a Resolver,
    /// By start offset: the end offset and the new text.
    edits: BTreeMap<usize, (usize, String)>,
    /// The new name for each text seen, if it has one.
    cache: HashMap<String, Option<String>>,
    result: Rewritten,
}

impl Editor<'_> {
    fn document(&mut self, nodes: &[Node], keys: &[String]) -> Result<(), Fault> {
        let images = image_nodes(nodes, keys);
        for node in images.iter().map(|&index| &nodes[index]) {
            let source = match node.kind {
                // The anchor itself is rewritten, and the alias follows.
                Kind::Alias(target) if images.contains(&target) => continue,
                Kind::Alias(target) => &nodes[target],
                _ => node,
            };
            let (old, style) = match &source.kind {
                Kind::Scalar { value, style } if !is_placeholder(value) => (value.trim(), *style),
                _ => {
                    let rest = self.original.get(source.bytes.start..).unwrap_or_default();
                    let line = rest.split('\n').next().unwrap_or_default();
                    self.result.placeholders.push((node.line, text::excerpt(line, 80)));
                    continue;
                }
            };
            if old.is_empty() || (matches!(style, ScalarStyle::Plain { .. }) && matches!(old, "~" | "null")) {
                continue;
            }
            if let Some(new) = self.new_name(old).map_err(|cause| (node.line, cause))? {
                self.replace(node, old, &new);
                self.result.changes.push((node.line, old.into(), new));
            }
        }
        Ok(())
    }

    fn new_name(&mut self, old: &str) -> Result<Option<String>, String> {
        if let Some(known) = self.cache.get(old) {
            return Ok(known.clone());
        }
        let resolved = self.resolver.resolve(old)?;
        // Normalising alone is no reason to touch a file.
        let new = (resolved != old.parse()?).then(|| resolved.to_string());
        self.result.images.insert(resolved);
        self.cache.insert(old.into(), new.clone());
        Ok(new)
    }

    fn replace(&mut self, node: &Node, old: &str, new: &str) {
        let raw = self.original.get(node.bytes.clone()).unwrap_or_default();
        let offset = match node.kind {
            // An IPv6 registry's bracket would open a list.
            Kind::Scalar { style: ScalarStyle::Plain { .. }, .. } if new.starts_with('[') => None,
            Kind::Scalar { .. } => raw.find(old).map(|offset| node.bytes.start + offset),
            _ => None,
        };
        match offset {
            Some(start) => self.edits.insert(start, (start + old.len(), new.into())),
            None => self.edits.insert(node.bytes.start, (node.bytes.end, format!("\"{new}\""))),
        };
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
