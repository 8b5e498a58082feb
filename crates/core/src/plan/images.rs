//! The node's images, its mirrors and its add-ons. Every name goes through the one resolver.

use super::{Planner, containerd, node};
use crate::config::{Config, Launcher, Login, Mirror};
use crate::facts::Facts;
use crate::image::{Reference, Resolver, manifest, reference::server_of, reference::usual_name};
use crate::model::{cert::Cert, paths};
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};

/// The first minor version of Kubernetes with each tag of the pause image.
const PAUSE: [(u32, &str); 10] = [
    (34, "3.10.1"),
    (31, "3.10"),
    (26, "3.9"),
    (25, "3.8"),
    (24, "3.7"),
    (23, "3.6"),
    (22, "3.5"),
    (21, "3.4.1"),
    (18, "3.2"),
    (0, "3.1"),
];
/// The EKS image has it baked in; no registry serves it.
const EKS_PAUSE: &str = "localhost/kubernetes/pause:latest";

fn resolve(config: &Config, resolver: &Resolver, key: &str, text: &str) -> Result<Reference> {
    resolver.resolve(&text.replace("{arch}", resolver.arch())).map_err(|why| config.wrong(key, why))
}

pub fn kubelet_image(config: &Config, facts: &Facts, resolver: &Resolver) -> Result<Reference> {
    let (image, key) = (&config.kubelet.image, "kubelet.image.url");
    let url = image.url.as_deref().unwrap_or_default().trim_start_matches("docker://");
    let text = image.tag.iter().fold(url.to_owned(), |url, tag| format!("{url}:{tag}"));
    resolve(config, resolver, key, &node::expand(config, facts, key, &text)?)
}

pub fn sandbox(config: &Config, facts: &Facts, resolver: &Resolver, minor: u32) -> Result<Reference> {
    let (users, own) = (config.containerd.config.clone().into(), containerd::own_config(&facts.files)?);
    match config.images.sandbox.as_deref().or(containerd::sandbox_in(&users)).or(containerd::sandbox_in(&own)) {
        Some(text) => resolve(config, resolver, "images.sandbox", text),
        None if config.is_eks() => EKS_PAUSE.parse().map_err(anyhow::Error::msg),
        None => {
            let tag = PAUSE.iter().find(|(since, _)| minor >= *since).map_or("", |(_, tag)| tag);
            resolve(config, resolver, "images.sandbox", &format!("registry.k8s.io/pause:{tag}"))
        }
    }
}

fn pulls(config: &Config, resolver: &Resolver) -> Result<Vec<Reference>> {
    config
        .images
        .pull
        .iter()
        .zip(0..)
        .map(|(text, index)| resolve(config, resolver, &format!("images.pull[{index}]"), text))
        .collect()
}

/// Each add-on's manifests, rewritten, by the path that they are installed at.
fn addons(config: &Config, facts: &Facts, resolver: &Resolver) -> Result<Vec<(String, manifest::Rewritten)>> {
    let mut found = Vec::new();
    for (index, addon) in config.addon.iter().enumerate() {
        let source = addon.source.trim_end_matches('/');
        let mut files =
            facts.files.iter().filter(|(path, _)| std::path::Path::new(path).starts_with(source)).peekable();
        if files.peek().is_none() && !facts.unreadable.iter().any(|path| path.starts_with(source)) {
            return Err(
                config.wrong(&format!("addon[{index}]"), format!("there is no .yaml, .yml or .json file at {source}"))
            );
        }
        for (path, text) in files {
            let name = if path == source { paths::file_name(path) } else { &path[source.len() + 1..] };
            let target = format!("{}/{name}", addon.target.trim_end_matches('/'));
            found.push((target, manifest::rewrite(path, text.as_bytes(), resolver, &config.images.manifest_keys)?));
        }
    }
    Ok(found)
}

/// Every image that this node needs.
pub fn needed(config: &Config, facts: &Facts, resolver: &Resolver) -> Result<BTreeSet<Reference>> {
    let mut images: BTreeSet<Reference> = pulls(config, resolver)?.into_iter().collect();
    if config.kubelet.launcher != Launcher::Binary {
        images.insert(kubelet_image(config, facts, resolver)?);
    }
    if config.images.sandbox.is_some()
        || config.cluster.is_some()
        || config.origins.of("containerd").is_some_and(|_| config.manages_containerd())
    {
        let minor =
            config.kubelet_version().or(facts.host.kubelet_version).map_or(super::NEWEST, |version| version.minor);
        images.insert(sandbox(config, facts, resolver, minor)?);
    }
    images.extend(addons(config, facts, resolver)?.into_iter().flat_map(|(_, manifest)| manifest.images));
    Ok(images)
}

