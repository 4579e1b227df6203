//! The few vector operations that the kernels need.

#![allow(unsafe_code)]

use std::ops::Range;

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use crate::float::Float;
use crate::half_types::HalfType;

/// As many as the widest vector has lanes.
pub(crate) type Square<V> = [V; 16];

/// An instruction set, for one element type. Holding a value proves that the processor has it.
pub(crate) trait Simd: Copy + Send + Sync + 'static {
    type Elem: Float;
    type Vector: Pod + Send + Sync;

    const LANES: usize = size_of::<Self::Vector>() / size_of::<Self::Elem>();
    /// Vector registers, which bound a microkernel's tile.
    const REGISTERS: usize;
    /// Whether [`Self::mul_add`] is one instruction.
    const FUSES: bool;
    /// Whether [`Self::permute`] and [`Self::beats`] are a few instructions, and not loops over lanes.
    const PERMUTES: bool = false;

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

    /// As many of `values` as fit, and zero in any further lanes.
    #[inline(always)]
    fn load_partial(self, values: &[Self::Elem]) -> Self::Vector {
        let mut vector = [self.zero()];
        for (lane, &value) in cast_slice_mut(&mut vector).iter_mut().zip(values) {
            *lane = value;
        }
        vector[0]
    }

    /// Writes the first `len` lanes.
    ///
    /// # Safety
    ///
    /// `first` must be writable for `len` elements, and `len <= LANES`.
    #[inline(always)]
    unsafe fn store_partial(self, first: *mut Self::Elem, len: usize, vector: Self::Vector) {
        for (lane, &value) in cast_slice(&[vector]).iter().enumerate() {
            if lane < len {
                // SAFETY: the caller's contract.
                unsafe { first.add(lane).write(value) };
            }
        }
    }

    /// The values of the first `LANES` of `bits`.
    #[inline(always)]
    fn widen(self, half: HalfType, bits: &[u16]) -> Self::Vector {
        assert!(size_of::<Self::Elem>() == size_of::<f32>(), "half types are computed in f32");
        let mut vector = [self.zero()];
        half.widen(&bits[..Self::LANES], cast_slice_mut(&mut vector));
        vector[0]
    }

    /// The bits of the nearest values, in the first `LANES` places.
    #[inline(always)]
    fn narrow(self, half: HalfType, vector: Self::Vector) -> Square<u16> {
        assert!(size_of::<Self::Elem>() == size_of::<f32>(), "half types are computed in f32");
        let mut bits = [0; _];
        half.narrow(cast_slice(&[vector]), &mut bits[..Self::LANES]);
        bits
    }

    /// Zero outside these `lanes`, which end at `LANES` or before.
    #[inline(always)]
    fn keep(self, vector: Self::Vector, lanes: Range<usize>) -> Self::Vector {
        let mut kept = [vector];
        for (lane, value) in cast_slice_mut(&mut kept).iter_mut().enumerate() {
            *value = if lanes.contains(&lane) { *value } else { Self::Elem::ZERO };
        }
        kept[0]
    }

    /// `low` where `x` is below it, and `high` where `x` is above it. A bound of NaN is no bound.
    #[inline(always)]
    fn clamp(self, x: Self::Vector, bounds: [Self::Vector; 2]) -> Self::Vector {
        let mut clamped = [x];
        let (lows, highs) = cast_slice::<_, Self::Elem>(&bounds).split_at(Self::LANES);
        for (lane, x) in cast_slice_mut::<_, Self::Elem>(&mut clamped).iter_mut().enumerate() {
            *x = if *x < lows[lane] { lows[lane] } else { *x };
            *x = if *x > highs[lane] { highs[lane] } else { *x };
        }
        clamped[0]
    }

    /// The gradient of [`Self::clamp`]: zero where `x` reaches a bound, and otherwise `grad`.
    #[inline(always)]
    fn unclamped(
        self,
        x: Self::Vector,
        bounds: [Self::Vector; 2],
        grad: Self::Vector,
    ) -> Self::Vector {
        let x = [x];
        let mut passed = [grad];
        let (lows, highs) = cast_slice::<_, Self::Elem>(&bounds).split_at(Self::LANES);
        for (lane, grad) in cast_slice_mut(&mut passed).iter_mut().enumerate() {
            let x = cast_slice::<_, Self::Elem>(&x)[lane];
            *grad = if (x <= lows[lane]) | (x >= highs[lane]) { Self::Elem::ZERO } else { *grad };
        }
        passed[0]
    }

    /// The sum of the lanes, in a fixed order.
    #[inline(always)]
    fn sum_lanes(self, vector: Self::Vector) -> Self::Elem {
        let mut vector = [vector];
        let lanes: &mut [Self::Elem] = cast_slice_mut(&mut vector);
        for level in 1..=Self::LANES.ilog2() {
            let (low, high) = lanes.split_at_mut(Self::LANES >> level);
            low.iter_mut().zip(high).for_each(|(sum, other)| *sum += *other);
        }
        lanes[0]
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

    /// Each lane gets the lane of `pair` that its index names, or that of `fill` if its index is
    /// negative. The first `LANES` words of `indices` are those, as `i32`.
    #[inline(always)]
    fn permute(
        self,
        pair: [Self::Vector; 2],
        indices: Self::Vector,
        fill: Self::Vector,
    ) -> Self::Vector {
        let mut result = [fill];
        let indices = [indices];
        let lanes = cast_slice_mut::<_, Self::Elem>(&mut result).iter_mut();
        for (lane, &index) in lanes.zip(cast_slice::<_, i32>(&indices)) {
            if index >= 0 {
                *lane = cast_slice(&pair)[index as usize % (2 * Self::LANES)];
            }
        }
        result[0]
    }

    /// Each pair is values and their tags. Takes the rival's lanes where its value is larger or NaN.
    #[inline(always)]
    fn beats(self, rival: [Self::Vector; 2], mut leader: [Self::Vector; 2]) -> [Self::Vector; 2] {
        let rivals: &[Self::Elem] = cast_slice(&rival);
        let leaders: &mut [Self::Elem] = cast_slice_mut(&mut leader);
        for lane in 0..Self::LANES {
            if rivals[lane] > leaders[lane] || rivals[lane].is_nan() {
                leaders[lane] = rivals[lane];
                leaders[Self::LANES + lane] = rivals[Self::LANES + lane];
            }
        }
        leader
    }

    /// Swaps the rows and the columns of the first `LANES` vectors.
    #[inline(always)]
    fn transpose(self, rows: Square<Self::Vector>) -> Square<Self::Vector> {
        let mut columns = rows;
        let elements: &mut [Self::Elem] = cast_slice_mut(&mut columns);
        for row in 0..Self::LANES {
            for column in 0..row {
                elements.swap(row * Self::LANES + column, column * Self::LANES + row);
            }
        }
        columns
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
