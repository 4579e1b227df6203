//! The kernel of a masked product.

use cubecl::prelude::*;

use super::table::RECORD_LEN;
use crate::argument::kernel_argument;
use crate::block::{ABSENT, Accumulator, Items, Panel, Side, Stage, Staging, shared_panel};
use crate::epilogue::{Channel, Epilogue, Results, finish_in};
use crate::grid::take_digit;
use crate::sparse::gather::Gather;

kernel_argument! {
    /// Cubes are numbered by split, tile of rows and tile of columns, the last fastest.
    Layout as LayoutLaunch {
        /// Channels of a source row.
        sources: u32,
        /// Channels of a result row.
        results: u32,
        row_tiles: u32,
        splits: u32,
    }
}

/// A cube's share of the work.
#[derive(CubeType, Clone, Copy)]
struct Place {
    /// The record that names the tile's rows.
    own_record: u32,
    /// Those of this split's taps.
    first_record: u32,
    end_record: u32,
    first_column: u32,
    split: u32,
}

/// Where the sums are split, it leaves `[splits, results]` in the partial sums.
#[cube(launch_unchecked)]
pub(super) fn masked<E: Float, A: Float, F: Float, W: Size, N: Size>(
    features: &Array<Vector<E, W>>,
    weight: &Array<Vector<E, W>>,
    starts: &Array<u32>,
    records: &Array<u32>,
    epilogue: &Epilogue<A, E>,
    results: &mut Results<E>,
    partial_sums: &mut Array<A>,
    layout: Layout,
    #[comptime] staging: Staging,
    #[define(E, A, F)] _types: [StorageType; 3],
) {
    let place = place(starts, layout, staging);
    if place.split >= layout.splits {
        terminate!();
    }
    let mut sums = Accumulator::<A>::new(comptime![staging]);
    if place.first_record < place.end_record {
        sum_taps::<E, A, F, W, N>(&mut sums, features, weight, records, layout, place, staging);
    }
    sums.finish();

    let split_start = place.split * results.output.len() as u32;
    let mut columns = Sequence::<u32>::new();
    let mut channels = Sequence::<Channel<A>>::new();
    #[unroll]
    for own in 0..comptime![staging.blocking.unit_columns()] {
        let column = place.first_column + sums.column(own);
        columns.push(column);
        channels.push(Channel::<A>::new::<E>(epilogue, column));
    }
    for own_row in 0..comptime![staging.blocking.unit_rows() as u32] {
        let row = records[(rows_of(place.own_record) + sums.row(own_row)) as usize];
        let totals = sums.take_row(own_row);
        #[unroll]
        for own in 0..comptime![staging.blocking.unit_columns()] {
            let column = *columns.index(own);
            if row != ABSENT && column < layout.results {
                let at = row * layout.results + column;
                if layout.splits > 1 {
                    partial_sums[(split_start + at) as usize] = *totals.index(own);
                } else {
                    finish_in::<A, E>(
                        epilogue,
                        results,
                        at as usize,
                        *totals.index(own),
                        channels.index(own),
                    );
                }
            }
        }
    }
}

/// The splits share the taps of each tile evenly.
#[cube]
fn place(starts: &Array<u32>, layout: Layout, #[comptime] staging: Staging) -> Place {
    let columns = comptime![staging.blocking.columns.len() as u32];
    let mut split = CUBE_POS as u32;
    let first_column = take_digit(&mut split, layout.results.div_ceil(columns)) * columns;
    let tile = take_digit(&mut split, layout.row_tiles) as usize;
    let own_record = starts[tile];
    let taps = starts[tile + 1] - own_record - 1;
    Place {
        own_record,
        first_record: own_record + 1 + split * taps / layout.splits,
        end_record: own_record + 1 + (split + 1) * taps / layout.splits,
        first_column,
        split,
    }
}

/// Where a record's row numbers start. Its tap lies just before them.
#[cube]
fn rows_of(record: u32) -> u32 {
    record * comptime![RECORD_LEN as u32] + 1
}

