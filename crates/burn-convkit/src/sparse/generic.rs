//! The sparse operators in plain, differentiable tensor operations: select, then add into place.

use burn::prelude::*;
use convkit_geometry::conv::Pass;
use convkit_geometry::sparse::{Links, Map, Pool, Scale, SparseError};

use super::functions::{conv_call, pool_call};
use super::{KernelMap, PoolMode};
use crate::empty::zeros_from;
use crate::flat::{divide_rows, flatten, indices, zeros};
use crate::long_sums::{Scatter, matmul, sum_all};
use crate::operands::{primitive, tensor};

/// Pairs that are gathered at once.
const CHUNK: usize = 1 << 15;

/// As [`ops::sparse_conv`](crate::ops::sparse_conv).
#[track_caller]
pub fn sparse_conv<B: Backend>(
    features: Tensor<B, 2>,
    map: &KernelMap,
    weight: Tensor<B, 3>,
    bias: Option<Tensor<B, 1>>,
) -> Result<Tensor<B, 2>, SparseError> {
    Ok(tensor(conv_call(features, &map.map, weight, bias)?.generic()))
}

/// As [`ops::sparse_pool`](crate::ops::sparse_pool).
pub fn sparse_pool<B: Backend>(
    features: Tensor<B, 2>,
    map: &KernelMap,
    mode: PoolMode,
) -> Result<Tensor<B, 2>, SparseError> {
    Ok(tensor(pool_call(features, &map.map, mode)?.generic()))
}

pub(crate) fn conv<B: Backend>(
    map: &Map,
    channels: [usize; 2],
    pass: Pass,
    operands: &[Tensor<B, 1>],
) -> Tensor<B, 1> {
    let [inputs, outputs] = channels;
    let width = |pass| if pass == Pass::InputGrad { inputs } else { outputs };
    let len: usize = map.result_shape(channels, pass).iter().product();
    let shape = [len / width(pass), width(pass)];
    let result = if map.pair_count() == 0 {
        unreached(&operands[..2], shape)
    } else {
        let [first, second] =
            [0, 1].map(|index| rows(&operands[index], width(pass.operands()[index])));
        let lists = map.links().by_tap(0..map.output_rows());
        let taps = (0..map.tap_count()).map(|tap| lists.of(tap));
        let matrix = |tap: usize| second.clone().narrow(0, tap * inputs, inputs);
        match pass {
            Pass::Forward => convolve(shape, &first, taps, matrix),
            Pass::InputGrad => {
                let reversed = taps.map(|(sources, results)| (results, sources));
                convolve(shape, &first, reversed, |tap| matrix(tap).transpose())
            }
            Pass::WeightGrad => {
                Tensor::cat(taps.map(|pairs| tap_grad(&first, &second, pairs)).collect(), 0)
            }
        }
    };
    flatten(operands.get(2).into_iter().fold(result, |sums, bias| sums + bias.clone().unsqueeze()))
}

/// The source rows and the result rows that one tap joins.
type Pairs<'a> = (&'a [u32], &'a [u32]);

fn chunks((sources, results): Pairs<'_>) -> impl Iterator<Item = Pairs<'_>> {
    sources.chunks(CHUNK).zip(results.chunks(CHUNK))
}

fn convolve<'a, B: Backend>(
    shape: [usize; 2],
    features: &Tensor<B, 2>,
    taps: impl Iterator<Item = Pairs<'a>>,
    matrix: impl Fn(usize) -> Tensor<B, 2>,
) -> Tensor<B, 2> {
    let mut sums = Scatter::new(shape, features);
    for (tap, pairs) in taps.enumerate() {
        for (sources, results) in chunks(pairs) {
            sums = add_at(sums, results, matmul(select(features, sources), matrix(tap)));
        }
    }
    sums.total()
}

/// The gradient of one tap's matrix.
fn tap_grad<B: Backend>(
    features: &Tensor<B, 2>,
    grad: &Tensor<B, 2>,
    pairs: Pairs,
) -> Tensor<B, 2> {
    let blank = zeros([features.dims()[1], grad.dims()[1]], grad);
    let product = |(sources, results): Pairs| {
        matmul(select(features, sources).transpose(), select(grad, results))
    };
    sum_all(chunks(pairs).map(product).chain([blank]))
}

