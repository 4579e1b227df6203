//! What picks the shader of a masked product. It depends on the channels, and never on the rows.

use super::table::TILE_ROWS;
use crate::block::{
    Blocking, Loader, Machine, Panel, Side, Source, Staging, Terms, balanced, cheapest, halvings,
};
use crate::matrix_units::MatrixUnits;

/// The most channels of the result in one tile.
const MOST_COLUMNS: usize = 128;
/// The most steps of a stage. They may be unrolled.
const MOST_STEPS: usize = 8;

/// The left panel has the gathered rows. The right one has a tap's weights for each column.
pub(super) fn staging([sources, results]: [usize; 2], machine: Machine) -> Staging {
    let stagings = blockings(results, machine.matrices).into_iter().flat_map(|blocking| {
        let most_steps = sources.div_ceil(blocking.step_terms()).min(MOST_STEPS);
        let stagings = (1..=most_steps).map(move |steps| staged(blocking, sources, steps, machine));
        stagings.take_while(|staging| staging.fits())
    });
    cheapest(stagings, |staging| {
        let tiles = results.div_ceil(staging.blocking.columns.len());
        (tiles * sources.div_ceil(staging.terms()) * staging.cycles()) as f64
    })
}

fn staged(blocking: Blocking, channels: usize, steps: usize, machine: Machine) -> Staging {
    let loader = |side: Side| {
        let panel =
            Panel { positions: side.len(), groups: steps, group_len: blocking.step_terms() };
        Loader::new(panel, Source { channels, channels_last: true }, blocking.units())
    };
    Staging {
        blocking,
        left: loader(blocking.rows),
        right: loader(blocking.columns),
        steps,
        machine,
    }
}

/// Ways to share a tile among workers, none of which gives a unit more than 64 sums.
fn blockings(results: usize, matrices: Option<MatrixUnits>) -> Vec<Blocking> {
    let (item_len, step_terms) = matrices.map_or((1, 4), |units| (units.side, units.depth));
    let workers: &[[usize; 2]] = match matrices {
        Some(_) => &[[2, 2], [4, 1]],
        None => &[[8, 16], [8, 8], [16, 8], [16, 4]],
    };
    let mut blockings = Vec::new();
    for most_columns in halvings(MOST_COLUMNS).take(3) {
        let items = balanced(results.div_ceil(item_len), most_columns / item_len);
        blockings.extend(workers.iter().map(|&[down, across]| Blocking {
            matrices,
            terms: Terms::Channels(step_terms),
            rows: Side::shared_by(down, TILE_ROWS / item_len, item_len),
            columns: Side::shared_by(across, items, item_len),
            slices: 1,
        }));
    }
    blockings.retain(|blocking| {
        blocking.unit_rows() * blocking.unit_columns() <= 64 && blocking.columns.items <= 8
    });
    blockings
}
