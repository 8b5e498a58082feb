//! Secrets: a type that does not print, and the one filter for text that might hold some.

use super::proxy_env::is_proxy_variable;
use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::{LazyLock, Mutex, PoisonError};

pub const MASK: &str = "<redacted>";

static KNOWN: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Text that must not be shown. It serialises as the mask.
#[derive(Clone, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(from = "String")]
#[schemars(inline, with = "String")]
pub struct Secret(String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        remember(&text);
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

/// Makes `redact` remove this exact text, wherever it later turns up. Very short text would mask ordinary words.
pub fn remember(text: &str) {
    let (text, mut known) = (text.trim(), KNOWN.lock().unwrap_or_else(PoisonError::into_inner));
    if text.len() >= 6 && text != MASK && !known.iter().any(|secret| secret == text) {
        known.push(text.to_owned());
        known.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }
}

/// Remembers a variable's value if its name says that it is a secret, or else the password in it.
pub fn remember_variable(name: &str, value: &str) {
    let login = value.split_once("://").map_or(value, |(_, rest)| rest).rsplit_once('@').map(|(login, _)| login);
    if is_secret_name(name) {
        remember(value);
    } else if let Some((_, password)) =
        login.filter(|_| value.contains("://") || is_proxy_variable(name)).and_then(|login| login.split_once(':'))
    {
        remember(password);
    }
}

const NAME_ENDINGS: [&str; 18] = [
    "token",
    "secret",
    "password",
    "passwd",
    "passphrase",
    "_pass",
    "_pwd",
    "credential",
    "credentials",
    "auth",
    "authorization",
    "key-data",
    "_key",
    "apikey",
    "api-key",
    "access-key",
    "secretaccesskey",
    "privatekey",
];

/// Whether a key or variable of this name holds a secret. `token-file` and `client-key` hold paths, and do not.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    let is_path = ["file", "path", "dir"].iter().any(|ending| name.ends_with(ending));
    !is_path && (NAME_ENDINGS.iter().any(|ending| name.ends_with(ending)) || name.contains("_secret_"))
}

/// Whether this variable must stay out of files and properties that any user can read.
pub fn is_secret_variable(name: &str, value: &str) -> bool {
    is_secret_name(name) || (value.contains('@') && (is_proxy_variable(name) || redact(value) != value))
}

