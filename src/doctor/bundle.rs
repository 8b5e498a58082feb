//! An archive for a support ticket. Whatever cannot be gathered is named in it, and every text passes the secret filter.

use crate::apply::{preview::Preview, state};
use crate::clients::{journal, within};
use nodestrap_core::config::{show, user_data::gzip};
use crate::inputs::{Inputs, Reach};
use nodestrap_core::model::{error::describe, json, paths, secret};
use nodestrap_core::unit::{env_file, service::Service};
use anyhow::Result;
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// Returns the names in the archive, and its bytes.
pub async fn gather(inputs: &Inputs) -> Result<(Vec<String>, Vec<u8>)> {
    let root = &inputs.root;
    let mut texts = BTreeMap::<String, Result<String>>::new();
    let mut data = BTreeMap::<&str, Result<Value>>::new();
    let state = state::State::load(root);
    data.insert(
        "history",
        state.as_ref().map(|state| state.summary()).map_err(|error| anyhow::anyhow!(describe(error))),
    );
    let state = state.unwrap_or_default();

    match inputs.config(Reach::UserDataAndFacts).await {
        Ok(config) => {
            texts.insert("config.toml".into(), Ok(show::as_toml(&config)));
            data.insert(
                "facts",
                within(super::LIMIT, inputs.facts(&config, &state.originals())).await.map(|facts| facts.public()),
            );
            data.insert(
                "plan",
                within(super::LIMIT, Preview::make(inputs, &config)).await.map(|preview| json!(preview)),
            );
        }
        Err(error) => drop(texts.insert("config.toml".into(), Err(error))),
    }
    data.insert("findings", Ok(json!({"findings": super::examine(inputs).await})));
    data.insert("status", super::status::read(root).await.map(|status| json!(status)));
    match super::View::read(root, &state) {
        Ok(view) => {
            for unit in [paths::KUBELET, paths::CONTAINERD] {
                let service = Service::merge(unit, &view.facts.files);
                let mut files = service.files.clone();
                files.extend(service.environment_files.iter().map(|path| path.trim_start_matches('-').to_owned()));
                // Logs may quote these values without their names.
                let variables =
                    view.facts.files.values().flat_map(|text| env_file::parse(text)).chain(service.variables());
                variables.for_each(|(name, value)| secret::remember_variable(&name, &value));
                let parts =
                    files.iter().filter_map(|path| Some(format!("# {path}\n{}\n", view.facts.files.get(path)?)));
                texts.insert(format!("units/{unit}"), Ok(parts.collect()));
            }
            data.insert("kubelet-config", Ok(view.settings));
        }
        Err(error) => drop(texts.insert("units".into(), Err(error))),
    }
    // Redacting the parsed form makes its secrets known, so that they are then found in the text too.
    root.value(paths::CONTAINERD_CONFIG)
        .and_then(|text| json::toml(&text).ok())
        .iter_mut()
        .for_each(secret::redact_json);
    texts.insert("containerd-config.toml".into(), root.required(paths::CONTAINERD_CONFIG));
    if root.is_live() {
        for unit in [paths::SERVICE, paths::AGENT, paths::KUBELET, paths::CONTAINERD] {
            texts.insert(format!("logs/{unit}.log"), journal::read(&[unit], None, "short-iso").await);
        }
    }
    texts.insert("version".into(), Ok(format!("{}\n", env!("CARGO_PKG_VERSION"))));

    // Only now, when every secret that this node knows of has been seen.
    let texts = texts.into_iter().map(|(name, text)| (name, text.map(|text| secret::redact_file(&text))));
    let data = data.into_iter().map(|(name, mut value)| {
        value.iter_mut().for_each(secret::redact_json);
        (format!("{name}.json"), value.map(|value| json::pretty(&value)))
    });
    let (mut archive, mut names) = (tar::Builder::new(Vec::new()), Vec::new());
    for (name, result) in texts.chain(data) {
        let (name, text) =
            result.map_or_else(|error| (format!("{name}.error"), describe(&error) + "\n"), |text| (name.clone(), text));
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o600);
        header.set_mtime(jiff::Timestamp::now().as_second().unsigned_abs());
        archive.append_data(&mut header, format!("nodestrap-bundle/{name}"), text.as_bytes())?;
        names.push(name);
    }
    Ok((names, gzip(&archive.into_inner()?)?))
}
