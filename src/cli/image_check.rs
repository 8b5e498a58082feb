//! `image check` and `image pull`, which both print a line for each image.

use super::image::Policy;
use super::output::{self, GREEN, RED};
use super::{Context, Exit};
use crate::fetch::credential_providers::Providers;
use crate::fetch::hosts::HostFinder;
use crate::fetch::presence::{Checker, Presence};
use crate::host::cri::Cri;
use crate::report::describe;
use crate::{fetch, state};
use anyhow::Result;
use futures_util::{StreamExt, stream};
use nodestrap_core::config::Config;
use nodestrap_core::image::Reference;
use nodestrap_core::model::{error::bad, paths, text::excerpt};
use serde_json::{Value, json};
use std::collections::BTreeSet;

const CHECKS_AT_ONCE: usize = 8;
/// The most characters of a detail that the text form shows.
const DETAIL_LENGTH: usize = 1000;

/// What became of one image.
struct Row {
    image: String,
    status: Status,
    detail: String,
}

#[derive(Clone, Copy)]
enum Status {
    /// A registry has it.
    Found,
    /// The registries say that they do not have it.
    Missing,
    Pulled,
    /// containerd had it already.
    Present,
    Failed,
}

impl Status {
    fn name(self) -> &'static str {
        match self {
            Self::Found => "ok",
            Self::Missing => "missing",
            Self::Pulled => "pulled",
            Self::Present => "present",
            Self::Failed => "failed",
        }
    }

    fn is_failure(self) -> bool {
        matches!(self, Self::Missing | Self::Failed)
    }
}

/// Asks the registries whether they have the images for the node's architecture.
pub async fn check(context: &Context, policy: &Policy, images: BTreeSet<Reference>) -> Result<Exit> {
    let root = &context.root;
    let config = &policy.config;
    let hosts = HostFinder::new(root, config)?;
    let checker = Checker { root, config, hosts, providers: Providers::of_kubelet(root), arch: policy.resolver.arch() };
    let check_one = async |image: Reference| {
        let (status, detail) = match checker.check(&image).await {
            Presence::Found(place) => (Status::Found, format!("at {place}")),
            Presence::Missing(why) => (Status::Missing, why),
            Presence::Unknown(why) => (Status::Failed, why),
        };
        Row { image: image.to_string(), status, detail }
    };
    let rows: Vec<Row> = stream::iter(images).map(&check_one).buffered(CHECKS_AT_ONCE).collect().await;
    print(context, &rows)
}

/// Has containerd fetch the images that it lacks.
pub async fn pull(context: &Context, config: &Config, images: BTreeSet<Reference>) -> Result<Exit> {
    if !context.root.is_live() {
        return Err(bad!(
            "--root leaves containerd alone, so nothing can be pulled; use `image list` or `image check`"
        ));
    }
    // containerd is reached where the last apply configured it, or else at its usual socket.
    let applied_socket = state::peek(&context.root)?.and_then(|state| state.current()?.runtime.socket.clone());
    let cri = Cri(applied_socket.as_deref().unwrap_or(paths::CONTAINERD_SOCKET).into());
    let images: Vec<String> = images.iter().map(Reference::to_string).collect();
    let mut rows = Vec::new();
    for (image, was_fetched) in fetch::pull::all(&cri, config, &images, config.apply.pull_timeout.duration).await {
        let (status, detail) = match was_fetched {
            Ok(true) => (Status::Pulled, String::new()),
            Ok(false) => (Status::Present, String::new()),
            Err(error) => (Status::Failed, describe(&error)),
        };
        rows.push(Row { image: image.clone(), status, detail });
    }
    print(context, &rows)
}

/// Prints the rows. The command fails if any of them is a failure.
fn print(context: &Context, rows: &[Row]) -> Result<Exit> {
    let exit = if rows.iter().any(|row| row.status.is_failure()) { Exit::Failed } else { Exit::Done };
    let images: Vec<Value> = rows.iter().map(Row::json).collect();
    context.print(exit, json!({"images": images}), || output::lines(rows.iter().map(Row::line)))
}

impl Row {
    fn json(&self) -> Value {
        json!({"image": self.image, "status": self.status.name(), "detail": self.detail})
    }

    fn line(&self) -> String {
        let colour = if self.status.is_failure() { RED } else { GREEN };
        let detail = excerpt(&self.detail, DETAIL_LENGTH);
        let line = format!("{colour}{:7}{colour:#}  {}  {detail}", self.status.name(), self.image);
        line.trim_end().to_owned()
    }
}
