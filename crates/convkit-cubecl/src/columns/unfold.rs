//! Copies each window into a column.

use convkit_geometry::columns::{ColumnsGeometry, Unfold};
use convkit_geometry::operator::{Input, Output};
use cubecl::prelude::*;

use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, read_if, unit_number, units};
use crate::kernel::Kernel;
use crate::windows::{Axes, covers, entry_count, tap_count, window_count, window_origin};

#[derive(Clone, Debug)]
pub(crate) struct UnfoldPlan {
    geometry: ColumnsGeometry,
    axes: Axes,
}

impl Kernel for UnfoldPlan {
    type Operator = Unfold;

    fn plan(&Unfold { geometry }: &Unfold, _: &Context) -> Self {
        Self { geometry, axes: Axes::new(geometry.axes()) }
    }

    fn name(&self) -> &'static str {
        "Gather"
    }

    fn allocations(&self, device: &Device) -> Vec<Allocation> {
        let counts = Allocation::scratch(self.geometry.volume(), device.accumulator());
        self.geometry.averaged().then_some(counts).into_iter().collect()
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        Input { input }: Input<Buffer>,
        Output { output }: Output<Buffer>,
    ) {
        let counts = self.geometry.averaged().then(|| self.window_counts(gpu));
        let windows = self.geometry.planes() * self.geometry.positions();
        unfold::launch(
            &gpu.client,
            cubes_for(windows),
            units(),
            input.arg(),
            counts.as_ref().map(Buffer::arg).into(),
            output.arg(),
            self.axes.arg(),
            windows as u32,
            [gpu.element, gpu.accumulator],
        );
    }
}

impl UnfoldPlan {
    /// How many windows hold each entry of a plane.
    fn window_counts<R: Runtime>(&self, gpu: &Gpu<R>) -> Buffer {
        let counts = gpu.empty(self.geometry.volume(), gpu.accumulator);
        count_windows::launch(
            &gpu.client,
            cubes_for(counts.len()),
            units(),
            counts.arg(),
            self.axes.arg(),
            gpu.accumulator,
        );
        counts
    }
}

/// A unit copies one window, and neighbouring units write neighbouring columns.
#[cube(launch)]
fn unfold<E: Float, A: Float>(
    image: &Array<E>,
    counts: &ComptimeOption<Array<A>>,
    columns: &mut Array<E>,
    axes: Axes,
    windows: u32,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let z = axes.z;
    let y = axes.y;
    let x = axes.x;
    let unit = unit_number();
    if unit >= windows {
        terminate!();
    }
    let positions = window_count(axes);
    let plane = unit / positions;
    let window = unit % positions;
    let (first_z, first_y, first_x) = window_origin(axes, window);
    let origin = plane * entry_count(axes);
    let mut at = plane * tap_count(axes) * positions + window;
    for tap_z in 0..z.kernel {
        let at_z = first_z + tap_z * z.dilation;
        for tap_y in 0..y.kernel {
            let at_y = first_y + tap_y * y.dilation;
            let row = (at_z * y.input + at_y) * x.input;
            let row_is_inside = at_z < z.input && at_y < y.input;
            for tap_x in 0..x.kernel {
                let at_x = first_x + tap_x * x.dilation;
                let inside = row_is_inside && at_x < x.input;
                let mut value = read_if::<E, A>(image, origin + row + at_x, inside);
                #[comptime]
                if let ComptimeOption::Some(counts) = counts {
                    value /= counts[select(inside, row + at_x, 0u32) as usize];
                }
                columns[at as usize] = E::cast_from(value);
                at += positions;
            }
        }
    }
}

/// At least 1, since what no window holds is 0 and stays so.
#[cube(launch)]
fn count_windows<A: Float>(counts: &mut Array<A>, axes: Axes, #[define(A)] _type: StorageType) {
    if (unit_number() as usize) < counts.len() {
        let (z, y, x) = covers(axes, unit_number());
        counts[unit_number() as usize] = A::cast_from((z.count * y.count * x.count).max(1));
    }
}
