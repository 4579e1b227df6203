//! The microkernel of a forward pass: at each point, a block's tiles times one panel of weights.
//!
//! A tile's channels are the lanes of one vector, so every operand of a step is at a constant distance
//! from one pointer. That leaves the registers to a taller tile than the general kernel has.

#![allow(unsafe_code)]
// Index loops over small arrays are what the compiler reliably unrolls into registers.
#![allow(clippy::needless_range_loop)]

use super::layout::PointBuffer;
use crate::fetch_queue::{FetchQueue, Meanwhile};
use crate::microkernel::{Store, store_tile};
use crate::prefetch::prefetch;
use crate::simd::Simd;

/// A register tile has one, two or three times this many rows.
pub(super) const fn row_unit<S: Simd>() -> usize {
    if S::REGISTERS >= 32 { 4 } else { 2 }
}

/// Which operand is too large for the second-level cache, and so is fetched one point ahead.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Distant {
    Neither,
    Image,
    Weights,
}

/// `sums(point, tile, v) (+)= sum over k of image(point, tile, k) * weights(point, k, v)`.
pub(super) struct PointProducts<'a, V> {
    /// A buffer of width 1 for each vector of source channels.
    pub image: (&'a [V], PointBuffer),
    pub weights: (&'a [V], PointBuffer),
    pub sums: (&'a mut [V], PointBuffer),
    pub points: usize,
    /// A multiple of [`row_unit`].
    pub tiles: usize,
    pub sources: usize,
    /// Vectors of result channels: 1 or 2.
    pub width: usize,
    pub store: Store,
    pub distant: Distant,
}

impl<V> PointProducts<'_, V> {
    pub(super) fn run<S: Simd<Vector = V>>(self, simd: S, fetches: &mut FetchQueue) {
        match self.width {
            // NEON holds each scalar in a register, and in a taller tile of one vector the compiler spills them.
            1 if const { row_unit::<S>() == 4 && size_of::<S::Vector>() == 16 } => {
                multiply::<S, 1, 4, 4, 4>(simd, self, fetches)
            }
            1 if const { row_unit::<S>() == 4 && size_of::<S::Vector>() > 16 } => {
                multiply::<S, 1, 4, 8, 12>(simd, self, fetches)
            }
            _ if const { row_unit::<S>() == 4 } => multiply::<S, 2, 4, 8, 12>(simd, self, fetches),
            1 if const { row_unit::<S>() == 2 } => multiply::<S, 1, 2, 4, 6>(simd, self, fetches),
            _ if const { row_unit::<S>() == 2 } => multiply::<S, 2, 2, 4, 6>(simd, self, fetches),
            _ => unreachable!("a unit of 2 or 4 rows"),
        }
    }
}

/// In tiles of `W` vectors, and of `R1`, `R2` or `R3` rows.
fn multiply<S: Simd, const W: usize, const R1: usize, const R2: usize, const R3: usize>(
    simd: S,
    mut product: PointProducts<S::Vector>,
    fetches: &mut FetchQueue,
) {
    let PointProducts {
        image: (image, image_layout),
        weights: (weights, weights_layout),
        points,
        tiles,
        sources,
        ..
    } = product;
    let last_vector = (sources.div_ceil(S::LANES) - 1) * image_layout.len;
    assert!(tiles.is_multiple_of(R1) && image_layout.pitches.tile == 1);
    assert!(last_vector.saturating_add(image_layout.reach(points, tiles, 1)) <= image.len());
    assert!(weights_layout.reach(points, sources, W) <= weights.len());
    assert!(product.sums.1.reach(points, tiles, W) <= product.sums.0.len());
    simd.vectorize(
        #[inline(always)]
        move || {
            for point in 0..points {
                let mut first = 0;
                while first < tiles {
                    // SAFETY: all three operands were checked above, and each tile ends within `tiles`.
                    first += unsafe {
                        match (tiles - first) / R1 {
                            1 => multiply_tile::<S, R1, W>(
                                simd,
                                &mut product,
                                [point, first],
                                fetches,
                            ),
                            // Four units are two tiles of two, since a tile of one waits for its loads.
                            2 | 4 => multiply_tile::<S, R2, W>(
                                simd,
                                &mut product,
                                [point, first],
                                fetches,
                            ),
                            _ => multiply_tile::<S, R3, W>(
                                simd,
                                &mut product,
                                [point, first],
                                fetches,
                            ),
                        }
                    };
                }
            }
        },
    );
}

/// Computes `R` tiles from `first` on at one `point`, and returns `R`.
///
/// # Safety
///
/// All three operands must hold that point of those tiles and of all the source channels.
#[inline(always)]
unsafe fn multiply_tile<S: Simd, const R: usize, const W: usize>(
    simd: S,
    product: &mut PointProducts<S::Vector>,
    [point, first]: [usize; 2],
    fetches: &mut FetchQueue,
) -> usize {
    let PointProducts {
        image: (image, image_layout),
        weights: (weights, weights_layout),
        sources,
        distant,
        ..
    } = *product;
    let mut weight = point * weights_layout.pitches.point;
    // Each register tile fetches its share of the weights that all of them read.
    let share = |row: usize| (row * W * S::LANES) as u32 / product.tiles as u32;
    let share = share(first) as usize..share(first + R) as usize;
    let mut tile = [[simd.zero(); W]; R];
    for vector in 0..sources.div_ceil(S::LANES) {
        let rows = vector * image_layout.len + point * image_layout.pitches.point + first;
        match distant {
            Distant::Image => prefetch(image, rows + image_layout.pitches.point, R),
            Distant::Weights => {
                prefetch(weights, weight + weights_layout.pitches.point + share.start, share.len())
            }
            Distant::Neither => {}
        }
        let mut scalars = image.as_ptr().wrapping_add(rows).cast::<S::Elem>();
        fetches.between(
            S::LANES.min(sources - vector * S::LANES),
            #[inline(always)]
            |_| {
                // SAFETY: the caller's contract.
                let vectors = unsafe { *weights.as_ptr().add(weight).cast::<[S::Vector; W]>() };
                for r in 0..R {
                    // SAFETY: as above.
                    let scalar = simd.splat(unsafe { *scalars.add(r * S::LANES) });
                    for v in 0..W {
                        tile[r][v] = simd.mul_add(scalar, vectors[v], tile[r][v]);
                    }
                }
                scalars = scalars.wrapping_add(1);
                weight += weights_layout.pitches.tile;
            },
        );
    }
    let (sums, layout) = &mut product.sums;
    let corner =
        sums.as_mut_ptr().wrapping_add(point * layout.pitches.point + first * layout.pitches.tile);
    // SAFETY: the caller's contract.
    unsafe { store_tile(simd, tile, R, (corner, layout.pitches.tile), product.store) };
    R
}
