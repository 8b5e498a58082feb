//! The names of keys, flags and variables that hold secrets, and of those that never do.

/// How such a name ends, in lower case.
pub(super) const NAME_ENDINGS: [&str; 19] = [
    "token",
    "secret",
    "password",
    "passwd",
    "passphrase",
    "_pass",
    "_pwd",
    "credential",
    "credentials",
    "creds",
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

/// What such a name may hold in its middle, as `AWS_SECRET_ACCESS_KEY` does.
pub(super) const NAME_INFIX: &str = "_secret_";

/// A name that ends in one of these tells where a secret is kept, which is itself no secret.
const PATH_ENDINGS: [&str; 3] = ["file", "path", "dir"];

/// Whether a key or variable of this name holds a secret. `token-file` and `client-key` hold paths, and do not.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    if PATH_ENDINGS.iter().any(|ending| name.ends_with(ending)) {
        return false;
    }
    NAME_ENDINGS.iter().any(|ending| name.ends_with(ending)) || name.contains(NAME_INFIX)
}

/// Whether `word` is a secret because of the word before it, as in `--token WORD` and `-u user:password`.
pub(super) fn is_secret_argument(previous_word: &str, word: &str) -> bool {
    /// The flags after which curl takes `user:password`.
    const LOGIN_FLAGS: [&str; 4] = ["-u", "-U", "--user", "--proxy-user"];
    if LOGIN_FLAGS.contains(&previous_word) && word.contains(':') {
        return true;
    }
    let is_flag_without_value = previous_word.starts_with("--") && !previous_word.contains('=');
    is_flag_without_value && is_secret_name(previous_word) && !word.starts_with('-') && !is_switch(word)
}

/// Whether a value only turns something on or off, as that of `--anonymous-auth` does. It is no secret under any name.
pub(super) fn is_switch(value: &str) -> bool {
    ["true", "false", "null"].iter().any(|word| value.eq_ignore_ascii_case(word))
}

/// Whether the table or list under this key holds labels or taints. Every reader of the cluster sees those, so they are
/// no secrets, even where a key ends in `token`.
pub(super) fn holds_labels(key: &str) -> bool {
    ["labels", "matchLabels", "nodeSelector", "taints", "registerWithTaints"].contains(&key)
}
