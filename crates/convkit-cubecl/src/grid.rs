//! Launch grids of any size, and the small steps that kernels share.

use cubecl::prelude::*;

/// Units in a cube: WebGPU's default limit.
pub(crate) const UNITS: usize = 256;

/// A unit's own array, as a function borrows it. A borrowed `Array` is a buffer.
pub(crate) type Local<T> = Array<T>;

/// At least `count` cubes. The grid may overshoot, so kernels check their `CUBE_POS`.
pub(crate) fn cubes(count: usize) -> CubeCount {
    const AXIS_LIMIT: usize = 65_535;
    let rows = count.div_ceil(AXIS_LIMIT).max(1);
    CubeCount::Static(count.div_ceil(rows).max(1) as u32, rows as u32, 1)
}

/// At least `count` units.
pub(crate) fn cubes_for(count: usize) -> CubeCount {
    cubes(count.div_ceil(UNITS))
}

/// The widest vector, up to 4, that divides a row.
pub(crate) fn vector_width(len: usize) -> usize {
    [4, 2].into_iter().find(|&width| len.is_multiple_of(width)).unwrap_or(1)
}

pub(crate) fn units() -> CubeDim {
    CubeDim::new_1d(UNITS as u32)
}

/// This unit's number, counted cube by cube.
#[cube]
pub(crate) fn unit_number() -> u32 {
    CUBE_POS as u32 * CUBE_DIM + UNIT_POS
}

/// An `offset` into shared memory, unchanged, but now known to the compiler to be small.
///
/// Adding a constant to it then cannot wrap, so the constant becomes part of a load or a store.
/// Without this, each of those takes two more instructions.
#[cube]
pub(crate) fn known_small(offset: u32) -> u32 {
    offset & 0xffff
}

/// Removes the lowest digit of a number whose digit counts to `len`, and returns it.
#[cube]
pub(crate) fn take_digit(number: &mut u32, len: u32) -> u32 {
    let rest = *number / len;
    let digit = *number - rest * len;
    *number = rest;
    digit
}

/// Gives each of the first `across` units the sum over every `across`th, in a fixed order.
#[cube]
pub(crate) fn sum_along<A: Float, N: Size>(
    shared: &mut SharedMemory<Vector<A, N>>,
    value: Vector<A, N>,
    across: u32,
) -> Vector<A, N> {
    let own = UNIT_POS as usize;
    shared[own] = value;
    let mut half = CUBE_DIM / 2;
    while half >= across {
        sync_cube();
        if UNIT_POS < half {
            shared[own] = shared[own] + shared[own + half as usize];
        }
        half /= 2;
    }
    sync_cube();
    shared[own]
}

/// Has no branch, so that a unit's loads are all in flight together.
#[cube]
pub(crate) fn read_if<E: Float, A: Float>(values: &Array<E>, at: u32, wanted: bool) -> A {
    select(wanted, A::cast_from(values[select(wanted, at, 0u32) as usize]), A::from_int(0))
}
