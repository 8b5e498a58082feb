//! containerd's config: the machine's own settings, then nodestrap's keys, then the user's.

mod base;
mod driver;
mod layout;
mod notes;
mod programs;
mod registries;
mod runtime_spec;
mod runtimes;
mod transfer;
mod unit;

use super::fragment::{PUBLIC, ROOT_ONLY, with_header};
use super::version::WITHOUT_DOCKERSHIM;
use super::{Fragment, Inputs, flags, images};
use crate::cloud::ContainerdDefaults;
use crate::config::Config;
use crate::containerd::key_path::{self, CNI, CONFIG_PATH, SANDBOX};
use crate::containerd::schema::{self, IMAGES, RUNTIME};
use crate::containerd::{Release, Settings, first_success};
use crate::facts::Facts;
use crate::image::Reference;
use crate::model::error::describe;
use crate::model::finding::{Code, Severity};
use crate::model::secret::Secrets;
use crate::model::{json, paths};
use anyhow::Result;
use base::Base;
use layout::{Changes, Layout};
use serde_json::{Value, json};
use unit::{load_unmanaged, reads_managed_file};

const CONFIG_KEY: &str = "containerd.config";
const SANDBOX_FLAG: &str = "pod-infra-container-image";
/// The first kubelet that learns from the runtime which sandbox image to spare from garbage collection.
const PINNED_IMAGES_SINCE: u32 = 29;

#[derive(Default)]
pub struct Containerd {
    pub fragment: Fragment,
    /// The sandbox image, where nodestrap manages containerd's config and knows that image.
    pub sandbox: Option<String>,
    /// What containerd runs with once the plan is applied. None if kubelet does not use it, or its config does not load.
    pub settings: Option<Settings>,
}

/// Plans containerd. `kubelet_settings` is the KubeletConfiguration that it must agree with. If one of `secrets` ends
/// up in a file, only root may read it.
pub fn plan(inputs: &Inputs, kubelet_settings: &Value, secrets: &Secrets) -> Result<Containerd> {
    let Inputs { config, facts, .. } = *inputs;
    // A kubelet with another runtime needs nothing of containerd, but the user's own table may be meant for Docker's.
    let is_idle = !inputs.uses_containerd() && config.origins.of("containerd").is_none();
    let mut planned = if config.manages_containerd() && !is_idle {
        let attempt = |release| plan_managed(inputs, &Base::new(config, facts, release)?, kubelet_settings, secrets);
        first_success(base::releases(config, facts)?.into_iter().map(attempt))?
    } else {
        plan_unmanaged(inputs)?
    };

    if inputs.uses_containerd() {
        planned.fragment.notes.extend(notes::of_release(inputs));
        if let Some(settings) = &planned.settings {
            planned.fragment.notes.extend(programs::check(&config.components, settings));
        }
        return Ok(planned);
    }
    if !config.images.mirror.is_empty() {
        planned.fragment.add_note("images.mirror has no effect, as kubelet's container runtime is not containerd");
    }
    Ok(Containerd { settings: None, ..planned })
}

/// Whether nodestrap sets the node up. Any other node was joined by someone else, and gets only what is asked for.
fn is_new_node(inputs: &Inputs) -> bool {
    inputs.config.cluster.is_some() || inputs.prepares_join() || !inputs.unit.exists
}

/// Whether containerd gets what nodestrap gives a new node: a sandbox image, and a directory for hosts.toml files.
/// A node that has them keeps them.
fn gets_defaults(inputs: &Inputs) -> bool {
    let is_asked_for = inputs.config.containerd.manage == Some(true);
    is_new_node(inputs) || is_asked_for || inputs.facts.containerd.has_applied_defaults
}

