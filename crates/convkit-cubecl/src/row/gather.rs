//! Kernels for any row convolution, which load both factors of every product.
//!
//! They take the few that cannot slide: long strides, a stride with a dilation, thousands of taps.

use convkit_geometry::Axis;
use convkit_geometry::row::RowGeometry;
use cubecl::prelude::*;

use super::ending::{CubeEnding, ended};
use super::filter::Filtering;
use super::lengths::Lengths;
use crate::argument::kernel_argument;
use crate::gpu::{Buffer, Gpu};
use crate::grid::{UNITS, cubes, cubes_for, read_if, sum_along, unit_number, units};
use crate::levels::{Levels, Sums};
use crate::slide::{ParameterSplits, ParameterSums, item_end};
use crate::split_k::Reduction;
use crate::tuning::Tuning;
use crate::windows::{Axes, covers};

pub(super) const NAME: &str = "Gather";

/// Neighbouring units that take neighbouring sums of the parameters' gradients.
const ACROSS: usize = 32;

kernel_argument! {
    /// A tensor of sequences.
    Layout as LayoutLaunch {
        steps: u32,
        step_pitch: u32,
        channel_pitch: u32,
    }
}

kernel_argument! {
    Rows as RowsLaunch {
        batch: u32,
        channels: u32,
        /// Time is x.
        axes: Axes,
        input: Layout,
        output: Layout,
    }
}

impl Rows {
    fn new(geometry: &RowGeometry) -> Self {
        let (time, channels) = (geometry.time(), geometry.channels() as u32);
        let layout = |steps: usize| match geometry.channels_first() {
            true => Layout { steps: steps as u32, step_pitch: 1, channel_pitch: steps as u32 },
            false => Layout { steps: steps as u32, step_pitch: channels, channel_pitch: 1 },
        };
        Self {
            batch: geometry.batch() as u32,
            channels,
            axes: Axes::new([Axis::identity(1), Axis::identity(1), time]),
            input: layout(time.input),
            output: layout(time.output),
        }
    }
}

#[cube]
fn offset(rows: Rows, layout: Layout, item: u32, channel: u32, step: u32) -> u32 {
    item * rows.channels * layout.steps + channel * layout.channel_pitch + step * layout.step_pitch
}

pub(super) fn filter<R: Runtime>(
    gpu: &Gpu<R>,
    geometry: &RowGeometry,
    transposed: bool,
    Filtering { source, weight, lengths, ending, result }: Filtering,
) {
    gather_rows::launch(
        &gpu.client,
        cubes_for(result.len()),
        units(),
        source.arg(),
        weight.arg(),
        lengths.buffer().map(Buffer::arg).into(),
        ending.arg(),
        result.arg(),
        Rows::new(geometry).arg(),
        transposed,
        [source.element(), gpu.element, gpu.accumulator, result.element()],
    );
}

/// A unit makes one result.
#[cube(launch)]
fn gather_rows<S: Float, E: Float, A: Float, O: Float>(
    source: &Array<S>,
    weight: &Array<E>,
    lengths: &ComptimeOption<Array<u32>>,
    ending: &CubeEnding<E>,
    result: &mut Array<O>,
    rows: Rows,
    #[comptime] transposed: bool,
    #[define(S, E, A, O)] _types: [StorageType; 4],
) {
    let at = unit_number();
    if at as usize >= result.len() {
        terminate!();
    }
    let time = rows.axes.x;
    let layout = if transposed { rows.input } else { rows.output };
    let item = at / (rows.channels * layout.steps);
    let channel = at / layout.channel_pitch % rows.channels;
    let step = at / layout.step_pitch % layout.steps;
    let inputs = item_end(lengths, item, 0u32, time.input);
    let outputs = item_end(lengths, item, 1u32, time.output);

    let mut sum = Sums::<A>::new(1usize, comptime![Levels::ANY_LENGTH]);
    if transposed {
        let (_, _, cover) = covers(rows.axes, step);
        for term in 0..cover.count {
            let window = cover.window - term * time.window_step;
            let from = offset(rows, rows.output, item, channel, window);
            let tap = channel * time.kernel + cover.tap + term * time.tap_step;
            let value = read_if::<S, A>(source, from, window < outputs);
            sum.add_product(0usize, A::cast_from(weight[tap as usize]), value);
            sum.end_step();
        }
    } else {
        for tap in 0..time.kernel {
            let input = step * time.stride + tap * time.dilation - time.pad_before;
            let from = offset(rows, rows.input, item, channel, input);
            let value = read_if::<S, A>(source, from, input < inputs);
            sum.add_product(
                0usize,
                A::cast_from(weight[(channel * time.kernel + tap) as usize]),
                value,
            );
            sum.end_step();
        }
    }
    let end = if transposed { inputs } else { outputs };
    result[at as usize] =
        O::cast_from(ended::<E, A>(ending, sum.total(0usize), channel, at, step < end));
}

