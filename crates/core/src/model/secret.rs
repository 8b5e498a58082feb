//! Secrets: a type that does not print, and the filters for text that might hold one.
//!
//! Text is masked in three ways. [`redact`] knows what tokens, keys and passwords look like. [`redact_file`] also
//! parses a document, and masks the fields that hold secrets. [`Secrets`] also knows the exact values that were read,
//! and so finds them in any context.

mod fields;
mod known;
mod names;
mod shapes;
mod tree;

pub use known::Secrets;
pub use names::is_secret_name;
pub use shapes::redact;

use super::proxy_env::is_proxy_variable;
use serde::{Deserialize, Serialize};

/// What is shown in place of a secret.
pub const MASK: &str = "<redacted>";

/// Text that must not be shown. It serialises as the mask.
#[derive(Clone, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(from = "String")]
#[schemars(inline, with = "String")]
pub struct Secret(String);

impl Secret {
    /// The real text, for the file or request that needs it.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl Serialize for Secret {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(MASK)
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(MASK)
    }
}

/// Masks a whole file by structure and shape alone; see [`Secrets::redact_file`].
pub fn redact_file(text: &str) -> String {
    Secrets::new().redact_file(text)
}

/// Whether this environment variable must stay out of files and properties that any user can read: its name says that
/// it is a secret, or its value holds a login, as `https://user:password@host` does.
pub fn is_secret_variable(name: &str, value: &str) -> bool {
    // A proxy may be written without a scheme, so there any `@` counts. Elsewhere an `@` may be harmless, and counts
    // only if `redact` also finds something to mask.
    let holds_login = value.contains('@') && (is_proxy_variable(name) || redact(value) != value);
    is_secret_name(name) || holds_login
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_removed_in_every_shape() {
        for text in [
            "joining with abcdef.0123456789plant0 now",
            "https://user:plant@proxy.example.test:3128",
            "https://user:p@ss/plant@proxy.example.test",
            "HTTPS_PROXY=user:plant@proxy.example.test:3128",
            "Environment=\"DB_PASSWORD=two plant\"",
            "AWS_SECRET_ACCESS_KEY=two plant",
            "  password = \"a \\\" plant\"",
            "auth = 'plant'",
            "{\"token\": \"plant\"}",
            r#"{"MESSAGE":"got {\"token\":\"plant\"}"}"#,
            "+    client-key-data: plant",
            "Authorization: Bearer Abc123plant",
            "GET /x?X-Amz-Signature=plant&a=b",
            "run --api-token plant --v=2",
            "-----BEGIN EC PRIVATE KEY-----\nplant\n-----END EC PRIVATE KEY-----",
            "k8s-aws-v1.plant",
        ] {
            let clean = redact(text);
            assert!(!clean.contains("plant") && clean.contains(MASK), "{text} became {clean}");
        }
    }

    #[test]
    fn ordinary_text_is_kept() {
        for text in [
            "bootstrap-token-file = \"/etc/token\"",
            "client-key = \"/etc/client.key\"",
            "https://api.example.test:6443/x and docker.io/a@sha256:0123",
            "the API server refused the token: create a new one",
            "\"authorization\": {",
        ] {
            assert_eq!(redact(text), text);
        }
    }
}
