//! Moves between tensors, which keep each channel together, and vectors with one channel per lane.

#![allow(unsafe_code)]

use bytemuck::{cast_slice, cast_slice_mut};

use crate::pieces::{Piece, for_each_piece};
use crate::simd::{Simd, Square};

/// Evaluates `$body` for each lane of `$simd`, so that a square stays in registers.
macro_rules! for_each_lane {
    ($simd:ty, $lane:ident => $body:expr) => {
        $crate::unroll::unroll!($lane in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15] => if const { $lane < <$simd>::LANES } { $body })
    };
}
pub(crate) use for_each_lane;

/// The rows of a tensor that a vector's first `count` lanes stand for.
#[derive(Clone, Copy)]
pub(crate) struct Lanes {
    pub count: usize,
    pub pitch: usize,
}

impl Lanes {
    /// The lanes of vector `vector`, where consecutive vectors cover `rows` rows.
    #[inline(always)]
    pub(crate) fn of_vector<S: Simd>(vector: usize, rows: usize, pitch: usize) -> Self {
        Self { count: (rows - vector * S::LANES).min(S::LANES), pitch }
    }

    /// Elements from the start of the first row to the end of the last, for rows of `len`.
    #[inline(always)]
    pub(crate) fn span<S: Simd>(self, len: usize) -> usize {
        assert!((1..=S::LANES).contains(&self.count));
        (self.count - 1).saturating_mul(self.pitch).saturating_add(len)
    }

    /// Whether four columns can be moved at a time. The last four then overlap those before.
    #[inline(always)]
    fn move_in_fours<S: Simd>(self, len: usize) -> bool {
        self.count == S::LANES && len >= 4
    }
}

/// Calls `put(i, column)` for each `i < len`, some twice. Lane `l` of the column is
/// `rows[l * lanes.pitch + i]`, and unused lanes are zero.
#[inline(always)]
pub(crate) fn load_transposed<S: Simd>(
    simd: S,
    rows: &[S::Elem],
    lanes: Lanes,
    len: usize,
    mut put: impl FnMut(usize, S::Vector),
) {
    assert!(lanes.span::<S>(len) <= rows.len());
    let in_fours = lanes.move_in_fours::<S>(len);
    // A square takes fewer instructions, and visits each cache line once.
    let squared = match len % S::LANES {
        _ if !S::PERMUTES => 0,
        rest @ ..=4 if in_fours => len - rest,
        _ => len,
    };
    for at in (0..squared).step_by(S::LANES) {
        let count = S::LANES.min(len - at);
        let mut square = [simd.zero(); _];
        for_each_lane!(S, LANE => if LANE < lanes.count {
            // SAFETY: `at + count <= len`, and every row holds `len` elements by the check above.
            square[LANE] = simd.load_partial(unsafe { rows.get_unchecked(LANE * lanes.pitch + at..).get_unchecked(..count) });
        });
        let square = simd.transpose(square);
        for_each_lane!(S, LANE => if LANE < count { put(at + LANE, square[LANE]) });
    }
    if in_fours {
        for four in squared.div_ceil(4)..len.div_ceil(4) {
            let i = (4 * four).min(len - 4);
            // SAFETY: `i + 4 <= len`, and every row holds `len` elements by the check above.
            let [a, b, c, d] = unsafe { simd.load_columns(rows.as_ptr().add(i), lanes.pitch) };
            put(i, a);
            put(i + 1, b);
            put(i + 2, c);
            put(i + 3, d);
        }
    } else if !S::PERMUTES {
        for i in 0..len {
            let mut column = [simd.zero()];
            for (lane, value) in cast_slice_mut(&mut column)[..lanes.count].iter_mut().enumerate() {
                *value = rows[lane * lanes.pitch + i];
            }
            put(i, column[0]);
        }
    }
}

/// The inverse of [`load_transposed`].
#[inline(always)]
pub(crate) fn write_transposed<S: Simd>(
    simd: S,
    rows: &mut [S::Elem],
    lanes: Lanes,
    len: usize,
    column: impl Fn(usize) -> S::Vector,
) {
    assert!(lanes.span::<S>(len) <= rows.len());
    // SAFETY: every row holds `len` elements by the check above.
    unsafe { store_transposed(simd, rows.as_mut_ptr(), lanes, len, column) };
}

/// As [`write_transposed`], to memory that may be uninitialised.
///
/// # Safety
///
/// `first + l * lanes.pitch` must be writable for `len` elements, for each `l < lanes.count`.
#[inline(always)]
pub(crate) unsafe fn store_transposed<S: Simd>(
    simd: S,
    first: *mut S::Elem,
    lanes: Lanes,
    len: usize,
    column: impl Fn(usize) -> S::Vector,
) {
    if lanes.move_in_fours::<S>(len) {
        for four in 0..len.div_ceil(4) {
            let i = (4 * four).min(len - 4);
            let columns = [column(i), column(i + 1), column(i + 2), column(i + 3)];
            // SAFETY: `i + 4 <= len`, and the caller vouches for the rows.
            unsafe { simd.store_columns(first.add(i), lanes.pitch, columns) };
        }
    } else {
        for i in 0..len {
            for (lane, &value) in cast_slice(&[column(i)])[..lanes.count].iter().enumerate() {
                // SAFETY: the caller vouches for the rows.
                unsafe { first.add(lane * lanes.pitch + i).write(value) };
            }
        }
    }
}

/// As [`store_transposed`], a square at a time, so that each row gets whole vectors. What is stored
/// is `finish(lane, piece, values)`.
///
/// # Safety
///
/// As for [`store_transposed`].
#[inline(always)]
pub(crate) unsafe fn store_squares<S: Simd>(
    simd: S,
    first: *mut S::Elem,
    lanes: Lanes,
    len: usize,
    column: impl Fn(usize) -> S::Vector,
    finish: impl Fn(usize, Piece, S::Vector) -> S::Vector,
) {
    for_each_piece::<S>(
        len,
        #[inline(always)]
        |piece| {
            let square = rows_of(simd, piece, &column);
            for_each_lane!(S, LANE => if LANE < lanes.count {
                // SAFETY: the piece lies within `len`, and the caller vouches for the rows.
                unsafe { piece.store(simd, first.add(LANE * lanes.pitch), finish(LANE, piece, square[LANE])) };
            });
        },
    );
}

/// One `piece` of each row, of which lane `l` of `column(i)` is element `i` of row `l`.
#[inline(always)]
pub(crate) fn rows_of<S: Simd>(
    simd: S,
    piece: Piece,
    column: &impl Fn(usize) -> S::Vector,
) -> Square<S::Vector> {
    let mut square = [simd.zero(); _];
    for_each_lane!(S, LANE => if LANE < piece.len { square[LANE] = column(piece.at + LANE) });
    simd.transpose(square)
}

/// `values` in the first lanes, and zero in the rest.
pub(crate) fn partial_vector<S: Simd>(simd: S, values: &[S::Elem]) -> S::Vector {
    let mut vector = [simd.zero()];
    cast_slice_mut(&mut vector)[..values.len()].copy_from_slice(values);
    vector[0]
}
