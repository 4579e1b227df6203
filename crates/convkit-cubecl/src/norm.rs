//! Normalisation with an activation.
//!
//! A cell is what shares a mean and a gamma: a channel, or for groups a channel of one item. Long
//! sums are taken for each cell, and small kernels combine cells.
//!
//! A variance that overflows becomes NaN. As infinity, it would scale every value to 0 in silence.

use convkit_geometry::norm::{NormGeometry, Sets};
use cubecl::prelude::*;

use crate::activation::{Kind, activate, chain, kind_and_slope};
use crate::argument::{Real, real};
use crate::channel_sum::Terms;
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, unit_number, units, vector_width};
use crate::levels::{Levels, Sums, sum_stepped};
use crate::non_finite::{NonFinite, finite_or_nan};

/// `(x - mean) * factor * gamma + beta`.
#[derive(CubeType)]
pub(crate) struct Affine<A: Float> {
    pub mean: A,
    pub factor: A,
    pub gamma: A,
    pub beta: A,
}

/// The input as `[outer, cells, positions]`, and the cells in a set.
pub(crate) fn cells(geometry: &NormGeometry) -> ([usize; 3], usize) {
    match (geometry.layout(), geometry.sets()) {
        ([batch, channels, positions], Sets::Groups(groups)) => {
            ([1, batch * channels, positions], channels / groups)
        }
        (layout, _) => (layout, 1),
    }
}

/// An [`Affine`] for each cell.
pub(crate) fn table_len(geometry: &NormGeometry) -> usize {
    4 * cells(geometry).0[1]
}

impl<R: Runtime> Gpu<R> {
    pub(crate) fn norm(&self, geometry: &NormGeometry, operands: &[Buffer], result: &Buffer) {
        log::trace!("Forward of {geometry}: Cells on CubeCL");
        self.normalise(geometry, &operands[0], &self.table(geometry, operands), None, result);
    }

    pub(crate) fn norm_grad(
        &self,
        geometry: &NormGeometry,
        operands: &[Buffer],
        [input_grad, parameters]: [Option<&Buffer>; 2],
    ) {
        log::trace!("Backward of {geometry}: Cells on CubeCL");
        let input = &operands[0];
        let grad = &operands[4];
        let table = &self.table(geometry, operands);
        let (layout, sharing) = cells(geometry);
        let (kind, slope) = kind_and_slope(geometry.activation());
        let sums = self.empty(2 * layout[1], self.accumulator);
        self.sum_terms(layout, input, Terms::Gradients { table, grad, kind, slope }, &sums);
        if let Some(result) = parameters {
            let types = [self.element, self.accumulator];
            add_items::launch(
                &self.client,
                cubes_for(result.len()),
                units(),
                sums.arg(),
                result.arg(),
                types,
            );
        }
        let Some(result) = input_grad else { return };
        let feedback = self.empty(2 * geometry.set_count(), self.accumulator);
        if geometry.sets() == Sets::Fixed {
            self.fill(&feedback, None);
        } else {
            let grid = cubes_for(feedback.len());
            let set_len = geometry.set_len() as u32;
            feed_back::launch(
                &self.client,
                grid,
                units(),
                sums.arg(),
                table.arg(),
                feedback.arg(),
                sharing as u32,
                set_len,
                self.accumulator,
            );
        }
        self.normalise(geometry, input, table, Some([grad, &feedback]), result);
    }

    fn table(&self, geometry: &NormGeometry, operands: &[Buffer]) -> Buffer {
        let table = self.empty(table_len(geometry), self.accumulator);
        let ([_, count, _], sharing) = cells(geometry);
        tabulate::launch(
            &self.client,
            cubes_for(count),
            units(),
            operands[1].arg(),
            operands[2].arg(),
            operands[3].arg(),
            table.arg(),
            sharing as u32,
            Real::new(geometry.epsilon()).arg(),
            NonFinite::VALUES.arg(),
            [self.element, self.accumulator],
        );
        table
    }

