//! systemd's own config, whose `DefaultEnvironment=` reaches every service.

use super::service::{Files, Setting};
use super::{assignments, in_order, words};
use std::collections::BTreeMap;

pub const CONFIG: &str = "/etc/systemd/system.conf";
/// Between drop-ins of one name, the first directory wins.
pub const DROP_IN_DIRECTORIES: [&str; 4] = [
    "/etc/systemd/system.conf.d",
    "/run/systemd/system.conf.d",
    "/usr/local/lib/systemd/system.conf.d",
    "/usr/lib/systemd/system.conf.d",
];

/// The variables that systemd gives to every service, each with the file that sets it last.
pub fn default_environment(files: &Files) -> BTreeMap<String, Setting> {
    let main_file = files.keys().find(|path| *path == CONFIG);
    let drop_ins = in_order(files.keys(), &DROP_IN_DIRECTORIES.map(String::from));

    let mut environment = BTreeMap::new();
    for path in main_file.into_iter().chain(drop_ins) {
        for (key, line) in assignments(&files[path], "Manager") {
            if key != "DefaultEnvironment" {
                continue;
            }
            if line.is_empty() {
                environment.clear();
            }
            for word in words::split(&line) {
                if let Some((name, value)) = word.text.split_once('=') {
                    // `%%` is systemd's escape for `%`.
                    let setting = Setting { value: value.replace("%%", "%"), file: path.clone() };
                    environment.insert(name.to_owned(), setting);
                }
            }
        }
    }
    environment
}
