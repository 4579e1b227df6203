//! A team's set: where its values are, and their moments.
//!
//! The first pass finds a rough mean. The second sums the deviations from it and their squares, so a
//! large mean costs no accuracy, and equal values get exactly their mean.

use cubecl::prelude::*;

use crate::argument::kernel_argument;
use crate::levels::{Levels, Sums};
use crate::non_finite::finite_or_nan;
use crate::norm::formulas::Scaling;
use crate::teams::{Teams, member, team_number, team_sum, team_sums, term_at, turn_count};
use crate::wide_divisor::{WideDivisor, div_rem, remainder};

kernel_argument! {
    /// The input as `[items, groups, vectors, positions]`. A set runs along the third axis.
    SetLayout as SetLayoutLaunch {
        sets: u32,
        vectors: u32,
        positions: WideDivisor,
        groups: WideDivisor,
        teams: Teams,
    }
}

/// The members of a team take turns with its vectors.
#[derive(CubeType, Clone, Copy)]
pub(super) struct OwnSet {
    /// That of the last set, for a team that has none.
    pub number: usize,
    pub turns: u32,
    /// Whether this unit stores the team's results.
    pub leads: bool,
    /// Where the set's first vector is among those of gamma.
    pub first_parameter: u32,
    origin: u32,
    pitch: u32,
}

/// Of a unit of the `cube`th cube.
#[cube]
pub(super) fn own_set(layout: SetLayout, cube: u32) -> OwnSet {
    let team = team_number(layout.teams, cube);
    let exists = team < layout.sets;
    let number = team.min(layout.sets - 1);
    let (line, position) = div_rem(number, layout.positions);
    OwnSet {
        number: number as usize,
        turns: select(exists, turn_count(layout.teams, layout.vectors), 0u32),
        leads: exists && member(layout.teams) == 0,
        first_parameter: remainder(line, layout.groups) * layout.vectors,
        origin: line * layout.vectors * layout.positions.value + position,
        pitch: layout.positions.value,
    }
}

/// Where a `vector` of the set is among all the vectors.
#[cube]
pub(super) fn place_of(set: OwnSet, vector: u32) -> usize {
    (set.origin + vector * set.pitch) as usize
}

/// The set's mean and variance. Every unit of the cube must call it.
#[cube]
pub(super) fn set_moments<E: Float, A: Float, N: Size>(
    input: &Array<Vector<E, N>>,
    set: OwnSet,
    teams: Teams,
    scaling: Scaling,
    #[comptime] levels: Levels,
) -> (A, A) {
    let mut sum = Sums::<A>::new(1usize, levels);
    for turn in 0..set.turns {
        let vector = term_at(teams, turn);
        let values = Vector::<A, N>::cast_from(input[place_of(set, vector)]);
        #[unroll]
        for lane in 0..N::value() {
            sum.add_term(0usize, values[lane]);
        }
        sum.end_step();
    }
    let centre = team_sum::<A>(sum.total(0usize), teams) / A::cast_from(scaling.set_len);
    moments_around::<E, A, N>(input, set, centre, teams, scaling, levels)
}

/// As [`set_moments`], given a `centre` near the mean.
#[cube]
pub(super) fn moments_around<E: Float, A: Float, N: Size>(
    input: &Array<Vector<E, N>>,
    set: OwnSet,
    centre: A,
    teams: Teams,
    scaling: Scaling,
    #[comptime] levels: Levels,
) -> (A, A) {
    let mut sums = Sums::<A>::new(2usize, levels);
    for turn in 0..set.turns {
        let vector = term_at(teams, turn);
        let values = Vector::<A, N>::cast_from(input[place_of(set, vector)]);
        #[unroll]
        for lane in 0..N::value() {
            let deviation = values[lane] - centre;
            sums.add_term(0usize, deviation);
            sums.add_product(1usize, deviation, deviation);
        }
        sums.end_step();
    }
    let (deviations, squares) = team_sums::<A>(sums.total(0usize), sums.total(1usize), teams);
    let count = A::cast_from(scaling.set_len);
    let shift = deviations / count;
    // Only rounding makes the difference negative. A maximum with 0 would hide a NaN.
    let variance = (squares / count - shift * shift).abs();
    (
        finite_or_nan::<A>(centre + shift, scaling.non_finite),
        finite_or_nan::<A>(variance, scaling.non_finite),
    )
}
