//! Gather, product and accumulation in one microkernel.
//!
//! Within a block of result rows, the pairs of one tap share a weight matrix. The microkernel reads
//! their source rows where they lie and adds into the block's sums, which stay in cache.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use convkit_geometry::operator::Output;
use convkit_geometry::sparse::{
    Links, Map, SparseConv, SparseConvInputs, SparseGeometry, TapBlock,
};

use crate::context::Context;
use crate::copy::gather;
use crate::index::{Gathered, Matrix, Strided};
use crate::kernel::{AnyKernel, Kernel};
use crate::long_sums::{LongSums, runs};
use crate::microkernel::{PANEL_VECTORS, Panel, Store, panel_product};
use crate::output::{Appender, OrderedOutput};
use crate::parallel::Workers;
use crate::parts::parts;
use crate::prefetch::prefetch;
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::transpose::partial_vector;

pub(super) const NAME: &str = "GatherProduct";
/// Pairs whose source rows stay in L1 while every panel passes: whole register tiles.
const PAIRS: usize = 48;
/// Additions to a row that need no counting: those of a full 5x5x5 kernel.
const FEW_ADDITIONS: usize = 125;
/// Multiply-adds that take as long as packing one weight.
const PACKING_WORK: f64 = 8.0;

pub(crate) fn plan_conv<S: Simd>(
    simd: S,
    conv: &SparseConv,
    context: &Context,
) -> AnyKernel<S::Elem> {
    let SparseGeometry { ref map, inputs, outputs } = conv.geometry;
    let transposed = conv.transposed;
    let [sources, results] = if transposed { [outputs, inputs] } else { [inputs, outputs] };
    let rows = if transposed { map.input_rows() } else { map.output_rows() };
    let vectors = results.div_ceil(S::LANES);
    let work = (map.pair_count() + rows) as f64 * (sources.max(16) * results) as f64;
    // Twice the sums, since a block with a crowded row keeps totals beside them.
    let bytes = 2 * rows.min(Links::BLOCK_ROWS) * vectors * size_of::<S::Vector>();
    let workers = Workers::for_work(context, work).with_scratch(bytes);
    Plan {
        simd,
        context: *context,
        workers,
        map: map.clone(),
        transposed,
        sources,
        results,
        vectors,
    }
    .erased()
}

struct Plan<S> {
    simd: S,
    context: Context,
    workers: Workers,
    map: Map,
    /// Whether it gathers along the reversed map, with each tap's matrix transposed.
    transposed: bool,
    /// Channels that are summed over.
    sources: usize,
    /// Channels that are produced.
    results: usize,
    /// Vectors that hold those.
    vectors: usize,
}

impl<S: Simd> Kernel<S::Elem> for Plan<S> {
    type Operator = SparseConv;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        self.workers.scratch_bytes()
    }

    /// As `[tap][panel][source channel][vector]`.
    fn pack(
        &self,
        SparseConvInputs { weight, .. }: SparseConvInputs<&[S::Elem]>,
    ) -> Option<Scratch<S::Elem>> {
        let tap_len = self.sources * self.vectors;
        let mut packed = Scratch::new(self.map.tap_count() * tap_len * S::LANES);
        let taps = cast_slice_mut(&mut packed)
            .chunks_mut(tap_len)
            .zip(weight.chunks(self.sources * self.results));
        let workers = Workers::for_work(&self.context, PACKING_WORK * weight.len() as f64);
        workers.for_each(taps, |(packed, matrix)| self.pack_tap(matrix, packed));
        Some(packed)
    }

    fn run(
        &self,
        inputs: SparseConvInputs<&[S::Elem]>,
        packed: &[S::Elem],
    ) -> Output<Vec<S::Elem>> {
        let map = if self.transposed { self.map.reversed() } else { self.map.clone() };
        let links = map.links();
        let bias_of = |channels| {
            inputs.bias.map_or(self.simd.zero(), |bias| partial_vector(self.simd, &bias[channels]))
        };
        let bias: Vec<_> = parts(0..self.results, S::LANES).map(bias_of).collect();
        let output = OrderedOutput::new(&self.context, links.rows() * self.results);
        let stretch_of =
            |rows: &Range<usize>| output.next(rows.start * self.results..rows.end * self.results);
        let tasks = links.blocks().iter().map(|block| (block, stretch_of(&block.rows)));
        let worker = || Worker {
            plan: self,
            links,
            features: inputs.input,
            weights: cast_slice(packed),
            bias: &bias,
            sums: Scratch::new(links.rows().min(Links::BLOCK_ROWS) * self.vectors),
        };
        self.workers.for_each_with(tasks, worker, |worker, (block, stretch)| {
            worker.convolve(block, stretch)
        });
        Output { output: output.finish() }
    }
}

