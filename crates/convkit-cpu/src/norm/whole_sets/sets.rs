//! Where each set's planes lie, and how their sums are kept.

use std::ops::Range;

use convkit_geometry::norm::{NormGeometry, NormInputs, Sets};

use crate::context::Context;
use crate::finish::Affine;
use crate::float::Float;
use crate::norm::totals::RUN_VECTORS;
use crate::parallel::Workers;
use crate::parts::{Area, parts};
use crate::simd::Simd;

pub(in crate::norm) const NAME: &str = "WholeSets";
/// Neighbouring values that are worth fetching from one place.
const STRETCH: usize = 1024;
/// The most values in a block of several sets.
const BLOCK_VALUES: usize = 32 << 10;

/// Whether the kernels can do this norm.
pub(in crate::norm) fn fits(geometry: &NormGeometry) -> bool {
    geometry.sets() != Sets::Positions
}

/// The tensor as `[items, planes, positions]`. A set has some neighbouring planes of every item.
pub(super) struct WholeSets<S> {
    pub simd: S,
    pub context: Context,
    pub geometry: NormGeometry,
    pub workers: Workers,
    /// The batch if sets span it, or else 1.
    pub items: usize,
    /// Values from one item to the next.
    item_pitch: usize,
    /// Values in a plane.
    pub positions: usize,
    /// Planes of one item in a set. Each is of another channel.
    pub set_planes: usize,
    /// Sets that are in the cache together, so that memory is walked in long stretches.
    pub block_sets: usize,
}

impl<S: Simd> WholeSets<S> {
    /// The values that are summed in one go.
    pub(super) const RUN: usize = RUN_VECTORS * S::LANES;

    pub(super) fn new(simd: S, geometry: &NormGeometry, context: &Context) -> Self {
        let [batch, channels, positions] = geometry.layout();
        let (items, set_planes) = match geometry.sets() {
            Sets::Groups(groups) => (1, channels / groups),
            _ => (batch, 1),
        };
        let fitting = (BLOCK_VALUES / geometry.set_len()).max(1);
        Self {
            simd,
            context: *context,
            geometry: geometry.clone(),
            workers: Workers::for_moving(context, 2 * batch * channels * positions),
            items,
            item_pitch: channels * positions,
            positions,
            set_planes,
            block_sets: STRETCH.div_ceil(set_planes * positions).min(fitting),
        }
    }

    /// Sets in a task.
    pub(super) fn task_sets(&self) -> usize {
        let sets = self.geometry.set_count().div_ceil(self.workers.balanced_tasks());
        sets.next_multiple_of(self.block_sets)
    }

    pub(super) fn tasks(&self) -> impl ExactSizeIterator<Item = Range<usize>> + use<S> {
        parts(0..self.geometry.set_count(), self.task_sets())
    }

    /// Values from one block of sets to the next.
    pub(super) fn block_pitch(&self) -> usize {
        self.block_sets * self.set_planes * self.positions
    }

    /// The planes of some neighbouring `sets`.
    pub(super) fn planes(&self, sets: Range<usize>) -> Range<usize> {
        sets.start * self.set_planes..sets.end * self.set_planes
    }

    /// Of some `planes`, with a row for each item.
    pub(super) fn area(&self, planes: Range<usize>) -> Area {
        let columns = planes.start * self.positions..planes.end * self.positions;
        Area::block(0..self.items, columns, self.item_pitch)
    }

    /// The values of a `tensor` in some `planes` of one item.
    #[inline(always)]
    pub(super) fn values<'a>(
        &self,
        tensor: &'a [S::Elem],
        item: usize,
        planes: Range<usize>,
    ) -> &'a [S::Elem] {
        &tensor[item * self.item_pitch + planes.start * self.positions..]
            [..planes.len() * self.positions]
    }
}

/// What the norm does to a `channel` of a `set`, given one over that set's deviation.
#[inline(always)]
pub(super) fn affine<T: Float>(
    inputs: &NormInputs<&[T]>,
    set: usize,
    channel: usize,
    factor: f64,
) -> Affine<T> {
    Affine {
        centre: inputs.mean[set],
        scale: T::from_f64(inputs.gamma[channel].into() * factor),
        shift: inputs.beta[channel],
    }
}
