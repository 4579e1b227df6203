//! The weight gradient.
//!
//! At each point it is a product over tiles. Threads first transform a round of tiles together,
//! then share out the points and panels, so every sum has one owner and a fixed order.

#![allow(unsafe_code)]

use std::ops::Range;

use bytemuck::cast_slice;
use convkit_geometry::conv::{ConvGeometry, ConvWeightGrad, Pass};
use convkit_geometry::operator::{InputAndGrad, Output as Outputs};
use convkit_geometry::winograd::{Tile, Tiling};

use super::layout::{PointBuffer, channels_of, panels, work};
use super::lines;
use super::strip::{PointPitches, Strip};
use super::transforms::{Group, Points, TileRow};
use crate::context::Context;
use crate::index::{Matrix, Strided, Table};
use crate::kernel::{AnyKernel, AsStored, Kernel};
use crate::long_sums::{LongSums, with_totals};
use crate::microkernel::{PANEL_VECTORS, Panel, Store, panel_product};
use crate::output::Output;
use crate::parallel::{Sharing, Workers};
use crate::parts::{even_part, part, parts, unravel};
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::storage::{Stored, Values};

/// The most tiles in one running sum.
const BLOCK: usize = 128;
/// Source channels whose kernels one task transforms back.
const TASK_SOURCES: usize = 32;

pub(in crate::conv) fn plan_weight_grad<S: Simd>(
    simd: S,
    geometry: &ConvGeometry,
    tiles: [Tile; 3],
    context: &Context,
) -> AnyKernel<S::Elem> {
    let tiling = Tiling::new(geometry, tiles, Pass::WeightGrad);
    let workers = Workers::for_work(context, work(&tiling)).with_scratch(Strip::<S>::bytes(tiles));
    let panels = panels::<S>(tiling.result.channels);
    let tuning = context.tuning.winograd;
    // With few source channels, a panel's sums are smaller than its transformed gradient.
    let panel_rows = tiling.source.channels.max(tuning.fewest_round_tiles);
    let panel_bytes = tiling.points() * panel_rows * PANEL_VECTORS * size_of::<S::Vector>();
    let sweep_panels = even_part(panels.len(), tuning.grad_sums_bytes / panel_bytes);
    let groups = geometry.groups();
    let alone = Workers::for_work(context, 0.0).with_scratch(Strip::<S>::bytes(tiles));
    let mut plan = Plan {
        simd,
        context: *context,
        tiling,
        groups,
        workers: alone,
        group_workers: alone,
        panels,
        sweep_panels,
    };
    // The threads take whole groups, unless more of them can share one.
    let by_groups =
        Workers::for_work(context, groups as f64 * work(&tiling)).with_scratch(plan.group_bytes());
    if by_groups.count().min(groups) >= workers.count() {
        plan.group_workers = by_groups;
    } else {
        plan.workers = workers;
    }
    plan.erased()
}

struct Plan<S> {
    simd: S,
    context: Context,
    tiling: Tiling,
    groups: usize,
    /// Those that share one group.
    workers: Workers,
    /// Those that each take a group of their own.
    group_workers: Workers,
    panels: Vec<Range<usize>>,
    /// Panels in a [`Sweep`].
    sweep_panels: usize,
}

impl<S: Simd> Kernel<S::Elem, AsStored> for Plan<S> {
    type Operator = ConvWeightGrad;

    fn name(&self) -> &'static str {
        "Winograd"
    }

    fn scratch_bytes(&self) -> usize {
        self.group_workers.count() * self.group_bytes()
    }

    fn sharing(&self) -> Option<Sharing> {
        Some(match self.group_workers.count() {
            1 => self.workers.sharing(self.tiling.points() * self.sweep_panels),
            _ => self.group_workers.sharing(self.groups),
        })
    }

    fn run(
        &self,
        inputs: InputAndGrad<Values<S::Elem>>,
        _: &[S::Elem],
    ) -> Outputs<Stored<S::Elem>> {
        let Tiling { source, result, .. } = self.tiling;
        let mut output = Output::new(
            &self.context,
            self.groups * source.channels * result.channels * self.tiling.taps(),
        );
        output.fault_in(&self.context);
        self.group_workers.for_each(0..self.groups, |group| {
            for sweep in self.sweeps(group) {
                let sums = sweep.accumulate(inputs);
                // SAFETY: any two sweeps differ in their group or their panels.
                unsafe { sweep.write(&sums, &output) };
            }
        });
        // SAFETY: the sweeps cover the result channels, and each writes all the kernels of its own.
        Outputs { output: Stored::Full(unsafe { output.finish() }) }
    }
}

