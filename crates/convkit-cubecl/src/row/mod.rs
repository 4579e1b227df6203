//! Row convolution.
//!
//! Neighbouring units take neighbouring elements: vectors of channels in `[time, channels]`, steps
//! in `[channels, time]`. A column is one such vector, or one channel.

mod backward;

use convkit_geometry::Activation;
use convkit_geometry::row::RowGeometry;
use cubecl::prelude::*;

use crate::activation::{Kind, activate, chain, kind_and_slope};
use crate::argument::{Real, Slide, kernel_argument};
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, read_vector_if, unit_number, units, vector_width};
use crate::levels::{Levels, Runs, Sums};
use crate::shares::bias_of;

/// Outputs of a unit, which share each load of a weight.
const TILE: usize = 4;

kernel_argument! {
    Rows as RowsLaunch {
        batch: u32,
        columns: u32,
        time: Slide,
        slope: Real,
    }
}

/// What the kernels of one call share.
struct Call {
    rows: Rows,
    kind: Kind,
    channels_first: bool,
    /// Channels in a column.
    width: usize,
    /// `[taps, channels]`.
    weight: Buffer,
    /// The input and output steps of each item.
    lengths: Option<Buffer>,
}

/// The backward pass holds the gradient before an activation.
pub(crate) fn largest_scratch(geometry: &RowGeometry) -> usize {
    let activated = geometry.activation() != Activation::Identity;
    (if activated { geometry.output_shape().iter().product() } else { 0 }).max(2 * geometry.batch())
}

impl<R: Runtime> Gpu<R> {
    pub(crate) fn row(&self, geometry: &RowGeometry, operands: &[Buffer], result: &Buffer) {
        let call = self.row_call("Forward", geometry, &operands[1]);
        self.filter(&call, &operands[0], operands.get(2), None, result);
    }

    fn row_call(&self, pass: &str, geometry: &RowGeometry, weight: &Buffer) -> Call {
        let channels = geometry.channels();
        let channels_first = geometry.channels_first();
        let time = geometry.time();
        let (name, width) = if channels_first {
            ("TimeUnits", 1)
        } else {
            ("ChannelUnits", vector_width(channels))
        };
        log::trace!("{pass} of {geometry}: {name} on CubeCL");
        let (kind, slope) = kind_and_slope(geometry.activation());
        let lengths = geometry.is_ragged().then(|| {
            let lens = (0..geometry.batch()).flat_map(|item| geometry.item_lens(item));
            self.upload(&lens.map(|len| len as u32).collect::<Vec<_>>())
        });
        let rows = Rows {
            batch: geometry.batch() as u32,
            columns: (channels / width) as u32,
            time: Slide::new(time),
            slope,
        };
        Call {
            rows,
            kind,
            channels_first,
            width,
            weight: self.transposed(weight, [channels, time.kernel]),
            lengths,
        }
    }

    /// The output; or given its `grad`, the gradient before the activation.
    fn filter(
        &self,
        call: &Call,
        input: &Buffer,
        bias: Option<&Buffer>,
        grad: Option<&Buffer>,
        result: &Buffer,
    ) {
        let Rows { batch, columns, time, .. } = call.rows;
        filter::launch(
            &self.client,
            cubes_for((batch * columns) as usize * (time.output as usize).div_ceil(TILE)),
            units(),
            call.width,
            input.arg(),
            call.weight.arg(),
            bias.map(Buffer::arg).into(),
            call.lengths.as_ref().map(Buffer::arg).into(),
            grad.map(Buffer::arg).into(),
            result.arg(),
            call.rows.arg(),
            call.channels_first,
            call.kind,
            Runs::LONG.levels(time.kernel as usize, 1),
            [self.element, self.accumulator, result.element()],
        );
    }
}

/// The first step of a column of an item in a tensor of `steps`, and the pitch of its steps.
#[cube]
fn locate(
    rows: Rows,
    item: u32,
    column: u32,
    steps: u32,
    #[comptime] channels_first: bool,
) -> (u32, u32) {
    if channels_first {
        ((item * rows.columns + column) * steps, 1u32.runtime())
    } else {
        (item * steps * rows.columns + column, rows.columns)
    }
}

/// The input and output steps of `item`.
#[cube]
fn item_lens(rows: Rows, lengths: &ComptimeOption<Array<u32>>, item: u32) -> (u32, u32) {
    #[comptime]
    match lengths {
        ComptimeOption::Some(lengths) => {
            (lengths[2 * item as usize], lengths[2 * item as usize + 1])
        }
        ComptimeOption::None => (rows.time.input, rows.time.output),
    }
}

#[cube(launch)]
fn filter<E: Float, A: Float, O: Float, N: Size>(
    input: &Array<Vector<E, N>>,
    weight: &Array<Vector<E, N>>,
    bias: &ComptimeOption<Array<E>>,
    lengths: &ComptimeOption<Array<u32>>,
    grad: &ComptimeOption<Array<Vector<E, N>>>,
    result: &mut Array<Vector<O, N>>,
    rows: Rows,
    #[comptime] channels_first: bool,
    #[comptime] kind: Kind,
    #[comptime] levels: Levels,
    #[define(E, A, O)] _types: [StorageType; 3],
) {
    let time = rows.time;
    let unit = unit_number();
    let tile = comptime![TILE as u32];
    let tiles = time.output.div_ceil(tile);
    let item = unit / tiles / rows.columns;
    if item >= rows.batch {
        terminate!();
    }
    // A unit's outputs are `gap` apart.
    let (column, first, gap) = if channels_first {
        (unit / tiles % rows.columns, unit % tiles, tiles)
    } else {
        (unit % rows.columns, unit / rows.columns % tiles * tile, 1u32.runtime())
    };
    let (input_len, output_len) = item_lens(rows, lengths, item);
    let (origin, pitch) = locate(rows, item, column, time.input, channels_first);

    let mut biases = Vector::<A, N>::empty();
    #[unroll]
    for lane in 0..N::value() {
        biases[lane] = bias_of::<E, A>(bias, column * N::value() as u32 + lane as u32);
    }
    let mut sums = Sums::<Vector<A, N>>::new(TILE, levels);
    for tap in 0..time.kernel {
        let weights = Vector::<A, N>::cast_from(weight[(tap * rows.columns + column) as usize]);
        #[unroll]
        for own in 0..TILE {
            let step =
                (first + own as u32 * gap) * time.stride + tap * time.dilation - time.pad_before;
            let values = read_vector_if::<E, A, N>(input, origin + step * pitch, step < input_len);
            sums.add_product(own, weights, values);
        }
        sums.end_step();
    }

    let (origin, pitch) = locate(rows, item, column, time.output, channels_first);
    #[unroll]
    for own in 0..TILE {
        let step = first + own as u32 * gap;
        let at = (origin + step * pitch) as usize;
        let sum = sums.total(own) + biases;
        let mut values = Vector::<A, N>::new(A::from_int(0));
        if step < output_len {
            #[unroll]
            for lane in 0..N::value() {
                #[comptime]
                match grad {
                    ComptimeOption::Some(grad) => {
                        values[lane] =
                            chain::<A>(sum[lane], A::cast_from(grad[at][lane]), rows.slope, kind);
                    }
                    ComptimeOption::None => {
                        values[lane] = activate::<A>(sum[lane], rows.slope, kind)
                    }
                }
            }
        }
        if step < time.output {
            result[at] = Vector::cast_from(values);
        }
    }
}
