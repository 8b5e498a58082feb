//! `image check`, and the listing that it shares with `image pull`.

use super::output::{self, GREEN, RED};
use super::{Context, Exit};
use nodestrap_core::config::Config;
use crate::diagnose::images::{Presence, check};
use nodestrap_core::image::Reference;
use nodestrap_core::model::text::excerpt;
use anyhow::Result;
use futures_util::StreamExt;
use serde_json::json;

/// An image, one word for its state, and the details.
pub type Row = (String, &'static str, String);

pub async fn run(
    context: &Context,
    config: &Config,
    arch: &str,
    images: std::collections::BTreeSet<Reference>,
) -> Result<Exit> {
    let root = &context.inputs.root;
    let providers = crate::facts::node_files::credential_providers(root);
    let row = async |image: Reference| match check(root, config, &providers, &image, arch).await {
        Presence::Found(place) => (image.to_string(), "ok", format!("at {place}")),
        Presence::Missing(why) => (image.to_string(), "missing", why),
        Presence::Unknown(why) => (image.to_string(), "failed", why),
    };
    let rows: Vec<Row> = futures_util::stream::iter(images).map(&row).buffered(8).collect().await;
    print(context, if rows.iter().all(|(_, status, _)| *status == "ok") { Exit::Done } else { Exit::Failed }, rows)
}

pub fn print(context: &Context, exit: Exit, rows: Vec<Row>) -> Result<Exit> {
    let json: Vec<_> = rows
        .iter()
        .map(|(image, status, detail)| json!({"image": image, "status": status, "detail": detail}))
        .collect();
    context.print(exit, json!({"images": json}), || {
        output::lines(rows.iter().map(|(image, status, detail)| {
            let colour = if matches!(*status, "missing" | "failed") { RED } else { GREEN };
            format!("{colour}{status:7}{colour:#}  {image}  {}", excerpt(detail, 1000)).trim_end().to_owned()
        }))
    })
}
