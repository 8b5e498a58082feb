//! The host's files, below `--root` where one is given.

use nodestrap_core::model::limits::{self, Limit};
use nodestrap_core::model::text;
use anyhow::{Context, Result};
use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

#[derive(Clone, Debug, Default)]
pub struct Root(pub Option<PathBuf>);

impl Root {
    /// Whether this is the running machine, with its systemd and kernel.
    pub fn is_live(&self) -> bool {
        self.0.is_none()
    }

    /// Where a node's path really is, following every link as a chroot would.
    pub fn follow(&self, path: impl AsRef<Path>) -> PathBuf {
        let Some(root) = &self.0 else { return path.as_ref().into() };
        let (mut inside, mut todo, mut links) = (PathBuf::new(), path.as_ref().to_owned(), 0);
        loop {
            let mut parts = todo.components();
            let Some(part) = parts.next() else { return root.join(inside) };
            let mut rest = parts.as_path().to_owned();
            match part {
                Component::RootDir => inside.clear(),
                Component::ParentDir => drop(inside.pop()),
                Component::Normal(name) => match fs::read_link(root.join(&inside).join(name)) {
                    Ok(target) if links < 40 => (rest, links) = (target.join(rest), links + 1),
                    // A loop of links leads to a path that cannot be opened, and never out of the root.
                    Ok(_) => return root.join("\0"),
                    Err(_) => inside.push(name),
                },
                _ => {}
            }
            todo = rest;
        }
    }

    /// As `follow`, but a link at the very end stays a link.
    pub fn place(&self, path: &str) -> PathBuf {
        let path = Path::new(path);
        self.follow(path.parent().unwrap_or(path)).join(path.file_name().unwrap_or_default())
    }

    pub fn exists(&self, path: &str) -> bool {
        self.follow(path).exists()
    }

    pub fn bytes(&self, path: &str, limit: &Limit) -> Result<Option<Vec<u8>>> {
        if fs::read_link(self.place(path)).is_ok_and(|target| target == Path::new("/dev/null")) {
            return Ok(Some(Vec::new()));
        }
        match File::open(self.follow(path)) {
            Err(error) if is_absent(&error) => Ok(None),
            file => file
                .map_err(Into::into)
                .and_then(|file| limit.read(file))
                .map(Some)
                .with_context(|| format!("cannot read {path}")),
        }
    }

    pub fn text(&self, path: &str) -> Result<Option<String>> {
        self.bytes(path, &limits::HOST_FILE)?
            .map(|bytes| text::decode(&bytes).with_context(|| path.to_owned()))
            .transpose()
    }

    /// As `text`, for a file that has to be there.
    pub fn required(&self, path: &str) -> Result<String> {
        self.text(path)?.with_context(|| format!("{path} does not exist"))
    }

    /// A short value from /proc or /sys, if it can be read.
    pub fn value(&self, path: &str) -> Option<String> {
        self.text(path).ok()?.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// The paths in a directory, sorted, without hidden ones. None if it does not exist.
    pub fn list(&self, directory: &str) -> Result<Vec<String>> {
        let entries = match fs::read_dir(self.follow(directory)) {
            Err(error) if is_absent(&error) => return Ok(Vec::new()),
            entries => entries.with_context(|| format!("cannot list {directory}"))?,
        };
        let names = entries
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
            .filter(|name| !name.starts_with('.'));
        let mut paths: Vec<String> = names.map(|name| format!("{}/{name}", directory.trim_end_matches('/'))).collect();
        paths.sort();
        Ok(paths)
    }

    /// The manifests at or below a path, in order. Links to directories are not followed.
    pub fn manifests(&self, path: &str) -> Result<Vec<String>> {
        if !self.follow(path).is_dir() {
            return Ok(vec![path.into()]);
        }
        let mut found = Vec::new();
        for entry in self.list(path)? {
            if fs::symlink_metadata(self.place(&entry)).is_ok_and(|metadata| metadata.is_dir()) {
                found.extend(self.manifests(&entry)?);
            } else if [".yaml", ".yml", ".json"].iter().any(|ending| entry.to_lowercase().ends_with(ending)) {
                found.push(entry);
            }
        }
        Ok(found)
    }

    /// Writes a small file that need not outlive the boot.
    pub fn publish(&self, path: &str, contents: &[u8]) -> Result<()> {
        let target = self.place(path);
        let write = || {
            fs::create_dir_all(target.parent().unwrap_or(&target))?;
            Staged::write(&target, contents, 0o644, None)?.rename()
        };
        write().with_context(|| format!("cannot write {path}"))
    }
}

pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

pub fn is_denied(error: &anyhow::Error) -> bool {
    error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|error| error.kind() == ErrorKind::PermissionDenied)
}

