//! The rules of `[images]` that change an image's name, and their checks.
//!
//! The doc comments on the fields are the text of the config's JSON Schema.

use super::reference::{self, Reference};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The `from` of a rewrite that matches every registry.
pub(super) const ANY_REGISTRY: &str = "*";

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rewrite {
    /// A registry, optionally with a path. "*" matches any registry and keeps its name as a path segment.
    pub from: String,
    /// What takes its place. A name that is already below any rule's `to` is never rewritten.
    pub to: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ArchRule {
    /// The image's name before rewriting, without an architecture.
    #[serde(rename = "match")]
    pub name: String,
    /// Where the architecture goes. A reference with a digest is left alone.
    pub style: Style,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Style {
    TagSuffix,
    NameSuffix,
    TagSuffixUnlessAmd64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    /// The image's name before rewriting. With a tag, only that tag is pinned.
    #[serde(rename = "match")]
    pub name: String,
    /// The tag to use in place of the one asked for.
    pub tag: Option<String>,
    /// The digest to add.
    pub digest: Option<String>,
}

/// A pin that was checked, with the image that it is for.
pub(super) struct CheckedPin {
    pub target: Reference,
    pub rule: Pin,
}

impl Rewrite {
    /// Checks the rule, and returns it with both sides spelt as references are.
    pub(super) fn checked(&self) -> Result<Self, String> {
        let from = if self.from == ANY_REGISTRY { self.from.clone() } else { checked_prefix(&self.from)? };
        let to = checked_prefix(&self.to)?;
        Ok(Self { from, to })
    }

    /// A rule from a name to itself changes nothing, but exempts that name from every wider rule.
    pub(super) fn is_exemption(&self) -> bool {
        self.from == self.to
    }
}

impl ArchRule {
    /// Checks the rule, and returns it with its name spelt as references are.
    pub(super) fn checked(&self) -> Result<Self, String> {
        let target: Reference = self.name.parse()?;
        if target.tag.is_some() || target.digest.is_some() {
            return Err("`match` takes a name without a tag or digest".into());
        }
        Ok(Self { name: target.name(), style: self.style })
    }
}

impl Pin {
    pub(super) fn checked(&self) -> Result<CheckedPin, String> {
        let pins_something = self.tag.is_some() || self.digest.is_some();
        let is_tag_valid = self.tag.as_deref().is_none_or(reference::is_tag);
        let is_digest_valid = self.digest.as_deref().is_none_or(reference::is_digest);
        if !(pins_something && is_tag_valid && is_digest_valid) {
            return Err("a pin needs a valid `tag`, or a `digest` of `sha256:` and 64 hex digits".into());
        }
        Ok(CheckedPin { target: self.name.parse()?, rule: self.clone() })
    }
}

/// Checks a registry with an optional path. Returns it with the registry's usual name, and without a final slash.
fn checked_prefix(text: &str) -> Result<String, String> {
    let prefix = text.trim_end_matches('/');
    let mut parts = prefix.split('/');
    let host = parts.next().unwrap_or_default();
    // A word such as `calico` is a valid host name, but in a reference it would be read as an owner on Docker Hub.
    let is_registry = reference::looks_like_host(host) && reference::is_host(host);
    let is_path_valid = parts.all(reference::is_component);
    if !is_registry || !is_path_valid {
        return Err(format!(
            "{text:?} must be a registry and an optional path, with no scheme or tag, such as \"docker.io/calico\""
        ));
    }
    let path = &prefix[host.len()..];
    Ok(format!("{}{path}", reference::usual_name(host)))
}
