//! The microkernels: rows of weights times a panel, and times one column.
//!
//! Each checks its operands' bounds once, and then runs unchecked.

#![allow(unsafe_code)]
// Index loops over small arrays are what the compiler reliably unrolls into registers.
#![allow(clippy::needless_range_loop)]

use std::ops::Range;

use bytemuck::cast_slice_mut;

use crate::fetch_queue::{FetchQueue, Meanwhile};
use crate::index::{Index, Listed, Matrix, Strided};
use crate::microkernel::{Store, starts, store_tile};
use crate::pieces::for_each_piece;
use crate::simd::Simd;

/// Vectors across a full tile. Three would spill on AVX2, and on NEON, which holds each weight in a register.
pub(super) const fn tile_vectors<S: Simd>() -> usize {
    if size_of::<S::Vector>() == 64 { 3 } else { 2 }
}

/// Rows of a full tile.
pub(super) const fn tile_rows<S: Simd>() -> usize {
    if S::REGISTERS >= 32 { 8 } else { 6 }
}

/// Rows of the tile that takes what full ones leave.
const SHORT_ROWS: usize = 4;

/// Rows of weights, each of which is one run of a sum's terms.
#[derive(Clone, Copy)]
pub(super) struct Weights<'a, T> {
    pub data: &'a [T],
    pub rows: Strided,
}

/// Sums with a row for each row of weights.
pub(super) struct Sums<'a, V> {
    pub data: &'a mut [V],
    /// Vectors from one row to the next.
    pub pitch: usize,
    pub store: Store,
}

/// `sums(r, v) (+)= sum over k of weights(r, k) * vector at panel(v, k)`.
///
/// It works through `fetches` meanwhile.
pub(super) fn multiply<S: Simd>(
    simd: S,
    weights: Weights<S::Elem>,
    panel: Matrix<S::Elem, Strided, Listed>,
    sums: &mut Sums<S::Vector>,
    fetches: &mut FetchQueue,
) {
    let mut product = Product { simd, weights, panel, sums, fetches };
    if const { tile_vectors::<S>() == 3 } {
        product.run::<8, 3>();
    } else if const { tile_rows::<S>() == 8 } {
        product.run::<8, 2>();
    } else {
        product.run::<6, 2>();
    }
}

/// The operands of [`multiply`].
struct Product<'a, 'b, S: Simd> {
    simd: S,
    weights: Weights<'a, S::Elem>,
    panel: Matrix<'a, S::Elem, Strided, Listed<'a>>,
    sums: &'a mut Sums<'b, S::Vector>,
    fetches: &'a mut FetchQueue,
}

impl<S: Simd> Product<'_, '_, S> {
    /// With full tiles of `R` rows and `V` vectors.
    #[inline(always)]
    fn run<const R: usize, const V: usize>(&mut self) {
        let [rows, vectors] = [self.weights.rows.len, self.panel.outer.len];
        let wide = match vectors % V {
            // Four vectors are two tiles of two, since a tile of one waits for its loads.
            1 if V == 3 && vectors > 1 => vectors - 4,
            rest => vectors - rest,
        };
        let tall = match rows % R {
            rest if rest > SHORT_ROWS => rows,
            // Two short tiles waste fewer rows than a full one and a short one.
            rest if rest > 0 && rows > R && R + rest <= 2 * SHORT_ROWS => rows - rest - R,
            rest => rows - rest,
        };
        self.cover::<R, V>(0..tall, wide);
        self.cover::<SHORT_ROWS, V>(tall..rows, wide);
    }

    /// Computes some `rows` in tiles of `R`. The first `wide` vectors are in tiles of `V`.
    #[inline(always)]
    fn cover<const R: usize, const V: usize>(&mut self, rows: Range<usize>, wide: usize) {
        let count = self.panel.outer.len;
        for row in rows.step_by(R) {
            if wide > 0 {
                self.tiles::<R, V>(row, 0..wide);
            }
            match count - wide {
                0 => {}
                1 => self.tiles::<R, 1>(row, wide..count),
                _ => self.tiles::<R, 2>(row, wide..count),
            }
        }
    }