/// The stages run through the channels of each tap in turn. There must be a tap.
#[cube]
fn sum_taps<E: Float, A: Float, F: Float, W: Size, N: Size>(
    sums: &mut Accumulator<A>,
    features: &Array<Vector<E, W>>,
    weight: &Array<Vector<E, W>>,
    records: &Array<u32>,
    layout: Layout,
    place: Place,
    #[comptime] staging: Staging,
) {
    let left = comptime![staging.left.panel];
    let right = comptime![staging.right.panel];
    let mut gathered = shared_panel::<F, N>(left);
    let mut weights = shared_panel::<F, N>(right);
    let rows = items(sums.row_worker, comptime![staging.blocking.rows], left);
    let columns = items(sums.column_worker, comptime![staging.blocking.columns], right);
    let mut next = NextStage::<E, W>::new(records, layout, place, staging);
    next.fetch(features, weight, layout);

    let taps = place.end_record - place.first_record;
    let stages = taps * layout.sources.div_ceil(comptime![staging.terms() as u32]);
    let run_stages = comptime![staging.run_stages() as u32];
    for run in range_stepped(0u32, stages, run_stages) {
        for stage in run..stages.min(run + run_stages) {
            sync_cube();
            next.rows.store::<F, N>(&mut gathered);
            next.weights.store::<F, N>(&mut weights);
            sync_cube();
            if stage + 1 < stages {
                next.advance(records, layout, place);
                next.fetch(features, weight, layout);
            }
            #[unroll(comptime![staging.machine.unrolls])]
            for step in 0..comptime![staging.steps as u32] {
                let row_shift = step * comptime![left.group_pitch() as u32];
                let column_shift = step * comptime![right.group_pitch() as u32];
                sums.multiply::<F, N, N>(
                    &gathered,
                    &rows,
                    row_shift,
                    &weights,
                    &columns,
                    column_shift,
                );
            }
        }
        sums.carry();
    }
}

#[cube]
fn items(worker: u32, #[comptime] side: Side, #[comptime] panel: Panel) -> Items {
    let pitch = comptime![side.item_len * panel.position_pitch()];
    Items::evenly(0u32, worker, side, pitch, comptime![panel.group_len])
}

/// The stage after the one that is multiplied, and the record after that stage's.
#[derive(CubeType)]
struct NextStage<E: Float, W: Size> {
    rows: Stage<E, W>,
    weights: Stage<E, W>,
    channel: u32,
    /// The record that has been read ahead, and what it holds.
    record: u32,
    tap: u32,
    sources: Gather,
    #[cube(comptime)]
    staging: Staging,
}

#[cube]
impl<E: Float, W: Size> NextStage<E, W> {
    fn new(
        records: &Array<u32>,
        layout: Layout,
        place: Place,
        #[comptime] staging: Staging,
    ) -> NextStage<E, W> {
        let mut next = NextStage::<E, W> {
            rows: Stage::<E, W>::new(comptime![staging.left]),
            weights: Stage::<E, W>::new(comptime![staging.right]),
            channel: 0u32,
            record: place.first_record,
            tap: 0u32,
            sources: Gather::new(comptime![staging.left]),
            staging,
        };
        next.read_record(records);
        next.start_tap(records, layout, place);
        next
    }

    fn read_record(&mut self, records: &Array<u32>) {
        let first = rows_of(self.record);
        self.tap = records[(first - 1) as usize];
        self.sources.read_all::<E, W>(&self.rows, records, first);
    }

    /// Aims at the record that was read ahead, and reads the one after it.
    fn start_tap(&mut self, records: &Array<u32>, layout: Layout, place: Place) {
        let staging = comptime![self.staging];
        let row_loads = layout.sources / comptime![staging.left.load_width as u32];
        self.sources.aim::<E, W>(&mut self.rows, row_loads);
        #[unroll]
        for round in 0..comptime![staging.right.rounds()] {
            let column = place.first_column + self.weights.position(round);
            let offset = (self.tap * layout.results + column) * row_loads;
            self.weights.aim(round, offset, column < layout.results);
        }
        self.channel = 0;
        self.record = (self.record + 1).min(place.end_record - 1);
        self.read_record(records);
    }

    fn advance(&mut self, records: &Array<u32>, layout: Layout, place: Place) {
        let staging = comptime![self.staging];
        self.channel += comptime![staging.terms() as u32];
        if self.channel >= layout.sources {
            self.start_tap(records, layout, place);
        }
    }

    fn fetch(
        &mut self,
        features: &Array<Vector<E, W>>,
        weight: &Array<Vector<E, W>>,
        layout: Layout,
    ) {
        self.rows.fetch(features, self.channel, layout.sources, 1u32);
        self.weights.fetch(weight, self.channel, layout.sources, 1u32);
    }
}
