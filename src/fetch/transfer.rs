//! Brings one file from one place to the disk. It hashes the bytes as they come, and resumes after a break.

use crate::host::files::open_regular;
use crate::net::within;
use anyhow::{Context, Result, anyhow};
use nodestrap_core::model::{Sha256, limits};
use reqwest::{Response, StatusCode, header};
use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// How many tries in a row may bring nothing new before a begun transfer is given up.
const MOST_IDLE_RESUMES: u32 = 2;
const PAUSE_BEFORE_RESUME: Duration = Duration::from_millis(200);
const FILE_BLOCK_BYTES: usize = 512 * 1024;

/// How far a download has come, for whoever shows progress.
#[derive(Default)]
pub struct Meter {
    pub received: Cell<u64>,
    /// None while the server has not said.
    pub total: Cell<Option<u64>>,
}

/// Why a place did not give the file.
pub enum Miss {
    /// Another try may go better.
    Passing(anyhow::Error),
    /// The place does not have the file, or refuses to give it.
    Refused(anyhow::Error),
    /// It gave a whole file with this other hash.
    WrongHash(String),
    /// The file cannot be written here, so no other place can help.
    Disk(io::Error),
}

/// One file to fetch.
pub struct Transfer<'a> {
    pub sha256: &'a str,
    /// Where to write it. Only its owner may read it there, and nobody may run it.
    pub target: &'a Path,
    /// How long nothing may come.
    pub stall_limit: Duration,
    pub meter: &'a Meter,
}

/// The file so far.
struct Sink<'a> {
    file: File,
    hash: Sha256,
    meter: &'a Meter,
    /// The type that the server gave, if it is that of a web page or an error document.
    page_type: Option<String>,
}

impl Transfer<'_> {
    /// `request` asks for the file from an offset on.
    pub async fn over_http(&self, request: impl AsyncFn(u64) -> Result<Response>) -> Result<(), Miss> {
        let mut sink = self.begin()?;
        let mut furthest = 0;
        let mut idle_resumes = 0;
        loop {
            let error = match self.receive(&request, &mut sink).await {
                Ok(()) => return self.verify(sink),
                Err(Miss::Passing(error)) => error,
                Err(miss) => return Err(miss),
            };
            // A server that cannot resume starts over each time, so only bytes beyond all earlier tries are progress.
            idle_resumes = if sink.length() > furthest { 0 } else { idle_resumes + 1 };
            furthest = furthest.max(sink.length());
            if furthest == 0 || idle_resumes >= MOST_IDLE_RESUMES {
                return Err(Miss::Passing(error));
            }
            tokio::time::sleep(PAUSE_BEFORE_RESUME).await;
        }
    }

    /// Copies the file at `source`, which may lie on a network file system, and so is read on another thread.
    pub async fn copy_of(&self, source: PathBuf) -> Result<(), Miss> {
        let mut sink = self.begin()?;
        let opened = self.beside(move || open_regular(&source)).await;
        let mut file = opened.map_err(Miss::Refused)?;
        sink.expect(file.metadata().ok().map(|metadata| metadata.len()))?;
        let mut block = vec![0; FILE_BLOCK_BYTES];
        loop {
            let read = self.beside(move || Ok((file.read(&mut block)?, file, block))).await;
            let length;
            (length, file, block) = read.map_err(Miss::Passing)?;
            if length == 0 {
                return self.verify(sink);
            }
            sink.add(&block[..length])?;
        }
    }

    async fn beside<T: Send + 'static>(&self, work: impl FnOnce() -> io::Result<T> + Send + 'static) -> Result<T> {
        within(self.stall_limit, async { Ok(tokio::task::spawn_blocking(work).await??) }).await
    }

    fn begin(&self) -> Result<Sink<'_>, Miss> {
        let opened = File::options().write(true).create(true).truncate(true).mode(0o600).open(self.target);
        self.meter.received.set(0);
        self.meter.total.set(None);
        Ok(Sink { file: opened.map_err(Miss::Disk)?, hash: Sha256::default(), meter: self.meter, page_type: None })
    }

    /// Makes one request for what the sink still lacks, and reads the reply to its end.
    async fn receive(&self, request: &impl AsyncFn(u64) -> Result<Response>, sink: &mut Sink<'_>) -> Result<(), Miss> {
        let mut response = within(self.stall_limit, request(sink.length())).await.map_err(Miss::Passing)?;
        match response.status() {
            StatusCode::OK => sink.start_over()?,
            StatusCode::PARTIAL_CONTENT if range_start(&response) == Some(sink.length()) => {}
            StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE => {
                sink.start_over()?;
                return Err(Miss::Passing(anyhow!("the server does not resume where it broke off")));
            }
            status => return Err(miss_of(status)),
        }
        sink.expect(response.content_length())?;
        let content_type = text_of(&response, header::CONTENT_TYPE);
        let is_page = ["html", "xml", "json"].iter().any(|kind| content_type.contains(kind));
        sink.page_type = is_page.then(|| content_type.to_owned());

        loop {
            let next =
                within(self.stall_limit, async { Ok(response.chunk().await.map_err(reqwest::Error::without_url)?) });
            let chunk = next.await.with_context(|| format!("the download broke off after {} bytes", sink.length()));
            match chunk.map_err(Miss::Passing)? {
                Some(bytes) => sink.add(&bytes)?,
                None => return Ok(()),
            }
        }
    }

    fn verify(&self, sink: Sink) -> Result<(), Miss> {
        let actual = sink.hash.finish();
        match sink.page_type {
            _ if actual == self.sha256 => Ok(()),
            Some(kind) => {
                Err(Miss::Refused(anyhow!("it sent an error page ({kind}), whose sha256 is not the pinned one")))
            }
            None => Err(Miss::WrongHash(actual)),
        }
    }
}

