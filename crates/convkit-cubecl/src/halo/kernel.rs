//! The kernel of a forward pass, and of an input's gradient.

use cubecl::prelude::*;

use super::boxes::{Boxes, coordinates};
use super::line::Line;
use super::variant::Variant;
use crate::argument::kernel_argument;
use crate::block::{ABSENT, Accumulator, Items, Stage, item_start, shared_panel};
use crate::epilogue::{Channel, Epilogue, Results, finish_in};
use crate::grid::{Local, known_small, take_digit};
use crate::windows::{Axes, Slide};

kernel_argument! {
    /// In loads of the weight.
    WeightPitches as WeightPitchesLaunch {
        group: u32,
        row: u32,
        channel: u32,
        tap: u32,
    }
}

kernel_argument! {
    /// Cubes are numbered by split, group, box, phase and tile of rows, the last fastest.
    Layout as LayoutLaunch {
        axes: Axes,
        boxes: Boxes,
        weight: WeightPitches,
        batch: u32,
        groups: u32,
        rows: u32,
        channels: u32,
        splits: u32,
        split_stages: u32,
    }
}

/// A cube's share of the work.
#[derive(CubeType, Clone, Copy)]
struct Place {
    z: Line,
    y: Line,
    x: Line,
    /// The corner of its box.
    plane: u32,
    top: u32,
    left: u32,
    first_row: u32,
    group: u32,
    split: u32,
}

/// Where the sums are split, it leaves `[splits, results]` in the partial sums.
#[allow(clippy::collapsible_if, reason = "only the outer test is known at compile time")]
#[cube(launch_unchecked)]
pub(super) fn halo<E: Float, A: Float, F: Float, W: Size, N: Size>(
    image: &Array<Vector<E, Const<1>>>,
    weight: &Array<Vector<E, W>>,
    epilogue: &Epilogue<A, E>,
    results: &mut Results<E>,
    partial_sums: &mut ComptimeOption<Array<A>>,
    layout: Layout,
    #[comptime] variant: Variant,
    #[define(E, A, F)] _types: [StorageType; 3],
) {
    let place = place(layout, variant);
    if place.split >= layout.splits {
        terminate!();
    }
    let mut sums = Accumulator::<A>::new(comptime![variant.staging]);
    sum_stages::<E, A, F, W, N>(&mut sums, image, weight, layout, place, variant);
    sums.finish();

    let mut offsets = Array::<u32>::new(comptime![variant.staging.blocking.unit_columns()]);
    locate_columns::<A>(&mut offsets, &sums, layout, place, variant);
    #[comptime]
    if let ComptimeOption::Some(partial_sums) = partial_sums {
        if layout.splits > 1 {
            let start = place.split * results.output.len() as u32;
            store_partial_sums::<A>(
                &mut sums,
                &offsets,
                partial_sums,
                start,
                layout,
                place,
                variant,
            );
            terminate!();
        }
    }
    store_results::<E, A>(&mut sums, &offsets, epilogue, results, layout, place, variant);
}

#[cube]
fn place(layout: Layout, #[comptime] variant: Variant) -> Place {
    let tile_rows = comptime![variant.staging.blocking.rows.len() as u32];
    let boxes = layout.boxes;
    let mut rest = CUBE_POS as u32;
    let first_row = take_digit(&mut rest, layout.rows.div_ceil(tile_rows)) * tile_rows;
    let x = line(&mut rest, layout.axes.x, variant);
    let y = line(&mut rest, layout.axes.y, variant);
    let z = line(&mut rest, layout.axes.z, variant);
    let left = take_digit(&mut rest, boxes.across) * boxes.results.width.value;
    let top = take_digit(&mut rest, boxes.down) * boxes.results.height.value;
    let plane = take_digit(&mut rest, boxes.deep) * boxes.results.planes;
    let group = take_digit(&mut rest, layout.groups);
    Place { z, y, x, plane, top, left, first_row, group, split: rest }
}