    /// The output; or given its gradient and the sets' feedback, the input's gradient.
    fn normalise(
        &self,
        geometry: &NormGeometry,
        input: &Buffer,
        table: &Buffer,
        backward: Option<[&Buffer; 2]>,
        result: &Buffer,
    ) {
        let ([_, count, positions], sharing) = cells(geometry);
        let (kind, slope) = kind_and_slope(geometry.activation());
        let width = vector_width(if positions == 1 { count } else { positions });
        let [grad, feedback] = [0, 1].map(|index| backward.map(|buffers| buffers[index].arg()));
        normalise::launch(
            &self.client,
            cubes_for(result.len() / width),
            units(),
            width,
            input.arg(),
            table.arg(),
            grad.into(),
            feedback.into(),
            result.arg(),
            positions as u32,
            sharing as u32,
            slope.arg(),
            positions == 1,
            kind,
            [self.element, self.accumulator],
        );
    }
}

#[cube]
pub(crate) fn affine_of<A: Float>(table: &Array<A>, cell: u32) -> Affine<A> {
    let at = 4 * cell as usize;
    Affine::<A> {
        mean: table[at],
        factor: table[at + 1],
        gamma: table[at + 2],
        beta: table[at + 3],
    }
}

#[cube(launch)]
fn tabulate<E: Float, A: Float>(
    gamma: &Array<E>,
    beta: &Array<E>,
    moments: &Array<A>,
    table: &mut Array<A>,
    sharing: u32,
    epsilon: Real,
    non_finite: NonFinite,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let cell = unit_number() as usize;
    let set = (unit_number() / sharing) as usize;
    if cell < table.len() / 4 {
        let variance = moments[moments.len() / 2 + set] + real::<A>(epsilon);
        table[4 * cell] = moments[set];
        table[4 * cell + 1] = A::from_int(1) / finite_or_nan::<A>(variance, non_finite).sqrt();
        table[4 * cell + 2] = A::cast_from(gamma[cell % gamma.len()]);
        table[4 * cell + 3] = A::cast_from(beta[cell % beta.len()]);
    }
}

/// `[2, items, channels]` to `[2, channels]`.
#[cube(launch)]
fn add_items<E: Float, A: Float>(
    sums: &Array<A>,
    result: &mut Array<E>,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let at = unit_number() as usize;
    let channels = result.len() / 2;
    let cells = sums.len() / 2;
    if at < result.len() {
        let first = at / channels * cells;
        let sum = sum_stepped::<A>(sums, first + at % channels, first + cells, channels);
        result[at] = E::cast_from(sum);
    }
}

/// What each set's variance, and then each one's mean, takes from the gradient of its values.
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

/// A vector holds neighbouring positions of one cell, or in `rows` neighbouring cells.
#[cube(launch)]
fn normalise<E: Float, A: Float, N: Size>(
    input: &Array<Vector<E, N>>,
    table: &Array<A>,
    grad: &ComptimeOption<Array<Vector<E, N>>>,
    feedback: &ComptimeOption<Array<A>>,
    result: &mut Array<Vector<E, N>>,
    positions: u32,
    sharing: u32,
    slope: Real,
    #[comptime] rows: bool,
    #[comptime] kind: Kind,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let at = unit_number() as usize;
    if at >= result.len() {
        terminate!();
    }
    let first_cell = unit_number() * N::value() as u32 / positions % (table.len() as u32 / 4);
    let mut values = Vector::<A, N>::cast_from(input[at]);
    #[unroll]
    for lane in 0..N::value() {
        let cell = first_cell + comptime![if rows { lane as u32 } else { 0 }];
        let affine = affine_of(table, cell);
        let standard = (values[lane] - affine.mean) * affine.factor;
        let normalised = fma(standard, affine.gamma, affine.beta);
        #[comptime]
        match grad {
            ComptimeOption::Some(grad) => {
                let feedback = feedback.as_ref().unwrap();
                let set = (cell / sharing) as usize;
                let direct = chain::<A>(normalised, A::cast_from(grad[at][lane]), slope, kind)
                    * affine.gamma;
                values[lane] = (direct
                    - fma(standard, feedback[set], feedback[feedback.len() / 2 + set]))
                    * affine.factor;
            }
            ComptimeOption::None => values[lane] = activate::<A>(normalised, slope, kind),
        }
    }
    result[at] = Vector::cast_from(values);
}
