//! Adds each window's gradient to the entry that won it.

#![allow(unsafe_code)]

use std::array::from_fn;
use std::ops::Range;

use convkit_geometry::SlidingWindows;
use convkit_geometry::operator::Output as Outputs;
use convkit_geometry::pool::{GradAndIndices, MaxPoolGrad};

use crate::context::Context;
use crate::float::Float;
use crate::kernel::{AnyKernel, Kernel};
use crate::long_sums::RUN;
use crate::output::{Output, Region};
use crate::parallel::Workers;
use crate::parts::unravel;
use crate::windows::{Block, Blocks, Ranges};

pub(crate) fn plan_max_grad<T: Float>(
    &MaxPoolGrad { geometry }: &MaxPoolGrad,
    context: &Context,
) -> AnyKernel<T> {
    let is_long = geometry.most_coverage() > RUN;
    let limit = context.tuning.windows.image_block;
    let bytes = if is_long { limit.min(geometry.volume()) * size_of::<f64>() } else { 0 };
    let moved = geometry.planes() * (geometry.volume() + 2 * geometry.positions());
    let workers = Workers::for_moving(context, moved).with_scratch(bytes);
    let lens = geometry.axes().map(|axis| axis.input);
    let blocks = Blocks::new(context, workers, geometry.planes(), lens, limit);
    Plan { context: *context, geometry, blocks, is_long }.erased()
}

struct Plan {
    context: Context,
    geometry: SlidingWindows,
    blocks: Blocks,
    /// Whether one entry can win too many windows for a running sum in f32.
    is_long: bool,
}

impl<T: Float> Kernel<T> for Plan {
    type Operator = MaxPoolGrad;

    fn name(&self) -> &'static str {
        "Scatter"
    }

    fn scratch_bytes(&self) -> usize {
        self.blocks.workers.scratch_bytes() + self.geometry.taps() * size_of::<usize>()
    }

    fn run(&self, inputs: GradAndIndices<&[T], &[i32]>, _: &[T]) -> Outputs<Vec<T>> {
        let geometry = &self.geometry;
        let scatter = Scatter { geometry, inputs, tap_offsets: tap_offsets(geometry) };
        let output = Output::new(&self.context, geometry.planes() * geometry.volume());
        self.blocks.workers.for_each(self.blocks.tasks(), |block| {
            // SAFETY: blocks do not overlap.
            scatter.write(&block, self.is_long, unsafe { output.region(block.area(1)) });
        });
        // SAFETY: the blocks cover the image, and each is filled whole.
        Outputs { output: unsafe { output.finish() } }
    }
}

/// From the first tap of a window to each of them, counted through a plane.
///
/// Offsets wrap, since a window may start in the padding. The entry that won is never padding.
fn tap_offsets(geometry: &SlidingWindows) -> Vec<usize> {
    let axes = geometry.axes();
    let offset = |number| {
        let tap = unravel(number, axes.map(|axis| axis.kernel));
        entry(geometry, from_fn(|axis| tap[axis] * axes[axis].dilation))
    };
    (0..geometry.taps()).map(offset).collect()
}

fn entry(geometry: &SlidingWindows, [z, y, x]: [usize; 3]) -> usize {
    let [_, height, width] = geometry.axes().map(|axis| axis.input);
    z.wrapping_mul(height).wrapping_add(y).wrapping_mul(width).wrapping_add(x)
}

struct Scatter<'a, T> {
    geometry: &'a SlidingWindows,
    inputs: GradAndIndices<&'a [T], &'a [i32]>,
    tap_offsets: Vec<usize>,
}

impl<T: Float> Scatter<'_, T> {
    /// `region` has a row for each plane.
    fn write(&self, block: &Block, is_long: bool, mut region: Region<T>) {
        let windows = self.windows_that_span(&block.ranges);
        for (row, plane) in block.planes.clone().enumerate() {
            let sums = region.fill(row, 0..block.entries.len(), T::ZERO);
            if is_long {
                let mut totals = vec![0.0; sums.len()];
                self.add_plane(plane, &windows, block.entries.start, &mut totals);
                sums.iter_mut().zip(totals).for_each(|(sum, total)| *sum = T::from_f64(total));
            } else {
                self.add_plane(plane, &windows, block.entries.start, sums);
            }
        }
    }

    fn windows_that_span(&self, inputs: &Ranges) -> Ranges {
        let axes = self.geometry.axes();
        from_fn(|axis| {
            let reading = |tap| axes[axis].outputs_reading(tap, &inputs[axis]);
            reading(axes[axis].kernel - 1).start..reading(0).end
        })
    }

    /// `sums` begin at the entry `first` of the plane. Other tasks take the winners outside them.
    fn add_plane<A: Float>(&self, plane: usize, windows: &Ranges, first: usize, sums: &mut [A]) {
        let axes = self.geometry.axes();
        let [depth, height, width] = axes.map(|axis| axis.output);
        let [zs, ys, xs] = windows.clone();
        for z in zs {
            for y in ys.clone() {
                let window = [z, y, xs.start];
                let start = |axis: usize| {
                    (window[axis] * axes[axis].stride).wrapping_sub(axes[axis].pad_before)
                };
                let corner = entry(self.geometry, from_fn(start)).wrapping_sub(first);
                let row = ((plane * depth + z) * height + y) * width;
                self.add_row(row + xs.start..row + xs.end, corner, sums);
            }
        }
    }

    /// `corner` is where the first of the `windows` starts among the `sums`.
    fn add_row<A: Float>(&self, windows: Range<usize>, mut corner: usize, sums: &mut [A]) {
        let GradAndIndices { grad, indices } = self.inputs;
        let stride = self.geometry.axes()[2].stride;
        for (&grad, &tap) in grad[windows.clone()].iter().zip(&indices[windows]) {
            if let Some(&offset) = self.tap_offsets.get(tap as usize)
                && let Some(sum) = sums.get_mut(corner.wrapping_add(offset))
            {
                *sum += A::from_f64(grad.into());
            }
            corner = corner.wrapping_add(stride);
        }
    }
}
