//! Teams: the units of a cube that share one sum. Their size is an argument, and picks no shader.

use std::ops::Add;

use cubecl::prelude::*;

use crate::argument::kernel_argument;
use crate::grid::UNITS;

kernel_argument! {
    /// How a cube is cut into teams.
    Teams as TeamsLaunch {
        /// Members of each: a power of two.
        size: u32,
        size_bits: u32,
        /// Members are `2^step_bits` units apart.
        step_bits: u32,
    }
}

impl Teams {
    /// Neighbouring units are in one team. For sums whose terms are neighbours.
    pub(crate) fn contiguous(size: usize) -> Self {
        assert!(size.is_power_of_two() && size <= UNITS, "no team has {size} units");
        Self { size: size as u32, size_bits: size.ilog2(), step_bits: 0 }
    }

    /// Neighbouring units are in neighbouring teams. For sums down the columns of a matrix.
    pub(crate) fn interleaved(size: usize) -> Self {
        Self { step_bits: (UNITS / size).ilog2(), ..Self::contiguous(size) }
    }

    /// In a cube.
    pub(crate) fn count(self) -> usize {
        UNITS >> self.size_bits
    }
}

/// This unit's team, among those of its cube.
#[cube]
pub(crate) fn own_team(teams: Teams) -> u32 {
    let low_bits = UNIT_POS & ((1u32 << teams.step_bits) - 1);
    ((UNIT_POS >> (teams.step_bits + teams.size_bits)) << teams.step_bits) + low_bits
}

/// This unit's team, where the `cube`th cube's teams follow those of the cubes before it.
#[cube]
pub(crate) fn team_number(teams: Teams, cube: u32) -> u32 {
    cube * (CUBE_DIM >> teams.size_bits) + own_team(teams)
}

/// This unit's place in its team.
#[cube]
pub(crate) fn member(teams: Teams) -> u32 {
    (UNIT_POS >> teams.step_bits) & (teams.size - 1)
}

/// How many of `terms` this unit takes, where the members take turns.
///
/// A compiler unrolls a loop of so many steps, and so has several loads in flight. It does not unroll
/// one that strides by the team's size.
#[cube]
pub(crate) fn turn_count(teams: Teams, terms: u32) -> u32 {
    (terms + teams.size - 1 - member(teams)) >> teams.size_bits
}

/// The term that this unit takes at one `turn`.
#[cube]
pub(crate) fn term_at(teams: Teams, turn: u32) -> u32 {
    (turn << teams.size_bits) + member(teams)
}

/// The unit of the member that is `places` after this one.
#[cube]
pub(crate) fn later_member(teams: Teams, places: u32) -> usize {
    (UNIT_POS + (places << teams.step_bits)) as usize
}

/// Gives each member its team's sum, taken in a fixed order. Every unit of the cube must call it,
/// and not in a loop.
#[cube]
pub(crate) fn team_sum<T: CubePrimitive + Add<Output = T>>(value: T, teams: Teams) -> T {
    let mut shared = SharedMemory::<T>::new(UNITS);
    let own = UNIT_POS as usize;
    let place = member(teams);
    shared[own] = value;
    let mut half = teams.size / 2;
    while half > 0 {
        sync_cube();
        if place < half {
            shared[own] = shared[own] + shared[later_member(teams, half)];
        }
        half /= 2;
    }
    sync_cube();
    shared[(UNIT_POS - (place << teams.step_bits)) as usize]
}

/// As [`team_sum`], of two numbers at once.
#[cube]
pub(crate) fn team_sums<A: Float>(first: A, second: A, teams: Teams) -> (A, A) {
    let mut both = Vector::<A, Const<2>>::new(first);
    both[1] = second;
    let totals = team_sum::<Vector<A, Const<2>>>(both, teams);
    (totals[0], totals[1])
}
