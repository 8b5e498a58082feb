//! Keeps a failure that repeats from filling the journal.

use crate::report;
use anyhow::Result;
use std::cell::RefCell;

/// Follows the results of one repeated task, so that a failure is logged only when its cause changes.
#[derive(Default)]
pub struct FailureLog {
    /// Why the last attempt failed. `None` if it succeeded.
    last_cause: RefCell<Option<String>>,
}

impl FailureLog {
    /// Returns the value of a success. A failure with a new cause is logged as "cannot `what`".
    pub fn check<T>(&self, what: &str, result: Result<T>) -> Option<T> {
        if let Some(cause) = self.new_cause(&result) {
            tracing::warn!("cannot {what}, and will try again: {cause}");
        }
        result.ok()
    }

    /// Notes a result, and returns its cause if it is a failure and differs from the result before it.
    pub fn new_cause<T>(&self, result: &Result<T>) -> Option<String> {
        let cause = result.as_ref().err().map(report::describe);
        let last_cause = self.last_cause.replace(cause.clone());
        if cause == last_cause { None } else { cause }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cause_is_new_after_another_cause_or_a_success() {
        let log = FailureLog::default();
        let fail = |cause: &str| log.new_cause::<()>(&Err(anyhow::anyhow!("{cause}")));
        assert_eq!(fail("refused").as_deref(), Some("refused"));
        assert_eq!(fail("refused"), None);
        assert_eq!(fail("reset").as_deref(), Some("reset"));
        assert_eq!(log.new_cause(&Ok(())), None);
        assert_eq!(fail("reset").as_deref(), Some("reset"));
    }
}
