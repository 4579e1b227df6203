//! The means and variances of a normalisation's sets.
//!
//! The first pass finds a rough mean. The second sums the deviations from it and their squares, so a
//! large mean costs no accuracy, and equal values get exactly their mean.

use convkit_geometry::norm::{MeanAndVariance, Moments};
use convkit_geometry::operator::Input;
use cubecl::prelude::*;

use super::cells::Cells;
use crate::allocation::Allocation;
use crate::channel_sum::{ChannelSums, Terms};
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, unit_number, units};
use crate::kernel::Kernel;
use crate::levels::sum_stepped;
use crate::non_finite::{NonFinite, finite_or_nan};

#[derive(Clone, Debug)]
pub(crate) struct MomentsPlan {
    cells: Cells,
    values: ChannelSums,
    deviations: ChannelSums,
}

impl Kernel for MomentsPlan {
    type Operator = Moments;

    fn plan(operator: &Moments, context: &Context) -> Self {
        let cells = Cells::new(&operator.geometry);
        let values = ChannelSums::new(cells.shape(), 1, &context.tuning);
        let deviations = ChannelSums::new(cells.shape(), 2, &context.tuning);
        Self { cells, values, deviations }
    }

    fn name(&self) -> &'static str {
        Cells::NAME
    }

    fn allocations(&self, device: &Device) -> Vec<Allocation> {
        [self.values.allocations(device), self.deviations.allocations(device)].concat()
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        Input { input }: Input<Buffer>,
        MeanAndVariance { mean, variance }: MeanAndVariance<Buffer>,
    ) {
        let sharing = self.cells.sharing;
        let set_len = self.cells.geometry.set_len() as u32;

        let sums = self.values.compute(gpu, &input, Terms::VALUES);
        rough_means::launch(
            &gpu.client,
            cubes_for(mean.len()),
            units(),
            sums.arg(),
            mean.arg(),
            sharing as u32,
            set_len,
            gpu.accumulator,
        );

        let sums = self.deviations.compute(gpu, &input, Terms::deviations(&mean, sharing));
        finish_moments::launch(
            &gpu.client,
            cubes_for(mean.len()),
            units(),
            sums.arg(),
            mean.arg(),
            variance.arg(),
            sharing as u32,
            set_len,
            NonFinite::VALUES.arg(),
            gpu.accumulator,
        );
    }
}

#[cube(launch)]
fn rough_means<A: Float>(
    sums: &Array<A>,
    means: &mut Array<A>,
    sharing: u32,
    set_len: u32,
    #[define(A)] _type: StorageType,
) {
    let set = unit_number() as usize;
    if set < means.len() {
        means[set] = average::<A>(sums, set, sharing, set_len);
    }
}

/// `sums` holds each cell's squared deviations, and then each one's deviations.
#[cube(launch)]
fn finish_moments<A: Float>(
    sums: &Array<A>,
    means: &mut Array<A>,
    variances: &mut Array<A>,
    sharing: u32,
    set_len: u32,
    non_finite: NonFinite,
    #[define(A)] _type: StorageType,
) {
    let set = unit_number() as usize;
    let sets = means.len();
    if set < sets {
        let mean_square = average::<A>(sums, set, sharing, set_len);
        let shift = average::<A>(sums, sets + set, sharing, set_len);
        // Only rounding makes the difference negative. A maximum with 0 would hide a NaN.
        let variance = (mean_square - shift * shift).abs();
        means[set] = finite_or_nan::<A>(means[set] + shift, non_finite);
        variances[set] = finite_or_nan::<A>(variance, non_finite);
    }
}

/// The mean of a set's terms, from the sums of its `sharing` cells.
#[cube]
fn average<A: Float>(sums: &Array<A>, set: usize, sharing: u32, set_len: u32) -> A {
    let first = set * sharing as usize;
    sum_stepped::<A>(sums, first, first + sharing as usize, 1usize) / A::cast_from(set_len)
}