impl Sink<'_> {
    fn length(&self) -> u64 {
        self.meter.received.get()
    }

    /// Notes how many more bytes are announced, and refuses at once if they are too many.
    fn expect(&self, more: Option<u64>) -> Result<(), Miss> {
        let total = more.map(|more| self.length().saturating_add(more));
        self.meter.total.set(total);
        require_within_limit(total.unwrap_or_default())
    }

    fn add(&mut self, bytes: &[u8]) -> Result<(), Miss> {
        let length = self.length() + bytes.len() as u64;
        require_within_limit(length)?;
        self.file.write_all(bytes).map_err(Miss::Disk)?;
        self.hash.update(bytes);
        self.meter.received.set(length);
        Ok(())
    }

    fn start_over(&mut self) -> Result<(), Miss> {
        if self.length() > 0 {
            self.file.set_len(0).and_then(|()| self.file.rewind()).map_err(Miss::Disk)?;
            self.hash = Sha256::default();
            self.meter.received.set(0);
        }
        Ok(())
    }
}

fn require_within_limit(length: u64) -> Result<(), Miss> {
    if length > limits::COMPONENT.bytes as u64 {
        return Err(Miss::Refused(anyhow!("the file is {}", limits::COMPONENT.message())));
    }
    Ok(())
}

/// What a status other than success means for a later try.
pub fn miss_of(status: StatusCode) -> Miss {
    let error = anyhow!("the server answered {status}");
    let may_pass =
        status.is_server_error() || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
    if may_pass { Miss::Passing(error) } else { Miss::Refused(error) }
}

/// The offset at which a partial reply begins, from `Content-Range: bytes FIRST-LAST/SIZE`.
fn range_start(response: &Response) -> Option<u64> {
    let range = text_of(response, header::CONTENT_RANGE).strip_prefix("bytes ")?;
    range.split('-').next()?.parse().ok()
}

fn text_of(response: &Response, name: header::HeaderName) -> &str {
    response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// Has a request ask for the file from `offset` on.
pub fn from_offset(request: reqwest::RequestBuilder, offset: u64) -> reqwest::RequestBuilder {
    if offset == 0 { request } else { request.header(header::RANGE, format!("bytes={offset}-")) }
}
