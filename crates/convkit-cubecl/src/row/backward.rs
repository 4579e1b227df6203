//! All three gradients in one kernel.
//!
//! A unit visits input steps. Each output gradient that it gathers for a step goes both into that
//! step's gradient and, times the input, into its own sum for the tap.

use convkit_geometry::row::RowGeometry;
use cubecl::prelude::*;

use super::{Rows, item_lens, locate};
use crate::activation::Kind;
use crate::gpu::{Buffer, Gpu};
use crate::grid::{UNITS, cubes, read_vector_if, sum_along, units, units_across};
use crate::levels::{Levels, Runs, Sums};
use crate::shares::{Shares, Sum};

/// Sums that a unit keeps in registers. A longer kernel is split over several cubes.
const MOST_TAPS: usize = 16;

/// What picks the shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Variant {
    channels_first: bool,
    input_grad: bool,
    /// Of a cube; none without the parameters' gradients.
    taps: usize,
    /// Of the parameters' gradients, which sum over steps.
    step_levels: Levels,
    /// Of the input's gradient, which sums over taps.
    tap_levels: Levels,
}

impl<R: Runtime> Gpu<R> {
    pub(crate) fn row_grad(
        &self,
        geometry: &RowGeometry,
        operands: &[Buffer],
        [input_grad, parameters]: [Option<&Buffer>; 2],
    ) {
        let call = self.row_call("Backward", geometry, &operands[1]);
        let time = geometry.time();
        let mut grad = operands[0].clone();
        if call.kind != Kind::Identity {
            grad = self.empty(grad.len(), self.accumulator);
            self.filter(&call, &operands[2], operands.get(3), Some(&operands[0]), &grad);
        }

        let columns = call.rows.columns as usize;
        let across = if call.channels_first { 1 } else { units_across(columns) };
        let taps = parameters.map_or(0, |_| time.kernel.next_power_of_two().clamp(4, MOST_TAPS));
        let tap_groups = parameters.map_or(1, |_| time.kernel.div_ceil(taps));
        let share_cubes = tap_groups * columns.div_ceil(across);
        let along = UNITS / across;
        let unused = self.empty(call.width, self.element);
        let shares = Shares::of(Sum {
            terms: geometry.batch() * time.input.max(time.output),
            step: along,
            runs: along,
            cubes: share_cubes,
            results: parameters.unwrap_or(&unused).len(),
        });
        let summed_steps = parameters.map_or(0, |_| shares.terms / along);
        let summed_taps = input_grad.map_or(0, |_| time.kernel);
        let variant = Variant {
            channels_first: call.channels_first,
            input_grad: input_grad.is_some(),
            taps,
            step_levels: Runs::LONG.levels(summed_steps, 1),
            tap_levels: Runs::LONG.levels(summed_taps, 1),
        };
        let launch = |parts: &Buffer| {
            backward::launch(
                &self.client,
                cubes(share_cubes * shares.count),
                units(),
                call.width,
                grad.arg(),
                call.weight.arg(),
                parameters.map(|_| operands[2].arg()).into(),
                call.lengths.as_ref().map(Buffer::arg).into(),
                input_grad.unwrap_or(&unused).arg(),
                parts.arg(),
                call.rows.arg(),
                across as u32,
                tap_groups as u32,
                shares.terms as u32,
                variant,
                [self.element, self.accumulator, grad.element(), parts.element()],
            )
        };
        match parameters {
            Some(result) => self.in_shares(shares, result, None, |parts, _| launch(parts)),
            None => launch(&unused),
        }
    }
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

/// A cube takes a share of the steps of `across` columns, for one group of taps. Those of the first
/// group also write the input's gradient and sum the bias's.
#[cube(launch)]
#[allow(
    clippy::collapsible_if,
    reason = "the outer condition is settled before the shader is built"
)]
fn backward<E: Float, A: Float, G: Float, O: Float, N: Size>(
    grad: &Array<Vector<G, N>>,
    weight: &Array<Vector<E, N>>,
    input: &ComptimeOption<Array<Vector<E, N>>>,
    lengths: &ComptimeOption<Array<u32>>,
    input_grad: &mut Array<Vector<E, N>>,
    parts: &mut Array<O>,
    rows: Rows,
    across: u32,
    tap_groups: u32,
    share_terms: u32,
    #[comptime] variant: Variant,
    #[define(E, A, G, O)] _types: [StorageType; 4],
) {
    let time = rows.time;
    let cube = CUBE_POS as u32;
    let taps = comptime![variant.taps];
    let steps = time.input.max(time.output);
    let blocks = rows.columns.div_ceil(across);
    let share = cube / blocks / tap_groups;
    let first_tap = cube / blocks % tap_groups * comptime![taps as u32];
    let first = share * share_terms;
    let terms = rows.batch * steps;
    if first >= terms {
        terminate!();
    }
    let column = cube % blocks * across + UNIT_POS % across;
    let end = select(column < rows.columns, terms.min(first + share_terms), 0u32);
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
                if comptime![variant.input_grad] {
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
        if comptime![variant.input_grad] {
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

    if comptime![taps > 0] {
        let channels = rows.columns * N::value() as u32;
        let weights = share * channels * (time.kernel + 1);
        let owns = UNIT_POS < across && column < rows.columns;
        let mut shared = SharedMemory::<Vector<A, N>>::new(UNITS);
        #[unroll]
        for own in 0..=taps {
            let sum = sum_along::<A, N>(&mut shared, sums.total(own), across);
            let tap = first_tap + own as u32;
            #[unroll]
            for lane in 0..N::value() {
                let channel = column * N::value() as u32 + lane as u32;
                let (at, exists) = if comptime![own < taps] {
                    (channel * time.kernel + tap, tap < time.kernel)
                } else {
                    (channels * time.kernel + channel, first_tap == 0)
                };
                if owns && exists {
                    parts[(weights + at) as usize] = O::cast_from(sum[lane]);
                }
            }
        }
    }
}
