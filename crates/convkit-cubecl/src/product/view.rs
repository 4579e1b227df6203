//! One cube's part of a [`Product`], and the index arithmetic that its kernels share.
//!
//! Indices are broken into digits once; loops then step them with carries and never divide.

use cubecl::prelude::*;

use super::layout::{Contiguous, Product};
use crate::argument::{Quad, kernel_argument};
use crate::grid::read_if;
use crate::levels::Levels;

/// Outer, z, y and x.
pub(super) type Digits = Vector<u32, Const<4>>;
/// An offset into the image, and the z, y and x that tell whether it is inside.
pub(super) type Address = Vector<u32, Const<4>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Variant {
    pub phased: bool,
    /// If not, the spatial digits are constants, and the shader compiler drops their arithmetic.
    pub windowed: bool,
    pub contiguous: Contiguous,
    pub levels: Levels,
}

kernel_argument! {
    /// Cubes are numbered by split, group, column tile, phase and row tile, the last fastest.
    Grid as GridLaunch {
        row_tiles: u32,
        column_tiles: u32,
        cubes: u32,
        split_terms: u32,
        result_len: u32,
    }
}

#[derive(CubeType)]
pub(super) struct View {
    pub row_tile: u32,
    pub column_tile: u32,
    /// Row 0 of this group, counted across groups.
    pub channel: u32,
    pub columns: u32,
    /// This split's terms.
    pub first_term: u32,
    pub end_term: u32,
    pub depth_lens: Digits,
    column_lens: Digits,
    matrix_start: u32,
    matrix_pitches: Digits,
    result_start: u32,
    result_pitches: Digits,
    depth_steps: Digits,
    column_steps: Digits,
    origin: Digits,
    image_lens: Digits,
}

#[cube]
impl View {
    pub(super) fn new(product: &Product, grid: &Grid, #[comptime] variant: Variant) -> View {
        let mut rest = CUBE_POS as u32 / grid.row_tiles;
        let mut depth_lens = spatial_or(&product.depth.lens, 1u32, variant);
        let mut column_lens = spatial_or(&product.columns.lens, 1u32, variant);
        let mut matrix_pitches = vector(&product.depth.pitches);
        let mut result_pitches = vector(&product.columns.pitches);
        let mut origin = spatial_or(&product.origin, 0u32, variant);
        let mut matrix_start = 0u32;
        let mut result_start = 0u32;

        if comptime![variant.phased] {
            let counts = vector(&product.phases.counts);
            let strides = vector(&product.phases.strides);
            let dilations = vector(&product.phases.dilations);
            let tap_steps = vector(&product.phases.tap_steps);
            #[unroll]
            for axis in 1..4usize {
                let phase = rest % counts[axis];
                rest /= counts[axis];
                let stride = strides[axis];
                let kernel = depth_lens[axis];
                let padded = phase + origin[axis];
                // The first tap that lands on this phase, or `kernel` if none does.
                let mut tap = 0u32;
                while tap < kernel && tap * dilations[axis] % stride != padded % stride {
                    tap += 1;
                }
                depth_lens[axis] = (kernel - tap).div_ceil(tap_steps[axis]);
                column_lens[axis] = (column_lens[axis] - phase).div_ceil(stride);
                origin[axis] = padded / stride - tap * dilations[axis] / stride;
                matrix_start += tap * matrix_pitches[axis];
                result_start += phase * result_pitches[axis];
            }
            matrix_pitches *= tap_steps;
            result_pitches *= strides;
        }

        let column_tile = rest % grid.column_tiles;
        let group = rest / grid.column_tiles % product.groups;
        let split_number = rest / grid.column_tiles / product.groups;
        let first_term = split_number * grid.split_terms;
        origin[0] = group * product.group_pitches.image;
        View {
            row_tile: CUBE_POS as u32 % grid.row_tiles,
            column_tile,
            channel: group * product.rows,
            columns: volume(column_lens),
            first_term,
            end_term: volume(depth_lens).min(first_term + grid.split_terms),
            depth_lens,
            column_lens,
            matrix_start: matrix_start + group * product.group_pitches.matrix,
            matrix_pitches,
            result_start: result_start
                + group * product.group_pitches.result
                + split_number * grid.result_len,
            result_pitches,
            depth_steps: spatial_or(&product.depth.steps, 0u32, variant),
            column_steps: spatial_or(&product.columns.steps, 0u32, variant),
            origin,
            image_lens: spatial_or(&product.image_lens, 1u32, variant),
        }
    }

    pub(super) fn term(&self, index: u32) -> Digits {
        // A phase with no taps has no terms, but must not divide by zero either.
        digits_of(index, self.depth_lens.max(Vector::new(1u32)))
    }

    /// The term `step` after `term`.
    pub(super) fn advance(&self, term: Digits, step: Digits) -> Digits {
        let mut next = term + step;
        #[unroll]
        for i in 0..3usize {
            let digit = comptime![3 - i];
            let carries = next[digit] >= self.depth_lens[digit];
            next[digit] -= select(carries, self.depth_lens[digit], 0u32);
            next[comptime![digit - 1]] += u32::cast_from(carries);
        }
        next
    }

    pub(super) fn matrix_offset(&self, term: Digits) -> u32 {
        self.matrix_start + dot(term, self.matrix_pitches)
    }

    pub(super) fn result_offset(&self, column: u32) -> u32 {
        self.result_start + dot(digits_of(column, self.column_lens), self.result_pitches)
    }

    /// Add a column's address to a term's to find their image entry.
    pub(super) fn term_address(&self, term: Digits) -> Address {
        self.address(term * self.depth_steps)
    }

    /// Columns past the end repeat the last, so that loops need not check them.
    pub(super) fn column_address(&self, column: u32) -> Address {
        self.address(
            digits_of(column.min(self.columns - 1), self.column_lens) * self.column_steps
                + self.origin,
        )
    }

    fn address(&self, coordinates: Digits) -> Address {
        let mut address = coordinates;
        address[0] += (coordinates[1] * self.image_lens[2] + coordinates[2]) * self.image_lens[3]
            + coordinates[3];
        address
    }

    /// The image at `address`; zero outside it, or if not `wanted`.
    pub(super) fn read<E: Float, A: Float>(
        &self,
        image: &Array<E>,
        address: Address,
        wanted: bool,
    ) -> A {
        let lens = self.image_lens;
        read_if::<E, A>(
            image,
            address[0],
            wanted && address[1] < lens[1] && address[2] < lens[2] && address[3] < lens[3],
        )
    }
}

#[cube]
pub(super) fn digits(outer: u32, z: u32, y: u32, x: u32) -> Digits {
    let mut digits = Digits::new(outer);
    digits[1] = z;
    digits[2] = y;
    digits[3] = x;
    digits
}

#[cube]
fn vector(quad: &Quad) -> Digits {
    digits(quad.outer, quad.z, quad.y, quad.x)
}

#[cube]
fn spatial_or(quad: &Quad, constant: u32, #[comptime] variant: Variant) -> Digits {
    if comptime![variant.windowed] {
        vector(quad)
    } else {
        digits(quad.outer, constant, constant, constant)
    }
}

#[cube]
fn digits_of(index: u32, lens: Digits) -> Digits {
    let row = index / lens[3];
    let plane = row / lens[2];
    let outer = plane / lens[1];
    digits(outer, plane - outer * lens[1], row - plane * lens[2], index - row * lens[3])
}

#[cube]
fn volume(lens: Digits) -> u32 {
    lens[0] * lens[1] * lens[2] * lens[3]
}

#[cube]
fn dot(a: Digits, b: Digits) -> u32 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]
}
