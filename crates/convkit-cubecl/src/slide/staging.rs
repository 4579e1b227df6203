//! Finds a box in its tensors, and moves it through shared memory.
//!
//! Positions wrap, so one in the padding before an axis is past its end too.

use cubecl::prelude::*;

use super::UNITS;
use super::boxes::{Boxes, Edge, Side};
use super::stencil::{Stencil, VECTOR};
use crate::divisor::{Divisor, divide};
use crate::grid::{known_small, read_if};

/// Which box a cube works on.
#[derive(CubeType, Clone, Copy)]
pub(super) struct Corner {
    pub item: u32,
    /// Its first.
    pub channel: u32,
    z_phase: u32,
    y_phase: u32,
    /// Its first.
    x_phase: u32,
    /// In boxes.
    z: u32,
    y: u32,
    x: u32,
}

#[cube]
impl Corner {
    /// Box `number` of those that have the channels of `block`.
    pub(super) fn new(boxes: &Boxes, block: u32, number: u32) -> Corner {
        let (rest, x_phases) = last_digit(number, boxes.x.across_phases);
        let (rest, x) = last_digit(rest, boxes.x.along);
        let (rest, y_phase) = last_digit(rest, boxes.y.across_phases);
        let (rest, y) = last_digit(rest, boxes.y.along);
        let (rest, z_phase) = last_digit(rest, boxes.z.across_phases);
        let (item, z) = last_digit(rest, boxes.z.along);
        let channel = block * boxes.box_channels.value;
        Corner {
            item,
            channel,
            z_phase,
            y_phase,
            x_phase: x_phases * boxes.box_phases.value,
            z,
            y,
            x,
        }
    }
}

/// The quotient and the remainder. Most counts are 1, and a branch costs less than a division.
#[cube]
fn last_digit(number: u32, count: u32) -> (u32, u32) {
    let mut rest = number;
    if count > 1 {
        rest = number / count;
    }
    (rest, number - rest * count)
}

/// Where `item` ends: in the input for `tensor` 0, and in the output for 1.
#[cube]
pub(crate) fn item_end(
    lengths: &ComptimeOption<Array<u32>>,
    item: u32,
    tensor: u32,
    usual: u32,
) -> u32 {
    #[comptime]
    match lengths {
        ComptimeOption::Some(lengths) => lengths[(2 * item + tensor) as usize],
        ComptimeOption::None => usual,
    }
}

/// A slot of a box.
#[derive(CubeType, Clone, Copy)]
pub(super) struct Place {
    pub channel: u32,
    pub z: u32,
    pub y: u32,
    pub phase: u32,
    pub x: u32,
}

#[cube]
impl Place {
    /// Neighbouring numbers are neighbours in the tensor.
    pub(super) fn in_memory_order(
        boxes: &Boxes,
        side: Side,
        number: u32,
        #[comptime] stencil: Stencil,
    ) -> Place {
        let (rest, lane) = divide_if(number, boxes.box_channels, stencil.is_channels_last);
        let (rest, phase) = divide_if(rest, boxes.box_phases, stencil.is_phased);
        if stencil.is_channels_last {
            Place { channel: lane, z: 0u32, y: 0u32, phase, x: rest }
        } else {
            let (rest, x) = divide(rest, side.x.slots);
            let (rest, y) = divide_if(rest, side.y.slots, comptime![stencil.y.spans()]);
            let (channel, z) = divide_if(rest, side.z.slots, comptime![stencil.z.spans()]);
            Place { channel, z, y, phase, x }
        }
    }

    /// The start of a row of the results.
    pub(super) fn of_row(boxes: &Boxes, row: u32, #[comptime] stencil: Stencil) -> Place {
        let (rest, phase) = divide_if(row, boxes.box_phases, stencil.is_phased);
        let (rest, y) = divide_if(rest, boxes.result.y.slots, comptime![stencil.y.spans()]);
        let (channel, z) = divide_if(rest, boxes.result.z.slots, comptime![stencil.z.spans()]);
        Place { channel, z, y, phase, x: 0u32 }
    }
}

/// As [`divide`], where the shader knows that an unwanted divisor is 1.
#[cube]
pub(super) fn divide_if(number: u32, divisor: Divisor, #[comptime] wanted: bool) -> (u32, u32) {
    if wanted { divide(number, divisor) } else { (number, 0u32.runtime()) }
}

/// Where `place` lies in the block of `side`.
#[cube]
pub(super) fn slot_of(side: Side, place: Place) -> u32 {
    place.channel * side.shared_channel_pitch
        + place.z * side.z.shared_pitch
        + place.y * side.y.shared_pitch
        + place.phase * side.shared_row_pitch
        + place.x
}

