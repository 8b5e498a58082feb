//! The images that a node needs. The resolver applies the rules of `[images]` to each name, except to that of a
//! sandbox image which comes with a cloud's machine image.

pub use super::mirrors::{endpoints, hosts_files};
use super::{addons, containerd, node, version};
use crate::config::{Config, KubeletImage, RegistryLogin};
use crate::facts::Facts;
use crate::image::reference::server_of;
use crate::image::{Reference, Resolver};
use crate::model::finding::{Code, Finding};
use anyhow::Result;
use std::collections::BTreeSet;

/// The images that the config asks for: `images.pull`, kubelet's own, the sandbox image and those in add-ons.
pub fn needed(config: &Config, facts: &Facts, resolver: &Resolver) -> Result<BTreeSet<Reference>> {
    let mut images: BTreeSet<Reference> = pulls(config, resolver)?.into_iter().collect();
    if let Some(settings) = config.kubelet.launcher.image() {
        images.insert(kubelet_image(config, facts, resolver, settings)?);
    }
    if asks_for_sandbox(config) {
        let minor = version::minor(config, facts);
        images.insert(sandbox(config, facts, resolver, minor)?);
    }
    // Rewriting a manifest is what finds and resolves its images. The rewritten text is not needed here.
    let addon_files = addons::rewrite(config, facts, resolver)?;
    for file in addon_files {
        images.extend(file.manifest.images);
    }
    Ok(images)
}

/// Whether the config names a sandbox image, or sets up something that uses one.
fn asks_for_sandbox(config: &Config) -> bool {
    let names_sandbox = config.images.sandbox.is_some();
    // A node that joins a cluster runs pods, and each pod starts from the sandbox image.
    let joins_cluster = config.cluster.is_some();
    // Only a table that the user wrote has an origin.
    let has_containerd_table = config.origins.of("containerd").is_some();
    // The config.toml that nodestrap writes always names a sandbox image.
    let configures_containerd = has_containerd_table && config.manages_containerd();
    names_sandbox || joins_cluster || configures_containerd
}

/// The images of `images.pull`.
pub(super) fn pulls(config: &Config, resolver: &Resolver) -> Result<Vec<Reference>> {
    let mut images = Vec::new();
    for (index, name) in config.images.pull.iter().enumerate() {
        images.push(resolve(config, resolver, &format!("images.pull[{index}]"), name)?);
    }
    Ok(images)
}

/// The image that a launcher runs kubelet from.
pub(super) fn kubelet_image(
    config: &Config,
    facts: &Facts,
    resolver: &Resolver,
    settings: &KubeletImage,
) -> Result<Reference> {
    const KEY: &str = "kubelet.image.url";
    // The URL may have the scheme that rkt needs for kubelet-wrapper, but a scheme is no part of an image reference.
    let url = settings.url.trim_start_matches("docker://");
    let template = match &settings.tag {
        Some(tag) => format!("{url}:{tag}"),
        None => url.to_owned(),
    };
    let with_placeholders_filled = node::expand(config, facts, KEY, &template)?;
    resolve(config, resolver, KEY, &with_placeholders_filled)
}

/// The sandbox (pause) image: the one that the config or the machine names, or else the default for this kubelet.
/// `minor` is kubelet's minor version.
pub(super) fn sandbox(config: &Config, facts: &Facts, resolver: &Resolver, minor: u32) -> Result<Reference> {
    const KEY: &str = "images.sandbox";
    if let Some(name) = &config.images.sandbox {
        return resolve(config, resolver, KEY, name);
    }
    if let Some(name) = containerd::named_sandbox(config, facts)? {
        return resolve(config, resolver, KEY, &name);
    }
    // No registry serves an image that comes with the machine, so no rule may rename it.
    if let Some(name) = config.managed_cluster().and_then(|managed| managed.preloaded_sandbox_image()) {
        return name.parse::<Reference>().map_err(anyhow::Error::msg);
    }
    resolve(config, resolver, KEY, &format!("registry.k8s.io/pause:{}", pause_tag(minor)))
}

/// The tag of the pause image that a minor version of Kubernetes was released with.
fn pause_tag(minor: u32) -> &'static str {
    match minor {
        0..=17 => "3.1",
        18..=20 => "3.2",
        21 => "3.4.1",
        22 => "3.5",
        23 => "3.6",
        24 => "3.7",
        25 => "3.8",
        26..=30 => "3.9",
        31..=33 => "3.10",
        34..=35 => "3.10.1",
        36.. => "3.10.2",
    }
}

/// Fills in `{arch}` and applies the rules of `[images]`. `key` is the config key that errors are to name.
fn resolve(config: &Config, resolver: &Resolver, key: &str, name: &str) -> Result<Reference> {
    let name_with_arch = name.replace("{arch}", resolver.arch());
    resolver.resolve(&name_with_arch).map_err(|why| config.wrong(key, why))
}

/// A warning for each rewrite rule that can never apply. Rewrites do not chain: a name that is already where a rule
/// leads is not rewritten again, so a rule that starts from there matches nothing.
pub(super) fn dead_rule_notes(resolver: &Resolver) -> Vec<Finding> {
    let mut notes = Vec::new();
    for rule in resolver.dead_rules() {
        let text = format!("the rewrite from {} never applies, as that is where another rule leads", rule.from);
        notes.push(Code::PlanNote.found(text));
    }
    notes
}

/// The login for a registry, or for the host of an endpoint's URL. Of several, the last wins.
pub fn login<'a>(config: &'a Config, registry_or_url: &str) -> Option<&'a RegistryLogin> {
    // In `scheme://host/path`, the host comes after the second slash.
    let host = registry_or_url.split('/').nth(2).unwrap_or(registry_or_url);
    // Docker Hub has several names, so logins are matched by the server that answers for a name.
    let server = server_of(host);
    config.images.auth.iter().rfind(|login| server_of(&login.registry) == server)
}
