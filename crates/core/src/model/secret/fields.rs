//! Masking by structure: which values of a YAML, JSON or TOML document are secrets because of where they stand, and
//! which are none whatever their names say. The spelling of the document plays no part.

use super::names::{holds_labels, is_secret_argument, is_secret_name, is_switch};
use super::tree::{self, Value};
use std::collections::BTreeMap;
use std::ops::Range;

/// The tables of a Secret in which every value is secret.
const SECRET_TABLES: [&str; 2] = ["data", "stringData"];
/// The keys below which a hook's URL stands in nodestrap's own config. Such a URL is often the hook's only credential.
const HOOK_URL: [&str; 3] = ["agent", "hook", "url"];

/// What its place in a document says of a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    Secret,
    /// It is a label's value or the like, so a name such as `example.com/auth` before it means nothing.
    Public,
}

/// The values of a text that have a verdict, in the order in which they stand. None if the text is no document.
pub(super) fn judge(text: &str) -> Option<Vec<(Range<usize>, Verdict)>> {
    let mut judge = Judge::default();
    for document in tree::parse(text)? {
        judge.is_secret_list = document.text_at("kind") == Some("SecretList");
        judge.visit(&document, &mut Vec::new(), None);
    }
    Some(judge.verdicts.into_values().collect())
}

/// Whether a text that cannot be parsed seems to hold an object of `kind: Secret`.
pub(super) fn mentions_secret_kind(text: &str) -> bool {
    /// What may stand between the two words in YAML and JSON, also where that is quoted inside a string.
    const BETWEEN: [char; 6] = ['"', '\'', '\\', ' ', '\t', ':'];
    text.match_indices("kind").any(|(start, word)| {
        let value = text[start + word.len()..].trim_start_matches(BETWEEN);
        value.strip_prefix("Secret").is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
    })
}

#[derive(Default)]
struct Judge {
    /// By where the value starts. An alias leads to a value for a second time, which must not give a second entry.
    verdicts: BTreeMap<usize, (Range<usize>, Verdict)>,
    /// The document is a list of Secrets, whose items name no kind of their own.
    is_secret_list: bool,
}

impl Judge {
    /// Judges a value and all below it. `keys` lead to it, and `verdict` is what the values around it have settled.
    fn visit<'a>(&mut self, value: &'a Value, keys: &mut Vec<&'a str>, verdict: Option<Verdict>) {
        match value {
            Value::Scalar { text, bytes } => self.visit_scalar(text, bytes, verdict),
            Value::List(items) => self.visit_list(items, keys, verdict),
            Value::Table(entries) => {
                let is_secret_object = self.is_secret_list || value.text_at("kind") == Some("Secret");
                let name_field = value.text_at("name");
                for (key, item) in entries {
                    keys.push(key);
                    let item_verdict = verdict.or_else(|| verdict_on_entry(keys, item, is_secret_object, name_field));
                    self.visit(item, keys, item_verdict);
                    keys.pop();
                }
            }
        }
    }

    /// Any list may be a command line, in which a flag tells that the next word is a secret.
    fn visit_list<'a>(&mut self, items: &'a [Value], keys: &mut Vec<&'a str>, verdict: Option<Verdict>) {
        let mut previous_word = "";
        for item in items {
            let word = item.text().unwrap_or_default();
            let follows_secret_flag = item.text().is_some() && is_secret_argument(previous_word, word);
            self.visit(item, keys, if follows_secret_flag { Some(Verdict::Secret) } else { verdict });
            previous_word = word;
        }
    }

    fn visit_scalar(&mut self, text: &str, bytes: &Range<usize>, verdict: Option<Verdict>) {
        // A ConfigMap, or kubectl's last-applied annotation, may hold a whole Secret as text.
        let verdict = if mentions_secret_kind(text) { Some(Verdict::Secret) } else { verdict };
        let Some(verdict) = verdict else { return };
        let is_known_secret = self.verdicts.get(&bytes.start).is_some_and(|(_, known)| *known == Verdict::Secret);
        if !text.is_empty() && !is_known_secret {
            self.verdicts.insert(bytes.start, (bytes.clone(), verdict));
        }
    }
}

/// The verdict on `item`, which stands in a table under the last of `keys`. It holds for everything inside the item.
/// `is_in_secret` says that the table is a Kubernetes Secret, and `name_field` is what the table holds under `name`.
fn verdict_on_entry(keys: &[&str], item: &Value, is_in_secret: bool, name_field: Option<&str>) -> Option<Verdict> {
    let key = *keys.last()?;
    if holds_labels(key) {
        return Some(Verdict::Public);
    }
    if is_in_secret && SECRET_TABLES.contains(&key) {
        return Some(Verdict::Secret);
    }

    // A container's variable, or a probe's header, has its name and its value in two fields.
    let name = if key == "value" { name_field.unwrap_or(key) } else { key };
    // A key such as /etc/token is a file's path, not the name of a secret.
    let is_named_secret = (is_secret_name(name) && !name.starts_with('/')) || keys == HOOK_URL;
    (is_named_secret && may_be_secret(item)).then_some(Verdict::Secret)
}

/// Whether a value under a secret's name can be one. A table there holds settings, as kubelet's `authorization` and a
/// volume's `secret` do, and is judged by its own keys.
fn may_be_secret(value: &Value) -> bool {
    match value {
        Value::Scalar { text, .. } => !is_switch(text),
        Value::List(items) => items.iter().all(|item| item.text().is_some()),
        Value::Table(_) => false,
    }
}
