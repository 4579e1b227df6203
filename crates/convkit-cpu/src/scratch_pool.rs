//! The buffers that are kept between calls. Each thread has a shelf, so that they do not queue for a lock.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::effects::Effect;

/// The most that stays allocated while no kernel runs.
const IDLE_BYTES: usize = 32 << 20;
/// Bounds the search in [`take`].
const SHELF_BUFFERS: usize = 128;

/// Oldest first.
type Shelf = Vec<Vec<u8>>;

static SHELVES: [Mutex<Shelf>; 64] = [const { Mutex::new(Vec::new()) }; _];
/// On all the shelves.
static BYTES: AtomicUsize = AtomicUsize::new(0);

/// Threads outside a pool share the first shelf.
fn own_shelf() -> usize {
    rayon::current_thread_index().map_or(0, |index| 1 + index % (SHELVES.len() - 1))
}

fn shelf(index: usize) -> MutexGuard<'static, Shelf> {
    SHELVES[index].lock().unwrap_or_else(PoisonError::into_inner)
}

fn remove(shelf: &mut Shelf, index: usize) -> Vec<u8> {
    BYTES.fetch_sub(shelf[index].len(), Ordering::Relaxed);
    shelf.remove(index)
}

/// This thread's latest buffer of one of these `lengths`.
pub(crate) fn take(lengths: RangeInclusive<usize>) -> Option<Vec<u8>> {
    let mut shelf = shelf(own_shelf());
    let index = shelf.iter().rposition(|buffer| lengths.contains(&buffer.len()))?;
    Some(remove(&mut shelf, index))
}

/// Keeps `buffer`, if need be in place of the oldest ones on the fullest shelves.
pub(crate) fn give(buffer: Vec<u8>) {
    if buffer.len() > IDLE_BYTES || !Effect::ScratchPool.is_on() {
        return;
    }
    let mut own = shelf(own_shelf());
    BYTES.fetch_add(buffer.len(), Ordering::Relaxed);
    own.push(buffer);
    if own.len() > SHELF_BUFFERS {
        remove(&mut own, 0);
    }
    drop(own);
    while BYTES.load(Ordering::Relaxed) > IDLE_BYTES {
        let bytes = |&index: &usize| shelf(index).iter().map(Vec::len).sum::<usize>();
        let mut fullest = shelf((0..SHELVES.len()).max_by_key(bytes).unwrap_or(0));
        if !fullest.is_empty() {
            remove(&mut fullest, 0);
        }
    }
}

/// Frees the scratch that the kernels keep between calls.
pub(crate) fn release_scratch() {
    for index in 0..SHELVES.len() {
        for buffer in std::mem::take(&mut *shelf(index)) {
            BYTES.fetch_sub(buffer.len(), Ordering::Relaxed);
        }
    }
}
