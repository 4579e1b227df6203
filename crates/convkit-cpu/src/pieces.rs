//! Walks a row of any length a vector at a time.

#![allow(unsafe_code)]

use crate::simd::Simd;

/// The part of a row that one vector holds. Only a row's last piece can be short.
#[derive(Clone, Copy)]
pub(crate) struct Piece {
    pub at: usize,
    pub len: usize,
    /// A constant wherever a piece is used, so that whole ones cost no mask.
    is_whole: bool,
}

impl Piece {
    /// Its number within the row.
    #[inline(always)]
    pub(crate) fn vector<S: Simd>(self) -> usize {
        self.at / S::LANES
    }

    /// With zero in any spare lanes.
    #[inline(always)]
    pub(crate) fn load<S: Simd>(self, simd: S, row: &[S::Elem]) -> S::Vector {
        let values = &row[self.at..self.at + self.len];
        if self.is_whole { simd.load(values) } else { simd.load_partial(values) }
    }

    /// # Safety
    ///
    /// The piece must be writable in the row that starts at `row`.
    #[inline(always)]
    pub(crate) unsafe fn store<S: Simd>(self, simd: S, row: *mut S::Elem, vector: S::Vector) {
        // SAFETY: the caller's contract, and no piece is longer than a vector.
        unsafe {
            if self.is_whole {
                row.add(self.at).cast::<S::Vector>().write_unaligned(vector);
            } else {
                simd.store_partial(row.add(self.at), self.len, vector);
            }
        }
    }

    /// Puts zero in any spare lanes.
    #[inline(always)]
    pub(crate) fn trim<S: Simd>(self, simd: S, vector: S::Vector) -> S::Vector {
        if self.is_whole { vector } else { simd.keep(vector, 0..self.len) }
    }
}

/// Calls `visit` with each piece of a row of `len`, in order.
#[inline(always)]
pub(crate) fn for_each_piece<S: Simd>(len: usize, mut visit: impl FnMut(Piece)) {
    let rest = len % S::LANES;
    for vector in 0..len / S::LANES {
        visit(Piece { at: vector * S::LANES, len: S::LANES, is_whole: true });
    }
    if rest > 0 {
        visit(Piece { at: len - rest, len: rest, is_whole: false });
    }
}
