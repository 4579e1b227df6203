//! Hands tasks to the calling thread and rayon's pool.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::output::finish_streams;

/// Scratch that the workers of one call may hold together.
const WORKER_SCRATCH_BYTES: usize = 24 << 20;
/// Multiply-adds that take about as long as waking a thread.
const WORK_PER_WAKE_UP: f64 = 1e6;
/// How long the caller polls for its helpers before it sleeps; waking up again takes about as long.
const POLL: Duration = Duration::from_micros(200);

/// How many threads may share one call.
#[derive(Clone, Copy)]
pub(crate) struct Workers(usize);

impl Workers {
    /// As many as `multiply_adds` of work keep busy.
    pub(crate) fn for_work(multiply_adds: f64) -> Self {
        Self(rayon::current_num_threads()).at_most((multiply_adds / WORK_PER_WAKE_UP) as usize)
    }

    /// As many of these as the scratch limit allows, when each needs `bytes`.
    pub(crate) fn with_scratch(self, bytes: usize) -> Self {
        self.at_most(WORKER_SCRATCH_BYTES / bytes.max(1))
    }

    fn at_most(self, count: usize) -> Self {
        Self(self.0.min(count).max(1))
    }

    /// Enough tasks that the last one to finish does not leave the others idle for long.
    pub(crate) fn balanced_tasks(self) -> usize {
        if self.0 == 1 { 1 } else { 12 * self.0 }
    }

    /// Runs every task once, in any order.
    pub(crate) fn for_each<T>(
        self,
        tasks: impl ExactSizeIterator<Item = T> + Send,
        run: impl Fn(T) + Sync,
    ) {
        self.for_each_with(tasks, || (), |(), task| run(task));
    }

    /// As [`Self::for_each`], with one `state` for each thread that gets a task.
    pub(crate) fn for_each_with<T, W>(
        self,
        tasks: impl ExactSizeIterator<Item = T> + Send,
        state: impl Fn() -> W + Sync,
        run: impl Fn(&mut W, T) + Sync,
    ) {
        let helpers = self.at_most(tasks.len()).0 - 1;
        let tasks = Mutex::new(tasks);
        let next = || tasks.lock().unwrap_or_else(PoisonError::into_inner).next();
        run_with_helpers(helpers, &|| {
            let mut own = None;
            while let Some(task) = next() {
                run(own.get_or_insert_with(&state), task);
            }
            finish_streams();
        });
    }
}

/// The caller works too: it is already running, while the pool's threads must first wake up.
fn run_with_helpers(helpers: usize, work: &(dyn Fn() + Sync)) {
    if helpers == 0 {
        return work();
    }
    let running = AtomicUsize::new(helpers);
    rayon::in_place_scope(|scope| {
        for _ in 0..helpers {
            scope.spawn(|_| {
                work();
                running.fetch_sub(1, Ordering::Relaxed);
            });
        }
        work();
        let idle = Instant::now();
        while running.load(Ordering::Relaxed) > 0 && idle.elapsed() < POLL {
            std::thread::yield_now();
        }
    });
}
