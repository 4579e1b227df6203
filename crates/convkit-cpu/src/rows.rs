//! Moves rows that are too short to be worth a call to `memcpy`, and fetches rows ahead of use.

#![allow(unsafe_code)]

use crate::simd::Simd;

/// Copies `values` to `destination`. The last vector overlaps the one before it.
///
/// # Safety
///
/// `destination` must be writable for `values.len()` elements, none of them in `values`.
#[inline(always)]
pub(crate) unsafe fn copy_to<S: Simd>(values: &[S::Elem], destination: *mut S::Elem) {
    /// # Safety
    ///
    /// As above, and `values` is at least one `Piece` long.
    #[inline(always)]
    unsafe fn in_pieces<T, Piece>(values: &[T], destination: *mut T) {
        let piece = size_of::<Piece>() / size_of::<T>();
        for i in 0..values.len().div_ceil(piece) {
            let at = (i * piece).min(values.len() - piece);
            // SAFETY: `at + piece <= values.len()`.
            unsafe {
                let loaded = values.as_ptr().add(at).cast::<Piece>().read_unaligned();
                destination.add(at).cast::<Piece>().write_unaligned(loaded);
            }
        }
    }
    // SAFETY: the caller's contract, and each arm's piece fits the length.
    unsafe {
        match values.len() {
            len if len >= S::LANES => in_pieces::<_, S::Vector>(values, destination),
            4.. => in_pieces::<_, [S::Elem; 4]>(values, destination),
            _ => in_pieces::<_, S::Elem>(values, destination),
        }
    }
}

/// Fills `row` with every `step`th element of `source`.
#[inline(always)]
pub(crate) fn gather<S: Simd>(simd: S, row: &mut [S::Elem], source: &[S::Elem], step: usize) {
    let len = row.len();
    if step == 1 {
        // SAFETY: `row` is `len` long and borrowed apart from `source`.
        unsafe { copy_to::<S>(&source[..len], row.as_mut_ptr()) };
    } else if step == 2 && len >= S::LANES && source.len() >= 2 * len {
        for vector in 0..len.div_ceil(S::LANES) {
            let at = (vector * S::LANES).min(len - S::LANES);
            let pairs = &source[2 * at..][..2 * S::LANES];
            simd.store(
                &mut row[at..],
                simd.even_lanes(simd.load(pairs), simd.load(&pairs[S::LANES..])),
            );
        }
    } else {
        for (i, slot) in row.iter_mut().enumerate() {
            *slot = source[i * step];
        }
    }
}

/// Adds `row` to every `step`th element of `sums`.
#[inline(always)]
pub(crate) fn add_row<S: Simd>(simd: S, sums: &mut [S::Elem], row: &[S::Elem], step: usize) {
    if step == 1 && row.len() >= S::LANES {
        let sums = &mut sums[..row.len()];
        let last = row.len() - S::LANES;
        // It overlaps the vector before it, so it is summed before that one is stored.
        let tail = simd.add(simd.load(&sums[last..]), simd.load(&row[last..]));
        for (sums, values) in sums.chunks_exact_mut(S::LANES).zip(row.chunks_exact(S::LANES)) {
            simd.store(sums, simd.add(simd.load(sums), simd.load(values)));
        }
        simd.store(&mut sums[last..], tail);
    } else {
        for (i, &value) in row.iter().enumerate() {
            sums[i * step] += value;
        }
    }
}

const CACHE_LINE: usize = 64;

/// Starts fetching `len` elements from `values[at]` into the cache. Any range is harmless.
#[inline(always)]
pub(crate) fn prefetch<T>(values: *const [T], at: usize, len: usize) {
    let first = values.cast::<T>().wrapping_add(at).cast::<i8>();
    for line in 0..(len * size_of::<T>()).div_ceil(CACHE_LINE) {
        prefetch_line(first.wrapping_add(line * CACHE_LINE));
    }
}

#[inline(always)]
fn prefetch_line(_address: *const i8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_address);
    }
}

/// Rows of memory that are prefetched a little at a time, so that the wait hides behind arithmetic.
#[derive(Default)]
pub(crate) struct Region {
    row: *const i8,
    rows_left: usize,
    row_bytes: usize,
    pitch_bytes: usize,
    fetched: usize,
}

impl Region {
    pub(crate) fn new<T>(first: *const T, [rows, len]: [usize; 2], pitch: usize) -> Self {
        let [row_bytes, pitch_bytes] = [len, pitch].map(|elements| elements * size_of::<T>());
        Self { row: first.cast(), rows_left: rows, row_bytes, pitch_bytes, fetched: 0 }
    }

    /// Starts fetching the next `bytes`, if any are left.
    #[inline(always)]
    pub(crate) fn fetch(&mut self, bytes: usize) {
        if self.rows_left > 0 {
            for line in 0..bytes.div_ceil(CACHE_LINE) {
                prefetch_line(self.row.wrapping_add(self.fetched + line * CACHE_LINE));
            }
            self.fetched += bytes;
            if self.fetched >= self.row_bytes {
                self.row = self.row.wrapping_add(self.pitch_bytes);
                (self.rows_left, self.fetched) = (self.rows_left - 1, 0);
            }
        }
    }
}
