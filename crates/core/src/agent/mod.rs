//! The agent's decisions. The program polls for notices and talks to the API server; what it should do is settled here.

pub mod diagnosis;
pub mod feeds;
pub mod list;
pub mod node;
pub mod pods;
pub mod policy;
pub mod rehearsal;
pub mod report;
pub mod retry;
pub mod roster;
pub mod upgrade_cordon;
