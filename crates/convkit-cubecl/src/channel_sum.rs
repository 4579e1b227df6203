//! Sums over all that belongs to a channel: a bias's gradient, and what a normalisation needs.

use convkit_geometry::Activation;
use convkit_geometry::activation::Function;
use convkit_geometry::channel_sum::ChannelSum;
use convkit_geometry::operator::{Input, Output};
use cubecl::prelude::*;

use crate::activation::{CubeActivation, activation_arg, chain};
use crate::affine::{Affine, affine_of};
use crate::allocation::Allocation;
use crate::argument::kernel_argument;
use crate::context::{Context, Device};
use crate::epilogue::Destination;
use crate::gpu::{Buffer, Gpu};
use crate::grid::{UNITS, cubes, sum_along, units, units_across};
use crate::kernel::Kernel;
use crate::levels::{Levels, Sums};
use crate::non_finite::is_nan;
use crate::split_k::{Reduction, SplitK};
use crate::tuning::Tuning;

#[derive(Clone, Debug)]
pub(crate) struct ChannelSumPlan {
    sums: ChannelSums,
}

impl Kernel for ChannelSumPlan {
    type Operator = ChannelSum;

    fn plan(operator: &ChannelSum, context: &Context) -> Self {
        Self { sums: ChannelSums::new(operator.input.by_channel(), 1, &context.tuning) }
    }

    fn name(&self) -> &'static str {
        "SumPerChannel"
    }

    fn allocations(&self, device: &Device) -> Vec<Allocation> {
        vec![self.sums.split_k.allocation(device)]
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        Input { input }: Input<Buffer>,
        Output { output }: Output<Buffer>,
    ) {
        self.sums.launch(gpu, &input, Terms::VALUES, &output);
    }
}

/// What is summed.
#[derive(Clone, Copy)]
pub(crate) struct Terms<'a> {
    /// Means, or with a gradient each channel's [`Affine`].
    table: Option<&'a Buffer>,
    /// Neighbouring channels that share a mean.
    sharing: usize,
    grad: Option<&'a Buffer>,
    activation: Activation,
}

impl<'a> Terms<'a> {
    /// One sum: of the values.
    pub(crate) const VALUES: Self =
        Self { table: None, sharing: 1, grad: None, activation: Activation::Identity };

    /// Two sums: of the squared deviations from a mean, and of the deviations.
    pub(crate) fn deviations(means: &'a Buffer, sharing: usize) -> Self {
        Self { table: Some(means), sharing, ..Self::VALUES }
    }

    /// Two sums: of a normalised value's gradient times the standardised input, and of the gradient.
    pub(crate) fn gradients(table: &'a Buffer, grad: &'a Buffer, activation: Activation) -> Self {
        Self { table: Some(table), sharing: 1, grad: Some(grad), activation }
    }
}

kernel_argument! {
    Layout as LayoutLaunch {
        channels: u32,
        positions: u32,
        /// Of one channel.
        terms: u32,
        split_terms: u32,
        /// Neighbouring units that take neighbouring channels.
        across: u32,
    }
}

/// Takes one or two sums for each channel, into `[sums, channels]`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ChannelSums {
    layout: Layout,
    split_k: SplitK,
    cubes: usize,
    results: usize,
}

impl ChannelSums {
    /// Of values `[outer, channels, positions]`, which are not empty.
    pub(crate) fn new(
        [outer, channels, positions]: [usize; 3],
        sums: usize,
        tuning: &Tuning,
    ) -> Self {
        let across = if positions == 1 { units_across(channels) } else { 1 };
        let along = UNITS / across;
        let blocks = channels.div_ceil(across);
        let terms = outer * positions;
        let results = sums * channels;
        let reduction = Reduction { terms, step: along, units: along, cubes: blocks, results };
        let split_k = SplitK::new(reduction, tuning);
        let layout = Layout {
            channels: channels as u32,
            positions: positions as u32,
            terms: terms as u32,
            split_terms: split_k.terms as u32,
            across: across as u32,
        };
        Self { layout, split_k, cubes: blocks * split_k.splits, results }
    }

    /// What [`Self::compute`] allocates.
    pub(crate) fn allocations(&self, device: &Device) -> [Allocation; 2] {
        [Allocation::scratch(self.results, device.accumulator()), self.split_k.allocation(device)]
    }

