//! Which correlations the depthwise kernel takes, and its tasks.

#![allow(unsafe_code)]

use std::array::from_fn;
use std::ops::Range;

use convkit_geometry::conv::{Conv, ConvInputs, ConvOutputs};

use super::tile::{Band, KernelColumn, convolve_band};
use crate::context::Context;
use crate::conv::correlation::{Correlation, Line, Tap};
use crate::conv::epilogue::{Destination, Target};
use crate::conv::sources::Sources;
use crate::float::Float;
use crate::kernel::{AnyKernel, AsStored, Kernel};
use crate::long_sums::RUN;
use crate::parallel::{Sharing, Workers};
use crate::parts::{Area, even_part, part, parts};
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::storage::{Stored, Values};
use crate::tuning::Tuning;

pub(in crate::conv) const NAME: &str = "Depthwise";
/// The fewest rows of results that this kernel takes.
const FEWEST_ROWS: usize = 7;

/// One axis of the padded source.
struct Padded {
    /// By rising offset.
    taps: Vec<Tap>,
    /// The source position of its first entry.
    first: isize,
    /// Entries beyond one for each result.
    halo: usize,
    len: usize,
    source_len: usize,
    result_len: usize,
}

impl Padded {
    fn new(line: &Line) -> Self {
        let &Line { source_len, result_len, .. } = line;
        let mut taps = line.phases[0].clone();
        taps.sort_by_key(|tap| tap.offset);
        let first = taps[0].offset;
        let last = taps[taps.len() - 1].offset;
        let halo = first.abs_diff(last);
        Self { taps, first, halo, len: result_len + halo, source_len, result_len }
    }

    /// The source positions that the windows of `results` span.
    fn sources(&self, results: Range<usize>) -> Range<usize> {
        let inside = |entry: usize| entry.saturating_add_signed(self.first).min(self.source_len);
        inside(results.start)..inside(results.end + self.halo)
    }

    /// The entry that holds a source position.
    fn entry(&self, source: usize) -> usize {
        source.wrapping_add_signed(-self.first)
    }
}

/// The planes of results that one slab serves, if this kernel can do `correlation` at all.
pub(in crate::conv) fn task_planes<S: Simd>(
    correlation: &Correlation,
    tuning: &Tuning,
) -> Option<usize> {
    let [_, depth, height, width] = &correlation.lines;
    let is_dense = |line: &Line| {
        line.step == 1 && line.phases.len() == 1 && line.phases[0].len() == line.kernel
    };
    let suits = correlation.source_channels == 1
        && correlation.result_channels == 1
        && correlation.lines.iter().all(is_dense)
        && matches!(height.kernel, 3 | 5 | 7)
        && correlation.taps <= RUN
        && height.result_len >= FEWEST_ROWS
        && width.result_len >= S::LANES;
    let [depths, rows, columns] = suits.then(|| [depth, height, width].map(Padded::new))?;
    let planes = tuning.depthwise_slab_bytes / size_of::<S::Elem>() / rows.len / columns.len;
    // With fewer, a task would stage more halo than planes of its own.
    let enough = planes > depths.halo + depths.halo.min(depth.result_len - 1);
    (enough && rows.halo == height.kernel - 1)
        .then(|| even_part(depth.result_len, planes - depths.halo))
}

/// `planes` is what [`task_planes`] gave.
pub(in crate::conv) fn plan<S: Simd>(
    simd: S,
    correlation: Correlation,
    planes: usize,
    conv: &Conv,
    context: &Context,
) -> AnyKernel<S::Elem> {
    let height = &correlation.lines[2];
    let computed_rows = |tile: usize| height.result_len.next_multiple_of(tile);
    let tall = height.result_len >= 8 && computed_rows(8) <= computed_rows(FEWEST_ROWS);
    let plan = match (height.kernel, tall) {
        (3, true) => Plan::<S, 3, 8>::boxed,
        (3, false) => Plan::<S, 3, FEWEST_ROWS>::boxed,
        (5, _) => Plan::<S, 5, FEWEST_ROWS>::boxed,
        // Seven weights and seven sums leave two of 16 registers, and in f64 the compiler spills.
        _ if const { S::REGISTERS < 32 && size_of::<S::Elem>() == 8 } => Plan::<S, 7, 4>::boxed,
        _ => Plan::<S, 7, FEWEST_ROWS>::boxed,
    };
    plan(simd, &correlation, planes, conv, context)
}

