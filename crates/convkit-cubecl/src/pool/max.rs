//! The largest entry of each window.

use convkit_geometry::SlidingWindows;
use convkit_geometry::operator::Input;
use convkit_geometry::pool::{MaxPool, NO_TAP, Pooled};
use cubecl::prelude::*;

use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, unit_number, units};
use crate::kernel::Kernel;
use crate::non_finite::{NonFinite, is_nan};
use crate::planes::{Planes, job_of, plane_start, store_result};
use crate::windows::{Axes, entry_count, window_origin};

#[derive(Clone, Debug)]
pub(crate) struct MaxPlan {
    geometry: SlidingWindows,
    planes: Planes,
    unit_planes: usize,
}

impl Kernel for MaxPlan {
    type Operator = MaxPool;

    fn plan(&MaxPool { geometry, .. }: &MaxPool, context: &Context) -> Self {
        let planes = Planes::new(geometry.planes(), geometry.positions(), 1, &context.tuning);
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
        Input { input }: Input<Buffer>,
        Pooled { output, indices }: Pooled<Buffer, Buffer>,
    ) {
        max_pool::launch(
            &gpu.client,
            cubes_for(self.planes.jobs as usize),
            units(),
            input.arg(),
            output.arg(),
            indices.as_ref().map(Buffer::arg).into(),
            Axes::new(self.geometry.axes()).arg(),
            self.planes.arg(),
            NonFinite::VALUES.arg(),
            self.unit_planes,
            [gpu.element, gpu.accumulator],
        );
    }
}

/// A unit searches one window of a few planes.
#[cube(launch)]
fn max_pool<E: Float, A: Float>(
    image: &Array<E>,
    output: &mut Array<E>,
    indices: &mut ComptimeOption<Array<i32>>,
    axes: Axes,
    planes: Planes,
    non_finite: NonFinite,
    #[comptime] unit_planes: usize,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let z = axes.z;
    let y = axes.y;
    let x = axes.x;
    let job = job_of(planes, unit_number());
    if job.planes == 0 {
        terminate!();
    }
    let (first_z, first_y, first_x) = window_origin(axes, job.result);
    let mut largest = Array::<A>::new(unit_planes);
    let mut winners = Array::<i32>::new(unit_planes);
    #[unroll]
    for plane in 0..unit_planes {
        largest[plane] = A::cast_from(-non_finite.infinity);
        winners[plane] = NO_TAP;
    }
    let mut tap = 0i32;
    for tap_z in 0..z.kernel {
        let at_z = first_z + tap_z * z.dilation;
        for tap_y in 0..y.kernel {
            let at_y = first_y + tap_y * y.dilation;
            let row = (at_z * y.input + at_y) * x.input;
            let row_is_inside = at_z < z.input && at_y < y.input;
            for tap_x in 0..x.kernel {
                let at_x = first_x + tap_x * x.dilation;
                if row_is_inside && at_x < x.input {
                    #[unroll]
                    for plane in 0..unit_planes {
                        let at = plane_start(job, plane, entry_count(axes)) + row + at_x;
                        let rival = A::cast_from(image[at as usize]);
                        let wins = winners[plane] == NO_TAP || beats::<A>(rival, largest[plane]);
                        largest[plane] = select(wins, rival, largest[plane]);
                        winners[plane] = select(wins, tap, winners[plane]);
                    }
                }
                tap += 1;
            }
        }
    }
    #[unroll]
    for plane in 0..unit_planes {
        store_result::<E>(output, planes, job, plane, E::cast_from(largest[plane]));
        #[comptime]
        if let ComptimeOption::Some(indices) = indices {
            store_result::<i32>(indices, planes, job, plane, winners[plane]);
        }
    }
}

/// A shader compiler may assume that no comparison meets a NaN, so both sides are tested for one.
#[cube]
fn beats<A: Float>(rival: A, leader: A) -> bool {
    is_nan::<A>(rival) || (rival > leader && !is_nan::<A>(leader))
}
