//! Runs kubelet's image credential providers as kubelet does, so that nodestrap can fetch what a pod can.

use crate::host::{files::Root, process};
use crate::report;
use anyhow::{Context, Result, anyhow};
use nodestrap_core::image::{Reference, pattern::covers};
use nodestrap_core::model::proxy_env::Environment;
use nodestrap_core::model::{args::Args, duration::Span, json, secret::Secret};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use tokio::{process::Command, sync::Mutex};

const PROVIDER_LIMIT: Duration = Duration::from_secs(30);
/// A provider that has failed is left alone for this long, or a long list of images would wait on it once for each.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);
/// The files that kubelet reads when its provider config is a directory.
const CONFIG_ENDINGS: [&str; 3] = [".json", ".yaml", ".yml"];

/// A login for a registry.
#[derive(Clone, Deserialize)]
pub struct Account {
    pub username: String,
    pub password: Secret,
}

/// One entry of kubelet's CredentialProviderConfig.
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

/// The CredentialProviderResponse that a provider prints.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Response {
    cache_key_type: String,
    cache_duration: Option<String>,
    auth: Option<BTreeMap<String, Account>>,
}

/// A provider's answer, kept for as long and for as many images as the provider allows.
struct CachedAnswer {
    provider: String,
    /// The image name or the registry that it holds for; none if it holds for all.
    scope: Option<String>,
    expires: Instant,
    /// By image pattern.
    accounts: BTreeMap<String, Account>,
}

impl CachedAnswer {
    /// An answer without accounts, which keeps a failing provider from being asked again about this registry at once.
    fn after_failure(provider: &Provider, image: &Reference) -> Self {
        Self {
            provider: provider.name.clone(),
            scope: Some(image.registry.clone()),
            expires: Instant::now() + PAUSE_AFTER_FAILURE,
            accounts: BTreeMap::new(),
        }
    }

    fn holds_for(&self, provider: &Provider, image: &Reference) -> bool {
        let is_in_scope = self.scope.as_ref().is_none_or(|scope| *scope == image.name() || *scope == image.registry);
        self.provider == provider.name && is_in_scope
    }

    /// The accounts whose patterns cover an image, each with its pattern.
    fn accounts_for(&self, image: &Reference) -> Vec<(String, Account)> {
        let covering = self.accounts.iter().filter(|(pattern, _)| covers(pattern, image));
        covering.map(|(pattern, account)| (pattern.clone(), account.clone())).collect()
    }
}

/// kubelet's credential providers, with a cache of their answers. The default has none.
#[derive(Default)]
pub struct Providers {
    root: Root,
    /// Where their programs are.
    directory: String,
    environment: Environment,
    providers: Vec<Provider>,
    cache: Mutex<Vec<CachedAnswer>>,
}

impl Providers {
    /// The providers that kubelet's unit names now. A failure to read their config is only a warning, since images
    /// that need no login can still be fetched.
    pub fn of_kubelet(root: &Root) -> Self {
        let service = crate::facts::node_files::current_kubelet_service(root);
        let providers = service.and_then(|service| Self::read(root, &service.args(), service.variables()));
        providers.unwrap_or_else(|error| {
            tracing::warn!("kubelet's credential providers are not used: {}", report::describe(&error));
            Self::default()
        })
    }

    /// The providers that kubelet's arguments name. Each runs with kubelet's `environment` on top of this process's.
    fn read(root: &Root, args: &Args, environment: Environment) -> Result<Self> {
        let Some(config) = args.last("image-credential-provider-config") else { return Ok(Self::default()) };
        let Some(directory) = args.last("image-credential-provider-bin-dir") else { return Ok(Self::default()) };
        let mut providers = Vec::new();
        for path in config_files(root, config)? {
            let text = root.required(&path)?;
            providers.extend(parse_config(&text).context(path)?);
        }
        // Only a pod has a service account, so a provider that requires one cannot serve nodestrap.
        providers.retain(|provider| provider.token_attributes["requireServiceAccount"] != true);
        Ok(Self {
            root: root.clone(),
            directory: directory.to_owned(),
            environment,
            providers,
            cache: Mutex::default(),
        })
    }

