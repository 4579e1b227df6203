//! All three gradients in one kernel.
//!
//! A unit visits input steps. Each output gradient that it gathers for a step goes both into that
//! step's gradient and, times the input, into its own sum for the tap.

use convkit_geometry::Activation;
use convkit_geometry::row::{RowGrad, RowGradInputs, RowGrads};
use cubecl::prelude::*;

use super::forward::RowPlan;
use super::layout::{Layout, Rows, item_lens, locate};
use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::epilogue::Destination;
use crate::gpu::{Buffer, Gpu};
use crate::grid::{UNITS, cubes, read_vector_if, sum_along, units, units_across};
use crate::kernel::Kernel;
use crate::levels::{Levels, Runs, Sums};
use crate::split_k::{Reduction, SplitK};

/// Short kernels all take this many taps, so that they share a shader.
const FEWEST_TAPS: usize = 4;

/// What picks the shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Variant {
    channels_first: bool,
    /// Of a cube; none without the parameters' gradients.
    taps: usize,
    /// Of the parameters' gradients, which sum over steps.
    step_levels: Levels,
    /// Of the input's gradient, which sums over taps.
    tap_levels: Levels,
}

#[derive(Clone, Debug)]
pub(crate) struct RowGradPlan {
    forward: RowPlan,
    /// Neighbouring units that take neighbouring columns.
    across: usize,
    /// A kernel whose taps do not fit in registers is spread over this many cubes.
    tap_groups: usize,
    cubes: usize,
    split_k: SplitK,
    variant: Variant,
}

impl Kernel for RowGradPlan {
    type Operator = RowGrad;

    fn plan(RowGrad { geometry, wanted, .. }: &RowGrad, context: &Context) -> Self {
        let tuning = &context.tuning;
        let forward = RowPlan::new(geometry, tuning);
        let time = geometry.time();
        let columns = forward.layout.rows.columns as usize;
        let across = if geometry.channels_first() { 1 } else { units_across(columns) };
        let along = UNITS / across;
        let taps = time.kernel.next_power_of_two().max(FEWEST_TAPS).min(tuning.slide.row_taps);
        let tap_groups = if wanted.parameters { time.kernel.div_ceil(taps) } else { 1 };
        let split_cubes = tap_groups * columns.div_ceil(across);
        let reduction = Reduction {
            terms: geometry.batch() * time.input.max(time.output),
            step: along,
            units: along,
            cubes: split_cubes,
            results: if wanted.parameters { geometry.channels() * (time.kernel + 1) } else { 0 },
        };
        let split_k = SplitK::new(reduction, tuning);
        let summed_steps = if wanted.parameters { split_k.terms / along } else { 0 };
        let summed_taps = if wanted.input { time.kernel } else { 0 };
        let variant = Variant {
            channels_first: geometry.channels_first(),
            taps: if wanted.parameters { taps } else { 0 },
            step_levels: Runs::LONG.levels(summed_steps, 1),
            tap_levels: Runs::LONG.levels(summed_taps, 1),
        };
        Self { forward, across, tap_groups, cubes: split_cubes * split_k.splits, split_k, variant }
    }

