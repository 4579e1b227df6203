//! How each layout moves steps between a tensor and lines.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use crate::float::Float;
use crate::narrowing::StoredRegion;
use crate::parts::Area;
use crate::simd::Simd;
use crate::storage::Values;
use crate::tuning::{self, RowBlock};

/// Some channels of one item of a tensor.
#[derive(Clone)]
pub(super) struct Band {
    pub channels: Range<usize>,
    /// Where the item starts.
    pub origin: usize,
    /// Elements from one row of the tensor to the next.
    pub pitch: usize,
    /// Steps from here on count as zero.
    pub len: usize,
}

/// `first, first + stride, ..`, `count` of them. Some may lie outside the item.
#[derive(Clone, Copy)]
pub(super) struct Steps {
    pub first: isize,
    pub stride: usize,
    pub count: usize,
}

impl Steps {
    pub(super) fn run(first: isize, count: usize) -> Self {
        Self { first, stride: 1, count }
    }

    #[inline(always)]
    pub(super) fn at(self, index: usize) -> usize {
        (index * self.stride).wrapping_add_signed(self.first)
    }

    /// The indices of those in `0..len`.
    #[inline(always)]
    pub(super) fn within(self, len: usize) -> Range<usize> {
        let before = |step: isize| {
            ((step - self.first).max(0) as usize).div_ceil(self.stride).min(self.count)
        };
        before(0)..before(len as isize)
    }
}

pub(super) trait Layout<S: Simd>: 'static {
    const NAME: &str;
    /// Channels in a line, and so elements in one of its steps.
    const WIDTH: usize;

    fn tuning(row: &tuning::Row) -> RowBlock;

    /// Copies `steps`, which all lie inside the item, to the start of lines `pitch` apart.
    fn load(
        simd: S,
        tensor: Values<S::Elem>,
        band: &Band,
        steps: Steps,
        lines: &mut [S::Elem],
        pitch: usize,
    );

    /// The inverse of `load`, to the region of an [`Self::area`]. `steps` count from its first.
    fn store(
        simd: S,
        region: &mut StoredRegion<S::Elem>,
        steps: Steps,
        lines: &[S::Elem],
        pitch: usize,
    );

    /// The elements that hold `steps`.
    fn area(band: &Band, steps: Range<usize>) -> Area;

    /// A vector with the value of each lane's channel, for a line of `channels`.
    fn spread(simd: S, channels: Range<usize>, value: impl Fn(usize) -> S::Elem) -> S::Vector;

    /// The sum of the lanes that belong to channel `index` of a line.
    fn collect(sums: S::Vector, index: usize) -> S::Elem;
}

/// `[channels, time]`: a vector holds neighbouring steps.
pub(super) struct TimeLanes;

impl<S: Simd> Layout<S> for TimeLanes {
    const NAME: &str = "TimeLanes";
    const WIDTH: usize = 1;

    fn tuning(row: &tuning::Row) -> RowBlock {
        row.time_lanes
    }

    #[inline(always)]
    fn load(
        simd: S,
        tensor: Values<S::Elem>,
        band: &Band,
        steps: Steps,
        lines: &mut [S::Elem],
        pitch: usize,
    ) {
        for (channel, line) in band.channels.clone().zip(lines.chunks_mut(pitch)) {
            let row = tensor.skip(band.origin + channel * band.pitch + steps.at(0));
            row.gather(simd, &mut line[..steps.count], steps.stride);
        }
    }

    #[inline(always)]
    fn store(
        simd: S,
        region: &mut StoredRegion<S::Elem>,
        steps: Steps,
        lines: &[S::Elem],
        pitch: usize,
    ) {
        for (row, line) in lines.chunks(pitch).take(region.area().rows).enumerate() {
            let line = &line[..steps.count];
            if steps.stride == 1 {
                region.stream(simd, [row, steps.at(0)], line);
            } else {
                for (index, &value) in line.iter().enumerate() {
                    region.write(simd, [row, steps.at(index)], &[value]);
                }
            }
        }
    }

    fn area(band: &Band, steps: Range<usize>) -> Area {
        let start = band.origin + band.channels.start * band.pitch + steps.start;
        Area { start, rows: band.channels.len(), pitch: band.pitch, len: steps.len() }
    }

    #[inline(always)]
    fn spread(simd: S, channels: Range<usize>, value: impl Fn(usize) -> S::Elem) -> S::Vector {
        simd.splat(value(channels.start))
    }

    fn collect(sums: S::Vector, _: usize) -> S::Elem {
        cast_slice(&[sums]).iter().fold(S::Elem::ZERO, |sum, &lane| sum + lane)
    }
}

/// `[time, channels]`: a vector holds neighbouring channels.
pub(super) struct ChannelLanes;

impl<S: Simd> Layout<S> for ChannelLanes {
    const NAME: &str = "ChannelLanes";
    const WIDTH: usize = S::LANES;

    fn tuning(row: &tuning::Row) -> RowBlock {
        row.channel_lanes
    }

    #[inline(always)]
    fn load(
        simd: S,
        tensor: Values<S::Elem>,
        band: &Band,
        steps: Steps,
        lines: &mut [S::Elem],
        pitch: usize,
    ) {
        let vectors = band.channels.len() / S::LANES;
        let rest = band.channels.len() % S::LANES;
        for index in 0..steps.count {
            let row = tensor.skip(band.origin + steps.at(index) * band.pitch + band.channels.start);
            let place = |line: usize| line * pitch + index * S::LANES;
            for line in 0..vectors {
                simd.store(&mut lines[place(line)..], row.load(simd, line * S::LANES));
            }
            if rest > 0 {
                let last = &mut lines[place(vectors)..];
                simd.store(last, simd.zero());
                row.skip(vectors * S::LANES).gather(simd, &mut last[..rest], 1);
            }
        }
    }

    #[inline(always)]
    fn store(
        simd: S,
        region: &mut StoredRegion<S::Elem>,
        steps: Steps,
        lines: &[S::Elem],
        pitch: usize,
    ) {
        let vectors = region.area().len / S::LANES;
        let rest = region.area().len % S::LANES;
        for index in 0..steps.count {
            let row = steps.at(index);
            let values = |line: usize| &lines[line * pitch + index * S::LANES..];
            for line in 0..vectors {
                region.stream(simd, [row, line * S::LANES], &values(line)[..S::LANES]);
            }
            if rest > 0 {
                region.write(simd, [row, vectors * S::LANES], &values(vectors)[..rest]);
            }
        }
    }

    fn area(band: &Band, steps: Range<usize>) -> Area {
        let start = band.origin + steps.start * band.pitch + band.channels.start;
        Area { start, rows: steps.len(), pitch: band.pitch, len: band.channels.len() }
    }

    #[inline(always)]
    fn spread(simd: S, channels: Range<usize>, value: impl Fn(usize) -> S::Elem) -> S::Vector {
        let mut vector = [simd.zero()];
        for (lane, channel) in cast_slice_mut(&mut vector).iter_mut().zip(channels) {
            *lane = value(channel);
        }
        vector[0]
    }

    fn collect(sums: S::Vector, index: usize) -> S::Elem {
        cast_slice(&[sums])[index]
    }
}
