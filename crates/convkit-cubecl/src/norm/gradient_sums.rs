//! The first launch of every backward pass, and the gradients of gamma and beta that it leads to.
//!
//! It fills one buffer, the *ledger*: four columns with each cell's [`Affine`], and then two matrices
//! `[shares, cells]`, which are partial sums of gamma's gradient and of beta's.

use convkit_geometry::norm::{NormGeometry, NormGradInputs, NormGrads};
use cubecl::prelude::*;

use super::formulas::{Scaling, factor_of, with_grad};
use super::given::{Given, GivenLaunch, Owners, given_affine};
use crate::activation::{CubeActivation, activation_arg};
use crate::affine::{AFFINE_LEN, Affine};
use crate::allocation::Allocation;
use crate::argument::kernel_argument;
use crate::column_sums::{ColumnSums, store_column, sum_column};
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes, units};
use crate::shares::{
    Task, Term, Walk, cell_of_lane, is_in_span, locate, own_task, store_team_sums,
};
use crate::streaming::channel_width;
use crate::wide_divisor::quotient;

kernel_argument! {
    /// Where things are in the ledger.
    Ledger as LedgerLaunch {
        cells: u32,
        shares: u32,
        gamma_sums: u32,
        beta_sums: u32,
    }
}

#[derive(Clone, Debug)]
pub(super) struct GradientSums {
    geometry: NormGeometry,
    walk: Walk,
    /// Values in a vector.
    width: usize,
    owners: Owners,
    /// Whether each position of each row has its own moments.
    by_position: bool,
    pub ledger: Ledger,
    /// Either matrix of the ledger, with a column for each channel.
    by_channel: ColumnSums,
}

impl GradientSums {
    /// Of the input seen as `shape`, which is `[rows, cells, positions]`.
    pub(super) fn new(
        geometry: &NormGeometry,
        shape: [usize; 3],
        owners: Owners,
        by_position: bool,
        context: &Context,
    ) -> Self {
        let [_, channels, _] = geometry.layout();
        let width = channel_width(channels, context.device.element);
        let walk = Walk::new(shape, width, context);
        let gamma_sums = AFFINE_LEN * walk.cells as usize;
        let ledger = Ledger {
            cells: walk.cells,
            shares: walk.shares,
            gamma_sums: gamma_sums as u32,
            beta_sums: (gamma_sums + walk.results()) as u32,
        };
        let by_channel = ColumnSums::new([walk.results() / channels, channels]);
        Self { geometry: geometry.clone(), walk, width, owners, by_position, ledger, by_channel }
    }

    fn ledger_len(&self) -> usize {
        AFFINE_LEN * self.walk.cells as usize + 2 * self.walk.results()
    }

    pub(super) fn allocation(&self, device: &Device) -> Allocation {
        Allocation::scratch(self.ledger_len(), device.accumulator())
    }

    /// The ledger.
    pub(super) fn compute<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        inputs: &NormGradInputs<Buffer>,
    ) -> Buffer {
        let NormGradInputs { input, gamma, beta, mean, variance, grad } = inputs;
        let ledger = gpu.empty(self.ledger_len(), gpu.accumulator);
        sum_gradients::launch(
            &gpu.client,
            self.walk.cubes(),
            units(),
            self.width,
            input.arg(),
            grad.arg(),
            GivenLaunch::new(gamma.arg(), beta.arg(), mean.arg(), variance.arg()),
            ledger.arg(),
            self.walk.arg(),
            self.owners.arg(),
            self.ledger.arg(),
            Scaling::of(&self.geometry).arg(),
            activation_arg(self.geometry.activation()),
            self.by_position,
            [gpu.element, gpu.accumulator],
        );
        ledger
    }

    /// The cubes at the start of the second launch that call [`finish_parameters`].
    pub(super) fn parameter_cubes(&self, grads: &NormGrads<Buffer>) -> usize {
        if grads.gamma.is_some() { 2 * self.by_channel.cubes as usize } else { 0 }
    }

    pub(super) fn parameters_arg<E: Float, R: Runtime>(
        &self,
        grads: &NormGrads<Buffer>,
    ) -> ParameterGradsLaunch<E, R> {
        ParameterGradsLaunch::new(
            grads.gamma.as_ref().map(Buffer::arg).into(),
            grads.beta.as_ref().map(Buffer::arg).into(),
            self.by_channel.arg(),
            self.parameter_cubes(grads) as u32,
        )
    }

    /// The second launch, where the input's gradient is not wanted.
    pub(super) fn finish_alone<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        ledger: &Buffer,
        grads: &NormGrads<Buffer>,
    ) {
        parameter_gradients::launch(
            &gpu.client,
            cubes(self.parameter_cubes(grads)),
            units(),
            ledger.arg(),
            self.parameters_arg(grads),
            self.ledger.arg(),
            [gpu.element, gpu.accumulator],
        );
    }
}

/// What the second launch of a backward pass is made from, where the input's gradient is wanted.
#[derive(Clone, Copy)]
pub(super) struct SecondLaunch<'a> {
    pub sums: &'a GradientSums,
    pub ledger: &'a Buffer,
    pub inputs: &'a NormGradInputs<Buffer>,
    pub grads: &'a NormGrads<Buffer>,
    pub input_grad: &'a Buffer,
}

