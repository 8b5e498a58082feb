//! The model of kubelet: how it loads its settings, and what it exits on.

mod flags;
mod gates;
mod loading;
mod rules;

use nodestrap_core::kubelet::{self, Kind, Loaded, Origin, Word};
use nodestrap_core::unit::service::Files;
use serde_json::json;

const MAIN: &str = "/etc/kubelet/config.yaml";
const HEAD: &str = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";

/// One start of kubelet. Its flags come from a file named `unit`.
struct Start {
    minor: u32,
    words: Vec<String>,
    files: Files,
}

impl Start {
    fn bare(minor: u32) -> Self {
        Self { minor, words: Vec::new(), files: Files::new() }
    }

    /// With a main file that has these fields, in YAML.
    fn new(minor: u32, fields: &str) -> Self {
        Self::bare(minor).file(MAIN, &format!("{HEAD}{fields}\n")).flags(&format!("--config={MAIN}"))
    }

    fn file(mut self, path: &str, text: &str) -> Self {
        self.files.insert(path.to_owned(), text.to_owned());
        self
    }

    fn drop_in(self, name: &str, fields: &str) -> Self {
        self.file(&format!("/d/{name}"), &format!("{HEAD}{fields}\n")).flags("--config-dir=/d/")
    }

    fn flags(mut self, line: &str) -> Self {
        self.words.extend(line.split_whitespace().map(str::to_owned));
        self
    }

    fn load(&self) -> Loaded {
        let words: Vec<Word> = self.words.iter().map(|text| Word::new(text, "unit")).collect();
        kubelet::load(self.minor, &words, &self.files)
    }

    /// The messages of all that kubelet exits on, one to a line.
    fn refusal(&self) -> String {
        self.load().fatal().map(ToString::to_string).collect::<Vec<_>>().join("\n")
    }

    /// The warnings of a start that succeeds, one to a line.
    #[track_caller]
    fn warnings(&self) -> String {
        assert_eq!(self.refusal(), "");
        self.load().problems.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n")
    }

    /// The settings of a start that succeeds.
    #[track_caller]
    fn config(&self) -> serde_json::Value {
        assert_eq!(self.refusal(), "");
        self.load().config
    }

    #[track_caller]
    fn exits(&self, cause: &str) {
        let refusal = self.refusal();
        assert!(refusal.contains(cause), "{refusal:?} lacks {cause:?}: {:?} {:?}", self.words, self.files);
    }

    #[track_caller]
    fn starts(&self) {
        assert_eq!(self.warnings(), "", "{:?} {:?}", self.words, self.files);
    }
}