    fn name(&self) -> &'static str {
        self.forward.name()
    }

    fn allocations(&self, device: &Device) -> Vec<Allocation> {
        let mut allocations = self.forward.allocations(device);
        allocations.push(self.split_k.allocation(device));
        if self.is_activated() {
            let len = self.forward.layout.geometry.output_shape().iter().product();
            allocations.push(Allocation::scratch(len, device.accumulator()));
        }
        allocations
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        RowGradInputs { mut grad, weight, input, bias }: RowGradInputs<Buffer>,
        grads: RowGrads<Buffer>,
    ) {
        let layout @ Layout { rows, width, .. } = &self.forward.layout;
        let packed = layout.pack(gpu, &weight);
        if self.is_activated() {
            let input = input.as_ref().expect("an activation's gradient reads the input");
            let argument_grad = gpu.empty(grad.len(), gpu.accumulator);
            self.forward.filter(gpu, &packed, input, bias.as_ref(), Some(&grad), &argument_grad);
            grad = argument_grad;
        }

        let begin = |output| self.split_k.begin(gpu, Destination::plain(output));
        let weight_sums = grads.weight.as_ref().map(begin);
        let bias_sums = grads.bias.as_ref().map(begin);
        let parameters = weight_sums.as_ref().zip(bias_sums.as_ref()).map(|(weight, bias)| {
            ParameterSumsLaunch::new(weight.buffer().arg(), bias.buffer().arg())
        });
        let sum_type = weight_sums.as_ref().map_or(gpu.element, |sums| sums.buffer().element());
        backward::launch(
            &gpu.client,
            cubes(self.cubes),
            units(),
            *width,
            grad.arg(),
            packed.weight.arg(),
            input.filter(|_| parameters.is_some()).as_ref().map(Buffer::arg).into(),
            packed.lengths.as_ref().map(Buffer::arg).into(),
            grads.input.as_ref().map(Buffer::arg).into(),
            parameters.into(),
            rows.arg(),
            self.across as u32,
            self.tap_groups as u32,
            self.split_k.terms as u32,
            self.variant,
            [gpu.element, gpu.accumulator, grad.element(), sum_type],
        );
        weight_sums.into_iter().chain(bias_sums).for_each(|sums| sums.add_up(gpu));
    }
}

impl RowGradPlan {
    fn is_activated(&self) -> bool {
        self.forward.layout.geometry.activation() != Activation::Identity
    }
}

/// Each split's part of the parameters' gradients.
#[derive(CubeType, CubeLaunch)]
struct ParameterSums<O: Float> {
    /// `[splits, channels, taps]`.
    weight: Array<O>,
    /// `[splits, channels]`.
    bias: Array<O>,
}

/// The output that a tap joins to an input step, if `remainder` is 0.
#[derive(CubeType)]
struct Reader {
    output: u32,
    remainder: u32,
}

#[cube]
impl Reader {
    /// Moves to the next tap: `dilation` steps back, with a borrow instead of a division.
    fn advance(&mut self, stride: u32, whole: u32, part: u32) {
        let borrows = self.remainder < part;
        self.output -= whole + u32::cast_from(borrows);
        self.remainder += select(borrows, stride, 0u32) - part;
    }
}

