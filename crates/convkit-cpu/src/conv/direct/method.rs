//! What each direct kernel supplies to the plan that they share.

use std::ops::Range;

use crate::conv::blocking::{Block, Blocking, Span};
use crate::conv::correlation::{Correlation, Dims};
use crate::conv::epilogue::Target;
use crate::conv::slab::{Phase, SlabLayout};
use crate::microkernel::Store;
use crate::parallel::Workers;
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::tuning::Tuning;

/// How a correlation is cut into tasks, and their sums into slabs.
pub(in crate::conv) struct Schedule {
    pub correlation: Correlation,
    pub blocking: Blocking,
    pub slab: SlabLayout,
    pub phases: Vec<Phase>,
    /// Source channels in a slab.
    pub chunk: usize,
    pub task_groups: usize,
    /// Of one group's result channels.
    pub task_channels: usize,
}

/// One block of some result channels of one group.
pub(in crate::conv) struct Task<'a, S: Simd, Tables> {
    pub simd: S,
    pub schedule: &'a Schedule,
    pub block: Block,
    pub group: usize,
    pub channels: Range<usize>,
    /// Where the block lies in each channel of the result.
    pub spans: &'a [Span],
    pub tables: &'a Tables,
    pub packed: &'a [S::Elem],
    /// Of the task's channels.
    pub bias: Option<&'a [S::Elem]>,
}

/// The terms that one call of a microkernel adds to each sum.
pub(in crate::conv) struct Terms<'a, T> {
    /// The slab's entries.
    pub slab: &'a [T],
    /// The source channels in the slab.
    pub chunk: Range<usize>,
    /// Some of the slab's channels times taps.
    pub run: Range<usize>,
}

pub(in crate::conv) trait Method<S: Simd>: Sized + 'static {
    const NAME: &str;

    /// The offsets that depend only on a block's extent.
    type Tables;

    fn schedule(correlation: Correlation, workers: Workers, tuning: &Tuning) -> Schedule;

    /// The vectors that a task works in.
    fn buffer_len(schedule: &Schedule) -> usize;

    fn tables(schedule: &Schedule, extent: Dims, spans: &[Span]) -> Self::Tables;

    fn pack(simd: S, schedule: &Schedule, workers: Workers, weight: &[S::Elem])
    -> Scratch<S::Elem>;

    /// Returns the part of `buffer` that holds the task's sums, and how to store their first terms.
    fn start<'a>(
        task: &Task<S, Self::Tables>,
        buffer: &'a mut [S::Vector],
    ) -> (&'a mut [S::Vector], Store);

    fn multiply(
        task: &Task<S, Self::Tables>,
        terms: Terms<S::Elem>,
        sums: &mut [S::Vector],
        store: Store,
    );

    /// Stores the sums in `targets`: one for each span, with a row for each channel.
    fn store(
        task: &Task<S, Self::Tables>,
        buffer: &mut [S::Vector],
        targets: &mut [Target<S::Elem>],
    );
}

impl Schedule {
    /// The tasks: blocks, parts of the groups and parts of the result channels.
    pub(super) fn grid(&self) -> [usize; 3] {
        let Correlation { groups, result_channels, .. } = self.correlation;
        [
            self.blocking.len(),
            groups.div_ceil(self.task_groups),
            result_channels.div_ceil(self.task_channels),
        ]
    }

    /// Packed weights for each result channel.
    pub(super) fn channel_weights(&self) -> usize {
        self.correlation.source_channels * self.correlation.taps
    }
}
