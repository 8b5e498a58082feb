//! The one place that decides an image's name: pins, then architecture, then registry.

use super::ARCHITECTURES;
use super::reference::{self, Reference};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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

pub struct Resolver {
    arch: String,
    rewrites: Vec<Rewrite>,
    arch_rules: Vec<ArchRule>,
    pins: Vec<(Reference, Pin)>,
}

pub struct Resolved {
    pub reference: Reference,
    /// The rules that changed it, in words.
    pub steps: Vec<String>,
}

/// A rule that is wrong: its list, its place there, and why.
pub type BadRule = (&'static str, usize, String);

impl Resolver {
    pub fn new(arch: &str, rewrites: &[Rewrite], arch_rules: &[ArchRule], pins: &[Pin]) -> Result<Self, BadRule> {
        fn each<T, U>(list: &'static str, rules: &[T], check: fn(&T) -> Result<U, String>) -> Result<Vec<U>, BadRule> {
            rules.iter().enumerate().map(|(index, rule)| check(rule).map_err(|why| (list, index, why))).collect()
        }
        Ok(Self {
            arch: arch.into(),
            rewrites: each("rewrite", rewrites, |rule| {
                Ok(Rewrite {
                    from: if rule.from == "*" { "*".into() } else { prefix(&rule.from)? },
                    to: prefix(&rule.to)?,
                })
            })?,
            arch_rules: each("arch-rule", arch_rules, |rule| match rule.name.parse()? {
                name @ Reference { tag: None, digest: None, .. } => {
                    Ok(ArchRule { name: name.name(), style: rule.style })
                }
                _ => Err("`match` takes a name without a tag or digest".into()),
            })?,
            pins: each("pin", pins, |pin| {
                let valid = pin.tag.as_deref().is_none_or(reference::is_tag)
                    && pin.digest.as_deref().is_none_or(reference::is_digest);
                if !valid || (pin.tag.is_none() && pin.digest.is_none()) {
                    return Err("a pin needs a valid `tag`, or a `digest` of `sha256:` and 64 hex digits".into());
                }
                Ok((pin.name.parse()?, pin.clone()))
            })?,
        })
    }

    pub fn arch(&self) -> &str {
        &self.arch
    }

    /// Rewrites that can never apply, because what they match is the result of a rewrite.
    pub fn dead_rules(&self) -> impl Iterator<Item = &Rewrite> {
        self.rewrites.iter().filter(|rule| rule.from != rule.to && self.is_final(&rule.from))
    }

    pub fn resolve(&self, text: &str) -> Result<Reference, String> {
        Ok(self.explain(text)?.reference)
    }

    pub fn explain(&self, text: &str) -> Result<Resolved, String> {
        let mut resolved = Resolved { reference: text.parse()?, steps: Vec::new() };
        // A result may match a further pin or architecture rule. Going on until nothing changes is what makes
        // resolving a result again harmless.
        for _ in 0..8 {
            let before = resolved.reference.clone();
            let steps = resolved.steps.len();
            self.pin(&mut resolved);
            self.add_architecture(&mut resolved);
            self.rewrite(&mut resolved)?;
            if resolved.reference == before {
                resolved.steps.truncate(steps);
                return Ok(resolved);
            }
            resolved.reference =
                resolved.reference.to_string().parse().map_err(|why| format!("after the rules, {why}"))?;
        }
        Err(format!("the rules for {text} never settle; remove one of these: {}", resolved.steps.join("; ")))
    }

    fn pin(&self, Resolved { reference, steps }: &mut Resolved) {
        // A pin holds for every spelling that an architecture rule makes of its name or tag.
        let (full, style) = (reference.name(), self.arch_rule(&reference.name()).map(|rule| rule.style));
        let plain_name = if style == Some(Style::NameSuffix) { without_arch(&full) } else { &full };
        let plain_tag = reference
            .tag
            .as_deref()
            .map(|tag| if style.is_some_and(|style| style != Style::NameSuffix) { without_arch(tag) } else { tag });
        let matching = self.pins.iter().filter(|(name, _)| {
            [full.as_str(), plain_name].contains(&name.name().as_str())
                && [None, reference.tag.as_deref(), plain_tag].contains(&name.tag.as_deref())
        });
        if let Some((_, pin)) =
            matching.max_by_key(|(name, _)| name.tag.is_some()).filter(|_| reference.digest.is_none())
        {
            reference.tag = pin.tag.clone().or(reference.tag.take());
            reference.digest.clone_from(&pin.digest);
            steps.push(format!("pin for {}", pin.name));
        }
    }

    fn arch_rule(&self, name: &str) -> Option<&ArchRule> {
        self.arch_rules
            .iter()
            .rfind(|rule| rule.name == name || (rule.style == Style::NameSuffix && rule.name == without_arch(name)))
    }

    fn add_architecture(&self, Resolved { reference, steps }: &mut Resolved) {
        let Some(rule) = self.arch_rule(&reference.name()).filter(|_| reference.digest.is_none()) else { return };
        let suffixed = |text: &str| format!("{}-{}", without_arch(text), self.arch);
        match (rule.style, &reference.tag) {
            (Style::NameSuffix, _) => reference.path = suffixed(&reference.path),
            (_, None) => return,
            (Style::TagSuffixUnlessAmd64, Some(tag)) if self.arch == "amd64" => {
                reference.tag = Some(without_arch(tag).into())
            }
            (_, Some(tag)) => reference.tag = Some(suffixed(tag)),
        }
        steps.push(format!("arch-rule for {} on {}", rule.name, self.arch));
    }

    fn is_final(&self, name: &str) -> bool {
        self.rewrites
            .iter()
            .any(|rule| rule.from != rule.to && (is_below(name, &rule.to) || without_arch(name) == rule.to))
    }

    fn rewrite(&self, Resolved { reference, steps }: &mut Resolved) -> Result<(), String> {
        let name = reference.name();
        // A rule for a whole name still holds once the architecture is added to that name.
        let plain = without_arch(&name);
        let suffixed = self.arch_rules.iter().any(|rule| rule.style == Style::NameSuffix && rule.name == plain);
        let matches =
            |rule: &&Rewrite| rule.from == "*" || is_below(&name, &rule.from) || (suffixed && rule.from == plain);
        let longest = self.rewrites.iter().filter(matches).max_by_key(|rule| rule.from.trim_matches('*').len());
        let Some(rule) = longest.filter(|rule| rule.from != rule.to && !self.is_final(&name)) else { return Ok(()) };
        let rest = match rule.from.as_str() {
            "*" => {
                let segment = reference.registry.to_lowercase().replace([':', '[', ']'], "-");
                format!("/{}/{}", segment.trim_matches('-'), reference.path)
            }
            from => name[from.len()..].to_owned(),
        };
        let new = format!("{}{rest}", rule.to);
        let (registry, path) =
            new.split_once('/').ok_or_else(|| format!("rewriting {name} to {} leaves no path", rule.to))?;
        (reference.registry, reference.path) = (registry.into(), path.into());
        steps.push(format!("rewrite from {} to {}", rule.from, rule.to));
        Ok(())
    }
}

fn is_below(name: &str, prefix: &str) -> bool {
    name.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub fn without_arch(text: &str) -> &str {
    text.rsplit_once('-').filter(|(_, suffix)| ARCHITECTURES.contains(suffix)).map_or(text, |(rest, _)| rest)
}

/// Checks a registry with an optional path.
fn prefix(text: &str) -> Result<String, String> {
    let mut parts = text.trim_end_matches('/').split('/');
    let host = parts.next().unwrap_or_default();
    if !reference::looks_like_host(host) || !reference::is_host(host) || !parts.all(reference::is_component) {
        return Err(format!(
            "{text:?} must be a registry and an optional path, with no scheme or tag, such as \"docker.io/calico\""
        ));
    }
    Ok(format!("{}{}", reference::usual_name(host), text[host.len()..].trim_end_matches('/')))
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use proptest::prelude::*;

    pub fn resolver(arch: &str, rewrites: &[(&str, &str)], arch_rules: &[(&str, Style)]) -> Resolver {
        let rewrites: Vec<_> =
            rewrites.iter().map(|&(from, to)| Rewrite { from: from.into(), to: to.into() }).collect();
        let arch_rules: Vec<_> =
            arch_rules.iter().map(|&(name, style)| ArchRule { name: name.into(), style }).collect();
        Resolver::new(arch, &rewrites, &arch_rules, &[]).unwrap()
    }

    #[test]
    fn rules_apply_in_order_and_by_whole_segments() {
        let rules = resolver(
            "arm64",
            &[
                ("*", "m.test"),
                ("q.io", "n.test"),
                ("q.io/a", "o.test/x"),
                ("q.io/keep", "q.io/keep"),
                ("q.io/k", "p.test/k"),
            ],
            &[("q.io/a/f", Style::TagSuffix), ("q.io/k", Style::NameSuffix)],
        );
        let digest = format!("@sha256:{}", "0".repeat(64));
        for (from, to) in [
            ("q.io/a/f:1-amd64", "o.test/x/f:1-arm64"),
            ("q.io/ab/f:1", "n.test/ab/f:1"),
            ("q.io/keep/f", "q.io/keep/f"),
            ("q.io/k:1", "p.test/k-arm64:1"),
            ("nginx", "m.test/docker.io/library/nginx"),
            ("Reg:5000/a", "m.test/reg-5000/a"),
            (&format!("q.io/a/f:1{digest}"), &format!("o.test/x/f:1{digest}")),
        ] {
            assert_eq!(rules.resolve(from).unwrap().to_string(), to);
        }
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn resolving_a_result_changes_nothing(
            rewrites in prop::collection::vec((r"\*|(a|b|docker)\.io(/[xy]){0,2}", r"(a|b|docker)\.io(/[xy]){0,2}"), 0..4),
            arch_rules in prop::collection::vec((r"[ab]\.io(/[xy]){1,2}", 0..3usize), 0..3),
            pins in prop::collection::vec((r"[ab]\.io/[xy](:1)?", "[12]"), 0..2),
            arch in "amd64|arm",
            text in r"([ab]\.io/)?[xy](/[xy]){0,2}(-arm)?(:1(-amd64)?)?",
        ) {
            let styles = [Style::TagSuffix, Style::NameSuffix, Style::TagSuffixUnlessAmd64];
            let rewrites: Vec<_> = rewrites.into_iter().map(|(from, to)| Rewrite { from, to }).collect();
            let arch_rules: Vec<_> = arch_rules.into_iter().map(|(name, style)| ArchRule { name, style: styles[style] }).collect();
            let pins: Vec<_> = pins.into_iter().map(|(name, tag)| Pin { name, tag: Some(tag), digest: None }).collect();
            let rules = Resolver::new(&arch, &rewrites, &arch_rules, &pins).unwrap();
            match rules.resolve(&text) {
                Ok(once) => assert_eq!(rules.resolve(&once.to_string()), Ok(once)),
                Err(why) => assert!(why.contains("leaves no path"), "{why}"),
            }
        }
    }
}