    /// Up to `R` rows from `row` on, and some `vectors`, `V` at a time.
    #[inline(always)]
    fn tiles<const R: usize, const V: usize>(&mut self, row: usize, vectors: Range<usize>) {
        let Self { simd, weights, panel, .. } = *self;
        let Sums { pitch, store, .. } = *self.sums;
        let count = R.min(weights.rows.len - row);
        let entries = &panel.data[vectors.start * S::LANES..];
        assert!(panel.depth.bound().saturating_add(vectors.len() * S::LANES) <= entries.len());
        assert!(weights.rows.bound().saturating_add(panel.depth.len()) <= weights.data.len());
        let slots =
            &mut self.sums.data[row * pitch..][vectors.start..(count - 1) * pitch + vectors.end];
        let fetches = &mut *self.fetches;
        simd.vectorize(
            #[inline(always)]
            move || {
                let rows = starts::<_, R>(weights.data, weights.rows, row);
                for first in (0..vectors.len() / V).map(|tile| tile * V) {
                    // SAFETY: both operands were checked above, for all the vectors.
                    let tile = unsafe {
                        tile_sums::<S, R, V>(
                            simd,
                            rows,
                            entries.as_ptr().add(first * S::LANES),
                            panel.depth,
                            fetches,
                        )
                    };
                    // SAFETY: `slots` holds all the vectors of each of `count` rows.
                    unsafe {
                        store_tile(simd, tile, count, (slots.as_mut_ptr().add(first), pitch), store)
                    };
                }
            },
        );
    }
}

/// # Safety
///
/// Each of `rows` must hold a weight for each step of `depth`, and `entries` must hold `V` vectors at
/// each of its offsets.
#[inline(always)]
unsafe fn tile_sums<S: Simd, const R: usize, const V: usize>(
    simd: S,
    rows: [*const S::Elem; R],
    entries: *const S::Elem,
    depth: Listed,
    fetches: &mut FetchQueue,
) -> [[S::Vector; V]; R] {
    let mut tile = [[simd.zero(); V]; R];
    fetches.between(
        depth.len(),
        #[inline(always)]
        |k| {
            // SAFETY: the caller's contract, and `k` is a step of the depth.
            let vectors = unsafe {
                entries.add(depth.at_unchecked(k)).cast::<[S::Vector; V]>().read_unaligned()
            };
            for r in 0..R {
                // SAFETY: as above.
                let weight = simd.splat(unsafe { *rows[r].add(k) });
                for v in 0..V {
                    tile[r][v] = simd.mul_add(weight, vectors[v], tile[r][v]);
                }
            }
        },
    );
    tile
}

/// `element cell of sums(r) (+)= sum over k of weights(r, k) * column[k]`.
pub(super) fn multiply_column<S: Simd>(
    simd: S,
    weights: Weights<S::Elem>,
    column: &[S::Elem],
    sums: &mut Sums<S::Vector>,
    cell: usize,
) {
    const R: usize = 8;
    assert!(weights.rows.bound().saturating_add(column.len()) <= weights.data.len());
    simd.vectorize(
        #[inline(always)]
        move || {
            for row in (0..weights.rows.len).step_by(R) {
                let rows = starts::<_, R>(weights.data, weights.rows, row);
                let mut products = [simd.zero(); R];
                for_each_piece::<S>(
                    column.len(),
                    #[inline(always)]
                    |piece| {
                        let values = piece.load(simd, column);
                        for r in 0..R {
                            // SAFETY: every row is as long as the column, by the check above.
                            let weights =
                                unsafe { std::slice::from_raw_parts(rows[r], column.len()) };
                            products[r] =
                                simd.mul_add(piece.load(simd, weights), values, products[r]);
                        }
                    },
                );
                for r in 0..R {
                    if row + r < weights.rows.len {
                        let sum = &mut cast_slice_mut::<_, S::Elem>(
                            &mut sums.data[(row + r) * sums.pitch..],
                        )[cell];
                        let product = simd.sum_lanes(products[r]);
                        *sum = if sums.store == Store::Add { *sum + product } else { product };
                    }
                }
            }
        },
    );
}
