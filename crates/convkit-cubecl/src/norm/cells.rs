//! What a normalisation's passes share: the cells, their table, and the kernel that applies it.

use convkit_geometry::norm::{NormGeometry, NormInputs, Sets};
use cubecl::prelude::*;

use crate::activation::{CubeActivation, activate, activation_arg, chain};
use crate::affine::{AFFINE_LEN, affine_of};
use crate::allocation::Allocation;
use crate::argument::{Real, real};
use crate::context::Device;
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, unit_number, units, vector_width};
use crate::non_finite::{NonFinite, finite_or_nan};

/// The input, seen as `[outer, count, positions]`.
#[derive(Clone, Debug)]
pub(super) struct Cells {
    pub geometry: NormGeometry,
    outer: usize,
    count: usize,
    positions: usize,
    /// Neighbouring cells that share a mean.
    pub sharing: usize,
}

/// What the input's gradient needs besides the input and the table.
#[derive(Clone, Copy)]
pub(super) struct Backward<'a> {
    pub grad: &'a Buffer,
    /// What each set's variance, and then each one's mean, takes from the gradient of its values.
    pub feedback: &'a Buffer,
}

impl Cells {
    pub(super) const NAME: &str = "Cells";

    pub(super) fn new(geometry: &NormGeometry) -> Self {
        let geometry = geometry.clone();
        let [batch, channels, positions] = geometry.layout();
        match geometry.sets() {
            Sets::Groups(groups) => {
                let sharing = channels / groups;
                Self { geometry, outer: 1, count: batch * channels, positions, sharing }
            }
            Sets::Channels | Sets::Fixed => {
                Self { geometry, outer: batch, count: channels, positions, sharing: 1 }
            }
        }
    }

    pub(super) fn shape(&self) -> [usize; 3] {
        [self.outer, self.count, self.positions]
    }

    pub(super) fn table_allocation(&self, device: &Device) -> Allocation {
        Allocation::scratch(AFFINE_LEN * self.count, device.accumulator())
    }

    /// An [`Affine`](crate::affine::Affine) for each cell.
    pub(super) fn table<R: Runtime>(&self, gpu: &Gpu<R>, inputs: &NormInputs<Buffer>) -> Buffer {
        let table = gpu.empty(AFFINE_LEN * self.count, gpu.accumulator);
        tabulate::launch(
            &gpu.client,
            cubes_for(self.count),
            units(),
            inputs.gamma.arg(),
            inputs.beta.arg(),
            inputs.mean.arg(),
            inputs.variance.arg(),
            table.arg(),
            self.sharing as u32,
            Real::new(self.geometry.epsilon()).arg(),
            NonFinite::VALUES.arg(),
            [gpu.element, gpu.accumulator],
        );
        table
    }

    /// The output; or going `backward`, the input's gradient.
    pub(super) fn normalise<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        input: &Buffer,
        table: &Buffer,
        backward: Option<Backward>,
        result: &Buffer,
    ) {
        let rows = self.positions == 1;
        let width = vector_width(if rows { self.count } else { self.positions });
        normalise::launch(
            &gpu.client,
            cubes_for(result.len() / width),
            units(),
            width,
            input.arg(),
            table.arg(),
            backward.map(|backward| backward.grad.arg()).into(),
            backward.map(|backward| backward.feedback.arg()).into(),
            result.arg(),
            self.positions as u32,
            self.sharing as u32,
            activation_arg(self.geometry.activation()),
            rows,
            [gpu.element, gpu.accumulator],
        );
    }
}

#[cube(launch)]
fn tabulate<E: Float, A: Float>(
    gamma: &Array<E>,
    beta: &Array<E>,
    means: &Array<A>,
    variances: &Array<A>,
    table: &mut Array<A>,
    sharing: u32,
    epsilon: Real,
    non_finite: NonFinite,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let cell = unit_number() as usize;
    let set = (unit_number() / sharing) as usize;
    if cell < table.len() / AFFINE_LEN {
        let at = AFFINE_LEN * cell;
        let variance = variances[set] + real::<A>(epsilon);
        table[at] = means[set];
        table[at + 1] = A::from_int(1) / finite_or_nan::<A>(variance, non_finite).sqrt();
        table[at + 2] = A::cast_from(gamma[cell % gamma.len()]);
        table[at + 3] = A::cast_from(beta[cell % beta.len()]);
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
    activation: &CubeActivation,
    #[comptime] rows: bool,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let at = unit_number() as usize;
    if at >= result.len() {
        terminate!();
    }
    let first_cell =
        unit_number() * N::value() as u32 / positions % ((table.len() / AFFINE_LEN) as u32);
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
                let direct =
                    chain::<A>(normalised, A::cast_from(grad[at][lane]), activation) * affine.gamma;
                values[lane] = (direct
                    - fma(standard, feedback[set], feedback[feedback.len() / 2 + set]))
                    * affine.factor;
            }
            ComptimeOption::None => values[lane] = activate::<A>(normalised, activation),
        }
    }
    result[at] = Vector::cast_from(values);
}
