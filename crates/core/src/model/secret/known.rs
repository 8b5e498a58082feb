//! Masking by value: the exact secrets that were read from a config, a file or a program.

use super::fields::{self, Verdict};
use super::names::{holds_labels, is_secret_argument, is_switch};
use super::{MASK, is_secret_name, shapes};
use crate::model::proxy_env::is_proxy_variable;
use crate::model::text::{self, ELLIPSIS};
use serde_json::Value;
use std::cmp::Reverse;

/// Shorter text is not taken for a secret, because masking it would mask ordinary words too.
const SHORTEST_SECRET: usize = 6;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// Secret values, to be masked wherever they turn up.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secrets {
    /// Longest first, so that a secret which holds another is masked whole.
    values: Vec<String>,
}

impl std::fmt::Debug for Secrets {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Secrets({MASK})")
    }
}

impl Secrets {
    pub const fn new() -> Self {
        Self { values: Vec::new() }
    }

    /// Adds this text, less the blanks around it, unless it is too short to mask.
    pub fn add(&mut self, text: &str) {
        let text = text.trim();
        let is_known = self.values.iter().any(|value| value == text);
        if is_known || text.len() < SHORTEST_SECRET || text == MASK {
            return;
        }
        self.values.push(text.to_owned());
        self.values.sort_by_key(|value| Reverse(value.len()));
    }

    /// Adds an environment variable's value if its name says that it is a secret, or else the password in its URL.
    pub fn add_variable(&mut self, name: &str, value: &str) {
        if is_secret_name(name) {
            self.add(value);
            return;
        }
        // A proxy may be written without a scheme.
        let is_url = value.contains("://") || is_proxy_variable(name);
        if is_url && let Some(password) = password_in_url(value) {
            self.add(password);
        }
    }

    /// Adds the secrets in free-form data: values under a secret's name or after its flag, and proxies' passwords.
    pub fn add_from_json(&mut self, value: &Value) {
        // Redacting adds each secret that it finds. The redacted copy is not needed.
        self.redact_json(&mut value.clone());
    }

    pub fn extend(&mut self, other: &Secrets) {
        for value in &other.values {
            self.add(value);
        }
    }

    /// Masks these secrets, and whatever else has the shape of one.
    pub fn redact(&self, text: &str) -> String {
        shapes::redact(&self.mask_values(text))
    }

    fn mask_values(&self, text: &str) -> String {
        let mut masked = text.to_owned();
        for value in &self.values {
            masked = masked.replace(value, MASK);
        }
        masked
    }

    /// `redact` for a whole file. In a YAML, JSON or TOML document, the fields that hold secrets are masked too, however
    /// they are written. Nothing is kept of a file that seems to hold a Kubernetes Secret and cannot be parsed.
    pub fn redact_file(&self, text: &str) -> String {
        let body = text.trim_start_matches(BYTE_ORDER_MARK);
        let mark = &text[..text.len() - body.len()];
        format!("{mark}{}", self.redact_document(body))
    }

    fn redact_document(&self, text: &str) -> String {
        let Some(verdicts) = fields::judge(text) else {
            if fields::mentions_secret_kind(text) {
                return format!("# {MASK}: this file holds a Secret\n");
            }
            return self.redact(text);
        };

        let mut masked = String::new();
        let mut done = 0;
        for (bytes, verdict) in verdicts {
            let (Some(before), Some(written)) = (text.get(done..bytes.start), text.get(bytes.clone())) else {
                continue;
            };
            masked += &self.redact(before);
            masked += &match verdict {
                Verdict::Secret => mask_scalar(written),
                // Without its key before it, a value is masked only if it is a secret by itself.
                Verdict::Public => self.redact(written),
            };
            done = bytes.end;
        }
        masked + &self.redact(&text[done..])
    }

    /// Whether `plan` would hide any part of this file, which must then not be readable by all.
    pub fn would_mask(&self, text: &str) -> bool {
        self.redact_file(text) != text
    }

    /// `redact` for a line of a finding, which was masked by shape, joined and cut short without knowing these
    /// secrets. A secret may thus be partly masked, on one line or cut off, so those forms of it are masked too.
    pub(crate) fn redact_excerpt(&self, line: &str) -> String {
        let mut masked = line.to_owned();
        for value in &self.values {
            let masked_by_shape = shapes::redact(value);
            for form in [value, &masked_by_shape] {
                let on_one_line = text::excerpt(form, usize::MAX);
                masked = masked.replace(&on_one_line, MASK);
                masked = mask_cut_off_secret(masked, &on_one_line);
                masked = mask_rest_of_secret(masked, &on_one_line);
            }
        }
        masked
    }

