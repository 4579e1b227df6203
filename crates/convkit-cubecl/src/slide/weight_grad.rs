//! The gradient of the weight, and of a row convolution's bias.
//!
//! A cube walks one split of the boxes of its channels. A *task* is one chunk of one row of one
//! channel's taps. Each unit keeps the sums of one task, over its share of every box's strips.

#![allow(unsafe_code)]

use cubecl::prelude::*;

use super::UNITS;
use super::boxes::Boxes;
use super::layer::Layer;
use super::parameter_sums::{ParameterSplits, ParameterSums};
use super::shape::{Direction, Shape, shared_vectors};
use super::staging::{Bounds, Corner, Place, divide_if, item_end, load, slot_of, stage};
use super::stencil::{CHUNK, Stencil, VECTOR};
use crate::allocation::Allocation;
use crate::argument::kernel_argument;
use crate::context::{Context, Device};
use crate::divisor::{Divisor, divide};
use crate::gpu::{Buffer, Gpu};
use crate::grid::{Local, cubes};
use crate::levels::{Levels, Runs, Sums};
use crate::split_k::Reduction;
use crate::tuning::Tuning;

/// The most strips of one box that a unit adds up. They are one short run of terms.
const RUN_STRIPS: usize = 16;

/// More boxes than any split has. The fewer splits the memory allows, the more channels there are.
const MOST_BOXES: usize = 1 << 25;

/// What picks the shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Variant {
    /// Its taps along x are those of one task.
    stencil: Stencil,
    has_bias: bool,
    /// Of shared memory.
    vectors: usize,
}

impl Variant {
    /// Of a unit: one for each tap, and then the bias's.
    fn sums(self) -> usize {
        self.stencil.x.count + usize::from(self.has_bias)
    }

    fn levels(self) -> Levels {
        Runs::LONG.levels(MOST_BOXES, 1)
    }
}

