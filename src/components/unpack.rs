//! Turns a verified download into programs beside it. Nothing is ever written under a path that an archive gives.

use super::install::store_failure;
use crate::host::component_store::{Program, seal};
use anyhow::Result;
use flate2::bufread::MultiGzDecoder;
use nodestrap_core::components::Build;
use nodestrap_core::components::members::{InArchive, Kind, Member, require_programs};
use nodestrap_core::model::{Sha256, finding::Code};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use tar::EntryType;

const BLOCK_BYTES: usize = 128 * 1024;

pub type Programs = BTreeMap<String, Program>;

#[derive(Clone, Copy)]
pub enum Packing {
    Plain,
    Gzip,
}

impl Packing {
    pub fn of_layer(media_type: &str) -> Result<Self> {
        if media_type.ends_with("gzip") {
            return Ok(Self::Gzip);
        }
        if media_type.ends_with(".tar") {
            return Ok(Self::Plain);
        }
        let finding = Code::ComponentUnusable.found(format!("the image has a layer of the type {media_type:?}"));
        Err(finding.remedy("Push the image with gzip layers.").into())
    }
}

/// The programs in a publisher's file, which is one of them or an archive of them. The file is gone afterwards.
pub fn download(build: &Build, file: &Path) -> Result<Programs> {
    let component = build.component;
    let Some(directory) = component.directory_in_archive() else { return bare_program(build, file) };
    let mut archive = InArchive::new(component);
    let programs = members(file, Packing::Gzip, |member| archive.judge(member))?;
    require_programs(component, directory, programs.keys()).map_err(unacceptable)?;
    Ok(programs)
}

fn bare_program(build: &Build, file: &Path) -> Result<Programs> {
    let name = build.component.required_programs().first().copied().unwrap_or_default();
    let name_it = || {
        let opened = File::open(file)?;
        seal(&opened)?;
        fs::rename(file, file.with_file_name(name))?;
        opened.metadata()
    };
    let size = name_it().map_err(store_failure)?.len();
    Ok(Programs::from([(name.to_owned(), Program { size, sha256: build.hash.clone() })]))
}

/// Writes those members of a tar archive beside it to which `judge` gives a name, and removes the archive.
pub fn members(
    file: &Path,
    packing: Packing,
    mut judge: impl FnMut(&Member) -> Result<Option<String>>,
) -> Result<Programs> {
    let packed = BufReader::with_capacity(BLOCK_BYTES, File::open(file).map_err(store_failure)?);
    // Without its name, the archive's blocks are freed as soon as it is closed, and need never reach the disk.
    fs::remove_file(file).map_err(store_failure)?;
    let stream: Box<dyn Read> = match packing {
        Packing::Plain => Box::new(packed),
        Packing::Gzip => Box::new(MultiGzDecoder::new(packed)),
    };

    let mut archive = tar::Archive::new(stream);
    let mut programs = Programs::new();
    for entry in archive.entries().map_err(unreadable)? {
        let mut entry = entry.map_err(unreadable)?;
        let Some(member) = describe(&entry) else { continue };
        if let Some(name) = judge(&member).map_err(unacceptable)? {
            let program = write_program(&mut entry, &file.with_file_name(&name))?;
            if program.size != member.size {
                return Err(unreadable(format!("{name} ends early")));
            }
            programs.insert(name, program);
        }
    }
    // gzip's own checksum comes after the archive's end. What follows that end is bounded, as it is only padding.
    io::copy(&mut archive.into_inner().take(BLOCK_BYTES as u64), &mut io::sink()).map_err(unreadable)?;
    Ok(programs)
}

/// None for an entry that only describes the archive, as `git archive` writes one.
fn describe(entry: &tar::Entry<impl Read>) -> Option<Member> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let kind = match entry.header().entry_type() {
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => Kind::File,
        EntryType::Directory => Kind::Directory,
        EntryType::Link | EntryType::Symlink => Kind::Link(text(&entry.link_name_bytes().unwrap_or_default())),
        EntryType::XGlobalHeader => return None,
        _ => Kind::Device,
    };
    Some(Member { path: text(&entry.path_bytes()), kind, size: entry.size() })
}

/// A failure to read is the archive's, and one to write is the disk's.
fn write_program(contents: &mut impl Read, target: &Path) -> Result<Program> {
    let opened = File::options().write(true).create(true).truncate(true).mode(0o600).open(target);
    let mut file = opened.map_err(store_failure)?;
    let mut hash = Sha256::default();
    let mut size = 0;
    let mut block = vec![0; BLOCK_BYTES];
    loop {
        let length = contents.read(&mut block).map_err(unreadable)?;
        if length == 0 {
            break;
        }
        file.write_all(&block[..length]).map_err(store_failure)?;
        hash.update(&block[..length]);
        size += length as u64;
    }
    seal(&file).map_err(store_failure)?;
    Ok(Program { size, sha256: hash.finish() })
}

fn unreadable(why: impl Display) -> anyhow::Error {
    Code::ComponentUnusable.found(format!("its archive is cut short, or is no tar.gz: {why}")).into()
}

fn unacceptable(why: anyhow::Error) -> anyhow::Error {
    Code::ComponentUnusable.found(format!("its archive is refused: {why}")).into()
}
