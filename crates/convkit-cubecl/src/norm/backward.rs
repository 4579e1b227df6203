//! The gradients of a normalisation. All of them come from two sums for each cell.

use convkit_geometry::norm::{NormGrad, NormGradInputs, NormGrads, Sets};
use cubecl::prelude::*;

use super::cells::{Backward, Cells};
use crate::affine::affine_of;
use crate::allocation::Allocation;
use crate::channel_sum::{ChannelSums, Terms};
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, unit_number, units};
use crate::kernel::Kernel;
use crate::levels::{Levels, Sums, sum_stepped};
use crate::zeros::fill_with_zeros;

#[derive(Clone, Debug)]
pub(crate) struct NormGradPlan {
    cells: Cells,
    sums: ChannelSums,
    /// Zero unless the input's gradient is wanted.
    feedback_len: usize,
}

impl Kernel for NormGradPlan {
    type Operator = NormGrad;

    fn plan(NormGrad { geometry, wanted }: &NormGrad, context: &Context) -> Self {
        let cells = Cells::new(geometry);
        let sums = ChannelSums::new(cells.shape(), 2, &context.tuning);
        let feedback_len = if wanted.input { 2 * geometry.set_count() } else { 0 };
        Self { cells, sums, feedback_len }
    }

    fn name(&self) -> &'static str {
        Cells::NAME
    }

    fn allocations(&self, device: &Device) -> Vec<Allocation> {
        let feedback = Allocation::scratch(self.feedback_len, device.accumulator());
        [[self.cells.table_allocation(device), feedback], self.sums.allocations(device)].concat()
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        inputs: NormGradInputs<Buffer>,
        grads: NormGrads<Buffer>,
    ) {
        let (inputs, grad) = inputs.split();
        let table = self.cells.table(gpu, &inputs);
        let terms = Terms::gradients(&table, &grad, self.cells.geometry.activation());
        let sums = self.sums.compute(gpu, &inputs.input, terms);
        if let Some((gamma_grad, beta_grad)) = grads.gamma.zip(grads.beta) {
            add_items::launch(
                &gpu.client,
                cubes_for(gamma_grad.len() + beta_grad.len()),
                units(),
                sums.arg(),
                gamma_grad.arg(),
                beta_grad.arg(),
                [gpu.element, gpu.accumulator],
            );
        }
        if let Some(input_grad) = grads.input {
            let backward = Backward { grad: &grad, feedback: &self.feedback(gpu, &sums, &table) };
            self.cells.normalise(gpu, &inputs, &table, Some(backward), &input_grad);
        }
    }
}

impl NormGradPlan {
    fn feedback<R: Runtime>(&self, gpu: &Gpu<R>, sums: &Buffer, table: &Buffer) -> Buffer {
        let geometry = &self.cells.geometry;
        let feedback = gpu.empty(self.feedback_len, gpu.accumulator);
        match geometry.sets() {
            Sets::Fixed => fill_with_zeros(gpu, &feedback),
            Sets::Groups(_) | Sets::Channels | Sets::Positions => feed_back::launch(
                &gpu.client,
                cubes_for(feedback.len()),
                units(),
                sums.arg(),
                table.arg(),
                feedback.arg(),
                self.cells.sharing as u32,
                geometry.set_len() as u32,
                gpu.accumulator,
            ),
        }
        feedback
    }
}

/// Adds sums `[2, items, channels]` over the items.
#[cube(launch)]
fn add_items<E: Float, A: Float>(
    sums: &Array<A>,
    gamma_grad: &mut Array<E>,
    beta_grad: &mut Array<E>,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let at = unit_number() as usize;
    let channels = gamma_grad.len();
    let cells = sums.len() / 2;
    if at < 2 * channels {
        let channel = at % channels;
        let first = at / channels * cells;
        let sum = E::cast_from(sum_stepped::<A>(sums, first + channel, first + cells, channels));
        if at < channels {
            gamma_grad[channel] = sum;
        } else {
            beta_grad[channel] = sum;
        }
    }
}

/// Each set's mean of each of the two sums, weighted by gamma.
#[cube(launch)]
fn feed_back<A: Float>(
    sums: &Array<A>,
    table: &Array<A>,
    feedback: &mut Array<A>,
    sharing: u32,
    set_len: u32,
    #[define(A)] _type: StorageType,
) {
    let at = unit_number();
    let cells = sums.len() as u32 / 2;
    if (at as usize) < feedback.len() {
        let first_cell = at * sharing % cells;
        let mut sum = Sums::<A>::new(1usize, comptime![Levels::ANY_LENGTH]);
        for member in 0..sharing {
            let gamma = affine_of(table, first_cell + member).gamma;
            sum.add_product(0usize, sums[(at * sharing + member) as usize], gamma);
            sum.end_step();
        }
        feedback[at as usize] = sum.total(0usize) / A::cast_from(set_len);
    }
}
