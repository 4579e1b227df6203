//! Sparse convolution along each row's list of pairs. It takes any map, and wastes nothing on few channels.

#![allow(unsafe_code)]

use convkit_geometry::sparse::Links;
use cubecl::prelude::*;

use super::lists::{self, longest_row};
use crate::epilogue::{Destination, bias_of};
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, unit_number, units, vector_width};
use crate::levels::{Levels, Runs, Sums};

/// Vectors of a source row that make one term of a result's sum.
const RUN_VECTORS: usize = 16;

#[derive(Clone, Debug)]
pub(super) struct ListedPlan {
    source_channels: usize,
    result_channels: usize,
    levels: Levels,
}

impl ListedPlan {
    pub(super) fn new(links: &Links, [source_channels, result_channels]: [usize; 2]) -> Self {
        let source_vectors = source_channels / vector_width(source_channels);
        // Between sites no row has more pairs than taps, so all clouds get the same shader.
        let pairs = longest_row(links).max(links.tap_count());
        let levels =
            Runs::LONG.levels(pairs.saturating_mul(source_vectors.div_ceil(RUN_VECTORS)), 1);
        Self { source_channels, result_channels, levels }
    }

    pub(super) fn upload_map<R: Runtime>(gpu: &Gpu<R>, links: &Links) {
        lists::by_row(gpu, links);
        lists::taps(gpu, links);
    }

    /// The `weight` is `[taps, channels of a source, channels of a result]`. Of an epilogue, only the
    /// bias is applied.
    ///
    /// # Safety
    ///
    /// The buffers must have the lengths that the `links` and the planned channels give them.
    pub(super) unsafe fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        links: &Links,
        [input, weight]: [&Buffer; 2],
        Destination { output, bias, .. }: Destination,
    ) {
        let Self { source_channels, result_channels, .. } = *self;
        let pairs = lists::by_row(gpu, links);
        let taps = lists::taps(gpu, links);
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
