//! A service as systemd sees it once its unit file, drop-ins and environment files are merged.

use super::specifiers::Specifiers;
use super::{DIRECTORIES, assignments, drop_in_directories, env_file, in_order, is_variable_name, words};
use crate::model::{args::Args, paths::file_name, proxy_env::Environment};
use std::collections::BTreeMap;

/// Text files by their path on the node.
pub type Files = BTreeMap<String, String>;

/// A value and the file that set it.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub value: String,
    pub file: String,
}

/// The settings of a service that decide its command line and its environment.
#[derive(Debug, Default)]
pub struct Service {
    /// The unit file, then the drop-ins in order.
    pub files: Vec<String>,
    /// Whether there is a unit file. Drop-ins alone make no service.
    pub exists: bool,
    /// Whether the unit file is empty, as a link to /dev/null reads; systemd refuses to start such a unit.
    pub masked: bool,
    /// The `ExecStart=` in force, as written.
    pub command: Option<Setting>,
    /// Every `ExecStart=`, replaced ones included.
    pub commands: Vec<String>,
    pub environment: BTreeMap<String, Setting>,
    /// Paths, with the leading `-` of an optional one.
    pub environment_files: Vec<String>,
    specifiers: Specifiers,
}

impl Service {
    /// Merges the unit file, drop-ins and environment files that `files` holds for this unit. Specifiers are filled
    /// in, except those for the host's name.
    pub fn merge(unit: &str, files: &Files) -> Self {
        Self::merge_while(unit, files, |_| true)
    }

    /// As `merge`, with the specifiers for the host's name filled in too.
    pub fn merge_on_host(unit: &str, files: &Files, hostname: &str) -> Self {
        Self::read(unit, files, Some(hostname), |_| true)
    }

    /// Merges only the drop-ins whose path passes the test.
    pub fn merge_while(unit: &str, files: &Files, include: impl Fn(&str) -> bool) -> Self {
        Self::read(unit, files, None, include)
    }

    fn read(unit: &str, files: &Files, hostname: Option<&str>, include: impl Fn(&str) -> bool) -> Self {
        let unit_file = DIRECTORIES.iter().find_map(|directory| files.get_key_value(&format!("{directory}/{unit}")));
        let specifiers = Specifiers {
            unit: unit.to_owned(),
            unit_file: unit_file.map(|(path, _)| path.clone()),
            hostname: hostname.map(String::from),
        };
        let mut service = Self { specifiers, ..Self::default() };
        if let Some((path, text)) = unit_file {
            service.exists = true;
            service.masked = text.is_empty();
            service.read_unit_file(path, text);
        }
        for path in in_order(files.keys(), &drop_in_directories(unit)) {
            if include(path) {
                service.read_unit_file(path, &files[path]);
            }
        }
        // Environment files beat every Environment=, wherever that stands, so they are read last.
        service.read_environment_files(files);
        service
    }

    /// Applies the `[Service]` section of a unit file or a drop-in.
    fn read_unit_file(&mut self, path: &str, text: &str) {
        self.files.push(path.to_owned());
        for (key, value) in assignments(text, "Service") {
            self.assign(&key, value, path);
        }
    }

    fn read_environment_files(&mut self, files: &Files) {
        for pattern in &self.environment_files {
            let pattern = pattern.trim_start_matches('-');
            for (path, text) in files.iter().filter(|(path, _)| super::matches(pattern, path)) {
                for (name, value) in env_file::parse(text) {
                    self.environment.insert(name, Setting { value, file: path.clone() });
                }
            }
        }
    }

    /// Applies one `key=value` of `file`. An empty value resets what earlier lines set for that key.
    fn assign(&mut self, key: &str, value: String, file: &str) {
        match key {
            "ExecStart" if value.is_empty() => self.command = None,
            "ExecStart" => {
                self.commands.push(value.clone());
                self.command = Some(Setting { value, file: file.into() });
            }
            "Environment" if value.is_empty() => self.environment.clear(),
            "Environment" => self.assign_variables(&value, file),
            "EnvironmentFile" if value.is_empty() => self.environment_files.clear(),
            "EnvironmentFile" => self.environment_files.push(self.specifiers.expand(&value)),
            _ => {}
        }
    }

    /// Applies the `NAME=value` words of an `Environment=` line.
    fn assign_variables(&mut self, line: &str, file: &str) {
        for word in words::split(line) {
            if let Some((name, value)) = word.text.split_once('=')
                && is_variable_name(name)
            {
                let setting = Setting { value: self.specifiers.expand(value), file: file.into() };
                self.environment.insert(name.into(), setting);
            }
        }
    }

