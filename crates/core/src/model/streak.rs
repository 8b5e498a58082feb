//! The rule that `wait` and `apply` share: so many successes in a row.

/// Counts successes in a row, so that one lucky answer from a flapping service does not pass for health.
pub struct Streak {
    needed: u32,
    seen: u32,
}

impl Streak {
    pub fn new(needed: u32) -> Self {
        Self { needed, seen: 0 }
    }

    /// A failure starts the count again.
    pub fn record(&mut self, success: bool) {
        self.seen = if success { self.seen.saturating_add(1) } else { 0 };
    }

    /// True from the start when no success is needed.
    pub fn is_met(&self) -> bool {
        self.seen >= self.needed
    }

    /// Whether the latest attempt succeeded.
    pub fn has_begun(&self) -> bool {
        self.seen > 0
    }
}

impl std::fmt::Display for Streak {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} of {} successes in a row", self.seen, self.needed)
    }
}
