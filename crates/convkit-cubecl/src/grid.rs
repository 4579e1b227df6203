//! Launch grids of any size, and the small steps that kernels share.

use cubecl::prelude::*;

/// Units in a cube: WebGPU's default limit.
pub(crate) const UNITS: usize = 256;
/// Cubes that keep a large GPU busy. A constant, so that sums split the same way on every device.
pub(crate) const BUSY_CUBES: usize = 512;

/// At least `count` cubes. The grid may overshoot, so kernels check their `CUBE_POS`.
pub(crate) fn cubes(count: usize) -> CubeCount {
    const AXIS_LIMIT: usize = 65_535;
    let rows = count.div_ceil(AXIS_LIMIT).max(1);
    CubeCount::Static(count.div_ceil(rows).max(1) as u32, rows as u32, 1)
}

pub(crate) fn units() -> CubeDim {
    CubeDim::new_1d(UNITS as u32)
}

/// This unit's number, counted cube by cube.
#[cube]
pub(crate) fn unit_number() -> u32 {
    CUBE_POS as u32 * CUBE_DIM + UNIT_POS
}

/// Adds up each of `count` runs of [`UNITS`] values into the run's first entry, in a fixed order.
#[cube]
pub(crate) fn sum_across_units<A: Float>(values: &mut SharedMemory<A>, #[comptime] count: usize) {
    #[unroll]
    for level in 1..=comptime![UNITS.ilog2() as usize] {
        let half = comptime![UNITS >> level];
        sync_cube();
        if (UNIT_POS as usize) < half {
            #[unroll]
            for run in 0..count {
                let at = run * UNITS + UNIT_POS as usize;
                values[at] = values[at] + values[at + half];
            }
        }
    }
    sync_cube();
}

/// Has no branch, so that a unit's loads are all in flight together.
#[cube]
pub(crate) fn read_if<E: Float, A: Float>(values: &Array<E>, at: u32, wanted: bool) -> A {
    select(wanted, A::cast_from(values[select(wanted, at, 0u32) as usize]), A::from_int(0))
}
