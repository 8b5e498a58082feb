//! Decoding: containerd matches keys to its fields with some freedom of letter case, exits on a value of the wrong
//! type, and passes over a key that it does not know.

mod table;

use super::key_path::{below, entries, get_mut, texts};
use super::schema::{CRI_PLUGINS, GRPC, IMAGES, RUNTIME};
use super::{Effect, Problem, Release, checks, settings};
use crate::model::json;
use crate::model::version::Version;
use serde_json::Value;
use table::{GROUPS, Group, HANDLER, RUNC_OPTIONS};

/// The type of a field.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Text,
    Texts,
    Switch,
    Integer,
    Fraction,
    /// A text such as `1m30s`, which is parsed as it is decoded.
    Duration,
    Table,
}

impl Type {
    fn accepts(self, value: &Value, release: Release) -> bool {
        match self {
            Self::Text => value.is_string(),
            Self::Texts => value.as_array().is_some_and(|items| items.iter().all(Value::is_string)),
            Self::Switch => value.is_boolean(),
            Self::Integer => value.is_i64(),
            Self::Fraction => value.is_f64() || (value.is_i64() && !release.is_1x()),
            Self::Duration => value.as_str().map_or(value.is_i64(), checks::is_duration),
            Self::Table => value.is_object(),
        }
    }

    fn remedy(self) -> &'static str {
        match self {
            Self::Text => "write a text in quotes",
            Self::Texts => "write a list of texts, such as [\"a\"]",
            Self::Switch => "write true or false, without quotes",
            Self::Integer => "write a whole number, without quotes",
            Self::Fraction => "write a number with a decimal point",
            Self::Duration => "write a duration such as \"1m30s\"",
            Self::Table => "write a table",
        }
    }
}

/// Decodes a file's keys outside `plugins`. All releases have the same types there.
pub(super) fn decode_top_level(keys: &mut Value) -> Vec<Problem> {
    let mut decoder = Decoder::new(Release(Version::new(2, 0, 0)), Effect::Exits);
    decoder.table(keys, &[], &[]);
    decoder.problems
}

/// Decodes the table of each plugin that is not disabled, in a config in the common form.
pub fn decode_plugins(keys: &mut Value, release: Release) -> Vec<Problem> {
    let disabled: Vec<String> = texts(keys, &["disabled_plugins"]).into_iter().map(String::from).collect();
    let mut decoder = Decoder::new(release, Effect::Exits);
    for (name, table) in keys.get_mut("plugins").and_then(Value::as_object_mut).into_iter().flatten() {
        let is_cri = CRI_PLUGINS.contains(&name.as_str());
        let plugin = if is_cri && release.is_1x() { GRPC } else { name };
        let path = ["plugins", name.as_str()];
        if !table.is_object() && (is_cri || release.is_1x()) {
            decoder.wrong_type(&path, Type::Table);
        } else if !disabled.iter().any(|disabled| disabled == plugin) {
            decoder.table(table, &path, &path);
        }
    }

    // A runtime's options are decoded only when a pod is to start.
    let before = settings::Settings::of(keys, release);
    for (name, _) in before.runtimes.iter().filter(|(_, handler)| handler.systemd_cgroup.is_some()) {
        decoder.effect = if *name == before.default_runtime { Effect::FailsPods } else { Effect::FailsSomePods };
        let path = below(&settings::runtime_table(keys, name, release), &["options"]);
        if let Some(options) = get_mut(keys, &path) {
            decoder.table(options, &path, RUNC_OPTIONS);
        }
    }
    decoder.problems
}

struct Decoder {
    release: Release,
    /// What a value of the wrong type leads to.
    effect: Effect,
    problems: Vec<Problem>,
}

impl Decoder {
    fn new(release: Release, effect: Effect) -> Self {
        Self { release, effect, problems: Vec::new() }
    }

    /// Gives the keys of the table at `path` their usual letter case, and checks their types. `listed_as` is the path
    /// under which [`GROUPS`] has that table.
    fn table(&mut self, table: &mut Value, path: &[&str], listed_as: &[&str]) {
        let Some(table) = table.as_object_mut() else { return };
        let fields = fields_of(listed_as, Some(self.release));
        let names: Vec<String> = table.keys().cloned().collect();
        for written in names {
            let Some(&(field, kind)) = fields.iter().find(|(field, _)| self.fills(&written, field)) else { continue };
            let name = if field == "*" { written.as_str() } else { field };
            // Of two spellings, containerd 1 takes the usual one, and containerd 2 the one that sorts last.
            let usual_name_wins = self.release.is_1x() || name > written.as_str();
            let is_shadowed = name != written && table.contains_key(name) && usual_name_wins;
            let Some(mut value) = table.remove(&written) else { continue };
            if is_shadowed {
                continue;
            }
            let key = below(path, &[name]);
            if !kind.accepts(&value, self.release) {
                self.wrong_type(&key, kind);
            } else if kind == Type::Table {
                self.table(&mut value, &key, &key);
            }
            table.insert(name.to_owned(), value);
        }
    }

