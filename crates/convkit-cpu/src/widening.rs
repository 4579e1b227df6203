//! Copies an input into a kernel's buffers, and widens a half type on the way.
//!
//! The longer copies of half types are functions of their own, so that they take no registers from the others.

#![allow(unsafe_code)]

use std::array::from_fn;

use crate::copy::{gather, store_first, vector_starts};
use crate::float::Float;
use crate::half_types::HalfType;
use crate::simd::{Simd, Square};
use crate::storage::Values;
use crate::transpose::{Lanes, for_each_lane, load_transposed};

impl<T: Float> Values<'_, T> {
    /// The vector from element `at` on.
    #[inline(always)]
    pub(crate) fn load<S: Simd<Elem = T>>(self, simd: S, at: usize) -> S::Vector {
        match self {
            Self::Full(values) => simd.load(&values[at..]),
            Self::Half(half, bits) => simd.widen(half, &bits[at..]),
        }
    }

    /// Calls `read` with the first `len` values, which are at most `ROOM`.
    #[inline(always)]
    pub(crate) fn lend<const ROOM: usize, R>(
        self,
        simd: impl Simd<Elem = T>,
        len: usize,
        read: impl FnOnce(&[T]) -> R,
    ) -> R {
        let mut room;
        read(match self {
            Self::Full(values) => &values[..len],
            Self::Half(..) => {
                room = [T::ZERO; ROOM];
                simd.vectorize(
                    #[inline(always)]
                    || self.gather(simd, &mut room[..len], 1),
                );
                &room[..len]
            }
        })
    }

    /// As [`gather`].
    #[inline(always)]
    pub(crate) fn gather<S: Simd<Elem = T>>(self, simd: S, row: &mut [T], step: usize) {
        match self {
            Self::Full(values) => gather(simd, row, values, step),
            Self::Half(half, bits) if step == 1 && row.len() >= S::LANES => {
                for at in vector_starts::<S>(row.len()) {
                    simd.store(&mut row[at..], simd.widen(half, &bits[at..]));
                }
            }
            Self::Half(half, bits) => simd.vectorize(
                #[inline(always)]
                move || gather_half(simd, half, row, bits, step),
            ),
        }
    }

    /// As [`load_transposed`].
    #[inline(always)]
    pub(crate) fn load_transposed<S: Simd<Elem = T>>(
        self,
        simd: S,
        lanes: Lanes,
        len: usize,
        put: impl FnMut(usize, S::Vector),
    ) {
        match self {
            Self::Full(rows) => load_transposed(simd, rows, lanes, len, put),
            Self::Half(half, rows) => simd.vectorize(
                #[inline(always)]
                move || load_transposed_half(simd, half, rows, lanes, len, put),
            ),
        }
    }
}

/// As many of `bits` as fit in a vector, and zero in any further lanes.
#[inline(always)]
pub(crate) fn widen_first<S: Simd>(simd: S, half: HalfType, bits: &[u16]) -> S::Vector {
    if bits.len() >= S::LANES { simd.widen(half, bits) } else { simd.widen(half, &padded(bits)) }
}

/// Only the end of a tensor has less than a vector left.
#[cold]
fn padded(bits: &[u16]) -> Square<u16> {
    from_fn(|lane| bits.get(lane).copied().unwrap_or(0))
}

#[inline(always)]
fn gather_half<S: Simd>(simd: S, half: HalfType, row: &mut [S::Elem], bits: &[u16], step: usize) {
    for (vector, slots) in row.chunks_mut(S::LANES).enumerate() {
        let bits = &bits[vector * S::LANES * step..];
        let values = match step {
            1 => widen_first(simd, half, bits),
            2 if bits.len() >= 2 * S::LANES => {
                simd.even_lanes(simd.widen(half, bits), simd.widen(half, &bits[S::LANES..]))
            }
            _ => {
                let picked: Square<u16> =
                    from_fn(|lane| if lane < slots.len() { bits[lane * step] } else { 0 });
                simd.widen(half, &picked)
            }
        };
        store_first(simd, slots, values);
    }
}

#[inline(always)]
fn load_transposed_half<S: Simd>(
    simd: S,
    half: HalfType,
    rows: &[u16],
    lanes: Lanes,
    len: usize,
    mut put: impl FnMut(usize, S::Vector),
) {
    assert!(lanes.span::<S>(len) <= rows.len());
    for at in (0..len).step_by(S::LANES) {
        let mut square = [simd.zero(); _];
        if lanes.count == S::LANES && lanes.span::<S>(at + S::LANES) <= rows.len() {
            // SAFETY: every row holds a vector from `at` on, by the check above.
            let row = |lane: usize| unsafe {
                rows.get_unchecked(lane * lanes.pitch + at..).get_unchecked(..S::LANES)
            };
            for_each_lane!(S, LANE => square[LANE] = simd.widen(half, row(LANE)));
        } else {
            square = edge_square(simd, half, &rows[at..], lanes);
        }
        let square = simd.transpose(square);
        for_each_lane!(S, LANE => if at + LANE < len { put(at + LANE, square[LANE]) });
    }
}

/// For fewer rows than lanes, and for the end of a tensor.
#[inline(always)]
fn edge_square<S: Simd>(simd: S, half: HalfType, rows: &[u16], lanes: Lanes) -> Square<S::Vector> {
    let mut square = [simd.zero(); _];
    for (lane, row) in square[..lanes.count].iter_mut().enumerate() {
        *row = widen_first(simd, half, &rows[lane * lanes.pitch..]);
    }
    square
}
