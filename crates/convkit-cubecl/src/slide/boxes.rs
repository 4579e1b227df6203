//! What a kernel is told about its boxes: how many there are, and where each lies in the tensors.

use cubecl::prelude::*;

use super::layer::{Line, Pass, Span};
use super::shape::{Block, Direction, Shape};
use crate::argument::kernel_argument;
use crate::divisor::Divisor;

kernel_argument! {
    /// One axis of a [`Side`].
    Edge as EdgeLaunch {
        /// The position at which the first box starts.
        origin: u32,
        /// From here on, the tensor takes no part.
        end: u32,
        /// Positions from one entry of a phase to the next.
        step: u32,
        /// Entries from one box to the next.
        advance: u32,
        /// Of a position in the tensor.
        pitch: u32,
        /// Of a box.
        slots: Divisor,
        /// Of a slot in shared memory.
        shared_pitch: u32,
    }
}

kernel_argument! {
    /// The source or the result: a tensor, and a box's block of it in shared memory.
    Side as SideLaunch {
        item_pitch: u32,
        channel_pitch: u32,
        z: Edge,
        y: Edge,
        x: Edge,
        /// Of the block, without the gaps between its rows.
        slots: u32,
        shared_channel_pitch: u32,
        shared_row_pitch: u32,
    }
}

kernel_argument! {
    /// The boxes along one axis.
    Count as CountLaunch {
        across_phases: u32,
        along: u32,
    }
}

kernel_argument! {
    Boxes as BoxesLaunch {
        channels: u32,
        /// Along x.
        phases: u32,
        /// Of a box.
        box_channels: Divisor,
        box_phases: Divisor,
        /// Boxes that it takes to cover the channels.
        channel_blocks: u32,
        /// Boxes with the same channels.
        per_block: u32,
        z: Count,
        y: Count,
        x: Count,
        source: Side,
        result: Side,
        /// Slots of the source's block, with the gaps.
        source_len: u32,
    }
}

impl Boxes {
    /// The results' slots have `result_width` entries. Nothing if a position would pass 32 bits.
    pub(super) fn new(pass: &Pass, shape: Shape, result_width: usize) -> Option<Self> {
        let count = |direction| shape.count(pass, direction);
        let along = [Direction::Z, Direction::Y, Direction::Strips].map(count);
        let across = [pass.lines[0].phases(), pass.lines[1].phases(), count(Direction::Phases)];
        let [z, y, x] = [0, 1, 2]
            .map(|axis| Count { across_phases: across[axis] as u32, along: along[axis] as u32 });
        let per_block = along.into_iter().chain(across).try_fold(pass.batch, usize::checked_mul)?;
        let channel_blocks = count(Direction::Channels);
        i32::try_from(per_block.checked_mul(channel_blocks)?).ok()?;

        let (sources, results) = (shape.sources(pass), shape.results(pass, result_width));
        let advances = [0, 1, 2].map(|axis| pass.lines[axis].taps.advance(results.extents[axis]));
        Some(Self {
            channels: pass.channels as u32,
            phases: pass.lines[2].phases() as u32,
            box_channels: Divisor::new(results.channels),
            box_phases: Divisor::new(results.phases),
            channel_blocks: channel_blocks as u32,
            per_block: per_block as u32,
            z,
            y,
            x,
            source: Side::new(pass, |line| line.source, sources, advances, along)?,
            result: Side::new(pass, |line| line.result, results, results.extents, along)?,
            source_len: sources.slots() as u32,
        })
    }

    pub(super) fn count(&self) -> usize {
        self.channel_blocks as usize * self.per_block as usize
    }
}

impl Side {
    fn new(
        pass: &Pass,
        span_of: fn(Line) -> Span,
        block: Block,
        advances: [usize; 3],
        boxes: [usize; 3],
    ) -> Option<Self> {
        let spans = pass.lines.map(span_of);
        let [depth, height, width] = spans.map(|span| span.len);
        let volume = depth * height * width;
        let (channel_pitch, pitches) = match pass.stencil.is_channels_last {
            true => (1, [0, 0, pass.channels]),
            false => (volume, [height * width, width, 1]),
        };
        let slots = [block.extents[0], block.extents[1], block.row_slots()];
        let y_pitch = block.phases * block.row_pitch();
        let shared_pitches = [slots[1] * y_pitch, y_pitch, 1];
        let edge = |axis: usize| {
            let (span, step) = (spans[axis], pass.lines[axis].step);
            let entries =
                boxes[axis] as u64 * advances[axis] as u64 + (slots[axis] * block.width + 1) as u64;
            stays_apart(span, entries.saturating_mul(step as u64)).then(|| Edge {
                origin: span.origin as u32,
                end: span.end as u32,
                step: step as u32,
                advance: advances[axis] as u32,
                pitch: pitches[axis] as u32,
                slots: Divisor::new(slots[axis]),
                shared_pitch: shared_pitches[axis] as u32,
            })
        };
        Some(Self {
            item_pitch: (pass.channels * volume) as u32,
            channel_pitch: channel_pitch as u32,
            z: edge(0)?,
            y: edge(1)?,
            x: edge(2)?,
            slots: (block.rows() * block.row_slots()) as u32,
            shared_channel_pitch: (slots[0] * shared_pitches[0]) as u32,
            shared_row_pitch: block.row_pitch() as u32,
        })
    }

    /// Of the tensor.
    pub(super) fn len(&self, batch: usize) -> usize {
        batch * self.item_pitch as usize
    }
}

/// Positions wrap. Whether the `covered` ones that lie outside `span` still do so then.
fn stays_apart(span: Span, covered: u64) -> bool {
    let first = i128::from(span.origin);
    let range = 1 << u32::BITS;
    first + i128::from(covered) <= range && first + range >= span.len as i128
}