fn plan_managed(inputs: &Inputs, base: &Base, kubelet_settings: &Value, secrets: &Secrets) -> Result<Containerd> {
    let Inputs { config, facts, minor, .. } = *inputs;
    let (changes, mut fragment) = changes(inputs, base, kubelet_settings)?;
    fragment.notes.extend(unit::check(inputs));
    let needs_flag_to_spare_sandbox = minor < PINNED_IMAGES_SINCE && flags::accepts(minor, SANDBOX_FLAG);
    if let Some(sandbox) = &changes.sandbox
        && needs_flag_to_spare_sandbox
        && inputs.user_args.last(SANDBOX_FLAG).is_none()
    {
        fragment.add_flag(SANDBOX_FLAG, sandbox);
    }

    let other_files = fragment.files.clone();
    let disk = other_files.iter().fold(base.disk.clone(), |disk, (path, file)| disk.with(path, &file.contents));
    let may_choose_schema = gets_defaults(inputs) || base.user_schema.is_some() || schema::declared(&base.original) < 2;
    let written = layout::write(config, base, &changes, &disk, may_choose_schema)?;
    fragment.notes.extend(notes::of_written(inputs, base, &written, &changes.meant(base)));
    if inputs.containerd_version.is_none() {
        fragment.notes.extend(notes::of_other_releases(inputs, &disk, &written)?);
    }

    // A file that would only be formatted anew is left alone, with its comments, and containerd is not restarted.
    let is_in_force = base.untouched.as_ref().is_some_and(|untouched| untouched.keys == written.loaded.keys);
    let keeps_imports = base.main["imports"] == base.original["imports"];
    if !is_in_force || !keeps_imports || gets_defaults(inputs) {
        let is_uncertain = !base.loaded.unseen.is_empty()
            || facts.unreadable.iter().any(|path| path.starts_with(paths::parent(paths::CONTAINERD_CONFIG)));
        for (path, text) in &written.files {
            // Repeated settings may come from a file that only root can read.
            let repeats_others = written.layout == Layout::RepeatedInImport && *path == layout::LAST_IMPORT;
            let mode = if repeats_others || secrets.would_mask(text) { ROOT_ONLY } else { PUBLIC };
            fragment.add_file(path, with_header(text), mode, &[paths::CONTAINERD]);
            if is_uncertain {
                fragment.uncertain.push(path.to_string());
            }
        }
    }

    let is_sandbox_known = inputs.containerd_version.is_some() || !json::get(&written.loaded.keys, SANDBOX).is_null();
    let sandbox = is_sandbox_known.then(|| written.loaded.settings().sandbox_image);
    let in_force = if reads_managed_file(config, facts) { Ok(written.loaded) } else { load_unmanaged(config, facts) };
    let settings = in_force.ok().map(|loaded| loaded.settings().with_flags(&unit::arguments(facts)));
    Ok(Containerd { fragment, sandbox, settings })
}

/// nodestrap's own keys, with the files that they name and the notes about them.
fn changes(inputs: &Inputs, base: &Base, kubelet_settings: &Value) -> Result<(Changes, Fragment)> {
    let Inputs { config, facts, minor, .. } = *inputs;
    let managed = config.managed_cluster().map(|managed| managed.containerd_defaults_for(config, facts, minor));
    let mut own = json!({});
    if let Some(defaults) = &managed {
        set_managed_defaults(base, defaults, &mut own);
    }
    // Where an import has settings for CRI, a key that says nothing new could cost a further file to make it win.
    let spells_out = facts.containerd.has_applied_defaults || (gets_defaults(inputs) && !base.imports_cri_settings());

    let mut fragment = Fragment::default();
    if inputs.uses_containerd() {
        let driver = driver::choose(inputs, base, kubelet_settings)?;
        fragment = runtimes::plan(inputs, base, managed.as_ref(), &driver, spells_out, &mut own);
        fragment.notes.extend(driver.notes);
        if config.components.has_runtime_program() {
            programs::plan(&config.components, base, &mut own);
        }
    }
    registries::plan(config, base, spells_out, &mut own);

    let sandbox = sandbox_to_write(inputs, base, spells_out)?;
    Ok((Changes { own, sandbox }, fragment))
}

/// The sandbox image, unless containerd is to keep the one that it has. A node that someone else joined keeps even
/// containerd's own default, as that is the image it holds, unless a rule of `[images]` says that it comes from elsewhere.
fn sandbox_to_write(inputs: &Inputs, base: &Base, spells_out: bool) -> Result<Option<String>> {
    let Inputs { config, facts, minor, .. } = *inputs;
    let resolved = images::sandbox(config, facts, &inputs.resolver, minor)?;
    let present = Settings::of(&base.asked(), base.release).sandbox_image;
    let compared_with = if gets_defaults(inputs) { Ok(resolved.clone()) } else { inputs.resolver.resolve(&present) };
    let stays = matches!((present.parse::<Reference>(), compared_with), (Ok(present), Ok(other)) if present == other);
    let is_wanted = spells_out || config.images.sandbox.is_some() || !stays;
    Ok(is_wanted.then(|| resolved.to_string()))
}

fn set_managed_defaults(base: &Base, defaults: &ContainerdDefaults, own: &mut Value) {
    json::set(own, &["plugins", IMAGES, "discard_unpacked_layers"], defaults.discard_unpacked_layers);
    json::set(own, &["plugins", RUNTIME, "enable_cdi"], defaults.enable_cdi);
    json::merge(own, &defaults.keys);
    if json::get(&base.loaded.keys, CNI).is_null() {
        json::set(own, CNI, defaults.cni.clone());
        // containerd takes only one of the two.
        if !json::get(&base.user_settings(), CNI)["bin_dirs"].is_null() {
            key_path::take(own, &key_path::below(CNI, &["bin_dir"]));
        }
    }
}

