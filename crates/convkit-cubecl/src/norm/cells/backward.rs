//! The second launch of the backward pass: the input's gradient, beside those of gamma and beta.

use convkit_geometry::limits::MAX_CHANNELS;
use convkit_geometry::norm::Sets;
use cubecl::prelude::*;

use super::Cells;
use super::tiles::{
    Entry, Tile, Tiling, entry_of, locate_slot, packed, set_of_own_entry, tile_of, unpacked,
};
use crate::activation::{CubeActivation, activation_arg};
use crate::gpu::Gpu;
use crate::grid::{UNITS, cubes, units};
use crate::levels::{Runs, Sums};
use crate::norm::formulas::{Scaling, input_gradient};
use crate::norm::gradient_sums::{
    Ledger, ParameterGrads, SecondLaunch, finish_parameters, recorded_affine,
};
use crate::teams::{member, own_team, team_sums};
use crate::wide_divisor::div_rem;

impl Cells {
    pub(in crate::norm) fn backward<R: Runtime>(&self, gpu: &Gpu<R>, launch: SecondLaunch) {
        let SecondLaunch { sums, ledger, inputs, grads, input_grad } = launch;
        let is_fixed = self.geometry.sets() == Sets::Fixed;
        let set_sums = if is_fixed { 0 } else { sums.ledger.shares * self.tiling.sharing.value };
        tile_gradients::launch(
            &gpu.client,
            cubes(sums.parameter_cubes(grads) + self.tiling.count as usize),
            units(),
            self.width,
            inputs.input.arg(),
            inputs.grad.arg(),
            ledger.arg(),
            input_grad.arg(),
            sums.parameters_arg(grads),
            sums.ledger.arg(),
            self.tiling.arg(),
            set_sums,
            Scaling::of(&self.geometry).arg(),
            activation_arg(self.geometry.activation()),
            [gpu.element, gpu.accumulator],
        );
    }
}

/// `set_sums` is how many entries of each matrix of the ledger feed back into one set's moments.
#[cube(launch)]
fn tile_gradients<E: Float, A: Float, N: Size>(
    input: &Array<Vector<E, N>>,
    grad: &Array<Vector<E, N>>,
    recorded: &Array<A>,
    input_grad: &mut Array<Vector<E, N>>,
    parameters: &mut ParameterGrads<E>,
    ledger: Ledger,
    tiling: Tiling,
    set_sums: u32,
    scaling: Scaling,
    activation: &CubeActivation,
    #[define(E, A)] _types: [StorageType; 2],
) {
    if (CUBE_POS as u32) < parameters.cubes {
        finish_parameters::<E, A>(recorded, ledger, parameters);
        terminate!();
    }
    let number = CUBE_POS as u32 - parameters.cubes;
    if number >= tiling.count {
        terminate!();
    }
    let tile = tile_of::<N>(tiling, number);
    let mut table = SharedMemory::<Entry<A>>::new(UNITS);
    if UNIT_POS < tile.cells {
        let affine = recorded_affine::<A>(recorded, ledger, tile.first_cell + UNIT_POS);
        table[UNIT_POS as usize] = packed::<A>(&affine);
    }
    let feedback = feedback_table::<A>(recorded, ledger, tiling, tile, set_sums, scaling);

    for slot in range_stepped(UNIT_POS, tile.slots, CUBE_DIM) {
        let (column, at) = locate_slot(tiling, tile, slot);
        if column < tiling.row_vectors {
            let values = Vector::<A, N>::cast_from(input[at]);
            let mut grads = Vector::<A, N>::cast_from(grad[at]);
            #[unroll]
            for lane in 0..N::value() {
                let entry = entry_of::<N>(tiling, tile, column, lane);
                let affine = unpacked::<A>(table[entry]);
                let own = feedback[entry];
                grads[lane] = input_gradient::<A>(
                    values[lane],
                    grads[lane],
                    &affine,
                    own[0],
                    own[1],
                    activation,
                );
            }
            input_grad[at] = Vector::cast_from(grads);
        }
    }
}

/// The slope and the base of [`input_gradient`] for each cell of the tile. It ends with a barrier.
#[cube]
fn feedback_table<A: Float>(
    recorded: &Array<A>,
    ledger: Ledger,
    tiling: Tiling,
    tile: Tile,
    set_sums: u32,
    scaling: Scaling,
) -> SharedMemory<Vector<A, Const<2>>> {
    let teams = tiling.teams;
    let team = own_team(teams);
    let first_cell = (tile.first_set + team) * tiling.sharing.value;
    // Only a set of few cells has many shares.
    let mut sums = Sums::<A>::new(2usize, comptime![Runs::LONG.levels(MAX_CHANNELS, 1)]);
    for number in range_stepped(member(teams), select(team < tile.sets, set_sums, 0u32), teams.size)
    {
        let (share, offset) = div_rem(number, tiling.sharing);
        let gamma = recorded_affine::<A>(recorded, ledger, first_cell + offset).gamma;
        let at = share * ledger.cells + first_cell + offset;
        sums.add_product(0usize, recorded[(ledger.gamma_sums + at) as usize], gamma);
        sums.add_product(1usize, recorded[(ledger.beta_sums + at) as usize], gamma);
        sums.end_step();
    }
    let (slope, base) = team_sums::<A>(sums.total(0usize), sums.total(1usize), teams);

    let mut of_sets = SharedMemory::<Vector<A, Const<2>>>::new(UNITS);
    if member(teams) == 0 {
        let mut both = Vector::<A, Const<2>>::new(slope);
        both[1] = base;
        of_sets[team as usize] = both / Vector::new(A::cast_from(scaling.set_len));
    }
    sync_cube();
    let mut of_cells = SharedMemory::<Vector<A, Const<2>>>::new(UNITS);
    if UNIT_POS < tile.cells {
        of_cells[UNIT_POS as usize] = of_sets[set_of_own_entry(tiling, tile)];
    }
    sync_cube();
    of_cells
}
