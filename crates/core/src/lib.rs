//! Everything that nodestrap decides, as functions from values to values.
//!
//! This crate reads no file, environment or clock, and keeps no global state; its `clippy.toml` enforces that. Equal
//! inputs therefore give equal results, and its tests need neither root nor a network.

pub mod agent;
pub mod apply;
pub mod cloud;
pub mod comparison;
pub mod components;
pub mod config;
pub mod containerd;
pub mod diagnose;
pub mod facts;
pub mod fleet;
pub mod image;
pub mod kube;
pub mod kubelet;
pub mod model;
pub mod plan;
pub mod route;
pub mod state;
pub mod unit;