/// Where sets lie within a position, only its gamma and its beta mean anything.
#[cube]
pub(super) fn recorded_affine<A: Float>(values: &Array<A>, ledger: Ledger, cell: u32) -> Affine<A> {
    Affine::<A> {
        mean: values[cell as usize],
        factor: values[(ledger.cells + cell) as usize],
        gamma: values[(2 * ledger.cells + cell) as usize],
        beta: values[(3 * ledger.cells + cell) as usize],
    }
}

#[cube]
fn record_affine<A: Float>(values: &mut Array<A>, ledger: Ledger, cell: u32, affine: &Affine<A>) {
    values[cell as usize] = affine.mean;
    values[(ledger.cells + cell) as usize] = affine.factor;
    values[(2 * ledger.cells + cell) as usize] = affine.gamma;
    values[(3 * ledger.cells + cell) as usize] = affine.beta;
}

/// The set of one lane of a term, where each position has its own. A masked lane gets the row's first.
#[cube]
fn set_of_lane(
    walk: Walk,
    task: Task,
    term: Term,
    owners: Owners,
    #[comptime] lane: usize,
) -> usize {
    let group = quotient(cell_of_lane(walk, task, lane), owners.sharing);
    let offset = term.offset + comptime![lane as u32];
    let position = select(offset < walk.positions, offset, 0u32);
    ((term.row * owners.groups + group) * walk.positions + position) as usize
}

#[cube(launch)]
fn sum_gradients<E: Float, A: Float, N: Size>(
    input: &Array<Vector<E, N>>,
    grad: &Array<Vector<E, N>>,
    given: &Given<E, A>,
    results: &mut Array<A>,
    walk: Walk,
    owners: Owners,
    ledger: Ledger,
    scaling: Scaling,
    activation: &CubeActivation,
    #[comptime] by_position: bool,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let task = own_task(walk);
    let mut affines = Sequence::<Affine<A>>::new();
    #[unroll]
    for lane in 0..N::value() {
        let cell = cell_of_lane(walk, task, lane).min(walk.cells - 1);
        let affine = given_affine::<E, A>(given, cell, owners, scaling);
        if task.leads && task.share == 0 && (lane as u32) < walk.team_cells {
            record_affine::<A>(results, ledger, cell, &affine);
        }
        affines.push(affine);
    }

    let mut gamma_sums = Vector::<A, N>::new(A::from_int(0));
    let mut beta_sums = Vector::<A, N>::new(A::from_int(0));
    for turn in 0..task.turns {
        let term = locate::<N>(walk, task, turn);
        let values = Vector::<A, N>::cast_from(input[term.at]);
        let grads = Vector::<A, N>::cast_from(grad[term.at]);
        #[unroll]
        for lane in 0..N::value() {
            let of_cell = affines.index(lane);
            let mut mean = of_cell.mean;
            let mut factor = of_cell.factor;
            if by_position {
                let set = set_of_lane(walk, task, term, owners, lane);
                mean = given.means[set];
                factor = factor_of::<A>(given.variances[set], scaling);
            }
            let affine = Affine::<A> { mean, factor, gamma: of_cell.gamma, beta: of_cell.beta };
            let (standard, own) = with_grad::<A>(values[lane], grads[lane], &affine, activation);
            let counts = is_in_span(walk, term, lane);
            gamma_sums[lane] =
                select(counts, fma(own, standard, gamma_sums[lane]), gamma_sums[lane]);
            beta_sums[lane] = select(counts, beta_sums[lane] + own, beta_sums[lane]);
        }
    }
    store_team_sums::<A, N>(walk, task, gamma_sums, results, ledger.gamma_sums);
    store_team_sums::<A, N>(walk, task, beta_sums, results, ledger.beta_sums);
}

/// Both gradients, or neither.
#[derive(CubeType, CubeLaunch)]
pub(super) struct ParameterGrads<E: Float> {
    gamma: ComptimeOption<Array<E>>,
    beta: ComptimeOption<Array<E>>,
    by_channel: ColumnSums,
    /// Those that compute them: the first of the grid.
    pub cubes: u32,
}

/// Half of the cubes add up gamma's partial sums, and half beta's.
#[cube]
pub(super) fn finish_parameters<E: Float, A: Float>(
    values: &Array<A>,
    ledger: Ledger,
    grads: &mut ParameterGrads<E>,
) {
    let matrix = grads.by_channel;
    #[comptime]
    if let ComptimeOption::Some(gamma) = &mut grads.gamma {
        let is_gamma = (CUBE_POS as u32) < matrix.cubes;
        let first = select(is_gamma, ledger.gamma_sums, ledger.beta_sums);
        let cube = CUBE_POS as u32 - select(is_gamma, 0u32, matrix.cubes);
        let sum = sum_column::<A>(values, first, matrix, cube);
        if is_gamma {
            store_column::<A, E>(&sum, gamma);
        } else {
            #[comptime]
            if let ComptimeOption::Some(beta) = &mut grads.beta {
                store_column::<A, E>(&sum, beta);
            }
        }
    }
}

#[cube(launch)]
fn parameter_gradients<E: Float, A: Float>(
    values: &Array<A>,
    grads: &mut ParameterGrads<E>,
    ledger: Ledger,
    #[define(E, A)] _types: [StorageType; 2],
) {
    finish_parameters::<E, A>(values, ledger, grads);
}
