//! Whether a downloaded program fits this machine, judged by what came of running it.

use super::{Build, Component, SHIM};
use crate::model::finding::{Code, Finding};
use crate::model::{paths, text::excerpt, version::Version};

/// How much of a program's start [`built_for`] needs.
pub const HEADER_BYTES: usize = 20;
/// The most characters of a program's output that a message quotes.
const QUOTED_LENGTH: usize = 300;

/// What came of starting a program.
#[derive(Clone, Debug)]
pub enum Trial {
    /// It ran to its end. The output is both of its streams.
    Ended { is_success: bool, status: String, output: String },
    /// The kernel does not know its format.
    UnknownFormat { built_for: Option<&'static str> },
    /// The kernel may not execute it, though its mode allows that.
    Forbidden,
    /// Its dynamic loader or its interpreter does not exist.
    NoLoader,
    /// It could not be started or did not end, for this reason.
    Failed(String),
}

/// The programs of a component to try, of those that it `has`, each with the flag that makes it print its version.
/// One that has no version to tell is still started, which shows whether the kernel can run it.
pub fn trials<'a>(component: Component, has: impl IntoIterator<Item = &'a str>) -> Vec<(&'a str, &'static str)> {
    let with_flag = |name: &'a str| (name, if name.starts_with("containerd-shim") { "-v" } else { "--version" });
    let mut names = has.into_iter();
    match component {
        Component::Containerd => names.filter(|name| ["containerd", SHIM].contains(name)).map(with_flag).collect(),
        // The plugins come from one build, so one stands for all.
        _ => names.next().map(with_flag).into_iter().collect(),
    }
}

/// Refuses a build whose `program` cannot work on this machine, whose architecture is `arch`.
pub fn judge(build: &Build, program: &str, trial: &Trial, arch: &str) -> Result<(), Finding> {
    let refusal = |why: String| Code::ComponentUnusable.found(format!("{build} does not run here: {why}"));
    let tells_version =
        matches!(build.component, Component::Kubelet | Component::Containerd | Component::Runc | Component::Crictl);
    match trial {
        Trial::Forbidden => Err(noexec(build)),
        Trial::UnknownFormat { built_for: Some(other) } if *other != arch => {
            let finding =
                refusal(format!("{program} is built for the architecture {other}, and this machine is {arch}"));
            Err(finding.remedy(format!("Put {{arch}} in its URL, and give the sha256 of the {arch} build.")))
        }
        _ if !tells_version => Ok(()),
        Trial::UnknownFormat { .. } => Err(refusal(format!("{program} is no program for the architecture {arch}"))),
        Trial::NoLoader => Err(with_libc_remedy(build, refusal(format!("the loader of {program} is not installed")))),
        Trial::Failed(why) => Err(refusal(why.clone())),
        Trial::Ended { is_success: false, output, .. } if output.contains("GLIBC_") => {
            let finding = refusal(format!("{program} needs a newer glibc: {}", last_words(output)));
            Err(with_libc_remedy(build, finding))
        }
        Trial::Ended { is_success: false, status, output } => {
            Err(refusal(format!("asked for its version, {program} ended with {status}: {}", last_words(output))))
        }
        Trial::Ended { is_success: true, output, .. } => check_version(build, program, output),
    }
}

/// The refusal of a store on a file system from which nothing may be executed.
pub fn noexec(build: &Build) -> Finding {
    let summary = format!("{build} cannot be run from {}, whose file system is mounted noexec", paths::STORE);
    let remedy = format!("Mount it with exec, or bind-mount a directory that allows that on {}.", paths::OPT);
    Code::ComponentUnusable.found(summary).remedy(remedy)
}

fn with_libc_remedy(build: &Build, finding: Finding) -> Finding {
    if build.component == Component::Containerd {
        finding.remedy("Set static = true in [components.containerd], and run `nodestrap components pin` for its hash.")
    } else {
        finding.remedy("Choose a build that suits this machine's C library, or a newer distribution.")
    }
}

/// The plan is made for the version that the config names, so a program that tells another is refused. A build that
/// was made without a version tells none, and passes.
fn check_version(build: &Build, program: &str, output: &str) -> Result<(), Finding> {
    // Later lines name the versions of other things, such as Go and the OCI specification.
    let first_line = output.lines().next().unwrap_or_default();
    match Version::find(first_line) {
        Some(told) if Some(told) != build.release() => {
            let summary = format!("the config names {build}, but the {program} with that hash is version {told}");
            Err(Code::ComponentUnusable.found(summary))
        }
        _ => Ok(()),
    }
}

/// A program's complaint, without the path in the store with which the dynamic loader begins it.
fn last_words(output: &str) -> String {
    let first_line = output.lines().next().unwrap_or_default();
    let without_path = match first_line.split_once(": ") {
        Some((start, rest)) if start.contains(paths::STORE) => rest,
        _ => output,
    };
    excerpt(without_path, QUOTED_LENGTH)
}

/// The architecture that the start of an ELF file names. It only words a refusal: the kernel has decided by then.
pub fn built_for(header: &[u8]) -> Option<&'static str> {
    const MACHINE_FIELD: std::ops::Range<usize> = 18..20;
    if !header.starts_with(b"\x7fELF") {
        return None;
    }
    match header.get(MACHINE_FIELD)? {
        [0x3e, 0] => Some("amd64"),
        [0xb7, 0] => Some("arm64"),
        [0x28, 0] => Some("arm"),
        [0x15, 0] => Some("ppc64le"),
        [0xf3, 0] => Some("riscv64"),
        [0, 0x16] => Some("s390x"),
        _ => None,
    }
}
