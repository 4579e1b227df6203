//! The few vector operations that the kernels need.

#![allow(unsafe_code)]

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use crate::float::Float;

/// An instruction set, for one element type. Holding a value proves that the processor has it.
pub(crate) trait Simd: Copy + Send + Sync + 'static {
    type Elem: Float;
    type Vector: Pod + Send + Sync;

    const LANES: usize = size_of::<Self::Vector>() / size_of::<Self::Elem>();
    /// Vector registers, which bound a microkernel's tile.
    const REGISTERS: usize;

    /// Runs `kernel` with the instruction set enabled. The closure, and all that it calls with
    /// vectors, must be `#[inline(always)]`, or each operation becomes a function call.
    fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R;

    fn splat(self, value: Self::Elem) -> Self::Vector;
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a * b + c`.
    fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;

    #[inline(always)]
    fn zero(self) -> Self::Vector {
        Zeroable::zeroed()
    }

    /// The first `LANES` of `values`.
    #[inline(always)]
    fn load(self, values: &[Self::Elem]) -> Self::Vector {
        bytemuck::pod_read_unaligned(cast_slice(&values[..Self::LANES]))
    }

    /// Overwrites the first `LANES` of `values`.
    #[inline(always)]
    fn store(self, values: &mut [Self::Elem], vector: Self::Vector) {
        values[..Self::LANES].copy_from_slice(cast_slice(&[vector]));
    }

    /// Lanes 0, 2, 4, .. of `a`, then those of `b`.
    #[inline(always)]
    fn even_lanes(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        let both = [a, b];
        let mut even = [a];
        for (lane, value) in cast_slice_mut(&mut even).iter_mut().enumerate() {
            *value = cast_slice::<_, Self::Elem>(&both)[2 * lane];
        }
        even[0]
    }

    /// Four columns of a matrix with one row for each lane.
    ///
    /// # Safety
    ///
    /// `first + lane * pitch` must be readable for four elements, for every lane.
    #[inline(always)]
    unsafe fn load_columns(self, first: *const Self::Elem, pitch: usize) -> [Self::Vector; 4] {
        let mut columns = [self.zero(); 4];
        let elements: &mut [Self::Elem] = cast_slice_mut(&mut columns);
        for lane in 0..Self::LANES {
            for column in 0..4 {
                // SAFETY: one of the elements that the caller vouches for.
                elements[column * Self::LANES + lane] =
                    unsafe { *first.add(lane * pitch + column) };
            }
        }
        columns
    }

    /// The inverse of [`Self::load_columns`].
    ///
    /// # Safety
    ///
    /// `first + lane * pitch` must be writable for four elements, for every lane.
    #[inline(always)]
    unsafe fn store_columns(
        self,
        first: *mut Self::Elem,
        pitch: usize,
        columns: [Self::Vector; 4],
    ) {
        let elements: &[Self::Elem] = cast_slice(&columns);
        for lane in 0..Self::LANES {
            for column in 0..4 {
                // SAFETY: one of the elements that the caller vouches for.
                unsafe {
                    first.add(lane * pitch + column).write(elements[column * Self::LANES + lane])
                };
            }
        }
    }
}
