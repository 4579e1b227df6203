//! How the work on sites is shared among threads.

/// Rows in one parallel task.
pub(super) const TASK_ROWS: usize = 4096;

/// Enters rayon's pool once for several parallel steps. From outside, each step would put the
/// caller to sleep and wake the workers again.
pub(super) fn in_pool<T: Send>(rows: usize, steps: impl FnOnce() -> T + Send) -> T {
    if rows > TASK_ROWS { rayon::scope(|_| steps()) } else { steps() }
}
