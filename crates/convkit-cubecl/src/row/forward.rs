//! The output of a row convolution, which its backward pass computes again for an activation.

use convkit_geometry::operator::Output;
use convkit_geometry::row::{Row, RowGeometry, RowInputs};
use cubecl::prelude::*;

use super::layout::{Layout, Packed, Rows, item_lens, locate};
use crate::activation::{CubeActivation, activate, activation_arg, chain};
use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::epilogue::bias_of;
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, read_vector_if, unit_number, units};
use crate::kernel::Kernel;
use crate::levels::{Levels, Runs, Sums};
use crate::tuning::Tuning;

#[derive(Clone, Debug)]
pub(crate) struct RowPlan {
    pub(super) layout: Layout,
    unit_outputs: usize,
    levels: Levels,
}

impl Kernel for RowPlan {
    type Operator = Row;

    fn plan(operator: &Row, context: &Context) -> Self {
        Self::new(&operator.geometry, &context.tuning)
    }

    fn name(&self) -> &'static str {
        self.layout.name()
    }

    fn allocations(&self, device: &Device) -> Vec<Allocation> {
        self.layout.allocations(device)
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        RowInputs { input, weight, bias }: RowInputs<Buffer>,
        Output { output }: Output<Buffer>,
    ) {
        let packed = self.layout.pack(gpu, &weight);
        self.filter(gpu, &packed, &input, bias.as_ref(), None, &output);
    }
}

impl RowPlan {
    pub(super) fn new(geometry: &RowGeometry, tuning: &Tuning) -> Self {
        let levels = Runs::LONG.levels(geometry.time().kernel, 1);
        Self { layout: Layout::new(geometry), unit_outputs: tuning.slide.row_outputs, levels }
    }

    /// The output; or given its `grad`, the gradient of the activation's argument.
    pub(super) fn filter<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        packed: &Packed,
        input: &Buffer,
        bias: Option<&Buffer>,
        grad: Option<&Buffer>,
        result: &Buffer,
    ) {
        let Layout { geometry, rows, width } = &self.layout;
        let tiles = geometry.time().output.div_ceil(self.unit_outputs);
        filter::launch(
            &gpu.client,
            cubes_for(geometry.batch() * rows.columns as usize * tiles),
            units(),
            *width,
            input.arg(),
            packed.weight.arg(),
            bias.map(Buffer::arg).into(),
            packed.lengths.as_ref().map(Buffer::arg).into(),
            grad.map(Buffer::arg).into(),
            result.arg(),
            rows.arg(),
            activation_arg(geometry.activation()),
            geometry.channels_first(),
            self.unit_outputs,
            self.levels,
            [gpu.element, gpu.accumulator, result.element()],
        );
    }
}

/// A unit makes a few outputs of one column.
#[cube(launch)]
fn filter<E: Float, A: Float, O: Float, N: Size>(
    input: &Array<Vector<E, N>>,
    weight: &Array<Vector<E, N>>,
    bias: &ComptimeOption<Array<E>>,
    lengths: &ComptimeOption<Array<u32>>,
    grad: &ComptimeOption<Array<Vector<E, N>>>,
    result: &mut Array<Vector<O, N>>,
    rows: Rows,
    activation: &CubeActivation,
    #[comptime] channels_first: bool,
    #[comptime] unit_outputs: usize,
    #[comptime] levels: Levels,
    #[define(E, A, O)] _types: [StorageType; 3],
) {
    let time = rows.time;
    let unit = unit_number();
    let tile = comptime![unit_outputs as u32];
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
    let mut sums = Sums::<Vector<A, N>>::new(unit_outputs, levels);
    for tap in 0..time.kernel {
        let weights = Vector::<A, N>::cast_from(weight[(tap * rows.columns + column) as usize]);
        #[unroll]
        for own in 0..unit_outputs {
            let step =
                (first + own as u32 * gap) * time.stride + tap * time.dilation - time.pad_before;
            let values = read_vector_if::<E, A, N>(input, origin + step * pitch, step < input_len);
            sums.add_product(own, weights, values);
        }
        sums.end_step();
    }

    let (origin, pitch) = locate(rows, item, column, time.output, channels_first);
    #[unroll]
    for own in 0..unit_outputs {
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
                            chain::<A>(sum[lane], A::cast_from(grad[at][lane]), activation);
                    }
                    ComptimeOption::None => values[lane] = activate::<A>(sum[lane], activation),
                }
            }
        }
        if step < time.output {
            result[at] = Vector::cast_from(values);
        }
    }
}
