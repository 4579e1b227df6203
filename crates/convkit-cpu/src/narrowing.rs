//! A result that is stored in its input's type, and written from rows in the type of the kernel.

#![allow(unsafe_code)]

use crate::context::Context;
use crate::float::Float;
use crate::half_types::HalfType;
use crate::output::{Output, Region};
use crate::parts::Area;
use crate::prefetch::Prefetcher;
use crate::simd::Simd;
use crate::storage::{Storage, Stored};

pub(crate) type StoredOutput<T> = Storage<Output<T>, Output<u16>>;
pub(crate) type StoredRegion<'a, T> = Storage<Region<'a, T>, Region<'a, u16>>;

impl<T: Float> StoredOutput<T> {
    pub(crate) fn new(context: &Context, len: usize, half: Option<HalfType>) -> Self {
        match half {
            None => Self::Full(Output::new(context, len)),
            Some(half) => Self::Half(half, Output::new(context, len)),
        }
    }

    /// # Safety
    ///
    /// As for [`Output::region`].
    pub(crate) unsafe fn region(&self, area: Area) -> StoredRegion<'_, T> {
        // SAFETY: the caller's contract.
        unsafe { self.as_ref().map(|full| full.region(area), |half| half.region(area)) }
    }

    /// # Safety
    ///
    /// As for [`Output::finish`].
    pub(crate) unsafe fn finish(self) -> Stored<T> {
        // SAFETY: the caller's contract.
        unsafe { self.map(|full| full.finish(), |half| half.finish()) }
    }
}

impl<T: Float> StoredRegion<'_, T> {
    #[inline(always)]
    pub(crate) fn area(&self) -> Area {
        match self {
            Self::Full(region) => region.area(),
            Self::Half(_, region) => region.area(),
        }
    }

    /// As [`Region::write`].
    #[inline(always)]
    pub(crate) fn write<S: Simd<Elem = T>>(
        &mut self,
        simd: S,
        [row, column]: [usize; 2],
        values: &[T],
    ) {
        match self {
            Self::Full(region) => region.write::<S>(row, column, values),
            Self::Half(half, region) => region.write_narrowed(
                simd,
                *half,
                [row, column],
                values.len(),
                #[inline(always)]
                |piece| piece.load(simd, values),
            ),
        }
    }

    /// As [`Region::stream`]. A half type always goes through the cache.
    #[inline(always)]
    pub(crate) fn stream<S: Simd<Elem = T>>(
        &mut self,
        simd: S,
        [row, column]: [usize; 2],
        values: &[T],
    ) {
        match self {
            Self::Full(region) => region.stream::<S>(row, column, values),
            Self::Half(..) => self.write(simd, [row, column], values),
        }
    }

    /// Starts fetching `len` elements of the first row that [`Self::stream`] will write. Any are harmless.
    #[inline(always)]
    pub(crate) fn prefetch(&self, column: usize, len: usize) {
        match self {
            Self::Full(region) if region.streams() => {}
            Self::Full(region) => region.prefetch(0, column, len),
            Self::Half(_, region) => region.prefetch(0, column, len),
        }
    }

    /// Fetches the region before [`Self::stream`] writes it.
    pub(crate) fn prefetcher(&self) -> Prefetcher {
        match self {
            Self::Full(region) => region.prefetcher(),
            Self::Half(_, region) => {
                Prefetcher::new(region.ahead(0).cast::<u16>(), Area { start: 0, ..region.area() })
            }
        }
    }
}
