//! This machine: its files, the store of components, systemd, containerd, the journal and child processes.

pub mod component_store;
pub mod cri;
pub mod files;
pub mod journal;
pub mod process;
pub mod systemd;
pub mod tasks;
pub mod tree_lock;

/// An environment variable of this process. One that is empty, or is not UTF-8, counts as unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
