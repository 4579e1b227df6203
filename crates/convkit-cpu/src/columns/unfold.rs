//! From an image to its columns.

#![allow(unsafe_code)]

use bytemuck::cast_slice;
use convkit_geometry::columns::{ColumnsGeometry, Unfold};
use convkit_geometry::operator::{Input, Output as Outputs};

use super::common::{NAME, workers};
use super::counts::Counts;
use crate::context::Context;
use crate::copy::{gather, vector_starts};
use crate::float::Float;
use crate::kernel::{AnyKernel, Kernel};
use crate::output::{Output, Region};
use crate::simd::Simd;
use crate::transpose::{Lanes, load_transposed};
use crate::windows::{Block, Blocks, Reading};

pub(crate) fn plan_unfold<S: Simd>(
    simd: S,
    &Unfold { geometry }: &Unfold,
    context: &Context,
) -> AnyKernel<S::Elem> {
    let axes = geometry.axes();
    let limit = context.tuning.windows.window_block;
    let spanned = axes.iter().map(|axis| axis.input.min(axis.inputs_read(limit) + axis.pad_before));
    let bytes = if geometry.averaged() { Counts::<S::Elem>::bytes(spanned.sum()) } else { 0 };
    let workers = workers(context, &geometry).with_scratch(bytes);
    let blocks =
        Blocks::new(context, workers, geometry.planes(), axes.map(|axis| axis.output), limit);
    Plan { simd, context: *context, geometry, blocks }.erased()
}

struct Plan<S> {
    simd: S,
    context: Context,
    geometry: ColumnsGeometry,
    blocks: Blocks,
}

impl<S: Simd> Kernel<S::Elem> for Plan<S> {
    type Operator = Unfold;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        self.blocks.workers.scratch_bytes()
    }

    fn run(&self, Input { input }: Input<&[S::Elem]>, _: &[S::Elem]) -> Outputs<Vec<S::Elem>> {
        let geometry = &self.geometry;
        let output =
            Output::new(&self.context, geometry.planes() * geometry.taps() * geometry.positions());
        self.blocks.workers.for_each(self.blocks.tasks(), |block| {
            // SAFETY: blocks do not overlap.
            self.unfold(input, &block, unsafe { output.region(block.area(geometry.taps())) });
        });
        // SAFETY: the blocks cover the windows, and every tap fills its row of a block.
        Outputs { output: unsafe { output.finish() } }
    }
}

impl<S: Simd> Plan<S> {
    /// `region` has a row for each tap of each plane.
    fn unfold(&self, images: &[S::Elem], block: &Block, region: Region<S::Elem>) {
        let geometry = &self.geometry;
        let axes = geometry.axes();
        let reading = &Reading::new(axes, &axes.map(|axis| 0..axis.input), &block.ranges);
        let counts = geometry.averaged().then(|| Counts::new(axes, reading.inputs(&block.ranges)));
        let mut task = Task { simd: self.simd, reading, block, counts, region };
        for (index, plane) in block.planes.clone().enumerate() {
            let image = &images[plane * geometry.volume()..][..geometry.volume()];
            reading.for_each_tap(|number, tap| {
                task.copy(image, tap, index * geometry.taps() + number)
            });
        }
    }
}

struct Task<'a, S: Simd> {
    simd: S,
    reading: &'a Reading,
    block: &'a Block,
    counts: Option<Counts<S::Elem>>,
    region: Region<'a, S::Elem>,
}

impl<S: Simd> Task<'_, S> {
    /// Fills the `row` of `tap`, or four rows. Returns how many.
    fn copy(&mut self, image: &[S::Elem], tap: [usize; 3], row: usize) -> usize {
        let reading = self.reading;
        if self.counts.is_none()
            && reading.moves_four::<S>(tap)
            && reading.fills(tap, &self.block.ranges)
        {
            self.copy_four(image, tap, row);
            return 4;
        }
        self.copy_one(image, tap, row);
        1
    }

    fn copy_one(&mut self, image: &[S::Elem], tap: [usize; 3], row: usize) {
        let Self { simd, reading, block, .. } = *self;
        let stride = reading.stride();
        let values = self.region.fill(row, 0..block.entries.len(), S::Elem::ZERO);
        reading.for_each_row(
            simd,
            tap,
            #[inline(always)]
            |windows| {
                let values = &mut values[windows.window - block.entries.start..][..windows.len];
                gather(simd, values, &image[windows.input..], stride);
                if let Some(counts) = &self.counts {
                    counts.divide(values, windows.coordinates, stride);
                }
            },
        );
    }

    fn copy_four(&mut self, image: &[S::Elem], tap: [usize; 3], row: usize) {
        let Self { simd, reading, block, .. } = *self;
        let region = &mut self.region;
        reading.for_each_row(
            simd,
            tap,
            #[inline(always)]
            |windows| {
                let column = windows.window - block.entries.start;
                let source = &image[windows.input..];
                transpose_four(simd, source, reading.stride(), windows.len, region, [row, column]);
            },
        );
    }
}

/// Writes the first four entries of `len` windows to four rows, from `row` and `column` on.
#[inline(always)]
fn transpose_four<S: Simd>(
    simd: S,
    source: &[S::Elem],
    stride: usize,
    len: usize,
    region: &mut Region<S::Elem>,
    [row, column]: [usize; 2],
) {
    let lanes = Lanes { count: S::LANES, pitch: stride };
    for (vector, first) in vector_starts::<S>(len).enumerate() {
        let fresh = vector * S::LANES;
        load_transposed(
            simd,
            &source[first * stride..],
            lanes,
            4,
            #[inline(always)]
            |tap, values| match fresh - first {
                0 => region.write::<S>(row + tap, column + fresh, cast_slice(&[values])),
                overlap => {
                    region.write::<S>(row + tap, column + fresh, &cast_slice(&[values])[overlap..])
                }
            },
        );
    }
}
