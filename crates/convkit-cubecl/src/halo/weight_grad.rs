//! The gradient of a weight. A cube keeps one tile of it while it walks through a split of the boxes.

#![allow(unsafe_code)]

use convkit_geometry::conv::ConvGeometry;
use cubecl::prelude::*;

use super::layer::Layer;
use super::line::Line;
use crate::allocation::Allocation;
use crate::argument::Quad;
use crate::block::{Accumulator, Source, Stage, shared_panel};
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::grid::take_digit;
use crate::weight_tiles::{
    Batch, Gradient, Job, Jobs, Tiling, WeightLayout, multiply_box, store_tile, tile_items,
};
use crate::windows::{Axes, Slide};

#[derive(Clone, Debug)]
pub(crate) struct HaloWeightGrad {
    layer: Layer,
    jobs: Jobs,
    boxes: usize,
}

impl HaloWeightGrad {
    /// Nothing if the sums are so long that the splits of even one tile would not fit in scratch.
    pub(crate) fn new(geometry: &ConvGeometry, context: &Context) -> Option<Self> {
        let layer = Layer::new(geometry, false, context);
        let tiling = Tiling::new(Gradient {
            left: Source { channels: layer.rows, channels_last: false },
            right: Source { channels: layer.channels, channels_last: false },
            filters: layer.filters(),
            is_line: layer.is_line(),
            machine: layer.machine,
        });
        let [depth, height, width] = layer.phase_results();
        let boxes =
            layer.batch * depth * height.div_ceil(tiling.height) * width.div_ceil(tiling.width);
        let row_pitch = layer.channels * layer.taps();
        let weight = WeightLayout {
            rows: layer.rows as u32,
            channels: layer.channels as u32,
            kernel: Quad::new(layer.groups, layer.axes.map(|axis| axis.kernel)),
            group_pitch: (layer.rows * row_pitch) as u32,
            row_pitch: row_pitch as u32,
            channel_pitch: layer.taps() as u32,
            tap_pitch: 1,
        };
        let jobs = Jobs::new(tiling, weight, boxes, 1.0, context);
        (jobs.batch_len() <= context.partial_sums()).then_some(Self { layer, jobs, boxes })
    }

    pub(crate) fn name(&self) -> &'static str {
        self.layer.kernel_name()
    }

    pub(crate) fn allocations(&self, device: &Device) -> Vec<Allocation> {
        vec![self.jobs.allocation(device)]
    }

    /// # Safety
    ///
    /// The buffers must have the lengths that the planned convolution gives them.
    pub(crate) unsafe fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        grad: &Buffer,
        image: &Buffer,
        output: &Buffer,
    ) {
        let tiling = self.jobs.tiling;
        let staging = tiling.staging;
        // SAFETY: the kernel checks every coordinate against the layer's lengths, which the caller
        // vouches for, and the partial sums hold a tile for each slice of each cube.
        self.jobs.launch(gpu, None, output, |cubes, batch, partial_sums| unsafe {
            halo_weight_grad::launch_unchecked(
                &gpu.client,
                cubes,
                staging.blocking.cube_dim(),
                staging.left.panel.width(),
                staging.right.panel.width(),
                grad.arg(),
                image.arg(),
                partial_sums.arg(),
                Axes::new(self.layer.axes).arg(),
                batch.arg(),
                self.boxes as u32,
                tiling,
                [gpu.element, gpu.accumulator, staging.blocking.factor(gpu.accumulator)],
            );
        });
    }
}

type Scalar<E> = Vector<E, Const<1>>;

#[cube(launch_unchecked)]
fn halo_weight_grad<E: Float, A: Float, F: Float, L: Size, R: Size>(
    grad: &Array<Scalar<E>>,
    image: &Array<Scalar<E>>,
    partial_sums: &mut Array<A>,
    axes: Axes,
    batch: Batch,
    boxes: u32,
    #[comptime] tiling: Tiling,
    #[define(E, A, F)] _types: [StorageType; 3],
) {
    let split = CUBE_POS as u32 / batch.jobs;
    if split >= batch.splits {
        terminate!();
    }
    let staging = comptime![tiling.staging];
    let job = Job::new(batch, CUBE_POS as u32 % batch.jobs, tiling);
    let mut sums = Accumulator::<A>::new(comptime![staging]);
    let (rows, columns) = tile_items::<A>(&sums, tiling);
    let mut grads = shared_panel::<F, L>(comptime![staging.left.panel]);
    let mut patch = shared_panel::<F, R>(comptime![staging.right.panel]);
    let mut next_grads = Stage::<E, Const<1>>::new(comptime![staging.left]);
    let mut next_patch = Stage::<E, Const<1>>::new(comptime![staging.right]);

    let first = split * batch.split_stages;
    let end = (first + batch.split_stages).min(boxes);
    let run_stages = comptime![staging.run_stages() as u32];
    let mut corner = Corner::new(first, axes, tiling);
    fetch_grads::<E>(&mut next_grads, grad, &corner, &job, axes, batch.weight, tiling);
    fetch_patch::<E>(&mut next_patch, image, &corner, &job, axes, batch.weight, tiling);
    for run in range_stepped(first, end, run_stages) {
        for stage in run..end.min(run + run_stages) {
            sync_cube();
            next_grads.store::<F, L>(&mut grads);
            next_patch.store::<F, R>(&mut patch);
            sync_cube();
            if stage + 1 < end {
                corner.advance(axes, tiling);
                fetch_grads::<E>(&mut next_grads, grad, &corner, &job, axes, batch.weight, tiling);
                fetch_patch::<E>(&mut next_patch, image, &corner, &job, axes, batch.weight, tiling);
            }
            multiply_box::<A, F, L, R>(&mut sums, &grads, &rows, &patch, &columns, tiling);
        }
        sums.carry();
    }
    store_tile::<A>(&mut sums, partial_sums, batch, tiling);
}

