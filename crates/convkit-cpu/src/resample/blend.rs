//! Resampling along the outer axes, as weighted sums of whole lines.

use convkit_geometry::resample::Table;

use crate::float::Float;
use crate::long_sums::LongSums;
use crate::permutes::{Lines, pair_at};
use crate::prefetch::{LOOKAHEAD, prefetch};
use crate::simd::Simd;
use crate::unroll::unroll;

/// Rows that are summed in a register.
const BATCH: usize = 4;

/// Fills each of `staged` with the sum of the input's lines for one of `lines`, from `first` on.
pub(super) fn blend_lines<'a, S: Simd>(
    simd: S,
    input: &[S::Elem],
    tables: &[Table<S::Elem>; 3],
    (lines, first): (&Lines, usize),
    staged: impl Iterator<Item = &'a mut [S::Vector]>,
) {
    let lines = *lines;
    simd.vectorize(
        #[inline(always)]
        move || {
            for (sums, place) in staged.zip(lines.places_from(first)) {
                let mut blend = Blend::new(simd, input, sums);
                lines.for_each_source(
                    tables,
                    place,
                    #[inline(always)]
                    |start, weight| blend.add(start, weight),
                );
                blend.finish();
            }
        },
    );
}

/// Sums whole vectors, so what follows each row in the input ends up in the last one's spare lanes.
struct Blend<'a, S: Simd> {
    simd: S,
    input: &'a [S::Elem],
    sums: &'a mut [S::Vector],
    long_sums: LongSums<S::Elem>,
    is_started: bool,
    /// The start and the weight of each row that is not yet summed.
    waiting: [(usize, S::Elem); BATCH],
    count: usize,
}

impl<'a, S: Simd> Blend<'a, S> {
    /// Of rows of `input`, into `sums`.
    #[inline(always)]
    fn new(simd: S, input: &'a [S::Elem], sums: &'a mut [S::Vector]) -> Self {
        let waiting = [(0, S::Elem::ZERO); BATCH];
        Self { simd, input, sums, long_sums: LongSums::new(), is_started: false, waiting, count: 0 }
    }

    #[inline(always)]
    fn add(&mut self, start: usize, weight: S::Elem) {
        if self.count == BATCH {
            self.long_sums.make_room(1, self.sums);
            self.sum_waiting();
        }
        self.waiting[self.count] = (start, weight);
        self.count += 1;
    }

    #[inline(always)]
    fn finish(mut self) {
        self.sum_waiting();
        self.long_sums.finish(self.sums);
    }

    #[inline(always)]
    fn sum_waiting(&mut self) {
        unroll!(ROWS in [0, 1, 2, 3, 4] => if self.count == ROWS { self.sum_rows::<ROWS>() });
        self.is_started = true;
        self.count = 0;
    }

    #[inline(always)]
    fn sum_rows<const ROWS: usize>(&mut self) {
        let Self { simd, input, is_started, .. } = *self;
        let vectors = self.sums.len();
        let mut rows: [&[S::Elem]; ROWS] = [&[]; ROWS];
        let mut weights = [simd.zero(); ROWS];
        for (row, &(start, weight)) in self.waiting[..ROWS].iter().enumerate() {
            rows[row] = &input[start..];
            weights[row] = simd.splat(weight);
        }
        // Only the last vector of the tensor's last rows can reach past its end.
        let whole = rows.iter().fold(vectors, |whole, row| whole.min(row.len() / S::LANES));
        let (front, back) = self.sums.split_at_mut(whole);
        for (vector, total) in front.iter_mut().enumerate() {
            let mut sum = simd.zero();
            for (row, &weight) in rows.iter().zip(&weights) {
                prefetch(*row, vector * S::LANES + LOOKAHEAD, S::LANES);
                sum = simd.mul_add(weight, simd.load(&row[vector * S::LANES..]), sum);
            }
            *total = if is_started { simd.add(*total, sum) } else { sum };
        }
        for (vector, total) in (whole..).zip(back) {
            let mut sum = simd.zero();
            for (row, &weight) in rows.iter().zip(&weights) {
                let [values, _] = pair_at(simd, row, (vector * S::LANES).min(row.len()));
                sum = simd.mul_add(weight, values, sum);
            }
            *total = if is_started { simd.add(*total, sum) } else { sum };
        }
    }
}
