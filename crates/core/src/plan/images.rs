//! The images that a node needs. Every name goes through the one resolver.

pub use super::mirrors::{endpoints, has_path};
use super::{addons, containerd, node, version};
use crate::config::{Config, KubeletImage, RegistryLogin};
use crate::facts::Facts;
use crate::image::reference::server_of;
use crate::image::{Reference, Resolver};
use crate::model::finding::{Code, Finding};
use anyhow::Result;
use std::collections::BTreeSet;

/// Every image that this node needs.
pub fn needed(config: &Config, facts: &Facts, resolver: &Resolver) -> Result<BTreeSet<Reference>> {
    let mut images: BTreeSet<Reference> = pulls(config, resolver)?.into_iter().collect();
    if let Some(settings) = config.kubelet.launcher.image() {
        images.insert(kubelet_image(config, facts, resolver, settings)?);
    }
    let configures_containerd = config.origins.of("containerd").is_some() && config.manages_containerd();
    if config.images.sandbox.is_some() || config.cluster.is_some() || configures_containerd {
        let minor = version::minor_or_newest(version::known(config, facts));
        images.insert(sandbox(config, facts, resolver, minor)?);
    }
    for addon in addons::rewrite(config, facts, resolver)? {
        images.extend(addon.manifest.images);
    }
    Ok(images)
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
    let url = settings.url.trim_start_matches("docker://");
    let template = match &settings.tag {
        Some(tag) => format!("{url}:{tag}"),
        None => url.to_owned(),
    };
    let name = node::expand(config, facts, KEY, &template)?;
    resolve(config, resolver, KEY, &name)
}

/// The sandbox (pause) image: the one that the config or the machine names, or else the default for this kubelet.
pub(super) fn sandbox(config: &Config, facts: &Facts, resolver: &Resolver, minor: u32) -> Result<Reference> {
    const KEY: &str = "images.sandbox";
    let user_keys = containerd::user_config(config);
    let machine_keys = containerd::machine_config(&facts.files)?;
    let in_containerd = containerd::sandbox_in(&user_keys).or(containerd::sandbox_in(&machine_keys));
    if let Some(name) = config.images.sandbox.as_deref().or(in_containerd) {
        return resolve(config, resolver, KEY, name);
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
        34.. => "3.10.1",
    }
}

/// Fills in `{arch}` and applies the rules of `[images]`. `key` is the config key that errors are to name.
fn resolve(config: &Config, resolver: &Resolver, key: &str, name: &str) -> Result<Reference> {
    resolver.resolve(&name.replace("{arch}", resolver.arch())).map_err(|why| config.wrong(key, why))
}

/// A warning for each rewrite rule that can never apply.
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
    let server = server_of(host);
    config.images.auth.iter().rfind(|login| server_of(&login.registry) == server)
}
