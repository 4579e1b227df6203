//! The forward pass of `[channels, time]` at stride 1.
//!
//! A row of the tensor serves as the line. Only the tiles that reach into the padding are staged.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use convkit_geometry::Activation;
use convkit_geometry::operator::Output;
use convkit_geometry::row::{Row, RowInputs};

use super::blocking::Blocking;
use super::layout::{Steps, TimeLanes};
use crate::activation::activate;
use crate::copy::gather;
use crate::float::Float;
use crate::kernel::{AnyKernel, Kernel};
use crate::output::{Appender, OrderedOutput};
use crate::parallel::Workers;
use crate::parts::parts;
use crate::prefetch::prefetch;
use crate::simd::Simd;

pub(super) const NAME: &str = "AlongTime";
/// Elements between a prefetch and its use.
const LOOKAHEAD: usize = 512;

pub(super) fn plan<S: Simd>(blocking: Blocking<S, TimeLanes>) -> AnyKernel<S::Elem> {
    let span = Plan::<S>::TILE + blocking.strips.strips[0].halo;
    let bytes =
        blocking.geometry.time().kernel * size_of::<S::Vector>() + span * size_of::<S::Elem>();
    Plan { workers: blocking.workers().with_scratch(bytes), blocking, span }.erased()
}

struct Plan<S> {
    blocking: Blocking<S, TimeLanes>,
    workers: Workers,
    /// Steps that a tile reads.
    span: usize,
}

impl<S: Simd> Plan<S> {
    const TILE: usize = Blocking::<S, TimeLanes>::TILE;
}

impl<S: Simd> Kernel<S::Elem> for Plan<S> {
    type Operator = Row;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        self.workers.scratch_bytes()
    }

    /// A task takes consecutive tiles, counted through the rows.
    fn run(&self, inputs: RowInputs<&[S::Elem]>, _: &[S::Elem]) -> Output<Vec<S::Elem>> {
        let geometry = &self.blocking.geometry;
        let steps = geometry.time().output;
        let rows = geometry.batch() * geometry.channels();
        let output = OrderedOutput::new(&self.blocking.context, rows * steps);
        let row_tiles = steps.div_ceil(Self::TILE);
        let start_of = |tile: usize| tile / row_tiles * steps + tile % row_tiles * Self::TILE;
        let tasks =
            parts(0..rows * row_tiles, (rows * row_tiles).div_ceil(self.workers.balanced_tasks()));
        let tasks =
            tasks.map(|tiles| (output.next(start_of(tiles.start)..start_of(tiles.end)), tiles));
        self.workers.for_each_with(
            tasks,
            || Worker::new(self, inputs),
            |worker, (mut stretch, tiles)| {
                for row in tiles.start / row_tiles..tiles.end.div_ceil(row_tiles) {
                    let before = row * row_tiles;
                    let own = tiles.start.saturating_sub(before)..row_tiles.min(tiles.end - before);
                    worker.convolve(row, own, &mut stretch);
                }
            },
        );
        Output { output: output.finish() }
    }
}

/// One thread's buffers.
struct Worker<'a, S: Simd> {
    plan: &'a Plan<S>,
    inputs: RowInputs<&'a [S::Elem]>,
    /// The current channel's, in the filter's order.
    weights: Vec<S::Vector>,
    staged: Vec<S::Elem>,
}

impl<'a, S: Simd> Worker<'a, S> {
    fn new(plan: &'a Plan<S>, inputs: RowInputs<&'a [S::Elem]>) -> Self {
        let weights = vec![plan.blocking.simd.zero(); plan.blocking.geometry.time().kernel];
        Self { plan, inputs, weights, staged: vec![S::Elem::ZERO; plan.span] }
    }

    /// Appends some `tiles` of one channel of one item.
    fn convolve(&mut self, row: usize, tiles: Range<usize>, stretch: &mut Appender<S::Elem>) {
        let Blocking { simd, ref geometry, ref filter, ref strips, .. } = self.plan.blocking;
        let RowInputs { input, weight, bias } = self.inputs;
        let time = geometry.time();
        let activation = geometry.activation();
        let channel = row % geometry.channels();
        let [input_len, output_len] = geometry.item_lens(row / geometry.channels());
        let values = &input[row * time.input..][..input_len];
        let offset = strips.strips[0].offset;
        let weights = &mut self.weights[..];
        let staged = &mut self.staged[..];
        simd.vectorize(
            #[inline(always)]
            move || {
                let tile = Plan::<S>::TILE;
                for (vector, tap) in weights.iter_mut().zip(&filter.taps) {
                    *vector = simd.splat(weight[channel * time.kernel + tap]);
                }
                let bias = simd.splat(bias.map_or(S::Elem::ZERO, |bias| bias[channel]));
                for first in tiles.map(|index| index * tile) {
                    prefetch(values, first + LOOKAHEAD, tile);
                    stretch.prefetch(LOOKAHEAD, tile);
                    let window = window(simd, values, first as isize + offset, staged);
                    let sums = filter.tile(simd, window, (weights, bias));
                    if activation == Activation::Identity && first + tile <= output_len {
                        stretch.stream::<S>(cast_slice(&sums));
                        continue;
                    }
                    // A copy, so that the sums above stay in registers.
                    let mut sums = sums;
                    let results: &mut [S::Elem] = cast_slice_mut(&mut sums);
                    activate(simd, activation, results);
                    if output_len < time.output {
                        results[output_len.saturating_sub(first).min(tile)..].fill(S::Elem::ZERO);
                    }
                    stretch.stream::<S>(&results[..tile.min(time.output - first)]);
                }
            },
        );
    }
}

/// As many steps from `first` on as `staged` holds. They are copied there only if some are padding.
#[inline(always)]
fn window<'a, S: Simd>(
    simd: S,
    values: &'a [S::Elem],
    first: isize,
    staged: &'a mut [S::Elem],
) -> &'a [S::Elem] {
    let steps = Steps::run(first, staged.len());
    if let Some(window) = values.get(steps.at(0)..).filter(|rest| rest.len() >= staged.len()) {
        return window;
    }
    let inside = steps.within(values.len());
    staged.fill(S::Elem::ZERO);
    if !inside.is_empty() {
        gather(simd, &mut staged[inside.clone()], &values[steps.at(inside.start)..], 1);
    }
    staged
}
