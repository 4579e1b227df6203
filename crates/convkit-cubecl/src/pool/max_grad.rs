//! Sums the gradients of the windows that each entry won.

use convkit_geometry::SlidingWindows;
use convkit_geometry::operator::Output;
use convkit_geometry::pool::{GradAndIndices, MaxPoolGrad};
use cubecl::prelude::*;

use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, read_if, unit_number, units};
use crate::kernel::Kernel;
use crate::levels::{Levels, Runs, Sums};
use crate::windows::{Axes, covers, entry_count, window_count};

#[derive(Clone, Debug)]
pub(crate) struct MaxGradPlan {
    geometry: SlidingWindows,
    levels: Levels,
}

impl Kernel for MaxGradPlan {
    type Operator = MaxPoolGrad;

    fn plan(&MaxPoolGrad { geometry }: &MaxPoolGrad, _: &Context) -> Self {
        Self { geometry, levels: Runs::LONG.levels(geometry.most_coverage(), 1) }
    }

    fn name(&self) -> &'static str {
        "Gather"
    }

    fn allocations(&self, _: &Device) -> Vec<Allocation> {
        Vec::new()
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        GradAndIndices { grad, indices }: GradAndIndices<Buffer, Buffer>,
        Output { output }: Output<Buffer>,
    ) {
        max_pool_grad::launch(
            &gpu.client,
            cubes_for(output.len()),
            units(),
            grad.arg(),
            indices.arg(),
            output.arg(),
            Axes::new(self.geometry.axes()).arg(),
            self.levels,
            [gpu.element, gpu.accumulator],
        );
    }
}

/// A unit takes one entry, and visits just the windows that hold it.
#[cube(launch)]
fn max_pool_grad<E: Float, A: Float>(
    grad: &Array<E>,
    indices: &Array<i32>,
    image: &mut Array<E>,
    axes: Axes,
    #[comptime] levels: Levels,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let z = axes.z;
    let y = axes.y;
    let x = axes.x;
    let unit = unit_number();
    if unit as usize >= image.len() {
        terminate!();
    }
    let origin = unit / entry_count(axes) * window_count(axes);
    let (cover_z, cover_y, cover_x) = covers(axes, unit % entry_count(axes));
    let mut sum = Sums::<A>::new(1usize, levels);
    for index_z in 0..cover_z.count {
        let tap_z = cover_z.tap + index_z * z.tap_step;
        let window_z = cover_z.window - index_z * z.window_step;
        for index_y in 0..cover_y.count {
            let tap_y = cover_y.tap + index_y * y.tap_step;
            let window_y = cover_y.window - index_y * y.window_step;
            for index_x in 0..cover_x.count {
                let tap_x = cover_x.tap + index_x * x.tap_step;
                let window_x = cover_x.window - index_x * x.window_step;
                let tap = (tap_z * y.kernel + tap_y) * x.kernel + tap_x;
                let window = origin + (window_z * y.output + window_y) * x.output + window_x;
                let won = indices[window as usize] == tap as i32;
                sum.add_term(0usize, read_if::<E, A>(grad, window, won));
                sum.end_step();
            }
        }
    }
    image[unit as usize] = E::cast_from(sum.total(0usize));
}
