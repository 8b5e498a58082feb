//! The decisions of `apply`, `rollback` and `reset`. The program observes the node, asks here, and acts on the answer.

pub mod admission;
pub mod boot;
pub mod changes;
pub mod failure;
pub mod proposal;
pub mod rollback;
pub mod units;
pub mod verdict;

/// How far `apply` follows the node before it reports. Each goal includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Wait {
    None,
    Healthy,
    Registered,
    Ready,
}