    /// The accounts for an image from every provider that serves it, in the order in which kubelet tries them: the most
    /// specific pattern first, and among equal patterns the earlier provider.
    pub async fn accounts(&self, image: &Reference) -> Vec<Account> {
        let mut accounts = Vec::new();
        for provider in &self.providers {
            let serves_image = provider.match_images.iter().any(|pattern| covers(pattern, image));
            if serves_image {
                accounts.extend(self.accounts_from(provider, image).await);
            }
        }
        // In sorted order a longer path follows its prefix, and a name follows a star, so the order is reversed.
        accounts.sort_by(|(first, _), (second, _)| second.cmp(first));
        accounts.into_iter().map(|(_pattern, account)| account).collect()
    }

    /// One provider's accounts for an image, from the cache if they are there. A provider that fails is logged.
    async fn accounts_from(&self, provider: &Provider, image: &Reference) -> Vec<(String, Account)> {
        // The lock is held while the provider runs, so that images which are pulled together share its answer.
        let mut cache = self.cache.lock().await;
        cache.retain(|answer| answer.expires > Instant::now());
        if let Some(answer) = cache.iter().find(|answer| answer.holds_for(provider, image)) {
            return answer.accounts_for(image);
        }
        let answer = match self.run(provider, image).await {
            Ok(answer) => answer,
            Err(error) => {
                let cause = report::describe(&error);
                tracing::warn!("the credential provider {} gave no login: {cause}", provider.name);
                CachedAnswer::after_failure(provider, image)
            }
        };
        let accounts = answer.accounts_for(image);
        cache.push(answer);
        accounts
    }

    /// Runs a provider's program and asks it about an image.
    async fn run(&self, provider: &Provider, image: &Reference) -> Result<CachedAnswer> {
        let request =
            json!({"apiVersion": provider.api_version, "kind": "CredentialProviderRequest", "image": image.name()});
        let mut command = self.command(provider);
        let output = process::ask(&mut command, request.to_string().as_bytes(), PROVIDER_LIMIT).await?;
        // serde's own message is left out, as it may quote a password.
        let response: Response =
            serde_json::from_str(&output).ok().context("it printed no CredentialProviderResponse")?;

        let accounts = response.auth.unwrap_or_default();
        // From here on, the passwords are masked in all output.
        for account in accounts.values() {
            report::remember(account.password.expose());
        }
        let scope = match response.cache_key_type.as_str() {
            "Global" => None,
            "Registry" => Some(image.registry.clone()),
            // "Image", or a type that is not known, gets the narrowest scope.
            _ => Some(image.name()),
        };
        let cache_duration = response.cache_duration.as_ref().unwrap_or(&provider.default_cache_duration);
        let lifetime = cache_duration.parse::<Span>().map_or(Duration::ZERO, |span| span.duration);
        Ok(CachedAnswer { provider: provider.name.clone(), scope, expires: Instant::now() + lifetime, accounts })
    }

    /// A provider's program with its arguments and variables. Secret variables are masked in all later output.
    fn command(&self, provider: &Provider) -> Command {
        let program = self.root.follow(format!("{}/{}", self.directory, provider.name));
        let mut command = Command::new(program);
        command.args(provider.args.iter().flatten());
        let own_variables = provider.env.iter().flatten().map(|variable| (&variable.name, &variable.value));
        for (name, value) in self.environment.iter().chain(own_variables) {
            report::remember_variable(name, value);
            command.env(name, value);
        }
        command
    }
}

/// The files that `--image-credential-provider-config` stands for: itself, or those in it if it is a directory.
fn config_files(root: &Root, config: &str) -> Result<Vec<String>> {
    if !root.follow(config).is_dir() {
        return Ok(vec![config.to_owned()]);
    }
    let mut paths = root.list(config)?;
    paths.retain(|path| CONFIG_ENDINGS.iter().any(|ending| path.ends_with(ending)));
    Ok(paths)
}

fn parse_config(text: &str) -> Result<Vec<Provider>> {
    let providers = json::yaml(text)?.get("providers").cloned().context("it names no providers")?;
    // serde's own message may quote a value, and that may be a secret.
    serde_path_to_error::deserialize(providers)
        .map_err(|error| anyhow!("providers{} lacks a field or has the wrong type", error.path()))
}
