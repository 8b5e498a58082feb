//! The table of kubelet's flags, from its `--help`.

use super::{MADE_BY, Survey};
use std::collections::BTreeMap;

pub fn render(surveys: &[Survey]) -> String {
    // A flag's form is that of the newest help that has it.
    let mut flags: BTreeMap<&str, (&str, u32, u32)> = BTreeMap::new();
    for survey in surveys {
        for (name, form) in survey.help.lines().filter_map(flag_in) {
            let first = flags.get(name).map_or(survey.minor, |(_, first, _)| *first);
            flags.insert(name, (form, first, survey.minor));
        }
    }
    let mut table = format!(
        "{MADE_BY}\n# The columns: a flag, the form of its value, and the first and last surveyed version whose help has it.\n"
    );
    for (name, (form, first, last)) in flags {
        table += &format!("{name} {form} {first} {last}\n");
    }
    table
}

/// The name and the form of the flag that a line of help is about. Two spaces stand before its description.
fn flag_in(line: &str) -> Option<(&str, &'static str)> {
    let usage = line.strip_prefix("      --").or(line.strip_prefix("  -v, --"))?.split("  ").next()?;
    let (name, go_type) = usage.split_once(' ').unwrap_or((usage, ""));
    let form = match go_type {
        // kubelet only prints something and ends.
        "version[=true]" => return None,
        // The help shows a description's quoted word in place of the type.
        "" | "RuntimeDefault" => "switch",
        "int32" => "int32",
        "int" | "uint" => "int64",
        "Level" => "level",
        "duration" => "duration",
        "quantity" => "quantity",
        "ip" => "ip",
        "strings" => "list",
        "mapStringString" => "map",
        "mapStringBool" => "gates",
        "colonSeparatedMultimapStringString" => "headers",
        "reserved-memory" => "memory",
        _ => "text",
    };
    Some((name, form))
}

#[test]
fn a_line_of_help_gives_a_name_and_a_form() {
    assert_eq!(flag_in("      --max-pods int32     How many pods"), Some(("max-pods", "int32")));
    assert_eq!(flag_in("      --fail-swap-on       int32 is no type here"), Some(("fail-swap-on", "switch")));
    assert_eq!(flag_in("                           --max-pods is only mentioned"), None);
}