impl<S: Simd> Plan<S> {
    /// The scratch of one group.
    fn group_bytes(&self) -> usize {
        let vectors = self.sweeps(0).map(|sweep| sweep.scratch_vectors()).fold(0, usize::max);
        vectors * size_of::<S::Vector>() + self.workers.scratch_bytes()
    }

    fn sweeps(&self, group: usize) -> impl Iterator<Item = Sweep<'_, S>> {
        let group = Group { tiling: &self.tiling, index: group, count: self.groups };
        self.panels.chunks(self.sweep_panels).map(move |panels| Sweep::new(self, group, panels))
    }

    fn strip(&self) -> Strip<S> {
        Strip::new(self.simd, self.tiling.tiles)
    }
}

/// One pass over all the tiles of a group, for as many of its panels as their sums allow.
struct Sweep<'a, S> {
    plan: &'a Plan<S>,
    group: Group<'a>,
    panels: &'a [Range<usize>],
    /// Tiles that are transformed together.
    round: usize,
    /// Tiles in one running sum.
    block: usize,
    /// One vector of the input's channels in a block. A block's buffers start with all of these.
    input: PointBuffer,
    /// One panel of the gradient's channels in a block. These follow.
    grad: PointBuffer,
    /// Of the sums, which are `[point][panel][source channel][vector]`.
    sums: PointPitches,
}

/// One buffer of a round's transformed images.
enum Piece<'a> {
    Input { vector: usize },
    Grad { panel: &'a Range<usize> },
}

impl<'a, S: Simd> Sweep<'a, S> {
    fn new(plan: &'a Plan<S>, group: Group<'a>, panels: &'a [Range<usize>]) -> Self {
        let tiling = &plan.tiling;
        let tuning = plan.context.tuning.winograd;
        let sources = tiling.source.channels;
        let vectors = sources.div_ceil(S::LANES) + panels.len() * PANEL_VECTORS;
        let tile_bytes = tiling.points() * vectors * size_of::<S::Vector>();
        let round = even_part(
            tiling.count(),
            (tuning.round_bytes / tile_bytes).max(tuning.fewest_round_tiles),
        );
        let block = even_part(round, BLOCK);
        let input = PointBuffer::new(tiling, block, 1);
        let grad = PointBuffer::new(tiling, block, PANEL_VECTORS);
        let sums = PointPitches {
            point: ((panels.len() * sources) | 1) * PANEL_VECTORS,
            tile: PANEL_VECTORS,
        };
        Self { plan, group, panels, round, block, input, grad, sums }
    }

    fn sources(&self) -> usize {
        self.plan.tiling.source.channels
    }

    /// Vectors of a block's transformed input.
    fn inputs_len(&self) -> usize {
        self.sources().div_ceil(S::LANES) * self.input.len
    }

    /// Vectors of a block's transformed input and gradient.
    fn block_len(&self) -> usize {
        self.inputs_len() + self.panels.len() * self.grad.len
    }

    fn round_blocks(&self) -> usize {
        self.round.div_ceil(self.block)
    }

    fn sums_len(&self) -> usize {
        self.plan.tiling.points() * self.sums.point
    }

    fn scratch_vectors(&self) -> usize {
        let blocks = self.plan.tiling.count().div_ceil(self.round) * self.round_blocks();
        self.round_blocks() * self.block_len() + with_totals(self.sums_len(), blocks)
    }

    fn accumulate(&self, inputs: InputAndGrad<Values<S::Elem>>) -> Scratch<S::Vector> {
        let tiling = &self.plan.tiling;
        let channel_offsets = self.input.channel_offsets::<S>(self.sources());
        let mut images = Scratch::new(self.round_blocks() * self.block_len());
        let mut sums = Scratch::new(self.sums_len());
        let tasks = tiling.points() * self.panels.len();
        let mut long_sums: Vec<_> = (0..tasks).map(|_| LongSums::<S::Elem>::new()).collect();
        for round in parts(0..tiling.count(), self.round) {
            self.expand_round(inputs, round.clone(), &mut images);
            let tasks: Vec<_> =
                self.panel_sums(&mut sums).zip(&mut long_sums).enumerate().collect();
            self.plan.workers.for_each(tasks.into_iter(), |(task, (sums, long_sums))| {
                let place = unravel(task, [tiling.points(), self.panels.len()]);
                for (tiles, block) in
                    parts(round.clone(), self.block).zip(images.chunks(self.block_len()))
                {
                    let store = long_sums.next_run(sums);
                    self.multiply(block, tiles.len(), place, &channel_offsets, sums, store);
                }
            });
        }
        for (long_sums, sums) in long_sums.into_iter().zip(self.panel_sums(&mut sums)) {
            long_sums.finish(sums);
        }
        sums
    }

