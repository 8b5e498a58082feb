//! The names of keys, flags and variables that hold secrets.

/// How such a name ends, in lower case.
pub(super) const NAME_ENDINGS: [&str; 18] = [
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
