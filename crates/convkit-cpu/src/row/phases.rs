//! The input's gradient as filters of stride 1 over the output's gradient.
//!
//! The inputs with one remainder by the stride form a phase, and are read by the same taps.

use std::collections::BTreeMap;

use convkit_geometry::Axis;

use super::filter::Filter;
use super::layout::Layout;
use super::strips::Strips;
use crate::simd::Simd;

pub(super) struct Phases {
    /// Of the output's gradient: an offset for each tap, then 0 for the block's own outputs.
    pub strips: Strips,
    /// The taps, phase by phase.
    pub taps: Vec<usize>,
    /// Each phase that some tap reaches, with the place of its first in `taps`.
    filters: BTreeMap<usize, (Filter, usize)>,
    no_taps: (Filter, usize),
}

impl Phases {
    /// For blocks of `block` steps. Only an `input_grad` needs any taps.
    pub(super) fn new<S: Simd, L: Layout<S>>(time: Axis, block: usize, input_grad: bool) -> Self {
        let stride = time.stride as isize;
        let all_taps = 0..if input_grad { time.kernel } else { 0 };
        let offsets = all_taps.clone().map(|tap| -time.tap_offset(tap).div_euclid(stride));
        let strips = Strips::new(&offsets.chain([0]).collect::<Vec<_>>(), 1, block);
        let mut phases = BTreeMap::<usize, Vec<_>>::new();
        for tap in all_taps {
            let phase = time.tap_offset(tap).rem_euclid(stride) as usize;
            phases.entry(phase).or_default().push((tap, strips.slots[tap] * L::WIDTH));
        }
        let mut filters = BTreeMap::new();
        let mut taps = Vec::new();
        for (phase, own) in phases {
            let filter = Filter::new::<S>(own.into_iter());
            let first = taps.len();
            taps.extend(&filter.taps);
            filters.insert(phase, (filter, first));
        }
        Self { strips, taps, filters, no_taps: (Filter::default(), 0) }
    }

    /// The filter of `phase`, and the place of its first tap in [`Self::taps`].
    pub(super) fn filter(&self, phase: usize) -> &(Filter, usize) {
        self.filters.get(&phase).unwrap_or(&self.no_taps)
    }

    /// The slot of a line that holds the gradient of the block's first output.
    pub(super) fn own_slot(&self) -> usize {
        self.strips.slots[self.strips.slots.len() - 1]
    }
}
