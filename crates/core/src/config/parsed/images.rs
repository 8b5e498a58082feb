//! `[images]` and `[[addon]]`: how images are named and fetched, and the manifests that name them.

use super::values::{check_path, server_url};
use crate::config::{Origins, keys};
use crate::image::{self, Reference, Resolver, reference};
use crate::model::fault::Faults;
use anyhow::Result;
use std::path::Path;

/// Stands in for the machine's architecture, which is not known while the config is parsed.
const ANY_ARCH: &str = "amd64";

/// The two ways to write a mirror's `registry` that mean every registry without a mirror of its own.
const ALL_OTHER_REGISTRIES: [&str; 2] = ["*", "_default"];

/// The resolver for the config's rules. `images.arch` wins over the machine's architecture.
pub fn resolver(images: &keys::Images, machine_arch: &str, origins: &Origins) -> Result<Resolver> {
    let mut faults = Faults::default();
    let written_arch = images.arch.as_deref().unwrap_or(machine_arch);
    let arch = image::architecture(written_arch).unwrap_or_else(|| {
        let known = image::ARCHITECTURES.join(", ");
        faults.add(origins.wrong("images.arch", format!("{written_arch:?} is not one of {known}")));
        ANY_ARCH
    });
    match Resolver::new(arch, &images.rewrite, &images.arch_rule, &images.pin) {
        Ok(resolver) => faults.into_result().map(|()| resolver),
        Err(bad_rules) => {
            for (list, index, why) in bad_rules {
                faults.add(origins.wrong(&format!("images.{list}[{index}]"), why));
            }
            Err(faults.into())
        }
    }
}

/// Refuses malformed rules, image names and mirrors.
pub fn check(images: &keys::Images, origins: &Origins) -> Result<()> {
    let mut faults = Faults::default();
    // Building a resolver checks the architecture, and the rewrite, architecture and pin rules.
    faults.check(resolver(images, ANY_ARCH, origins));
    for (index, image) in images.pull.iter().enumerate() {
        faults.check(check_image(&format!("images.pull[{index}]"), image, origins));
    }
    if let Some(image) = &images.sandbox {
        faults.check(check_image("images.sandbox", image, origins));
    }
    for (index, mirror) in images.mirror.iter().enumerate() {
        faults.check(check_mirror(&format!("images.mirror[{index}]"), mirror, origins));
    }
    faults.into_result()
}

/// Refuses a value of `key` that is not an image reference once `{arch}` is filled in.
fn check_image(key: &str, template: &str, origins: &Origins) -> Result<()> {
    let image = template.replace("{arch}", ANY_ARCH);
    image.parse::<Reference>().map_err(|why| origins.wrong(key, why))?;
    Ok(())
}

fn check_mirror(key: &str, mirror: &keys::Mirror, origins: &Origins) -> Result<()> {
    let mut faults = Faults::default();
    if !ALL_OTHER_REGISTRIES.contains(&mirror.registry.as_str()) && !reference::is_host(&mirror.registry) {
        faults.add(origins.wrong(key, "`registry` must be a host such as docker.io, with no scheme or path"));
    }
    let has_bad_endpoint = mirror.endpoints.iter().any(|url| server_url(url, &["http", "https"]).is_none());
    if mirror.endpoints.is_empty() || has_bad_endpoint {
        faults.add(origins.wrong(key, "`endpoints` must list http:// or https:// URLs, without passwords"));
    }
    if mirror.client_cert.is_some() != mirror.client_key.is_some() {
        faults.add(origins.wrong(key, "give client-cert and client-key together"));
    }
    for path in [&mirror.ca_file, &mirror.client_cert, &mirror.client_key] {
        faults.check(check_path(key, path.as_deref(), origins));
    }
    faults.into_result()
}

/// Refuses an add-on whose paths are malformed, or lie one inside the other.
pub fn check_addons(addons: &[keys::Addon], origins: &Origins) -> Result<()> {
    let mut faults = Faults::default();
    for (index, addon) in addons.iter().enumerate() {
        let key = format!("addon[{index}]");
        faults.check(check_path(&key, Some(&addon.source), origins));
        faults.check(check_path(&key, Some(&addon.target), origins));

        let source = Path::new(&addon.source);
        let target = Path::new(&addon.target);
        let are_nested = source.starts_with(target) || target.starts_with(source);
        if are_nested && source.is_absolute() && target.is_absolute() {
            faults.add(origins.wrong(&key, "keep the source and the target apart"));
        }
    }
    faults.into_result()
}
