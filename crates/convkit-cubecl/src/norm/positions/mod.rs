//! Norms whose sets lie within one position: a norm over the channels, and a group norm of rows.
//!
//! A set is no longer than the channels, so one team takes all of it. The team reads it once from
//! memory and then again from the cache, and the forward pass is one launch.

mod backward;
mod forward;
mod sets;

use convkit_geometry::norm::NormGeometry;
use cubecl::prelude::CubeCount;

use self::sets::SetLayout;
use super::given::Owners;
use super::gradient_sums::GradientSums;
use crate::context::Context;
use crate::grid::{UNITS, cubes};
use crate::levels::{Levels, Runs};
use crate::streaming::channel_width;
use crate::teams::Teams;
use crate::wide_divisor::WideDivisor;

/// Neighbouring units that read neighbouring values, so that they waste no part of a sector.
const FEWEST_ACROSS: usize = 8;
/// Neighbouring units that read neighbouring values, so that they read a whole cache line.
const USUAL_ACROSS: usize = 32;
/// Vectors that a unit takes before its team grows.
const UNIT_VECTORS: usize = 4;

#[derive(Clone, Debug)]
pub(super) struct Positions {
    geometry: NormGeometry,
    layout: SetLayout,
    /// Values in a vector. Only in rows are a set's values neighbours.
    width: usize,
    levels: Levels,
}

impl Positions {
    /// With so many `groups` of channels at each position.
    pub(super) fn new(geometry: &NormGeometry, groups: usize, context: &Context) -> Self {
        let [_, _, positions] = geometry.layout();
        let sets = geometry.set_count();
        let set_len = geometry.set_len();
        let is_rows = geometry.is_rows();
        let width = if is_rows { channel_width(set_len, context.device.element) } else { 1 };
        let vectors = set_len / width;

        let wanted_size = vectors.div_ceil(UNIT_VECTORS).next_power_of_two();
        let smallest_size = wanted_size.min(if is_rows { UNITS } else { UNITS / USUAL_ACROSS });
        let teams = if positions == 1 {
            let across = vectors.next_power_of_two().min(FEWEST_ACROSS);
            Teams::contiguous(wanted_size.clamp(across, UNITS))
        } else {
            let for_a_full_grid = (context.tuning.full_cubes * UNITS).div_ceil(sets);
            let size = for_a_full_grid.next_power_of_two().min(wanted_size);
            Teams::interleaved(size.clamp(smallest_size, UNITS / FEWEST_ACROSS))
        };
        let layout = SetLayout {
            sets: sets as u32,
            vectors: vectors as u32,
            positions: WideDivisor::new(positions),
            groups: WideDivisor::new(groups),
            teams,
        };
        // The smallest team's, since the levels must not depend on the sizes.
        let levels = Runs::LONG.levels(vectors.div_ceil(smallest_size), width);
        Self { geometry: geometry.clone(), layout, width, levels }
    }

    pub(super) fn gradient_sums(&self, context: &Context) -> GradientSums {
        let shape @ [_, channels, _] = self.geometry.layout();
        let owners = Owners::new(channels, channels, self.geometry.set_len());
        GradientSums::new(&self.geometry, shape, owners, true, context)
    }

    /// A team for each set, after so many `other` cubes.
    fn cubes_after(&self, other: usize) -> CubeCount {
        cubes(other + self.geometry.set_count().div_ceil(self.layout.teams.count()))
    }
}