/// The result of a map that has no pairs.
fn unreached<B: Backend>(operands: &[Tensor<B, 1>], shape: [usize; 2]) -> Tensor<B, 2> {
    let dtype = operands[0].dtype();
    let operands: Vec<_> = operands.iter().cloned().map(primitive).collect();
    tensor(zeros_from::<B>(&operands, shape.into(), dtype))
}

pub(crate) fn pool<B: Backend>(
    map: &Map,
    channels: usize,
    pool: Pool,
    operands: &[Tensor<B, 1>],
) -> Tensor<B, 1> {
    let shape = [pool.rows(map).1, channels];
    if map.pair_count() == 0 {
        return flatten(unreached(operands, shape));
    }
    let links = map.links();
    let blank = Scatter::new(shape, &operands[0]);
    let operands: Vec<_> = operands.iter().map(|operand| rows(operand, channels)).collect();
    let features = &operands[0];
    flatten(match pool {
        Pool::Sum(Scale::None) => sum(blank, links, features),
        Pool::Sum(Scale::ByResult) => per_source(sum(blank, links, features), links),
        Pool::Sum(Scale::BySource) => {
            sum(blank, links, &per_source(features.clone(), map.reversed().links()))
        }
        Pool::Max => {
            let slots = Slots::new(links);
            add_at(blank, &slots.filled, slots.largest(features).0).total()
        }
        Pool::MaxGrad => {
            let slots = Slots::new(links);
            let winners = slots.largest(features).1;
            let grad = select(&operands[1], &slots.filled);
            let add_slot = |sums, slot| {
                let lost = winners.clone().not_equal_elem(slot as f32);
                add_at(sums, &slots.sources(slot), grad.clone().mask_fill(lost, 0.0))
            };
            (0..slots.count).fold(blank, add_slot).total()
        }
    })
}

fn sum<B: Backend>(blank: Scatter<B>, links: &Links, features: &Tensor<B, 2>) -> Tensor<B, 2> {
    let results: Vec<u32> =
        (0..links.rows()).flat_map(|row| links.pairs(row).map(move |_| row as u32)).collect();
    let add_chunk =
        |sums, (sources, results): Pairs| add_at(sums, results, select(features, sources));
    chunks((links.sources(), &results)).fold(blank, add_chunk).total()
}

/// Divides each row by its number of sources.
fn per_source<B: Backend>(values: Tensor<B, 2>, links: &Links) -> Tensor<B, 2> {
    divide_rows(values, (0..links.rows()).map(|row| links.pairs(row).len()))
}

/// The rows that have sources, each with the same number of slots; its last source fills the spare ones.
struct Slots<'a> {
    links: &'a Links,
    filled: Vec<u32>,
    count: usize,
}

impl<'a> Slots<'a> {
    fn new(links: &'a Links) -> Self {
        let lens = || (0..links.rows()).map(|row| links.pairs(row).len());
        let filled = (0..).zip(lens()).filter_map(|(row, len)| (len > 0).then_some(row)).collect();
        Self { links, filled, count: lens().fold(0, usize::max) }
    }

    fn sources(&self, slot: usize) -> Vec<u32> {
        let pairs = self.filled.iter().map(|&row| self.links.pairs(row as usize));
        pairs.map(|pairs| self.links.sources()[(pairs.start + slot).min(pairs.end - 1)]).collect()
    }

    /// The largest values, and the slots that hold them.
    fn largest<B: Backend>(&self, features: &Tensor<B, 2>) -> (Tensor<B, 2>, Tensor<B, 2>) {
        let first = select(features, &self.sources(0));
        (1..self.count).fold((first.clone(), first.zeros_like()), |(best, winners), slot| {
            let values = select(features, &self.sources(slot));
            let beats = values.clone().greater(best.clone()).bool_or(best.clone().is_nan());
            (best.mask_where(beats.clone(), values), winners.mask_fill(beats, slot as f32))
        })
    }
}

fn rows<B: Backend>(values: &Tensor<B, 1>, width: usize) -> Tensor<B, 2> {
    values.clone().reshape([values.dims()[0] / width, width])
}

fn select<B: Backend>(values: &Tensor<B, 2>, rows: &[u32]) -> Tensor<B, 2> {
    values.clone().select(0, indices(rows.iter().map(|&row| row as usize), &values.device()))
}

fn add_at<B: Backend>(sums: Scatter<B>, rows: &[u32], terms: Tensor<B, 2>) -> Scatter<B> {
    let rows: Vec<usize> = rows.iter().map(|&row| row as usize).collect();
    sums.add(&rows, terms)
}
