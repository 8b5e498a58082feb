//! A service as systemd sees it once its unit file, drop-ins and environment files are merged.

use super::{DIRECTORIES, assignments, drop_in_directories, env_file, in_order, is_variable_name, words};
use crate::model::{args::Args, proxy_env::Environment};
use std::collections::BTreeMap;

/// Text files by their path on the node.
pub type Files = BTreeMap<String, String>;

/// A value and the file that set it.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub value: String,
    pub file: String,
}

#[derive(Debug, Default)]
pub struct Service {
    /// The unit file, then the drop-ins in order.
    pub files: Vec<String>,
    pub exists: bool,
    pub masked: bool,
    /// The `ExecStart=` in force, as written.
    pub command: Option<Setting>,
    /// Every `ExecStart=`, replaced ones included.
    pub commands: Vec<String>,
    pub environment: BTreeMap<String, Setting>,
    /// Paths, with the leading `-` of an optional one.
    pub environment_files: Vec<String>,
}

impl Service {
    pub fn merge(unit: &str, files: &Files) -> Self {
        Self::merge_while(unit, files, |_| true)
    }

    /// Merges only the drop-ins whose path passes the test.
    pub fn merge_while(unit: &str, files: &Files, include: impl Fn(&str) -> bool) -> Self {
        let main = DIRECTORIES.iter().find_map(|directory| files.get_key_value(&format!("{directory}/{unit}")));
        let masked = main.is_some_and(|(_, text)| text.is_empty());
        let mut service = Self { exists: main.is_some(), masked, ..Self::default() };
        let drop_ins = in_order(files.keys(), &drop_in_directories(unit)).into_iter().filter(|path| include(path));
        for path in main.map(|(path, _)| path).into_iter().chain(drop_ins) {
            service.files.push(path.clone());
            for (key, value) in assignments(&files[path], "Service") {
                service.assign(&key, value, path);
            }
        }
        // Files beat every Environment=, wherever that stands.
        for path in service.environment_files.clone() {
            for (file, text) in files.iter().filter(|(file, _)| super::matches(path.trim_start_matches('-'), file)) {
                let settings = env_file::parse(text)
                    .into_iter()
                    .map(|(name, value)| (name, Setting { value, file: file.clone() }));
                service.environment.extend(settings);
            }
        }
        service
    }

    fn assign(&mut self, key: &str, value: String, file: &str) {
        match (key, value.is_empty()) {
            ("ExecStart", true) => self.command = None,
            ("ExecStart", false) => {
                self.commands.push(value.clone());
                self.command = Some(Setting { value, file: file.into() });
            }
            ("Environment", true) => self.environment.clear(),
            ("Environment", false) => {
                for word in words::split(&value) {
                    if let Some((name, value)) = word.text.split_once('=').filter(|(name, _)| is_variable_name(name)) {
                        self.environment
                            .insert(name.into(), Setting { value: value.replace("%%", "%"), file: file.into() });
                    }
                }
            }
            ("EnvironmentFile", true) => self.environment_files.clear(),
            ("EnvironmentFile", false) => self.environment_files.push(value),
            _ => {}
        }
    }

    pub fn variables(&self) -> Environment {
        self.environment.iter().map(|(name, setting)| (name.clone(), setting.value.clone())).collect()
    }

    /// The command's arguments, read as kubelet reads them.
    pub fn args(&self) -> Args {
        Args::parse(self.arguments().into_iter().map(|argument| argument.value))
    }

    /// The program that the command starts.
    pub fn program(&self) -> Option<String> {
        program_of(&self.command.as_ref()?.value)
    }

    /// Fills in the specifiers for the host's name, which are the ones that kubelet units use.
    pub fn on_host(mut self, hostname: &str) -> Self {
        let fill =
            |text: &str| text.replace("%H", hostname).replace("%l", hostname.split('.').next().unwrap_or_default());
        self.command
            .iter_mut()
            .for_each(|command| command.value = command.value.split("%%").map(fill).collect::<Vec<_>>().join("%%"));
        self.environment
            .values_mut()
            .filter(|setting| self.files.contains(&setting.file))
            .for_each(|setting| setting.value = fill(&setting.value));
        self
    }

