//! A tensor's values as they lie in memory: in the type that kernels compute in, or in a half type.

use crate::fetch_queue::FetchQueue;
use crate::half_types::HalfType;
use crate::parts::Area;
use crate::prefetch::{Prefetcher, prefetch};

/// Something that holds values, in either of the two ways.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage<Full, Half> {
    /// In the type that the kernels compute in.
    Full(Full),
    /// As the bits of a half type.
    Half(HalfType, Half),
}

/// An input.
pub type Values<'a, T> = Storage<&'a [T], &'a [u16]>;
/// An output.
pub type Stored<T> = Storage<Vec<T>, Vec<u16>>;

impl<Full, Half> Storage<Full, Half> {
    /// Applies the function for what it holds.
    #[inline(always)]
    pub fn map<F, H>(
        self,
        full: impl FnOnce(Full) -> F,
        half: impl FnOnce(Half) -> H,
    ) -> Storage<F, H> {
        match self {
            Self::Full(values) => Storage::Full(full(values)),
            Self::Half(half_type, bits) => Storage::Half(half_type, half(bits)),
        }
    }

    /// Borrows what it holds.
    #[inline(always)]
    pub fn as_ref(&self) -> Storage<&Full, &Half> {
        match self {
            Self::Full(values) => Storage::Full(values),
            Self::Half(half_type, bits) => Storage::Half(*half_type, bits),
        }
    }

    #[inline(always)]
    pub(crate) fn half_type(&self) -> Option<HalfType> {
        match self {
            Self::Full(_) => None,
            Self::Half(half_type, _) => Some(*half_type),
        }
    }

    /// Panics on a half type.
    #[inline(always)]
    pub(crate) fn full(self) -> Full {
        match self {
            Self::Full(values) => values,
            Self::Half(half_type, _) => panic!("this operand cannot be in {half_type:?}"),
        }
    }

    /// Panics on anything but the `expected` type.
    pub(crate) fn bits(self, expected: HalfType) -> Half {
        match self {
            Self::Half(half_type, bits) if half_type == expected => bits,
            _ => panic!("this operand must be in {expected:?}"),
        }
    }
}

impl<'a, T> From<&'a [T]> for Values<'a, T> {
    fn from(values: &'a [T]) -> Self {
        Self::Full(values)
    }
}

impl<T> Values<'_, T> {
    pub(crate) fn len(self) -> usize {
        match self {
            Self::Full(values) => values.len(),
            Self::Half(_, bits) => bits.len(),
        }
    }

    /// All but the first `count`.
    #[inline(always)]
    pub(crate) fn skip(self, count: usize) -> Self {
        self.map(|values| &values[count..], |bits| &bits[count..])
    }

    /// As [`prefetch`].
    #[inline(always)]
    pub(crate) fn prefetch(self, at: usize, len: usize) {
        match self {
            Self::Full(values) => prefetch(values, at, len),
            Self::Half(_, bits) => prefetch(bits, at, len),
        }
    }

    /// For an `area`. Any area is harmless.
    pub(crate) fn prefetcher(self, area: Area) -> Prefetcher {
        match self {
            Self::Full(values) => Prefetcher::new(values.as_ptr(), area),
            Self::Half(_, bits) => Prefetcher::new(bits.as_ptr(), area),
        }
    }

    /// Has `fetches` fetch an `area`. Any area is harmless.
    #[inline]
    pub(crate) fn queue(self, area: Area, fetches: &mut FetchQueue) {
        match self {
            Self::Full(values) => fetches.push(values.as_ptr(), area),
            Self::Half(_, bits) => fetches.push(bits.as_ptr(), area),
        }
    }
}
