//! The rules of diagnosis: which finding follows from what was seen. The program's `doctor` module does the looking.

pub mod api;
pub mod config;
pub mod container_runtime;
pub mod host;
mod kubelet_setup;
pub mod logind;
pub mod logs;
pub mod patience;
pub mod programs;
pub mod registration;
pub mod services;
pub mod summary;
pub mod units;

pub use kubelet_setup::{KubeletSetup, default_proxies};