    /// `redact` for data, which keeps its structure. Values are also masked for the key or flag that they follow, and
    /// those values are added to these secrets.
    pub fn redact_json(&mut self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.redact(text),
            Value::Array(items) => self.redact_list(items),
            Value::Object(table) => {
                for (key, item) in table {
                    self.redact_entry(key, item);
                }
            }
            _ => {}
        }
    }

    /// Any list may be a command line, in which a flag tells that the next word is a secret.
    fn redact_list(&mut self, items: &mut [Value]) {
        let mut previous_word = String::new();
        for item in items {
            let word = item.as_str().unwrap_or_default().to_owned();
            if is_secret_argument(&previous_word, &word) {
                self.mask_whole(item);
            } else {
                self.redact_json(item);
            }
            previous_word = word;
        }
    }

    fn redact_entry(&mut self, key: &str, item: &mut Value) {
        // A proxy's URL is not masked whole, but the password in it is added to the secrets.
        if is_proxy_variable(key)
            && let Some(proxy) = item.as_str()
        {
            self.add_variable(key, proxy);
        }
        // A key such as /etc/token is a file's path, not the name of a secret.
        let is_path = key.starts_with('/');
        if holds_labels(key) {
            self.redact_labels(item);
        } else if is_secret_name(key) && !is_path {
            self.mask_whole(item);
        } else {
            self.redact_json(item);
        }
    }

    /// Masks in labels or taints only the secrets that are known by value. Their keys say nothing.
    fn redact_labels(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.mask_values(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_labels(item)),
            Value::Object(table) => table.values_mut().for_each(|item| self.redact_labels(item)),
            _ => {}
        }
    }

    /// Masks and adds a string, or each string of a list, whatever it looks like. A table is still judged by its own
    /// keys, since kubelet's `authorization` table and the like hold plain settings.
    fn mask_whole(&mut self, value: &mut Value) {
        match value {
            Value::String(text) if !is_switch(text) => {
                self.add(text);
                *text = MASK.to_owned();
            }
            Value::Array(items) => {
                for item in items {
                    self.mask_whole(item);
                }
            }
            _ => self.redact_json(value),
        }
    }
}

/// The password of `[scheme://]user:password@host`.
fn password_in_url(url: &str) -> Option<&str> {
    let after_scheme = url.split_once("://").map_or(url, |(_scheme, rest)| rest);
    let (login, _host) = after_scheme.rsplit_once('@')?;
    let (_user, password) = login.split_once(':')?;
    Some(password)
}

/// A scalar as it is written, with the mask for its text. Its quotes and the blanks around it stay, so that the document
/// still parses.
fn mask_scalar(written: &str) -> String {
    let scalar = written.trim();
    let before = &written[..written.len() - written.trim_start().len()];
    let after = &written[written.trim_end().len()..];
    let quote = ["\"", "'"].into_iter().find(|quote| scalar.starts_with(quote)).unwrap_or_default();
    format!("{before}{quote}{MASK}{quote}{after}")
}

/// Masks the start of `secret` at the end of a line that was cut short in the middle of it.
fn mask_cut_off_secret(line: String, secret: &str) -> String {
    let Some(kept) = line.strip_suffix(ELLIPSIS) else { return line };
    let longest = secret.len().min(kept.len());
    for length in (SHORTEST_SECRET..=longest).rev() {
        if let Some(start_of_secret) = secret.get(..length)
            && let Some(before) = kept.strip_suffix(start_of_secret)
        {
            return format!("{before}{MASK}{ELLIPSIS}");
        }
    }
    line
}

/// Masks what follows a mask that covers only the start of `secret`. A shape such as `password=...` ends at a space, a
/// quote or `&`, even if the secret goes on.
fn mask_rest_of_secret(mut line: String, secret: &str) -> String {
    let separators = secret.match_indices(|c: char| !c.is_alphanumeric());
    for (start, separator) in separators {
        let rest = &secret[start..];
        // A separator alone gives nothing away, and may as well belong to the line.
        if rest != separator {
            line = line.replace(&format!("{MASK}{rest}"), MASK);
        }
    }
    line
}
