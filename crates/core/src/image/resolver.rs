//! The one place that decides an image's name: pins, then architecture, then registry.

pub use super::rules::{ArchRule, Pin, Rewrite, Style};

use super::rules::{ANY_REGISTRY, CheckedPin};
use super::{ARCHITECTURES, Reference};
use std::collections::{HashMap, HashSet};

/// Rules that still change a name after this many rounds are taken to go in a circle.
const MOST_ROUNDS: usize = 8;

/// The checked rules of `[images]`, for one architecture.
///
/// Rules are looked up by name, so resolving an image takes the same time however many there are. Each index gives
/// positions in its list, since of two rules that match equally well the later one wins.
pub struct Resolver {
    arch: String,
    rewrites: Vec<Rewrite>,
    /// The last rewrite for each `from`.
    rewrite_by_from: HashMap<String, usize>,
    /// The `to` of each rewrite that is no exemption.
    destinations: HashSet<String>,
    arch_rules: Vec<ArchRule>,
    /// The last architecture rule for each name.
    arch_rule_by_name: HashMap<String, usize>,
    /// The same, of only the rules that put the architecture in the name.
    name_suffix_rule_by_name: HashMap<String, usize>,
    pins: Vec<CheckedPin>,
    /// The last pin for each name and tag. A pin for the whole name has no tag.
    pin_by_target: HashMap<(String, Option<String>), usize>,
}

/// An image's final name, and how it came about.
pub struct Resolved {
    pub reference: Reference,
    /// The rules that changed it, in words.
    pub steps: Vec<String>,
}