/// Cubes that one split of the parameters' gradients needs. The bias counts as one more tap.
fn split_cubes(geometry: &RowGeometry) -> usize {
    (geometry.weight_len() + geometry.channels()).div_ceil(ACROSS)
}

pub(super) fn split(geometry: &RowGeometry, tuning: &Tuning) -> ParameterSplits {
    let reduction = Reduction {
        terms: geometry.batch() * geometry.time().output,
        step: UNITS / ACROSS,
        units: UNITS / ACROSS,
        cubes: split_cubes(geometry),
        results: geometry.weight_len() + geometry.channels(),
    };
    ParameterSplits::new(reduction, tuning)
}

pub(super) fn parameter_grads<R: Runtime>(
    gpu: &Gpu<R>,
    geometry: &RowGeometry,
    splits: ParameterSplits,
    [input, grad]: [&Buffer; 2],
    lengths: &Lengths,
    [weight_grad, bias_grad]: [&Buffer; 2],
) {
    splits.sum(gpu, weight_grad, Some(bias_grad), |sums, sum_type| {
        gather_parameter_grads::launch(
            &gpu.client,
            cubes(split_cubes(geometry) * splits.split_k.splits),
            units(),
            input.arg(),
            grad.arg(),
            lengths.buffer().map(Buffer::arg).into(),
            sums,
            Rows::new(geometry).arg(),
            split_cubes(geometry) as u32,
            splits.split_k.terms as u32,
            [gpu.element, grad.element(), gpu.accumulator, sum_type],
        );
    });
}

/// A cube takes one split of the outputs, for [`ACROSS`] sums.
#[cube(launch)]
#[allow(clippy::collapsible_if, reason = "the outer test is settled before the shader is built")]
fn gather_parameter_grads<E: Float, G: Float, A: Float, O: Float>(
    input: &Array<E>,
    grad: &Array<G>,
    lengths: &ComptimeOption<Array<u32>>,
    parameters: &mut ParameterSums<O>,
    rows: Rows,
    split_cubes: u32,
    split_terms: u32,
    #[define(E, G, A, O)] _types: [StorageType; 4],
) {
    let time = rows.axes.x;
    let across = comptime![ACROSS as u32];
    let split = CUBE_POS as u32 / split_cubes;
    let first = split * split_terms;
    let terms = rows.batch * time.output;
    if first >= terms {
        terminate!();
    }
    let number = CUBE_POS as u32 % split_cubes * across + UNIT_POS % across;
    let channel = number / (time.kernel + 1);
    let tap = number % (time.kernel + 1);
    let is_bias = tap == time.kernel;
    let end = select(channel < rows.channels, terms.min(first + split_terms), 0u32);

    let mut sum = Sums::<A>::new(1usize, comptime![Levels::ANY_LENGTH]);
    for term in range_stepped(first + UNIT_POS / across, end, CUBE_DIM / across) {
        let item = term / time.output;
        let output = term % time.output;
        let step = output * time.stride + tap * time.dilation - time.pad_before;
        let counts = output < item_end(lengths, item, 1u32, time.output);
        let reads = counts && step < item_end(lengths, item, 0u32, time.input);
        let value = read_if::<E, A>(input, offset(rows, rows.input, item, channel, step), reads);
        let factor =
            read_if::<G, A>(grad, offset(rows, rows.output, item, channel, output), counts);
        sum.add_product(0usize, factor, select(is_bias, A::from_int(1), value));
        sum.end_step();
    }

    let mut shared = SharedMemory::<Vector<A, Const<1>>>::new(UNITS);
    let total = sum_along::<A, Const<1>>(&mut shared, Vector::new(sum.total(0usize)), across);
    let owns = UNIT_POS < across && channel < rows.channels;
    // Counted through all the splits.
    let channel = split * rows.channels + channel;
    if owns && !is_bias {
        parameters.weight[(channel * time.kernel + tap) as usize] = O::cast_from(total);
    }
    #[comptime]
    if let ComptimeOption::Some(bias) = &mut parameters.bias {
        if owns && is_bias {
            bias[channel as usize] = O::cast_from(total);
        }
    }
}
