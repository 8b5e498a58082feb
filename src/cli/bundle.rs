//! `bundle`.

use super::{Context, Exit};
use crate::doctor;
use crate::host::files::Staged;
use anyhow::{Context as _, Result};
use serde_json::json;
use std::{fs, io, path::Path};

pub async fn bundle(context: &Context, file: &Path) -> Result<Exit> {
    let (names, archive) = doctor::bundle::gather(context.loader()?, context.gatherer()?).await?;
    write_archive(file, &archive).with_context(|| format!("cannot write {}", file.display()))?;
    context.print(Exit::Done, json!({"file": file, "contents": names}), || {
        format!(
            "Wrote {}, with {} files. Known secrets are removed; look it over before you send it.\n",
            file.display(),
            names.len()
        )
    })
}

/// Makes a file that only this user can read. A device or a link, such as /dev/stdout, is written to and never replaced.
fn write_archive(file: &Path, archive: &[u8]) -> io::Result<()> {
    let is_special = fs::metadata(file).is_ok_and(|metadata| !metadata.is_file() || file.is_symlink());
    if is_special {
        return fs::write(file, archive);
    }
    Staged::write(file, archive, 0o600, None)?.rename()
}