/// A rule that is wrong: the config key of its list, its index there, and why.
pub type BadRule = (&'static str, usize, String);

impl Resolver {
    /// Checks and indexes the rules. The error lists every rule that is wrong.
    pub fn new(arch: &str, rewrites: &[Rewrite], arch_rules: &[ArchRule], pins: &[Pin]) -> Result<Self, Vec<BadRule>> {
        let mut bad_rules = Vec::new();
        let rewrites = check_each("rewrite", rewrites, Rewrite::checked, &mut bad_rules);
        let arch_rules = check_each("arch-rule", arch_rules, ArchRule::checked, &mut bad_rules);
        let pins = check_each("pin", pins, Pin::checked, &mut bad_rules);
        if !bad_rules.is_empty() {
            return Err(bad_rules);
        }
        Ok(Self {
            arch: arch.into(),
            rewrite_by_from: index_by(&rewrites, |rule| Some(rule.from.clone())),
            destinations: rewrites.iter().filter(|rule| !rule.is_exemption()).map(|rule| rule.to.clone()).collect(),
            arch_rule_by_name: index_by(&arch_rules, |rule| Some(rule.name.clone())),
            name_suffix_rule_by_name: index_by(&arch_rules, |rule| {
                (rule.style == Style::NameSuffix).then(|| rule.name.clone())
            }),
            pin_by_target: index_by(&pins, |pin| Some((pin.target.name(), pin.target.tag.clone()))),
            rewrites,
            arch_rules,
            pins,
        })
    }

    /// Whether there is no rule at all, so that no image changes.
    pub fn is_empty(&self) -> bool {
        self.rewrites.is_empty() && self.arch_rules.is_empty() && self.pins.is_empty()
    }

    /// Whether a rewrite names this image's registry, as opposed to matching it by `*`.
    pub fn names_registry_of(&self, reference: &Reference) -> bool {
        prefixes(&reference.name()).any(|prefix| self.rewrite_by_from.contains_key(prefix))
    }

    pub fn arch(&self) -> &str {
        &self.arch
    }

    /// Rewrites that can never apply, because what they match is the result of a rewrite.
    pub fn dead_rules(&self) -> impl Iterator<Item = &Rewrite> {
        self.rewrites.iter().filter(|rule| !rule.is_exemption() && self.is_already_rewritten(&rule.from))
    }

    /// The image to use in place of the one that `text` names.
    pub fn resolve(&self, text: &str) -> Result<Reference, String> {
        Ok(self.explain(text)?.reference)
    }

    /// As `resolve`, with the rules that applied.
    pub fn explain(&self, text: &str) -> Result<Resolved, String> {
        let mut reference: Reference = text.parse()?;
        let mut steps = Vec::new();
        // A result may match a further pin or architecture rule. Going on until nothing changes is what makes
        // resolving a result again harmless.
        for _ in 0..MOST_ROUNDS {
            let before = reference.clone();
            let pinned = self.pin(&mut reference);
            let suffixed = self.add_architecture(&mut reference);
            let rewritten = self.rewrite(&mut reference)?;
            if reference == before {
                return Ok(Resolved { reference, steps });
            }
            steps.extend([pinned, suffixed, rewritten].into_iter().flatten());
            // The rules may have made a name that is too long, or one that needs normalising.
            reference = reference.to_string().parse().map_err(|why| format!("after the rules, {why}"))?;
        }
        Err(format!("the rules for {text} never settle; remove one of these: {}", steps.join("; ")))
    }

    /// Gives the reference the tag and digest of its pin, unless it has a digest. Returns the step taken, in words.
    fn pin(&self, reference: &mut Reference) -> Option<String> {
        if reference.digest.is_some() {
            return None;
        }
        let pin = self.pin_for(reference)?;
        if pin.tag.is_some() {
            reference.tag.clone_from(&pin.tag);
        }
        reference.digest.clone_from(&pin.digest);
        Some(format!("pin for {}", pin.name))
    }

    /// The pin that applies. One for this very tag beats one for the whole name; between equals, the last wins.
    fn pin_for(&self, reference: &Reference) -> Option<&Pin> {
        let name = reference.name();
        let tag = reference.tag.as_deref();
        // A pin holds for every spelling that an architecture rule makes of its name or tag.
        let mut plain_name = name.as_str();
        let mut plain_tag = tag;
        match self.arch_rule_for(&name).map(|rule| rule.style) {
            Some(Style::NameSuffix) => plain_name = without_arch(&name),
            Some(Style::TagSuffix | Style::TagSuffixUnlessAmd64) => plain_tag = tag.map(without_arch),
            None => {}
        }
        let last_with_tag = |tag: Option<&str>| {
            let position = |name: &str| self.pin_by_target.get(&(name.to_owned(), tag.map(str::to_owned))).copied();
            position(&name).max(position(plain_name))
        };
        let for_this_tag = last_with_tag(tag).max(last_with_tag(plain_tag));
        let best = for_this_tag.or_else(|| last_with_tag(None))?;
        Some(&self.pins[best].rule)
    }

    /// The last architecture rule for this name, which may already end in an architecture.
    fn arch_rule_for(&self, name: &str) -> Option<&ArchRule> {
        let for_name = self.arch_rule_by_name.get(name);
        let for_plain_name = self.name_suffix_rule_by_name.get(without_arch(name));
        Some(&self.arch_rules[*for_name.max(for_plain_name)?])
    }

    /// Puts this architecture in the name or the tag, in place of any other. Returns the step taken, in words.
    fn add_architecture(&self, reference: &mut Reference) -> Option<String> {
        // A digest names one exact image, which another name or tag would not change.
        if reference.digest.is_some() {
            return None;
        }
        let rule = self.arch_rule_for(&reference.name())?;
        let suffixed = |text: &str| format!("{}-{}", without_arch(text), self.arch);
        if rule.style == Style::NameSuffix {
            reference.path = suffixed(&reference.path);
        } else {
            let tag = reference.tag.as_deref()?;
            let omits_suffix = rule.style == Style::TagSuffixUnlessAmd64 && self.arch == "amd64";
            let new_tag = if omits_suffix { without_arch(tag).to_owned() } else { suffixed(tag) };
            reference.tag = Some(new_tag);
        }
        Some(format!("arch-rule for {} on {}", rule.name, self.arch))
    }

    /// Moves the reference to the registry and path that its rewrite gives. Returns the step taken, in words.
    fn rewrite(&self, reference: &mut Reference) -> Result<Option<String>, String> {
        let name = reference.name();
        let Some(rule) = self.rewrite_for(&name) else { return Ok(None) };
        if rule.is_exemption() || self.is_already_rewritten(&name) {
            return Ok(None);
        }
        let new_name = if rule.from == ANY_REGISTRY {
            format!("{}/{}/{}", rule.to, as_path_segment(&reference.registry), reference.path)
        } else {
            format!("{}{}", rule.to, &name[rule.from.len()..])
        };
        let Some((registry, path)) = new_name.split_once('/') else {
            return Err(format!("rewriting {name} to {} leaves no path", rule.to));
        };
        reference.registry = registry.to_owned();
        reference.path = path.to_owned();
        Ok(Some(format!("rewrite from {} to {}", rule.from, rule.to)))
    }

    /// The rewrite that matches the most of this name; between equals, the last.
    fn rewrite_for(&self, name: &str) -> Option<&Rewrite> {
        // A rule for a whole name still holds once the architecture is added to that name.
        let plain_name = without_arch(name);
        let has_name_suffix = self.name_suffix_rule_by_name.contains_key(plain_name);
        let mut longest_first: Vec<&str> = prefixes(name).collect();
        if has_name_suffix {
            longest_first.insert(1, plain_name);
        }
        longest_first.push(ANY_REGISTRY);
        let position = longest_first.into_iter().find_map(|from| self.rewrite_by_from.get(from))?;
        Some(&self.rewrites[*position])
    }

    /// Whether some rewrite leads to this name. Such a name is never rewritten, so that rules cannot chain.
    fn is_already_rewritten(&self, name: &str) -> bool {
        // A rewrite of a whole name keeps the name's architecture suffix, so its result may be `TO-arm64`.
        prefixes(name).chain([without_arch(name)]).any(|to| self.destinations.contains(to))
    }
}

/// The checked form of each rule of the list with this config key. Those that are wrong go into `bad_rules`.
fn check_each<Rule, Checked>(
    key: &'static str,
    rules: &[Rule],
    check: fn(&Rule) -> Result<Checked, String>,
    bad_rules: &mut Vec<BadRule>,
) -> Vec<Checked> {
    let mut checked = Vec::new();
    for (index, rule) in rules.iter().enumerate() {
        match check(rule) {
            Ok(rule) => checked.push(rule),
            Err(why) => bad_rules.push((key, index, why)),
        }
    }
    checked
}

/// The position of the last rule for each key. A rule without a key is left out.
fn index_by<Rule, Key: Eq + std::hash::Hash>(rules: &[Rule], key_of: fn(&Rule) -> Option<Key>) -> HashMap<Key, usize> {
    rules.iter().enumerate().filter_map(|(position, rule)| Some((key_of(rule)?, position))).collect()
}

/// The name itself, and then each of its beginnings that ends with a whole path segment, the longest first.
fn prefixes(name: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(name), |longer| longer.rsplit_once('/').map(|(shorter, _)| shorter))
}

/// A registry's name in the characters that a path allows: `Reg:5000` becomes `reg-5000`.
fn as_path_segment(registry: &str) -> String {
    let segment = registry.to_lowercase().replace([':', '[', ']'], "-");
    segment.trim_matches('-').to_owned()
}

/// A name or tag without its final `-amd64`, `-arm64` or the like.
pub fn without_arch(text: &str) -> &str {
    match text.rsplit_once('-') {
        Some((plain, suffix)) if ARCHITECTURES.contains(&suffix) => plain,
        _ => text,
    }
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
