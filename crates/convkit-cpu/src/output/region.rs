//! The part of a result that one task may write.

#![allow(unsafe_code)]

use std::ops::Range;

use bytemuck::Pod;

use super::audit::Audit;
use crate::copy::{copy_bits, copy_to, stream_to};
use crate::half_types::HalfType;
use crate::parts::Area;
use crate::pieces::{Piece, for_each_piece};
use crate::prefetch::{Prefetcher, prefetch};
use crate::simd::Simd;
use crate::transpose::{Lanes, rows_of, store_squares, store_transposed};

/// Some rows of a result. Rows and columns count from its own corner, and a write outside it panics.
pub(crate) struct Region<'a, T> {
    /// The first element of the whole result.
    tensor: *mut T,
    area: Area,
    streams: bool,
    audit: &'a Audit,
}

// SAFETY: it is the only way to its elements, as a `&mut` would be.
unsafe impl<T: Send> Send for Region<'_, T> {}

impl<'a, T: Pod> Region<'a, T> {
    /// # Safety
    ///
    /// `area` of `tensor` must be writable for `'a`, and by nothing else.
    #[inline(always)]
    pub(super) unsafe fn new(tensor: *mut T, area: Area, streams: bool, audit: &'a Audit) -> Self {
        Self { tensor, area, streams, audit }
    }

    #[inline(always)]
    pub(crate) fn area(&self) -> Area {
        self.area
    }

    /// Where to write `len` elements from `column` on, in each of `rows`. Every write starts here.
    #[inline(always)]
    fn place(&mut self, rows: Range<usize>, column: usize, len: usize) -> *mut T {
        let area = self.area;
        let has_rows = rows.start < rows.end && rows.end <= area.rows;
        let has_columns = column <= area.len && len <= area.len - column;
        assert!(has_rows && has_columns, "a task writes outside its region");
        let start = |row: usize| area.start + row * area.pitch + column;
        if self.audit.is_on() {
            rows.clone().for_each(|row| self.audit.write(start(row)..start(row) + len));
        }
        self.tensor.wrapping_add(start(rows.start))
    }

    #[inline(always)]
    pub(crate) fn write<S: Simd<Elem = T>>(&mut self, row: usize, column: usize, values: &[T]) {
        let destination = self.place(row..row + 1, column, values.len());
        // SAFETY: `place` checked that they are this region's.
        unsafe { copy_to::<S>(values, destination) };
    }

    /// As [`Self::write`], for long slices of any type.
    pub(super) fn copy(&mut self, row: usize, column: usize, values: &[T]) {
        let destination = self.place(row..row + 1, column, values.len());
        // SAFETY: `place` checked that they are this region's, which no slice can overlap.
        unsafe { destination.copy_from_nonoverlapping(values.as_ptr(), values.len()) };
    }

    /// As [`Self::write`], but past the cache if the result is too large to stay there.
    #[inline(always)]
    pub(crate) fn stream<S: Simd<Elem = T>>(&mut self, row: usize, column: usize, values: &[T]) {
        if !self.streams {
            return self.write::<S>(row, column, values);
        }
        let destination = self.place(row..row + 1, column, values.len());
        // SAFETY: as in `write`, and `Workers` finishes the streams of each of its threads.
        unsafe { stream_to::<S>(values, destination) };
    }

    /// Writes `vector(piece)` to each piece of `len` elements from `column` on.
    #[inline(always)]
    pub(crate) fn write_with<S: Simd<Elem = T>>(
        &mut self,
        simd: S,
        row: usize,
        column: usize,
        len: usize,
        vector: impl Fn(Piece) -> S::Vector,
    ) {
        let first = self.place(row..row + 1, column, len);
        for_each_piece::<S>(
            len,
            #[inline(always)]
            // SAFETY: the piece lies within `len`, and `place` checked that those are this region's.
            |piece| unsafe { piece.store(simd, first, vector(piece)) },
        );
    }

    /// Writes the whole of `rows`. Each piece gets `vector(&begin(index), piece)`, for the row's index among them.
    #[inline(always)]
    pub(crate) fn write_rows<S: Simd<Elem = T>, Row>(
        &mut self,
        simd: S,
        rows: Range<usize>,
        begin: impl Fn(usize) -> Row,
        vector: impl Fn(&Row, Piece) -> S::Vector,
    ) {
        let Area { pitch, len, .. } = self.area;
        let first = self.place(rows.clone(), 0, len);
        for index in 0..rows.len() {
            let row = begin(index);
            for_each_piece::<S>(
                len,
                #[inline(always)]
                // SAFETY: the piece lies within a row, and `place` checked that those are this region's.
                |piece| unsafe { piece.store(simd, first.add(index * pitch), vector(&row, piece)) },
            );
        }
    }

