//! Unfold and fold. Each unit owns its results, so a fold is a gather.

use convkit_geometry::Axis;
use convkit_geometry::columns::ColumnsGeometry;
use cubecl::prelude::*;

use crate::argument::{Slide, kernel_argument};
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, read_if, unit_number, units};
use crate::levels::{Levels, Runs, Sums};

/// Planes that a unit folds together, which share all the index arithmetic.
const PLANES: usize = 4;

kernel_argument! {
    Axes as AxesLaunch {
        z: Slide,
        y: Slide,
        x: Slide,
    }
}

impl Axes {
    fn of(geometry: &ColumnsGeometry) -> Self {
        let [z, y, x] = geometry.axes().map(Slide::new);
        Self { z, y, x }
    }
}

/// No entry of the image lies in more windows than this.
fn most_windows(geometry: &ColumnsGeometry) -> usize {
    let along = |axis: Axis| axis.kernel.div_ceil(axis.tap_and_output_steps()[0]).min(axis.output);
    geometry.axes().into_iter().map(along).product()
}

impl<R: Runtime> Gpu<R> {
    pub(crate) fn unfold(&self, geometry: &ColumnsGeometry, image: &Buffer, columns: &Buffer) {
        log::trace!("Unfold of {geometry}: Gather on CubeCL");
        let axes = Axes::of(geometry);
        let counts = geometry.averaged().then(|| {
            let counts = self.empty(geometry.volume(), self.accumulator);
            count_windows::launch(
                &self.client,
                cubes_for(counts.len()),
                units(),
                counts.arg(),
                axes.arg(),
                self.accumulator,
            );
            counts
        });
        let windows = geometry.planes() * geometry.positions();
        unfold::launch(
            &self.client,
            cubes_for(windows),
            units(),
            image.arg(),
            counts.as_ref().map(Buffer::arg).into(),
            columns.arg(),
            axes.arg(),
            windows as u32,
            [self.element, self.accumulator],
        );
    }

    pub(crate) fn fold(&self, geometry: &ColumnsGeometry, columns: &Buffer, image: &Buffer) {
        log::trace!("Fold of {geometry}: Gather on CubeCL");
        fold::launch(
            &self.client,
            cubes_for(geometry.planes().div_ceil(PLANES) * geometry.volume()),
            units(),
            columns.arg(),
            image.arg(),
            Axes::of(geometry).arg(),
            geometry.planes() as u32,
            geometry.averaged(),
            Runs::LONG.levels(most_windows(geometry), 1),
            [self.element, self.accumulator],
        );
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
    let positions = z.output * y.output * x.output;
    let plane = unit / positions;
    let window = unit % positions;
    let first_z = window / x.output / y.output * z.stride - z.pad_before;
    let first_y = window / x.output % y.output * y.stride - y.pad_before;
    let first_x = window % x.output * x.stride - x.pad_before;
    let origin = plane * z.input * y.input * x.input;
    let mut at = plane * z.kernel * y.kernel * x.kernel * positions + window;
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

/// The windows that hold one position of an axis.
#[derive(CubeType, Clone, Copy)]
struct Cover {
    count: u32,
    /// The tap by which the last of them reads it, and that window.
    tap: u32,
    window: u32,
}

#[cube]
fn cover(axis: Slide, position: u32) -> Cover {
    let padded = position + axis.pad_before;
    let last_start = (axis.output - 1) * axis.stride;
    let end = axis.kernel.min(padded / axis.dilation + 1);
    let mut tap = (padded.max(last_start) - last_start).div_ceil(axis.dilation);
    if axis.dilation == 1 {
        tap += (padded - tap) % axis.stride;
    } else {
        while tap < end && tap * axis.dilation % axis.stride != padded % axis.stride {
            tap += 1;
        }
    }
    Cover {
        count: (end.max(tap) - tap).div_ceil(axis.tap_step),
        tap,
        window: (padded - tap * axis.dilation) / axis.stride,
    }
}

#[cube]
fn covers(axes: Axes, entry: u32) -> (Cover, Cover, Cover) {
    let row = entry / axes.x.input;
    (
        cover(axes.z, row / axes.y.input),
        cover(axes.y, row % axes.y.input),
        cover(axes.x, entry % axes.x.input),
    )
}

/// At least 1, since what no window holds is 0 and stays so.
#[cube(launch)]
fn count_windows<A: Float>(counts: &mut Array<A>, axes: Axes, #[define(A)] _type: StorageType) {
    if (unit_number() as usize) < counts.len() {
        let (z, y, x) = covers(axes, unit_number());
        counts[unit_number() as usize] = A::cast_from((z.count * y.count * x.count).max(1));
    }
}

/// A unit sums one entry of a few planes over just the windows that hold it.
#[cube(launch)]
fn fold<E: Float, A: Float>(
    columns: &Array<E>,
    image: &mut Array<E>,
    axes: Axes,
    planes: u32,
    #[comptime] averaged: bool,
    #[comptime] levels: Levels,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let z = axes.z;
    let y = axes.y;
    let x = axes.x;
    let volume = z.input * y.input * x.input;
    let positions = z.output * y.output * x.output;
    let first_plane = unit_number() / volume * comptime![PLANES as u32];
    let entry = unit_number() % volume;
    if first_plane >= planes {
        terminate!();
    }
    let plane_len = z.kernel * y.kernel * x.kernel * positions;
    let (cover_z, cover_y, cover_x) = covers(axes, entry);
    let tap = (cover_z.tap * y.kernel + cover_y.tap) * x.kernel + cover_x.tap;
    let window = (cover_z.window * y.output + cover_y.window) * x.output + cover_x.window;
    let first = first_plane * plane_len + tap * positions + window;
    // From one window that holds the entry to the one before, along each axis.
    let step_x = x.tap_step * positions - x.window_step;
    let step_y = y.tap_step * x.kernel * positions - y.window_step * x.output;
    let step_z = z.tap_step * y.kernel * x.kernel * positions - z.window_step * y.output * x.output;

    let mut sums = Sums::<A>::new(PLANES, levels);
    for index_z in 0..cover_z.count {
        for index_y in 0..cover_y.count {
            for index_x in 0..cover_x.count {
                let at = first + index_z * step_z + index_y * step_y + index_x * step_x;
                #[unroll]
                for plane in 0..PLANES {
                    let exists = first_plane + (plane as u32) < planes;
                    let term = read_if::<E, A>(columns, at + plane as u32 * plane_len, exists);
                    sums.add_term(plane, term);
                }
                sums.end_step();
            }
        }
    }
    #[unroll]
    for plane in 0..PLANES {
        let mut sum = sums.total(plane);
        if averaged {
            sum /= A::cast_from((cover_z.count * cover_y.count * cover_x.count).max(1));
        }
        if first_plane + (plane as u32) < planes {
            image[((first_plane + plane as u32) * volume + entry) as usize] = E::cast_from(sum);
        }
    }
}
