//! Applies one small matrix to many lines of vectors: the only arithmetic of the transforms.

#![allow(unsafe_code)]
// Index loops over small arrays are what the compiler reliably unrolls into registers.
#![allow(clippy::needless_range_loop)]

use convkit_geometry::winograd::{MAX_POINTS, Matrix, Tile, Transform};

use crate::fetch_queue::FetchQueue;
use crate::float::Float;
use crate::simd::Simd;
use crate::unroll::unroll;

/// About the points of one line, for estimates of how many lines there are.
pub(super) const LINE_POINTS: usize = 6;

/// Where entry `k` of line `(outer, inner)` is: `outer * self.outer + inner * self.inner + k * self.entry`.
#[derive(Clone, Copy)]
pub(super) struct Pitches {
    pub outer: usize,
    pub inner: usize,
    pub entry: usize,
}

/// A grid of lines in a source and a destination.
#[derive(Clone, Copy)]
pub(super) struct Lines {
    pub outer: usize,
    pub inner: usize,
    pub from: Pitches,
    pub to: Pitches,
}

impl Lines {
    #[inline(always)]
    fn fit(&self, pitches: Pitches, entries: usize, len: usize) -> bool {
        let reach = |count: usize, pitch: usize| count.saturating_sub(1).saturating_mul(pitch);
        let lines =
            reach(self.outer, pitches.outer).saturating_add(reach(self.inner, pitches.inner));
        lines.saturating_add(reach(entries, pitches.entry)) < len
    }
}

/// A [`Transform`] as a type, so that its matrices become constants in the code.
pub(super) trait Stage {
    const TRANSFORM: Transform;
}

macro_rules! stages {
    ($($stage:ident),+) => {
        $(
            pub(super) struct $stage;

            impl Stage for $stage {
                const TRANSFORM: Transform = Transform::$stage;
            }
        )+
    };
}
stages!(Input, Weight, OutputGrad, Output, WeightGrad);

/// The rows and columns of a stage's matrix.
#[inline(always)]
pub(super) fn size<T: Stage>(tile: Tile) -> (usize, usize) {
    let size = |matrix: Matrix| (matrix.rows, matrix.columns);
    match tile {
        Tile::One => (1, 1),
        Tile::Two => size(const { Tile::Two.matrix(T::TRANSFORM) }),
        Tile::Four => size(const { Tile::Four.matrix(T::TRANSFORM) }),
        Tile::TwoOfFive => size(const { Tile::TwoOfFive.matrix(T::TRANSFORM) }),
        Tile::TwoOfSeven => size(const { Tile::TwoOfSeven.matrix(T::TRANSFORM) }),
    }
}

pub(super) fn apply<S: Simd, T: Stage>(
    simd: S,
    tile: Tile,
    lines: Lines,
    from: &[S::Vector],
    to: &mut [S::Vector],
    fetches: &mut FetchQueue,
) {
    macro_rules! with_matrix {
        ($tile:expr) => {
            simd.vectorize(
                #[inline(always)]
                move || {
                    multiply(simd, const { &$tile.matrix(T::TRANSFORM) }, lines, from, to, fetches)
                },
            )
        };
    }
    match tile {
        Tile::One => with_matrix!(Tile::One),
        Tile::Two => with_matrix!(Tile::Two),
        Tile::Four => with_matrix!(Tile::Four),
        Tile::TwoOfFive => with_matrix!(Tile::TwoOfFive),
        Tile::TwoOfSeven => with_matrix!(Tile::TwoOfSeven),
    }
}

#[inline(always)]
fn multiply<S: Simd>(
    simd: S,
    matrix: &Matrix,
    lines: Lines,
    from: &[S::Vector],
    to: &mut [S::Vector],
    fetches: &mut FetchQueue,
) {
    assert!(
        lines.fit(lines.from, matrix.columns, from.len())
            && lines.fit(lines.to, matrix.rows, to.len())
    );
    let from = from.as_ptr();
    let to = to.as_mut_ptr();
    for outer in 0..lines.outer {
        for inner in 0..lines.inner {
            fetches.tick();
            let entry = |pitches: Pitches, k: usize| {
                outer * pitches.outer + inner * pitches.inner + k * pitches.entry
            };
            let mut line = [simd.zero(); MAX_POINTS];
            for column in 0..matrix.columns {
                // SAFETY: an entry of `lines`, all of which were checked above.
                line[column] = unsafe { *from.add(entry(lines.from, column)) };
            }
            unroll!(ROW in [0, 1, 2, 3, 4, 5, 6, 7] => if ROW < matrix.rows {
                // SAFETY: as above.
                unsafe { *to.add(entry(lines.to, ROW)) = combine(simd, &matrix.entries[ROW], line) };
            });
        }
    }
}

/// With constant factors, the branches vanish and a 0 or a 1 costs no multiplication.
#[inline(always)]
fn combine<S: Simd>(
    simd: S,
    factors: &[f64; MAX_POINTS],
    line: [S::Vector; MAX_POINTS],
) -> S::Vector {
    let mut first = 0;
    for k in 0..MAX_POINTS {
        if factors[k] == 1.0 || factors[first] == 0.0 {
            first = k;
        }
    }
    let constant = |k: usize| S::Elem::from_f64(factors[k]);
    let mut sum = if factors[first] == 1.0 {
        line[first]
    } else {
        simd.mul(simd.splat(constant(first)), line[first])
    };
    for k in 0..MAX_POINTS {
        sum = match factors[k] {
            _ if k == first => sum,
            0.0 => sum,
            1.0 => simd.add(sum, line[k]),
            -1.0 => simd.sub(sum, line[k]),
            _ => simd.mul_add(simd.splat(constant(k)), line[k], sum),
        };
    }
    sum
}
