//! Sparse convolution, with the gather inside the product.

#![allow(unsafe_code)]

use convkit_geometry::operator::Output;
use convkit_geometry::sparse::{Map, SparseConv, SparseConvInputs, SparseGeometry};
use cubecl::prelude::*;

use super::lists::{self, longest_row, map_allocation};
use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::epilogue::{Destination, bias_of};
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, unit_number, units, vector_width};
use crate::kernel::Kernel;
use crate::levels::{Levels, Runs, Sums};
use crate::split_k::add_up;
use crate::transpose::transposed;

/// Vectors of a source row that make one term of a result's sum.
const RUN_VECTORS: usize = 16;

#[derive(Clone, Debug)]
pub(crate) struct ConvPlan {
    /// From the rows that it reads to those that it writes.
    map: Map,
    source_channels: usize,
    result_channels: usize,
    transposes_weight: bool,
    levels: Levels,
}

impl Kernel for ConvPlan {
    type Operator = SparseConv;

    fn plan(operator: &SparseConv, _: &Context) -> Self {
        let SparseGeometry { ref map, inputs, outputs } = operator.geometry;
        assert!(inputs > 0 && outputs > 0, "{operator} needs at least one channel on each side");
        let transposes_weight = operator.transposed;
        let map = if transposes_weight { map.reversed() } else { map.clone() };
        let [source_channels, result_channels] =
            if transposes_weight { [outputs, inputs] } else { [inputs, outputs] };
        let source_vectors = source_channels / vector_width(source_channels);
        let terms = longest_row(map.links()).saturating_mul(source_vectors.div_ceil(RUN_VECTORS));
        let levels = Runs::LONG.levels(terms, 1);
        Self { map, source_channels, result_channels, transposes_weight, levels }
    }

    fn name(&self) -> &'static str {
        "GatherProduct"
    }

    fn allocations(&self, device: &Device) -> Vec<Allocation> {
        let weight_len = self.map.tap_count() * self.source_channels * self.result_channels;
        let packed_len = if self.transposes_weight { weight_len } else { 0 };
        vec![map_allocation(&self.map), Allocation::packed_weight(packed_len, device.element)]
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        SparseConvInputs { input, mut weight, bias }: SparseConvInputs<Buffer>,
        Output { output }: Output<Buffer>,
    ) {
        let Self { source_channels, result_channels, .. } = *self;
        let bias = bias.as_ref();
        if self.map.pair_count() == 0 {
            // An empty list cannot be uploaded, and every row is just the bias.
            let no_sums = gpu.empty(0, gpu.accumulator);
            return add_up(gpu, &no_sums, Destination { bias, ..Destination::plain(&output) });
        }
        if self.transposes_weight {
            weight = transposed(gpu, &weight, [result_channels, source_channels]);
        }
        let pairs = lists::by_row(gpu, self.map.links());
        let taps = lists::taps(gpu, self.map.links());
        let source_width = vector_width(source_channels);
        let result_width = vector_width(result_channels);
        // SAFETY: a map keeps every source below its input rows and every tap below its tap count,
        // and the buffers have the lengths that those give.
        unsafe {
            convolve::launch_unchecked(
                &gpu.client,
                cubes_for(output.len() / result_width),
                units(),
                source_width,
                result_width,
                input.arg(),
                weight.arg(),
                bias.map(Buffer::arg).into(),
                pairs.starts.arg(),
                pairs.sources.arg(),
                taps.0.arg(),
                output.arg(),
                (source_channels / source_width) as u32,
                (result_channels / result_width) as u32,
                self.levels,
                [gpu.element, gpu.accumulator],
            );
        }
    }
}

/// A unit makes one vector of one row. The units of a row read the same sources, and together read
/// whole rows of the weight.
#[cube(launch_unchecked)]
fn convolve<E: Float, A: Float, I: Size, O: Size>(
    features: &Array<Vector<E, I>>,
    weight: &Array<Vector<E, O>>,
    bias: &ComptimeOption<Array<E>>,
    starts: &Array<u32>,
    sources: &Array<u32>,
    taps: &Array<u32>,
    result: &mut Array<Vector<E, O>>,
    source_len: u32,
    result_len: u32,
    #[comptime] levels: Levels,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let row = (unit_number() / result_len) as usize;
    let column = unit_number() % result_len;
    if row + 1 >= starts.len() {
        terminate!();
    }
    let run_vectors = comptime![RUN_VECTORS as u32];
    let mut sum = Sums::<Vector<A, O>>::new(1usize, levels);
    for pair in starts[row]..starts[row + 1] {
        let source = sources[pair as usize] * source_len;
        let source_end = source + source_len;
        let mut at = taps[pair as usize] * source_len * I::value() as u32 * result_len + column;
        for first in range_stepped(source, source_end, run_vectors) {
            let mut run = Vector::<A, O>::new(A::from_int(0));
            for vector in first..source_end.min(first + run_vectors) {
                let values = Vector::<A, I>::cast_from(features[vector as usize]);
                #[unroll]
                for lane in 0..I::value() {
                    let weights = Vector::<A, O>::cast_from(weight[at as usize]);
                    run = fma(Vector::new(values[lane]), weights, run);
                    at += result_len;
                }
            }
            sum.add_term(0usize, run);
            sum.end_step();
        }
    }
    let mut total = sum.total(0usize);
    #[unroll]
    for lane in 0..O::value() {
        total[lane] += bias_of::<E, A>(bias, column * O::value() as u32 + lane as u32);
    }
    result[unit_number() as usize] = Vector::cast_from(total);
}
