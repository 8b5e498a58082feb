//! Container Linux's kubelet-wrapper, a script that runs kubelet's image with rkt and is steered by variables.

use crate::config::KubeletImage;
use crate::facts::Facts;
use crate::model::paths;
use crate::model::proxy_env::Environment;
use crate::plan::{Inputs, images};
use crate::unit::service::{Service, program_of};
use anyhow::Result;

const DOCKER_SCHEME: &str = "docker://";
/// The variables that hold rkt's options before and after `run`.
const GLOBAL_ARGS: &str = "RKT_GLOBAL_ARGS";
const RUN_ARGS: &str = "RKT_RUN_ARGS";
/// rkt cannot verify the signature of a Docker image, and runs one only when told not to try.
const SKIP_SIGNATURE_CHECK: &str = "--insecure-options=image";

/// The variables that tell the wrapper which image to run, and how.
pub fn environment(inputs: &Inputs, settings: &KubeletImage, earlier_unit: &Service) -> Result<Environment> {
    let image = images::kubelet_image(inputs.config, inputs.facts, &inputs.resolver, settings)?;
    let Some(tag) = &image.tag else {
        return Err(inputs.config.wrong("kubelet.image.url", "kubelet-wrapper needs a tag; add kubelet.image.tag"));
    };
    // rkt finds a name without a scheme by ACI discovery, which only quay.io offers.
    let is_aci = image.registry == "quay.io" && !settings.url.starts_with(DOCKER_SCHEME);
    let scheme = if is_aci { "" } else { DOCKER_SCHEME };
    let version = match &image.digest {
        Some(digest) => format!("{tag}@{digest}"),
        None => tag.clone(),
    };
    let mut environment = Environment::new();
    environment.insert("KUBELET_IMAGE_URL".into(), format!("{scheme}{}", image.name()));
    environment.insert("KUBELET_IMAGE_TAG".into(), version);

    let mut global_args = settings.runtime_args.clone();
    let is_check_skipped = skips_signature_check(unit_value(earlier_unit, GLOBAL_ARGS))
        || global_args.iter().any(|options| skips_signature_check(options));
    if !is_aci && !is_check_skipped {
        global_args.push(SKIP_SIGNATURE_CHECK.into());
    }
    for (name, added) in [(GLOBAL_ARGS, &global_args), (RUN_ARGS, &settings.run_args)] {
        if let Some(value) = extended(unit_value(earlier_unit, name), added) {
            environment.insert(name.into(), value);
        }
    }
    Ok(environment)
}

/// The value that a unit gives to a variable, or "".
fn unit_value<'a>(unit: &'a Service, name: &str) -> &'a str {
    unit.environment.get(name).map_or("", |setting| setting.value.trim())
}

/// The unit's options followed by the added ones. None if nothing is added, so that the variable is left alone.
fn extended(unit_options: &str, added: &[String]) -> Option<String> {
    let mut options: Vec<&str> = added.iter().map(String::as_str).filter(|text| !text.is_empty()).collect();
    if options.is_empty() {
        return None;
    }
    if !unit_options.is_empty() {
        options.insert(0, unit_options);
    }
    Some(options.join(" "))
}

/// Whether these options of rkt already switch off the check of an image's signature.
fn skips_signature_check(options: &str) -> bool {
    options
        .split_whitespace()
        .filter_map(|option| option.strip_prefix("--insecure-options="))
        .flat_map(|list| list.split(','))
        .any(|item| matches!(item, "image" | "all" | "all-fetch"))
}

/// The wrapper's path: the last program in kubelet's unit files that is not named `kubelet`, else the usual place.
pub fn program(facts: &Facts, earlier_unit: &Service) -> String {
    // kubeadm's drop-in replaces the unit's wrapper with the bare binary, so replaced commands count too.
    let mut latest_first = earlier_unit.commands.iter().rev().filter_map(|command| program_of(command));
    if let Some(wrapper) = latest_first.find(|program| paths::file_name(program) != "kubelet") {
        return wrapper;
    }
    // With no wrapper in the usual place, a program that the unit runs and that is installed is taken for the wrapper.
    if !facts.programs.contains(paths::WRAPPER)
        && let Some(program) = earlier_unit.program()
        && facts.programs.contains(&program)
    {
        return program;
    }
    paths::WRAPPER.into()
}
