//! The shared values, and systemd's file syntax.

mod credentials;
mod findings;
mod secrets;
mod units;
mod values;