/// The first entry of a slot in its tensor.
#[derive(CubeType, Clone, Copy)]
pub(crate) struct Entry {
    pub at: u32,
    pub channel: u32,
    pub x: u32,
    /// Whether the tensor has this row. The caller checks `x`.
    pub has_row: bool,
}

/// Where a box starts in one tensor.
#[derive(CubeType, Clone, Copy)]
pub(super) struct Start {
    at: u32,
    channel: u32,
    phase: u32,
    z: u32,
    y: u32,
    x: u32,
}

#[cube]
impl Start {
    pub(super) fn new(side: Side, corner: Corner) -> Start {
        let z = first_position(side.z, corner.z_phase, corner.z);
        let y = first_position(side.y, corner.y_phase, corner.y);
        let x = first_position(side.x, corner.x_phase, corner.x);
        let at = corner.item * side.item_pitch
            + corner.channel * side.channel_pitch
            + z * side.z.pitch
            + y * side.y.pitch
            + x * side.x.pitch;
        Start { at, channel: corner.channel, phase: corner.x_phase, z, y, x }
    }
}

/// A slot has `width` entries. Phases from `phases` on are left out.
#[cube]
pub(super) fn locate(
    boxes: &Boxes,
    side: Side,
    start: Start,
    place: Place,
    phases: u32,
    #[comptime] width: usize,
    #[comptime] stencil: Stencil,
) -> Entry {
    let z = place.z * side.z.step;
    let y = place.y * side.y.step;
    let x = place.x * comptime![width as u32] * x_step(side, stencil) + place.phase;
    let at = start.at
        + place.channel * side.channel_pitch
        + z * side.z.pitch
        + y * side.y.pitch
        + x * x_pitch(side, stencil);
    let channel = start.channel + place.channel;
    let has_row = channel < boxes.channels
        && start.phase + place.phase < phases
        && start.z + z < side.z.end
        && start.y + y < side.y.end;
    Entry { at, channel, x: start.x + x, has_row }
}

/// The position at which box `number` of a phase starts.
#[cube]
fn first_position(edge: Edge, phase: u32, number: u32) -> u32 {
    edge.origin + phase + number * edge.advance * edge.step
}

#[cube]
fn x_step(side: Side, #[comptime] stencil: Stencil) -> u32 {
    if stencil.is_phased { side.x.step } else { 1u32.runtime() }
}

#[cube]
fn x_pitch(side: Side, #[comptime] stencil: Stencil) -> u32 {
    if stencil.is_channels_last { side.x.pitch } else { 1u32.runtime() }
}

/// What a cube reads of a tensor along x. All else counts as zero.
#[derive(CubeType, Clone, Copy)]
pub(super) struct Bounds {
    pub end: u32,
    pub phases: u32,
}

/// Copies a box's block of `tensor` to `shared[first..]`.
#[cube]
#[allow(clippy::too_many_arguments, reason = "a struct cannot hold a shader's buffers")]
pub(super) fn stage<E: Float, A: Float>(
    tensor: &Array<E>,
    shared: &mut SharedMemory<Vector<A, Const<VECTOR>>>,
    first: u32,
    boxes: &Boxes,
    side: Side,
    corner: Corner,
    bounds: Bounds,
    #[comptime] stencil: Stencil,
) {
    let start = Start::new(side, corner);
    let step = x_step(side, stencil);
    let pitch = step * x_pitch(side, stencil);
    for number in range_stepped(UNIT_POS, side.slots, comptime![UNITS as u32]) {
        let place = Place::in_memory_order(boxes, side, number, stencil);
        let entry = locate(boxes, side, start, place, bounds.phases, VECTOR, stencil);
        let end = select(entry.has_row, bounds.end, 0u32);
        let mut values = Vector::<A, Const<VECTOR>>::empty();
        #[unroll]
        for lane in 0..VECTOR {
            let is_inside = entry.x + lane as u32 * step < end;
            values[lane] = read_if::<E, A>(tensor, entry.at + lane as u32 * pitch, is_inside);
        }
        shared[(first + slot_of(side, place)) as usize] = values;
    }
}

/// At least `len` entries from `shared[first..]`, in registers.
#[cube]
pub(super) fn load<A: Float>(
    shared: &SharedMemory<Vector<A, Const<VECTOR>>>,
    first: u32,
    #[comptime] len: usize,
) -> Array<A> {
    let first = known_small(first) as usize;
    let vectors = comptime![len.div_ceil(VECTOR)];
    let mut entries = Array::<A>::new(comptime![vectors * VECTOR]);
    #[unroll]
    for vector in 0..vectors {
        let values = shared[first + vector];
        #[unroll]
        for lane in 0..VECTOR {
            entries[comptime![vector * VECTOR + lane]] = values[lane];
        }
    }
    entries
}
