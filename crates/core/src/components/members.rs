//! Which members of an archive, or of an image's layers, are a component's programs, and which make it unacceptable.

use super::{Component, SHIM};
use crate::model::{limits, text::excerpt};
use anyhow::{Result, bail};
use std::collections::BTreeSet;

/// containerd's programs that a node may run. Version 1 has the two older shims, and `containerd-stress` is left out.
const CONTAINERD_PROGRAMS: [&str; 5] = ["containerd", SHIM, "ctr", "containerd-shim", "containerd-shim-runc-v1"];
/// How the names begin that stand beside the CNI plugins and are no programs.
const DOCUMENTS: [&str; 3] = ["README", "LICENSE", "NOTICE"];
/// Starts the name by which a layer deletes something of a lower layer.
const WHITEOUT: &str = ".wh.";
/// The name by which a layer hides all that lower layers have in a directory.
const OPAQUE_WHITEOUT: &str = ".wh..wh..opq";
/// The most characters of a member's path that a message quotes.
const QUOTED_LENGTH: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    File,
    Directory,
    /// A symbolic or a hard link, with its target.
    Link(String),
    /// A device or a named pipe.
    Device,
}

/// One entry of a tar archive.
#[derive(Clone, Debug)]
pub struct Member {
    pub path: String,
    pub kind: Kind,
    pub size: u64,
}

impl Member {
    /// Its path without `.` and without doubled, leading or trailing slashes.
    fn plain_path(&self) -> String {
        plain(&self.path)
    }

    fn quoted_path(&self) -> String {
        format!("{:?}", excerpt(&self.path, QUOTED_LENGTH))
    }
}

fn plain(path: &str) -> String {
    let parts: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    parts.join("/")
}

/// The directory and the name of a plain path.
fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// Whether a file of this name, beside the component's other programs, is one of them.
fn is_program(component: Component, name: &str) -> bool {
    match component {
        Component::Containerd => CONTAINERD_PROGRAMS.contains(&name),
        Component::CniPlugins => {
            let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
            let is_document = DOCUMENTS.iter().any(|start| name.to_uppercase().starts_with(start));
            is_plain && !name.is_empty() && !name.starts_with('.') && !is_document
        }
        _ => component.required_programs().contains(&name),
    }
}

/// Counts what has been unpacked, and refuses a member that would pass a limit before any of it is written.
#[derive(Default)]
struct Tally {
    members: usize,
    bytes: u64,
}

impl Tally {
    fn add(&mut self, member: &Member) -> Result<()> {
        self.members += 1;
        self.bytes = self.bytes.saturating_add(member.size);
        if self.members > limits::ARCHIVE_MEMBERS {
            bail!("it has more than {} entries", limits::ARCHIVE_MEMBERS);
        }
        if self.bytes > limits::COMPONENT.bytes as u64 {
            bail!("its contents are {}", limits::COMPONENT.message());
        }
        Ok(())
    }
}

/// Follows the members of a publisher's archive.
pub struct InArchive {
    component: Component,
    tally: Tally,
}

impl InArchive {
    pub fn new(component: Component) -> Self {
        Self { component, tally: Tally::default() }
    }

    /// The name under which to keep this member, if it is a program. A member that no publisher's archive has fails
    /// the whole archive, even if it would not be kept.
    pub fn judge(&mut self, member: &Member) -> Result<Option<String>> {
        self.tally.add(member)?;
        let quoted = member.quoted_path();
        if member.path.starts_with('/') || member.path.split('/').any(|part| part == "..") {
            bail!("the entry {quoted} leaves the archive's folder");
        }
        match &member.kind {
            Kind::Link(_) => bail!("the entry {quoted} is a link"),
            Kind::Device => bail!("the entry {quoted} is a device or a pipe"),
            Kind::Directory => return Ok(None),
            Kind::File => {}
        }
        let path = member.plain_path();
        let (directory, name) = split(&path);
        let is_kept = Some(directory) == self.component.directory_in_archive() && is_program(self.component, name);
        Ok(is_kept.then(|| name.to_owned()))
    }
}

