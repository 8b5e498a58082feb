//! The publishers' checksum files, from which `components pin` takes hashes.

use super::{Component, is_hash};
use crate::model::{paths, text};
use anyhow::{Result, bail};
use url::Url;

/// The most characters that a message quotes of a file that is no checksum file.
const QUOTED_LENGTH: usize = 80;

/// Where the publisher keeps the checksum of the file at `url`.
pub fn url_for(component: Component, url: &Url) -> Url {
    let path = url.path();
    let checksum_path = match component {
        Component::Containerd => format!("{path}.sha256sum"),
        // One file lists the builds for every architecture.
        Component::Runc => format!("{}/runc.sha256sum", paths::parent(path).trim_end_matches('/')),
        _ => format!("{path}.sha256"),
    };
    let mut checksum_url = url.clone();
    checksum_url.set_path(&checksum_path);
    checksum_url
}

/// The hash that a checksum file gives for the file `name`, in lower case.
///
/// The file holds a bare hash, or lines as `sha256sum` prints them. Other lines are passed over, such as those of the
/// PGP signature around runc's list.
pub fn hash_in(bytes: &[u8], name: &str) -> Result<String> {
    let text = text::decode(bytes)?;
    let mut listed = Vec::new();
    for line in text.lines() {
        let mut words = line.split_whitespace();
        let hash = words.next().unwrap_or_default().to_lowercase();
        if is_hash(&hash) {
            // `sha256sum --binary` puts a star before the name, and the name may have a directory.
            let listed_name = words.next().map(|word| paths::file_name(word.trim_start_matches('*')));
            listed.push((hash, listed_name));
        }
    }

    if let Some((hash, _)) = listed.iter().find(|(_, listed_name)| *listed_name == Some(name)) {
        return Ok(hash.clone());
    }
    match &listed[..] {
        [(hash, None)] => Ok(hash.clone()),
        [] => bail!("it holds no SHA-256, and starts with {:?}", text::excerpt(&text, QUOTED_LENGTH)),
        _ => bail!("it lists no hash for {name}"),
    }
}
