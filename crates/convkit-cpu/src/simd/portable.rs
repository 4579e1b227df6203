//! Plain arrays, which the compiler maps to whatever vectors the target always has.

use std::array::from_fn;
use std::marker::PhantomData;

use super::Simd;
use crate::float::Float;

#[derive(Clone, Copy)]
pub(crate) struct Portable<T, const LANES: usize>(PhantomData<T>);

impl<T, const LANES: usize> Portable<T, LANES> {
    pub(crate) fn new() -> Self {
        Self(PhantomData)
    }
}

impl<T: Float, const LANES: usize> Simd for Portable<T, LANES>
where
    [T; LANES]: bytemuck::Pod,
{
    type Elem = T;
    type Vector = [T; LANES];

    const REGISTERS: usize = if size_of::<[T; LANES]>() == 64 { 32 } else { 16 };
    const FUSES: bool = false;

    #[inline(never)]
    fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    #[inline(always)]
    fn splat(self, value: T) -> [T; LANES] {
        [value; LANES]
    }

    #[inline(always)]
    fn add(self, a: [T; LANES], b: [T; LANES]) -> [T; LANES] {
        from_fn(|i| a[i] + b[i])
    }

    #[inline(always)]
    fn sub(self, a: [T; LANES], b: [T; LANES]) -> [T; LANES] {
        from_fn(|i| a[i] - b[i])
    }

    #[inline(always)]
    fn mul(self, a: [T; LANES], b: [T; LANES]) -> [T; LANES] {
        from_fn(|i| a[i] * b[i])
    }

    /// Rounds twice: without the instruction, a fused multiply-add is a slow library call.
    #[inline(always)]
    fn mul_add(self, a: [T; LANES], b: [T; LANES], c: [T; LANES]) -> [T; LANES] {
        self.add(self.mul(a, b), c)
    }
}