/// A cube takes one split of the steps of `across` columns, for one group of taps. Those of the first
/// group also write the input's gradient and sum the bias's.
#[cube(launch)]
#[allow(clippy::collapsible_if, reason = "the outer test is settled before the shader is built")]
fn backward<E: Float, A: Float, G: Float, O: Float, N: Size>(
    grad: &Array<Vector<G, N>>,
    weight: &Array<Vector<E, N>>,
    input: &ComptimeOption<Array<Vector<E, N>>>,
    lengths: &ComptimeOption<Array<u32>>,
    input_grad: &mut ComptimeOption<Array<Vector<E, N>>>,
    parameters: &mut ComptimeOption<ParameterSums<O>>,
    rows: Rows,
    across: u32,
    tap_groups: u32,
    split_terms: u32,
    #[comptime] variant: Variant,
    #[define(E, A, G, O)] _types: [StorageType; 4],
) {
    let time = rows.time;
    let cube = CUBE_POS as u32;
    let taps = comptime![variant.taps];
    let steps = time.input.max(time.output);
    let blocks = rows.columns.div_ceil(across);
    let split = cube / blocks / tap_groups;
    let first_tap = cube / blocks % tap_groups * comptime![taps as u32];
    let first = split * split_terms;
    let terms = rows.batch * steps;
    if first >= terms {
        terminate!();
    }
    let column = cube % blocks * across + UNIT_POS % across;
    let end = select(column < rows.columns, terms.min(first + split_terms), 0u32);
    let whole = time.dilation / time.stride;
    let part = time.dilation % time.stride;
    let zero = Vector::<A, N>::new(A::from_int(0));
    let mut sums = Sums::<Vector<A, N>>::new(comptime![taps + 1], comptime![variant.step_levels]);

    for term in range_stepped(first + UNIT_POS / across, end, CUBE_DIM / across) {
        let item = term / steps;
        let step = term % steps;
        let (input_len, output_len) = item_lens(rows, lengths, item);
        let (inputs, input_pitch) = locate(rows, item, column, time.input, variant.channels_first);
        let (grads, pitch) = locate(rows, item, column, time.output, variant.channels_first);
        let at = inputs + step * input_pitch;
        let padded = step + time.pad_before;
        let skipped = first_tap * time.dilation;
        let outputs = select(step < input_len && skipped <= padded, output_len, 0u32);
        let mut reader = Reader {
            output: (padded - skipped) / time.stride,
            remainder: (padded - skipped) % time.stride,
        };
        let mut step_grad = Sums::<Vector<A, N>>::new(1usize, comptime![variant.tap_levels]);

        #[comptime]
        if let ComptimeOption::Some(input) = input {
            let values = read_vector_if::<E, A, N>(input, at, step < input_len);
            #[unroll]
            for own in 0..taps {
                let tap = first_tap + own as u32;
                let reads = tap < time.kernel && reader.remainder == 0 && reader.output < outputs;
                let gathered =
                    read_vector_if::<G, A, N>(grad, grads + reader.output * pitch, reads);
                sums.add_product(own, gathered, select(reads, values, zero));
                if input_grad.is_some() {
                    let weights =
                        read_vector_if::<E, A, N>(weight, tap * rows.columns + column, reads);
                    step_grad.add_product(0usize, gathered, weights);
                }
                reader.advance(time.stride, whole, part);
            }
            let bias_term =
                read_vector_if::<G, A, N>(grad, grads + step * pitch, step < output_len);
            sums.add_term(taps, bias_term);
            sums.end_step();
        }
        #[comptime]
        if let ComptimeOption::Some(input_grad) = input_grad {
            if first_tap == 0 && step < time.input {
                for tap in comptime![taps as u32]..time.kernel {
                    let reads = reader.remainder == 0 && reader.output < outputs;
                    let gathered =
                        read_vector_if::<G, A, N>(grad, grads + reader.output * pitch, reads);
                    let weights =
                        read_vector_if::<E, A, N>(weight, tap * rows.columns + column, reads);
                    step_grad.add_product(0usize, gathered, weights);
                    step_grad.end_step();
                    reader.advance(time.stride, whole, part);
                }
                input_grad[at as usize] = Vector::cast_from(step_grad.total(0usize));
            }
        }
    }

    #[comptime]
    if let ComptimeOption::Some(parameters) = parameters {
        let owns = UNIT_POS < across && column < rows.columns;
        // Counted through all the splits.
        let first_channel = (split * rows.columns + column) * N::value() as u32;
        let mut shared = SharedMemory::<Vector<A, N>>::new(UNITS);
        #[unroll]
        for own in 0..taps {
            let sum = sum_along::<A, N>(&mut shared, sums.total(own), across);
            let tap = first_tap + own as u32;
            if owns && tap < time.kernel {
                let first = first_channel * time.kernel + tap;
                scatter::<A, O, N>(&mut parameters.weight, first, time.kernel, sum);
            }
        }
        let sum = sum_along::<A, N>(&mut shared, sums.total(taps), across);
        if owns && first_tap == 0 {
            scatter::<A, O, N>(&mut parameters.bias, first_channel, 1u32, sum);
        }
    }
}

/// Stores the lanes of `values`, `pitch` apart.
#[cube]
fn scatter<A: Float, O: Float, N: Size>(
    result: &mut Array<O>,
    first: u32,
    pitch: u32,
    values: Vector<A, N>,
) {
    #[unroll]
    for lane in 0..N::value() {
        result[(first + lane as u32 * pitch) as usize] = O::cast_from(values[lane]);
    }
}