/// For a kernel that is `TAPS` high, in bands of `ROWS` rows.
struct Plan<S, const TAPS: usize, const ROWS: usize> {
    simd: S,
    context: Context,
    conv: Conv,
    workers: Workers,
    groups: usize,
    /// Of all the items.
    channels: usize,
    depths: Padded,
    rows: Padded,
    columns: Padded,
    /// Planes of results that one slab serves.
    planes: usize,
}

impl<S: Simd, const TAPS: usize, const ROWS: usize> Plan<S, TAPS, ROWS> {
    fn boxed(
        simd: S,
        correlation: &Correlation,
        planes: usize,
        conv: &Conv,
        context: &Context,
    ) -> AnyKernel<S::Elem> {
        let [batch, depth, height, width] = &correlation.lines;
        let [depths, rows, columns] = [depth, height, width].map(Padded::new);
        let groups = correlation.groups;
        let channels = batch.result_len * groups;
        let workers = correlation.workers(context);
        let mut plan = Self {
            simd,
            context: *context,
            conv: *conv,
            workers,
            groups,
            channels,
            depths,
            rows,
            columns,
            planes,
        };
        plan.workers =
            workers.with_scratch((plan.slab_len() + plan.band_len()) * size_of::<S::Elem>());
        plan.erased()
    }

    fn padded_plane(&self) -> usize {
        self.rows.len * self.columns.len
    }

    fn source_plane(&self) -> usize {
        self.rows.source_len * self.columns.source_len
    }

    fn result_plane(&self) -> usize {
        self.rows.result_len * self.columns.result_len
    }

    fn slab_len(&self) -> usize {
        (self.planes + self.depths.halo) * self.padded_plane()
    }

    fn band_len(&self) -> usize {
        ROWS * self.columns.result_len
    }
}

impl<S: Simd, const TAPS: usize, const ROWS: usize> Kernel<S::Elem, AsStored>
    for Plan<S, TAPS, ROWS>
{
    type Operator = Conv;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        self.workers.scratch_bytes()
    }

    fn sharing(&self) -> Option<Sharing> {
        Some(self.workers.sharing(self.channels * self.depths.result_len.div_ceil(self.planes)))
    }

    fn run(
        &self,
        inputs: ConvInputs<Values<S::Elem>>,
        _: &[S::Elem],
    ) -> ConvOutputs<Stored<S::Elem>> {
        let depth = self.depths.result_len;
        let plane = self.result_plane();
        let destination = Destination::new(&self.context, &self.conv, inputs);
        let inputs = Sources::of(inputs);
        let channel_slabs = depth.div_ceil(self.planes);
        let slabs = self.channels * channel_slabs;
        let tasks = parts(0..slabs, slabs.div_ceil(self.workers.balanced_tasks()));
        self.workers.for_each_with(
            tasks,
            || Worker::new(self, inputs),
            |worker, slabs| {
                for slab in slabs {
                    let channel = slab / channel_slabs;
                    let planes = part(depth, self.planes, slab % channel_slabs);
                    let start = (channel * depth + planes.start) * plane;
                    let area = Area { start, rows: planes.len(), pitch: plane, len: plane };
                    // SAFETY: any two slabs differ in their channel or their planes.
                    worker.convolve(channel, planes, &mut unsafe { destination.target(area) });
                }
            },
        );
        // SAFETY: the slabs cover the planes, and the bands of a plane cover it.
        unsafe { destination.finish() }
    }
}

/// One thread's buffers.
struct Worker<'a, S: Simd, const TAPS: usize, const ROWS: usize> {
    plan: &'a Plan<S, TAPS, ROWS>,
    inputs: Sources<'a, S::Elem>,
    /// Only the inside is ever written again, so the padding stays zero.
    slab: Scratch<S::Elem>,
    kernel_columns: Vec<KernelColumn<S::Elem, TAPS>>,
    band: Scratch<S::Elem>,
}

