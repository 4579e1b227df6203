//! Hands tasks to the calling thread and rayon's pool.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use crate::context::Context;
use crate::copy::finish_streams;
use crate::helpers::run_with_helpers;

/// Multiply-adds that take as long as one value's trip from or to memory.
pub(crate) const MEMORY: f64 = 16.0;
/// Each thread past this many may hold more scratch, as `docs/limits.md` promises.
const THREADS_WITHIN_BUDGET: usize = 16;
const FURTHER_THREAD_BYTES: usize = 4 << 20;

/// How a kernel shares out its arithmetic.
#[derive(Clone, Copy, Debug)]
pub struct Sharing {
    /// The threads that may work at once.
    pub threads: usize,
    /// The tasks that they share before they next wait for each other. All are about as large.
    pub tasks: usize,
}

/// The threads that share some tasks.
#[derive(Clone, Copy)]
pub(crate) struct Workers {
    count: usize,
    /// The scratch that each holds.
    bytes: usize,
    /// The most that they may hold together.
    budget: usize,
}

impl Workers {
    /// As many as `multiply_adds` of work keep busy.
    pub(crate) fn for_work(context: &Context, multiply_adds: f64) -> Self {
        let further_threads = context.threads.saturating_sub(THREADS_WITHIN_BUDGET);
        let budget = context.tuning.threads_bytes + further_threads * FURTHER_THREAD_BYTES;
        let busy = (multiply_adds / context.tuning.work_per_thread) as usize;
        Self { count: context.threads, bytes: 0, budget }.at_most(busy)
    }

    /// As many as are kept busy by moving this many `values` from or to memory.
    pub(crate) fn for_moving(context: &Context, values: usize) -> Self {
        Self::for_work(context, MEMORY * values as f64)
    }

    /// As many of these as the scratch limit allows, when each needs `bytes`.
    pub(crate) fn with_scratch(self, bytes: usize) -> Self {
        Self { bytes, ..self }.at_most(self.budget / bytes.max(1))
    }

    /// The scratch that they hold together.
    pub(crate) fn scratch_bytes(self) -> usize {
        self.count * self.bytes
    }

    pub(crate) fn sharing(self, tasks: usize) -> Sharing {
        Sharing { threads: self.count, tasks }
    }

    pub(crate) fn count(self) -> usize {
        self.count
    }

    fn at_most(self, count: usize) -> Self {
        Self { count: self.count.min(count).max(1), ..self }
    }

    /// Enough tasks that the last one to finish does not leave the others idle for long.
    pub(crate) fn balanced_tasks(self) -> usize {
        if self.count == 1 { 1 } else { 12 * self.count }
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
        let helpers = self.at_most(tasks.len()).count - 1;
        let tasks = Mutex::new(tasks);
        let next = || tasks.lock().unwrap_or_else(PoisonError::into_inner).next();
        run_with_helpers(helpers, &|_| {
            let mut own = None;
            while let Some(task) = next() {
                run(own.get_or_insert_with(&state), task);
            }
            finish_streams();
        });
    }

    /// As [`Self::for_each_with`], for the tasks `0..count`.
    ///
    /// Each thread goes through a stretch of them in order, and then helps with the others' stretches.
    /// So it can fetch ahead for its next task, and takes no lock.
    pub(crate) fn for_each_index<W>(
        self,
        count: usize,
        state: impl Fn() -> W + Sync,
        run: impl Fn(&mut W, usize) + Sync,
    ) {
        let threads = self.at_most(count).count;
        let start = |thread: usize| count / threads * thread + thread.min(count % threads);
        let cursors: Vec<_> = (0..threads).map(|thread| Cursor(start(thread).into())).collect();
        run_with_helpers(threads - 1, &|thread| {
            let mut own = None;
            for owner in (thread..threads).chain(0..thread) {
                let indices =
                    std::iter::repeat_with(|| cursors[owner].0.fetch_add(1, Ordering::Relaxed));
                for index in indices.take_while(|&index| index < start(owner + 1)) {
                    run(own.get_or_insert_with(&state), index);
                }
            }
            finish_streams();
        });
    }
}

/// The next task of one stretch, on a cache line of its own.
#[repr(align(128))]
struct Cursor(AtomicUsize);
