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
/// After this long a helper goes back to the pool, whose other work would otherwise never run.
const TURN: Duration = Duration::from_millis(10);

thread_local! {
    static BOARD: Arc<Board> = Arc::default();
}

/// Where one calling thread posts its calls for its helpers.
#[derive(Default)]
struct Board {
    latest: Mutex<Option<Arc<Call>>>,
    /// How many calls were posted so far.
    postings: AtomicUsize,
    /// The helpers that will see the next call: those in the pool's queue, and those that watch.
    ready: AtomicUsize,
}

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
        BOARD.try_with(Arc::clone).unwrap_or_default().post(&call);
        work(0);
    });
    call.close();
    if let Some(panic) = lock(&call.panic).take() {
        resume_unwind(panic);
    }
}

impl Board {
    fn post(self: Arc<Self>, call: &Arc<Call>) {
        // A caller inside a pool has put that pool's threads to work by itself.
        let watches = rayon::current_thread_index().is_none() && Effect::WatchingThreads.is_on();
        let turn = if watches { TURN } else { Duration::ZERO };
        *lock(&self.latest) = Some(call.clone());
        self.postings.fetch_add(1, Ordering::SeqCst);
        for _ in self.ready.load(Ordering::SeqCst)..call.helpers {
            self.ready.fetch_add(1, Ordering::SeqCst);
            let board = self.clone();
            rayon::spawn(move || board.serve(turn));
        }
    }

    /// Helps with the latest call, and for one `turn` with each that follows within [`POLL`].
    fn serve(&self, turn: Duration) {
        let start = Instant::now();
        let mut seen = 0;
        loop {
            // A caller posts before it counts, so it either misses this helper or is seen by it.
            self.ready.fetch_sub(1, Ordering::SeqCst);
            let postings = self.postings.load(Ordering::SeqCst);
            if postings == seen {
                return;
            }
            seen = postings;
            let stays = start.elapsed() < turn;
            let call = lock(&self.latest).clone().expect("a posted call");
            // Counted before the caller can go on, so that its next call wakes no further thread.
            call.help(|| _ = self.ready.fetch_add(usize::from(stays), Ordering::SeqCst));
            if !stays {
                return;
            }
            poll(|| self.postings.load(Ordering::SeqCst) != seen);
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
    use std::sync::atomic::AtomicBool;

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
    fn a_stream_of_calls_lets_the_pools_other_work_run() {
        let is_done = AtomicBool::new(false);
        let call = || run_with_helpers(rayon::current_num_threads(), &|_| ());
        (0..1000).for_each(|_| call());
        std::thread::scope(|scope| {
            scope.spawn(|| {
                rayon::broadcast(|_| ());
                is_done.store(true, Ordering::SeqCst);
            });
            for calls in 0.. {
                assert!(calls < 10_000_000, "the helpers never went back to the pool");
                if is_done.load(Ordering::SeqCst) {
                    break;
                }
                call();
            }
        });
    }

    #[test]
    fn helpers_do_not_pile_up_while_the_pool_is_busy() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        let queued = pool.install(|| {
            (0..100).for_each(|_| run_with_helpers(3, &|_| ()));
            BOARD.with(Arc::strong_count) - 1
        });
        assert_eq!(queued, 3);
    }

    #[test]
    fn a_call_keeps_its_helpers_while_another_thread_calls() {
        let both_here = Barrier::new(2);
        let arrivals = AtomicUsize::new(0);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while arrivals.load(Ordering::SeqCst) < 40 {
                    run_with_helpers(1, &|_| ());
                }
            });
            for _ in 0..20 {
                run_with_helpers(1, &|_| {
                    both_here.wait();
                    arrivals.fetch_add(1, Ordering::SeqCst);
                });
            }
        });
        assert_eq!(arrivals.into_inner(), 40);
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
