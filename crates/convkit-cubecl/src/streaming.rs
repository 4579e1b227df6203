//! How kernels that only stream through memory keep many bytes in flight, whatever the sizes.

use cubecl::ir::StorageType;
use cubecl::prelude::*;

use crate::grid::{UNITS, cubes, vector_width};
use crate::tuning::Tuning;

/// Of the widest load.
const VECTOR_BYTES: usize = 16;
/// Neighbouring bytes that a cube reads together, so that it wastes no part of a memory access.
pub(crate) const BURST_BYTES: usize = 64;
/// Fewer steps do not pay for a cube's set-up.
const FEWEST_STEPS: usize = 2;
/// Full grids that a GPU can hold at one time. More cubes than that hide no more latency.
const RESIDENT_GRIDS: usize = 4;
/// Values that a unit of an elementwise kernel loads before it uses any.
pub(crate) const UNIT_VALUES: usize = 4;

/// The lanes of a vector that divides `channels`, and so every item of a batch, whatever its size.
pub(crate) fn channel_width(channels: usize, element: StorageType) -> usize {
    vector_width(channels).min(VECTOR_BYTES / element.size())
}

/// How many of `vectors` each unit takes: up to `most`, and at least `wanted` if the grid stays full.
pub(crate) fn steps_per_unit(vectors: usize, [wanted, most]: [usize; 2], tuning: &Tuning) -> usize {
    let in_a_full_grid = vectors / (tuning.full_cubes * UNITS);
    (in_a_full_grid / RESIDENT_GRIDS).min(most).max(wanted).min(in_a_full_grid).max(FEWEST_STEPS)
}

/// The grid of an elementwise kernel.
pub(crate) fn cubes_for_values(len: usize) -> CubeCount {
    cubes(len.div_ceil(UNITS * UNIT_VALUES))
}

/// One of this unit's [`UNIT_VALUES`]. Neighbouring units have neighbouring values.
#[cube]
pub(crate) fn value_number(#[comptime] turn: usize) -> u32 {
    (CUBE_POS as u32 * comptime![UNIT_VALUES as u32] + comptime![turn as u32]) * CUBE_DIM + UNIT_POS
}

/// This unit's [`UNIT_VALUES`] of `values`. Those past the end repeat the last.
#[cube]
pub(crate) fn own_values<E: Float>(values: &Array<E>) -> Array<E> {
    let mut own = Array::<E>::new(UNIT_VALUES);
    #[unroll]
    for turn in 0..UNIT_VALUES {
        own[turn] = values[(value_number(turn) as usize).min(values.len() - 1)];
    }
    own
}

/// Stores one of this unit's [`UNIT_VALUES`], unless it is past the end.
#[cube]
pub(crate) fn store_own<E: Float>(values: &mut Array<E>, #[comptime] turn: usize, value: E) {
    let at = value_number(turn) as usize;
    if at < values.len() {
        values[at] = value;
    }
}