    /// The environment, without where each value was set.
    pub fn variables(&self) -> Environment {
        self.environment.iter().map(|(name, setting)| (name.clone(), setting.value.clone())).collect()
    }

    /// The command's arguments, read as kubelet reads them.
    pub fn args(&self) -> Args {
        Args::parse(self.arguments().into_iter().map(|argument| argument.value))
    }

    /// The program that the command starts.
    pub fn program(&self) -> Option<String> {
        let written = program_of(&self.command.as_ref()?.value)?;
        Some(self.specifiers.expand(&written))
    }

    /// The arguments that kubelet, or else the program, receives, each with the file that it comes from.
    pub fn arguments(&self) -> Vec<Setting> {
        let mut arguments = self.program_arguments();
        // kubelet may be started through another program, such as nice or hyperkube, whose own words come first.
        let is_started_directly = self.program().is_some_and(|program| program.contains("kubelet"));
        let names_kubelet = |word: &Setting| !word.value.starts_with('-') && file_name(&word.value) == "kubelet";
        if !is_started_directly && let Some(index) = arguments.iter().position(names_kubelet) {
            return arguments.split_off(index + 1);
        }
        arguments
    }

    /// Whether the command has a `${NAME}` that none of the service's files sets. An optional environment file that is
    /// made at boot, or systemd's own environment, may still give it a value.
    pub fn has_unset_variable(&self) -> bool {
        let Some(command) = &self.command else { return false };
        let after_each_opening = command.value.split("${").skip(1);
        let mut names = after_each_opening.filter_map(|rest| Some(rest.split_once('}')?.0));
        names.any(|name| !self.environment.contains_key(name))
    }

    /// The words of the command after its program, with variables expanded.
    fn program_arguments(&self) -> Vec<Setting> {
        let Some(command) = &self.command else { return Vec::new() };
        let prefix = prefix_of(&command.value);
        // The prefix `@` makes the second word the program's argv[0], and `:` turns expansion off.
        let words_before_arguments = if prefix.contains('@') { 2 } else { 1 };
        let expands_variables = !prefix.contains(':');
        let mut arguments = Vec::new();
        for word in words::split(&command.value).into_iter().skip(words_before_arguments) {
            let text = self.specifiers.expand(&word.text);
            if expands_variables {
                arguments.extend(self.expand(&text, &command.file));
            } else {
                arguments.push(Setting { value: text, file: command.file.clone() });
            }
        }
        arguments
    }

    /// The arguments that one word of a command in `file` becomes. A whole word `$NAME` becomes the words of that
    /// variable, which may be none; any other word stays one argument.
    fn expand(&self, word: &str, file: &str) -> Vec<Setting> {
        // `${NAME}` and the escape `$$` also start with `$`, but are not split into words.
        let bare_name = word.strip_prefix('$').filter(|name| !name.starts_with(['{', '$']));
        let Some(name) = bare_name else {
            return vec![Setting { value: self.substitute(word), file: file.to_owned() }];
        };
        let Some(variable) = self.environment.get(name) else { return Vec::new() };
        let values = words::split_value(&variable.value);
        values.into_iter().map(|value| Setting { value, file: variable.file.clone() }).collect()
    }

    /// Replaces `${NAME}` with the variable's value, or with nothing if it is unset, and `$$` with `$`.
    fn substitute(&self, word: &str) -> String {
        let mut result = String::new();
        let mut rest = word;
        while let Some((before, after_dollar)) = rest.split_once('$') {
            result += before;
            let braced = after_dollar.strip_prefix('{').and_then(|inner| inner.split_once('}'));
            if let Some((name, after_brace)) = braced {
                if let Some(variable) = self.environment.get(name) {
                    result += &variable.value;
                }
                rest = after_brace;
            } else {
                result.push('$');
                rest = after_dollar.strip_prefix('$').unwrap_or(after_dollar);
            }
        }
        result + rest
    }
}

/// The characters that may stand before the program in `ExecStart=`.
const PREFIXES: [char; 5] = ['-', '@', ':', '+', '!'];

/// The characters before a command's program, which change how it is run.
pub fn prefix_of(command: &str) -> &str {
    &command[..command.len() - command.trim_start_matches(PREFIXES).len()]
}

/// The program that an `ExecStart=` value starts, without its prefix.
pub fn program_of(command: &str) -> Option<String> {
    let first_word = words::split(command).into_iter().next()?;
    Some(first_word.text.trim_start_matches(PREFIXES).to_owned())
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