/// Takes this axis's phase from a cube's number.
#[cube]
fn line(rest: &mut u32, axis: Slide, #[comptime] variant: Variant) -> Line {
    if comptime![variant.transposed] {
        Line::transposed(axis, take_digit(rest, axis.stride.min(axis.input)))
    } else {
        Line::forward(axis)
    }
}

/// The stages run through the channels of each window in turn.
#[allow(clippy::collapsible_if, reason = "only the outer test is known at compile time")]
#[cube]
fn sum_stages<E: Float, A: Float, F: Float, W: Size, N: Size>(
    sums: &mut Accumulator<A>,
    image: &Array<Vector<E, Const<1>>>,
    weight: &Array<Vector<E, W>>,
    layout: Layout,
    place: Place,
    #[comptime] variant: Variant,
) {
    let staging = comptime![variant.staging];
    let mut weights = shared_panel::<F, N>(comptime![staging.left.panel]);
    let mut patch = shared_panel::<F, N>(comptime![staging.right.panel]);
    let mut next_weights = Stage::<E, W>::new(comptime![staging.left]);
    let mut next_patch = Stage::<E, Const<1>>::new(comptime![staging.right]);
    let rows = row_items(sums.row_worker, variant);
    let columns = column_items(sums.column_worker, layout.boxes, variant);

    let channels = layout.channels;
    let stage_channels = comptime![variant.channels() as u32];
    let run_stages = comptime![staging.run_stages() as u32];
    let volume = place.z.image_len * place.y.image_len * place.x.image_len;
    let prefetches = comptime![variant.prefetches];
    let window_stages = if prefetches { channels.div_ceil(stage_channels) } else { 1u32.runtime() };
    let windows =
        place.z.taps * place.y.taps * place.x.taps / comptime![variant.window.taps() as u32];
    let first = place.split * layout.split_stages;
    let end = (first + layout.split_stages).min(windows * window_stages);
    for run in range_stepped(first, end, run_stages) {
        let run_end = end.min(run + run_stages);
        let mut stage = run;
        while stage < run_end {
            let window = stage / window_stages;
            let mut channel = stage % window_stages * stage_channels;
            // Any other stage was fetched during the one before it.
            if stage == first || channel == 0 {
                aim_at_window::<E, W>(
                    &mut next_weights,
                    &mut next_patch,
                    window,
                    layout,
                    place,
                    variant,
                );
                next_weights.fetch(weight, channel, channels, layout.weight.channel);
                next_patch.fetch(image, channel, channels, volume);
            }
            let window_rest = run_end.min((window + 1) * window_stages) - stage;
            let count = if prefetches { window_rest } else { 1u32.runtime() };
            for _ in 0..count {
                sync_cube();
                next_weights.store::<F, N>(&mut weights);
                next_patch.store::<F, N>(&mut patch);
                sync_cube();
                channel += stage_channels;
                if prefetches {
                    if channel < channels {
                        next_weights.fetch(weight, channel, channels, layout.weight.channel);
                        next_patch.fetch(image, channel, channels, volume);
                    }
                }
                multiply_window::<A, F, N>(
                    sums,
                    &weights,
                    &rows,
                    &patch,
                    &columns,
                    layout.boxes,
                    variant,
                );
            }
            stage += count;
        }
        sums.carry();
    }
}

#[cube]
fn row_items(worker: u32, #[comptime] variant: Variant) -> Items {
    let side = comptime![variant.staging.blocking.rows];
    let panel = comptime![variant.staging.left.panel];
    let item_pitch = comptime![side.item_len * variant.row_pitch * panel.position_pitch()];
    let matrix_pitch = comptime![variant.row_pitch * panel.group_len];
    Items::evenly(0u32, worker, side, item_pitch, matrix_pitch)
}

