//! Sums of any length in plain tensor operations, with the rounding error of short ones.
//!
//! A backend may take each of Burn's sums as one running sum, whose error grows with its length. So
//! none is given more than [`RUN`] terms, and those runs are added in levels or in pairs.

use std::collections::BTreeMap;
use std::ops::Add;

use burn::prelude::*;
use burn::tensor::IndexingUpdateOp;

use crate::tensors::{flatten, indices, reshape, zeros};

/// The most terms in one running sum.
const RUN: usize = 256;

/// A sum whose terms are added in pairs, then those in pairs, and so on.
struct Pairwise<T> {
    /// Entry `i`, if present, is the sum of `2^i` terms.
    levels: Vec<Option<T>>,
}

impl<T: Add<Output = T>> Pairwise<T> {
    fn new() -> Self {
        Self { levels: Vec::new() }
    }

    fn add(&mut self, mut term: T) {
        for level in &mut self.levels {
            match level.take() {
                Some(earlier) => term = earlier + term,
                None => return *level = Some(term),
            }
        }
        self.levels.push(Some(term));
    }

    fn total(self) -> T {
        self.levels.into_iter().flatten().reduce(T::add).expect("at least one term")
    }
}

/// The sum of `terms`, of which there must be at least one.
pub(super) fn sum_all<T: Add<Output = T>>(terms: impl Iterator<Item = T>) -> T {
    let mut sum = Pairwise::new();
    terms.for_each(|term| sum.add(term));
    sum.total()
}

/// From `[outer, terms, inner]` to `[outer, inner]`.
pub(super) fn sum_middle<B: Backend>(values: Tensor<B, 3>) -> Tensor<B, 2> {
    let [outer, terms, inner] = values.dims();
    if terms <= RUN {
        return reshape(values.sum_dim(1), [outer, inner]);
    }
    let runs = terms / RUN;
    let rest = terms % RUN;
    let whole = reshape(values.clone().narrow(1, 0, runs * RUN), [outer * runs, RUN, inner]);
    let sums = sum_middle(reshape(whole.sum_dim(1), [outer, runs, inner]));
    if rest == 0 { sums } else { sums + sum_middle(values.narrow(1, runs * RUN, rest)) }
}

/// From `[outer, channels, positions]` to the sum of each channel.
pub(super) fn channel_sums<B: Backend>(values: Tensor<B, 3>) -> Tensor<B, 1> {
    let [outer, channels, positions] = values.dims();
    let planes = sum_middle(reshape(values, [outer * channels, positions, 1]));
    flatten(sum_middle(reshape(planes, [1, outer, channels])))
}

/// The matrix product over the last two axes.
pub(super) fn matmul<B: Backend, const D: usize>(
    left: Tensor<B, D>,
    right: Tensor<B, D>,
) -> Tensor<B, D> {
    let depth = left.dims()[D - 1];
    if depth <= RUN {
        return left.matmul(right);
    }
    // In halves, since the gradient of each slice is as large as the tensor that it was cut from.
    let half = |start: usize, len: usize| {
        matmul(left.clone().narrow(D - 1, start, len), right.clone().narrow(D - 2, start, len))
    };
    half(0, depth / 2) + half(depth / 2, depth.div_ceil(2))
}

/// Adds terms into the rows of a matrix, however many each row takes.
pub(super) struct Scatter<B: Backend> {
    sums: Tensor<B, 2>,
    /// The terms that each row of `sums` has taken.
    counts: Vec<u32>,
    /// Earlier `sums`, set aside once a row had taken a run.
    full: Pairwise<Tensor<B, 2>>,
}

impl<B: Backend> Scatter<B> {
    /// Starts from zeros of the type and on the device of `like`.
    pub(super) fn new<const D: usize>(shape: [usize; 2], like: &Tensor<B, D>) -> Self {
        Self { sums: zeros(shape, like), counts: vec![0; shape[0]], full: Pairwise::new() }
    }

    /// As [`Self::new`], with one more row for terms that are thrown away, as the padding's are.
    pub(super) fn with_spare_row<const D: usize>(
        [rows, width]: [usize; 2],
        like: &Tensor<B, D>,
    ) -> Self {
        Self { counts: vec![0; rows], ..Self::new([rows + 1, width], like) }
    }

    /// Adds row `i` of `terms` to row `rows[i]`.
    pub(super) fn add(mut self, rows: &[usize], terms: Tensor<B, 2>) -> Self {
        if !self.count(rows) {
            self.set_aside();
            if !self.count(rows) {
                self.counts.fill(0);
                let (rows, terms) = merge_runs(rows, terms);
                return self.add(&rows, terms);
            }
        }
        self.sums = add_at(self.sums, rows, terms);
        self
    }

    pub(super) fn total(mut self) -> Tensor<B, 2> {
        self.full.add(self.sums);
        self.full.total()
    }

    /// Counts one more term for each of `rows`, and tells whether all stay within a run.
    fn count(&mut self, rows: &[usize]) -> bool {
        let mut most = 0;
        for &row in rows {
            if let Some(count) = self.counts.get_mut(row) {
                *count += 1;
                most = most.max(*count);
            }
        }
        most as usize <= RUN
    }

    fn set_aside(&mut self) {
        let blank = zeros(self.sums.dims(), &self.sums);
        self.full.add(std::mem::replace(&mut self.sums, blank));
        self.counts.fill(0);
    }
}

/// Replaces each run of terms for one row by their sum. Returns the rows of those, and the sums.
fn merge_runs<B: Backend>(rows: &[usize], terms: Tensor<B, 2>) -> (Vec<usize>, Tensor<B, 2>) {
    let mut run_rows = Vec::new();
    // For each row, its latest run and the terms so far.
    let mut open = BTreeMap::new();
    let mut runs = Vec::with_capacity(rows.len());
    for &row in rows {
        let (run, count) = open.entry(row).or_insert((0, 0));
        if *count % RUN == 0 {
            *run = run_rows.len();
            run_rows.push(row);
        }
        *count += 1;
        runs.push(*run);
    }
    let blank = zeros([run_rows.len(), terms.dims()[1]], &terms);
    (run_rows, add_at(blank, &runs, terms))
}

fn add_at<B: Backend>(sums: Tensor<B, 2>, rows: &[usize], terms: Tensor<B, 2>) -> Tensor<B, 2> {
    let rows = indices(rows.iter().copied(), &terms.device());
    sums.select_assign(0, rows, terms, IndexingUpdateOp::Add)
}
