//! The first launch of a sum over each cell of `[rows, cells, positions]`: a team takes one share of
//! one cell, in aligned vectors.
//!
//! A vector may reach into the next cell, so lanes are masked. Where there is one position, a team
//! takes as many cells as a vector has lanes. The positions of a team's cells in one row are its *span*.

use cubecl::ir::StorageType;
use cubecl::prelude::*;

use crate::argument::kernel_argument;
use crate::context::Context;
use crate::grid::{UNITS, cubes};
use crate::streaming::{BURST_BYTES, steps_per_unit};
use crate::teams::{Teams, member, team_number, team_sum, term_at, turn_count};
use crate::wide_divisor::{WideDivisor, div_rem};

/// So few that a unit's running sums need no levels.
const MOST_STEPS: usize = 64;
/// Partial results that a cube of the second launch merges without that showing in its time.
const CHEAP_MERGES: usize = 4096;
/// More teams to a cube would make the shares too short, and so too many.
const MOST_BURST_TEAMS: usize = 16;
/// Neighbouring units that read one burst or more.
const SMALLEST_CONTIGUOUS_TEAM: usize = 8;

kernel_argument! {
    /// How the teams walk through the values. A *term* is a vector of a span, counted row by row.
    Walk as WalkLaunch {
        cells: u32,
        positions: u32,
        row_vectors: u32,
        /// One, or a vector's lanes.
        team_cells: u32,
        /// The most that a span touches.
        span_vectors: WideDivisor,
        terms: u32,
        share_terms: u32,
        /// Of each cell.
        shares: u32,
        /// Cubes that take one share of all the cells.
        blocks: u32,
        teams: Teams,
    }
}

impl Walk {
    /// Of values that are not empty, in vectors of a `width` that divides a row.
    pub(crate) fn new(
        [rows, cells, positions]: [usize; 3],
        width: usize,
        context: &Context,
    ) -> Self {
        let team_cells = if positions == 1 { width } else { 1 };
        let span = team_cells * positions;
        let spans = cells / team_cells;
        let widest_offset = if span.is_multiple_of(width) { 0 } else { width - 1 };
        let span_vectors = (span + widest_offset).div_ceil(width);
        let terms = rows * span_vectors;

        let burst_teams = burst_teams(span, context.device.element).min(spans.next_power_of_two());
        let largest_team = UNITS / burst_teams;
        let cheap_shares = CHEAP_MERGES / (burst_teams * team_cells);
        let wanted_steps = terms.div_ceil(cheap_shares * largest_team).min(MOST_STEPS);
        let steps = steps_per_unit(terms * spans, [wanted_steps, MOST_STEPS], &context.tuning);

        let smallest_team = span_vectors.next_power_of_two().min(SMALLEST_CONTIGUOUS_TEAM);
        let size = terms.div_ceil(steps).next_power_of_two().max(smallest_team).min(largest_team);
        let teams =
            if burst_teams > 1 { Teams::interleaved(size) } else { Teams::contiguous(size) };
        let share_terms = terms.div_ceil(terms.div_ceil(size * steps)).next_multiple_of(size);
        Self {
            cells: cells as u32,
            positions: positions as u32,
            row_vectors: (cells * positions / width) as u32,
            team_cells: team_cells as u32,
            span_vectors: WideDivisor::new(span_vectors),
            terms: terms as u32,
            share_terms: share_terms as u32,
            shares: terms.div_ceil(share_terms) as u32,
            blocks: spans.div_ceil(teams.count()) as u32,
            teams,
        }
    }

    /// One for each share of each cell.
    pub(crate) fn results(self) -> usize {
        self.shares as usize * self.cells as usize
    }

    pub(crate) fn cubes(self) -> CubeCount {
        cubes(self.shares as usize * self.blocks as usize)
    }
}

/// The teams whose spans make up a burst: a power of two.
fn burst_teams(span: usize, element: StorageType) -> usize {
    (BURST_BYTES / element.size()).div_ceil(span).next_power_of_two().min(MOST_BURST_TEAMS)
}

/// What this unit takes.
#[derive(CubeType, Clone, Copy)]
pub(crate) struct Task {
    pub share: u32,
    /// The team's first.
    pub cell: u32,
    pub turns: u32,
    /// Whether this unit stores the team's results.
    pub leads: bool,
}

#[cube]
pub(crate) fn own_task(walk: Walk) -> Task {
    let share = CUBE_POS as u32 / walk.blocks;
    let cell = team_number(walk.teams, CUBE_POS as u32 % walk.blocks) * walk.team_cells;
    let exists = share < walk.shares && cell < walk.cells;
    let terms = walk.share_terms.min(walk.terms - share * walk.share_terms);
    Task {
        share,
        cell,
        turns: select(exists, turn_count(walk.teams, terms), 0u32),
        leads: exists && member(walk.teams) == 0,
    }
}

/// Where a term is.
#[derive(CubeType, Clone, Copy)]
pub(crate) struct Term {
    /// Among all the vectors.
    pub at: usize,
    pub row: u32,
    /// Of its first lane within the span. It wraps if that lane is before the span.
    pub offset: u32,
}

#[cube]
pub(crate) fn locate<N: Size>(walk: Walk, task: Task, turn: u32) -> Term {
    let term = task.share * walk.share_terms + term_at(walk.teams, turn);
    let width = N::value() as u32;
    let start = task.cell * walk.positions;
    let (row, vector) = div_rem(term, walk.span_vectors);
    let column = start / width + vector;
    // A span may touch fewer vectors than the most. The last one then has no lane in the span.
    let at = row * walk.row_vectors + column.min(walk.row_vectors - 1);
    Term { at: at as usize, row, offset: column * width - start }
}

#[cube]
pub(crate) fn is_in_span(walk: Walk, term: Term, #[comptime] lane: usize) -> bool {
    term.offset + comptime![lane as u32] < walk.team_cells * walk.positions
}

/// The cell whose values a lane sums.
#[cube]
pub(crate) fn cell_of_lane(walk: Walk, task: Task, #[comptime] lane: usize) -> u32 {
    task.cell + (walk.team_cells - 1).min(comptime![lane as u32])
}

/// Adds up the team's `lanes` into `sums[first..]`, which is `[shares, cells]`.
#[cube]
pub(crate) fn store_team_sums<A: Float, N: Size>(
    walk: Walk,
    task: Task,
    lanes: Vector<A, N>,
    sums: &mut Array<A>,
    first: u32,
) {
    let totals = team_sum::<Vector<A, N>>(lanes, walk.teams);
    if task.leads {
        let at = (first + task.share * walk.cells + task.cell) as usize;
        let mut of_first_cell = totals[0];
        #[unroll]
        for lane in 1..N::value() {
            if walk.team_cells == 1 {
                of_first_cell += totals[lane];
            } else {
                sums[at + lane] = totals[lane];
            }
        }
        sums[at] = of_first_cell;
    }
}