/// The directory name under which containerd looks for a mirror's registry.
fn namespace(mirror: &Mirror) -> &str {
    match mirror.registry.as_str() {
        "*" => "_default",
        registry => usual_name(registry),
    }
}

/// The endpoints that containerd tries before a registry itself, in order: its own mirrors, or else those for all.
pub fn endpoints<'a>(config: &'a Config, registry: &str) -> Vec<(&'a Mirror, &'a str)> {
    let mirrors = &config.images.mirror;
    let wanted = if mirrors.iter().any(|mirror| namespace(mirror) == registry) { registry } else { "_default" };
    mirrors
        .iter()
        .filter(|mirror| namespace(mirror) == wanted)
        .flat_map(|mirror| mirror.endpoints.iter().map(move |endpoint| (mirror, endpoint.as_str())))
        .collect()
}

/// The login for a registry, or for the host of an endpoint's URL.
pub fn login<'a>(config: &'a Config, place: &str) -> Option<&'a Login> {
    let server = server_of(place.split('/').nth(2).unwrap_or(place));
    config.images.auth.iter().rfind(|login| server_of(&login.registry) == server)
}

/// Whether an endpoint has a path, and so is used as written.
pub fn has_path(endpoint: &str) -> bool {
    endpoint.trim_end_matches('/').matches('/').count() > 2
}

impl Planner<'_> {
    pub(super) fn images(&mut self) -> Result<()> {
        let (config, facts) = (self.config, self.facts);
        self.plan.pulls = pulls(config, &self.resolver)?.iter().map(Reference::to_string).collect();
        let dead: Vec<String> = self.resolver.dead_rules().map(|rule| rule.from.clone()).collect();
        dead.iter().for_each(|from| {
            self.note(format!("the rewrite from {from} never applies, as that is where another rule leads"))
        });
        for (path, manifest) in addons(config, facts, &self.resolver)? {
            manifest
                .placeholders
                .iter()
                .for_each(|(line, text)| self.note(format!("{path}:{line}: the placeholder {text} is left as it is")));
            self.add(&path, manifest.text, 0o600, &[])?;
        }
        if !config.manages_containerd() && !config.images.mirror.is_empty() {
            self.note(format!(
                "mirrors work only if containerd's own config sets config_path to {}",
                paths::CONTAINERD_HOSTS
            ));
        }
        // A table that keeps its order, which is the order in which containerd tries the hosts.
        let mut registries = BTreeMap::<&str, toml::Table>::new();
        for (index, mirror) in config.images.mirror.iter().enumerate() {
            let mut host = toml::Table::from_iter([("capabilities".into(), vec!["pull", "resolve"].into())]);
            if let Some(path) = &mirror.ca_file {
                let key = format!("images.mirror[{index}]");
                facts
                    .input(config, &key, path)?
                    .map(Cert::bundle)
                    .transpose()
                    .map_err(|why| config.wrong(&key, format!("{path}: {why}")))?;
                host.insert("ca".into(), path.as_str().into());
            }
            if let (Some(cert), Some(key)) = (&mirror.client_cert, &mirror.client_key) {
                host.insert("client".into(), vec![vec![cert.as_str(), key]].into());
            }
            for endpoint in &mirror.endpoints {
                let mut host = host.clone();
                host.extend(has_path(endpoint).then(|| ("override_path".to_owned(), true.into())));
                registries
                    .entry(namespace(mirror))
                    .or_default()
                    .insert(endpoint.trim_end_matches('/').into(), host.into());
            }
        }
        for (registry, hosts) in registries {
            let text = toml::to_string(&BTreeMap::from([("host", hosts)]))?;
            self.add(
                &format!("{}/{registry}/hosts.toml", paths::CONTAINERD_HOSTS),
                format!("{}{text}", paths::HEADER),
                0o644,
                &[],
            )?;
        }
        Ok(())
    }
}