kernel_argument! {
    Work as WorkLaunch {
        boxes: Boxes,
        split_boxes: u32,
        /// Of one channel in a box.
        rows: Divisor,
        strips: u32,
        /// Of one row of the kernel.
        row_taps: u32,
        chunks: Divisor,
        /// Of a cube.
        tasks: Divisor,
        /// Units that have the same task.
        shares: u32,
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct WeightGrad {
    work: Work,
    pub(super) variant: Variant,
    splits: ParameterSplits,
    batch: usize,
}

impl WeightGrad {
    /// Nothing if the layer does not suit, or a cube cannot hold one channel's tasks or a box.
    pub(crate) fn new(layer: &Layer, has_bias: bool, context: &Context) -> Option<Self> {
        let mut pass = layer.pass(false)?;
        let (taps, row_taps) = (pass.stencil.taps(), pass.stencil.x.count);
        let chunks = row_taps.div_ceil(CHUNK);
        let chunk = match chunks {
            1 => row_taps,
            _ => row_taps.div_ceil(chunks).next_multiple_of(VECTOR),
        };
        let channel_tasks = Some(pass.stencil.tap_rows() * chunks).filter(|&n| n <= UNITS)?;
        // The last chunk may overhang the kernel. Those sums are dropped.
        pass.stencil.x.count = chunks * chunk;

        let vectors = shared_vectors(context);
        let shape = Shape::choose(&pass, &context.tuning, |shape| {
            let channels = shape.len(Direction::Channels);
            let shares = UNITS / (channels * channel_tasks);
            let slots = shape.sources(&pass).slots() + shape.results(&pass, VECTOR).slots();
            shape.strips() / channels <= shares * RUN_STRIPS && slots <= vectors
        })?;
        let boxes = Boxes::new(&pass, shape, VECTOR)?;
        let results = pass.channels * (taps + usize::from(has_bias));
        let splits = split(&boxes, results, &context.tuning);

        let channels = shape.len(Direction::Channels);
        let work = Work {
            boxes,
            split_boxes: splits.split_k.terms as u32,
            rows: Divisor::new(shape.results(&pass, VECTOR).rows() / channels),
            strips: (shape.strips() / channels) as u32,
            row_taps: row_taps as u32,
            chunks: Divisor::new(chunks),
            tasks: Divisor::new(channels * channel_tasks),
            shares: (UNITS / (channels * channel_tasks)) as u32,
        };
        let mut variant = Variant { stencil: pass.stencil, has_bias, vectors };
        variant.stencil.x.count = chunk;
        variant.vectors = vectors.max(UNITS * variant.sums().div_ceil(VECTOR));
        Some(Self { work, variant, splits, batch: pass.batch })
    }

    pub(crate) fn allocation(&self, device: &Device) -> Allocation {
        self.splits.allocation(device)
    }

    /// # Safety
    ///
    /// `lengths` must hold two numbers for each item, no greater than the input's and the output's
    /// steps.
    pub(crate) unsafe fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        [input, grad]: [&Buffer; 2],
        lengths: Option<&Buffer>,
        weight_grad: &Buffer,
        bias_grad: Option<&Buffer>,
    ) {
        let Work { boxes, row_taps, .. } = &self.work;
        let channels = boxes.channels as usize;
        assert_eq!(input.len(), boxes.source.len(self.batch));
        assert_eq!(grad.len(), boxes.result.len(self.batch));
        assert_eq!(
            weight_grad.len(),
            channels * self.variant.stencil.tap_rows() * *row_taps as usize
        );
        assert_eq!(bias_grad.map(Buffer::len), self.variant.has_bias.then_some(channels));
        self.splits.sum(gpu, weight_grad, bias_grad, |sums, sum_type| {
            // SAFETY: the kernel checks each position against the tensors, whose lengths were just
            // asserted, or against `lengths`. The sums hold a whole gradient for each split.
            unsafe {
                slide_weight_grad::launch_unchecked(
                    &gpu.client,
                    cubes(boxes.channel_blocks as usize * self.splits.split_k.splits),
                    CubeDim::new_1d(UNITS as u32),
                    input.arg(),
                    grad.arg(),
                    lengths.map(Buffer::arg).into(),
                    sums,
                    self.work.arg(),
                    self.variant,
                    [input.element(), grad.element(), gpu.accumulator, sum_type],
                );
            }
        });
    }
}

/// Divides the boxes of each block of channels among cubes.
fn split(boxes: &Boxes, results: usize, tuning: &Tuning) -> ParameterSplits {
    let reduction = Reduction {
        terms: boxes.per_block as usize,
        step: 1,
        units: 1,
        cubes: boxes.channel_blocks as usize,
        results,
    };
    // One box is worth a cube. Whole boxes divide coarsely, which can halve the number of cubes.
    let busy_cubes = tuning.busy_cubes.saturating_mul(2);
    ParameterSplits::new(reduction, &Tuning { busy_cubes, split_k_fewest_steps: 1, ..*tuning })
}

/// A unit's part of the work.
#[derive(CubeType, Clone, Copy)]
struct Task {
    /// In the box.
    channel: u32,
    tap_row: u32,
    /// The first along x.
    tap: u32,
    /// Spare units have one past the last.
    share: u32,
}

#[cube]
impl Task {
    fn of_unit(work: &Work, #[comptime] stencil: Stencil) -> Task {
        let tap_rows = comptime![stencil.tap_rows() as u32];
        let (share, task) = divide(UNIT_POS, work.tasks);
        let (row, chunk) = divide(task, work.chunks);
        let tap = chunk * comptime![stencil.x.count as u32];
        Task { channel: row / tap_rows, tap_row: row % tap_rows, tap, share }
    }
}

#[cube(launch_unchecked)]
fn slide_weight_grad<E: Float, G: Float, A: Float, O: Float>(
    input: &Array<E>,
    grad: &Array<G>,
    lengths: &ComptimeOption<Array<u32>>,
    parameters: &mut ParameterSums<O>,
    work: &Work,
    #[comptime] variant: Variant,
    #[define(E, G, A, O)] _types: [StorageType; 4],
) {
    let stencil = comptime![variant.stencil];
    let boxes = &work.boxes;
    let split = CUBE_POS as u32 / boxes.channel_blocks;
    let block = CUBE_POS as u32 - split * boxes.channel_blocks;
    let first = split * work.split_boxes;
    if first >= boxes.per_block {
        terminate!();
    }
    let task = Task::of_unit(work, stencil);
    let mut shared = SharedMemory::<Vector<A, Const<VECTOR>>>::new(comptime![variant.vectors]);
    let mut sums = Sums::<A>::new(comptime![variant.sums()], comptime![variant.levels()]);
    for number in first..boxes.per_block.min(first + work.split_boxes) {
        let corner = Corner::new(boxes, block, number);
        let outputs = item_end(lengths, corner.item, 1u32, boxes.result.x.end);
        // The inputs of a phase without outputs are read by no window, so a NaN there must not count.
        let phases = boxes.phases.min(outputs);
        let inputs =
            Bounds { end: item_end(lengths, corner.item, 0u32, boxes.source.x.end), phases };
        let grads = Bounds { end: outputs, phases };
        let after = boxes.source_len;
        stage::<E, A>(input, &mut shared, 0u32, boxes, boxes.source, corner, inputs, stencil);
        stage::<G, A>(grad, &mut shared, after, boxes, boxes.result, corner, grads, stencil);
        sync_cube();
        let run = sum_share::<A>(&shared, work, task, variant);
        #[unroll]
        for sum in 0..comptime![variant.sums()] {
            sums.add_term(sum, run[sum]);
        }
        sums.end_step();
        sync_cube();
    }

    let slot = add_shares::<A>(&mut shared, &sums, work, task.share, comptime![variant.sums()]);
    let totals = load::<A>(&shared, slot, comptime![variant.sums()]);
    let channel = block * boxes.box_channels.value + task.channel;
    if task.share == 0 && channel < boxes.channels {
        store::<A, O>(parameters, &totals, split * boxes.channels + channel, work, task, variant);
    }
}

/// A unit's sums over its strips of the box in shared memory.
#[cube]
fn sum_share<A: Float>(
    shared: &SharedMemory<Vector<A, Const<VECTOR>>>,
    work: &Work,
    task: Task,
    #[comptime] variant: Variant,
) -> Array<A> {
    let stencil = comptime![variant.stencil];
    let x = comptime![stencil.x];
    let boxes = &work.boxes;
    let mut sums = Array::<A>::new(comptime![variant.sums()]);
    #[unroll]
    for sum in 0..comptime![variant.sums()] {
        sums[sum] = A::from_int(0);
    }
    let first_tap = Place {
        channel: task.channel,
        z: task.tap_row / comptime![stencil.y.count as u32],
        y: task.tap_row % comptime![stencil.y.count as u32],
        phase: 0u32,
        x: task.tap / comptime![VECTOR as u32],
    };
    let first_window = slot_of(boxes.source, first_tap);
    let first_grads = boxes.source_len + task.channel * boxes.result.shared_channel_pitch;
    let strips = select(task.share < work.shares, work.strips, 0u32);
    for number in range_stepped(task.share, strips, work.shares) {
        let (strip, row) = divide(number, work.rows);
        let along = strip * comptime![(x.strip() / VECTOR) as u32];
        let grads = first_grads + row * boxes.result.shared_row_pitch + along;
        let window =
            first_window + first_source(boxes, row, stencil) + along * comptime![x.down as u32];
        let grads = load::<A>(shared, grads, comptime![x.strip()]);
        let window = load::<A>(shared, window, comptime![x.reach(x.strip(), x.count)]);
        #[unroll]
        for result in 0..comptime![x.strip()] {
            #[unroll]
            for tap in 0..comptime![x.count] {
                sums[tap] = fma(grads[result], window[comptime![result * x.down + tap]], sums[tap]);
            }
            if comptime![variant.has_bias] {
                sums[comptime![x.count]] += grads[result];
            }
        }
    }
    sums
}

/// The slot at which the window of a `row` of the first channel's results starts.
#[cube]
fn first_source(boxes: &Boxes, row: u32, #[comptime] stencil: Stencil) -> u32 {
    let source = boxes.source;
    let (rest, phase) = divide_if(row, boxes.box_phases, stencil.is_phased);
    let (outer, inner) = divide_if(rest, boxes.result.y.slots, comptime![stencil.z.spans()]);
    let y_pitch = source.y.shared_pitch * comptime![stencil.y.down as u32];
    let z_pitch = source.z.shared_pitch * comptime![stencil.z.down as u32];
    if comptime![stencil.z.spans()] {
        outer * z_pitch + inner * y_pitch + phase * source.shared_row_pitch
    } else if comptime![stencil.y.spans()] {
        rest * y_pitch + phase * source.shared_row_pitch
    } else {
        row * source.shared_row_pitch
    }
}

/// Adds up the sums of each task, in a fixed order. A unit of the first share gets their slot.
#[cube]
fn add_shares<A: Float>(
    shared: &mut SharedMemory<Vector<A, Const<VECTOR>>>,
    sums: &Sums<A>,
    work: &Work,
    share: u32,
    #[comptime] len: usize,
) -> u32 {
    let vectors = comptime![len.div_ceil(VECTOR)];
    let own = UNIT_POS * comptime![vectors as u32];
    #[unroll]
    for vector in 0..vectors {
        let mut values = Vector::<A, Const<VECTOR>>::new(A::from_int(0));
        #[unroll]
        for lane in 0..comptime![VECTOR.min(len - vector * VECTOR)] {
            values[lane] = sums.total(comptime![vector * VECTOR + lane]);
        }
        shared[own as usize + vector] = values;
    }
    let mut left = work.shares;
    while left > 1 {
        let half = (left + 1) >> 1;
        sync_cube();
        if share + half < left {
            let other = own + half * work.tasks.value * comptime![vectors as u32];
            #[unroll]
            for vector in 0..vectors {
                let at = own as usize + vector;
                shared[at] = shared[at] + shared[other as usize + vector];
            }
        }
        left = half;
    }
    own
}

/// `channel` is counted through all the splits.
#[cube]
#[allow(clippy::collapsible_if, reason = "the outer test is settled before the shader is built")]
fn store<A: Float, O: Float>(
    parameters: &mut ParameterSums<O>,
    totals: &Local<A>,
    channel: u32,
    work: &Work,
    task: Task,
    #[comptime] variant: Variant,
) {
    let chunk = comptime![variant.stencil.x.count];
    let row = channel * comptime![variant.stencil.tap_rows() as u32] + task.tap_row;
    #[unroll]
    for own in 0..chunk {
        let tap = task.tap + own as u32;
        if tap < work.row_taps {
            parameters.weight[(row * work.row_taps + tap) as usize] = O::cast_from(totals[own]);
        }
    }
    #[comptime]
    if let ComptimeOption::Some(bias) = &mut parameters.bias {
        if task.tap_row == 0 && task.tap == 0 {
            bias[channel as usize] = O::cast_from(totals[chunk]);
        }
    }
}
