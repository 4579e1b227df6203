//! The shape of a tile of a weight's gradient, and of the box of positions in one of its stages.

use cubecl::prelude::*;

use crate::block::{
    Accumulator, Blocking, Items, Loader, Machine, Panel, Side, Source, Staging, Terms, balanced,
    cheapest, halvings,
};
use crate::grid::known_small;
use crate::tap_window::{Filter, Window};

/// The most taps in a window. They are columns of the tile, so they cost no code.
const MOST_TAPS: usize = 64;

/// All that a tiling depends on. No size of an image is among it, so one shader serves them all.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gradient {
    /// The tensor whose channels are the weight's rows.
    pub left: Source,
    /// The tensor that the taps move over.
    pub right: Source,
    pub filters: [Filter; 2],
    /// Whether the positions lie along one axis.
    pub is_line: bool,
    pub machine: Machine,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tiling {
    pub staging: Staging,
    pub window: Window,
    /// Of the box. Each slice takes a run of its positions.
    pub height: usize,
    pub width: usize,
}

impl Gradient {
    /// The channels of an item of `source`.
    fn item_len(self, source: Source) -> usize {
        self.machine
            .matrices
            .map_or(if source.channels < 4 { 1 } else { 4 }, |matrices| matrices.side)
    }

    /// Counts of items that tile the channels of `source` with little left over.
    fn tile_items(self, source: Source) -> impl Iterator<Item = usize> + Clone {
        let items = source.channels.div_ceil(self.item_len(source));
        let most = if self.machine.matrices.is_some() { 8 } else { 32 };
        halvings(items.next_power_of_two().min(most)).map(move |most| balanced(items, most))
    }

    /// Shares a tile among workers, each of which gets about 64 sums for a unit.
    fn blocking(self, row_items: usize, column_items: usize) -> Blocking {
        let [row_len, column_len] = [self.left, self.right].map(|source| self.item_len(source));
        let most_rows = if row_len == 1 { 3 } else { 2 };
        let rows = Side::shared_by(row_items.div_ceil(most_rows), row_items, row_len);
        let most_columns = match self.machine.matrices {
            Some(_) => 10 / rows.items,
            // Nine take the 3x3 taps of a single channel.
            None => 9 / column_len,
        };
        let columns =
            Side::shared_by(column_items.div_ceil(most_columns), column_items, column_len);
        Blocking {
            matrices: self.machine.matrices,
            terms: Terms::Positions,
            rows,
            columns,
            slices: 1,
        }
    }

    /// The tiling with the longest stage that fits, if any does.
    fn staged(self, blocking: Blocking, window: Window, channel_items: usize) -> Option<Tiling> {
        let most_steps = if self.machine.matrices.is_some() { 4 } else { 32 };
        let mut tilings =
            halvings(most_steps).map(|steps| self.tiling(blocking, window, channel_items, steps));
        tilings.find(|tiling| tiling.staging.fits())
    }

    fn tiling(
        self,
        blocking: Blocking,
        window: Window,
        channel_items: usize,
        steps: usize,
    ) -> Tiling {
        let positions = blocking.slices * steps * blocking.step_terms();
        // A narrow box wastes little at the edge of a small image.
        let narrowest = self.machine.matrices.map_or(8, |matrices| matrices.depth);
        let width =
            if self.is_line { positions } else { narrowest.max(positions / 8).min(positions) };
        let height = positions / width;
        let Blocking { rows, columns, .. } = blocking;
        let left = Panel { positions, groups: rows.workers * rows.items, group_len: rows.item_len };
        let right = Panel {
            positions: window.patch_len([height, width]),
            groups: channel_items,
            group_len: columns.item_len,
        };
        let staging = Staging {
            blocking,
            left: Loader::new(left, self.left, blocking.units()),
            right: Loader::new(right, self.right, blocking.units()),
            steps,
            machine: self.machine,
        };
        Tiling { staging, window, height, width }
    }

    /// Cycles for one position of the whole gradient.
    fn cost(self, tiling: &Tiling) -> f64 {
        /// Finding a box, which every stage has to do.
        const BOX_CYCLES: usize = 30;
        let Tiling { staging, window, height, width } = *tiling;
        let tiles = self.left.channels.div_ceil(tiling.rows())
            * self.right.channels.div_ceil(tiling.channels());
        let cycles = staging.cycles() + BOX_CYCLES * staging.blocking.units();
        tiles as f64 * cycles as f64 / (window.taps() * height * width) as f64
    }
}

