//! Copies each window into a column.

use convkit_geometry::columns::{ColumnsGeometry, Unfold};
use convkit_geometry::operator::{Input, Output};
use cubecl::prelude::*;

use crate::allocation::Allocation;
use crate::argument::kernel_argument;
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, read_if, unit_number, units};
use crate::kernel::Kernel;
use crate::streaming::UNIT_VALUES;
use crate::wide_divisor::{WideDivisor, div_rem};
use crate::windows::{Axes, covers, entry_count, window_origin};

/// The most taps that a unit copies. They are neighbours, so it uses all of what the cache fetches.
const RUN_TAPS: u32 = 16;

kernel_argument! {
    /// The units are `[planes, kernel depth, kernel height, runs of taps, windows]`.
    Grid as GridLaunch {
        units: u32,
        depth: WideDivisor,
        height: WideDivisor,
        runs: WideDivisor,
        windows: WideDivisor,
    }
}

impl Grid {
    fn new(geometry: &ColumnsGeometry) -> Self {
        let [depth, height, width] = geometry.axes().map(|axis| axis.kernel);
        let lengths = [depth, height, width.div_ceil(RUN_TAPS as usize), geometry.positions()];
        let units = geometry.planes() * lengths.iter().product::<usize>();
        let [depth, height, runs, windows] = lengths.map(WideDivisor::new);
        Self { units: units as u32, depth, height, runs, windows }
    }
}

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
        let grid = Grid::new(&self.geometry);
        unfold::launch(
            &gpu.client,
            cubes_for(grid.units as usize),
            units(),
            input.arg(),
            counts.as_ref().map(Buffer::arg).into(),
            output.arg(),
            self.axes.arg(),
            grid.arg(),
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

/// A unit copies a run of one window's taps, and neighbouring units write neighbouring columns.
#[cube(launch)]
fn unfold<E: Float, A: Float>(
    image: &Array<E>,
    counts: &ComptimeOption<Array<A>>,
    columns: &mut Array<E>,
    axes: Axes,
    grid: Grid,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let z = axes.z;
    let y = axes.y;
    let x = axes.x;
    if unit_number() >= grid.units {
        terminate!();
    }
    let (runs_before, window) = div_rem(unit_number(), grid.windows);
    let (tap_rows_before, run) = div_rem(runs_before, grid.runs);
    let (tap_slices_before, tap_y) = div_rem(tap_rows_before, grid.height);
    let (plane, tap_z) = div_rem(tap_slices_before, grid.depth);

    let (first_z, first_y, first_x) = window_origin(axes, window);
    let at_z = first_z + tap_z * z.dilation;
    let at_y = first_y + tap_y * y.dilation;
    let row_is_inside = at_z < z.input && at_y < y.input;
    let row = (at_z * y.input + at_y) * x.input;
    let origin = plane * entry_count(axes);

    let end = x.kernel.min((run + 1) * RUN_TAPS);
    for first_tap in range_stepped(run * RUN_TAPS, end, comptime![UNIT_VALUES as u32]) {
        let mut values = Array::<A>::new(UNIT_VALUES);
        #[unroll]
        for turn in 0..UNIT_VALUES {
            let tap_x = first_tap + turn as u32;
            let at_x = first_x + tap_x * x.dilation;
            let inside = row_is_inside && at_x < x.input && tap_x < end;
            let mut value = read_if::<E, A>(image, origin + row + at_x, inside);
            #[comptime]
            if let ComptimeOption::Some(counts) = counts {
                value /= counts[select(inside, row + at_x, 0u32) as usize];
            }
            values[turn] = value;
        }
        #[unroll]
        for turn in 0..UNIT_VALUES {
            let tap_x = first_tap + turn as u32;
            if tap_x < end {
                let at = (tap_rows_before * x.kernel + tap_x) * grid.windows.value + window;
                columns[at as usize] = E::cast_from(values[turn]);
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
