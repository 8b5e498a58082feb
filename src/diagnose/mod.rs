//! Checks that change nothing and return findings. `apply` and `doctor` both use them.

pub mod api;
pub mod host;
pub mod images;
pub mod logs;