    /// Writes lane `l` of `vector(i)` to row `rows.start + l` and column `columns.start + i`.
    #[inline(always)]
    pub(crate) fn write_transposed<S: Simd<Elem = T>>(
        &mut self,
        simd: S,
        rows: Range<usize>,
        columns: Range<usize>,
        vector: impl Fn(usize) -> S::Vector,
    ) {
        let lanes = Lanes { count: rows.len(), pitch: self.area.pitch };
        let destination = self.place(rows, columns.start, columns.len());
        // SAFETY: `place` checked that they are this region's.
        unsafe { store_transposed(simd, destination, lanes, columns.len(), vector) };
    }

    /// As [`Self::write_transposed`], but it stores `finish(lane, piece, values)` for each piece of a row.
    #[inline(always)]
    pub(crate) fn write_squares<S: Simd<Elem = T>>(
        &mut self,
        simd: S,
        rows: Range<usize>,
        columns: Range<usize>,
        vector: impl Fn(usize) -> S::Vector,
        finish: impl Fn(usize, Piece, S::Vector) -> S::Vector,
    ) {
        let lanes = Lanes { count: rows.len(), pitch: self.area.pitch };
        let destination = self.place(rows, columns.start, columns.len());
        // SAFETY: `place` checked that they are this region's.
        unsafe { store_squares(simd, destination, lanes, columns.len(), vector, finish) };
    }

    /// Fills some columns of a row with `value`, and lends them to be updated.
    #[inline(always)]
    pub(crate) fn fill(&mut self, row: usize, columns: Range<usize>, value: T) -> &mut [T] {
        let first = self.place(row..row + 1, columns.start, columns.len());
        // SAFETY: `place` checked that they are this region's, and all are written before the loan.
        unsafe {
            (0..columns.len()).for_each(|i| first.add(i).write(value));
            std::slice::from_raw_parts_mut(first, columns.len())
        }
    }

    /// Starts fetching elements that will be written soon. Any place is harmless, even outside.
    #[inline(always)]
    pub(crate) fn prefetch(&self, row: usize, column: usize, len: usize) {
        prefetch(self.ahead(row), column, len);
    }

    /// Where a row starts, for [`prefetch`] alone. Any row is harmless.
    #[inline(always)]
    pub(crate) fn ahead(&self, row: usize) -> *const [T] {
        let first = self.tensor.wrapping_add(self.area.start + row * self.area.pitch);
        std::ptr::slice_from_raw_parts(first, 0)
    }

    /// Whether [`Self::stream`] bypasses the cache, so that fetching ahead would be wasted.
    #[inline(always)]
    pub(crate) fn streams(&self) -> bool {
        self.streams
    }

    /// Fetches the region before it is streamed to, unless that bypasses the cache.
    pub(crate) fn prefetcher(&self) -> Prefetcher {
        if self.streams { Prefetcher::default() } else { Prefetcher::new(self.tensor, self.area) }
    }
}

impl Region<'_, u16> {
    /// As [`Self::write_with`], rounded to a `half` type.
    #[inline(always)]
    pub(crate) fn write_narrowed<S: Simd>(
        &mut self,
        simd: S,
        half: HalfType,
        [row, column]: [usize; 2],
        len: usize,
        vector: impl Fn(Piece) -> S::Vector,
    ) {
        let first = self.place(row..row + 1, column, len);
        for_each_piece::<S>(
            len,
            #[inline(always)]
            |piece| {
                let bits = simd.narrow(half, vector(piece));
                // SAFETY: the piece lies within `len`, and `place` checked that those are this region's.
                unsafe { copy_bits(&bits[..piece.len], first.add(piece.at)) }
            },
        );
    }

    /// As [`Self::write_squares`] for the whole of `rows`, rounded to a `half` type.
    #[inline(always)]
    pub(crate) fn write_narrowed_squares<S: Simd>(
        &mut self,
        simd: S,
        half: HalfType,
        rows: Range<usize>,
        vector: impl Fn(usize) -> S::Vector,
        finish: impl Fn(usize, Piece, S::Vector) -> S::Vector,
    ) {
        let Area { pitch, len, .. } = self.area;
        let first = self.place(rows.clone(), 0, len);
        for_each_piece::<S>(
            len,
            #[inline(always)]
            |piece| {
                let square = rows_of(simd, piece, &vector);
                for (lane, &values) in square[..rows.len()].iter().enumerate() {
                    let bits = simd.narrow(half, finish(lane, piece, values));
                    // SAFETY: the piece lies within a row, and `place` checked that those are this region's.
                    unsafe { copy_bits(&bits[..piece.len], first.add(lane * pitch + piece.at)) }
                }
            },
        );
    }
}
