//! Sums down the columns of a matrix of partial sums. A team takes one column.

use cubecl::prelude::*;

use crate::argument::kernel_argument;
use crate::grid::UNITS;
use crate::levels::sum_stepped;
use crate::teams::{Teams, member, team_number, team_sum};

/// Neighbouring columns that a cube takes at least, so that its loads are whole sectors.
const FEWEST_COLUMNS: usize = 8;
/// Rows that a unit takes before its team grows.
const UNIT_ROWS: usize = 4;

kernel_argument! {
    ColumnSums as ColumnSumsLaunch {
        rows: u32,
        columns: u32,
        cubes: u32,
        teams: Teams,
    }
}

impl ColumnSums {
    pub(crate) fn new([rows, columns]: [usize; 2]) -> Self {
        let largest_team = UNITS / columns.next_power_of_two().min(FEWEST_COLUMNS);
        let teams =
            Teams::interleaved(rows.div_ceil(UNIT_ROWS).next_power_of_two().min(largest_team));
        let cubes = columns.div_ceil(teams.count());
        Self { rows: rows as u32, columns: columns as u32, cubes: cubes as u32, teams }
    }
}

/// A team's sum of one column.
#[derive(CubeType)]
pub(crate) struct ColumnSum<A: Float> {
    column: u32,
    total: A,
    /// Whether this unit stores it.
    leads: bool,
}

/// Of the matrix at `values[first..]`, for a unit of the `cube`th cube.
#[cube]
pub(crate) fn sum_column<A: Float>(
    values: &Array<A>,
    first: u32,
    matrix: ColumnSums,
    cube: u32,
) -> ColumnSum<A> {
    let column = team_number(matrix.teams, cube);
    let exists = column < matrix.columns;
    let start = first + member(matrix.teams) * matrix.columns + column;
    let end = select(exists, first + matrix.rows * matrix.columns, 0u32);
    let step = matrix.teams.size * matrix.columns;
    let own = sum_stepped::<A>(values, start as usize, end as usize, step as usize);
    let total = team_sum::<A>(own, matrix.teams);
    ColumnSum::<A> { column, total, leads: exists && member(matrix.teams) == 0 }
}

#[cube]
pub(crate) fn store_column<A: Float, E: Float>(sum: &ColumnSum<A>, sums: &mut Array<E>) {
    if sum.leads {
        sums[sum.column as usize] = E::cast_from(sum.total);
    }
}
