//! What each cloud's metadata says, and how a fleet shares a cloud's API.

mod azure;
mod gce;
mod herd;
