//! Runs one function on the calling thread and on some of rayon's.
//!
//! Waking a thread takes as long as a small layer does. So the caller starts at once, never waits for
//! a helper that has not begun, and a helper that is done watches for the next call before it sleeps.

#![allow(unsafe_code)]

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};
use std::time::{Duration, Instant};

use crate::effects::Effect;

/// How long a thread polls before it sleeps. Waking it up again takes a good part of that.
const POLL: Duration = Duration::from_micros(200);

/// The latest call on the global pool.
static POSTED: Mutex<Option<Arc<Call>>> = Mutex::new(None);
/// How many calls were posted so far.
static POSTINGS: AtomicUsize = AtomicUsize::new(0);
/// The threads that will see the next call without being woken.
static WATCHING: AtomicUsize = AtomicUsize::new(0);

/// It is given the number of its thread, which is 0 for the caller's.
type Work<'a> = &'a (dyn Fn(usize) + Sync);

struct Call {
    /// A helper holds this lock while it works. The caller empties it before the work's borrow ends.
    work: RwLock<Option<Work<'static>>>,
    helpers: usize,
    arrived: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// Calls `work` here, and on up to `helpers` other threads. Any one call must be able to do all of it.
pub(crate) fn run_with_helpers(helpers: usize, work: Work) {
    if helpers == 0 {
        return work(0);
    }
    // SAFETY: `close` takes the reference back before this function ends, and `attempt` keeps a panic
    // from skipping that. A helper uses the reference only under the lock that `close` waits for.
    let lent = unsafe { std::mem::transmute::<Work, Work<'static>>(work) };
    let call = Arc::new(Call {
        work: RwLock::new(Some(lent)),
        helpers,
        arrived: 0.into(),
        panic: Mutex::new(None),
    });
    call.attempt(|| {
        invite(&call);
        work(0);
    });
    call.close();
    if let Some(panic) = lock(&call.panic).take() {
        resume_unwind(panic);
    }
}

fn invite(call: &Arc<Call>) {
    // A caller inside a pool of its own must get no help from another.
    let watches = rayon::current_thread_index().is_none() && Effect::WatchingThreads.is_on();
    let mut asleep = call.helpers;
    if watches {
        *lock(&POSTED) = Some(call.clone());
        POSTINGS.fetch_add(1, Ordering::SeqCst);
        asleep = asleep.saturating_sub(WATCHING.load(Ordering::SeqCst));
    }
    for _ in 0..asleep {
        let call = call.clone();
        rayon::spawn(move || if watches { watch() } else { call.help(|| ()) });
    }
}

/// Helps with the posted call, and with each that follows within [`POLL`].
fn watch() {
    loop {
        let seen = POSTINGS.load(Ordering::SeqCst);
        let call = lock(&POSTED).clone().expect("a posted call");
        // Counted before the caller can go on, so that its next call wakes no further thread.
        call.help(|| _ = WATCHING.fetch_add(1, Ordering::SeqCst));
        poll(|| POSTINGS.load(Ordering::SeqCst) != seen);
        WATCHING.fetch_sub(1, Ordering::SeqCst);
        if POSTINGS.load(Ordering::SeqCst) == seen {
            return;
        }
    }
}

impl Call {
    /// Works, unless it is too late or there are enough helpers. Then it calls `before_leaving`.
    fn help(&self, before_leaving: impl FnOnce()) {
        let number = 1 + self.arrived.fetch_add(1, Ordering::Relaxed);
        let work = self.work.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(work) = work.filter(|_| number <= self.helpers) {
            self.attempt(|| work(number));
        }
        before_leaving();
    }

    /// Keeps the first panic for the caller.
    fn attempt(&self, work: impl FnOnce()) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(work)) {
            lock(&self.panic).get_or_insert(panic);
        }
    }

    /// Waits for the helpers that are at work, and turns away all later ones.
    fn close(&self) {
        poll(|| self.work.try_write().is_ok());
        *self.work.write().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

/// Returns once the condition holds, or after [`POLL`].
fn poll(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() && start.elapsed() < POLL {
        std::thread::yield_now();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    fn in_a_pool(test: impl FnOnce() + Send) {
        rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap().install(test);
    }

    #[test]
    fn each_helper_gets_a_number_of_its_own() {
        let all_here = Barrier::new(3);
        let numbers = Mutex::new(Vec::new());
        in_a_pool(|| {
            run_with_helpers(2, &|number| {
                all_here.wait();
                lock(&numbers).push(number);
            });
        });
        lock(&numbers).sort();
        assert_eq!(*lock(&numbers), [0, 1, 2]);
    }

    #[test]
    #[should_panic(expected = "in a helper")]
    fn a_helpers_panic_reaches_the_caller() {
        let both_here = Barrier::new(2);
        in_a_pool(|| {
            run_with_helpers(1, &|number| {
                both_here.wait();
                assert!(number == 0, "in a helper");
            });
        });
    }

    #[test]
    fn no_helper_is_at_work_once_the_call_has_returned() {
        let at_work = AtomicUsize::new(0);
        for _ in 0..5000 {
            run_with_helpers(3, &|_| {
                at_work.fetch_add(1, Ordering::SeqCst);
                std::thread::yield_now();
                at_work.fetch_sub(1, Ordering::SeqCst);
            });
            assert_eq!(at_work.load(Ordering::SeqCst), 0);
        }
    }
}
