//! An archive for support. Whatever cannot be gathered is named in it, and secrets are masked in all of it.

use super::{Depth, examine, kubelet_setup, patience_for, status};
use crate::facts::FactGatherer;
use crate::host::{files::Root, journal};
use crate::net::within;
use crate::preview::Preview;
use crate::sources::{ConfigLoader, Scope};
use crate::{report, state};
use anyhow::Result;
use nodestrap_core::config::{show, user_data::gzip};
use nodestrap_core::model::{json, paths};
use nodestrap_core::state::State;
use nodestrap_core::unit::env_file;
use nodestrap_core::unit::service::{Files, Service};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::time::Duration;

const LOGGED_UNITS: [&str; 4] = [paths::SERVICE, paths::AGENT, paths::KUBELET, paths::CONTAINERD];
/// The mode of each file in the archive.
const OWNER_ONLY: u32 = 0o600;

/// Returns the names of the files in the archive, and its bytes.
pub async fn gather(loader: &ConfigLoader, gatherer: &FactGatherer) -> Result<(Vec<String>, Vec<u8>)> {
    let root = &loader.root;
    let mut bundle = Bundle::default();
    let state = match state::load(root) {
        Ok(state) => {
            bundle.add_json("history", Ok(state.summary()));
            state
        }
        Err(error) => {
            bundle.add_json("history", Err(error));
            State::default()
        }
    };
    bundle.add_config_and_plan(loader, gatherer, &state).await;
    let findings = examine(loader, gatherer, Depth::Full, patience_for(&loader.root)).await;
    bundle.add_json("findings", Ok(json!({"findings": findings})));
    let status = status::read(root).await;
    bundle.add_json("status", status.map(|status| json!(status)));
    bundle.add_units(root, &state);
    bundle.add_containerd_config(root);
    // Below `--root` there are no logs: the journal is that of the running machine.
    if root.is_live() {
        bundle.add_logs(patience_for(root).journal()).await;
    }
    bundle.add_text("version", Ok(format!("{}\n", env!("CARGO_PKG_VERSION"))));

    // Masking comes last, when every secret that this node knows of has been seen.
    let files = bundle.into_masked_files();
    let archive = tar_gz(&files)?;
    let names = files.into_iter().map(|file| file.name).collect();
    Ok((names, archive))
}

/// What has been gathered so far, or the reason why it could not be. It may still hold secrets.
#[derive(Default)]
struct Bundle {
    /// By file name.
    texts: BTreeMap<String, Result<String>>,
    /// By file name without `.json`.
    documents: BTreeMap<&'static str, Result<Value>>,
}

impl Bundle {
    fn add_text(&mut self, name: &str, text: Result<String>) {
        self.texts.insert(name.to_owned(), text);
    }

    fn add_json(&mut self, name: &'static str, document: Result<Value>) {
        self.documents.insert(name, document);
    }

    /// Adds the merged config and, if that can be read, the facts and what `nodestrap plan` would show.
    async fn add_config_and_plan(&mut self, loader: &ConfigLoader, gatherer: &FactGatherer, state: &State) {
        let config = match loader.load(Scope::WholeConfigWithFacts).await {
            Ok(config) => config,
            Err(error) => {
                self.add_text("config.toml", Err(error));
                return;
            }
        };
        self.add_text("config.toml", Ok(show::as_toml(&config)));
        let limit = patience_for(&loader.root).check;
        let facts = within(limit, gatherer.facts(&config, state)).await;
        self.add_json("facts", facts.map(|facts| facts.public(&report::known_secrets())));
        let preview = within(limit, Preview::make(gatherer, &config)).await;
        self.add_json("plan", preview.map(|preview| json!(preview)));
    }

    /// Adds the units of kubelet and containerd, and kubelet's merged config.
    fn add_units(&mut self, root: &Root, state: &State) {
        let kubelet = match kubelet_setup::read(root, state) {
            Ok(kubelet) => kubelet,
            Err(error) => {
                self.add_text("units", Err(error));
                return;
            }
        };
        let files = &kubelet.facts.files;
        for unit in [paths::KUBELET, paths::CONTAINERD] {
            let service = Service::merge(unit, files);
            remember_secret_variables(&service, files);
            self.add_text(&format!("units/{unit}"), Ok(concatenate_unit(&service, files)));
        }
        self.add_json("kubelet-config", Ok(kubelet.settings));
    }

    fn add_containerd_config(&mut self, root: &Root) {
        let parsed = root.value(paths::CONTAINERD_CONFIG).and_then(|text| json::toml(&text).ok());
        if let Some(mut parsed) = parsed {
            // The redacted copy is not used. Making it registers the secrets that it finds by their keys, so that
            // `into_masked_files` masks them in the file's text.
            report::redact_json(&mut parsed);
        }
        self.add_text("containerd-config.toml", root.required(paths::CONTAINERD_CONFIG));
    }

    /// Adds the last lines that each unit has logged in this boot.
    async fn add_logs(&mut self, limit: Duration) {
        for unit in LOGGED_UNITS {
            let log = journal::read(&[unit], None, "short-iso", limit).await;
            self.add_text(&format!("logs/{unit}.log"), log);
        }
    }

    /// The files of the archive, in its order and with secrets masked.
    fn into_masked_files(self) -> Vec<BundleFile> {
        // Masking a document also learns the secrets that its keys reveal, so the documents go before the texts.
        let mut documents = Vec::new();
        for (name, document) in self.documents {
            let masked = document.map(|mut document| {
                report::redact_json(&mut document);
                json::pretty(&document)
            });
            documents.push(BundleFile::new(format!("{name}.json"), masked));
        }
        let mut files = Vec::new();
        for (name, text) in self.texts {
            let masked = text.map(|text| report::redact_file(&text));
            files.push(BundleFile::new(name, masked));
        }
        files.extend(documents);
        files
    }
}

/// Registers the secrets among a unit's variables for masking, as logs may quote their values without their names.
fn remember_secret_variables(service: &Service, files: &Files) {
    let in_files = files.values().flat_map(|text| env_file::parse(text));
    for (name, value) in in_files.chain(service.variables()) {
        report::remember_variable(&name, &value);
    }
}

/// A unit's file, drop-ins and environment files, each under its path, much as `systemctl cat` shows them.
fn concatenate_unit(service: &Service, files: &Files) -> String {
    let unit_paths = service.files.iter().map(String::as_str);
    // A leading dash only tells systemd that the file may be missing.
    let environment_paths = service.environment_files.iter().map(|path| path.trim_start_matches('-'));
    let mut text = String::new();
    for path in unit_paths.chain(environment_paths) {
        if let Some(contents) = files.get(path) {
            text += &format!("# {path}\n{contents}\n");
        }
    }
    text
}

struct BundleFile {
    name: String,
    text: String,
}

impl BundleFile {
    /// What could not be gathered becomes `NAME.error`, which holds the reason, with secrets masked by `describe`.
    fn new(name: String, gathered: Result<String>) -> Self {
        match gathered {
            Ok(text) => Self { name, text },
            Err(error) => Self { name: format!("{name}.error"), text: report::describe(&error) + "\n" },
        }
    }
}

fn tar_gz(files: &[BundleFile]) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for file in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(file.text.len() as u64);
        header.set_mode(OWNER_ONLY);
        header.set_mtime(jiff::Timestamp::now().as_second().unsigned_abs());
        archive.append_data(&mut header, format!("nodestrap-bundle/{}", file.name), file.text.as_bytes())?;
    }
    let compressed = gzip(&archive.into_inner()?)?;
    Ok(compressed)
}
