//! Sums over all that belongs to a channel: a bias's gradient.

use convkit_geometry::channel_sum::ChannelSum;
use convkit_geometry::operator::{Input, Output};
use cubecl::prelude::*;

use crate::allocation::Allocation;
use crate::column_sums::{ColumnSums, store_column, sum_column};
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes, units};
use crate::kernel::Kernel;
use crate::shares::{Walk, is_in_span, locate, own_task, store_team_sums};
use crate::streaming::channel_width;

#[derive(Clone, Debug)]
pub(crate) struct ChannelSumPlan {
    walk: Walk,
    /// Values in a vector.
    width: usize,
}

impl Kernel for ChannelSumPlan {
    type Operator = ChannelSum;

    fn plan(ChannelSum { input }: &ChannelSum, context: &Context) -> Self {
        let width = channel_width(input.channels(), context.device.element);
        Self { walk: Walk::new(input.by_channel(), width, context), width }
    }

    fn name(&self) -> &'static str {
        "SumPerChannel"
    }

    fn allocations(&self, device: &Device) -> Vec<Allocation> {
        vec![Allocation::scratch(self.walk.results(), device.accumulator())]
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        Input { input }: Input<Buffer>,
        Output { output }: Output<Buffer>,
    ) {
        let Self { walk, width } = *self;
        let types = [gpu.element, gpu.accumulator];
        let shares = gpu.empty(walk.results(), gpu.accumulator);
        sum_shares::launch(
            &gpu.client,
            walk.cubes(),
            units(),
            width,
            input.arg(),
            shares.arg(),
            walk.arg(),
            types,
        );
        let matrix = ColumnSums::new([walk.shares as usize, output.len()]);
        add_shares::launch(
            &gpu.client,
            cubes(matrix.cubes as usize),
            units(),
            shares.arg(),
            output.arg(),
            matrix.arg(),
            types,
        );
    }
}

#[cube(launch)]
fn sum_shares<E: Float, A: Float, N: Size>(
    values: &Array<Vector<E, N>>,
    shares: &mut Array<A>,
    walk: Walk,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let task = own_task(walk);
    let mut sums = Vector::<A, N>::new(A::from_int(0));
    for turn in 0..task.turns {
        let term = locate::<N>(walk, task, turn);
        let lanes = Vector::<A, N>::cast_from(values[term.at]);
        #[unroll]
        for lane in 0..N::value() {
            sums[lane] = select(is_in_span(walk, term, lane), sums[lane] + lanes[lane], sums[lane]);
        }
    }
    store_team_sums::<A, N>(walk, task, sums, shares, 0u32);
}

#[cube(launch)]
fn add_shares<E: Float, A: Float>(
    shares: &Array<A>,
    output: &mut Array<E>,
    matrix: ColumnSums,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let sum = sum_column::<A>(shares, 0u32, matrix, CUBE_POS as u32);
    store_column::<A, E>(&sum, output);
}
