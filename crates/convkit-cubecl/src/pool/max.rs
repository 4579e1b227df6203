//! The largest entry of each window.

use convkit_geometry::SlidingWindows;
use convkit_geometry::operator::Input;
use convkit_geometry::pool::{MaxPool, NO_TAP, Pooled};
use cubecl::prelude::*;

use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, read_if, unit_number, units};
use crate::kernel::Kernel;
use crate::non_finite::{NonFinite, is_nan};
use crate::windows::{Axes, entry_count, window_count, window_origin};

#[derive(Clone, Debug)]
pub(crate) struct MaxPlan {
    geometry: SlidingWindows,
}

impl Kernel for MaxPlan {
    type Operator = MaxPool;

    fn plan(operator: &MaxPool, _: &Context) -> Self {
        Self { geometry: operator.geometry }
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
            cubes_for(output.len()),
            units(),
            input.arg(),
            output.arg(),
            indices.as_ref().map(Buffer::arg).into(),
            Axes::new(self.geometry.axes()).arg(),
            NonFinite::VALUES.arg(),
            [gpu.element, gpu.accumulator],
        );
    }
}

/// A unit searches one window.
#[cube(launch)]
fn max_pool<E: Float, A: Float>(
    image: &Array<E>,
    output: &mut Array<E>,
    indices: &mut ComptimeOption<Array<i32>>,
    axes: Axes,
    non_finite: NonFinite,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let z = axes.z;
    let y = axes.y;
    let x = axes.x;
    let unit = unit_number();
    if unit as usize >= output.len() {
        terminate!();
    }
    let (first_z, first_y, first_x) = window_origin(axes, unit % window_count(axes));
    let origin = unit / window_count(axes) * entry_count(axes);
    let mut largest = A::cast_from(-non_finite.infinity);
    let mut winner = NO_TAP.runtime();
    let mut tap = 0i32;
    for tap_z in 0..z.kernel {
        let at_z = first_z + tap_z * z.dilation;
        for tap_y in 0..y.kernel {
            let at_y = first_y + tap_y * y.dilation;
            let row = origin + (at_z * y.input + at_y) * x.input;
            let row_is_inside = at_z < z.input && at_y < y.input;
            for tap_x in 0..x.kernel {
                let at_x = first_x + tap_x * x.dilation;
                let inside = row_is_inside && at_x < x.input;
                let rival = read_if::<E, A>(image, row + at_x, inside);
                if inside && (winner == NO_TAP || beats::<A>(rival, largest)) {
                    largest = rival;
                    winner = tap;
                }
                tap += 1;
            }
        }
    }
    output[unit as usize] = E::cast_from(largest);
    #[comptime]
    if let ComptimeOption::Some(indices) = indices {
        indices[unit as usize] = winner;
    }
}

/// A shader compiler may assume that no comparison meets a NaN, so both sides are tested for one.
#[cube]
fn beats<A: Float>(rival: A, leader: A) -> bool {
    is_nan::<A>(rival) || (rival > leader && !is_nan::<A>(leader))
}
