//! Sums the gradients of the windows that each entry won.

use convkit_geometry::SlidingWindows;
use convkit_geometry::operator::Output;
use convkit_geometry::pool::{GradAndIndices, MaxPoolGrad};
use cubecl::prelude::*;

use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, unit_number, units};
use crate::kernel::Kernel;
use crate::levels::{Levels, Sums};
use crate::planes::{Planes, job_of, plane_start, store_result};
use crate::windows::{Axes, cover_levels, covers, window_count};

#[derive(Clone, Debug)]
pub(crate) struct MaxGradPlan {
    geometry: SlidingWindows,
    planes: Planes,
    unit_planes: usize,
}

impl Kernel for MaxGradPlan {
    type Operator = MaxPoolGrad;

    fn plan(&MaxPoolGrad { geometry }: &MaxPoolGrad, context: &Context) -> Self {
        let planes = Planes::new(geometry.planes(), geometry.volume(), 1, &context.tuning);
        Self { geometry, planes, unit_planes: context.tuning.unit_planes }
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
            cubes_for(self.planes.jobs as usize),
            units(),
            grad.arg(),
            indices.arg(),
            output.arg(),
            Axes::new(self.geometry.axes()).arg(),
            self.planes.arg(),
            self.unit_planes,
            cover_levels(self.geometry.axes()),
            [gpu.element, gpu.accumulator],
        );
    }
}

/// A unit takes one entry of a few planes, and visits just the windows that hold it.
#[cube(launch)]
fn max_pool_grad<E: Float, A: Float>(
    grad: &Array<E>,
    indices: &Array<i32>,
    image: &mut Array<E>,
    axes: Axes,
    planes: Planes,
    #[comptime] unit_planes: usize,
    #[comptime] levels: Levels,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let z = axes.z;
    let y = axes.y;
    let x = axes.x;
    let job = job_of(planes, unit_number());
    if job.planes == 0 {
        terminate!();
    }
    let (cover_z, cover_y, cover_x) = covers(axes, job.result);
    let mut sums = Sums::<A>::new(unit_planes, levels);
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
                let window = (window_z * y.output + window_y) * x.output + window_x;
                #[unroll]
                for plane in 0..unit_planes {
                    let at = (plane_start(job, plane, window_count(axes)) + window) as usize;
                    // Loaded even if it lost, so that this load does not wait for the index.
                    let term = A::cast_from(grad[at]);
                    sums.add_term(plane, select(indices[at] == tap as i32, term, A::from_int(0)));
                }
                sums.end_step();
            }
        }
    }
    #[unroll]
    for plane in 0..unit_planes {
        store_result::<E>(image, planes, job, plane, E::cast_from(sums.total(plane)));
    }
}