/// Where the window of each item's first column starts in the patch.
#[cube]
fn column_items(worker: u32, boxes: Boxes, #[comptime] variant: Variant) -> Items {
    let side = comptime![variant.staging.blocking.columns];
    let panel = comptime![variant.staging.right.panel];
    let window = comptime![variant.window];
    let pitch = comptime![panel.position_pitch()];
    let matrix_pitch = comptime![window.x.stride * panel.group_len];
    if comptime![window.taps() == 1] {
        // The patch is the box itself.
        Items::evenly(0u32, worker, side, comptime![side.item_len * pitch], matrix_pitch)
    } else {
        let mut starts = Array::<u32>::new(comptime![side.items]);
        #[unroll]
        for item in 0..comptime![side.items] {
            let (plane, y, x) =
                coordinates(item_start(worker, comptime![item as u32], side), boxes.results);
            let row = plane * boxes.patch.height.value + y * comptime![window.y.stride as u32];
            let position = row * boxes.patch.width.value + x * comptime![window.x.stride as u32];
            // Columns past the box repeat its first.
            let start = position * comptime![pitch as u32];
            starts[item] = known_small(select(plane < boxes.results.planes, start, 0u32));
        }
        Items { starts, matrix_pitch }
    }
}

/// Finds the weights and the patch of one window, at the group's first channel.
#[cube]
fn aim_at_window<E: Float, W: Size>(
    weights: &mut Stage<E, W>,
    patch: &mut Stage<E, Const<1>>,
    window: u32,
    layout: Layout,
    place: Place,
    #[comptime] variant: Variant,
) {
    let spans = comptime![variant.window];
    let height = comptime![spans.y.taps as u32];
    let width = comptime![spans.x.taps as u32];
    let mut tap_z = window;
    let tap_x = take_digit(&mut tap_z, place.x.taps / width) * width;
    let tap_y = take_digit(&mut tap_z, place.y.taps / height) * height;

    let pitches = layout.weight;
    #[unroll]
    for round in 0..comptime![variant.staging.left.rounds()] {
        let row = place.first_row + weights.position(round) / comptime![variant.row_pitch as u32];
        let own = weights.position(round) % comptime![variant.row_pitch as u32];
        let line = place.z.kernel_at(tap_z) * layout.axes.y.kernel
            + place.y.kernel_at(tap_y + own / width);
        let tap = line * layout.axes.x.kernel + place.x.kernel_at(tap_x + own % width);
        let offset = place.group * pitches.group + row * pitches.row + tap * pitches.tap;
        weights.aim(round, offset, row < layout.rows && own < comptime![height * width]);
    }

    let shape = layout.boxes.patch;
    #[unroll]
    for round in 0..comptime![variant.staging.right.rounds()] {
        let (plane, down, across) = coordinates(patch.position(round), shape);
        let mut item = place.plane + plane;
        let z = place.z.image_at(take_digit(&mut item, place.z.results), tap_z);
        let y = place.y.image_at(place.top, tap_y) + down * comptime![spans.y.step as u32];
        let x = place.x.image_at(place.left, tap_x) + across * comptime![spans.x.step as u32];
        let channel = (item * layout.groups + place.group) * layout.channels;
        let offset =
            ((channel * place.z.image_len + z) * place.y.image_len + y) * place.x.image_len + x;
        let is_inside = z < place.z.image_len && y < place.y.image_len && x < place.x.image_len;
        patch.aim(round, offset, is_inside && plane < shape.planes && item < layout.batch);
    }
}

