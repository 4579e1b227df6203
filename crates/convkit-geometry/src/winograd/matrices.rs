//! Winograd's minimal filtering for kernels of 3, 5 and 7 taps, derived from interpolation points.
//!
//! A tile of `m` outputs of one axis is `Aᵀ ((G kernel) ⊙ (Bᵀ inputs))`, which for `r` taps takes
//! `m + r - 1` products instead of `m r`. Several axes nest. Transposing the same identity gives the weight
//! gradient, `Gᵀ ((A output gradient) ⊙ (Bᵀ inputs))`.

/// The most points of any tile.
pub const MAX_POINTS: usize = 8;
/// The most points of the tiles of all three axes together.
pub const MAX_NESTED_POINTS: usize = 216;

/// How one axis is tiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tile {
    /// An axis with one tap, which is left alone.
    One,
    /// F(2, 3).
    Two,
    /// F(4, 3).
    Four,
    /// F(2, 5).
    TwoOfFive,
    /// F(2, 7).
    TwoOfSeven,
}

/// One of the matrices of a [`Tile`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transform {
    /// `Bᵀ`: inputs to points.
    Input,
    /// `G`: taps to points.
    Weight,
    /// `A`: output gradients to points.
    OutputGrad,
    /// `Aᵀ`: points to outputs.
    Output,
    /// `Gᵀ`: points to the gradients of the taps.
    WeightGrad,
}

/// A small matrix; entries outside `rows` and `columns` are zero.
#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    /// Values that it gives.
    pub rows: usize,
    /// Values that it takes.
    pub columns: usize,
    /// By row, then column.
    pub entries: [[f64; MAX_POINTS]; MAX_POINTS],
}

impl Tile {
    /// Outputs in a tile.
    pub const fn outputs(self) -> usize {
        match self {
            Self::One => 1,
            Self::Two | Self::TwoOfFive | Self::TwoOfSeven => 2,
            Self::Four => 4,
        }
    }

    /// Products in a tile, which is also the number of inputs that it reads.
    pub const fn points(self) -> usize {
        self.finite_points().len() + 1
    }

    /// Taps of the kernel.
    pub const fn taps(self) -> usize {
        self.points() + 1 - self.outputs()
    }

    /// The last point is always infinity. Those of F(4) are exact in binary, as the textbook's
    /// 0, ±1, ±2 are, but their powers stay closer together and so lose fewer digits.
    const fn finite_points(self) -> &'static [f64] {
        match self {
            Self::One => &[],
            Self::Two => &[0.0, 1.0, -1.0],
            Self::Four | Self::TwoOfFive => &[0.0, 0.625, -0.625, 1.5, -1.5],
            Self::TwoOfSeven => &[0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0],
        }
    }

    /// Derives one of the matrices.
    pub const fn matrix(self, transform: Transform) -> Matrix {
        let points = self.finite_points();
        match transform {
            Transform::Input => interpolation(points),
            Transform::Weight => evaluation(points, self.taps(), true),
            Transform::OutputGrad => evaluation(points, self.outputs(), false),
            Transform::Output => self.matrix(Transform::OutputGrad).transposed(),
            Transform::WeightGrad => self.matrix(Transform::Weight).transposed(),
        }
    }
}

/// Row `i` evaluates a polynomial of `terms` coefficients at point `i`. The divisors of Lagrange's
/// formula go here, onto the weights, which keeps the other matrices exact.
const fn evaluation(points: &[f64], terms: usize, with_divisors: bool) -> Matrix {
    let mut matrix = Matrix::zero(points.len() + 1, terms);
    matrix.entries[points.len()][terms - 1] = 1.0;
    let mut i = 0;
    while i < points.len() {
        let mut divisor = 1.0;
        let mut other = 0;
        while with_divisors && other < points.len() {
            divisor *= if other == i { 1.0 } else { points[i] - points[other] };
            other += 1;
        }
        let mut power = 1.0;
        let mut term = 0;
        while term < terms {
            matrix.entries[i][term] = power / divisor;
            power *= points[i];
            term += 1;
        }
        i += 1;
    }
    matrix
}

/// Row `i` holds the coefficients of the product of `x - point` over the finite points but `i`.
const fn interpolation(points: &[f64]) -> Matrix {
    let mut matrix = Matrix::zero(points.len() + 1, points.len() + 1);
    let mut i = 0;
    while i < matrix.rows {
        let row = &mut matrix.entries[i];
        row[0] = 1.0;
        let mut other = 0;
        while other < points.len() {
            let mut lower = 0.0;
            let mut term = 0;
            while other != i && term < MAX_POINTS {
                (row[term], lower) = (lower - points[other] * row[term], row[term]);
                term += 1;
            }
            other += 1;
        }
        i += 1;
    }
    matrix
}

impl Matrix {
    const fn zero(rows: usize, columns: usize) -> Self {
        Self { rows, columns, entries: [[0.0; MAX_POINTS]; MAX_POINTS] }
    }

    const fn transposed(self) -> Self {
        let mut transposed = Self::zero(self.columns, self.rows);
        let mut at = 0;
        while at < MAX_POINTS * MAX_POINTS {
            transposed.entries[at % MAX_POINTS][at / MAX_POINTS] =
                self.entries[at / MAX_POINTS][at % MAX_POINTS];
            at += 1;
        }
        transposed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Output `j` must receive tap `k` times input `j + k`, and no other product.
    #[test]
    #[allow(clippy::needless_range_loop, reason = "the indices are the identity")]
    fn the_matrices_compute_a_correlation() {
        for tile in [Tile::One, Tile::Two, Tile::Four, Tile::TwoOfFive, Tile::TwoOfSeven] {
            let [a, g, b] = [Transform::Output, Transform::Weight, Transform::Input]
                .map(|which| tile.matrix(which).entries);
            for j in 0..tile.outputs() {
                for k in 0..tile.taps() {
                    for input in 0..tile.points() {
                        let share: f64 =
                            (0..tile.points()).map(|i| a[j][i] * g[i][k] * b[i][input]).sum();
                        assert!(
                            (share - f64::from(input == j + k)).abs() < 1e-15,
                            "{tile:?} {j} {k} {input}: {share}"
                        );
                    }
                }
            }
        }
    }

    #[test]
    fn the_image_transforms_are_exact_in_f32() {
        for transform in [Transform::Input, Transform::Output] {
            let entries = Tile::Four.matrix(transform).entries;
            assert!(entries.as_flattened().iter().all(|&entry| f64::from(entry as f32) == entry));
        }
    }
}