/// Follows the members of an image's layers, from the top layer down, as far as they bear on one path.
pub struct InImage {
    component: Component,
    /// The directory that holds the programs, as a plain path.
    directory: String,
    /// For a component that is one program, its name in the image.
    only_name: Option<String>,
    /// The names that a higher layer has given or deleted, so that lower layers no longer count for them.
    settled: BTreeSet<String>,
    settled_by_this_layer: BTreeSet<String>,
    are_lower_layers_hidden: bool,
    tally: Tally,
}

impl InImage {
    /// `path` names the program, or the directory of a component that has several.
    pub fn new(component: Component, path: &str) -> Self {
        let path = plain(path);
        let (directory, only_name) = if component.has_several_programs() {
            (path, None)
        } else {
            let (directory, name) = split(&path);
            (directory.to_owned(), Some(name.to_owned()))
        };
        Self {
            component,
            directory,
            only_name,
            settled: BTreeSet::new(),
            settled_by_this_layer: BTreeSet::new(),
            are_lower_layers_hidden: false,
            tally: Tally::default(),
        }
    }

    /// The name under which to keep this member, if it is a program that no higher layer has replaced or deleted.
    pub fn judge(&mut self, member: &Member) -> Result<Option<String>> {
        let path = member.plain_path();
        let (directory, name) = split(&path);
        if name == OPAQUE_WHITEOUT {
            self.are_lower_layers_hidden |= self.lies_in(directory);
            return Ok(None);
        }
        if let Some(deleted) = name.strip_prefix(WHITEOUT) {
            self.are_lower_layers_hidden |= self.lies_in(&plain(&format!("{directory}/{deleted}")));
            if directory == self.directory {
                self.settled_by_this_layer.insert(deleted.to_owned());
            }
            return Ok(None);
        }

        let is_wanted = directory == self.directory && self.wants(name) && !self.settled.contains(name);
        if let Kind::Link(target) = &member.kind
            && (is_wanted || self.lies_in(&path))
        {
            bail!(
                "/{path} is a link to {} in the image; give the path that it leads to",
                excerpt(target, QUOTED_LENGTH)
            );
        }
        if !is_wanted {
            return Ok(None);
        }
        self.settled_by_this_layer.insert(name.to_owned());
        if member.kind != Kind::File {
            return Ok(None);
        }
        self.tally.add(member)?;
        let own_name = self.only_name.as_ref().and(self.component.required_programs().first().copied());
        Ok(Some(own_name.unwrap_or(name).to_owned()))
    }

    /// Ends a layer, and returns whether a lower one can still add a program.
    pub fn end_layer(&mut self) -> bool {
        self.settled.append(&mut self.settled_by_this_layer);
        let is_settled = self.only_name.as_ref().is_some_and(|name| self.settled.contains(name));
        !is_settled && !self.are_lower_layers_hidden
    }

    fn wants(&self, name: &str) -> bool {
        match &self.only_name {
            Some(only_name) => name == only_name,
            None => is_program(self.component, name),
        }
    }

    /// Whether the programs' directory is this one, or lies below it.
    fn lies_in(&self, directory: &str) -> bool {
        std::path::Path::new(&self.directory).starts_with(directory)
    }
}

/// Fails unless the programs that were `found` in `directory` make up the component.
pub fn require_programs<'a>(
    component: Component,
    directory: &str,
    found: impl IntoIterator<Item = &'a String>,
) -> Result<()> {
    let found: BTreeSet<&str> = found.into_iter().map(String::as_str).collect();
    let place = if directory.is_empty() { "at its top level".to_owned() } else { format!("in {directory}") };
    if let Some(missing) = component.required_programs().iter().find(|name| !found.contains(*name)) {
        bail!("it has no program {missing} {place}");
    }
    if found.is_empty() {
        bail!("it has no programs {place}");
    }
    Ok(())
}