#[cube]
fn multiply_window<A: Float, F: Float, N: Size>(
    sums: &mut Accumulator<A>,
    weights: &SharedMemory<Vector<F, N>>,
    rows: &Items,
    patch: &SharedMemory<Vector<F, N>>,
    columns: &Items,
    boxes: Boxes,
    #[comptime] variant: Variant,
) {
    let window = comptime![variant.window];
    let left = comptime![variant.staging.left.panel];
    let right = comptime![variant.staging.right.panel];
    let pitch = comptime![right.position_pitch() as u32];
    let taps = comptime![window.taps() as u32];
    let taps_across = comptime![window.x.taps as u32];
    let row_shift = known_small(boxes.patch.width.value * comptime![window.y.dilation as u32]);
    #[unroll(comptime![variant.staging.machine.unrolls])]
    for step in 0..comptime![variant.staging.steps as u32] {
        let group = step / taps;
        let tap = step % taps;
        let position =
            tap / taps_across * row_shift + tap % taps_across * comptime![window.x.dilation as u32];
        let weight_shift = group * comptime![left.group_pitch() as u32] + tap * pitch;
        let patch_shift = group * comptime![right.group_pitch() as u32] + position * pitch;
        sums.multiply::<F, N, N>(weights, rows, weight_shift, patch, columns, patch_shift);
    }
}

/// Where each of a unit's columns is in the group's first row of the result, unless it is [`ABSENT`].
#[cube]
fn locate_columns<A: Float>(
    offsets: &mut Local<u32>,
    sums: &Accumulator<A>,
    layout: Layout,
    place: Place,
    #[comptime] variant: Variant,
) {
    let shape = layout.boxes.results;
    #[unroll]
    for column in 0..comptime![variant.staging.blocking.unit_columns()] {
        let (plane, down, across) = coordinates(sums.column(column), shape);
        let mut item = place.plane + plane;
        let z = place.z.result_at(take_digit(&mut item, place.z.results));
        let y = place.top + down;
        let x = place.left + across;
        let row = (item * layout.groups + place.group) * layout.rows;
        let line = (row * place.z.result_len + z) * place.y.result_len + place.y.result_at(y);
        let is_inside = plane < shape.planes
            && item < layout.batch
            && y < place.y.results
            && x < place.x.results;
        let offset = line * place.x.result_len + place.x.result_at(x);
        offsets[column] = select(is_inside, offset, ABSENT.runtime());
    }
}

#[cube]
fn result_volume(place: Place) -> u32 {
    place.z.result_len * place.y.result_len * place.x.result_len
}

#[cube]
fn store_partial_sums<A: Float>(
    sums: &mut Accumulator<A>,
    offsets: &Local<u32>,
    partial_sums: &mut Array<A>,
    start: u32,
    layout: Layout,
    place: Place,
    #[comptime] variant: Variant,
) {
    let blocking = comptime![variant.staging.blocking];
    for own in 0..comptime![blocking.unit_rows() as u32] {
        let row = place.first_row + sums.row(own);
        let totals = sums.take_row(own);
        #[unroll]
        for column in 0..comptime![blocking.unit_columns()] {
            if row < layout.rows && offsets[column] != ABSENT {
                let at = start + offsets[column] + row * result_volume(place);
                partial_sums[at as usize] = *totals.index(column);
            }
        }
    }
}

#[cube]
fn store_results<E: Float, A: Float>(
    sums: &mut Accumulator<A>,
    offsets: &Local<u32>,
    epilogue: &Epilogue<A, E>,
    results: &mut Results<E>,
    layout: Layout,
    place: Place,
    #[comptime] variant: Variant,
) {
    let blocking = comptime![variant.staging.blocking];
    for own in 0..comptime![blocking.unit_rows() as u32] {
        let row = place.first_row + sums.row(own);
        let totals = sums.take_row(own);
        if row < layout.rows {
            let channel = Channel::<A>::new::<E>(epilogue, place.group * layout.rows + row);
            #[unroll]
            for column in 0..comptime![blocking.unit_columns()] {
                if offsets[column] != ABSENT {
                    let at = (offsets[column] + row * result_volume(place)) as usize;
                    finish_in::<A, E>(epilogue, results, at, *totals.index(column), &channel);
                }
            }
        }
    }
}