    /// The arguments that the program receives, each with the file that it comes from.
    pub fn arguments(&self) -> Vec<Setting> {
        let Some(command) = &self.command else { return Vec::new() };
        let prefix = prefix_of(&command.value);
        let mut arguments = Vec::new();
        for word in words::split(&command.value).into_iter().skip(if prefix.contains('@') { 2 } else { 1 }) {
            let text = word.text.replace("%%", "%");
            match text.strip_prefix('$').filter(|name| !name.starts_with(['{', '$'])) {
                _ if prefix.contains(':') => arguments.push(Setting { value: text, file: command.file.clone() }),
                Some(name) => arguments.extend(self.environment.get(name).into_iter().flat_map(|variable| {
                    words::split_value(&variable.value)
                        .into_iter()
                        .map(|value| Setting { value, file: variable.file.clone() })
                })),
                None => arguments.push(Setting { value: self.substitute(&text), file: command.file.clone() }),
            }
        }
        // kubelet may be started through another program, such as nice or hyperkube, whose own words come first.
        let is_direct = self.program().is_some_and(|program| program.contains("kubelet"));
        let start = arguments.iter().position(|word| {
            !is_direct && !word.value.starts_with('-') && crate::model::paths::file_name(&word.value) == "kubelet"
        });
        arguments.split_off(start.map_or(0, |index| index + 1))
    }

    /// Replaces `${NAME}` and `$$`.
    fn substitute(&self, mut text: &str) -> String {
        let mut result = String::new();
        while let Some((before, after)) = text.split_once('$') {
            result += before;
            text = match after.strip_prefix('{').and_then(|inner| inner.split_once('}')) {
                Some((name, rest)) => {
                    result += self.environment.get(name).map_or("", |variable| &variable.value);
                    rest
                }
                None => {
                    result.push('$');
                    after.strip_prefix('$').unwrap_or(after)
                }
            };
        }
        result + text
    }
}

const PREFIXES: [char; 5] = ['-', '@', ':', '+', '!'];

/// The characters before a command's program, which change how it is run.
pub fn prefix_of(command: &str) -> &str {
    &command[..command.len() - command.trim_start_matches(PREFIXES).len()]
}

pub fn program_of(command: &str) -> Option<String> {
    Some(words::split(command).first()?.text.trim_start_matches(PREFIXES).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arguments(files: &[(&str, &str)]) -> Vec<String> {
        let files = files.iter().map(|(path, text)| (path.to_string(), text.to_string())).collect();
        Service::merge("k.service", &files).arguments().into_iter().map(|argument| argument.value).collect()
    }

    #[test]
    fn names_order_drop_ins_and_files_beat_environment() {
        let found = arguments(&[
            ("/usr/lib/systemd/system/k.service", "[Service]\nExecStart=/k $A \\\n# comment\n x${B}y $C"),
            ("/usr/lib/systemd/system/k.service.d/20-a.conf", "[Service]\nEnvironment=A=late B=hidden"),
            ("/etc/systemd/system/k.service.d/100-b.conf", "[Service]\nEnvironment=A=early B=\"b c\" C=lost"),
            ("/etc/systemd/system/k.service.d/20-a.conf", "[Service]\nEnvironment=\"A=1 '2 3'\"\nEnvironmentFile=-/e"),
            ("/etc/systemd/system/k.service.d/.30.conf", "[Service]\nExecStart="),
            ("/e", "C="),
        ]);
        assert_eq!(found, ["1", "2 3", "xb cy"]);
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn any_argument_comes_back(text in "[a é\n\t\"'\\\\$%{};#]{0,16}") {
            let unit = format!("[Service]\nExecStart=/k \\\n  {} \\\n  end\n", words::argument(&text, true));
            assert_eq!(arguments(&[("/etc/systemd/system/k.service", &unit)]), [text.as_str(), "end"]);
        }
    }
}