impl Tiling {
    pub(crate) fn new(gradient: Gradient) -> Self {
        let mut candidates = Vec::new();
        for window in Window::candidates(gradient.filters, MOST_TAPS) {
            for row_items in gradient.tile_items(gradient.left).take(3) {
                for channel_items in gradient.tile_items(gradient.right) {
                    let one = gradient.blocking(row_items, window.taps() * channel_items);
                    let sliced = one.slice_counts().map(|slices| Blocking { slices, ..one });
                    let fitting = sliced
                        .filter_map(|blocking| gradient.staged(blocking, window, channel_items));
                    candidates.extend(fitting.take(2));
                }
            }
        }
        cheapest(candidates.into_iter(), |tiling| gradient.cost(tiling))
    }

    pub(crate) fn rows(self) -> usize {
        self.staging.blocking.rows.len()
    }

    /// Those past the last tap's channels are spare.
    pub(crate) fn columns(self) -> usize {
        self.staging.blocking.columns.len()
    }

    /// Of each tap.
    pub(crate) fn channels(self) -> usize {
        self.staging.right.panel.channels()
    }

    pub(crate) fn patch_width(self) -> usize {
        self.window.x.reach(self.width)
    }

    /// Positions of the patch from one row of the box to the next.
    fn row_pitch(self) -> usize {
        self.window.y.stride * self.patch_width()
    }
}

/// Where the window of the box's `position` starts in the patch.
#[cube]
fn patch_position(position: u32, #[comptime] tiling: Tiling) -> u32 {
    let width = comptime![tiling.width as u32];
    position / width * comptime![tiling.row_pitch() as u32]
        + position % width * comptime![tiling.window.x.stride as u32]
}

/// A worker's items of rows and of columns, at the first position of its slice.
#[cube]
pub(crate) fn tile_items<A: Float>(
    sums: &Accumulator<A>,
    #[comptime] tiling: Tiling,
) -> (Items, Items) {
    let blocking = comptime![tiling.staging.blocking];
    let window = comptime![tiling.window];
    let left = comptime![tiling.staging.left.panel];
    let right = comptime![tiling.staging.right.panel];
    let position = sums.slice * comptime![tiling.staging.terms() as u32];
    let rows = Items::evenly(
        position * comptime![left.position_pitch() as u32],
        sums.row_worker,
        comptime![blocking.rows],
        comptime![left.group_pitch()],
        comptime![left.group_len],
    );

    let corner = patch_position(position, tiling);
    let groups = comptime![right.groups as u32];
    let taps_across = comptime![window.x.taps as u32];
    let mut starts = Array::<u32>::new(comptime![blocking.columns.items]);
    #[unroll]
    for own in 0..comptime![blocking.columns.items] {
        let item = sums.column_worker + comptime![(own * blocking.columns.workers) as u32];
        // Spare columns repeat the last tap.
        let tap = (item / groups).min(comptime![window.taps() as u32 - 1]);
        let position = corner
            + tap / taps_across * comptime![(window.y.dilation * tiling.patch_width()) as u32]
            + tap % taps_across * comptime![window.x.dilation as u32];
        starts[own] = known_small(
            item % groups * comptime![right.group_pitch() as u32]
                + position * comptime![right.position_pitch() as u32],
        );
    }
    (rows, Items { starts, matrix_pitch: comptime![window.x.stride * right.group_len] })
}

/// Adds the positions of a worker's slice.
#[cube]
pub(crate) fn multiply_box<A: Float, F: Float, L: Size, R: Size>(
    sums: &mut Accumulator<A>,
    left: &SharedMemory<Vector<F, L>>,
    rows: &Items,
    right: &SharedMemory<Vector<F, R>>,
    columns: &Items,
    #[comptime] tiling: Tiling,
) {
    let staging = comptime![tiling.staging];
    #[unroll(comptime![staging.machine.unrolls])]
    for step in 0..comptime![staging.steps as u32] {
        let position = step * comptime![staging.blocking.step_terms() as u32];
        let left_shift = position * comptime![staging.left.panel.position_pitch() as u32];
        let right_shift = patch_position(position, tiling)
            * comptime![staging.right.panel.position_pitch() as u32];
        sums.multiply::<F, L, R>(left, rows, left_shift, right, columns, right_shift);
    }
}
