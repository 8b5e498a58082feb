//! The core's tests that go through whole configs, plans and histories. They are one program, so it is linked once.

mod agent;
mod apply;
mod config;
mod diagnose;
mod images;
mod model;
mod plan;
