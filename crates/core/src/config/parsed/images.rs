//! `[images]` and `[[addon]]`: how images are named and fetched, and the manifests that name them.

use super::values::{check_path, server_url};
use crate::config::{Origins, keys};
use crate::image::{self, Reference, Resolver, reference};
use anyhow::Result;
use std::path::Path;

/// Stands in for the machine's architecture, which is not known while the config is parsed.
const ANY_ARCH: &str = "amd64";

/// The two ways to write a mirror's `registry` that mean every registry without a mirror of its own.
const ALL_OTHER_REGISTRIES: [&str; 2] = ["*", "_default"];

/// The resolver for the config's rules. `images.arch` wins over the machine's architecture.
pub fn resolver(images: &keys::Images, machine_arch: &str, origins: &Origins) -> Result<Resolver> {
    let written_arch = images.arch.as_deref().unwrap_or(machine_arch);
    let Some(arch) = image::architecture(written_arch) else {
        let known = image::ARCHITECTURES.join(", ");
        return Err(origins.wrong("images.arch", format!("{written_arch:?} is not one of {known}")));
    };
    Resolver::new(arch, &images.rewrite, &images.arch_rule, &images.pin)
        .map_err(|(list, index, why)| origins.wrong(&format!("images.{list}[{index}]"), why))
}

/// Refuses a malformed rule, image name or mirror.
pub fn check(images: &keys::Images, origins: &Origins) -> Result<()> {
    // Building a resolver checks the architecture, and the rewrite, architecture and pin rules.
    resolver(images, ANY_ARCH, origins)?;
    for (index, image) in images.pull.iter().enumerate() {
        check_image(&format!("images.pull[{index}]"), image, origins)?;
    }
    if let Some(image) = &images.sandbox {
        check_image("images.sandbox", image, origins)?;
    }
    for (index, mirror) in images.mirror.iter().enumerate() {
        check_mirror(&format!("images.mirror[{index}]"), mirror, origins)?;
    }
    Ok(())
}

/// Refuses a value of `key` that is not an image reference once `{arch}` is filled in.
fn check_image(key: &str, template: &str, origins: &Origins) -> Result<()> {
    let image = template.replace("{arch}", ANY_ARCH);
    image.parse::<Reference>().map_err(|why| origins.wrong(key, why))?;
    Ok(())
}

fn check_mirror(key: &str, mirror: &keys::Mirror, origins: &Origins) -> Result<()> {
    if !ALL_OTHER_REGISTRIES.contains(&mirror.registry.as_str()) && !reference::is_host(&mirror.registry) {
        return Err(origins.wrong(key, "`registry` must be a host such as docker.io, with no scheme or path"));
    }
    let has_bad_endpoint = mirror.endpoints.iter().any(|url| server_url(url, &["http", "https"]).is_none());
    if mirror.endpoints.is_empty() || has_bad_endpoint {
        return Err(origins.wrong(key, "`endpoints` must list http:// or https:// URLs, without passwords"));
    }
    if mirror.client_cert.is_some() != mirror.client_key.is_some() {
        return Err(origins.wrong(key, "give client-cert and client-key together"));
    }
    for path in [&mirror.ca_file, &mirror.client_cert, &mirror.client_key] {
        check_path(key, path.as_deref(), origins)?;
    }
    Ok(())
}

/// Refuses an add-on whose paths are malformed, or lie one inside the other.
pub fn check_addons(addons: &[keys::Addon], origins: &Origins) -> Result<()> {
    for (index, addon) in addons.iter().enumerate() {
        let key = format!("addon[{index}]");
        check_path(&key, Some(&addon.source), origins)?;
        check_path(&key, Some(&addon.target), origins)?;

        let source = Path::new(&addon.source);
        let target = Path::new(&addon.target);
        if source.starts_with(target) || target.starts_with(source) {
            return Err(origins.wrong(&key, "keep the source and the target apart"));
        }
    }
    Ok(())
}
