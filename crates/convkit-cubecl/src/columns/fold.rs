//! Adds each column into its window.

use convkit_geometry::columns::{ColumnsGeometry, Fold};
use convkit_geometry::operator::{Input, Output};
use cubecl::prelude::*;

use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, unit_number, units};
use crate::kernel::Kernel;
use crate::levels::{Levels, Sums};
use crate::planes::{Planes, job_of, plane_start, store_result};
use crate::windows::{Axes, cover_levels, covers, tap_count, window_count};

#[derive(Clone, Debug)]
pub(crate) struct FoldPlan {
    geometry: ColumnsGeometry,
    planes: Planes,
    unit_planes: usize,
}

impl Kernel for FoldPlan {
    type Operator = Fold;

    fn plan(&Fold { geometry }: &Fold, context: &Context) -> Self {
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
        Input { input }: Input<Buffer>,
        Output { output }: Output<Buffer>,
    ) {
        let Self { geometry, planes, unit_planes } = *self;
        fold::launch(
            &gpu.client,
            cubes_for(planes.jobs as usize),
            units(),
            input.arg(),
            output.arg(),
            Axes::new(geometry.axes()).arg(),
            planes.arg(),
            unit_planes,
            geometry.averaged(),
            cover_levels(geometry.axes()),
            [gpu.element, gpu.accumulator],
        );
    }
}

/// A unit sums one entry of a few planes over just the windows that hold it.
#[cube(launch)]
fn fold<E: Float, A: Float>(
    columns: &Array<E>,
    image: &mut Array<E>,
    axes: Axes,
    planes: Planes,
    #[comptime] unit_planes: usize,
    #[comptime] averaged: bool,
    #[comptime] levels: Levels,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let z = axes.z;
    let y = axes.y;
    let x = axes.x;
    let positions = window_count(axes);
    let job = job_of(planes, unit_number());
    if job.planes == 0 {
        terminate!();
    }
    let plane_len = tap_count(axes) * positions;
    let (cover_z, cover_y, cover_x) = covers(axes, job.result);
    let tap = (cover_z.tap * y.kernel + cover_y.tap) * x.kernel + cover_x.tap;
    let window = (cover_z.window * y.output + cover_y.window) * x.output + cover_x.window;
    let first = tap * positions + window;
    // From one window that holds the entry to the one before, along each axis.
    let step_x = x.tap_step * positions - x.window_step;
    let step_y = y.tap_step * x.kernel * positions - y.window_step * x.output;
    let step_z = z.tap_step * y.kernel * x.kernel * positions - z.window_step * y.output * x.output;

    let mut sums = Sums::<A>::new(unit_planes, levels);
    for index_z in 0..cover_z.count {
        for index_y in 0..cover_y.count {
            for index_x in 0..cover_x.count {
                let at = first + index_z * step_z + index_y * step_y + index_x * step_x;
                #[unroll]
                for plane in 0..unit_planes {
                    let term = columns[(plane_start(job, plane, plane_len) + at) as usize];
                    sums.add_term(plane, A::cast_from(term));
                }
                sums.end_step();
            }
        }
    }
    #[unroll]
    for plane in 0..unit_planes {
        let mut sum = sums.total(plane);
        if averaged {
            sum /= A::cast_from((cover_z.count * cover_y.count * cover_x.count).max(1));
        }
        store_result::<E>(image, planes, job, plane, E::cast_from(sum));
    }
}