/// A file named on the command line, or `-`. Failing to read it is bad input.
pub fn read_input(path: &str, limit: &Limit) -> Result<Vec<u8>> {
    let read = match path {
        "-" => limit.read(io::stdin()),
        _ => File::open(path).map_err(Into::into).and_then(|file| limit.read(file)),
    };
    read.map_err(|error| {
        nodestrap_core::model::error::bad!("cannot read {}: {error}", if path == "-" { "standard input" } else { path })
    })
}

/// As `read_input`, for text.
pub fn read_text(path: &str, limit: &Limit) -> Result<String> {
    text::decode(&read_input(path, limit)?)
        .with_context(|| if path == "-" { "standard input" } else { path }.to_owned())
}

pub fn remove_if_present(path: &Path) -> io::Result<()> {
    // Asked first, because a read-only disk refuses even to remove what is not there.
    if path.symlink_metadata().is_err_and(|error| is_absent(&error)) {
        return Ok(());
    }
    fs::remove_file(path)
}

/// The hidden name under which a file is written first. systemd and kubelet both pass over names with a leading dot.
pub fn staging_path(target: &Path) -> PathBuf {
    target.with_file_name(format!(".{}.nodestrap-new", target.file_name().unwrap_or_default().to_string_lossy()))
}

/// New contents beside their target, removed again unless they are renamed into place.
pub struct Staged {
    file: File,
    target: PathBuf,
    renamed: bool,
}

impl Staged {
    pub fn write(target: &Path, contents: &[u8], mode: u32, owner: Option<(u32, u32)>) -> io::Result<Self> {
        let path = staging_path(target);
        remove_if_present(&path)?;
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
        let mut staged = Self { file, target: target.into(), renamed: false };
        staged.file.write_all(contents)?;
        if let Some((user, group)) = owner {
            std::os::unix::fs::fchown(&staged.file, Some(user), Some(group))?;
        }
        staged.file.set_permissions(Permissions::from_mode(mode))?;
        Ok(staged)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_all()
    }

    pub fn rename(mut self) -> io::Result<()> {
        fs::rename(staging_path(&self.target), &self.target)?;
        self.renamed = true;
        Ok(())
    }

    /// Puts the file in place so that it survives a power cut.
    pub fn commit(self) -> io::Result<()> {
        let directory =
            self.target.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new(".")).to_owned();
        self.sync()?;
        self.rename()?;
        File::open(directory)?.sync_all()
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if !self.renamed {
            let _ = fs::remove_file(staging_path(&self.target));
        }
    }
}

#[test]
fn no_link_leads_out_of_the_root() {
    let scratch = tempfile::tempdir().unwrap();
    for (link, target) in [("absolute", "/etc"), ("up", "../../.."), ("loop", "/loop")] {
        std::os::unix::fs::symlink(target, scratch.path().join(link)).unwrap();
    }
    let root = Root(Some(scratch.path().into()));
    assert_eq!(root.follow("/absolute/a"), scratch.path().join("etc/a"));
    assert_eq!(root.follow("/up/../b"), scratch.path().join("b"));
    assert!(root.text("/loop").is_err());
}
