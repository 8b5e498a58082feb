//! nodestrap.toml(5). Its keys come from the config's JSON Schema, and so from the doc comments on them.

use crate::roff::{entry, escape, head, subsection};
use nodestrap::sources::SEARCH;
use nodestrap_core::config::{self, layer, user_data};
use nodestrap_core::model::json;
use nodestrap_core::plan::node::PLACEHOLDERS;
use serde_json::Value;

/// The defaults that go without saying, as JSON.
const EMPTY_DEFAULTS: [&str; 4] = ["null", "\"\"", "[]", "{}"];

pub fn render() -> String {
    let schema = Schema(config::schema());
    let mut page = head("nodestrap.toml", 5, "the config of nodestrap");
    page += &format!(".SH DESCRIPTION\n{}\n", description());
    page += &format!(".SH KEYS\n{}", schema.keys("", &schema.0));
    page += ".SH \"SEE ALSO\"\nnodestrap(8)\n";
    page
}

fn description() -> String {
    let sources = format!(
        "The config is TOML, read in rising priority from {} (the *.toml in each directory, by name); on a cloud from user data, as a part of type {} or an EKS NodeConfig; from /etc/eks/nodeadm.d; and from `--set`. `--config` replaces the search. A source may be wrapped in MIME, gzip and base64. The proxy and the labeler read only the files that their user may, and no user data.",
        SEARCH.join(", "),
        user_data::TOML_TYPE
    );
    let merging = "Tables merge by key. Lists append, except inside kubelet.config, containerd.config and containerd.base-runtime-spec, and where a key says otherwise. An unknown key is an error. Durations are text, such as \"500ms\" or \"2m\".";
    let placeholders = format!(
        "The values of [node] and kubelet.image.url take the placeholders {}. Image names take {{arch}}.",
        PLACEHOLDERS.map(|name| format!("{{{name}}}")).join(", ")
    );
    [escape(&sources), escape(merging), escape(&placeholders)].join("\n.PP\n")
}

/// The whole schema, into which its parts refer.
struct Schema(Value);

impl Schema {
    /// An entry for each plain key of the table at `path`, and then a subsection for each table inside it.
    fn keys(&self, path: &str, table: &Value) -> String {
        let mut plain_keys = String::new();
        let mut subsections = String::new();
        for (name, key) in table["properties"].as_object().expect("a table has keys") {
            let full_name = layer::join(path, name);
            let description = key["description"].as_str().expect("every key is described");
            let value = self.resolve(key);
            let item = self.resolve(&value["items"]);
            if is_table(value) {
                subsections += &subsection(&format!("[{full_name}]"), description);
                subsections += &self.keys(&full_name, value);
            } else if is_table(item) {
                subsections += &subsection(&format!("[[{full_name}]]"), description);
                subsections += &self.keys(&full_name, item);
            } else {
                let term = format!("{name} = {}", self.type_in_words(key));
                plain_keys += &entry(&term, &with_default(description, &key["default"]));
            }
        }
        plain_keys + &subsections
    }

    /// What a key takes, such as `string`, `list of table` or `"auto" | "none"`.
    fn type_in_words(&self, key: &Value) -> String {
        let value = self.resolve(key);
        if let Some(choices) = value["enum"].as_array() {
            let choices: Vec<String> = choices.iter().map(Value::to_string).collect();
            return choices.join(" | ");
        }
        // An optional key has a list of types, with its own before "null".
        let name = value["type"].as_str().or(value["type"][0].as_str()).expect("every key has a type");
        match name {
            "array" => format!("list of {}", self.type_in_words(&value["items"])),
            "object" => "table".into(),
            other => other.into(),
        }
    }

    /// The schema of a key's value itself, past references and past the `anyOf` that makes a key optional.
    fn resolve<'a>(&'a self, key: &'a Value) -> &'a Value {
        if let Some(reference) = key["$ref"].as_str() {
            let target = self.0.pointer(reference.trim_start_matches('#')).expect("a reference within the schema");
            return self.resolve(target);
        }
        match json::items(&key["anyOf"]).first() {
            Some(when_present) => self.resolve(when_present),
            None => key,
        }
    }
}

/// Whether a schema is that of a table with fixed keys, and not of a map such as `node.labels`.
fn is_table(schema: &Value) -> bool {
    schema["properties"].is_object()
}

fn with_default(description: &str, default: &Value) -> String {
    let default = default.to_string();
    if EMPTY_DEFAULTS.contains(&default.as_str()) {
        description.to_owned()
    } else {
        format!("{description} Default: {default}.")
    }
}
