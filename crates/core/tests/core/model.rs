//! The shared values, and systemd's file syntax.

mod credentials;
mod documents;
mod findings;
mod kubeconfig;
mod secrets;
mod units;
mod values;
