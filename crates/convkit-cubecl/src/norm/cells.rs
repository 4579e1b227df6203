//! What a normalisation's passes share: the cells, their table, and the kernel that applies it.

use convkit_geometry::norm::{NormGeometry, NormInputs, Sets};
use cubecl::prelude::*;

use crate::activation::{CubeActivation, activate, activation_arg, chain};
use crate::affine::{AFFINE_LEN, affine_of, affine_table};
use crate::allocation::Allocation;
use crate::context::Device;
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, unit_number, units, vector_width};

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
            Sets::Positions => unreachable!("`BySets` gives those their own kernels"),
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
        let NormInputs { gamma, beta, mean, variance, .. } = inputs;
        affine_table(gpu, [gamma, beta, mean, variance], self.sharing, self.geometry.epsilon())
    }

    /// The output; or going `backward`, the input's gradient.
    pub(super) fn normalise<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        NormInputs { input, residual, .. }: &NormInputs<Buffer>,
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
            residual.as_ref().map(Buffer::arg).into(),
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

/// A vector holds neighbouring positions of one cell, or in `rows` neighbouring cells.
#[cube(launch)]
fn normalise<E: Float, A: Float, N: Size>(
    input: &Array<Vector<E, N>>,
    table: &Array<A>,
    residual: &ComptimeOption<Array<Vector<E, N>>>,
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
        let mut normalised = fma(standard, affine.gamma, affine.beta);
        #[comptime]
        if let ComptimeOption::Some(residual) = residual {
            normalised += A::cast_from(residual[at][lane]);
        }
        #[comptime]
        match grad {
            ComptimeOption::Some(grad) => {
                let feedback = feedback.as_ref().unwrap();
                let set = (cell / sharing) as usize;
                let direct =
                    chain::<A>(normalised, A::cast_from(grad[at][lane]), activation) * affine.gamma;
                let slope = feedback[set];
                let base = feedback[feedback.len() / 2 + set];
                // Fixed moments take nothing, even from an infinite input.
                let indirect = select(slope == A::from_int(0), base, fma(standard, slope, base));
                values[lane] = (direct - indirect) * affine.factor;
            }
            ComptimeOption::None => values[lane] = activate::<A>(normalised, activation),
        }
    }
    result[at] = Vector::cast_from(values);
}