    /// The sums, in the accumulator's type.
    pub(crate) fn compute<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        values: &Buffer,
        terms: Terms,
    ) -> Buffer {
        let sums = gpu.empty(self.results, gpu.accumulator);
        self.launch(gpu, values, terms, &sums);
        sums
    }

    fn launch<R: Runtime>(&self, gpu: &Gpu<R>, values: &Buffer, terms: Terms, output: &Buffer) {
        let partial_sums = self.split_k.begin(gpu, Destination::plain(output));
        sum_terms::launch(
            &gpu.client,
            cubes(self.cubes),
            units(),
            values.arg(),
            terms.table.map(Buffer::arg).into(),
            terms.grad.map(Buffer::arg).into(),
            partial_sums.buffer().arg(),
            self.layout.arg(),
            terms.sharing as u32,
            activation_arg(terms.activation),
            [gpu.element, gpu.accumulator, partial_sums.buffer().element()],
        );
        partial_sums.add_up(gpu);
    }
}

/// A cube takes one split of `across` channels.
#[cube(launch)]
fn sum_terms<E: Float, A: Float, O: Float>(
    values: &Array<E>,
    table: &ComptimeOption<Array<A>>,
    grad: &ComptimeOption<Array<E>>,
    partial_sums: &mut Array<O>,
    layout: Layout,
    sharing: u32,
    activation: &CubeActivation,
    #[define(E, A, O)] _types: [StorageType; 3],
) {
    let channels = layout.channels;
    let positions = layout.positions;
    let across = layout.across;
    let blocks = channels.div_ceil(across);
    let along = CUBE_DIM / across;
    let split = CUBE_POS as u32 / blocks;
    if split * layout.split_terms >= layout.terms {
        terminate!();
    }
    let channel = CUBE_POS as u32 % blocks * across + UNIT_POS % across;
    let first = split * layout.split_terms + UNIT_POS / across;
    let end = select(channel < channels, layout.terms.min((split + 1) * layout.split_terms), 0u32);

    let zero = A::from_int(0);
    let known = channel.min(channels - 1);
    let mut affine = Affine::<A> { mean: zero, factor: zero, gamma: zero, beta: zero };
    #[comptime]
    if let ComptimeOption::Some(table) = table {
        if grad.is_some() {
            let own = affine_of::<A>(table, known);
            affine.mean = own.mean;
            affine.factor = own.factor;
            affine.gamma = own.gamma;
            affine.beta = own.beta;
        } else {
            affine.mean = table[(known / sharing) as usize];
        }
    }

    // The position and the start of its plane advance with a carry instead of a division.
    let mut position = first % positions;
    let mut plane = (first / positions * channels + channel) * positions;
    let part = along % positions;
    let whole = along / positions * channels * positions;
    let mut sums = Sums::<A>::new(2usize, comptime![Levels::ANY_LENGTH]);
    for _ in range_stepped(first, end, along) {
        let at = (plane + position) as usize;
        let value = A::cast_from(values[at]) - affine.mean;
        #[comptime]
        match grad {
            ComptimeOption::Some(grad) => {
                let standard = value * affine.factor;
                let grad = chain::<A>(
                    fma(standard, affine.gamma, affine.beta),
                    A::cast_from(grad[at]),
                    activation,
                );
                sums.add_product(0usize, grad, standard);
                sums.add_term(1usize, grad);
            }
            ComptimeOption::None => {
                if table.is_some() {
                    sums.add_product(0usize, value, value);
                    sums.add_term(1usize, value);
                } else {
                    sums.add_term(0usize, value);
                }
            }
        }
        sums.end_step();
        let carries = position + part >= positions;
        position += part - select(carries, positions, 0u32);
        plane += whole + select(carries, channels * positions, 0u32);
    }

    let mut own_totals = Vector::<A, Const<2>>::new(sums.total(0usize));
    own_totals[1] = sums.total(1usize);
    if comptime![activation.function != Function::Identity] {
        // Without a variance, the activation's slopes are not known either.
        own_totals[1] = select(is_nan::<A>(affine.factor), affine.factor, own_totals[1]);
    }
    let mut shared = SharedMemory::<Vector<A, Const<2>>>::new(UNITS);
    let totals = sum_along::<A, Const<2>>(&mut shared, own_totals, across);
    if UNIT_POS < across && channel < channels {
        if table.is_some() {
            partial_sums[(2 * split * channels + channel) as usize] = O::cast_from(totals[0]);
            partial_sums[((2 * split + 1) * channels + channel) as usize] = O::cast_from(totals[1]);
        } else {
            partial_sums[(split * channels + channel) as usize] = O::cast_from(totals[0]);
        }
    }
}
