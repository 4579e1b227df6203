//! Gathering and scattering rows along the pairs of a kernel map.

use burn::prelude::*;

use crate::plain::kernel::Floats;
use crate::plain::long_sums::Scatter;
use crate::tensors::indices;

/// The most pairs that are gathered at once.
const CHUNK: usize = 1 << 15;

/// Source rows, and the result row that each is joined to.
pub(super) type Pairs<'a> = (&'a [u32], &'a [u32]);

pub(super) fn chunks((sources, results): Pairs<'_>) -> impl Iterator<Item = Pairs<'_>> {
    sources.chunks(CHUNK).zip(results.chunks(CHUNK))
}

pub(super) fn rows<B: Backend>(values: Floats<B>, width: usize) -> Tensor<B, 2> {
    let [len] = values.dims();
    values.reshape([len / width, width])
}

pub(super) fn select<B: Backend>(values: &Tensor<B, 2>, rows: &[u32]) -> Tensor<B, 2> {
    values.clone().select(0, indices(rows.iter().map(|&row| row as usize), &values.device()))
}

pub(super) fn add_at<B: Backend>(
    sums: Scatter<B>,
    rows: &[u32],
    terms: Tensor<B, 2>,
) -> Scatter<B> {
    let rows: Vec<usize> = rows.iter().map(|&row| row as usize).collect();
    sums.add(&rows, terms)
}
