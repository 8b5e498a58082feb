//! The few calls that nodestrap makes to the EC2 and Auto Scaling APIs. Retrying is left to the caller's deadline.

#[cfg(feature = "ec2-api")]
mod client;
#[cfg(not(feature = "ec2-api"))]
mod left_out;

use super::pacer::Failure;
#[cfg(feature = "ec2-api")]
pub use client::Ec2;
#[cfg(not(feature = "ec2-api"))]
pub use left_out::Ec2;

/// The most values that one filter of DescribeInstances takes.
pub const BATCH_SIZE: usize = 200;

/// The outcome of one call. A failure says whether another try may go better.
type Reply<T> = Result<T, Failure>;

/// What DescribeInstances says about one instance.
pub struct DescribedInstance {
    pub id: String,
    pub lifecycle: String,
    pub private_dns_name: Option<String>,
}

/// A lifecycle hook, which makes an Auto Scaling group wait before it terminates an instance.
#[cfg_attr(not(feature = "ec2-api"), allow(dead_code))]
pub struct LifecycleHook {
    pub group: String,
    pub name: String,
    /// How long the group waits after the last heartbeat.
    pub heartbeat_timeout_seconds: u64,
}
