//! systemd's specifiers, such as `%E` for /etc, as the system's manager fills them in.

use crate::model::paths::parent;

/// The specifiers whose values only the running systemd knows, such as `%m` for the machine's ID.
const UNRESOLVED: &str = "aAbBHlmMoqsvwW";

/// What the specifiers of one service stand for.
#[derive(Clone, Debug, Default)]
pub struct Specifiers {
    /// The unit's name, with `.service`.
    pub unit: String,
    /// The path of the unit file, if there is one.
    pub unit_file: Option<String>,
    pub hostname: Option<String>,
}

impl Specifiers {
    /// Fills in every specifier whose value is known, turns `%%` into `%`, and leaves the rest as it is written.
    pub fn expand(&self, text: &str) -> String {
        let mut expanded = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once('%') {
            expanded += before;
            match after.chars().next().and_then(|letter| self.value(letter)) {
                Some(value) => {
                    expanded += &value;
                    // Each letter that has a value is one byte long.
                    rest = &after[1..];
                }
                None => {
                    expanded.push('%');
                    rest = after;
                }
            }
        }
        expanded + rest
    }

    fn value(&self, letter: char) -> Option<String> {
        let name = self.unit.trim_end_matches(".service");
        let value = match letter {
            '%' => "%",
            'n' => &self.unit,
            'N' | 'p' => name,
            'P' => return Some(name.replace('-', "/")),
            'f' => return Some(format!("/{}", name.replace('-', "/"))),
            'j' | 'J' => name.rsplit('-').next()?,
            // These name a template's instance, and no unit that is read here is one.
            'i' | 'I' => "",
            'y' => self.unit_file.as_deref()?,
            'Y' => parent(self.unit_file.as_deref()?),
            'd' => return Some(format!("/run/credentials/{}", self.unit)),
            'C' => "/var/cache",
            'D' => "/usr/share",
            'E' => "/etc",
            'L' => "/var/log",
            'S' => "/var/lib",
            't' => "/run",
            'T' => "/tmp",
            'V' => "/var/tmp",
            // These describe the user who runs the manager, whatever the unit's `User=` says.
            'h' => "/root",
            'u' | 'g' => "root",
            'U' | 'G' => "0",
            'H' => self.hostname.as_deref()?,
            'l' => self.hostname.as_deref()?.split('.').next()?,
            _ => return None,
        };
        Some(value.to_owned())
    }
}

/// Whether an expanded text still holds a specifier, and so is not yet what the program will get.
pub fn has_unresolved(text: &str) -> bool {
    text.split('%').skip(1).any(|after| after.starts_with(|letter| UNRESOLVED.contains(letter)))
}