/// Each pattern comes with a cheap test that spares most text the search; its group 1 is kept.
static PATTERNS: LazyLock<Vec<(&str, Regex, String)>> = LazyLock::new(|| {
    let names = NAME_ENDINGS.join("|");
    let key = format!(r#"(?:{names}|_secret_\w*)"#);
    let rule = |hint, pattern: &str, after: &str| {
        (hint, Regex::new(pattern).expect("the patterns are fixed"), format!("${{1}}{MASK}{after}"))
    };
    vec![
        rule("PRIVATE KEY", r"(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)", ""),
        rule("@", r#"(://[^/\s:@"]*:)[^\s"]*@"#, "@"),
        rule("@", r#"(://)[^/\s:@"]{16,}@"#, "@"),
        rule("@", r#"(?i)(proxy\\?"?\s*[=:]\s*\\?"?[^/\s:@"]+:)[^/\s"]*@"#, "@"),
        rule(".", r"(\b[a-z0-9]{6}\.)[a-z0-9]{16}\b", ""),
        rule("k8s-aws-v1.", r"(k8s-aws-v1\.)[\w-]+", ""),
        rule("eyJ", r"()\beyJ[\w-]{8,}\.[\w-]*\.[\w-]+", ""),
        rule(" ", r"(\b(?:[Bb]earer|Basic) )[\w.~+/-]*[0-9A-Z][\w.~+/-]{6,}=*", ""),
        rule("=", r#"(?i)([?&](?:x-amz-signature|signature|sig)=)[^\s&"]+"#, ""),
        rule("hooks", r#"(://hooks\.[\w.]+/|/api/webhooks/)[^\s"]+"#, ""),
        // "NAME=several words", as in a unit.
        rule("=", &format!(r#"(?i)("[\w.-]*{key}=)(?:[^"\\\n]|\\.)+"#), ""),
        // name = "text", "name": "text", name: 'text', and the same with escaped quotes.
        rule("\"", &format!(r#"(?i)({key}"?[ \t]*[=:][ \t]*(?:\[\s*)?")(?:[^"\\\n]|\\.)+"#), ""),
        rule("\\\"", &format!(r#"(?i)({key}(?:\\")?[ \t]*[=:][ \t]*\\")[^"\\\n]+"#), ""),
        rule("'", &format!(r#"(?i)({key}"?[ \t]*[=:][ \t]*\[?')[^'\n]+"#), ""),
        // A container's variable: the name on one line and the value on the next.
        rule("value", &format!(r#"(?i)(name"?:\s*"?[\w.-]*{key}"?,?\s*"?value"?:\s*"?)[^\n"]+"#), ""),
        // NAME=text and name: text on lines of their own, then name=text and --name text anywhere.
        rule("", &format!(r#"(?im)(^[ \t+-]*[\w.-]*{key}(?:=|:[ \t]+))[^\s"'{{\[].*"#), ""),
        rule("=", &format!(r#"(?i)({key}=)[^\s"'\\&]+"#), ""),
        rule("--", r#"(?i)(--[\w-]*(?:token|password|secret)"?,?\s+"?)[^\s"'\\-][^\s"'\\]*"#, ""),
    ]
});

/// Removes tokens, keys and passwords: those this process has seen, and whatever has their shape.
pub fn redact(text: &str) -> String {
    let mut text = text.to_owned();
    for secret in KNOWN.lock().unwrap_or_else(PoisonError::into_inner).iter() {
        text = text.replace(secret, MASK);
    }
    let lower = text.to_lowercase();
    let named = lower.contains("_secret_") || NAME_ENDINGS.iter().any(|name| lower.contains(name));
    let shaped = ["private key", "@", "k8s-aws-v1.", "eyj", "bearer ", "basic ", "sig=", "signature=", "hooks"];
    if !named && !shaped.iter().any(|mark| lower.contains(mark)) && !has_bootstrap_token(&text) {
        return text;
    }
    for (hint, pattern, replacement) in PATTERNS.iter() {
        if text.contains(hint) {
            text = pattern.replace_all(&text, replacement.as_str()).into_owned();
        }
    }
    text
}

/// `redact` for a whole file. Any value in a manifest of a Secret may be one, so none of such a file is kept.
pub fn redact_file(text: &str) -> String {
    let is_kind =
        |line: &str| line.contains("Secret") && line.replace(['"', '\'', ' ', ',', '-', '\r'], "") == "kind:Secret";
    if text.lines().any(is_kind) || text.contains("\"kind\":\"Secret\"") {
        return format!("# {MASK}: this file holds a Secret\n");
    }
    redact(text)
}

fn has_bootstrap_token(text: &str) -> bool {
    text.split('.').skip(1).any(|rest| rest.bytes().take_while(u8::is_ascii_alphanumeric).count() == 16)
}

/// `redact` for data: by key as well as by value, and the result is still the same shape. What it masks by key is
/// remembered.
pub fn redact_json(value: &mut Value) {
    fn mask(value: &mut Value) {
        match value {
            Value::String(text) => remember(&std::mem::replace(text, MASK.into())),
            Value::Array(items) => items.iter_mut().for_each(mask),
            _ => redact_json(value),
        }
    }
    match value {
        Value::String(text) => *text = redact(text),
        Value::Array(items) => {
            let mut previous = String::new();
            for item in items {
                let word = item.as_str().unwrap_or_default().to_owned();
                let is_login =
                    ["-u", "-U", "--user", "--proxy-user"].contains(&previous.as_str()) && word.contains(':');
                let follows_flag = previous.starts_with("--")
                    && !previous.contains('=')
                    && is_secret_name(&previous)
                    && !word.starts_with('-');
                if is_login || follows_flag {
                    mask(item)
                } else {
                    redact_json(item)
                }
                previous = word;
            }
        }
        Value::Object(map) => {
            for (key, item) in map {
                remember_variable(key, item.as_str().filter(|_| is_proxy_variable(key)).unwrap_or_default());
                if is_secret_name(key) && !key.starts_with('/') { mask(item) } else { redact_json(item) }
            }
        }
        _ => {}
    }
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
