//! The microkernel.
//!
//! The taps of one kernel column read the same rows for neighbouring results, so three of them need
//! 10 loads for 24 multiply-adds.

#![allow(unsafe_code)]

use crate::copy::vector_starts;
use crate::simd::Simd;
use crate::unroll::unroll;

/// The taps of a kernel that lie above each other.
pub(super) struct KernelColumn<T, const TAPS: usize> {
    /// Of the entry that the first reads for the first result of a plane.
    pub offset: usize,
    pub weights: [T; TAPS],
}

/// The padded rows that a band of results reads.
pub(super) struct Band<'a, T, const TAPS: usize> {
    pub entries: &'a [T],
    /// Entries from one row to the next.
    pub pitch: usize,
    pub columns: &'a [KernelColumn<T, TAPS>],
}

/// Fills `results` with `ROWS` rows, each at least one vector long.
pub(super) fn convolve_band<S: Simd, const TAPS: usize, const ROWS: usize>(
    simd: S,
    band: Band<S::Elem, TAPS>,
    results: &mut [S::Elem],
) {
    let width = results.len() / ROWS;
    assert!(width >= S::LANES);
    simd.vectorize(
        #[inline(always)]
        move || {
            for x in vector_starts::<S>(width) {
                let mut sums = [simd.zero(); ROWS];
                for column in band.columns {
                    add_column(
                        simd,
                        &band.entries[column.offset + x..],
                        band.pitch,
                        &column.weights,
                        &mut sums,
                    );
                }
                for (row, &sum) in sums.iter().enumerate() {
                    // SAFETY: `results` holds `ROWS` rows of `width`, and the vector ends within
                    // one by the check above.
                    unsafe {
                        results
                            .as_mut_ptr()
                            .add(row * width + x)
                            .cast::<S::Vector>()
                            .write_unaligned(sum)
                    };
                }
            }
        },
    );
}

#[inline(always)]
fn add_column<S: Simd, const TAPS: usize, const ROWS: usize>(
    simd: S,
    window: &[S::Elem],
    pitch: usize,
    weights: &[S::Elem; TAPS],
    sums: &mut [S::Vector; ROWS],
) {
    assert!(pitch.saturating_mul(ROWS + TAPS - 2).saturating_add(S::LANES) <= window.len());
    let mut vectors = [simd.zero(); TAPS];
    for tap in 0..TAPS {
        vectors[tap] = simd.splat(weights[tap]);
    }
    const { assert!(ROWS + TAPS - 1 <= 13) };
    unroll!(ROW in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12] => {
        // SAFETY: even the last row that it reads is in bounds, by the check above.
        unsafe { add_row::<S, TAPS, ROWS, ROW>(simd, window, pitch, &vectors, sums) }
    });
}

/// Adds row `ROW` of `window` to each sum that reads it.
///
/// # Safety
///
/// A vector must be readable at the start of each of the first `ROWS + TAPS - 1` rows.
#[inline(always)]
unsafe fn add_row<S: Simd, const TAPS: usize, const ROWS: usize, const ROW: usize>(
    simd: S,
    window: &[S::Elem],
    pitch: usize,
    weights: &[S::Vector; TAPS],
    sums: &mut [S::Vector; ROWS],
) {
    if ROW < ROWS + TAPS - 1 {
        // SAFETY: the caller's contract.
        let values =
            unsafe { window.as_ptr().add(pitch * ROW).cast::<S::Vector>().read_unaligned() };
        for tap in 0..TAPS {
            if (tap..tap + ROWS).contains(&ROW) {
                sums[ROW - tap] = simd.mul_add(weights[tap], values, sums[ROW - tap]);
            }
        }
    }
}
