//! The sparse operators in plain, differentiable tensor operations: select, then add into place.

use burn::prelude::*;
use burn::tensor::ops::FloatTensor;
use burn::tensor::{DType, IndexingUpdateOp, TensorMetadata};
use convkit_geometry::conv::Pass;
use convkit_geometry::sparse::{Links, Map, Pool, Scale, SparseError};

use super::functions::{ConvCall, require_rows};
use super::{KernelMap, PoolMode};
use crate::conv::generic::{narrowed, widened};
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
    let call = ConvCall::new(features, &map.map, weight, bias)?;
    Ok(tensor(conv::<B>(&map.map, call.channels, Pass::Forward, call.operands, call.bias)))
}

/// As [`ops::sparse_pool`](crate::ops::sparse_pool).
pub fn sparse_pool<B: Backend>(
    features: Tensor<B, 2>,
    map: &KernelMap,
    mode: PoolMode,
) -> Result<Tensor<B, 2>, SparseError> {
    require_rows(&features, &map.map)?;
    Ok(tensor(pool::<B>(&map.map, mode.into(), vec![primitive(features)])))
}

/// As `ConvkitBackend::convkit_sparse_conv` defines it.
pub(crate) fn conv<B: Backend>(
    map: &Map,
    channels: [usize; 2],
    pass: Pass,
    operands: [FloatTensor<B>; 2],
    bias: Option<FloatTensor<B>>,
) -> FloatTensor<B> {
    log::trace!("{pass:?} of {map:?}: generic");
    let (dtype, device, shape) =
        (operands[0].dtype(), B::float_device(&operands[0]), map.result_shape(channels, pass));
    let ([inputs, outputs], width) = (channels, shape[shape.len() - 1]);
    let mut result = zeros::<B>([shape[..shape.len() - 1].iter().product(), width], &device, dtype);
    if shape.contains(&0) {
        return B::float_zeros(shape.into(), &device, dtype.into());
    }
    if map.pair_count() > 0 {
        let [features, other] = operands.map(rows::<B>);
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
    if let Some(bias) = bias {
        result = result + widened::<B>(bias).unsqueeze();
    }
    B::float_reshape(narrowed(result, dtype), shape.into())
}

/// As `ConvkitBackend::convkit_sparse_pool` defines it.
pub(crate) fn pool<B: Backend>(
    map: &Map,
    pool: Pool,
    operands: Vec<FloatTensor<B>>,
) -> FloatTensor<B> {
    log::trace!("{pool:?} of {map:?}: generic");
    let (dtype, device) = (operands[0].dtype(), B::float_device(&operands[0]));
    let shape = [pool.rows(map).1, operands[0].shape()[1]];
    if map.pair_count() == 0 || shape[1] == 0 {
        return B::float_zeros(shape.into(), &device, dtype.into());
    }
    let (links, blank) = (map.links(), zeros::<B>(shape, &device, dtype));
    let operands: Vec<_> = operands.into_iter().map(rows::<B>).collect();
    let features = &operands[0];
    let result = match pool {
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
    };
    B::float_reshape(narrowed(result, dtype), shape.into())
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

/// A row whose count is 0 stays as it is.
pub(super) fn divide_rows<B: Backend>(
    values: Tensor<B, 2>,
    counts: impl Iterator<Item = usize>,
) -> Tensor<B, 2> {
    // Not a division: Burn differentiates that with `recip`, which NdArray only approximates.
    let shares = counts.map(|count| 1.0 / count.max(1) as f64).collect();
    let shares = TensorData::new(shares, [values.dims()[0], 1]);
    let shares = Tensor::from_data(shares, (&values.device(), values.dtype()));
    values * shares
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

/// A matrix of the last axis, at least f32.
fn rows<B: Backend>(values: FloatTensor<B>) -> Tensor<B, 2> {
    let shape = values.shape();
    let width = shape[shape.len() - 1];
    widened::<B>(values).reshape([shape.num_elements() / width, width])
}

fn zeros<B: Backend>(shape: [usize; 2], device: &B::Device, dtype: DType) -> Tensor<B, 2> {
    Tensor::zeros(shape, (device, if dtype == DType::F64 { dtype } else { DType::F32 }))
}

fn indices<B: Backend>(rows: &[u32], device: &B::Device) -> Tensor<B, 1, Int> {
    Tensor::from_data(
        TensorData::new(rows.iter().map(|&row| row as i32).collect(), [rows.len()]),
        (device, DType::I32),
    )
}

fn select<B: Backend>(values: &Tensor<B, 2>, rows: &[u32]) -> Tensor<B, 2> {
    values.clone().select(0, indices(rows, &values.device()))
}

fn add_at<B: Backend>(sums: Tensor<B, 2>, rows: &[u32], terms: Tensor<B, 2>) -> Tensor<B, 2> {
    sums.select_assign(0, indices(rows, &terms.device()), terms, IndexingUpdateOp::Add)
}

/// No public path reaches these gradients on a backend that has kernels.
#[cfg(all(test, feature = "flex"))]
#[test]
fn the_gradient_passes_match_the_kernels() {
    use burn::backend::Flex;
    use burn::tensor::{Distribution, Tolerance};

    use crate::ConvkitBackend;

    let map = Map::from_pairs(4, 3, &[vec![(0, 0), (3, 2), (1, 0)], vec![], vec![(0, 2), (0, 0)]])
        .unwrap();
    let random = |shape: Vec<usize>| {
        let values = Tensor::<Flex, 1>::random(
            [shape.iter().product::<usize>()],
            Distribution::Default,
            &Default::default(),
        );
        primitive(values).reshape(shape.into())
    };
    let assert_same = |got: FloatTensor<Flex>, want: FloatTensor<Flex>| {
        got.into_data().assert_approx_eq::<f32>(&want.into_data(), Tolerance::absolute(1e-5))
    };
    for pass in Pass::ALL {
        let operands = pass.operands().map(|operand| random(map.result_shape([2, 5], operand)));
        assert_same(
            conv::<Flex>(&map, [2, 5], pass, operands.clone(), None),
            Flex::convkit_sparse_conv(&map, [2, 5], pass, operands, None),
        );
    }
    for pass in [Pool::Sum(Scale::BySource), Pool::MaxGrad] {
        let operands: Vec<_> =
            pass.rows(&map).0.into_iter().map(|rows| random(vec![rows, 6])).collect();
        assert_same(
            pool::<Flex>(&map, pass, operands.clone()),
            Flex::convkit_sparse_pool(&map, pass, operands),
        );
    }
}