    /// The sums of each panel at each point.
    fn panel_sums<'s>(
        &self,
        sums: &'s mut [S::Vector],
    ) -> impl Iterator<Item = &'s mut [S::Vector]> + use<'s, S> {
        let len = self.sources() * PANEL_VECTORS;
        let panels = self.panels.len();
        sums.chunks_mut(self.sums.point).flat_map(move |sums| sums.chunks_mut(len).take(panels))
    }

    /// Fills `images` with the transforms of the tiles of one `round`.
    fn expand_round(
        &self,
        inputs: InputAndGrad<Values<S::Elem>>,
        round: Range<usize>,
        images: &mut [S::Vector],
    ) {
        let blocks: Vec<_> =
            parts(round, self.block).map(|tiles| self.group.tile_rows::<S>(tiles)).collect();
        let mut tasks = Vec::new();
        for (tile_rows, buffers) in blocks.iter().zip(images.chunks_mut(self.block_len())) {
            let (input_buffers, grad_buffers) = buffers.split_at_mut(self.inputs_len());
            for (panel, buffer) in self.panels.iter().zip(grad_buffers.chunks_mut(self.grad.len)) {
                tasks.push((Piece::Grad { panel }, tile_rows, buffer));
            }
            for (vector, buffer) in input_buffers.chunks_mut(self.input.len).enumerate() {
                tasks.push((Piece::Input { vector }, tile_rows, buffer));
            }
        }
        self.plan.workers.for_each_with(
            tasks.into_iter(),
            || self.plan.strip(),
            |strip, (piece, tile_rows, buffer)| {
                self.expand(strip, inputs, piece, tile_rows, buffer)
            },
        );
    }

    fn expand(
        &self,
        strip: &mut Strip<S>,
        inputs: InputAndGrad<Values<S::Elem>>,
        piece: Piece,
        tile_rows: &[TileRow],
        buffer: &mut [S::Vector],
    ) {
        let Self { group, input, grad, .. } = self;
        match piece {
            Piece::Input { vector } => {
                let image = (&group.tiling.source, inputs.input);
                group.expand_image::<S, lines::Input>(
                    strip,
                    image,
                    vector,
                    tile_rows,
                    buffer,
                    input.pitches,
                );
            }
            Piece::Grad { panel } => {
                let image = (&group.tiling.result, inputs.grad);
                for (column, vector) in panel.clone().enumerate() {
                    let points = &mut buffer[column..];
                    group.expand_image::<S, lines::OutputGrad>(
                        strip,
                        image,
                        vector,
                        tile_rows,
                        points,
                        grad.pitches,
                    );
                }
            }
        }
    }

    /// Adds the `tiles` of one transformed `block` to the `sums` of one `panel` at one `point`.
    fn multiply(
        &self,
        block: &[S::Vector],
        tiles: usize,
        [point, panel]: [usize; 2],
        channel_offsets: &Table,
        sums: &mut [S::Vector],
        store: Store,
    ) {
        let (inputs, grads) = block.split_at(self.inputs_len());
        let scalars = Matrix {
            data: cast_slice(&inputs[point * self.input.pitches.point..]),
            outer: channel_offsets.all(),
            depth: Strided { len: tiles, step: S::LANES },
        };
        let rows = Strided { len: self.sources(), step: PANEL_VECTORS };
        let data = &grads[panel * self.grad.len + point * self.grad.pitches.point..];
        let grads = Panel { data, pitch: PANEL_VECTORS, width: self.panels[panel].len() };
        panel_product(self.plan.simd, scalars, grads, sums, rows, store);
    }

    /// Transforms the `sums` back into the kernels of this sweep's result channels.
    ///
    /// # Safety
    ///
    /// No other sweep may hold any of those channels.
    unsafe fn write(&self, sums: &[S::Vector], output: &Output<S::Elem>) {
        let source_parts = self.sources().div_ceil(TASK_SOURCES);
        let tasks = 0..self.panels.len() * source_parts;
        self.plan.workers.for_each_with(
            tasks,
            || self.plan.strip(),
            |strip, task| {
                let panel = task / source_parts;
                let sources = part(self.sources(), TASK_SOURCES, task % source_parts);
                let results =
                    channels_of::<S>(&self.panels[panel], self.plan.tiling.result.channels);
                let first_sum = (panel * self.sources() + sources.start) * PANEL_VECTORS;
                let area = self.group.kernels_area(sources, results);
                // SAFETY: the caller's contract, and any two tasks differ in their panel or sources.
                let mut region = unsafe { output.region(area) };
                for (column, rows) in parts(0..area.rows, S::LANES).enumerate() {
                    let sums = Points { vectors: &sums[first_sum + column..], pitches: self.sums };
                    self.group.contract_weights(strip, sums, &mut region, rows);
                }
            },
        );
    }
}