impl<'a, S: Simd, const TAPS: usize, const ROWS: usize> Worker<'a, S, TAPS, ROWS> {
    fn new(plan: &'a Plan<S, TAPS, ROWS>, inputs: Sources<'a, S::Elem>) -> Self {
        let slab = Scratch::zeros(plan.slab_len());
        Self { plan, inputs, slab, kernel_columns: Vec::new(), band: Scratch::new(plan.band_len()) }
    }

    /// `target` has one row for each of the `planes`.
    fn convolve(&mut self, channel: usize, planes: Range<usize>, target: &mut Target<S::Elem>) {
        let group = channel % self.plan.groups;
        let staged = self.plan.depths.sources(planes.clone());
        self.stage(channel, staged.clone());
        for (row, z) in planes.enumerate() {
            self.list_kernel_columns(group, z, &staged);
            let next_plane = (channel + 1) * self.plan.depths.source_len + z;
            self.convolve_plane(group, next_plane, target, row);
        }
    }

    /// Copies the source's `planes` into the slab.
    fn stage(&mut self, channel: usize, planes: Range<usize>) {
        let Plan { simd, depths, rows, columns, .. } = self.plan;
        let ys = rows.sources(0..rows.result_len);
        let xs = columns.sources(0..columns.result_len);
        if xs.is_empty() {
            return;
        }
        for (z, padded) in planes.zip(self.slab.chunks_mut(self.plan.padded_plane())) {
            let plane = self
                .inputs
                .input
                .skip((channel * depths.source_len + z) * self.plan.source_plane());
            simd.vectorize(
                #[inline(always)]
                || {
                    for y in ys.clone() {
                        let row =
                            &mut padded[rows.entry(y) * columns.len + columns.entry(xs.start)..];
                        let values = plane.skip(y * columns.source_len + xs.start);
                        values.gather(*simd, &mut row[..xs.len()], 1);
                    }
                },
            );
        }
    }

    /// Those that result plane `z` needs. Planes of padding are left out, not multiplied.
    fn list_kernel_columns(&mut self, group: usize, z: usize, staged: &Range<usize>) {
        let Plan { depths, rows, columns, .. } = self.plan;
        let width = columns.taps.len();
        self.kernel_columns.clear();
        for depth_tap in &depths.taps {
            let source = z.wrapping_add_signed(depth_tap.offset);
            if !staged.contains(&source) {
                continue;
            }
            let plane = (source - staged.start) * self.plan.padded_plane();
            let kernel =
                &self.inputs.weight[(group * depths.taps.len() + depth_tap.index) * TAPS * width..];
            self.kernel_columns.extend(columns.taps.iter().map(|tap| KernelColumn {
                offset: plane + tap.offset.abs_diff(columns.first),
                weights: from_fn(|row| kernel[rows.taps[row].index * width + tap.index]),
            }));
        }
    }

    /// Fills one `row` of `target`, and meanwhile fetches the source's `next_plane`.
    fn convolve_plane(
        &mut self,
        group: usize,
        next_plane: usize,
        target: &mut Target<S::Elem>,
        row: usize,
    ) {
        let Plan { simd, rows, columns, .. } = self.plan;
        let width = columns.result_len;
        let bias = self.inputs.bias.map_or(S::Elem::ZERO, |bias| bias[group]);
        let slab: &[S::Elem] = &self.slab;
        let results: &mut [S::Elem] = &mut self.band;
        for fresh in (0..rows.result_len).step_by(ROWS) {
            // The last band overlaps the one before it.
            let y = fresh.min(rows.result_len - ROWS);
            let ahead = next_plane * self.plan.source_plane() + y * columns.source_len;
            self.inputs.input.prefetch(ahead, ROWS * columns.source_len);
            let entries = &slab[y * columns.len..];
            let band = Band { entries, pitch: columns.len, columns: &self.kernel_columns };
            convolve_band::<S, TAPS, ROWS>(*simd, band, results);
            simd.vectorize(
                #[inline(always)]
                || {
                    target.store_row(
                        *simd,
                        [row, fresh * width],
                        &results[(fresh - y) * width..],
                        bias,
                    )
                },
            );
        }
    }
}