/// Where containerd's config is not nodestrap's, `images.sandbox` can reach only a kubelet that drives Docker itself.
fn plan_unmanaged(inputs: &Inputs) -> Result<Containerd> {
    let Inputs { config, facts, minor, .. } = *inputs;
    let mut fragment = Fragment::default();
    if config.images.sandbox.is_some() {
        let sandbox = images::sandbox(config, facts, &inputs.resolver, minor)?;
        if minor < WITHOUT_DOCKERSHIM {
            fragment.add_flag(SANDBOX_FLAG, sandbox);
        } else {
            fragment.add_note(
                "images.sandbox has no effect, as nodestrap does not manage containerd; set containerd.manage = true",
            );
        }
    }
    if !inputs.uses_containerd() {
        return Ok(Containerd { fragment, ..Containerd::default() });
    }

    let has_mirrors = !config.images.mirror.is_empty();
    let relies_on_containerd = config.cluster.is_some() || has_mirrors;
    let settings = match load_unmanaged(config, facts) {
        Ok(loaded) => {
            if relies_on_containerd {
                fragment.notes.extend(notes::of_unmanaged(&loaded));
            }
            if has_mirrors && let Some(note) = notes::idle_mirrors(&loaded) {
                fragment.add_note(note);
            }
            Some(loaded.settings().with_flags(&unit::arguments(facts)))
        }
        Err(error) => {
            fragment.notes.push(Code::ContainerdConfig.found(describe(&error)).severity(Severity::Warning));
            None
        }
    };
    Ok(Containerd { fragment, sandbox: None, settings })
}

/// The settings that the machine and the user give containerd, in the common form, with the release that reads them.
fn asked(config: &Config, facts: &Facts) -> Result<(Value, Release)> {
    if reads_managed_file(config, facts) {
        let base = Base::of(config, facts)?;
        return Ok((base.asked(), base.release));
    }
    let loaded = load_unmanaged(config, facts)?;
    Ok((loaded.keys, loaded.release))
}

/// The URL of containerd's socket, as kubelet takes it.
pub fn endpoint(inputs: &Inputs) -> Result<String> {
    if !inputs.uses_containerd() {
        return Ok(format!("unix://{}", paths::CONTAINERD_SOCKET));
    }
    let (keys, release) = asked(inputs.config, inputs.facts)?;
    let socket = Settings::of(&keys, release).with_flags(&unit::arguments(inputs.facts)).socket;
    Ok(format!("unix://{}", if socket.is_empty() { paths::CONTAINERD_SOCKET } else { &socket }))
}

/// The cgroup driver for a kubelet whose config is nodestrap's. It must be the one that the runtime uses.
pub fn cgroup_driver(inputs: &Inputs) -> Result<&'static str> {
    let Inputs { config, facts, minor, .. } = *inputs;
    let is_systemd = if !inputs.uses_containerd() {
        // Docker's default before 1.24 is cgroupfs, and that of the other runtimes is systemd.
        minor >= WITHOUT_DOCKERSHIM
    } else if reads_managed_file(config, facts) {
        // nodestrap makes containerd's config follow kubelet, so only the user's keys can rule out systemd.
        driver::of_user(&Base::of(config, facts)?).unwrap_or(true)
    } else {
        load_unmanaged(config, facts)?.settings().systemd_cgroup
    };
    Ok(driver::name(is_systemd))
}

/// The sandbox image that `containerd.config` or the machine's files name.
pub fn named_sandbox(config: &Config, facts: &Facts) -> Result<Option<String>> {
    let (keys, _) = match asked(config, facts) {
        Err(_) if !config.manages_containerd() => return Ok(None),
        asked => asked?,
    };
    let named = key_path::text(&keys, SANDBOX);
    Ok((!named.is_empty()).then(|| named.to_owned()))
}

/// The directory in which containerd will look for the hosts.toml files of the config's mirrors.
pub fn hosts_directory(config: &Config, facts: &Facts) -> String {
    // A config that does not load is reported where containerd is planned.
    let (keys, _) = asked(config, facts).ok().unzip();
    registries::directory(key_path::text(&keys.unwrap_or_default(), CONFIG_PATH)).to_owned()
}

/// The sandbox image that one file of containerd's config names, in whichever schema.
pub fn sandbox_in(keys: &Value) -> Option<&str> {
    keys["plugins"][schema::GRPC]["sandbox_image"].as_str().or(json::get(keys, SANDBOX).as_str())
}