/// The first output of a box.
#[derive(CubeType)]
struct Corner {
    item: u32,
    z: u32,
    y: u32,
    x: u32,
}

#[cube]
impl Corner {
    fn new(number: u32, axes: Axes, #[comptime] tiling: Tiling) -> Corner {
        let height = comptime![tiling.height as u32];
        let width = comptime![tiling.width as u32];
        let mut item = number;
        let x = take_digit(&mut item, axes.x.output.div_ceil(width)) * width;
        let y = take_digit(&mut item, axes.y.output.div_ceil(height)) * height;
        let z = take_digit(&mut item, axes.z.output);
        Corner { item, z, y, x }
    }

    /// Moves to the next box, with carries in place of divisions.
    fn advance(&mut self, axes: Axes, #[comptime] tiling: Tiling) {
        self.x += comptime![tiling.width as u32];
        if self.x >= axes.x.output {
            self.x = 0;
            self.y += comptime![tiling.height as u32];
        }
        if self.y >= axes.y.output {
            self.y = 0;
            self.z += 1;
        }
        if self.z >= axes.z.output {
            self.z = 0;
            self.item += 1;
        }
    }
}

/// The output's gradient in a box. Past the output's edge, it is zero.
#[cube]
fn fetch_grads<E: Float>(
    stage: &mut Stage<E, Const<1>>,
    grad: &Array<Scalar<E>>,
    corner: &Corner,
    job: &Job,
    axes: Axes,
    weight: WeightLayout,
    #[comptime] tiling: Tiling,
) {
    let width = comptime![tiling.width as u32];
    let channel = (corner.item * weight.kernel.outer + job.group) * weight.rows;
    let plane = (channel * axes.z.output + corner.z) * axes.y.output;
    #[unroll]
    for round in 0..comptime![tiling.staging.left.rounds()] {
        let y = corner.y + stage.position(round) / width;
        let x = corner.x + stage.position(round) % width;
        stage.aim(round, (plane + y) * axes.x.output + x, y < axes.y.output && x < axes.x.output);
    }
    stage.fetch(grad, job.row, weight.rows, axes.z.output * axes.y.output * axes.x.output);
}

/// What the job's window reads for a box.
#[cube]
fn fetch_patch<E: Float>(
    stage: &mut Stage<E, Const<1>>,
    image: &Array<Scalar<E>>,
    corner: &Corner,
    job: &Job,
    axes: Axes,
    weight: WeightLayout,
    #[comptime] tiling: Tiling,
) {
    let width = comptime![tiling.patch_width() as u32];
    let window = comptime![tiling.window];
    let z = Line::forward(axes.z).image_at(corner.z, job.z);
    let top = Line::forward(axes.y).image_at(corner.y, job.y);
    let left = Line::forward(axes.x).image_at(corner.x, job.x);
    let height = read_len(axes.y, job.y + comptime![window.y.taps as u32]);
    let row_len = read_len(axes.x, job.x + comptime![window.x.taps as u32]);
    let channel = (corner.item * weight.kernel.outer + job.group) * weight.channels;
    let plane = (channel * axes.z.input + z) * axes.y.input;
    #[unroll]
    for round in 0..comptime![tiling.staging.right.rounds()] {
        let y = top + stage.position(round) / width * comptime![window.y.step as u32];
        let x = left + stage.position(round) % width * comptime![window.x.step as u32];
        let is_inside = z < axes.z.input && y < height && x < row_len;
        stage.aim(round, (plane + y) * axes.x.input + x, is_inside);
    }
    stage.fetch(image, job.channel, weight.channels, axes.z.input * axes.y.input * axes.x.input);
}

/// The end of what the first `taps` read. An infinity past it must not meet the zeros of a box's edge.
#[cube]
fn read_len(axis: Slide, taps: u32) -> u32 {
    let padded_end = (axis.output - 1) * axis.stride + (taps - 1) * axis.dilation + 1;
    (padded_end.max(axis.pad_before) - axis.pad_before).min(axis.input)
}
