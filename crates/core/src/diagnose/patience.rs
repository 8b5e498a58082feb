//! How long the checks of a live node may take.

use std::time::Duration;

/// With this much for each check, the whole of `doctor` ends within 10 s.
const USUAL_CHECK_LIMIT: Duration = Duration::from_secs(8);
/// However busy the machine is, the checks get at most so many times the usual.
const MOST_SLOWDOWN: f64 = 8.0;
/// Half of the shortest deadline, that of one request for metadata.
const MOST_TIME_NOT_LISTENING: Duration = Duration::from_secs(1);

/// The deadlines of one examination, which all grow with that of a whole check.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Patience {
    /// Each check is cut off after this.
    pub check: Duration,
}

impl Default for Patience {
    fn default() -> Self {
        Self { check: USUAL_CHECK_LIMIT }
    }
}

impl Patience {
    /// The usual deadlines, stretched by the number of processes that want each core. On a busy machine nodestrap
    /// itself is slow to read an answer, and must not take that for a silent service.
    ///
    /// `load_average` is the text of /proc/loadavg, such as `0.50 0.40 0.30 2/200 999`.
    pub fn under_load(load_average: &str, cores: usize) -> Self {
        let fields: Vec<&str> = load_average.split([' ', '/']).collect();
        let number_at = |place: usize| fields.get(place).and_then(|field| field.parse::<f64>().ok()).unwrap_or(0.0);
        let of_last_minute = number_at(0);
        // The average lags behind a load that has just begun. The count of running processes includes this one.
        let running_now = number_at(3) - 1.0;
        let slowdown = of_last_minute.max(running_now) / cores.max(1) as f64;
        Self { check: USUAL_CHECK_LIMIT.mul_f64(slowdown.clamp(1.0, MOST_SLOWDOWN)) }
    }

    /// The longest wait for one answer: of instance metadata, a credential plugin, the API server or kubelet. The usual
    /// 3 s are enough to tell that the metadata service's hop limit is too low.
    pub fn answer(self) -> Duration {
        self.check * 3 / 8
    }

    /// The longest wait for containerd to tell its settings.
    pub fn runtime(self) -> Duration {
        self.check * 5 / 8
    }

    /// The longest wait for the journal. It ends before its check does, which can then go on without the log.
    pub fn journal(self) -> Duration {
        self.check * 7 / 8
    }

    /// The longest wait for a program's `--version`.
    pub fn version(self) -> Duration {
        self.check / 4
    }
}

/// Whether a thread has worked, or waited for a core, for long enough to have missed an answer that came in time.
///
/// `schedstat` is the text of that file in /proc, which starts with those two times in nanoseconds.
pub fn was_held_up(schedstat: &str) -> bool {
    let nanoseconds = schedstat.split(' ').take(2).filter_map(|number| number.parse::<u64>().ok());
    nanoseconds.map(Duration::from_nanos).sum::<Duration>() > MOST_TIME_NOT_LISTENING
}
