//! The host's files, below `--root` where one is given.

mod staged;

pub use staged::{Staged, staging_path};

use anyhow::{Context, Result};
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::model::limits::{self, Limit};
use nodestrap_core::model::{error::bad, text};
use std::fs::{self, File, FileType};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};

/// How many symbolic links one path may lead through, as in Linux.
const MOST_LINKS: u32 = 40;
const READABLE_BY_ALL: u32 = 0o644;
const MANIFEST_ENDINGS: [&str; 3] = [".yaml", ".yml", ".json"];
/// How the paths begin by which a shell hands a pipe to a command.
const HANDED_PIPES: [&str; 3] = ["/dev/stdin", "/dev/fd/", "/proc/self/fd/"];

/// The directory that stands for the node's `/`, or none for the running machine. Its methods take paths as the node
/// sees them.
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
        // The part of the path that is free of links, relative to the root.
        let mut resolved = PathBuf::new();
        let mut remaining = path.as_ref().to_owned();
        let mut links_followed = 0;
        loop {
            let mut components = remaining.components();
            let Some(component) = components.next() else { return root.join(resolved) };
            let mut rest = components.as_path().to_owned();
            match component {
                Component::RootDir => resolved.clear(),
                Component::ParentDir => {
                    resolved.pop();
                }
                Component::Normal(name) => match fs::read_link(root.join(&resolved).join(name)) {
                    Ok(target) if links_followed < MOST_LINKS => {
                        rest = target.join(rest);
                        links_followed += 1;
                    }
                    // Too many links, as in a loop. No path with a NUL can be opened, so whatever uses this one fails,
                    // and the system never follows the remaining links out of the root.
                    Ok(_) => return root.join("\0"),
                    Err(_) => resolved.push(name),
                },
                Component::CurDir | Component::Prefix(_) => {}
            }
            remaining = rest;
        }
    }

    /// As `follow`, but a link at the very end stays a link.
    pub fn place(&self, path: &str) -> PathBuf {
        let path = Path::new(path);
        let directory = self.follow(path.parent().unwrap_or(path));
        directory.join(path.file_name().unwrap_or_default())
    }

    /// As `place`, but on the running machine too the answer is free of links, so that it tells files apart.
    pub fn locate(&self, path: &str) -> PathBuf {
        let root = self.0.clone().unwrap_or_else(|| "/".into());
        Self(Some(root)).place(path)
    }

    pub fn exists(&self, path: &str) -> bool {
        self.follow(path).exists()
    }

    /// A file's contents, or none if it does not exist.
    pub fn bytes(&self, path: &str, limit: &Limit) -> Result<Option<Vec<u8>>> {
        // A link to /dev/null masks a unit or a drop-in. It must read as empty below a root too, which has no /dev.
        let is_masked = fs::read_link(self.place(path)).is_ok_and(|target| target == Path::new("/dev/null"));
        if is_masked {
            return Ok(Some(Vec::new()));
        }
        let cannot_read = || format!("cannot read {path}");
        let file = match open_regular(&self.follow(path)) {
            Err(error) if is_absent(&error) => return Ok(None),
            opened => opened.map_err(unwrap_finding).with_context(cannot_read)?,
        };
        let bytes = limit.read(file).with_context(cannot_read)?;
        Ok(Some(bytes))
    }

    /// A file's text, or none if it does not exist.
    pub fn text(&self, path: &str) -> Result<Option<String>> {
        let Some(bytes) = self.bytes(path, &limits::HOST_FILE)? else { return Ok(None) };
        let text = text::decode(&bytes).with_context(|| path.to_owned())?;
        Ok(Some(text))
    }

    /// As `text`, for a file that has to be there.
    pub fn required(&self, path: &str) -> Result<String> {
        self.text(path)?.with_context(|| format!("{path} does not exist"))
    }

    /// The trimmed text of a file, such as one in /proc or /sys. None if it is missing, empty or cannot be read.
    pub fn value(&self, path: &str) -> Option<String> {
        let text = self.text(path).ok().flatten()?;
        let value = text.trim();
        if value.is_empty() { None } else { Some(value.to_owned()) }
    }

    /// The paths in a directory, sorted, without hidden ones. Empty if the directory does not exist.
    pub fn list(&self, directory: &str) -> Result<Vec<String>> {
        let entries = match fs::read_dir(self.follow(directory)) {
            Err(error) if is_absent(&error) => return Ok(Vec::new()),
            entries => entries.with_context(|| format!("cannot list {directory}"))?,
        };
        let mut paths = Vec::new();
        for entry in entries.flatten() {
            if let Ok(name) = entry.file_name().into_string()
                && !name.starts_with('.')
            {
                paths.push(format!("{}/{name}", directory.trim_end_matches('/')));
            }
        }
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
            } else if MANIFEST_ENDINGS.iter().any(|ending| entry.to_lowercase().ends_with(ending)) {
                if let Ok(metadata) = fs::metadata(self.follow(&entry)) {
                    require_regular(metadata.file_type()).map_err(|error| bad!("cannot read {entry}: {error}"))?;
                }
                found.push(entry);
            }
        }
        Ok(found)
    }

    /// Writes a small file for all to read, in one step. It is not synced, as it need not outlive the boot.
    pub fn publish(&self, path: &str, contents: &[u8]) -> Result<()> {
        let target = self.place(path);
        let write = || {
            fs::create_dir_all(target.parent().unwrap_or(&target))?;
            let owner = None;
            let staged = Staged::write(&target, contents, READABLE_BY_ALL, owner)?;
            staged.rename()
        };
        write().with_context(|| format!("cannot write {path}"))
    }
}

