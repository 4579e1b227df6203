//! The tiles of a weight's gradient: where each lies, how its sum is split, and the final addition.

use cubecl::prelude::*;

use super::tiling::Tiling;
use crate::allocation::Allocation;
use crate::argument::{Quad, kernel_argument};
use crate::block::Accumulator;
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::grid::{UNITS, cubes, sum_along, take_digit, units};
use crate::levels::{STEPPED_LOADS, sum_stepped};

/// The most units that add up one result together. More would read less than a memory sector each.
const MOST_ADDERS: usize = 32;

kernel_argument! {
    /// The weight as `[groups, rows, channels, taps]`, in any order.
    WeightLayout as WeightLayoutLaunch {
        rows: u32,
        channels: u32,
        /// The groups, and the taps along each axis.
        kernel: Quad,
        group_pitch: u32,
        row_pitch: u32,
        channel_pitch: u32,
        tap_pitch: u32,
    }
}

kernel_argument! {
    /// The jobs of one launch. Its cubes are numbered by split and job, the last fastest.
    Batch as BatchLaunch {
        weight: WeightLayout,
        first_job: u32,
        jobs: u32,
        splits: u32,
        split_stages: u32,
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Jobs {
    pub tiling: Tiling,
    weight: WeightLayout,
    count: usize,
    splits: usize,
    split_stages: usize,
    /// As many as the scratch holds, but at least one.
    batch_jobs: usize,
}

impl Jobs {
    /// The longest job has `stages`, and all of them together would make `full_share` of them as long.
    pub(crate) fn new(
        tiling: Tiling,
        weight: WeightLayout,
        stages: usize,
        full_share: f64,
        context: &Context,
    ) -> Self {
        let count = (weight.rows as usize).div_ceil(tiling.rows())
            * (weight.channels as usize).div_ceil(tiling.channels())
            * (weight.kernel.volume() / tiling.window.taps());
        let full_jobs = (count as f64 * full_share).ceil() as usize;
        let split_stages = tiling.staging.split_stages(stages, full_jobs, &context.tuning);
        let splits = stages.div_ceil(split_stages);
        let jobs = Self { tiling, weight, count, splits, split_stages, batch_jobs: 1 };
        let batches = count.div_ceil((context.partial_sums() / jobs.batch_len()).max(1));
        Self { batch_jobs: count.div_ceil(batches), ..jobs }
    }

    /// The partial sums of one launch.
    pub(crate) fn batch_len(self) -> usize {
        self.batch_jobs * self.splits * self.tiling.staging.blocking.slices * self.tile_len()
    }

    fn tile_len(self) -> usize {
        self.tiling.rows() * self.tiling.columns()
    }

    pub(crate) fn allocation(self, device: &Device) -> Allocation {
        Allocation::scratch(self.batch_len(), device.accumulator())
    }

    /// Has `sum_tiles` fill the partial sums of each batch with so many cubes, and adds them up.
    ///
    /// Where the taps of a sparse convolution have their own lengths, `tap_starts` gives them. Splits
    /// past a tap's end need not be written then.
    pub(crate) fn launch<R: Runtime>(
        self,
        gpu: &Gpu<R>,
        tap_starts: Option<&Buffer>,
        output: &Buffer,
        sum_tiles: impl Fn(CubeCount, Batch, &Buffer),
    ) {
        let partial_sums = gpu.empty(self.batch_len(), gpu.accumulator);
        let copies = self.splits * self.tiling.staging.blocking.slices;
        let across = UNITS / copies.div_ceil(STEPPED_LOADS).next_power_of_two().min(MOST_ADDERS);
        for first_job in (0..self.count).step_by(self.batch_jobs) {
            let jobs = self.batch_jobs.min(self.count - first_job);
            let batch = Batch {
                weight: self.weight,
                first_job: first_job as u32,
                jobs: jobs as u32,
                splits: self.splits as u32,
                split_stages: self.split_stages as u32,
            };
            sum_tiles(cubes(jobs * self.splits), batch, &partial_sums);
            add_tiles::launch(
                &gpu.client,
                cubes((jobs * self.tile_len()).div_ceil(across)),
                units(),
                partial_sums.arg(),
                tap_starts.map(Buffer::arg).into(),
                output.arg(),
                batch.arg(),
                across as u32,
                self.tiling,
                [gpu.element, gpu.accumulator],
            );
        }
    }
}

/// The corner of a tile.
#[derive(CubeType)]
pub(crate) struct Job {
    pub group: u32,
    pub row: u32,
    pub channel: u32,
    /// The first tap along each axis.
    pub z: u32,
    pub y: u32,
    pub x: u32,
}

#[cube]
impl Job {
    /// The `own`th of a batch.
    pub(crate) fn new(batch: Batch, own: u32, #[comptime] tiling: Tiling) -> Job {
        let weight = batch.weight;
        let rows = comptime![tiling.rows() as u32];
        let channels = comptime![tiling.channels() as u32];
        let height = comptime![tiling.window.y.taps as u32];
        let width = comptime![tiling.window.x.taps as u32];
        let mut rest = batch.first_job + own;
        let channel = take_digit(&mut rest, weight.channels.div_ceil(channels)) * channels;
        let row = take_digit(&mut rest, weight.rows.div_ceil(rows)) * rows;
        let x = take_digit(&mut rest, weight.kernel.x / width) * width;
        let y = take_digit(&mut rest, weight.kernel.y / height) * height;
        let z = take_digit(&mut rest, weight.kernel.z);
        Job { group: rest, row, channel, z, y, x }
    }
}

/// Writes a cube's sums into `[job, split, slice, rows, columns]`. Every unit must call it.
#[cube]
pub(crate) fn store_tile<A: Float>(
    sums: &mut Accumulator<A>,
    partial_sums: &mut Array<A>,
    batch: Batch,
    #[comptime] tiling: Tiling,
) {
    let blocking = comptime![tiling.staging.blocking];
    let cube = CUBE_POS as u32;
    let split = cube % batch.jobs * batch.splits + cube / batch.jobs;
    let first_row =
        (split * comptime![blocking.slices as u32] + sums.slice) * comptime![tiling.rows() as u32];
    sums.finish();
    for row in 0..comptime![blocking.unit_rows() as u32] {
        let totals = sums.take_row(row);
        let start = (first_row + sums.row(row)) * comptime![tiling.columns() as u32];
        #[unroll]
        for column in 0..comptime![blocking.unit_columns()] {
            partial_sums[(start + sums.column(column)) as usize] = *totals.index(column);
        }
    }
}

/// A cube takes `across` results, and its units share each one's copies.
#[cube(launch)]
fn add_tiles<E: Float, A: Float>(
    partial_sums: &Array<A>,
    tap_starts: &ComptimeOption<Array<u32>>,
    output: &mut Array<E>,
    batch: Batch,
    across: u32,
    #[comptime] tiling: Tiling,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let weight = batch.weight;
    let slices = comptime![tiling.staging.blocking.slices as u32];
    let columns = comptime![tiling.columns() as u32];
    let tile_len = comptime![(tiling.rows() * tiling.columns()) as u32];
    let result = CUBE_POS as u32 * across + UNIT_POS % across;
    let own_job = result / tile_len;
    let job = Job::new(batch, own_job, tiling);
    let row = job.row + result % tile_len / columns;
    let channel = job.channel + result % columns % comptime![tiling.channels() as u32];
    let tap = result % columns / comptime![tiling.channels() as u32];
    let is_wanted = own_job < batch.jobs
        && row < weight.rows
        && channel < weight.channels
        && tap < comptime![tiling.window.taps() as u32];

    let mut splits = batch.splits;
    #[comptime]
    if let ComptimeOption::Some(starts) = tap_starts {
        let pairs = starts[job.z as usize + 1] - starts[job.z as usize];
        splits = pairs.div_ceil(batch.split_stages * comptime![tiling.width as u32]);
    }
    let start = own_job * batch.splits * slices * tile_len;
    let first = start + UNIT_POS / across * tile_len + result % tile_len;
    let end = select(is_wanted, start + splits * slices * tile_len, 0u32);
    let step = CUBE_DIM / across * tile_len;
    let own = sum_stepped::<A>(partial_sums, first as usize, end as usize, step as usize);
    let mut shared = SharedMemory::<Vector<A, Const<1>>>::new(UNITS);
    let total = sum_along::<A, Const<1>>(&mut shared, Vector::new(own), across);

    if is_wanted && UNIT_POS < across {
        let width = comptime![tiling.window.x.taps as u32];
        let line = job.z * weight.kernel.y + job.y + tap / width;
        let at = job.group * weight.group_pitch
            + row * weight.row_pitch
            + channel * weight.channel_pitch
            + (line * weight.kernel.x + job.x + tap % width) * weight.tap_pitch;
        output[at as usize] = E::cast_from(total[0]);
    }
}
