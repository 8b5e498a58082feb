//! The `AWS_*` settings: the variables of this process, with those of the config's `[environment.default]` over them.
//!
//! The SDK can read only the process's own environment, which a program cannot change safely. So the settings that
//! decide where a call goes and who makes it are looked up here, and handed to the SDK one by one.

use crate::host::variable;
use aws_config::web_identity_token::StaticConfiguration;
use aws_credential_types::Credentials;
use aws_runtime::env_config::file::{EnvConfigFileKind, EnvConfigFiles};
use nodestrap_core::model::proxy_env::Environment;

#[derive(Clone)]
pub struct Variables {
    from_config: Environment,
}

/// The SDK wants all that it holds to be printable, but a value may be a secret.
impl std::fmt::Debug for Variables {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_list().entries(self.from_config.keys()).finish()
    }
}

impl Variables {
    pub fn new(from_config: Environment) -> Self {
        Self { from_config }
    }

    /// A variable's value. An empty one counts as none.
    pub fn get(&self, name: &str) -> Option<String> {
        if self.from_config.contains_key(name) { self.in_config(name) } else { variable(name) }
    }

    /// A variable that is `true` or `false`, in any letter case.
    pub fn switch(&self, name: &str) -> Option<bool> {
        self.get(name)?.to_lowercase().parse().ok()
    }

    pub fn region(&self) -> Option<String> {
        self.get("AWS_REGION").or_else(|| self.get("AWS_DEFAULT_REGION"))
    }

    /// Whether every endpoint that a variable or a profile names is to be passed over.
    fn ignores_endpoints(&self) -> bool {
        self.switch("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS") == Some(true)
    }

    /// The URL for one service, which is named as in `AWS_ENDPOINT_URL_EC2`, or else the URL for all services.
    pub fn endpoint(&self, service: &str) -> Option<String> {
        if self.ignores_endpoints() {
            return None;
        }
        self.get(&format!("AWS_ENDPOINT_URL_{service}")).or_else(|| self.get("AWS_ENDPOINT_URL"))
    }

    /// Whether `endpoint` has the last word for this service. If not, a profile may name an endpoint.
    #[cfg(feature = "ec2-api")]
    pub fn decide_endpoint(&self, service: &str) -> bool {
        self.ignores_endpoints() || self.endpoint(service).is_some()
    }

    fn in_config(&self, name: &str) -> Option<String> {
        self.from_config.get(name).filter(|value| !value.is_empty()).cloned()
    }

    /// The access key that the config gives. It takes no session token from the process, which is for another key.
    pub fn access_key_in_config(&self) -> Option<Credentials> {
        let key_id = self.in_config("AWS_ACCESS_KEY_ID")?;
        let secret = self.in_config("AWS_SECRET_ACCESS_KEY")?;
        let expiry = None;
        Some(Credentials::new(key_id, secret, self.in_config("AWS_SESSION_TOKEN"), expiry, "environment.default"))
    }

    /// The role that the config has this machine assume with a token from a file.
    pub fn web_identity_in_config(&self) -> Option<StaticConfiguration> {
        Some(StaticConfiguration {
            web_identity_token_file: self.in_config("AWS_WEB_IDENTITY_TOKEN_FILE")?.into(),
            role_arn: self.get("AWS_ROLE_ARN")?,
            session_name: self.get("AWS_ROLE_SESSION_NAME").unwrap_or_else(|| "nodestrap".into()),
        })
    }

    /// Whether the config names a profile, or a file of profiles.
    pub fn config_chooses_profile(&self) -> bool {
        ["AWS_PROFILE", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"]
            .iter()
            .any(|name| self.in_config(name).is_some())
    }

    /// The files that hold profiles: those in ~/.aws, unless a variable names another.
    pub fn profile_files(&self) -> EnvConfigFiles {
        let config_file = self.get("AWS_CONFIG_FILE");
        let credentials_file = self.get("AWS_SHARED_CREDENTIALS_FILE");
        let mut files = EnvConfigFiles::builder()
            .include_default_config_file(config_file.is_none())
            .include_default_credentials_file(credentials_file.is_none());
        for (kind, path) in
            [(EnvConfigFileKind::Config, config_file), (EnvConfigFileKind::Credentials, credentials_file)]
        {
            // The SDKs read a file that is missing as an empty one, but fail on it if its path is handed to them.
            let contents = path.and_then(|path| std::fs::read_to_string(path).ok());
            files = files.with_contents(kind, contents.unwrap_or_default());
        }
        files.build()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables(pairs: &[(&str, &str)]) -> Variables {
        Variables::new(pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect())
    }

    #[test]
    fn a_service_s_own_endpoint_wins_unless_all_are_ignored() {
        let both = [("AWS_ENDPOINT_URL", "http://all.test"), ("AWS_ENDPOINT_URL_EC2", "http://ec2.test")];
        assert_eq!(variables(&both).endpoint("EC2").unwrap(), "http://ec2.test");
        assert_eq!(variables(&both).endpoint("AUTO_SCALING").unwrap(), "http://all.test");
        assert_eq!(variables(&[both[1], ("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "TRUE")]).endpoint("EC2"), None);
    }

    #[test]
    fn an_access_key_needs_both_its_halves() {
        let key_id = ("AWS_ACCESS_KEY_ID", "id");
        assert!(variables(&[key_id]).access_key_in_config().is_none());
        let key = variables(&[key_id, ("AWS_SECRET_ACCESS_KEY", "secret")]).access_key_in_config().unwrap();
        assert_eq!((key.access_key_id(), key.secret_access_key(), key.session_token()), ("id", "secret", None));
    }
}
