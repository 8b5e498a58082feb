//! The agent's decisions. The program polls for notices and talks to the API server; what it should do is settled here.

pub mod node;
pub mod pods;
pub mod policy;
pub mod report;
