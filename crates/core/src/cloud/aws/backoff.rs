//! How long to pause before a failed call to AWS is tried again.
//!
//! An account's quota of calls is one token bucket for each region and action, which every node shares with the CNI and
//! the autoscalers. Quick retries only compete with each other, so the pauses are on the scale of the AWS SDKs' own.

use std::time::Duration;

/// The longest first pause of the Go SDK, with which nodeadm and the VPC CNI are built.
const FIRST_THROTTLED_PAUSE: Duration = Duration::from_secs(2);
/// The longest first pause of the Rust SDK.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
/// Where the pauses of every AWS SDK stop growing.
const STEADY_PAUSE: Duration = Duration::from_secs(20);

/// Why a call is worth trying again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setback {
    /// AWS refused the call because the account makes too many.
    Throttled,
    /// AWS could not be reached, had a fault of its own, or does not know a new instance yet.
    Other,
}

/// The pause after a failure that follows `earlier_failures` in a row. `chance` is a random number from 0 to 1.
///
/// The SDKs draw a pause from zero up to a ceiling that doubles. This one is from the upper half of that range, which
/// saves calls. Once steady it still varies, so that machines which boot together do not call in waves.
pub fn pause(earlier_failures: u32, setback: Setback, chance: f64) -> Duration {
    let first = match setback {
        Setback::Throttled => FIRST_THROTTLED_PAUSE,
        Setback::Other => FIRST_PAUSE,
    };
    let ceiling = first.saturating_mul(2u32.saturating_pow(earlier_failures));
    if ceiling > STEADY_PAUSE {
        return STEADY_PAUSE.mul_f64(0.75 + chance / 2.0);
    }
    ceiling.mul_f64(0.5 + chance / 2.0)
}
