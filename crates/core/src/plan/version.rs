//! Which kubelet the plan is for.

use crate::config::Config;
use crate::facts::Facts;
use crate::model::finding::{Code, Finding};
use crate::model::version::Version;
use anyhow::Result;

/// The oldest minor version of kubelet that nodestrap supports.
pub const OLDEST: u32 = 9;
/// The newest minor version of kubelet that nodestrap knows.
pub const NEWEST: u32 = 35;
/// The first kubelet that cannot drive Docker by itself, and so always needs a CRI runtime.
pub const WITHOUT_DOCKERSHIM: u32 = 24;

/// kubelet's version from the config, else that of the installed program.
pub fn known(config: &Config, facts: &Facts) -> Option<Version> {
    config.kubelet_version().or(facts.host.kubelet_version)
}

pub fn minor_or_newest(version: Option<Version>) -> u32 {
    version.map_or(NEWEST, |version| version.minor)
}

/// Refuses a kubelet that is not supported, and warns where the plan has to assume a version.
pub fn check(config: &Config, version: Option<Version>) -> Result<Option<Finding>> {
    let Some(version) = version else {
        let text = format!("kubelet's version is not known, so 1.{NEWEST} is assumed; set kubelet.version");
        return Ok(Some(Code::PlanNote.found(text)));
    };
    if version.major != 1 || version.minor < OLDEST {
        let why = format!("kubelet {version} is not supported; use 1.{OLDEST} to 1.{NEWEST}");
        return Err(config.wrong("kubelet.version", why));
    }
    if version.minor > NEWEST {
        let text = format!("kubelet {version} is newer than nodestrap knows, and is treated as 1.{NEWEST}");
        return Ok(Some(Code::PlanNote.found(text)));
    }
    Ok(None)
}