    /// Whether containerd reads the key `written` into this field.
    fn fills(&self, written: &str, field: &str) -> bool {
        if field == "*" || field == written {
            return true;
        }
        if !self.release.is_1x() {
            return written.eq_ignore_ascii_case(field);
        }
        let (first, rest) = field.split_at(1);
        [field.to_lowercase(), field.to_uppercase(), first.to_lowercase() + rest].iter().any(|form| form == written)
    }

    fn wrong_type(&mut self, key: &[&str], kind: Type) {
        self.problems.push(Problem::new(self.effect, key, "has a value of the wrong type", kind.remedy()));
    }
}

/// The names and types of a table's fields in one release, or in any.
fn fields_of(table: &[&str], release: Option<Release>) -> Vec<(&'static str, Type)> {
    let table = match table {
        ["plugins", RUNTIME, "containerd", "default_runtime" | "untrusted_workload_runtime"] => HANDLER,
        _ => table,
    };
    let is_for_table = |group: &&Group| {
        let matches = |(listed, name): (&&str, &&str)| *listed == "*" || listed == name;
        group.table.len() == table.len() && group.table.iter().zip(table).all(matches)
    };
    let is_for_release = |group: &&Group| release.is_none_or(|release| group.releases.contains(&release.series()));
    let groups = GROUPS.iter().filter(is_for_table).filter(is_for_release);
    groups.flat_map(|group| group.names.split(' ').map(|name| (name, group.kind))).collect()
}

/// A key that containerd passes over, though it was most likely meant to have an effect.
#[derive(Debug, PartialEq)]
pub struct Ignored {
    pub key: Vec<String>,
    pub why: String,
}

/// The keys of a config in the common form that are of another release, in the wrong table, or misspelt. Any other
/// unknown key is not returned, as a later patch of containerd may know it.
pub fn ignored(keys: &Value, release: Release) -> Vec<Ignored> {
    let mut found = Vec::new();
    find_ignored(keys, &[], release, &mut found);
    found
}

fn find_ignored(keys: &Value, path: &[&str], release: Release, found: &mut Vec<Ignored>) {
    let fields = fields_of(path, Some(release));
    // Only the top level and CRI are listed in full.
    let is_listed_in_full = !fields.is_empty() && !matches!(path, ["plugins", name, ..] if !CRI_PLUGINS.contains(name));
    let decoder = Decoder::new(release, Effect::Exits);
    for (name, _) in entries(json::get(keys, path), &[]) {
        let key = below(path, &[name]);
        if !is_listed_in_full || fields.iter().any(|(field, _)| decoder.fills(name, field)) {
            find_ignored(keys, &key, release, found);
        } else if let Some(why) = why_ignored(path, name, release) {
            found.push(Ignored { key: key.into_iter().map(String::from).collect(), why });
        }
    }
}

fn why_ignored(table: &[&str], name: &str, release: Release) -> Option<String> {
    /// A longer distance, or a shorter name, would make a match of keys that have nothing in common.
    const MOST_EDITS: usize = 2;
    const SHORTEST_NAME: usize = 5;

    let in_any_release = fields_of(table, None);
    if in_any_release.iter().any(|(field, _)| *field == name) {
        // Late patches of 1.6 have some of the keys of 1.7.
        return (release.series() != (1, 6)).then(|| format!("{release} has no such key"));
    }
    let is_elsewhere = GROUPS.iter().any(|group| group.names.split(' ').any(|field| field == name));
    if is_elsewhere || name == "sandbox_image" {
        return Some("it belongs in another table".into());
    }
    let is_near = |field: &&str| strsim::damerau_levenshtein(&name.to_lowercase(), field) <= MOST_EDITS;
    let mut known: Vec<&str> = in_any_release.iter().map(|(field, _)| *field).collect();
    // Every unknown key of schema 2 ends up in this table, also a misspelt one for images.
    if table == ["plugins", RUNTIME] {
        known.push("sandbox_image");
        known.extend(fields_of(&["plugins", IMAGES], None).into_iter().map(|(field, _)| field));
    }
    let nearest = known.into_iter().find(is_near)?;
    (name.len() >= SHORTEST_NAME).then(|| format!("did you mean {nearest}?"))
}
