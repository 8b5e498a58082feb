//! The decisions of `apply`, `rollback` and `reset`. The program observes the node, asks here, and acts on the answer.

pub mod admission;
pub mod baseline;
pub mod boot;
pub mod changes;
mod credentials;
pub mod failure;
pub mod history;
pub mod login;
pub mod proposal;
pub mod reload;
pub mod reset;
pub mod restarts;
pub mod rollback;
pub mod skew;
pub mod units;
pub mod upgrade;
pub mod verdict;
pub mod wanted;

/// How far `apply` follows the node before it reports. Each goal includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Wait {
    None,
    Healthy,
    Registered,
    Ready,
}
