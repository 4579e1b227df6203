//! The sparse operators in plain, differentiable tensor operations: select, then add into place.

use burn::prelude::*;
use burn::tensor::IndexingUpdateOp;
use convkit_geometry::conv::Pass;
use convkit_geometry::sparse::{Links, Map, Pool, Scale, SparseError};

use super::functions::{conv_call, pool_call};
use super::{KernelMap, PoolMode};
use crate::flat::{self, divide_rows, flatten, zeros};
use crate::operands::tensor;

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
    let ([inputs, outputs], shape) = (channels, map.result_shape(channels, pass));
    let width = |pass| if pass == Pass::InputGrad { inputs } else { outputs };
    let mut result =
        zeros([shape.iter().product::<usize>() / width(pass), width(pass)], &operands[0]);
    if map.pair_count() > 0 {
        let [features, other] =
            [0, 1].map(|index| rows(&operands[index], width(pass.operands()[index])));
        let lists = map.links().by_tap(0..map.output_rows());
        for tap in 0..map.tap_count() {
            let (sources, results) = lists.of(tap);
            let matrix = |of: &Tensor<B, 2>| of.clone().narrow(0, tap * inputs, inputs);
            for (sources, results) in sources.chunks(CHUNK).zip(results.chunks(CHUNK)) {
                result = match pass {
                    Pass::Forward => {
                        add_at(result, results, select(&features, sources).matmul(matrix(&other)))
                    }
                    Pass::InputGrad => add_at(
                        result,
                        sources,
                        select(&features, results).matmul(matrix(&other).transpose()),
                    ),
                    Pass::WeightGrad => {
                        let sum = matrix(&result)
                            + select(&features, sources)
                                .transpose()
                                .matmul(select(&other, results));
                        result.slice_assign([tap * inputs..(tap + 1) * inputs, 0..outputs], sum)
                    }
                };
            }
        }
    }
    flatten(operands.get(2).into_iter().fold(result, |sums, bias| sums + bias.clone().unsqueeze()))
}

pub(crate) fn pool<B: Backend>(
    map: &Map,
    channels: usize,
    pool: Pool,
    operands: &[Tensor<B, 1>],
) -> Tensor<B, 1> {
    let (links, blank) = (map.links(), zeros([pool.rows(map).1, channels], &operands[0]));
    if map.pair_count() == 0 {
        return flatten(blank);
    }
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
            add_at(blank, &slots.filled, slots.largest(features).0)
        }
        Pool::MaxGrad => {
            let slots = Slots::new(links);
            let (winners, grad) = (slots.largest(features).1, select(&operands[1], &slots.filled));
            (0..slots.count).fold(blank, |result, slot| {
                add_at(
                    result,
                    &slots.sources(slot),
                    grad.clone().mask_fill(winners.clone().not_equal_elem(slot as f32), 0.0),
                )
            })
        }
    })
}

fn sum<B: Backend>(blank: Tensor<B, 2>, links: &Links, features: &Tensor<B, 2>) -> Tensor<B, 2> {
    let results: Vec<u32> =
        (0..links.rows()).flat_map(|row| links.pairs(row).map(move |_| row as u32)).collect();
    let chunks = links.sources().chunks(CHUNK).zip(results.chunks(CHUNK));
    chunks.fold(blank, |sums, (sources, results)| add_at(sums, results, select(features, sources)))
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

fn indices<B: Backend>(rows: &[u32], device: &B::Device) -> Tensor<B, 1, Int> {
    flat::indices(rows.iter().map(|&row| row as usize), device)
}

fn select<B: Backend>(values: &Tensor<B, 2>, rows: &[u32]) -> Tensor<B, 2> {
    values.clone().select(0, indices(rows, &values.device()))
}

fn add_at<B: Backend>(sums: Tensor<B, 2>, rows: &[u32], terms: Tensor<B, 2>) -> Tensor<B, 2> {
    sums.select_assign(0, indices(rows, &terms.device()), terms, IndexingUpdateOp::Add)
}
