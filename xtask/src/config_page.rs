//! nodestrap.toml(5). Its keys come from the config's JSON Schema, and so from the doc comments on them.

use crate::roff::{entries, entry, example, head, paragraphs, subsection};
use nodestrap::sources::SEARCH;
use nodestrap_core::config::{self, layer, user_data};
use nodestrap_core::model::json;
use nodestrap_core::plan::node::PLACEHOLDERS;
use serde_json::Value;

/// The defaults that go without saying, as JSON.
const EMPTY_DEFAULTS: [&str; 4] = ["null", "\"\"", "[]", "{}"];

const EXAMPLE: &str = r#"[cluster]
api-server = "https://api.example.test:6443"
bootstrap-token = "abcdef.0123456789abcdef"
ca-file = "/etc/kubernetes/cluster-ca.pem"

[node]
labels = { "example.test/zone" = "{zone}" }

[kubelet.config]
maxPods = 60"#;

pub fn render() -> String {
    let schema = Schema(config::schema());
    let mut page = head("nodestrap.toml", 5, "the config of nodestrap");
    page += &format!(".SH DESCRIPTION\n{}", description());
    page += &format!(".SH \"WHERE THE CONFIG COMES FROM\"\n{}", sources());
    page += &format!(".SH KEYS\n{}", schema.keys("", &schema.0));
    page += ".SH \"SEE ALSO\"\nnodestrap(8)\n";
    page
}

fn description() -> String {
    let purpose = "The config says which cluster a machine joins, which programs nodestrap installs, and how they are set up. It is TOML, and usually lies in /etc/nodestrap/config.toml. Every table is optional. `nodestrap config check` finds its errors, and `nodestrap config show` prints it with the source of each value.";
    let placeholders = format!(
        "In the values of [node] and in kubelet.image.url, nodestrap fills in these placeholders: {}. In image names it fills in {{arch}}. Write a duration as text, such as \"500ms\" or \"2m\". An unknown key is an error.",
        PLACEHOLDERS.map(|name| format!("{{{name}}}")).join(", ")
    );
    paragraphs(&[purpose, &placeholders]) + &example(EXAMPLE)
}

fn sources() -> String {
    let order =
        "nodestrap reads these sources in turn, and a later one wins. `--config` takes the place of all but the last.";
    let user_data = format!(
        "On a cloud: a MIME part of type {}, or an EKS NodeConfig. It may be wrapped in gzip and base64.",
        user_data::TOML_TYPE
    );
    let list = entries(&[
        (&SEARCH.join(", "), "Of a directory, the files that end in .toml are read in the order of their names."),
        ("The instance's user data", &user_data),
        ("/etc/eks/nodeadm.d", "NodeConfig files, as nodeadm reads them."),
        ("--set KEY=VALUE", "One key from the command line."),
    ]);
    let merging = "Tables are merged key by key. A later list is appended to an earlier one, except inside kubelet.config, containerd.config and containerd.base-runtime-spec, and where a key below says that it is replaced.";
    let services = "The proxy and the labeler do not run as root. They read only the files that their users may read, and no user data.";
    paragraphs(&[order]) + &list + ".PP\n" + &paragraphs(&[merging, services])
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
