//! The kinds of value that several tables take: URLs, addresses and paths.

use crate::config::Origins;
use anyhow::Result;
use std::fmt;
use std::net::SocketAddr;
use url::Url;

/// A parsed value beside the text that it came from, since files and messages keep the user's spelling.
#[derive(Clone, Debug, PartialEq)]
pub struct AsWritten<T> {
    pub value: T,
    pub text: String,
}

impl<T> fmt::Display for AsWritten<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.text)
    }
}

/// A server's URL with one of these schemes, and with neither a password nor a query.
pub fn server_url(text: &str, schemes: &[&str]) -> Option<Url> {
    // `Url::parse` mends a missing `//` and drops whitespace, but other programs get the text as it was written.
    if !text.contains("://") || text.contains(char::is_whitespace) {
        return None;
    }
    let url = Url::parse(text).ok()?;
    let is_plain = url.has_host() && url.password().is_none() && url.query().is_none();
    (is_plain && schemes.contains(&url.scheme())).then_some(url)
}

/// Parses the value of `key` as the URL of an API server.
pub fn api_server_url(key: &str, text: &str, origins: &Origins) -> Result<AsWritten<Url>> {
    match server_url(text, &["https"]) {
        Some(url) => Ok(AsWritten { value: url, text: text.to_owned() }),
        None => Err(origins.wrong(key, "write it as https://HOST:PORT")),
    }
}

/// Parses the value of `key` as `ADDRESS:PORT`, `localhost:PORT`, or `:PORT` for every address.
pub fn listen_address(key: &str, text: &str, origins: &Origins) -> Result<SocketAddr> {
    let numeric = match text.split_once(':') {
        Some(("", port)) => format!("[::]:{port}"),
        Some(("localhost", port)) => format!("127.0.0.1:{port}"),
        _ => text.to_owned(),
    };
    numeric.parse().map_err(|_| origins.wrong(key, "write ADDRESS:PORT, such as 127.0.0.1:3990 or [::]:3990"))
}

/// Refuses a value of `key` that is not an absolute path, or holds `..` or a control character. An unset key passes.
pub fn check_path(key: &str, path: Option<&str>, origins: &Origins) -> Result<()> {
    let Some(path) = path else { return Ok(()) };
    let has_parent_step = path.split('/').any(|part| part == "..");
    if !path.starts_with('/') || path.contains(char::is_control) || has_parent_step {
        return Err(origins.wrong(key, "give an absolute path, without `..`"));
    }
    Ok(())
}

/// Refuses a value of `key` that cannot reach a program through a systemd unit.
pub fn check_unit_text(key: &str, text: &str, origins: &Origins) -> Result<()> {
    if !crate::unit::words::can_carry(text) {
        let why = "it holds a NUL or a Unicode noncharacter, which systemd cannot pass on; remove it";
        return Err(origins.wrong(key, why));
    }
    Ok(())
}
