//! nodestrap turns a Linux machine into a Kubernetes node and keeps it one. docs/architecture.md is the map.

mod agent;
mod apply;
mod cli;
mod clients;
mod config;
mod diagnose;
mod doctor;
mod facts;
mod image;
mod inputs;
mod labeler;
mod model;
mod plan;
mod proxy;
mod simulator;
mod unit;

fn main() -> std::process::ExitCode {
    cli::main()
}