/// Opens a file for reading. A named pipe, which would block until someone writes to it, is refused at once, as is
/// anything else that has no contents to read.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let is_handed_pipe = HANDED_PIPES.iter().any(|start| path.starts_with(start));
    if is_handed_pipe {
        return File::open(path);
    }
    require_regular(fs::metadata(path)?.file_type())?;
    // With these flags not even a terminal, or a pipe that has just taken the file's place, can block the reader.
    File::options().read(true).custom_flags(nix::libc::O_NONBLOCK | nix::libc::O_NOCTTY).open(path)
}

/// Says what a path is, if it cannot be read as a file. A character device passes, since /dev/null is one.
pub fn require_regular(kind: FileType) -> io::Result<()> {
    let name = if kind.is_dir() {
        "directory"
    } else if kind.is_fifo() {
        "named pipe (FIFO)"
    } else if kind.is_socket() {
        "socket"
    } else if kind.is_block_device() {
        "block device"
    } else {
        return Ok(());
    };
    Err(io::Error::other(Code::NotAFile.found(format!("it is a {name}, where a regular file should be"))))
}

/// The finding inside an error of `require_regular`, where it is hidden from the chain of causes; or else the error.
fn unwrap_finding(error: io::Error) -> anyhow::Error {
    error.downcast::<Finding>().map_or_else(Into::into, Into::into)
}

/// Opens a directory. Anything else at the path is an error, and a named pipe does not block.
pub fn open_directory(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(nix::libc::O_DIRECTORY).open(path)
}

/// Waits until the names in a directory are on the disk.
pub fn sync_directory(path: &Path) -> io::Result<()> {
    open_directory(path)?.sync_all()
}

/// Whether an error says only that there is nothing at a path.
pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// Whether an error comes from a lack of permission.
pub fn is_denied(error: &anyhow::Error) -> bool {
    error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|error| error.kind() == ErrorKind::PermissionDenied)
}

/// Opens a file named on the command line, or standard input for `-`.
pub fn open_input(path: &str) -> io::Result<Box<dyn io::Read>> {
    Ok(if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}

/// The whole of a file named on the command line, or of `-`. Failing to read it is bad input.
pub fn read_input(path: &str, limit: &Limit) -> Result<Vec<u8>> {
    let read = open_input(path).map_err(Into::into).and_then(|input| limit.read(input));
    read.map_err(|error| bad!("cannot read {}: {error}", input_name(path)))
}

/// As `read_input`, for text.
pub fn read_text(path: &str, limit: &Limit) -> Result<String> {
    let bytes = read_input(path, limit)?;
    text::decode(&bytes).with_context(|| input_name(path).to_owned())
}

/// What messages call a file that is named on the command line.
pub fn input_name(path: &str) -> &str {
    if path == "-" { "standard input" } else { path }
}

pub fn remove_if_present(path: &Path) -> io::Result<()> {
    // The file is looked for first, because a read-only disk refuses even to remove what is not there.
    if path.symlink_metadata().is_err_and(|error| is_absent(&error)) {
        return Ok(());
    }
    fs::remove_file(path)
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
