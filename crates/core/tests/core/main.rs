//! The core's tests that go through whole configs, plans and histories. They are one program, so it is linked once.

// Only the library must be pure: its tests read their fixtures from files.
#![allow(clippy::disallowed_macros, clippy::disallowed_methods, clippy::disallowed_types)]

mod agent;
mod apply;
mod cloud;
mod components;
mod config;
mod diagnose;
mod fleet;
mod hosts;
mod images;
mod kubelet;
mod model;
mod plan;
