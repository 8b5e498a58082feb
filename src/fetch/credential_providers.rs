//! Runs kubelet's image credential providers as kubelet does, so that nodestrap can fetch what a pod can.

use super::{files::Root, process};
use nodestrap_core::image::{Reference, pattern::covers};
use nodestrap_core::model::proxy_env::Environment;
use nodestrap_core::model::{args::Args, duration::Span, error::describe, json, secret, secret::Secret};
use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

const LIMIT: Duration = Duration::from_secs(30);
/// A provider that has failed is left alone for this long, or a long list of images would wait on it once for each.
const AFTER_FAILURE: Duration = Duration::from_secs(10);

#[derive(Clone, Deserialize)]
pub struct Account {
    pub username: String,
    pub password: Secret,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Provider {
    name: String,
    api_version: String,
    match_images: Vec<String>,
    default_cache_duration: String,
    args: Option<Vec<String>>,
    env: Option<Vec<Variable>>,
    #[serde(default)]
    token_attributes: Value,
}

#[derive(Deserialize)]
struct Variable {
    name: String,
    #[serde(default)]
    value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Response {
    cache_key_type: String,
    cache_duration: Option<String>,
    auth: Option<BTreeMap<String, Account>>,
}

struct Answer {
    provider: String,
    /// The image name or the registry that it holds for; none if it holds for all.
    scope: Option<String>,
    until: Instant,
    /// By pattern.
    accounts: BTreeMap<String, Account>,
}

fn parse(text: &str) -> Result<Vec<Provider>> {
    let providers = json::yaml(text)?.get("providers").cloned().context("it names no providers")?;
    // serde's own message may quote a value, and that may be a secret.
    serde_path_to_error::deserialize(providers)
        .map_err(|error| anyhow::anyhow!("providers{} lacks a field or has the wrong type", error.path()))
}

#[derive(Default)]
pub struct Providers {
    root: Root,
    directory: String,
    environment: Environment,
    list: Vec<Provider>,
    answers: tokio::sync::Mutex<Vec<Answer>>,
}

impl Providers {
    /// Those that kubelet's arguments name. They run with `environment`, which is kubelet's, on top of ours.
    pub fn read(root: &Root, args: &Args, environment: Environment) -> Result<Self> {
        let named = args.last("image-credential-provider-config").zip(args.last("image-credential-provider-bin-dir"));
        let Some((config, directory)) = named else { return Ok(Self::default()) };
        let mut list = Vec::new();
        let is_read = |path: &String| [".json", ".yaml", ".yml"].iter().any(|ending| path.ends_with(ending));
        let files = if root.follow(config).is_dir() {
            root.list(config)?.into_iter().filter(is_read).collect()
        } else {
            vec![config.to_owned()]
        };
        for path in files {
            list.extend(parse(&root.required(&path)?).context(path)?);
        }
        // Only a pod has a service account.
        list.retain(|provider| provider.token_attributes["requireServiceAccount"] != true);
        Ok(Self { root: root.clone(), directory: directory.into(), environment, list, answers: Default::default() })
    }

    /// The first provider's most specific account for an image. One that fails is reported and passed over.
    pub async fn account(&self, image: &Reference) -> Option<Account> {
        let name = image.name();
        let is_asked = |provider: &&Provider| provider.match_images.iter().any(|pattern| covers(pattern, image));
        for provider in self.list.iter().filter(is_asked) {
            // Held while the provider runs, so that images which are pulled together share its answer.
            let mut answers = self.answers.lock().await;
            answers.retain(|answer| answer.until > Instant::now());
            let known = answers.iter().position(|answer| {
                answer.provider == provider.name
                    && answer.scope.as_ref().is_none_or(|scope| [&name, &image.registry].contains(&scope))
            });
            let index = known.unwrap_or(answers.len());
            if known.is_none() {
                answers.push(self.ask(provider, image).await.unwrap_or_else(|error| {
                    tracing::warn!("the credential provider {} gave no login: {}", provider.name, describe(&error));
                    let (scope, until) = (Some(image.registry.clone()), Instant::now() + AFTER_FAILURE);
                    Answer { provider: provider.name.clone(), scope, until, accounts: BTreeMap::new() }
                }));
            }
            // In this order a longer path follows its prefix, and a name follows a star.
            if let Some((_, account)) = answers[index].accounts.iter().rfind(|(pattern, _)| covers(pattern, image)) {
                return Some(account.clone());
            }
        }
        None
    }

    async fn ask(&self, provider: &Provider, image: &Reference) -> Result<Answer> {
        let program = self.root.follow(format!("{}/{}", self.directory, provider.name));
        let mut command = tokio::process::Command::new(program);
        let own = provider.env.iter().flatten().map(|variable| (&variable.name, &variable.value));
        for (name, value) in self.environment.iter().chain(own) {
            secret::remember_variable(name, value);
            command.env(name, value);
        }
        command.args(provider.args.iter().flatten());
        let request =
            json!({"apiVersion": provider.api_version, "kind": "CredentialProviderRequest", "image": image.name()});
        let output = process::ask(&mut command, request.to_string().as_bytes(), LIMIT).await?;
        let response: Response =
            serde_json::from_str(&output).ok().context("it printed no CredentialProviderResponse")?;
        let lifetime = response.cache_duration.as_ref().unwrap_or(&provider.default_cache_duration).parse::<Span>();
        Ok(Answer {
            provider: provider.name.clone(),
            scope: match response.cache_key_type.as_str() {
                "Global" => None,
                "Registry" => Some(image.registry.clone()),
                _ => Some(image.name()),
            },
            until: Instant::now() + lifetime.map_or(Duration::ZERO, |span| span.0),
            accounts: response.auth.unwrap_or_default(),
        })
    }
}
