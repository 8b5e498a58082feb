//! nodestrap turns a Linux machine into a Kubernetes node and keeps it one. This crate gathers inputs and carries out
//! what `nodestrap-core` decides. It is not published and has no public API. docs/architecture.md is the map.

mod agent;
mod apply;
pub mod cli;
mod cloud;
mod components;
mod doctor;
mod facts;
mod fetch;
mod host;
mod kube;
mod labeler;
mod net;
mod preview;
pub mod proxy;
mod report;
mod service;
mod service_config;
pub mod sources;
mod state;
