//! The means and variances of a normalisation's sets.
//!
//! The first pass finds a rough mean. The second sums the deviations from it and their squares, so a
//! large mean costs no accuracy, and equal values get exactly their mean.

use convkit_geometry::norm::NormGeometry;
use cubecl::prelude::*;

use crate::channel_sum::Terms;
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, unit_number, units};
use crate::levels::sum_stepped;
use crate::non_finite::{NonFinite, finite_or_nan};
use crate::norm::cells;

impl<R: Runtime> Gpu<R> {
    pub(crate) fn moments(&self, geometry: &NormGeometry, input: &Buffer, moments: &Buffer) {
        log::trace!("Moments of {geometry}: Cells on CubeCL");
        let (layout, sharing) = cells(geometry);
        let set_len = geometry.set_len() as u32;

        let sums = self.empty(layout[1], self.accumulator);
        self.sum_terms(layout, input, Terms::Values, &sums);
        rough_means::launch(
            &self.client,
            cubes_for(geometry.set_count()),
            units(),
            sums.arg(),
            moments.arg(),
            sharing as u32,
            set_len,
            self.accumulator,
        );

        let sums = self.empty(2 * layout[1], self.accumulator);
        self.sum_terms(layout, input, Terms::Deviations(moments, sharing), &sums);
        finish_moments::launch(
            &self.client,
            cubes_for(geometry.set_count()),
            units(),
            sums.arg(),
            moments.arg(),
            sharing as u32,
            set_len,
            NonFinite::VALUES.arg(),
            self.accumulator,
        );
    }
}

#[cube(launch)]
fn rough_means<A: Float>(
    sums: &Array<A>,
    moments: &mut Array<A>,
    sharing: u32,
    set_len: u32,
    #[define(A)] _type: StorageType,
) {
    let set = unit_number() as usize;
    if set < moments.len() / 2 {
        moments[set] = average::<A>(sums, set, sharing, set_len);
    }
}

/// `sums` holds each cell's squared deviations, and then each one's deviations.
#[cube(launch)]
fn finish_moments<A: Float>(
    sums: &Array<A>,
    moments: &mut Array<A>,
    sharing: u32,
    set_len: u32,
    non_finite: NonFinite,
    #[define(A)] _type: StorageType,
) {
    let set = unit_number() as usize;
    let sets = moments.len() / 2;
    if set < sets {
        let mean_square = average::<A>(sums, set, sharing, set_len);
        let shift = average::<A>(sums, sets + set, sharing, set_len);
        // Only rounding makes the difference negative. A maximum with 0 would hide a NaN.
        let variance = (mean_square - shift * shift).abs();
        moments[set] = finite_or_nan::<A>(moments[set] + shift, non_finite);
        moments[sets + set] = finite_or_nan::<A>(variance, non_finite);
    }
}

/// The mean of a set's terms, from the sums of its `sharing` cells.
#[cube]
fn average<A: Float>(sums: &Array<A>, set: usize, sharing: u32, set_len: u32) -> A {
    let first = set * sharing as usize;
    sum_stepped::<A>(sums, first, first + sharing as usize, 1usize) / A::cast_from(set_len)
}
