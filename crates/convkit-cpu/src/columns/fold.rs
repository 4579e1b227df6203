//! From columns to their image.

#![allow(unsafe_code)]

use convkit_geometry::columns::{ColumnsGeometry, Fold};
use convkit_geometry::operator::{Input, Output as Outputs};

use super::common::{NAME, workers};
use super::counts::Counts;
use crate::context::Context;
use crate::copy::{add_row, vector_starts};
use crate::float::Float;
use crate::kernel::{AnyKernel, Kernel};
use crate::long_sums::{LongSums, RUN};
use crate::output::{Output, Region};
use crate::simd::Simd;
use crate::transpose::{Lanes, load_transposed, write_transposed};
use crate::windows::{Block, Blocks, Reading};

pub(crate) fn plan_fold<S: Simd>(
    simd: S,
    &Fold { geometry }: &Fold,
    context: &Context,
) -> AnyKernel<S::Elem> {
    let axes = geometry.axes();
    let is_long = geometry.most_coverage() > RUN;
    let limit = context.tuning.windows.image_block;
    let sides = axes.iter().map(|axis| axis.input.min(limit)).sum();
    let counts_bytes = if geometry.averaged() { Counts::<S::Elem>::bytes(sides) } else { 0 };
    let totals_bytes =
        if is_long { limit.min(geometry.volume()) * size_of::<S::Elem>() } else { 0 };
    let workers = workers(context, &geometry).with_scratch(counts_bytes + totals_bytes);
    let blocks =
        Blocks::new(context, workers, geometry.planes(), axes.map(|axis| axis.input), limit);
    Plan { simd, context: *context, geometry, blocks, is_long }.erased()
}

struct Plan<S> {
    simd: S,
    context: Context,
    geometry: ColumnsGeometry,
    blocks: Blocks,
    /// Whether too many windows overlap for one running sum.
    is_long: bool,
}

impl<S: Simd> Kernel<S::Elem> for Plan<S> {
    type Operator = Fold;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        self.blocks.workers.scratch_bytes()
    }

    fn run(&self, Input { input }: Input<&[S::Elem]>, _: &[S::Elem]) -> Outputs<Vec<S::Elem>> {
        let output = Output::new(&self.context, self.geometry.planes() * self.geometry.volume());
        self.blocks.workers.for_each(self.blocks.tasks(), |block| {
            // SAFETY: blocks do not overlap.
            self.fold(input, &block, unsafe { output.region(block.area(1)) });
        });
        // SAFETY: the blocks cover the image, and each is filled whole.
        Outputs { output: unsafe { output.finish() } }
    }
}

impl<S: Simd> Plan<S> {
    /// `region` has a row for each plane.
    fn fold(&self, columns: &[S::Elem], block: &Block, mut region: Region<S::Elem>) {
        let geometry = &self.geometry;
        let axes = geometry.axes();
        let pitch = geometry.positions();
        let reading = &Reading::new(axes, &block.ranges, &axes.map(|axis| 0..axis.output));
        let counts = geometry.averaged().then(|| Counts::new(axes, block.ranges.clone()));
        for (row, plane) in block.planes.clone().enumerate() {
            let sums = region.fill(row, 0..block.entries.len(), S::Elem::ZERO);
            let rows = &columns[plane * geometry.taps() * pitch..];
            let plane = Plane { simd: self.simd, reading, rows, pitch, first: block.entries.start };
            if self.is_long {
                plane.add_in_runs(sums);
            } else {
                plane.add(sums);
            }
            if let Some(counts) = &counts {
                counts.divide_block(sums);
            }
        }
    }
}

/// The columns of one plane, as one block of the image sees them.
struct Plane<'a, S: Simd> {
    simd: S,
    reading: &'a Reading,
    /// One for each tap, `pitch` apart.
    rows: &'a [S::Elem],
    pitch: usize,
    /// The entry of the plane that the block's sums start with.
    first: usize,
}

impl<S: Simd> Plane<'_, S> {
    fn add(&self, sums: &mut [S::Elem]) {
        self.reading.for_each_tap(|number, tap| {
            if self.reading.moves_four::<S>(tap) {
                self.add_four_taps(number, tap, sums);
                return 4;
            }
            self.add_tap(number, tap, sums);
            1
        });
    }

    /// Taps go one by one, so that a run ends at the same tap in a block of any size.
    fn add_in_runs(&self, sums: &mut [S::Elem]) {
        let mut long_sums = LongSums::<S::Elem>::new();
        self.reading.for_each_tap(|number, tap| {
            long_sums.make_room(1, sums);
            self.add_tap(number, tap, sums);
            1
        });
        long_sums.finish(sums);
    }

    fn add_tap(&self, number: usize, tap: [usize; 3], sums: &mut [S::Elem]) {
        let Self { simd, reading, first, .. } = *self;
        let values = &self.rows[number * self.pitch..];
        let stride = reading.stride();
        reading.for_each_row(
            simd,
            tap,
            #[inline(always)]
            move |row| {
                add_row(
                    simd,
                    &mut sums[row.input - first..],
                    &values[row.window..][..row.len],
                    stride,
                )
            },
        );
    }

    fn add_four_taps(&self, number: usize, tap: [usize; 3], sums: &mut [S::Elem]) {
        let Self { simd, reading, first, pitch, .. } = *self;
        let rows = &self.rows[number * pitch..];
        let stride = reading.stride();
        reading.for_each_row(
            simd,
            tap,
            #[inline(always)]
            move |row| {
                add_four_rows(
                    simd,
                    &mut sums[row.input - first..],
                    stride,
                    &rows[row.window..],
                    [row.len, pitch],
                )
            },
        );
    }
}

/// Adds entry `x` of each of four `rows` to the four sums from `x * stride` on.
#[inline(always)]
fn add_four_rows<S: Simd>(
    simd: S,
    sums: &mut [S::Elem],
    stride: usize,
    rows: &[S::Elem],
    [len, pitch]: [usize; 2],
) {
    let lanes = Lanes { count: S::LANES, pitch: stride };
    // The last tile is summed before the one that it overlaps is stored.
    let last = len - S::LANES;
    let tail = totals(simd, &sums[last * stride..], lanes, &rows[last..], pitch);
    for x in vector_starts::<S>(len) {
        let tile = if x == last {
            tail
        } else {
            totals(simd, &sums[x * stride..], lanes, &rows[x..], pitch)
        };
        write_transposed(
            simd,
            &mut sums[x * stride..],
            lanes,
            4,
            #[inline(always)]
            |tap| tile[tap],
        );
    }
}

/// The first vector of each of four `rows`, plus the `sums` that it goes to.
#[inline(always)]
fn totals<S: Simd>(
    simd: S,
    sums: &[S::Elem],
    lanes: Lanes,
    rows: &[S::Elem],
    pitch: usize,
) -> [S::Vector; 4] {
    let mut totals = [simd.zero(); 4];
    load_transposed(
        simd,
        sums,
        lanes,
        4,
        #[inline(always)]
        |tap, sum| totals[tap] = simd.add(sum, simd.load(&rows[tap * pitch..])),
    );
    totals
}