impl<S: Simd> Plan<S> {
    fn pack_tap(&self, matrix: &[S::Elem], packed: &mut [S::Vector]) {
        let [source_pitch, result_pitch] =
            if self.transposed { [1, self.sources] } else { [self.results, 1] };
        packed.fill(self.simd.zero());
        let panels = parts(0..self.results, PANEL_VECTORS * S::LANES);
        for (panel, packed) in panels.zip(packed.chunks_mut(self.sources * PANEL_VECTORS)) {
            for (source, row) in packed.chunks_mut(panel.len().div_ceil(S::LANES)).enumerate() {
                let values = &matrix[source * source_pitch + panel.start * result_pitch..];
                gather(self.simd, &mut cast_slice_mut(row)[..panel.len()], values, result_pitch);
            }
        }
    }
}

/// One thread's sums, and what it reads.
struct Worker<'a, S: Simd> {
    plan: &'a Plan<S>,
    links: &'a Links,
    features: &'a [S::Elem],
    weights: &'a [S::Vector],
    bias: &'a [S::Vector],
    sums: Scratch<S::Vector>,
}

impl<S: Simd> Worker<'_, S> {
    fn convolve(&mut self, block: &TapBlock, mut stretch: Appender<S::Elem>) {
        let Plan { simd, results, vectors, .. } = *self.plan;
        let len = block.rows.len() * vectors;
        self.sums[..vectors].copy_from_slice(self.bias);
        repeat_start(&mut self.sums[..len], vectors);
        self.add_block(block);
        let rows = self.sums[..len].chunks_exact(vectors);
        simd.vectorize(
            #[inline(always)]
            move || {
                for sums in rows {
                    stretch.push::<S>(&cast_slice(sums)[..results]);
                }
            },
        );
    }

    /// Adds the products of all the pairs of `block` to its sums.
    fn add_block(&mut self, block: &TapBlock) {
        let Plan { simd, sources: depth, vectors, .. } = *self.plan;
        let sums = &mut self.sums[..block.rows.len() * vectors];
        let runs: Vec<_> = runs(depth).collect();
        let most_pairs =
            block.rows.clone().map(|row| self.links.pairs(row).len()).fold(0, usize::max);
        let is_long = most_pairs * runs.len() > FEW_ADDITIONS;
        let mut long_sums = LongSums::<S::Elem>::new();
        let mut upcoming = block.lists.sources.iter().skip(PAIRS);
        for (tap, matrix) in self.weights.chunks(depth * vectors).enumerate() {
            let (sources, results) = block.lists.of(tap);
            for (sources, results) in sources.chunks(PAIRS).zip(results.chunks(PAIRS)) {
                for &row in upcoming.by_ref().take(sources.len()) {
                    prefetch(self.features, row as usize * depth, depth);
                }
                let outer = Gathered::new(sources, depth);
                let result_rows = Gathered::new(results, vectors);
                for run in &runs {
                    if is_long {
                        long_sums.make_room(most_repeats(results), sums);
                    }
                    let channels = Strided { len: run.len(), step: 1 };
                    let rows = Matrix { data: &self.features[run.start..], outer, depth: channels };
                    for panel in parts(0..vectors, PANEL_VECTORS) {
                        let weights = &matrix[panel.start * depth + run.start * panel.len()..];
                        let weights = Panel::dense(weights, panel.len());
                        panel_product(
                            simd,
                            rows,
                            weights,
                            &mut sums[panel.start..],
                            result_rows,
                            Store::Add,
                        );
                    }
                }
            }
        }
        long_sums.finish(sums);
    }
}

/// Of any one of the sorted `rows`. A caller's map may send many pairs of one tap to the same row.
fn most_repeats(rows: &[u32]) -> usize {
    rows.chunk_by(PartialEq::eq).map(<[u32]>::len).fold(0, usize::max)
}

/// Fills `values` with copies of its first `len`.
fn repeat_start<T: Copy>(values: &mut [T], mut len: usize) {
    while len < values.len() {
        values.copy_within(..len.min(values.len() - len), len);
        len *= 2;
    }
}
